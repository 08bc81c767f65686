"""evocontrol export"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from click import command, option

from evocontrol.cli import options
from evocontrol.cli.output import print_json
from evocontrol.files import as_path


@command(epilog="RUN is a run folder, or a controller file.")
@options.run
@option("--to", default="c", metavar="c|python", help="The language.")
@option("--out", type=as_path, metavar="FOLDER", help="By default, c/ or python/ in the run folder.")
@option("--name", default="controller", metavar="WORD", help="The files' name, and the prefix in C.")
@option("--precision", default="float", metavar="float|double", help="The type of numbers in C.")
@options.overwrite
@options.as_json
def export(run: Path, to: str, out: Path | None, as_json: bool, **settings: Any) -> None:
    """Write a controller as C or as plain Python."""
    from evocontrol.export.write import write_export

    folder = out or (run if run.is_dir() else run.parent) / to.lower()
    files = list(map(str, write_export(run, folder, to, **settings)))
    if as_json:
        print_json({"files": files})
    else:
        print("\n".join(f"Wrote {file}" for file in files))
