"""Choosing the champion on a fixed set of scenarios, and finding there the ones that break it."""

from __future__ import annotations

import numpy as np

from evocontrol.controllers.family import Form
from evocontrol.model.scenarios import Scenarios
from evocontrol.run.task import Standings, Task
from evocontrol.search.ranking import better, order

_MOST_HARD, _MOST_LATE = 48, 4


class Selection:
    """A contender meets ever more of the set, in stages, for as long as it does all that is asked and may win.

    Last, its episodes run on past their end. A `key` ranks it: minus the stages cleared, then its levels where it
    stopped. The scenarios that it did worst on become `hard`, or `late`, and join the training.
    """

    STATE = ("champion", "key", "feasible", "solved", "first_cost", "work", "_hard", "_late")

    def __init__(self, task: Task, form: Form, rng: np.random.Generator) -> None:
        self.task, self.form = task, form
        self.scenarios = task.draw(task.stages[-1], rng)
        self.first = self.scenarios.take(slice(task.stages[0]))
        self.champion, self.key, self.feasible, self.solved = np.empty(0), np.empty(0), False, False
        self.first_cost = np.inf  # the champion's, at the first stage
        self._hard, self._late = np.empty(0, int), np.empty(0, int)
        self.work = 0.0

    @property
    def hard(self) -> Scenarios:
        return self.scenarios.take(self._hard)

    @property
    def late(self) -> Scenarios:
        """Scenarios in which a contender failed only after the declared duration."""
        return self.scenarios.take(self._late)

    def forget_hard(self) -> None:
        self._hard = self._hard[:0]

    def reaches_goal(self, cost: float, feasible: bool) -> bool:
        return self.task.stop_at is not None and bool(feasible and cost <= self.task.stop_at)

    def challenge(self, contenders: np.ndarray, known: Standings | None = None) -> None:
        """Let the best of these challenge the champion. `known` is how they did at the first stage, if it was run."""
        if self.solved:
            return
        standings = self._score(contenders, self.first) if known is None else known
        index = order(standings.levels)[0]
        candidate, first_cost = contenders[index].copy(), float(standings.levels[index, -1])
        for cleared in range(len(self.task.stages)):
            if cleared:
                standings, index = (
                    self._score(candidate[None], self.scenarios.take(slice(self.task.stages[cleared]))),
                    0,
                )
            levels, feasible = standings.levels[index], bool(standings.feasible[index])
            falls_short = levels[:-1].any()
            loses = not falls_short and self._cannot_win(first_cost, levels[-1], feasible)
            # Only the stage that it stops at, so that milder scenarios do not push the telling ones out.
            if self.task.noisy and (falls_short or loses or cleared + 1 == len(self.task.stages)):
                self._hard = _with_newest(standings.hardest(index), self._hard, _MOST_HARD)
            if falls_short:
                break
            if loses:
                return
        else:
            if self.key.size and not self.task.confirms(self.form, candidate):
                return
            cleared += 1 + self._lasts(candidate)
        key = np.concatenate([[-cleared], levels])
        passed = cleared > len(self.task.stages)
        if passed and self.reaches_goal(levels[-1], feasible):
            self.solved = self.task.passes_trials(self.form, candidate)
        if self.solved or not self.key.size or better(key[None], self.key[None])[0]:
            self.champion, self.key, self.first_cost, self.feasible = candidate, key, first_cost, feasible and passed

    def _cannot_win(self, first_cost: float, cost: float, feasible: bool) -> bool:
        champion_passed = self.key.size and -self.key[0] > len(self.task.stages)
        costs_more = champion_passed and first_cost >= self.first_cost and cost >= self.key[-1]
        return bool(costs_more) and not self.reaches_goal(cost, feasible)

    def _score(self, candidates: np.ndarray, scenarios: Scenarios) -> Standings:
        standings = self.task.score(self.form, candidates, scenarios)
        self.work += standings.work
        return standings

    def _lasts(self, candidate: np.ndarray) -> bool:
        failed, work = self.task.late_failures(self.form, candidate, self.first)
        self.work += work
        self._late = _with_newest(failed[:2], self._late, _MOST_LATE)
        return not failed.size


def _with_newest(found: np.ndarray, known: np.ndarray, most: int) -> np.ndarray:
    return np.array(list(dict.fromkeys([*found.tolist(), *known.tolist()]))[:most], int)
