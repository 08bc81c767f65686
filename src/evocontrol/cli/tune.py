"""evocontrol tune"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from click import argument, command, option

from evocontrol.cli import options
from evocontrol.cli.destination import destination
from evocontrol.cli.output import finish_run
from evocontrol.errors import unknown_name
from evocontrol.files import as_path


@command()
@argument("log", type=as_path)
@option("--time", metavar="C", help="The column of times, by name or number (from 1).")
@option("--input", metavar="C", help="The column of what was applied to the plant.")
@option("--output", metavar="C", help="The column of what was measured.")
@option("--time-unit", metavar="U", help="us, ms, s, min, h, d, or the seconds in a tick.")
@option("--input-before", type=float, metavar="V", help="The input before the first row.")
@option("--sheet", metavar="NAME", help="The sheet of a workbook.")
@option("--decimal", metavar="point|comma", help="The decimal mark, if it is unclear.")
@option("--family", default="pid", metavar="pi|pid", help="The kind of controller.")
@option("--limits", type=float, nargs=2, metavar="LOW HIGH", help="The input's limits; by default the log's range.")
@option("--dt", type=float, metavar="S", help="The controller's sample time; by default the log's.")
@option("--ms", default=2.0, metavar="M", help="The largest peak sensitivity; 1.4 is gentle.")
@options.seed
@options.threads
@options.out
@options.overwrite
@options.no_report
@options.as_json
def tune(log: Path, family: str, out: Path | None, no_report: bool, as_json: bool, **settings: Any) -> None:
    """Fit a model to a test log, and tune a PID for it.

    LOG is a CSV, TSV, text or xlsx file. Columns that are not named are guessed, where only one choice makes sense.
    """
    import evocontrol as ec
    from evocontrol.cli.progress import progress

    families = {"pi": ec.PI, "pid": ec.PID}
    if family.lower() not in families:
        raise unknown_name("family", family, families)
    with destination(out, log.stem) as folder, progress() as show:
        result = ec.tune(log, family=families[family.lower()](), out=folder, callback=show, report=False, **settings)
    finish_run(result, folder, as_json, not no_report, model=result.details["model"])
