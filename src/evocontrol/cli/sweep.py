"""evocontrol sweep"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from click import argument, command, option

from evocontrol.cli import options
from evocontrol.cli.destination import destination
from evocontrol.cli.output import print_json


@command(epilog=options.PROBLEM_HELP)
@argument("problem")
@argument("spec")
@argument("limits", type=float, nargs=-1, required=True, metavar="LIMIT...")
@options.family
@options.search
@options.seed
@option("--seconds", type=float, metavar="S", help="Search for this long in each run.")
@option("--evaluations", type=float, metavar="N", help="Score at most this many in each run.")
@option("--generations", type=int, metavar="N", help="Run this many generations in each run.")
@options.threads
@options.out
@options.overwrite
@option("--resume", is_flag=True, help="Go on with the sweep in the folder.")
@options.no_report
@options.as_json
def sweep(
    problem: str,
    spec: str,
    limits: tuple[float, ...],
    family: str | None,
    search: str | None,
    out: Path | None,
    no_report: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Show what a requirement costs.

    Each limit keeps the better of two runs: a fresh one, and one from the tighter limit's controller. SPEC is the
    start of a requirement's name, or its number. Put -- before negative limits.

    For example: evocontrol sweep process PeakSensitivity 1.2 1.4 1.6 2
    """
    import evocontrol as ec
    from evocontrol.cli.problems import find_setup, quiet_stdout
    from evocontrol.cli.progress import progress

    settings["report"] = not no_report
    with quiet_stdout():
        setup = find_setup(problem, family, search)
        with destination(out, f"{Path(problem).stem}-sweep", settings["resume"]) as folder, progress() as show:
            done = ec.sweep(
                setup.problem, spec, limits, setup.family, setup.search, callback=show, out=folder, **settings
            )
    if as_json:
        print_json(done.curve, folder=str(folder))
    else:
        print(f"{done}\n\nSaved in {folder}", flush=True)
    sys.exit(0 if any(result.feasible for result in done.results) else 1)
