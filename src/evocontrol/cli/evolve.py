"""evocontrol evolve"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from click import argument, command, option

from evocontrol.cli import options
from evocontrol.cli.destination import destination
from evocontrol.cli.output import finish_run
from evocontrol.files import as_path


@command(epilog=options.PROBLEM_HELP)
@argument("problem")
@options.family
@options.form
@options.search
@options.seed
@option("--seconds", type=float, metavar="S", help="Search for this long.")
@option("--evaluations", type=float, metavar="N", help="Score at most this many candidates.")
@option("--generations", type=int, metavar="N", help="Run this many generations.")
@option("--start", type=as_path, metavar="RUN", help="A run, file or baseline to go on from.")
@options.threads
@option("--device", default="cpu", metavar="cpu|cuda", help="Where the search runs.")
@option("--cluster", metavar="ADDRESS", help="A Dask scheduler, or `local`.")
@options.out
@options.overwrite
@option("--resume", is_flag=True, help="Go on from the run folder's checkpoint.")
@options.no_report
@options.as_json
def evolve(
    problem: str,
    family: str | None,
    form: str | None,
    search: str | None,
    start: Path | None,
    out: Path | None,
    resume: bool,
    no_report: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Evolve a controller for a problem, and check it.

    Without a budget, the run stops when progress ends. Ctrl-C stops it too, and saves the best so far.
    """
    import evocontrol as ec
    from evocontrol.cli.problems import find_setup, in_form, quiet_stdout
    from evocontrol.cli.progress import progress
    from evocontrol.run.evolve import starting_controller

    with quiet_stdout():
        setup = find_setup(problem, family, search)
        if form is not None:
            setup = in_form(setup, form, is_family_named=family is not None, is_search_named=search is not None)
        first = None if resume else starting_controller(setup.problem, start)
        with destination(out, Path(problem).stem, resume) as folder, progress() as show:
            first = starting_controller(setup.problem, start, folder) if resume else first
            if first and setup.family and family is None:
                kinds = {first.design.family, setup.family.name}
                is_other_kind = (len(kinds) > 1 and kinds != {"pi", "pid"}) or "form" in first.design.structure
                if is_other_kind and form is None:  # the problem's usual family cannot hold this start
                    setup = setup._replace(family=None, search=setup.search if search else None)
            result = ec.evolve(*setup, start=first, out=folder, resume=resume, callback=show, report=False, **settings)
    finish_run(result, folder, as_json, not no_report)
