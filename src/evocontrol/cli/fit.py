"""evocontrol fit"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from click import argument, command, option

from evocontrol.cli import options
from evocontrol.cli.destination import destination
from evocontrol.cli.output import print_json
from evocontrol.files import as_path


@command()
@argument("file", type=as_path)
@argument("logs", type=as_path, nargs=-1, required=True, metavar="LOG...")
@option(
    "--column", multiple=True, metavar="NAME=C", help="The column of an input, a sensor or time, by name or number."
)
@options.time_unit
@options.sample_time
@options.sheet
@options.decimal
@options.seed
@options.out
@options.overwrite
@options.no_report
@options.as_json
def fit(
    file: Path,
    logs: tuple[Path, ...],
    column: tuple[str, ...],
    out: Path | None,
    no_report: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Fit the unknown params of a plant to logs of it.

    FILE is a Python file that defines `plant`, or a `problem` with one. Its params and delays that are distributions
    are the unknowns. Columns match its inputs and sensors by name, unless --column says otherwise.
    """
    import evocontrol as ec
    from evocontrol.cli.problems import find_plant, quiet_stdout

    columns = options.assignments(column, "--column", "volts=u")
    with quiet_stdout():
        plant = find_plant(file)
        with destination(out, f"{file.stem}-fit") as folder:
            fitted = ec.fit(plant, list(logs), columns, out=folder, report=False, **settings)
    if as_json:
        print_json(fitted.findings, folder=str(folder))
    else:
        print(f"{fitted}\n\nSaved in {folder}", flush=True)
    if not no_report:
        print(f"Report: {fitted.report(folder)}", file=sys.stderr)
