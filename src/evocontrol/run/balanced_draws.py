"""Random scenarios whose first two moments are matched, so that a few of them stand for many.

Near its optimum a loop's cost is nearly quadratic in what is drawn. Its mean over such a set is then nearly exact,
where that over n independent draws is off by about 1/√n, and a search would fit its gains to that error.
"""

from __future__ import annotations

import math

import numpy as np

from evocontrol.model import scenarios as sets
from evocontrol.model.distributions import Normal
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import TracedProblem

_BLOCK_ENDS = (16, 64, 256, 1024, 4096)  # the sizes of the samples that searches and selection take from the front
_TAIL = 1e-12  # keeps a share of 0 from an infinite normal score
_erfc = np.vectorize(math.erfc, otypes=[float])


def balanced_draws(problem: TracedProblem, count: int, rng: np.random.Generator) -> Scenarios:
    """As `draw`, with each block moved as little as gives its normal scores a mean of 0 and a unit covariance."""
    size, start = len(problem.drawn), 0
    shares = rng.random((count, size + 1))
    for end in (min(end, count) for end in _BLOCK_ENDS):
        if 0 < size < end - start - 1:  # a smaller block cannot span them all, and joins the next
            shares[start:end, :size], start = _matched(shares[start:end, :size]), end
    return sets.from_shares(problem, shares)


def _matched(shares: np.ndarray) -> np.ndarray:
    scores = Normal().quantile(shares.clip(_TAIL, 1 - _TAIL))
    scores -= scores.mean(axis=0)
    variances, axes = np.linalg.eigh(scores.T @ scores / len(scores))
    return np.asarray(_erfc(scores @ (axes / np.sqrt(2 * variances.clip(_TAIL))) @ -axes.T) / 2)
