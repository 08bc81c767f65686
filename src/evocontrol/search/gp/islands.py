"""The formulas that survive from one generation to the next, on separate islands."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from evocontrol.controllers.formula.trees import Trees
from evocontrol.search.gp.ledger import form_keys

_PROVEN = 4  # scores, before a formula may replace a veteran of its own form


@dataclass
class Members:
    codes: np.ndarray
    values: np.ndarray
    island: np.ndarray
    tunings: np.ndarray  # how often its constants have been tuned
    costs: np.ndarray  # N × keys: the mean of its scores
    scores: np.ndarray  # how many there were

    @classmethod
    def unscored(cls, trees: Trees, island: np.ndarray, tunings: np.ndarray | int = 0) -> Members:
        count = len(island)
        return cls(*trees, island, np.full(count, tunings), np.empty((count, 0)), np.ones(count, int))

    @classmethod
    def joined(cls, parts: list[Members]) -> Members:
        filled = [part for part in parts if len(part)] or parts[:1]
        return cls(*(np.concatenate([getattr(part, name) for part in filled]) for name in FIELDS))

    def __len__(self) -> int:
        return len(self.island)

    @property
    def trees(self) -> Trees:
        return Trees(self.codes, self.values)

    def take(self, indices: np.ndarray) -> Members:
        return Members(*(getattr(self, name)[indices] for name in FIELDS))

    def cautious_costs(self, doubt: float) -> np.ndarray:
        """With `doubt` added to the cost of a formula scored once, and less to those scored more often."""
        costs = self.costs.copy()
        costs[:, -1] += doubt / np.sqrt(self.scores)
        return costs

    def survivors(self, room: int, doubt: float) -> Members:
        """The fittest of each island, sorted by island and then from best to worst.

        An island keeps one set of constants for each form. Of those it prefers the ones that few others beat
        without being larger, so that it holds the best of every size, and near misses of those.
        """
        sizes = self.trees.sizes()
        ranked = np.lexsort([sizes, *self.cautious_costs(doubt).T[::-1], self.island])
        niches = form_keys(self.trees) + (2 * self.island + (self.scores >= _PROVEN)).astype(np.uint64)
        ranked = ranked[np.sort(np.unique(niches[ranked], return_index=True)[1])]
        island, sizes, places = self.island[ranked], sizes[ranked], np.arange(len(ranked))
        first = np.searchsorted(island, island)
        ahead = np.zeros((len(ranked) + 1, sizes.max() + 1), np.int32)
        np.cumsum(sizes[:, None] <= np.arange(sizes.max() + 1), axis=0, out=ahead[1:])
        beaten = ahead[places, sizes] - ahead[first, sizes]
        return self.take(ranked[np.sort(np.lexsort([beaten, island])[places - first < room])])

    def drawn(self, islands: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A random member of each of these islands, the better ones more often."""
        first, stop = np.searchsorted(self.island, [islands, islands + 1])
        chosen: np.ndarray = first + ((stop - first) * rng.random(len(islands)) ** 2).astype(int)
        return chosen


FIELDS = tuple(field.name for field in fields(Members))
