"""Several kinds of law race for one problem. The work goes to those that are getting somewhere.

A run with one family is a race with one entrant. Everything is decided by counts of work and never by the clock, so a
seed repeats and a killed run resumes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.family import FixedForm
from evocontrol.errors import InputError
from evocontrol.run.account import Standing
from evocontrol.run.evolution import Evolution
from evocontrol.run.history import Generation
from evocontrol.run.rank import Contender, Rank, log_cost
from evocontrol.state import get_state, part, set_state, within

_SETUP_WORK = 4e9  # operations that take as long as designing and compiling an entrant
_LEAST_GAIN = 0.01  # in badness
_LONG_RUN = 1.5e11  # operations, beyond which a gain must be larger in proportion to be worth the wait
_LARGEST_GAIN = 0.03  # that is ever asked for
_LONGEST_WAIT = 2.5e11  # operations that an entrant may spend without a gain, once something is feasible
_CATCHING_UP = 0.3  # the share of its gap that an entrant must keep closing
_WAIT_SHARE = 0.5  # of an entrant's generations up to its last gain, for which it may then go without one
_CLOSE = 0.1  # a gap to winning, in badness
_CLOSE_WAIT = 40  # generations that an entrant may go without a gain when it is that close
_MENDS = 3  # how often an entrant's wait begins anew because selection has refuted its best
_STALLED_HANDICAP = 5  # while nothing is feasible, a search that has stalled gets so many times less work
_NEAR_MISS = 0.5  # a shortfall from the specs that further work often closes
_NEAR_MISS_EFFORT = 2.5  # times the usual effort, which a run with such a miss gets
_CERTIFIED = 0.01  # the share by which the winner's champion may cost more than its front
_BESIDE_FAVOURED = 0.5  # times a favoured leader's work, within which others must show that they are worth more


@dataclass(frozen=True)
class Entry:
    """A kind of law. `build` gets the best evolution so far of those that it `builds_on`, and that one's front."""

    name: str
    build: Callable[..., Evolution]
    complexity: int = 0
    builds_on: tuple[str, ...] = ()
    worth: float = 0.05  # the share of its cost that a more complex law must save to be chosen over it
    is_favoured: bool = False  # once it is feasible, the others get only a short trial
    least_wait: float = 12  # generations; with infinity it runs until its own stopping rule ends it
    may_win: bool = True  # if not, it is only there to be built on
    is_reserve: bool = False  # it runs only while nothing is feasible
    is_retry: bool = False  # it runs only until a second search has come close to the best


class Entrant:
    STATE = ("mark", "marked_at", "deadline", "mends", "has_ended", "is_close", "origin", "source")

    def __init__(self, entry: Entry, evolution: Evolution, source: int, origin: np.ndarray) -> None:
        self.entry, self.evolution = entry, evolution
        self.source, self.origin = source, origin  # the entry and the candidate that it was built on
        self.mark, self.marked_at = math.inf, 0  # its badness at its last gain, and that generation
        self.deadline, self.mends = math.inf, 0  # the work by which it must gain again; its refutations so far
        self.has_ended = self.is_close = False

    @property
    def work(self) -> float:
        return _SETUP_WORK + self.evolution.total_work + self.evolution.selection.audit_work

    @property
    def best(self) -> Contender:
        """Its best contender. Until it has ended, that is its front, which selection may not have checked in full."""
        selection = self.evolution.selection
        is_proven = self.has_ended or (selection.champion.feasible and not selection.front.feasible)
        return selection.champion if is_proven or selection.solved else selection.front

    @property
    def rank(self) -> Rank:
        return self.best.rank._replace(hurdles_left=int(not self.best.feasible))

    def observe(self, gap: float, least_gain: float, longest_wait: float, is_refuted: bool) -> None:
        """`gap` is how far it is from winning, in badness. It `is_refuted` if that generation has cost it the lead."""
        evolution, self.is_close = self.evolution, gap < _CLOSE
        badness, may_mend = evolution.selection.least_badness, is_refuted and self.mends < _MENDS
        if may_mend or badness < self.mark - max(least_gain, _CATCHING_UP * min(gap, 1)):
            self.mark, self.marked_at, self.deadline = badness, evolution.age, math.inf
        self.deadline, self.mends = min(self.deadline, self.work + longest_wait), self.mends + may_mend

    @property
    def is_gaining(self) -> bool:
        close_wait = min(self.evolution.searcher.patience, _CLOSE_WAIT) * self.is_close
        wait = max(self.entry.least_wait, _WAIT_SHARE * self.marked_at, close_wait)
        is_in_time = self.work < self.deadline or self.entry.least_wait == math.inf
        return not self.has_ended and is_in_time and self.evolution.selected_at - self.marked_at < wait

    @property
    def is_certified(self) -> bool:
        """Whether a candidate that is nearly as good as its front has passed all of selection."""
        selection = self.evolution.selection
        champion, front = selection.champion, selection.front
        return champion.feasible and log_cost(champion.first_cost) <= log_cost(front.first_cost) + _CERTIFIED


