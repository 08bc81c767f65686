"""What a sample of scenarios says about all of them. SciPy takes too long to import for the end of every run."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

CONFIDENCE = 0.95  # of every bound in a verdict
_HALVINGS = 40  # of the bisection for a pass rate's bound
_RESAMPLED_VALUES = 1_000_000  # in all resamples of one bootstrap
_LONGEST_RESAMPLE = 10_000  # values; a longer sample is resampled in part
_MOST_RESAMPLES = 1000  # for a short sample
_LEAST_RESAMPLES = 100  # for a long one


@lru_cache(maxsize=256)
def least_rate(passed: int, tried: int) -> float:
    """The one-sided Clopper-Pearson bound: the pass rate at which so many passes would be a 1 in 20 fluke."""
    if passed in (0, tried):
        return (1 - CONFIDENCE) ** (1 / tried) if passed else 0.0
    misses = np.arange(tried - passed + 1)
    log_ways = np.concatenate([[0.0], np.cumsum(np.log((tried - misses[:-1]) / misses[1:]))])
    low, high = 0.0, passed / tried
    for _ in range(_HALVINGS):
        rate = (low + high) / 2
        chance = np.exp(log_ways + misses * math.log1p(-rate) + (tried - misses) * math.log(rate)).sum()
        low, high = (rate, high) if chance < 1 - CONFIDENCE else (low, rate)
    return low


def allowed_misses(tried: int, pass_rate: float) -> int:
    return math.floor(tried * (1 - pass_rate) + 1e-9)


def bootstrap_bound(value: float, statistic: Callable[[np.ndarray], np.ndarray], count: int, cases: int = 1) -> float:
    """The upper bound of a sample's `value`. `statistic` gives that for each row of indices into the sample."""
    picks = resampled(count, cases)
    far = float(np.quantile(statistic(picks), CONFIDENCE, method="higher"))
    return value + (far - value) * math.sqrt(picks.shape[1] / count)


def resampled(count: int, cases: int) -> np.ndarray:
    """Rows of bootstrap indices that keep each case in its place. A very large sample gets shorter rows."""
    size = min(count, max(_LONGEST_RESAMPLE // cases, 1) * cases)
    times = min(max(_RESAMPLED_VALUES // size, _LEAST_RESAMPLES), _MOST_RESAMPLES)
    rounds = np.random.default_rng(0).integers(count // cases, size=(times, size))
    return rounds * cases + np.arange(size) % cases
