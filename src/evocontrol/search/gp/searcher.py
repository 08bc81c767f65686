"""The generation loop of genetic programming: breed on each island, tune constants, keep the front."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from evocontrol.blas import one_thread
from evocontrol.controllers.formula.family import Formula
from evocontrol.controllers.formula.trees import FormulaSpace, Trees
from evocontrol.errors import InputError, whole
from evocontrol.model.fixed import settle
from evocontrol.search.base import Search, Searcher, check_batch
from evocontrol.search.gp.breeding import TreeBreeder
from evocontrol.search.gp.islands import FIELDS, Members
from evocontrol.search.gp.ledger import Ledger, keys
from evocontrol.search.gp.tuning import SAMPLES, Tuners, gains

MAINLAND = 0  # the island that takes the best of all the others, and never starts again
_ISLAND = 128  # candidates of a generation, for each island
_ROOM = 32  # survivors on an island
_TUNED_SHARE = 0.35  # of a generation, which goes to tuning constants
_ISLAND_PATIENCE = 40  # generations
_LONGEST_MEMORY = 50  # scores
_FOLLOWING = 0.05  # the share of a common shift in the costs that survivors take on in each generation
_CAUTION = 1.5  # standard deviations
_FAVOURITES = 3  # formulas that are offered to selection


@dataclass(frozen=True)
class GP(Search):
    """Genetic programming, with an inner search for constants.

    Args:
        population: The most formulas scored in a generation.
    """

    grows = Formula
    population: int = 1024

    def __post_init__(self) -> None:
        settle(self, population=whole(self.population, "population", least=4))

    def start(
        self,
        space: Any,
        seed: int | np.random.SeedSequence = 0,
        *,
        start: np.ndarray | None = None,
        noisy: bool = False,
    ) -> GPSearcher:
        if not isinstance(space, FormulaSpace):
            raise InputError("GP grows formulas, and cannot tune a list of genes. Use it with ec.Formula().")
        check_batch(self.population, 2 * space.grammar.length)
        return GPSearcher(self.population, space, seed, start, noisy)


class GPSearcher(Searcher):
    STATE = (
        *("records", "idle", "restarts", "spread", "homes", "tunings"),
        *(f"members.{name}" for name in FIELDS),
        *(f"tuners.{name}" for name in Tuners.STATE),
        *(f"ledger.{name}" for name in Ledger.STATE),
    )

    def __init__(
        self,
        population: int,
        space: FormulaSpace,
        seed: int | np.random.SeedSequence,
        start: np.ndarray | None,
        noisy: bool,
    ) -> None:
        super().__init__(seed)
        self.population, self.grammar, self.noisy = population, space.grammar, noisy
        self.islands = max(2, population // _ISLAND)
        self.room = min(_ROOM, max(1, population // (4 * self.islands)))
        self.breeder, self.ledger = TreeBreeder(space, self.rng), Ledger()
        length = self.grammar.length
        self._start = Trees.of(np.empty((0, 0)) if start is None else np.asarray(start, float)[None], length)
        self.members = Members.unscored(self._start.take(slice(0)), np.empty(0, int))
        self.tuners = Tuners(int(_TUNED_SHARE * population / (SAMPLES + 1)), length)
        # For each tuner, the island that its formula came from and how often that will have been tuned.
        self.homes, self.tunings = np.zeros((2, len(self.tuners.busy)), int)
        self.records, self.idle = np.empty((0, 0)), np.zeros(self.islands, int)
        self.restarts = 0
        self.spread = 0.0  # of a good formula's cost from batch to batch, beyond what all formulas share

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.ledger.reindex()
        for trees in self.members.trees, Trees(self.tuners.codes, self.tuners.values).take(self.tuners.busy):
            self.grammar.check(trees)

    def propose(self) -> np.ndarray:
        with one_thread():
            samples = self.tuners.propose(self.rng)
        busy = np.flatnonzero(self.tuners.busy).repeat(SAMPLES + 1)
        again = self.members.trees if self.noisy else self._start.take(slice(0))
        offspring = self._offspring(self.population - len(busy) - len(again.codes))
        self._newcomers = Members.joined([Members.unscored(samples, self.homes[busy], self.tunings[busy]), *offspring])
        trees = Trees.joined([again, self._newcomers.trees])
        hashes = keys(trees)
        self._keys, firsts, self._copies = np.unique(hashes, return_index=True, return_inverse=True)
        self._known = self.ledger.find(self._keys)
        if (self._known >= 0).all():  # a tiny grammar can run out of formulas, and a batch is never empty
            self._known[0] = -1
        fresh = np.flatnonzero(self._known < 0)
        self._fresh = fresh[np.argsort(firsts[fresh])]
        return trees.take(firsts[self._fresh]).rows()

    def _offspring(self, count: int) -> list[Members]:
        """Children on the inhabited islands, and random formulas on the others."""
        rng, members, parts = self.rng, self.members, []
        if not self.generation and len(self._start.codes):
            parts, count = [Members.unscored(self._start, np.ones(1, int))], count - 1
        islands = rng.integers(not self.generation, self.islands, size=count)
        inhabited = np.isin(islands, members.island)
        if not inhabited.all():
            parts.append(Members.unscored(self.breeder.first(count - inhabited.sum()), islands[~inhabited]))
        if inhabited.any():
            islands = islands[inhabited]
            # The mainland takes mates from everywhere. The others keep to themselves, to find other forms.
            any_island = rng.integers(len(members), size=len(islands))
            mates = np.where(islands == MAINLAND, any_island, members.drawn(islands, rng))
            children, born = self.breeder.children(members.trees, members.drawn(islands, rng), mates)
            if not born.size:  # none was small enough
                children, born = self.breeder.first(1), np.zeros(1, int)
            parts.append(Members.unscored(children, islands[born]))
        return parts

    def learn(self, candidates: np.ndarray, costs: np.ndarray) -> None:
        distinct, known = np.empty((len(self._keys), costs.shape[1])), self._known >= 0
        distinct[self._fresh] = costs
        if known.any():
            distinct[known] = self.ledger.costs[self._known[known]]
        costs = distinct[self._copies]
        if self.noisy:
            costs = self._rescore(costs)
        else:
            self.ledger.add(self._keys[self._fresh], distinct[self._fresh])
        self._newcomers.costs = costs
        with one_thread():
            self.tuners.learn(costs[: self.tuners.busy.sum() * (SAMPLES + 1)])
        self._survive(Members.joined([self.members, self._newcomers]))
        self._clear_stalled()
        self._start_tuners()

    def _rescore(self, costs: np.ndarray) -> np.ndarray:
        """Update the members' means. Returns the newcomers' costs, less what made this batch easy or hard for all."""
        members = self.members
        if not len(members):
            return costs
        leading = np.lexsort(members.cautious_costs(_CAUTION * self.spread).T[::-1])[: max(1, len(members) // 4)]
        leading = leading[np.isfinite(costs[leading, -1]) & np.isfinite(members.costs[leading, -1])]
        if leading.size:
            changes = costs[leading, -1] - members.costs[leading, -1]
            shift = np.median(changes)
            # The members' means follow a little, or the luck of the leaders would pass for endless progress.
            costs[:, -1] -= (1 - _FOLLOWING) * shift
            members.costs[:, -1] += _FOLLOWING * shift
            self.spread += (1.5 * float(np.median(abs(changes - shift))) - self.spread) / min(self.generation - 1, 10)
        members.scores = np.minimum(members.scores + 1, _LONGEST_MEMORY)
        share = 1 / members.scores[:, None]
        members.costs = (1 - share) * members.costs + share * costs[: len(members)]
        return costs[len(members) :]

    def _survive(self, everyone: Members) -> None:
        doubt = _CAUTION * self.spread
        local = everyone.survivors(self.room, doubt)
        gathered = local.take(np.arange(len(local)))
        gathered.island[:] = MAINLAND
        self.members = Members.joined([gathered.survivors(self.room, doubt), local.take(local.island != MAINLAND)])

    def _clear_stalled(self) -> None:
        """Empty the islands that have stopped gaining, so that they start again from random formulas."""
        members = self.members
        islands, leaders = np.unique(members.island, return_index=True)
        best = members.cautious_costs(_CAUTION * self.spread)[leaders]
        if not self.records.size:
            self.records = np.full((self.islands, best.shape[1]), np.inf)
        gained = gains(best, self.records[islands])
        self.idle += 1
        self.records[islands[gained]], self.idle[islands[gained]] = best[gained], 0
        stalled = self.idle >= _ISLAND_PATIENCE
        stalled[MAINLAND] = False
        if stalled.any():
            self.members = members.take(~stalled[members.island])
            self.records[stalled], self.idle[stalled] = np.inf, 0
            self.tuners.busy &= ~stalled[self.homes]
            self.restarts += int(stalled.sum())

    def _start_tuners(self) -> None:
        """Give each free tuner a good formula that has been tuned less often than its rivals."""
        rng, members, grammar = self.rng, self.members, self.grammar
        free = np.flatnonzero(~self.tuners.busy)
        if not free.size:
            return
        islands = rng.choice(np.unique(members.island), len(free))
        first, second = members.drawn(islands, rng), members.drawn(islands, rng)
        chosen = np.where(members.tunings[first] <= members.tunings[second], first, second)
        members.tunings[chosen] += 1
        self.homes[free], self.tunings[free] = islands, members.tunings[chosen]
        rows = [grammar.encoded(grammar.simplified(grammar.decoded(row))) for row in members.trees.take(chosen).rows()]
        self.tuners.begin(free, Trees.of(np.array(rows), grammar.length), rng)

    def finalists(self) -> np.ndarray:
        """The best formulas of every size, and their near misses, from best to worst."""
        return self.members.trees.take(self.members.island == MAINLAND).rows()

    def favourites(self) -> np.ndarray:
        return self.finalists()[:_FAVOURITES]

    @property
    def patience(self) -> int:
        return 150

    def statistics(self) -> dict[str, Any]:
        return {"size": int(self.members.trees.take(slice(1)).sizes().sum()), "restarts": self.restarts}
