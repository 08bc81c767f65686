"""One generation after another: train on changing scenarios, and choose a champion on a fixed second set."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from evocontrol.controllers.family import Form
from evocontrol.run.task import Task
from evocontrol.search.base import Searcher
from evocontrol.search.ranking import better, order

_TRAINING, _SELECTION, _HUNT = 0, 1, 3  # streams of a run's seed; validation has 2
_SELECTION_SHARE = 0.25  # of the episodes that training takes
_LONGEST_WAIT = 10  # generations between selections
_PROGRESS = 1e-3  # the relative gain that counts
_LEAST_IDLE_WORK = 2e9  # operations; a cheap problem can afford to look for longer
_INFEASIBLE_PATIENCE = 4


class Generation(msgspec.Struct, frozen=True):
    """One line of a run's history."""

    generation: int
    evaluations: int
    best: float  # the cost of this generation's leader, on its training scenarios
    median: float
    champion: float  # the cost of the best so far, on the selection scenarios
    feasible: bool  # whether that one met everything there
    search: dict[str, Any]


class Evolution:
    def __init__(self, task: Task, form: Form, searcher: Searcher, seed: int) -> None:
        self.task, self.form, self.searcher, self.seed = task, form, searcher, seed
        self.selection = task.draw(task.selection_size, self._rng(_SELECTION))
        self.hard = self.selection.take(slice(0))
        self.history: list[Generation] = []
        self.champion, self.champion_levels, self.feasible = np.empty(0), np.empty(0), False
        self.solved = False
        self.leader = np.empty(0)  # of the latest generation
        self._credit = 0.0  # episodes that selection may spend
        self._selected_at = 0
        self._work = 0.0
        # The champion's levels, the generation and the work done, when it last gained enough to count.
        self._mark_levels, self._mark_generation, self._mark_work = np.empty(0), 0, 0.0

    def _rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

    def advance(self, most_evaluations: float = np.inf) -> bool:
        """Run one generation, or as much of it as the evaluations allow. Returns whether any of it ran."""
        task, searcher = self.task, self.searcher
        costs, leaders, leader_levels, promising = [], [], [], False
        for _ in range(searcher.rounds):
            candidates = searcher.ask()
            if searcher.evaluations and searcher.evaluations + len(candidates) > most_evaluations:
                break
            scenarios = self.selection
            if task.noisy:
                scenarios = task.draw(task.training_size, self._rng(_TRAINING, searcher.generation)).joined(self.hard)
            standings = task.score(self.form, candidates, scenarios, task.training_size)
            levels = standings.levels
            first = order(levels)[0]
            costs.append(levels[:, -1])
            leaders.append(candidates[first].copy())
            leader_levels.append(levels[first])
            promising |= self._reaches_goal(levels[first], standings.feasible[first])
            if not task.noisy:  # these scenarios are all that there are
                self._consider(leaders[-1], levels[first], bool(standings.feasible[first]))
            searcher.tell(levels)
            self._work += standings.work
            self._credit += _SELECTION_SHARE * len(candidates) * len(scenarios)
        if not leaders:
            return False
        first = order(leader_levels)[0]
        self.leader = leaders[first]
        overdue = len(self.history) - self._selected_at >= _LONGEST_WAIT
        if task.noisy and (promising or overdue or self._credit >= 0):
            self.select()
            self.hard = task.harder(self.form, self.leader, self.hard, self._rng(_HUNT, len(self.history)))
        self._log(float(leader_levels[first][-1]), float(np.median(np.concatenate(costs))))
        return True

    def select(self) -> None:
        """Let the latest leader and the search's favourites challenge the champion."""
        favourites = self.searcher.favourites()
        contenders = stacked([self.leader, *(() if favourites is None else favourites)])
        standings = self.task.score(self.form, contenders, self.selection)
        first = order(standings.levels)[0]
        self._consider(contenders[first], standings.levels[first], bool(standings.feasible[first]))
        self._credit = min(self._credit, 0) - len(contenders) * len(self.selection)
        self._selected_at = len(self.history)

    def _reaches_goal(self, levels: np.ndarray, feasible: bool) -> bool:
        return self.task.stop_at is not None and bool(feasible and levels[-1] <= self.task.stop_at)

    def _consider(self, candidate: np.ndarray, levels: np.ndarray, feasible: bool) -> None:
        if self.solved:
            return
        self.solved = self._reaches_goal(levels, feasible) and self.task.passes_trials(self.form, candidate)
        if self.solved or not self.champion_levels.size or better(levels[None], self.champion_levels[None])[0]:
            self.champion, self.champion_levels, self.feasible = candidate, levels, feasible
        if not self._mark_levels.size or _gains(levels, self._mark_levels):
            self._mark_levels, self._mark_generation, self._mark_work = (
                levels,
                len(self.history) + 1,
                self._work,
            )

    def _log(self, best: float, median: float) -> None:
        searcher, champion = self.searcher, float(self.champion_levels[-1])
        number = len(self.history) + 1
        self.history.append(
            Generation(number, searcher.evaluations, best, median, champion, self.feasible, searcher.statistics())
        )

    @property
    def stalled(self) -> str | None:
        """Why progress has ended, once it has."""
        idle, idle_work = len(self.history) - self._mark_generation, self._work - self._mark_work
        unfinished = not self.feasible or self.task.stop_at is not None
        patience = _INFEASIBLE_PATIENCE if unfinished else 1
        if idle >= patience * self.searcher.patience and idle_work >= patience * _LEAST_IDLE_WORK:
            return f"no progress in the last {idle} generations"
        return None


def _gains(levels: np.ndarray, mark: np.ndarray) -> bool:
    """Whether the first level that differs by much is better."""
    differs = ~np.isclose(levels, mark, rtol=_PROGRESS, atol=0, equal_nan=True)
    return bool(differs.any() and levels[differs][0] < mark[differs][0])


def stacked(rows: Sequence[np.ndarray]) -> np.ndarray:
    """Candidates as one batch. Those of families that grow may differ in length, and are padded with zeros."""
    batch = np.zeros((len(rows), max(map(len, rows))))
    for target, row in zip(batch, rows, strict=True):
        target[: len(row)] = row
    return batch
