"""evocontrol report"""

from __future__ import annotations

from pathlib import Path

from click import command, option

from evocontrol.cli import options
from evocontrol.cli.output import print_json
from evocontrol.files import as_path


@command()
@options.run
@option("--out", type=as_path, metavar="FILE", help="By default, report.html in the run folder.")
@option("--thorough", is_flag=True, help="Take the time for every baseline and fine tolerances.")
@options.as_json
def report(run: Path, out: Path | None, thorough: bool, as_json: bool) -> None:
    """Write the report of a run or a sweep: one page that works offline."""
    from evocontrol.run.folder import REPORT, SWEEP, is_finished
    from evocontrol.run.result import Result
    from evocontrol.run.sweep import Curve
    from evocontrol.staging import current

    if current(run / SWEEP).is_file() and not is_finished(run):
        path = Curve.load(run).report(out or run / REPORT)
    else:
        path = Result.load(run).report(out or run / REPORT, thorough)
    if as_json:
        print_json({"report": str(path)})
    else:
        print(f"Wrote {path}")
