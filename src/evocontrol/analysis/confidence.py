"""What a sample of scenarios says about all of them. SciPy takes too long to import for the end of every run."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

CONFIDENCE = 0.95
_HALVINGS = 40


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


def resampled(count: int, cases: int, times: int) -> np.ndarray:
    """Bootstrap indices, times × count, that keep each case in its place in the round."""
    rounds = np.random.default_rng(0).integers(count // cases, size=(times, count))
    return rounds * cases + np.arange(count) % cases
