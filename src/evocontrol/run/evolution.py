"""One generation after another: train on changing scenarios, and choose a champion on a fixed second set."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from evocontrol.controllers.family import Form
from evocontrol.run.guidance import guided
from evocontrol.run.selection import Selection
from evocontrol.run.task import Lessons, Standings, Task
from evocontrol.search.base import Searcher
from evocontrol.search.ranking import order
from evocontrol.state import get_state, set_state

_TRAINING, _SELECTION = 0, 1  # streams of a run's seed
_PROGRESS, _NOISY_PROGRESS = 1e-3, 5e-3  # the relative gain that counts
_VIOLATION_PROGRESS = 0.03  # slower than this, broken limits would stay broken for hours
_INFEASIBLE_PATIENCE = 4
_GATHERED = 0.05
_FLAT_GENERATIONS = 10
_GUIDED_SELECTION_SHARE = 0.1
_MOST_DOUBLINGS = 3  # of the training scenarios
# Amounts of work, in operations on one lane.
_ROUND_WORK = 1e7  # what the Python around one batch is worth
_LEAST_IDLE_WORK = 2e9  # a cheap problem can afford to look for longer
_DEAR_IDLE_WORK = 3e10
_HEAVY_GENERATION = 1e9


class Generation(msgspec.Struct, frozen=True):
    """One line of a run's history."""

    generation: int
    evaluations: int
    best: float  # the cost of this generation's leader, on its training scenarios
    median: float
    champion: float  # the cost of the best so far, on the selection scenarios
    feasible: bool  # whether that one met everything there
    search: dict[str, Any]
    missed: str = ""  # what that one was furthest from

    def __str__(self) -> str:
        verdict = "feasible" if self.feasible else "not yet feasible" + (self.missed and f": {self.missed}")
        return f"generation {self.generation:,}: {self.evaluations:,} evaluations, cost {self.champion:.6g}, {verdict}"


