"""evocontrol list, and evocontrol new"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import typer

from evocontrol import registry
from evocontrol.cli.options import Json, Overwrite
from evocontrol.errors import InputError


def list_all(as_json: Json = False) -> None:
    """List the built-in problems, families and searches."""
    tables = {"problems": registry.PROBLEMS, "families": registry.FAMILIES, "searches": registry.SEARCHES}
    listing = {kind: {name: entry.summary for name, entry in table.items()} for kind, table in tables.items()}
    if as_json:
        print(json.dumps(listing))
        return
    width = max(map(len, registry.PROBLEMS))
    sections = (
        "\n".join([kind.capitalize(), *(f"  {name:{width}}  {text}" for name, text in entries.items())])
        for kind, entries in listing.items()
    )
    print("\n\n".join(sections))


def new(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The Python file to write.")],
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a starter problem file."""
    from importlib.resources import files

    from evocontrol.files import write_bytes

    if file.exists() and not overwrite:
        raise InputError(f"{file} already exists. Choose another name, or replace it with --overwrite.")
    write_bytes(file, files("evocontrol.cli").joinpath("starter.py.txt").read_bytes())
    print(json.dumps({"file": str(file)}) if as_json else f"Wrote {file}. Edit it, then run: evocontrol evolve {file}")
