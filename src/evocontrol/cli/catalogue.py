"""evocontrol list, and evocontrol new"""

from __future__ import annotations

from pathlib import Path

from click import argument, command

from evocontrol import registry
from evocontrol.cli import options
from evocontrol.cli.output import print_json
from evocontrol.errors import InputError
from evocontrol.files import as_path, write_bytes


@command("list")
@options.as_json
def list_all(as_json: bool) -> None:
    """List the built-in problems, families and searches."""
    tables = {"problems": registry.PROBLEMS, "families": registry.FAMILIES, "searches": registry.SEARCHES}
    listing = {kind: {name: entry.summary for name, entry in table.items()} for kind, table in tables.items()}
    if as_json:
        print_json(listing)
        return
    width = max(map(len, registry.PROBLEMS))
    sections = (
        "\n".join([kind.capitalize(), *(f"  {name:{width}}  {text}" for name, text in entries.items())])
        for kind, entries in listing.items()
    )
    print("\n\n".join(sections))


@command()
@argument("file", type=as_path)
@options.overwrite
@options.as_json
def new(file: Path, overwrite: bool, as_json: bool) -> None:
    """Write a starter problem file."""
    from importlib.resources import files

    if file.exists() and not overwrite:
        raise InputError(f"{file} already exists. Choose another name, or replace it with --overwrite.")
    write_bytes(file, files("evocontrol.cli").joinpath("starter.py.txt").read_bytes())
    if as_json:
        print_json({"file": str(file)})
    else:
        print(f"Wrote {file}. Edit it, then run: evocontrol evolve {file}")
