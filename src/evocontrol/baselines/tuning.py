"""A fair chance for a classical design: its few free choices are made on the problem's own specs and cost."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import FixedForm
from evocontrol.controllers.genes import Gene
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.closed_loop import closed_loop
from evocontrol.engine.dispatch import Options
from evocontrol.engine.scores import Scores, score
from evocontrol.errors import InputError
from evocontrol.linear.margins import for_candidates
from evocontrol.model import scenarios as sets
from evocontrol.model.scenarios import affordable
from evocontrol.model.traced import TracedProblem
from evocontrol.search.cmaes import CMAES
from evocontrol.search.ranking import order

_STREAM = 5  # apart from the scenarios that any verdict draws
_POPULATION = 24  # designs in a generation
_GENERATIONS = 5  # of CMA-ES in a round
_ROUNDS = 5  # each adds the scenarios that broke the last one's winner
_SCENARIOS = 48  # that designs are trained on
_FINAL_SCENARIOS = 1000  # that each round's winner is checked on
_WORK = 3e10  # operations for the search, and again for the finals
_IN_HAND = 0.01  # the share by which limits are tightened, so that they still hold on unseen scenarios

Design = Callable[[np.ndarray], np.ndarray]  # from rows of choices to rows of genes; NaN where there are none


def tuned(problem: TracedProblem, form: FixedForm, design: Design, choices: Sequence[Gene]) -> Controller:
    """The best controller that `design` makes, by a short search over its `choices`.

    After each round the best so far meets many scenarios, and those that are hardest for it join the training.
    """
    problem = _tightened(replace(problem, interface=form.interface), _IN_HAND * problem.is_random)
    every = sets.seeded(problem, _FINAL_SCENARIOS, [0, _STREAM])
    work = _ROUNDS * (closed_loop(problem, every).work + 2 * len(form.step_graph.operations)) * problem.steps
    random_count = affordable(problem, _WORK / (work * _POPULATION * _GENERATIONS), _SCENARIOS)
    final = every.take(slice(affordable(problem, _WORK / work, _FINAL_SCENARIOS)))

    def scored(rows: np.ndarray, scenarios: sets.Scenarios, random_count: int | None = None) -> Scores:
        batch, margins = pack(form, rows, len(scenarios)), for_candidates(problem, form, rows)
        return score(problem, batch, scenarios, Options(), margins, random_count=random_count)

    searcher, training = CMAES(population=_POPULATION).start(list(choices), 0), list(range(random_count))
    winners, standings = [], []
    goal = np.inf if problem.scoring.objective is None else -np.inf if problem.stop_at is None else problem.stop_at
    for _ in range(_ROUNDS):
        tried, rank_keys = [], []
        for _ in range(_GENERATIONS):
            numbers, rows = _designs(design, searcher.ask())
            scores = scored(rows, every.take(training), random_count)
            found = scores.rank_keys
            told = np.full((_POPULATION, found.shape[1]), np.inf)
            told[numbers] = found
            searcher.tell(told)
            tried += list(rows)
            rank_keys += list(found)
            if (scores.feasible & (scores.cost <= goal)).any():
                break
        winners.append(tried[order(rank_keys)[0]])
        scores = scored(winners[-1][None], final)
        standings.append(scores.rank_keys[0])
        if scores.feasible[0] and scores.cost[0] <= goal:
            break
        training = list(dict.fromkeys([*training, *scores.hardest(0).tolist()]))
    return form.controller(winners[order(standings)[0]])


def _designs(design: Design, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of the choices give a design, and those designs."""
    with np.errstate(all="ignore"):
        rows = design(choices)
    numbers = np.flatnonzero(np.isfinite(rows).all(axis=1))
    if not len(numbers):
        raise InputError("the linearised plant has a mode that no input steadies, or that no sensor sees")
    return numbers, rows[numbers]


def _tightened(problem: TracedProblem, share: float) -> TracedProblem:
    limits = [
        replace(limit, limit=limit.limit * (1 + share * (1 if (limit.sense == ">=") == (limit.limit > 0) else -1)))
        for limit in problem.scoring.requirements
    ]
    return replace(problem, scoring=replace(problem.scoring, requirements=tuple(limits)))
