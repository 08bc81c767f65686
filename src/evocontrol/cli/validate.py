"""evocontrol validate"""

from __future__ import annotations

from typing import Annotated

import typer
from typer import Option

from evocontrol.cli.options import Json, RunFolder, Threads


def validate(
    run: RunFolder,
    problem: Annotated[
        str | None, Option("--problem", metavar="PROBLEM", help="Judge it on this problem instead of its own.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Chooses the scenarios; by default the run's.")] = None,
    scenarios: Annotated[int | None, Option(metavar="N", help="By default 5,000, or fewer if they are heavy.")] = None,
    no_baselines: Annotated[bool, Option("--no-baselines", help="Leave out the classical designs.")] = False,
    no_tolerances: Annotated[bool, Option("--no-tolerances", help="Leave out how far params can move.")] = False,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Check a saved run again, against classical designs, and find how far each param and delay can move.

    The run folder is not changed.
    """
    import evocontrol as ec
    from evocontrol.cli.output import print_json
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
    raise typer.Exit(0 if validation.feasible else 1)
