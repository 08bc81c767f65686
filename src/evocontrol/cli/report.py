"""evocontrol report"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

from evocontrol.cli.options import Json, RunFolder


def report(
    run: RunFolder,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default, report.html in the run folder.")] = None,
    thorough: Annotated[
        bool, Option("--thorough", help="Take the time for every baseline and fine tolerances.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write a run's report: one page that works offline."""
    from evocontrol.cli.output import print_json
    from evocontrol.run.folder import REPORT
    from evocontrol.run.result import Result

    path = Result.load(run).report(out or run / REPORT, thorough)
    if as_json:
        print_json({"report": str(path)})
    else:
        print(f"Wrote {path}")
