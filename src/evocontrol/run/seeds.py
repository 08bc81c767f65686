"""Several independent runs of one problem."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

from evocontrol.controllers.family import Family
from evocontrol.errors import InputError
from evocontrol.run.evolve import evolve
from evocontrol.run.result import Result
from evocontrol.search.base import Search


def evolve_seeds(
    problem: Any,
    family: Family | None = None,
    search: Search | None = None,
    *,
    seeds: Iterable[int],
    cluster: Any = None,
    **options: Any,
) -> list[Result]:
    """One run of `evolve` for each seed. On a cluster each goes whole to a worker, which costs almost no traffic."""
    if refused := {"seed", "out", "resume"} & options.keys():
        raise InputError(f"evolve_seeds takes no {refused.pop()}=. Save the results that you want with save().")
    run = partial(_run, getattr(problem, "traced", problem), family, search, options)
    if cluster is None:
        return [run(seed) for seed in seeds]
    from evocontrol.engine.backends.cluster import connected, run_each

    options.setdefault("threads", 1)
    with connected(cluster) as client:
        return run_each(client, [partial(run, seed) for seed in seeds])


def _run(problem: Any, family: Family | None, search: Search | None, options: dict[str, Any], seed: int) -> Result:
    return evolve(problem, family, search, seed=seed, **options)
