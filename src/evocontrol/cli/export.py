"""evocontrol export"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evocontrol.cli.options import Json, Overwrite


def export(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder, or a controller file.")],
    to: Annotated[str, Option(metavar="c|python", help="The language.")] = "c",
    out: Annotated[Path | None, Option(metavar="FOLDER", help="By default, c/ or python/ in the run folder.")] = None,
    name: Annotated[str, Option(metavar="WORD", help="The files' name, and the prefix in C.")] = "controller",
    precision: Annotated[str, Option(metavar="float|double", help="The type of numbers in C.")] = "float",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a controller as C or as plain Python."""
    from evocontrol.export.write import write_export

    folder = out or (run if run.is_dir() else run.parent) / to.lower()
    files = list(map(str, write_export(run, folder, to, name=name, precision=precision, overwrite=overwrite)))
    print(json.dumps({"files": files}) if as_json else "\n".join(f"Wrote {file}" for file in files))
