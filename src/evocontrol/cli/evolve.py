"""evocontrol evolve"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

from evocontrol.cli.options import Json, NoReport, Out, Overwrite, ProblemName, Seed, Threads


def evolve(
    problem: ProblemName,
    family: Annotated[str | None, Option(metavar="F", help="The kind of law; see `evocontrol list`.")] = None,
    search: Annotated[str | None, Option(metavar="S", help="The algorithm; by default the family's own.")] = None,
    seed: Seed = 0,
    seconds: Annotated[float | None, Option(metavar="S", help="Search for this long.")] = None,
    evaluations: Annotated[int | None, Option(metavar="N", help="Score at most this many candidates.")] = None,
    generations: Annotated[int | None, Option(metavar="N", help="Run this many generations.")] = None,
    start: Annotated[Path | None, Option(metavar="RUN", help="A run, file or baseline to go on from.")] = None,
    threads: Threads = None,
    device: Annotated[str, Option(metavar="cpu|cuda", help="Where the search runs.")] = "cpu",
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler, or `local`.")] = None,
    out: Out = None,
    overwrite: Overwrite = False,
    resume: Annotated[bool, Option("--resume", help="Go on from the run folder's checkpoint.")] = False,
    no_report: NoReport = False,
    as_json: Json = False,
) -> None:
    """Evolve a controller for a problem, and check it.

    Without a budget, the run stops when progress ends. Ctrl-C stops it too, and saves the best so far.
    """
    import evocontrol as ec
    from evocontrol.cli.output import finish_run
    from evocontrol.cli.problems import find_setup, quiet_stdout
    from evocontrol.cli.progress import progress
    from evocontrol.run.evolve import starting_controller
    from evocontrol.run.folder import latest_folder, unused_folder

    with quiet_stdout():
        setup = find_setup(problem, family, search)
        first = None if start is None else starting_controller(setup.problem, start)
        if first and setup.family and family is None:
            kinds = {first.design.family, setup.family.name}
            if len(kinds) > 1 and kinds != {"pi", "pid"}:  # the problem's usual family cannot hold this start
                setup = setup._replace(family=None, search=setup.search if search else None)
        folder = out or (latest_folder if resume else unused_folder)(Path(problem).stem)
        with progress() as show:
            result = ec.evolve(
                *setup, seed=seed, seconds=seconds, evaluations=evaluations, generations=generations, start=first,
                out=folder, overwrite=overwrite, resume=resume, callback=show, threads=threads,
                device=device, cluster=cluster, report=False,
            )  # fmt: skip
    finish_run(result, folder, as_json, not no_report)
