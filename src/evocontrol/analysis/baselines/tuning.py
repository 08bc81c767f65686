"""A fair chance for a classical design: its few free choices are made on the problem's own specs and cost."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from evocontrol.analysis.bench import affordable
from evocontrol.analysis.margins import for_candidates
from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import FixedForm
from evocontrol.controllers.genes import Gene
from evocontrol.engine.blocks.base import pack
from evocontrol.engine.cpu import Options
from evocontrol.engine.loop import closed_loop
from evocontrol.engine.scores import score
from evocontrol.errors import InputError
from evocontrol.model import scenarios as sets
from evocontrol.model.traced import TracedProblem
from evocontrol.search.cmaes import CMAES
from evocontrol.search.ranking import order

_STREAM = 5  # apart from the scenarios that any verdict draws
_POPULATION, _GENERATIONS = 24, 12
_SCENARIOS, _FINALISTS, _FINAL_SCENARIOS = 32, 12, 1000
_WORK = 4e10  # operations for the search, and again for the final
# The share by which limits are tightened during the search, so that they still hold on unseen scenarios.
_IN_HAND = (0.05, 0.0, 0.15)


def tuned(
    problem: TracedProblem, form: FixedForm, design: Callable[[np.ndarray], np.ndarray], choices: Sequence[Gene]
) -> Controller:
    """The best controller that `design` makes, by a short search over its `choices`. It may raise LinAlgError."""
    problem = replace(problem, interface=form.interface)
    rng = np.random.default_rng([0, _STREAM])
    every = sets.draw(problem, sets.whole_rounds(problem, _FINAL_SCENARIOS), rng)
    work = (closed_loop(problem, every).work + 2 * len(form.step_graph.operations)) * problem.steps
    training = every.take(slice(affordable(problem, _WORK / (work * _POPULATION * _GENERATIONS), _SCENARIOS)))
    final = every.take(slice(affordable(problem, _WORK / (work * _FINALISTS), _FINAL_SCENARIOS)))

    def scored(rows: np.ndarray, scenarios: sets.Scenarios, shares: Sequence[float]) -> list[np.ndarray]:
        """The levels to rank by, for each share in hand."""
        margins = for_candidates(problem, form, rows)
        scores = score(problem, pack(form, rows, len(scenarios)), scenarios, Options(), margins)
        return [dataclasses.replace(scores, problem=_tightened(problem, share)).levels for share in shares]

    in_hand = _IN_HAND if problem.is_random else (0.0,)
    searcher = CMAES(population=_POPULATION).start(list(choices), 0)
    tried, levels = [], []
    for _ in range(_GENERATIONS):
        designs = {}
        for number, choice in enumerate(searcher.ask()):
            with suppress(np.linalg.LinAlgError, ValueError), np.errstate(all="ignore"):
                designs[number] = np.asarray_chkfinite(design(choice))
        if not designs:
            break
        tried += designs.values()
        levels.append(scored(np.array(list(designs.values())), training, in_hand))
        told = np.full((_POPULATION, levels[-1][0].shape[1]), np.inf)
        told[list(designs)] = levels[-1][0]
        searcher.tell(told)
    if not tried:
        raise InputError("the linearised plant has a mode that no input steadies, or that no sensor sees")
    leaders = [order(np.vstack(each))[: _FINALISTS // len(in_hand)] for each in zip(*levels, strict=True)]
    finalists = np.array(tried)[np.unique(leaders)]
    return form.controller(finalists[order(scored(finalists, final, [in_hand[0] / 5])[0])[0]])


def _tightened(problem: TracedProblem, share: float) -> TracedProblem:
    limits = [
        replace(limit, limit=limit.limit + share * abs(limit.limit) * (1 if limit.sense == ">=" else -1))
        for limit in problem.scoring.requirements
    ]
    return replace(problem, scoring=replace(problem.scoring, requirements=tuple(limits)))
