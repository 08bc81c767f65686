"""How well a candidate did, in the order that chooses a champion."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

_FAILING = 1.0  # the penalty for any episode that ends early, whose low cost must not count for it
_ALL_FAILING = 10.0  # and the further penalty if all do


def log_cost(cost: float) -> float:
    """A logarithm of the cost that is defined, and rising, through 0 and for negative costs too."""
    return math.copysign(math.log1p(abs(cost) * 1e30), cost)


class Rank(NamedTuple):
    """Lower is better. Ranks compare as tuples, so an earlier field decides and a later one breaks its ties."""

    hurdles_left: float = math.inf  # the stages of selection that it has not cleared, and 1 for the checks after them
    failures: float = 0.0  # the share of time that its episodes lose by failing
    timeouts: float = 0.0  # the share of its episodes that do not succeed in time
    violation: float = 0.0  # how far it breaks the requirements
    cost: float = math.inf

    @classmethod
    def of(cls, rank_keys: np.ndarray, hurdles_left: int) -> Rank:
        """From a row of `Standings.rank_keys`, which ends with the cost and may leave out the shortfalls before it."""
        *shortfalls, cost = np.where(np.isfinite(rank_keys), rank_keys, np.inf).tolist()
        return cls(hurdles_left, *shortfalls)._replace(cost=cost)

    @property
    def falls_short(self) -> bool:
        return bool(self.failures or self.timeouts or self.violation)

    @property
    def only_breaks_limits(self) -> bool:
        return self.violation > 0 and not (self.failures or self.timeouts)

    @property
    def badness(self) -> float:
        """All of it as one number, in which 0.01 is worth about 1% of the cost. It only shows progress."""
        lost = self.failures + self.timeouts
        return log_cost(self.cost) + self.violation + _FAILING * (lost > 0) + _ALL_FAILING * lost

    def gains_on(self, earlier: Rank, share: float) -> bool:
        """Whether it is better in the first field that differs by more than this share."""
        for now, before in zip(self, earlier, strict=True):
            if not math.isclose(now, before, rel_tol=share):
                return now < before
        return False


class Contender(NamedTuple):
    """A candidate that has been through selection."""

    candidate: np.ndarray = np.empty(0)
    rank: Rank = Rank()
    first_cost: float = np.inf  # at the first stage
    feasible: bool = False
    missed: str = ""

    @property
    def has_passed(self) -> bool:
        return self.rank.hurdles_left == 0
