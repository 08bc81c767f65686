"""Choosing the champion on a fixed set of scenarios, and finding there the ones that break it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evocontrol.controllers.family import Form
from evocontrol.model.scenarios import Scenarios
from evocontrol.run.rank import Contender, Rank
from evocontrol.run.task import ScoringOptions, Standings, Task
from evocontrol.search.ranking import order, stacked
from evocontrol.state import get_state, set_state

_MOST_HARD = 48  # scenarios that training takes over; more would cost as much as the fresh ones at their most
_HARD_FOR_AN_OUTLIER = 8  # further ones, so that a worst-case cost still has scenarios once its outliers are out
_MOST_FRAGILE = 8  # of the hard ones, on which training takes its margins
_MOST_RETESTS = 4  # scenarios for each hurdle; each is as expensive as several episodes
_HARD_AT_HURDLES = 4  # hard scenarios, which lead the ones that a hurdle is given
_WORTH_AUDIT = 5e-3  # the least gain in cost for which an expensive audit is repeated
_LUCK = 0.015  # the share by which a cost may rise at a later stage before the first stage's is taken for luck


class Selection:
    """Chooses the champion on a fixed set of scenarios, in stages of growing size.

    The best candidate at the first stage is the `front`. To challenge the champion, it is scored on ever more of the
    set, for as long as it meets every spec and may still win. Then it must clear the task's hurdles: the checks that a
    verdict makes besides the episodes.

    Hurdles that seldom fail are put off until an `audit` of the champion, and so are exact margins on the whole set.
    The scenarios that a contender does worst on are remembered as *hard*, and join the training.
    """

    _STATE = (
        *("solved", "work", "audit_work", "preview_work", "subsampling", "least_badness", "is_front_new"),
        *("is_front_stale", "_hard", "_fragile", "_verified", "_fully_audited"),
    )

    def __init__(self, task: Task, form: Form, rng: np.random.Generator) -> None:
        self.task, self.form = task, form
        self._all = task.draw(max(task.audit_size, task.stages[-1]), rng)
        self.scenarios, self.first = (self._all.take(slice(task.stages[stage])) for stage in (-1, 0))
        self.champion, self.solved = Contender(), False
        self.front, self.is_front_new, self.is_front_stale = Contender(), False, False
        self.least_badness = np.inf  # of any candidate at the first stage
        self.work = self.audit_work = self.preview_work = 0.0
        self.subsampling = 1
        # Places among the scenarios: the hard ones, those of them with the worst margins, and each hurdle's failures.
        self._hard, self._fragile = np.empty(0, int), np.empty(0, int)
        self._retests = {hurdle.name: np.empty(0, int) for hurdle in task.hurdles}
        # The last candidates to pass an audit's hurdles, and the whole set.
        self._verified, self._fully_audited = np.empty(0), np.empty(0)

    def state(self) -> dict[str, Any]:
        parts: dict[str, Any] = {"retests": self._retests}
        for name, contender in (("champion", self.champion), ("front", self.front)):
            parts[name] = {**contender._asdict(), "rank": np.array(contender.rank, float)}
        named = {f"{part}.{name}": value for part, values in parts.items() for name, value in values.items()}
        return get_state(self, self._STATE) | named

    def restore(self, state: dict[str, Any]) -> None:
        set_state(self, self._STATE, state)
        for owner in ("champion", "front"):
            contender = Contender(*(state[f"{owner}.{name}"] for name in Contender._fields))
            setattr(self, owner, contender._replace(rank=Rank(*state[f"{owner}.rank"].tolist())))
        self._retests = {name: state[f"retests.{name}"] for name in self._retests}

    @property
    def is_audited(self) -> bool:
        """Whether the champion has passed everything."""
        return self.solved or np.array_equal(self.champion.candidate, self._fully_audited)

    @property
    def hard(self) -> Scenarios:
        return self._all.take(self._hard)

    @property
    def options(self) -> ScoringOptions:
        """For any scenarios."""
        retests = {name: self._all.take(places) for name, places in self._retests.items() if places.size}
        return ScoringOptions(retests=retests, subsampling=self.subsampling)

    def options_with_hard(self, places: np.ndarray, random_count: int) -> ScoringOptions:
        """For so many random scenarios followed by hard ones. `places` are theirs in the set, or -1 for a fresh one."""
        options = replace(self.options, random_count=random_count)
        if (self.front.rank.falls_short and not self.champion.has_passed) or not self._hard.size:
            return options
        # The hard ones hold the outliers of the whole set, so a few scenarios give nearly its cost, and never more.
        fragile = np.flatnonzero(np.isin(places, self._fragile)).tolist()
        return replace(options, outliers=self.task.outliers(len(self.scenarios)), fragile=fragile)

    def for_training(self, fresh: Scenarios) -> tuple[Scenarios, ScoringOptions]:
        options = self.options_with_hard(np.r_[np.full(len(fresh), -1), self._hard], len(fresh))
        return fresh.joined(self.hard), replace(options, training=True)

    def forget_hard(self) -> None:
        self._hard, self._fragile = self._hard[:0], self._fragile[:0]

    def reaches_goal(self, cost: float, feasible: bool) -> bool:
        return self.task.stop_at is not None and bool(feasible and cost <= self.task.stop_at)

    def preview(self, candidates: np.ndarray, known: Standings | None = None) -> None:
        """Let the best of these become the front. `known` is how they did at the first stage, if it was run."""
        front, before, size = self.front, self.work, self.task.stages[0]
        if is_stale := self.is_front_stale and front.rank.hurdles_left < np.inf:  # what it is judged on has changed
            candidates, known = stacked([front.candidate, *candidates]), None
        standings, places = self._stage(candidates, size) if known is None else (known, np.arange(size))
        self.preview_work, self.work = self.preview_work + self.work - before, before
        best, self.is_front_stale = order(standings.rank_keys)[0], False
        self.least_badness = min(self.least_badness, *(Rank.of(keys, 0).badness for keys in standings.rank_keys))
        rank = Rank.of(standings.rank_keys[best], len(self.task.stages) + 1)
        if is_stale or rank < front.rank:
            self.is_front_new |= not np.array_equal(candidates[best], front.candidate)
            feasible, missed = bool(standings.feasible[best]), standings.missed(best) if rank.falls_short else ""
            self.front = Contender(candidates[best].copy(), rank, rank.cost, feasible, missed)
        if self.task.noisy:
            self._remember_hardest(standings, best, places)
        if self.front.rank.falls_short:
            self.is_front_new = False
            self.champion = self.front if self.champion.rank.hurdles_left >= rank.hurdles_left else self.champion

    def challenge_with_front(self, is_last: bool = False, least_gain: float = 0.0) -> None:
        """Before the last time, only if the front seems to save this share of the champion's cost."""
        front, champion = self.front, self.champion
        gains_little = champion.feasible and np.isclose(front.first_cost, champion.first_cost, least_gain, 0)
        if self.is_front_new and (is_last or not gains_little or self.reaches_goal(front.rank.cost, front.feasible)):
            self.is_front_new = False
            self.challenge(front.candidate[None], audit=is_last)

    def challenge(self, candidates: np.ndarray, audit: bool = False) -> None:
        """Let the best of these challenge the champion."""
        if self.solved or not (contender := self._race(candidates)):
            return
        may_solve = self.reaches_goal(contender.rank.cost, contender.feasible)
        if contender.has_passed and (may_solve or (audit and contender.rank < self.champion.rank)):
            gains_little = np.isclose(contender.rank.cost, self.champion.rank.cost, rtol=_WORTH_AUDIT, atol=0)
            if gains_little and self.champion.has_passed and self._audit_is_expensive and not may_solve:
                return
            subsampling, contender = self.subsampling, self._audited(contender, is_last=True)
            if self.subsampling > subsampling:
                return self._judge_afresh(contender.candidate, audit)
        self.solved = contender.has_passed and may_solve and self._cleared(contender, "goal").has_passed
        if self.solved or contender.rank < self.champion.rank:
            self.champion = contender

    def audit(self, is_last: bool) -> bool:
        """Whether the champion stands. If not, it is champion only until another passes."""
        champion, subsampling, verified = self.champion, self.subsampling, self._verified
        if not champion.has_passed or self.solved:
            return True
        self.champion = self._audited(champion, is_last)
        if self.champion.has_passed:
            return True
        if self.subsampling > subsampling:
            self._judge_afresh(verified)
        elif verified.size and not self.champion.rank.falls_short:  # it failed a hurdle, which the last one passed
            self.challenge(verified[None])
        return False

    def _judge_afresh(self, other: np.ndarray, audit: bool = False) -> None:
        """The metrics now look more closely, so the champion's rank no longer holds."""
        candidates = [row for row in (self.champion.candidate, other) if row.size]
        self.champion, self._fully_audited = Contender(), np.empty(0)
        self.challenge(stacked(candidates), audit=audit)

    def accepts(self, candidate: np.ndarray) -> bool:
        """Whether a stand-in for the champion, such as a simpler one, passes all that the champion has passed."""
        if not self.champion.has_passed:
            return True
        standings = self.score(candidate[None], self.scenarios, self.options)
        rank, feasible = Rank.of(standings.rank_keys[0], 0), bool(standings.feasible[0])
        if rank.falls_short or (self.champion.feasible and not feasible):
            return False
        subsampling, contender = self.subsampling, Contender(candidate, rank, np.inf, feasible)
        contender = self._cleared(contender, "contender")
        contender = self._audited(contender, is_last=True) if contender.has_passed else contender
        self.subsampling = subsampling  # the champion's still holds
        if self.solved and contender.has_passed:
            return self.reaches_goal(rank.cost, feasible) and self._cleared(contender, "goal").has_passed
        return contender.has_passed

    def score(self, candidates: np.ndarray, scenarios: Scenarios, options: ScoringOptions) -> Standings:
        standings = self.task.score(self.form, candidates, scenarios, options)
        self.task.observe(standings)
        self.work += standings.work
        return standings

    @property
    def _audit_is_expensive(self) -> bool:
        return len(self._all) > len(self.scenarios)

    def _race(self, candidates: np.ndarray) -> Contender | None:
        """How far the best of these gets; None once it is clear that it cannot win."""
        stages, champion = self.task.stages, self.champion
        standings, places = self._stage(candidates, stages[0])
        best = order(standings.rank_keys)[0]
        candidate, first_cost = candidates[best].copy(), float(standings.rank_keys[best, -1])
        for stage, size in enumerate(stages):
            if stage:
                (standings, places), best = self._stage(candidate[None], size), 0
            rank, feasible = Rank.of(standings.rank_keys[best], len(stages) + 1 - stage), bool(standings.feasible[best])
            if stage and not rank.falls_short:
                self._correct_front(candidate, rank.cost)
            costs_more = champion.has_passed and first_cost >= champion.first_cost and rank.cost >= champion.rank.cost
            loses = costs_more and not self.reaches_goal(rank.cost, feasible)
            # Only the stage that it stops at, so that milder scenarios do not push the telling ones out.
            if self.task.noisy and (rank.falls_short or loses or size == stages[-1]):
                self._remember_hardest(standings, best, places)
            if rank.falls_short:
                return Contender(candidate, rank, first_cost, False, standings.missed(best))
            if loses:
                return None
        return self._cleared(Contender(candidate, rank._replace(hurdles_left=0), first_cost, feasible), "contender")

    def _correct_front(self, candidate: np.ndarray, cost: float) -> None:
        """A front that was lucky at the first stage would keep better candidates from ever challenging the champion."""
        front = self.front
        if np.array_equal(candidate, front.candidate) and cost - front.rank.cost > _LUCK * abs(cost):
            self.front = front._replace(rank=front.rank._replace(cost=cost))

    def _stage(self, candidates: np.ndarray, size: int) -> tuple[Standings, np.ndarray]:
        """On the first `size` scenarios and the hard ones. With the places of all."""
        places = np.concatenate([np.arange(size), self._hard[self._hard >= size]])
        options = self.options_with_hard(places, size)
        if size == len(self.scenarios) or not self.champion.has_passed:
            options = replace(options, fragile=())
        options = replace(options, retests=options.retests if len(candidates) > 1 else {})
        return self.score(candidates, self._all.take(places), options), places

    def _cleared(self, contender: Contender, when: str, is_last: bool = False) -> Contender:
        """The contender, with a hurdle left if it fails one of those that are due."""
        places = np.r_[self._hard[:_HARD_AT_HURDLES], np.arange(len(self.scenarios))]
        for hurdle in self.task.hurdles:
            has_failed_before = when == "contender" and self._retests[hurdle.name].size
            if not (hurdle.when == when or has_failed_before or (is_last and hurdle.when == "contender")):
                continue
            result = hurdle.run(self.form, contender.candidate, self._all.take(places), self.options, is_last)
            self.work += result.work
            self.subsampling = max(self.subsampling, result.subsampling)
            failed = places[list(result.scenarios)]
            self._retests[hurdle.name] = _with_newest(failed, self._retests[hurdle.name], _MOST_RETESTS)
            if result.miss:
                if np.array_equal(contender.candidate, self.front.candidate):  # any newcomer may take its place
                    self.front = self.front._replace(rank=self.front.rank._replace(hurdles_left=np.inf))
                self.is_front_stale = self.front.rank.hurdles_left < np.inf
                rank = contender.rank._replace(hurdles_left=1)
                return contender._replace(rank=rank, feasible=False, missed=result.miss)
        return contender

    def _audited(self, contender: Contender, is_last: bool) -> Contender:
        candidate, before = contender.candidate, self.work
        is_new = not np.array_equal(candidate, self._verified)
        if not np.array_equal(candidate, self._fully_audited) and (is_last or is_new):
            contender = self._cleared(contender, "audit", is_last)
            if contender.has_passed:
                self._verified = candidate
                # An expensive set is also tried early, so that training meets its hardest scenarios in time.
                if self.task.audit_size and (is_last or self._audit_is_expensive):
                    contender = self._on_every_scenario(contender)
                self._fully_audited = candidate if is_last and contender.has_passed else self._fully_audited
        self.audit_work += self.work - before
        self.work = before
        return contender

    def _on_every_scenario(self, contender: Contender) -> Contender:
        options = ScoringOptions(subsampling=self.subsampling, exact_margins=True)
        standings = self.score(contender.candidate[None], self._all, options)
        self._remember_hardest(standings, 0, np.arange(len(self._all)))
        if not (rank := Rank.of(standings.rank_keys[0], 1)).falls_short:
            return contender
        return contender._replace(rank=rank, feasible=False, missed=standings.missed(0))

    def _remember_hardest(self, standings: Standings, candidate: int, places: np.ndarray) -> None:
        self._fragile = _with_newest(places[standings.most_fragile(candidate)], self._fragile, _MOST_FRAGILE)
        most = _MOST_HARD + _HARD_FOR_AN_OUTLIER * self.task.outliers(len(self.scenarios))
        hard = _with_newest([*places[standings.hardest(candidate)], *self._fragile], self._hard, most)
        self.is_front_stale |= bool((np.setdiff1d(hard, self._hard) >= self.task.stages[0]).any())
        self._hard = hard


def _with_newest(found: Sequence[int] | np.ndarray, known: np.ndarray, most: int) -> np.ndarray:
    return np.array(list(dict.fromkeys(map(int, [*found, *known])))[:most], int)