class Evolution:
    _SELECTION_SHARE = 0.4  # of the work that training takes
    _STATE = (
        *("leader", "_doublings", "_doubled_at", "_work", "_selected_at", "_mark", "_marked_at", "_mark_work"),
        "met",
        *(f"selection.{name}" for name in Selection.STATE),
    )

    def __init__(self, task: Task, form: Form, searcher: Searcher, seed: int) -> None:
        self.task, self.form, self.searcher, self.seed = task, form, searcher, seed
        self.selection = Selection(task, form, np.random.default_rng([seed, _SELECTION]))
        self.history: list[Generation] = []
        self.leader = np.empty(0)  # of the latest generation
        self.met: list[int] = []  # which requirements candidates have met together, until one meets them all
        self._doublings, self._doubled_at = 0, 0
        self._work, self._selected_at = 0.0, 0
        # The champion's key, the generation and the work done, when it last gained enough to count.
        self._mark, self._marked_at, self._mark_work = np.empty(0), 0, 0.0

    def state(self) -> dict[str, Any]:
        """All but the history, between two generations."""
        return get_state(self, self._STATE) | {f"searcher.{k}": value for k, value in self.searcher.state().items()}

    def restore(self, state: dict[str, Any], history: list[Generation]) -> None:
        set_state(self, self._STATE, state)
        if not 0 <= self._doublings <= _MOST_DOUBLINGS:  # it sets how many scenarios are drawn
            raise ValueError("_doublings is outside its range")
        self.searcher.restore({name: state[f"searcher.{name}"] for name in self.searcher.state()})
        self.history, self.selection.missed = history, history[-1].missed

    def advance(self, most_evaluations: float = np.inf) -> bool:
        """Run one generation, or as much of it as the evaluations allow. Returns whether it was whole."""
        task, searcher, selection = self.task, self.searcher, self.selection
        costs, leaders, leader_levels, promising, work_before = [], [], [], False, self._work
        for _ in range(searcher.rounds):
            candidates = searcher.ask()
            if searcher.evaluations and searcher.evaluations + len(candidates) > most_evaluations:
                break
            standings = self._train(candidates)
            levels = standings.levels
            first = order(levels)[0]
            costs.append(levels[:, -1])
            leaders.append(candidates[first].copy())
            leader_levels.append(levels[first])
            promising |= selection.reaches_goal(levels[first, -1], standings.feasible[first])
            if not task.noisy:  # these scenarios are all that there are
                selection.challenge(candidates, standings)
            if not selection.feasible or not self.met:
                self.met = sorted({*self.met, *task.met_together(standings)})
            guide = guided(standings)
            searcher.tell(levels if guide is None else guide)
            self._work += standings.work + _ROUND_WORK
        if not leaders:
            return False
        first = order(leader_levels)[0]
        self.leader = leaders[first]
        # While most episodes miss, selection has nothing to teach, and only keeps the best so far.
        share = self._SELECTION_SHARE if guide is None else _GUIDED_SELECTION_SHARE
        if task.noisy and (promising or selection.work <= share * self._work):
            self.select(audit=bool(task.audit_size and self.history and self.stalled))
        elif not task.noisy:
            self._selected_at = len(self.history) + 1
        best, median = float(leader_levels[first][-1]), float(np.median(np.concatenate(costs)))
        self._log(best, median)
        self._take_stock(self._work - work_before)
        if task.audit_size and self.stalled and selection.champion_fails_audit():
            self.history.pop()
            self._log(best, median)
            self._mark_progress()
        if guide is not None:  # while nearly every scenario is hard, a few show the way as well as many
            self._doublings, self._doubled_at = 0, len(self.history)
            selection.forget_hard()
        return len(leaders) == searcher.rounds

    def _train(self, candidates: np.ndarray) -> Standings:
        task, selection = self.task, self.selection
        if not task.noisy:
            return task.score(self.form, candidates, selection.first, lessons=Lessons(selection.late))
        rng = np.random.default_rng([self.seed, _TRAINING, self.searcher.generation])
        fresh = task.draw(task.training_size << self._doublings, rng)
        fair = len(fresh)
        return task.score(self.form, candidates, fresh.joined(selection.hard), fair, selection.lessons(fair))

    def select(self, favourites_too: bool = True, audit: bool = True) -> None:
        """Let the latest leader and the search's favourites challenge the champion."""
        if audit and self.selection.champion_fails_audit():
            self._mark_progress()
        favourites = self.searcher.favourites() if favourites_too else None
        self.selection.challenge(stacked([self.leader, *(() if favourites is None else favourites)]), audit=audit)
        self._selected_at = len(self.history) + 1

    def _log(self, best: float, median: float) -> None:
        searcher, selection = self.searcher, self.selection
        champion = float(selection.key[-1]), selection.feasible
        counts = len(self.history) + 1, searcher.evaluations
        self.history.append(Generation(*counts, best, median, *champion, searcher.statistics(), selection.missed))

    def _take_stock(self, generation_work: float) -> None:
        generation, key = len(self.history), self.selection.key
        if not self._mark.size or self._has_gained(key):
            self._mark_progress()
        # When progress slows, chance is likely to be drowning the differences between candidates.
        slowed = self._selected_at - max(self._marked_at, self._doubled_at) >= self.searcher.patience / 4
        if self.task.noisy and slowed and self._doublings < _MOST_DOUBLINGS and generation_work < _HEAVY_GENERATION:
            self._doublings, self._doubled_at = self._doublings + 1, generation
        elif self._doublings and generation_work > 3 * _HEAVY_GENERATION:  # the population has grown instead
            self._doublings -= 1

    def _has_gained(self, key: np.ndarray) -> bool:
        only_breaks_limits = len(key) > 2 and key[-2] > 0 and not key[1:-2].any()
        if only_breaks_limits:  # so its cost is of no interest yet
            return gains(key[:-1], self._mark[:-1], _VIOLATION_PROGRESS)
        return gains(key, self._mark, _NOISY_PROGRESS if self.task.noisy else _PROGRESS)

    def _mark_progress(self) -> None:
        self._mark, self._marked_at, self._mark_work = self.selection.key, len(self.history), self._work

    def _has_converged(self, idle: int) -> bool:
        """Whether, for a while, half of the candidates have cost practically the same as the best."""
        recent = self.history[-_FLAT_GENERATIONS:]
        is_flat = all(math.isclose(each.best, each.median, rel_tol=_NOISY_PROGRESS) for each in recent)
        return idle >= _FLAT_GENERATIONS and is_flat

    @property
    def _has_gathered(self) -> bool:
        """Whether the population's middle has stood for a while at about the champion's cost."""
        medians = [generation.median for generation in self.history[self._marked_at :]]
        near = np.isclose(medians, self.selection.key[-1], rtol=_GATHERED, atol=0)
        return bool(near.sum() >= self.searcher.patience / 6)

    def _is_too_dear(self, idle: int, idle_work: float) -> bool:
        """Whether to cut a costly wait short: where no episode fails but the limits stay out of reach, or where
        under noise only small gains keep coming, by luck."""
        selection = self.selection
        long, dear = 3 * idle / self.searcher.patience, idle_work / max(_DEAR_IDLE_WORK, self._mark_work / 2)
        shortfalls = selection.key[1:-1]  # none, if only the cost is ranked
        if shortfalls.any():
            return not shortfalls[:-1].any() and long >= _INFEASIBLE_PATIENCE / 2 and dear >= _INFEASIBLE_PATIENCE
        is_polishing = self.task.stop_at is None and (selection.feasible or not shortfalls.size)
        if not (self.task.noisy and is_polishing and idle_work >= _DEAR_IDLE_WORK):
            return False
        return self._has_converged(idle) or (min(long, dear) >= 1 and self._has_gathered)

    @property
    def stalled(self) -> str | None:
        """Why progress has ended, once it has."""
        idle, idle_work = self._selected_at - self._marked_at, self._work - self._mark_work
        unfinished = not self.selection.feasible or self.task.stop_at is not None
        patience = _INFEASIBLE_PATIENCE if unfinished else 1
        is_spent = idle >= patience * self.searcher.patience and idle_work >= patience * _LEAST_IDLE_WORK
        if is_spent or self._is_too_dear(idle, idle_work):
            return f"there was no progress in the last {idle} generations"
        return None


def gains(levels: np.ndarray, mark: np.ndarray, share: float) -> bool:
    """Whether the first level that differs by much is better."""
    differs = ~np.isclose(levels, mark, rtol=share, atol=0, equal_nan=True)
    return bool(differs.any() and levels[differs][0] < mark[differs][0])


def stacked(rows: Sequence[np.ndarray]) -> np.ndarray:
    """Candidates as one batch. Those of families that grow may differ in length, and are padded with zeros."""
    batch = np.zeros((len(rows), max(map(len, rows))))
    for target, row in zip(batch, rows, strict=True):
        target[: len(row)] = row
    return batch
