"""The main job."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from evocontrol import registry
from evocontrol.controllers.controller import Controller, load
from evocontrol.controllers.family import Family
from evocontrol.engine.blocks.finished import installed
from evocontrol.engine.cpu import Options
from evocontrol.engine.evaluate import checked_family
from evocontrol.errors import InputError, positive, whole
from evocontrol.model.problem import Problem, traced
from evocontrol.model.traced import TracedProblem
from evocontrol.run.evolution import Evolution, Generation
from evocontrol.run.folder import claim
from evocontrol.run.result import Result
from evocontrol.run.task import PlantTask
from evocontrol.search.base import Search
from evocontrol.search.cmaes import CMAES

_SEARCH_STREAM = 4
_LEAST_POPULATION = 32  # fewer would leave lanes empty and spend the time in Python

Callback = Callable[[Generation], Any]


@dataclass(frozen=True)
class Budget:
    seconds: float = math.inf
    evaluations: float = math.inf
    generations: float = math.inf

    @classmethod
    def of(cls, seconds: float | None, evaluations: int | None, generations: int | None) -> Budget:
        return cls(
            math.inf if seconds is None else positive(seconds, "seconds"),
            math.inf if evaluations is None else whole(evaluations, "evaluations"),
            math.inf if generations is None else whole(generations, "generations"),
        )


def evolve(
    problem: Problem | TracedProblem,
    family: Family | None = None,
    search: Search | None = None,
    *,
    seed: int = 0,
    seconds: float | None = None,
    evaluations: int | None = None,
    generations: int | None = None,
    start: Controller | str | Path | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    callback: Callback | None = None,
    threads: int | None = None,
    precision: str | None = None,
) -> Result:
    """Evolve a controller, and check it on scenarios that it never met.

    Without a budget (`seconds`, `evaluations`, `generations`) the run stops when progress ends; with one, it
    uses it up unless the problem is solved first. Ctrl-C returns the best so far. `start` is a controller to go
    on from, and `out` a folder to save to. `callback` gets each generation's record; returning True stops the run.
    """
    began = time.perf_counter()
    seed, budget = whole(seed, "seed", least=0), Budget.of(seconds, evaluations, generations)
    problem = traced(problem)
    if start is not None:
        start = start if isinstance(start, Controller) else load(start)
        problem = installed(problem, start)[0]  # its law means something only with its own features
    task = PlantTask(problem, Options(precision, threads=threads))
    family = checked_family(_default_family(start, search) if family is None else family)
    search = _chosen_search(search, family)
    if out is not None:
        claim(Path(out), overwrite)
    # BLAS sums in an order that depends on its thread count, which would make a seed's result depend on it too.
    with threadpool_limits(1, user_api="blas"):
        form = family.bind(task.interface, task.survey)
        searcher = search.start(
            form.space(task.survey),
            np.random.SeedSequence([seed, _SEARCH_STREAM]),
            start=None if start is None else form.candidate(start),
            noisy=task.noisy,
        )
        evolution = Evolution(task, form, searcher, seed)
        stopped = _run(evolution, budget, began, callback)
        evolution.select()
        controller = form.controller(evolution.selection.champion)
        validation = task.validate(controller, seed)
    result = Result(
        problem=task.problem,
        controller=controller,
        validation=validation,
        history=evolution.history,
        evaluations=searcher.evaluations,
        stopped=stopped,
        seconds=time.perf_counter() - began,
        seed=seed,
        family=repr(family),
        search=repr(search),
    )
    if out is not None:
        result.save(out, overwrite=True)
    return result


def _default_family(start: Controller | None, search: Search | None) -> Any:
    if start is not None and start.design.family in registry.FAMILIES:
        return registry.family_class(start.design.family).like(start)
    return registry.family_class(registry.GROWN_BY.get(type(search).__name__, "linear"))()


def _chosen_search(search: Search | None, family: Family) -> Search:
    if search is None:
        search = registry.search_class(family.default_search)()
    if not isinstance(search, Search):
        raise InputError(f"Expected a search such as ec.CMAES(), but got {search!r}.")
    if not registry.suits(search, family):
        usual = registry.search_class(family.default_search).__name__
        raise InputError(f"{type(search).__name__} cannot search the {family.name} family. Use {usual}.")
    if search == CMAES():
        return replace(CMAES(), least_population=_LEAST_POPULATION)
    return search


def _run(evolution: Evolution, budget: Budget, began: float, callback: Callback | None) -> str:
    """Advance until there is a reason to stop, and return it."""
    try:
        while True:
            if not evolution.advance(budget.evaluations):
                return f"the budget of {budget.evaluations:,} evaluations was used up"
            asked_to_stop = callback is not None and callback(evolution.history[-1])
            if evolution.selection.solved:
                return "the problem was solved"
            if asked_to_stop:
                return "the callback asked to stop"
            if len(evolution.history) >= budget.generations:
                return f"the budget of {budget.generations:,} generations was used up"
            if time.perf_counter() - began >= budget.seconds:
                return f"the budget of {budget.seconds:g} s was used up"
            if budget == Budget() and (reason := evolution.searcher.finished or evolution.stalled):
                return reason
    except KeyboardInterrupt:
        if not evolution.leader.size:
            raise
        return "it was interrupted"