class Race:
    """The entries of a round run side by side. The next round begins when none of them is gaining any more."""

    def __init__(self, rounds: Sequence[Sequence[Entry]], effort: float = 0.0, reading: Sequence[str] = ()) -> None:
        """`effort` is the least work before it gives up without a feasible controller."""
        self._effort, self.reading = effort, tuple(reading)
        self.entries = [entry for entries in rounds for entry in entries]
        self._ends = np.cumsum([len(entries) for entries in rounds]).tolist()
        self.entrants: dict[int, Entrant] = {}
        self.refusals: dict[int, InputError] = {}
        self.considered = 0  # how many of the entries have had their turn
        self.history: list[Generation] = []
        self._next = self._choose()
        if not self._eligible:
            raise next(reversed(self.refusals.values()))

    @property
    def evaluations(self) -> int:
        return sum(entrant.evolution.searcher.evaluations for entrant in self.entrants.values())

    @property
    def work(self) -> float:
        return sum(entrant.work for entrant in self.entrants.values())

    @property
    def is_family_to_blame(self) -> bool:
        """If nothing is feasible: whether another kind of law was, or none was tried."""
        others = [
            entrant
            for entrant in self.entrants.values()
            if entrant.entry.complexity != self.leader.entry.complexity or not entrant.entry.may_win
        ]
        return not others or any(entrant.best.feasible for entrant in others)

    @property
    def met(self) -> set[int]:
        """Which requirements candidates of any kind have met together."""
        return {bits for entrant in self._eligible for bits in entrant.evolution.met}

    @property
    def identity(self) -> dict[str, Any]:
        """What must be the same when the run is resumed."""
        evolution = next(iter(self.entrants.values())).evolution
        form = evolution.form
        return evolution.task.identity | (
            {"law": form.step_graph} if isinstance(form, FixedForm) and not form.runs_as_loops else {}
        )

    @property
    def _eligible(self) -> list[Entrant]:
        return [entrant for entrant in self.entrants.values() if entrant.entry.may_win]

    @property
    def _best(self) -> Entrant:
        return min(self._eligible, key=lambda each: (not each.evolution.selection.solved, each.rank))

    @property
    def leader(self) -> Entrant:
        """The simplest of the feasible ones that no other is worth choosing over; failing that, the best."""
        best = self._best
        if not best.best.feasible or best.evolution.selection.solved:
            return best
        close = [e for e in self._eligible if e.best.feasible and self._handicapped(e) <= log_cost(best.rank.cost)]
        return min(close, key=lambda each: (each.entry.complexity, each.rank))

    @staticmethod
    def _handicapped(entrant: Entrant) -> float:
        return log_cost(entrant.rank.cost) + math.log1p(-entrant.entry.worth)

    def _gap(self, entrant: Entrant) -> float:
        leader, rank = self.leader, entrant.rank
        shortfall = rank._replace(cost=0.0).badness
        if entrant is leader or not leader.best.feasible:
            return shortfall
        needed = (
            self._handicapped(leader)
            if entrant.entry.complexity > leader.entry.complexity
            else log_cost(leader.rank.cost)
        )
        own = self._handicapped(entrant) if entrant.entry.complexity < leader.entry.complexity else log_cost(rank.cost)
        return shortfall + max(own - needed, 0.0)

    @property
    def _is_settled(self) -> bool:
        """Whether a favoured leader has outlasted its rivals' trial."""
        if not self._eligible or not (leader := self.leader).entry.is_favoured or not leader.best.feasible:
            return False
        return self.work - leader.work > _SETUP_WORK + _BESIDE_FAVOURED * leader.work

    @property
    def _is_spent(self) -> bool:
        """Whether a run with nothing feasible has had all its effort."""
        return self.work > self._effort * (_NEAR_MISS_EFFORT if self._gap(self.leader) < _NEAR_MISS else 1)

    def _choose(self) -> Entrant | None:
        """Who runs the next generation; None when the race is over."""
        while not self._is_settled:
            if gaining := [entrant for entrant in self.entrants.values() if entrant.is_gaining]:
                return min(gaining, key=lambda each: each.work)
            if self.considered < len(self.entries):
                self._begin_round()
            elif not self._call_reserve():
                break
        if not self._eligible:
            return None
        leader, going = self.leader, [each for each in self._eligible if not each.evolution.searcher.finished]
        if leader.best.feasible:
            is_done = leader.is_certified and not leader.is_gaining and leader.evolution.selection.is_audited
            return None if leader.has_ended or is_done else leader
        if not going or self._is_spent:
            return None
        # The nearer that one is to the specs, the larger its share.
        return min(going, key=lambda each: each.work * (0.1 + self._gap(each)) * _STALLED_HANDICAP**each.has_ended)

    def _begin_round(self) -> None:
        end = next(end for end in self._ends if end > self.considered)
        is_feasible = bool(self._eligible) and self.leader.best.feasible
        for number in range(self.considered, end):
            entry = self.entries[number]
            sources = {n: each for n, each in self.entrants.items() if each.entry.name in entry.builds_on}
            is_needless = is_feasible and (entry.is_reserve or (entry.is_retry and self._is_confirmed))
            if is_needless or (entry.builds_on and not sources):
                continue
            source = min(sources, key=lambda n: (sources[n] is not self.leader, sources[n].rank), default=-1)
            if source < 0 or not is_feasible or self._gap(sources[source]) < sources[source].entry.worth * 4:
                self._enter(number, source, sources[source].best.candidate if sources else np.empty(0))
        self.considered = end

    @property
    def _is_confirmed(self) -> bool:
        """Whether two searches that began apart have both found the lowest cost. A third then seldom does better."""
        feasible = [each for each in self._eligible if each.best.feasible and not each.entry.builds_on]
        best, *others = sorted(feasible, key=lambda each: each.rank) or [self.leader]
        return any(self._handicapped(each) <= log_cost(best.rank.cost) for each in others)

    def _call_reserve(self) -> bool:
        """Enter one that was passed over for a leader that has since proved not to be feasible."""
        if not self._eligible or self.leader.best.feasible or self._is_spent:
            return False
        for number, entry in enumerate(self.entries):
            if number not in (*self.entrants, *self.refusals) and not entry.builds_on:
                self._enter(number, -1, np.empty(0))
                return True
        return False

    def _enter(self, number: int, source: int, origin: np.ndarray) -> None:
        entry = self.entries[number]
        try:
            evolution = entry.build(self.entrants[source], origin) if entry.builds_on else entry.build()
        except InputError as refusal:
            self.refusals[number] = refusal
            return
        if entry.builds_on and not entry.complexity:  # it is the same law, searched in another way
            entry = Entry(**{**vars(entry), "complexity": self.entrants[source].entry.complexity})
        self.entrants[number] = Entrant(entry, evolution, source, origin)

    def advance(self, most_evaluations: float = np.inf) -> bool:
        """One generation of one entrant. Returns whether it was whole."""
        entrant = self._next or self.leader  # a budget is used up even when the race is over
        evolution, others = entrant.evolution, self.evaluations - entrant.evolution.searcher.evaluations
        if others and not evolution.searcher.evaluations and others + len(evolution.searcher.ask()) > most_evaluations:
            return False
        before, leads = len(evolution.history), entrant is self.leader
        is_last, was_feasible = not entrant.is_gaining and entrant.is_certified, leads and entrant.best.feasible
        is_whole = evolution.advance(most_evaluations - others, may_win=leads)
        if len(evolution.history) > before:
            if leads and is_last:
                evolution.selection.audit(is_last=True)
            least_gain = float(np.clip(_LEAST_GAIN * self.work / _LONG_RUN, _LEAST_GAIN, _LARGEST_GAIN))
            longest_wait = _LONGEST_WAIT if self.leader.best.feasible else math.inf
            entrant.observe(self._gap(entrant), least_gain, longest_wait, was_feasible and not entrant.best.feasible)
            entrant.is_close |= entrant.best.feasible and entrant is self._best  # however far a PID is favoured
            entrant.has_ended = leads and bool(evolution.searcher.finished or evolution.stalled)
            entrant.has_ended |= not entrant.best.feasible and bool(evolution.searcher.finished or evolution.stalled)
            self._record(entrant)
            self._next = self._choose()
        return is_whole

    def _record(self, entrant: Entrant) -> None:
        record, leader = entrant.evolution.history[-1], self.leader
        shown = (
            leader.evolution.selection.champion if leader.evolution.selection.champion.candidate.size else leader.best
        )
        search = record.search | ({"entrant": entrant.entry.name} if len(self.entrants) > 1 else {})
        counts = {"generation": len(self.history) + 1, "evaluations": self.evaluations}
        champion = {
            "champion": shown.rank.cost,
            "feasible": shown.feasible and shown.has_passed,
            "missed": shown.missed,
        }
        self.history.append(replace(record, search=search, **counts, **champion))

    @property
    def is_solved(self) -> bool:
        return self.leader.evolution.selection.solved

    @property
    def finished(self) -> str | None:
        """Why going on is pointless, once it is."""
        if self._next:
            return None
        evolution = self.leader.evolution
        if len(self.entrants) > 1:
            return "no kind of law made any more progress"
        return evolution.searcher.finished or evolution.stalled or "there was no more progress"

    def conclude(self, favourites_too: bool = True) -> Evolution:
        """Put each leader through all of selection, until one of them is still the leader after that."""
        concluded: list[Entrant] = []
        for number in [n for n, entrant in self.entrants.items() if not entrant.evolution.history]:
            del self.entrants[number]
        while (leader := self.leader) not in concluded:
            leader.evolution.conclude(favourites_too)
            leader.has_ended = True
            concluded.append(leader)
        return leader.evolution

    def standings(self) -> tuple[Standing, ...]:
        """Nothing if there was only one entry to choose from. A kind that does not apply is listed once."""
        first_tries = {self.entries[n].complexity: n for n in sorted(self.refusals, reverse=True)}.values()
        reasons = {n: str(self.refusals[n].__cause__ or self.refusals[n]) for n in first_tries}
        found = {
            n: Standing(self.entries[n].name, missed=why.partition(". ")[0].rstrip(".")) for n, why in reasons.items()
        }
        for number, entrant in self.entrants.items():
            cost, best = entrant.best.first_cost, entrant.best
            outcome = cost if math.isfinite(cost) else None, best.feasible, best.missed, entrant is self.leader
            found[number] = Standing(entrant.entry.name, len(entrant.evolution.history), *outcome)
        return tuple(found[number] for number in sorted(found) if len(found) > 1)

    def state(self) -> dict[str, Any]:
        """All but the history, between two generations."""
        state: dict[str, Any] = {"considered": self.considered, "entrants": np.array([*self.entrants], int)}
        for number, entrant in self.entrants.items():
            state |= within(str(number), entrant.evolution.state() | within("race", get_state(entrant, Entrant.STATE)))
        return state

    def enter_as_in(self, state: dict[str, Any]) -> None:
        """Build the entrants that a saved state has, so that it can be checked against them."""
        self.considered = int(state["considered"])
        for number in state["entrants"].tolist():
            if number in range(len(self.entries)) and number not in self.entrants:
                self._enter(number, int(state[f"{number}.race.source"]), state[f"{number}.race.origin"])

    def restore(self, state: dict[str, Any], history: list[Generation]) -> None:
        self.history, first = history, next(iter(self.entrants.values()))
        for number, entrant in self.entrants.items():
            own = part(str(number), state)
            set_state(entrant, Entrant.STATE, part("race", own))
            name = entrant.entry.name
            entrant.evolution.restore(own, [r for r in history if r.search.get("entrant", first.entry.name) == name])
        self._next = self._choose()
