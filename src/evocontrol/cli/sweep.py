"""evocontrol sweep"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from evocontrol.cli.options import Json, Overwrite, ProblemName, Seed, Threads


def sweep(
    problem: ProblemName,
    requirement: Annotated[str, Argument(metavar="SPEC", help="The start of a requirement's name, or its number.")],
    limits: Annotated[
        list[float], Argument(metavar="LIMIT...", help="The limits to try; put -- before negative ones.")
    ],
    family: Annotated[str | None, Option(metavar="F", help="The kind of law; see `evocontrol list`.")] = None,
    search: Annotated[str | None, Option(metavar="S", help="The algorithm; by default the family's own.")] = None,
    seed: Seed = 0,
    seconds: Annotated[float | None, Option(metavar="S", help="Search for this long at each limit.")] = None,
    evaluations: Annotated[int | None, Option(metavar="N", help="Score at most this many at each limit.")] = None,
    generations: Annotated[int | None, Option(metavar="N", help="Run this many generations at each limit.")] = None,
    threads: Threads = None,
    out: Annotated[Path | None, Option(metavar="FOLDER", help="By default, a new one in runs/.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Show what a requirement costs, by evolving a controller at each of several limits.

    For example: evocontrol sweep process PeakSensitivity 1.2 1.4 1.6 2
    """
    import msgspec

    import evocontrol as ec
    from evocontrol.cli.output import print_json
    from evocontrol.cli.problems import find_setup, quiet_stdout
    from evocontrol.cli.progress import progress
    from evocontrol.run.folder import unused_folder

    with quiet_stdout():
        setup = find_setup(problem, family, search)
        folder = out or unused_folder(f"{Path(problem).stem}-sweep")
        with progress() as show:
            done = ec.sweep(
                setup.problem, requirement, limits, setup.family, setup.search, seed=seed, seconds=seconds,
                evaluations=evaluations, generations=generations, threads=threads, callback=show, out=folder,
                overwrite=overwrite,
            )  # fmt: skip
    if as_json:
        print_json({**msgspec.structs.asdict(done.curve), "folder": str(folder)})
    else:
        print(f"{done}\n\nSaved in {folder}", flush=True)
    raise typer.Exit(0 if any(result.feasible for result in done.results) else 1)
