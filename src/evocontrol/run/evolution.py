"""One generation after another: train on changing scenarios, and choose a champion on a fixed second set."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from evocontrol.controllers.family import Form
from evocontrol.run.history import Generation
from evocontrol.run.rank import Rank
from evocontrol.run.selection import Selection
from evocontrol.run.stopping import Patience, StoppingRule, Wait
from evocontrol.run.task import Standings, Task
from evocontrol.search.base import Searcher
from evocontrol.search.objective import OutOfEvaluations
from evocontrol.search.ranking import order, stacked
from evocontrol.state import get_state, part, set_state, within

_TRAINING = 0  # the stream of a run's seed that draws training scenarios
_SELECTION = 1  # and the one that draws selection's
_BATCH_WORK = 5e7  # the operations that take as long as the Python around one batch
_SHAPED_SELECTION_SHARE = 0.1  # of the training's work; while most episodes miss, selection has little to teach
_SHAPED_AGE = 30  # generations for which a search is guided by shaping, however near the specs it is
_NEAR_THE_SPECS = 2.0  # a violation: limits that are exceeded some 7 times over
_LONGEST_GENERATION = 6  # times a usual one, so that no wait ends within a single generation
_UNPROVEN = 3  # times the patience for which the front's progress may go without the champion's
_AUDIT_SHARE = 0.1  # likewise, for audits before the last
_CONVERGED_WAIT = Wait(generations=8, work=6e9, work_share=0.1)  # once the search is at a minimum


class _Batch(NamedTuple):
    candidates: np.ndarray
    standings: Standings
    is_shaped: bool


class Evolution:
    """One search on one form, with the selection of its champion and its stopping rule."""

    _STATE = ("leader", "work", "selected_at", "met", "batch_work", "age")

    def __init__(self, task: Task, form: Form, searcher: Searcher, seed: int) -> None:
        self.task, self.form, self.searcher, self.seed = task, form, searcher, seed
        self.selection = Selection(task, form, np.random.default_rng([seed, _SELECTION]))
        self.schedule = task.schedule()
        self.stopping, self.headway = StoppingRule(), StoppingRule()  # of the champion, and of the front
        self.history: list[Generation] = []
        self.leader = np.empty(0)  # of the latest generation
        self.work = 0.0  # that training has taken
        self.batch_work = 0.0  # that the latest generation of evolution took
        self.age = 0  # in generations; one of gradient steps counts for as many as its work would have paid for
        self.selected_at = 0  # the age at which its leader last went through the first stage
        self.met: list[int] = []  # which requirements candidates have met together, until one meets them all

    def advance(self, most_evaluations: float = np.inf, may_win: bool = True) -> bool:
        """Run one generation, or as much of it as the evaluations allow. Returns whether it was whole.

        A generation takes gradient steps if the search has any, scores the search's batches on fresh scenarios, and
        offers the best candidates to selection. Unless this entrant `may_win` its race, they get only selection's first
        stage.
        """
        work_before = self.work
        if self.history and not self._descend(most_evaluations):
            return False
        selection, descent_work, work_before = self.selection, self.work - work_before, self.work
        batches: list[_Batch] = []
        while len(batches) < self.searcher.rounds and (batch := self._train(most_evaluations)):
            batches.append(batch)
        if not batches:
            return False
        self.age += int(np.clip(descent_work / max(self.batch_work, 1), 1, _LONGEST_GENERATION))
        rank_keys = np.concatenate([batch.standings.rank_keys for batch in batches])
        feasible = np.concatenate([batch.standings.feasible for batch in batches])
        best, is_shaped = order(rank_keys)[0], batches[-1].is_shaped
        self.leader = [row for batch in batches for row in batch.candidates][best].copy()

        allowance = self.work * (_SHAPED_SELECTION_SHARE if is_shaped else self.task.selection_share)
        may_solve = selection.reaches_goal(rank_keys[best, -1], feasible[best])
        if not self.task.noisy or selection.preview_work <= allowance or may_solve or descent_work:
            self._preview()
        is_worth_testing = may_win and not self.searcher.is_leaping
        if is_worth_testing or selection.reaches_goal(selection.front.rank.cost, selection.front.feasible):
            self._select(2 * allowance)
        if len(batches[-1].candidates) > 1 or not descent_work:  # the search's own, not a report on its descent
            self.batch_work = self.work - work_before
        self.schedule.update(self._idleness, self.batch_work)
        if is_shaped:  # while nearly every scenario is hard, a few show the way as well as many
            self.schedule.reset()
            selection.forget_hard()
        self._record(float(rank_keys[best, -1]), float(np.median(rank_keys[:, -1])))
        return len(batches) == self.searcher.rounds

    def _descend(self, most_evaluations: float) -> bool:
        """Offer the search the task's gradients. Returns whether the evaluations sufficed for all that it asked."""
        searcher = self.searcher

        def count(evaluations: int) -> None:
            if searcher.evaluations + evaluations > most_evaluations:
                raise OutOfEvaluations
            searcher.evaluations += evaluations

        if objective := self.task.objective(self.selection, self.seed, self.batch_work, count):
            try:
                searcher.descend(objective)
            except OutOfEvaluations:
                return False
            self.work += objective.work
        return True

    def _preview(self) -> None:
        """Score the latest candidates at selection's first stage, and note whether the best so far has improved."""
        selection, is_refuted = self.selection, True
        if self.task.noisy:  # otherwise every batch has already been through it
            is_refuted = selection.is_front_stale or selection.front.rank.hurdles_left == np.inf
            selection.preview(self._promising())
        self.selected_at = self.age
        front, patience = selection.front.rank, self._patience
        if is_refuted and Rank(*self.headway.mark).gains_on(front, patience.gain):  # there is more to learn from
            self.headway.renew(front, *self._now)
        self.headway.observe(front, *self._now, patience)

    def _select(self, allowance: float) -> None:
        """Challenge and audit the champion when that can be afforded, and before the run is taken to have stalled."""
        selection, front = self.selection, self.selection.front
        if (
            selection.work <= allowance
            or self._idleness >= 1
            or selection.reaches_goal(front.rank.cost, front.feasible)
        ):
            selection.challenge_with_front(self._idleness >= 1, self._patience.gain)
            if self._idleness >= 1 and selection.is_front_stale:
                self._preview()
        self.stopping.observe(selection.champion.rank, *self._now, self._patience)
        has_stalled = self._idleness >= 1
        if has_stalled or selection.audit_work <= _AUDIT_SHARE * self.work:
            if not selection.audit(is_last=has_stalled):
                self.stopping.renew(selection.champion.rank, *self._now)
            elif has_stalled and self.task.tries_something_else(self.searcher, selection.champion):
                self.stopping.renew(selection.champion.rank, *self._now)
                self.schedule.reset()

    def _train(self, most_evaluations: float) -> _Batch | None:
        """Ask the search for candidates, and tell it how they did."""
        task, searcher, selection = self.task, self.searcher, self.selection
        candidates = searcher.ask()
        if searcher.evaluations and searcher.evaluations + len(candidates) > most_evaluations:
            return None
        scenarios, options = selection.first, selection.options
        if task.noisy:
            rng = np.random.default_rng([self.seed, _TRAINING, searcher.generation])
            scenarios, options = selection.for_training(task.draw(self.schedule.size, rng))
        standings = task.score(self.form, candidates, scenarios, options)
        task.observe(standings)
        self.work += standings.work + _BATCH_WORK
        if not task.noisy:  # these scenarios are all that there are
            selection.preview(candidates, standings)
        if not selection.champion.feasible or not self.met:
            self.met = sorted({*self.met, *standings.met_together()})
        shaped = None if self._is_past_shaping else standings.shaped_rank_keys(self._urgency)
        searcher.tell(standings.rank_keys if shaped is None else shaped)
        return _Batch(candidates, standings, shaped is not None)

    @property
    def _is_past_shaping(self) -> bool:
        """Shaping leads away from doing nothing, but may then settle where a low cost pays for a broken limit."""
        front = self.selection.front.rank
        return self.age >= _SHAPED_AGE and front.only_breaks_limits and front.violation < _NEAR_THE_SPECS

    @property
    def _urgency(self) -> float:
        """The weight of the specs in shaping. Once no episode fails, it grows until no cost pays for a broken limit."""
        return max(self.age / _SHAPED_AGE, 1.0) if self.selection.front.rank.only_breaks_limits else 1.0

    def _promising(self, favourites_too: bool = True) -> np.ndarray:
        """The latest leader and the search's favourites."""
        favourites = self.searcher.favourites() if favourites_too else None
        return stacked([self.leader, *(() if favourites is None else favourites)])

    @property
    def total_work(self) -> float:
        return self.work + self.selection.preview_work + self.selection.work

    @property
    def _now(self) -> tuple[int, float]:
        return self.selected_at, self.total_work

    @property
    def _patience(self) -> Patience:
        champion = self.selection.champion
        patience = self.task.patience(champion, self.searcher.patience, self._now[1])
        if self.searcher.has_converged and champion.feasible and self.task.stop_at is None:
            return patience._replace(waits=(*patience.waits, _CONVERGED_WAIT))
        return patience

    @property
    def _idleness(self) -> float:
        """The share of the patience that is used up. At 1 the run has stalled.

        Progress at selection's first stage extends the wait for a better champion, but only `_UNPROVEN` times.
        """
        of_champion, of_front = (rule.idleness(*self._now, self._patience) for rule in (self.stopping, self.headway))
        return max(min(of_champion, of_front), of_champion / _UNPROVEN)

    @property
    def stalled(self) -> str | None:
        """Why progress has ended, once it has."""
        idle = self.selected_at - max(self.stopping.generation, self.headway.generation)
        return self._patience.reason.format(idle) if self._idleness >= 1 else None

    def _record(self, best: float, median: float) -> None:
        searcher, champion = self.searcher, self.selection.champion
        counts, standing = (len(self.history) + 1, searcher.evaluations), (champion.rank.cost, champion.feasible)
        self.history.append(Generation(*counts, best, median, *standing, searcher.statistics(), champion.missed))

    def conclude(self, favourites_too: bool = True) -> None:
        """Give the latest candidates their chance, and audit whichever is champion then."""
        self.selection.audit(is_last=True)
        self.selection.preview(self._promising(favourites_too))
        self.selection.challenge_with_front(is_last=True)
        self.selection.audit(is_last=True)

    def state(self) -> dict[str, Any]:
        """All but the history, between two generations."""
        state = get_state(self, self._plain_state) | within("selection", self.selection.state())
        state |= {
            "stopping.mark": np.array(self.stopping.mark, float),
            "headway.mark": np.array(self.headway.mark, float),
        }
        return state | within("searcher", self.searcher.state())

    def restore(self, state: dict[str, Any], history: list[Generation]) -> None:
        set_state(self, self._plain_state, state)
        self.stopping.mark, self.headway.mark = (Rank(*state[f"{n}.mark"].tolist()) for n in ("stopping", "headway"))
        self.selection.restore(part("selection", state))
        self.searcher.restore(part("searcher", state))
        self.history = history

    @property
    def _plain_state(self) -> list[str]:
        parts = {"schedule": self.schedule.STATE, "stopping": self.stopping.STATE, "task": self.task.STATE}
        parts["headway"] = self.headway.STATE
        return [*self._STATE, *(f"{owner}.{name}" for owner, names in parts.items() for name in names)]
