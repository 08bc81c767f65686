"""evocontrol validate"""

from __future__ import annotations

import sys
from pathlib import Path

from click import command, option

from evocontrol.cli import options
from evocontrol.cli.output import print_json


@command(epilog=options.PROBLEM_HELP)
@options.run
@option("--problem", metavar="PROBLEM", help="Judge it on this problem instead of its own.")
@option("--seed", type=int, metavar="N", help="Chooses the scenarios; by default the run's.")
@option("--scenarios", type=int, metavar="N", help="By default 5,000, or fewer if they are heavy.")
@option("--no-baselines", is_flag=True, help="Leave out the classical designs.")
@option("--no-tolerances", is_flag=True, help="Leave out how far params can move.")
@options.threads
@options.as_json
def validate(
    run: Path,
    problem: str | None,
    seed: int | None,
    scenarios: int | None,
    no_baselines: bool,
    no_tolerances: bool,
    threads: int | None,
    as_json: bool,
) -> None:
    """Check a saved run again, and against classical designs.

    It also finds how far each param and delay can move. The run folder is not changed.
    """
    import evocontrol as ec
    from evocontrol.cli.problems import find_setup, quiet_stdout

    result = ec.Result.load(run)
    with quiet_stdout():
        judged = result.problem if problem is None else find_setup(problem).problem
        validation = ec.validate(
            judged, result.controller, result.seed if seed is None else seed, scenarios=scenarios,
            baselines=not no_baselines, tolerances=not no_tolerances, threads=threads,
        )  # fmt: skip
    if as_json:
        print_json(validation)
    else:
        print(f"{result.controller}\n\n{validation}", flush=True)
    sys.exit(0 if validation.feasible else 1)
