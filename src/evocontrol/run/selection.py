"""Choosing the champion on a fixed set of scenarios, and finding there the ones that break it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from evocontrol.controllers.family import Form
from evocontrol.model.scenarios import Scenarios
from evocontrol.run.task import Lessons, Standings, Task
from evocontrol.search.ranking import better, order

_MOST_HARD, _HARD_AN_OUTLIER, _MOST_LATE, _MOST_FRAGILE = 48, 8, 4, 8
_WORTH_AUDIT = 5e-3  # the least gain in cost
_LATE_FAILURE = "episodes fail if they run on"


class _Contender(NamedTuple):
    candidate: np.ndarray
    key: np.ndarray
    first_cost: float
    feasible: bool
    missed: str


class Selection:
    """A contender meets ever more of the set, in stages, for as long as it does all that is asked and may win.

    Then its episodes run on past their end. An audit comes last, once the run stalls or ends: it takes every scenario's
    margins, and more scenarios where episodes are too dear for the stages to vouch for the pass rate.

    A `key` ranks a contender: minus the stages cleared, then its levels where it stopped. The scenarios that it did
    worst on become `hard`, or `late`, and join the training.
    """

    STATE = ("champion", "key", "feasible", "solved", "first_cost", "work", "_hard", "_late", "_fragile")

    def __init__(self, task: Task, form: Form, rng: np.random.Generator) -> None:
        self.task, self.form = task, form
        self._all = task.draw(max(task.audit_size, task.stages[-1]), rng)
        self.scenarios, self.first = (self._all.take(slice(task.stages[stage])) for stage in (-1, 0))
        self.champion, self.key, self.feasible, self.solved = np.empty(0), np.empty(0), False, False
        self.first_cost, self.missed = np.inf, ""  # the champion's cost at the first stage, and what it missed
        self._hard, self._late = np.empty(0, int), np.empty(0, int)
        self._fragile = np.empty(0, int)  # the hard ones that held the worst margins
        self.work = 0.0
        self._audit_is_larger = len(self._all) > len(self.scenarios)
        self._top = len(task.stages) + 1  # what a contender has cleared when it has passed everything
        self._audited = b""  # the last candidate to pass. Passing changes nothing else, so no checkpoint needs it.

    @property
    def hard(self) -> Scenarios:
        return self._all.take(self._hard)

    @property
    def late(self) -> Scenarios:
        """Scenarios in which a contender failed only after the declared duration."""
        return self._all.take(self._late)

    @property
    def _has_met_all(self) -> bool:
        return bool(self.key.size and -self.key[0] >= len(self.task.stages))

    @property
    def _has_passed(self) -> bool:
        return bool(self.key.size and -self.key[0] >= self._top)

    @property
    def _outliers(self) -> int:
        """How many a worst-case cost leaves out, of any scenarios that include the hard ones.

        Those hold the outliers of the whole set, so a few scenarios give nearly its cost, and never more.
        """
        return self.task.outliers(len(self.scenarios)) if self._has_met_all and self._hard.size else 0

    def lessons(self, fresh: int) -> Lessons:
        """For training on so many fresh scenarios, followed by the hard ones."""
        fragile = fresh + np.flatnonzero(np.isin(self._hard, self._fragile))
        return Lessons(self.late, self._outliers, fragile.tolist() if self._has_met_all else ())

    def forget_hard(self) -> None:
        self._hard, self._fragile = self._hard[:0], self._fragile[:0]

    def reaches_goal(self, cost: float, feasible: bool) -> bool:
        return self.task.stop_at is not None and bool(feasible and cost <= self.task.stop_at)

    def challenge(self, contenders: np.ndarray, known: Standings | None = None, audit: bool = False) -> None:
        """Let the best of these challenge the champion. `known` is how they did at the first stage, if it was run."""
        if self.solved or not (raced := self._race(contenders, known)):
            return
        candidate, key, first_cost, feasible, missed = raced
        may_solve = self.reaches_goal(key[-1], feasible)
        if -key[0] == self._top and (may_solve or (audit and self.task.audit_size and self._wins(key))):
            gains_little = self._has_passed and np.isclose(key[-1], self.key[-1], rtol=_WORTH_AUDIT, atol=0)
            if gains_little and self._audit_is_larger and not may_solve:
                return
            key, missed = self._after_audit(candidate, key)
        passed = bool(-key[0] == self._top)
        self.solved = passed and may_solve and self.task.passes_trials(self.form, candidate)
        if self.solved or self._wins(key):
            self.champion, self.key, self.feasible = candidate, key, feasible and passed
            self.first_cost, self.missed = first_cost, missed

    def _race(self, contenders: np.ndarray, known: Standings | None) -> _Contender | None:
        """How far the best of these gets through the stages; None once it is clear that it cannot win."""
        if self._audit_is_larger and self._has_met_all:
            self._scout(contenders[0])
        met = np.arange(len(self.first))
        standings, met = self._score(contenders, len(met)) if known is None else (known, met)
        index = order(standings.levels)[0]
        candidate, first_cost = contenders[index].copy(), float(standings.levels[index, -1])
        for stage, size in enumerate(self.task.stages):
            if stage:
                (standings, met), index = self._score(candidate[None], size), 0
            levels, feasible = standings.levels[index], bool(standings.feasible[index])
            falls_short = levels[:-1].any()
            loses = not falls_short and self._cannot_win(first_cost, levels[-1], feasible)
            # Only the stage that it stops at, so that milder scenarios do not push the telling ones out.
            if self.task.noisy and (falls_short or loses or size == len(self.scenarios)):
                self._learn(standings, index, met)
            if falls_short:
                missed = self.task.missed(standings, index)
                return _Contender(candidate, np.r_[-stage, levels], first_cost, feasible, missed)
            if loses:
                return None
        if self.key.size and not self.task.confirms(self.form, candidate):
            return None
        cleared, missed = (self._top, "") if self._lasts(candidate) else (self._top - 1, _LATE_FAILURE)
        return _Contender(candidate, np.r_[-cleared, levels], first_cost, feasible, missed)

    def champion_fails_audit(self) -> bool:
        """If so, it is champion only until another passes."""
        if not self._has_passed:
            return False
        self.key, self.missed = self._after_audit(self.champion, self.key)
        self.feasible = self.feasible and self._has_passed
        return not self._has_passed

    def _after_audit(self, candidate: np.ndarray, key: np.ndarray) -> tuple[np.ndarray, str]:
        if not self.task.audit_size or candidate.tobytes() == self._audited:
            return key, ""
        standings = self.task.score(self.form, candidate[None], self._all, lessons=Lessons(exact=True))
        if not standings.levels[0, :-1].any():
            self._audited = candidate.tobytes()
            return key, ""
        self.work += standings.work
        self._learn(standings, 0, np.arange(len(self._all)))
        return np.concatenate([[0.5 - self._top], standings.levels[0]]), self.task.missed(standings, 0)

    def _wins(self, key: np.ndarray) -> bool:
        return not self.key.size or bool(better(key[None], self.key[None])[0])

    def _cannot_win(self, first_cost: float, cost: float, feasible: bool) -> bool:
        costs_more = self._has_passed and first_cost >= self.first_cost and cost >= self.key[-1]
        return bool(costs_more) and not self.reaches_goal(cost, feasible)

    def _score(self, candidates: np.ndarray, size: int) -> tuple[Standings, np.ndarray]:
        """On the first `size` scenarios, and the hard ones once there is a champion to beat. With the places of all."""
        met, lessons = np.arange(size), Lessons()
        if self.task.keeps_hard_apart and self._has_met_all:
            met = np.concatenate([met, self._hard[self._hard >= size]])
            fragile = np.flatnonzero(np.isin(met, self._fragile)).tolist() if size < len(self.scenarios) else []
            lessons = Lessons(None, self._outliers, fragile)
        fair = size if len(met) > size else None
        standings = self.task.score(self.form, candidates, self._all.take(met), fair, lessons)
        self.work += standings.work
        return standings, met

    def _scout(self, candidate: np.ndarray) -> None:
        """Margins cost little beside dear episodes, so the audit's worst need not wait for it."""
        found, work = self.task.scout(self.form, candidate, self._all)
        self.work += work
        self._remember(np.empty(0, int), np.array(found, int))

    def _learn(self, standings: Standings, candidate: int, met: np.ndarray) -> None:
        self._remember(met[standings.hardest(candidate)], met[self.task.most_fragile(standings, candidate)])

    def _remember(self, hard: np.ndarray, fragile: np.ndarray) -> None:
        self._fragile = _with_newest(fragile, self._fragile, _MOST_FRAGILE)
        most = _MOST_HARD + _HARD_AN_OUTLIER * self.task.outliers(len(self.scenarios))
        self._hard = _with_newest(np.concatenate([hard, self._fragile]), self._hard, most)

    def _lasts(self, candidate: np.ndarray) -> bool:
        failed, work = self.task.late_failures(self.form, candidate, self.first)
        self.work += work
        self._late = _with_newest(failed[:2], self._late, _MOST_LATE)
        return not failed.size


def _with_newest(found: np.ndarray, known: np.ndarray, most: int) -> np.ndarray:
    return np.array(list(dict.fromkeys([*found.tolist(), *known.tolist()]))[:most], int)
