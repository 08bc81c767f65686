"""evocontrol tune"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from click import argument, command, option

from evocontrol.cli import options
from evocontrol.cli.destination import destination
from evocontrol.cli.output import finish_run
from evocontrol.errors import InputError, brief, unknown_name
from evocontrol.files import as_path


@command()
@argument("log", type=as_path)
@option("--time", metavar="C", help="The column of times, by name or number (from 1).")
@option("--input", multiple=True, metavar="C", help="The column of what was applied to the plant; twice for two loops.")
@option("--output", multiple=True, metavar="C", help="The column of what was measured; twice for two loops.")
@option("--disturbance", multiple=True, metavar="C", help="A column of something else that acted on the plant.")
@options.time_unit
@options.sample_time
@option("--input-before", type=float, metavar="V", help="The input before the first row.")
@options.sheet
@options.decimal
@option("--family", default="pid", metavar="pi|pid", help="The kind of controller.")
@option(
    "--limits", type=float, nargs=2, multiple=True, metavar="LOW HIGH", help="The input's; by default the log's range."
)
@options.form
@option("--dt", type=float, metavar="S", help="The controller's sample time; by default the log's.")
@option("--ms", type=float, metavar="M", help="The largest peak sensitivity; by default 2, and 1.4 is gentle.")
@option("--overshoot", type=float, metavar="SHARE", help="By default 0.1, or 0.3 with no setpoint weight.")
@option("--present", multiple=True, metavar="GAINS", help="Those that run today, as in kp=3,ki=0.04 or k=3,ti=75.")
@option("--no-schedule", is_flag=True, help="Offer no scheduled PID, however much the plant's gain varies.")
@options.seed
@options.threads
@options.out
@options.overwrite
@options.no_report
@options.as_json
def tune(
    log: Path,
    family: str,
    form: str | None,
    limits: tuple[tuple[float, float], ...],
    present: tuple[str, ...],
    no_schedule: bool,
    out: Path | None,
    no_report: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Fit a model to a test log, and tune a PID for it.

    LOG is a CSV, TSV, text, xlsx or .mat file. Columns that are not named are guessed, where only one choice fits.
    """
    import evocontrol as ec
    from evocontrol.cli.progress import progress

    families = {"pi": ec.PI, "pid": ec.PID}
    if family.lower() not in families:
        raise unknown_name("family", family, families)
    gains = [options.assignments(re.split(r"[,;\s]+(?=[^\s=,;]+\s*=)", each), "--present", "kp=3") for each in present]
    settings |= {
        "limits": limits or None,
        "present": [_numbers(each) for each in gains] or None,
        "schedule": not no_schedule,
    }
    with destination(out, log.stem) as folder, progress() as show:
        result = ec.tune(
            log, family=families[family.lower()](form=form), out=folder, callback=show, report=False, **settings
        )
    more = {name: result.details[name] for name in ("model", "standings", "scheduled") if name in result.details}
    finish_run(result, folder, as_json, not no_report, **more)


def _numbers(gains: dict[str, str]) -> dict[str, float]:
    try:
        return {name: float(text) for name, text in gains.items()}
    except ValueError:
        raise InputError(f"--present takes numbers, as in kp=3,ki=0.04, but got {brief(gains)}.") from None
