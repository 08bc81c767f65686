"""Intervals and tests for samples of runs. None assumes a distribution: costs here have ties and long tails."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from evocontrol.view.style import number

SIGNIFICANCE = 0.05  # of tests and intervals
_RESAMPLES = 2_000  # of a bootstrap


class IntervalEstimate(NamedTuple):
    """A figure with its 95% interval. An end that the sample is too small to give is NaN."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        value, low, high = (number(figure, 3) for figure in self)
        return (
            value
            if np.isnan([self.low, self.high]).any()
            else f"{value} ({low}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{high})"
        )


def median(sample: ArrayLike) -> IntervalEstimate:
    values = np.asarray(sample, dtype=float)
    if not values.size:
        return IntervalEstimate(np.nan, np.nan, np.nan)
    ends = stats.quantile_test(values).confidence_interval(1 - SIGNIFICANCE)
    return IntervalEstimate(float(np.median(values)), *map(float, ends))


def mean(sample: ArrayLike) -> IntervalEstimate:
    """With the interval of a bootstrap, which stays within the values that are possible."""
    values = np.asarray(sample, dtype=float)
    if values.size < 2:
        return IntervalEstimate(values[0] if values.size else np.nan, np.nan, np.nan)
    resampled = np.random.default_rng(0).choice(values, (_RESAMPLES, values.size)).mean(axis=1)
    return IntervalEstimate(
        float(values.mean()), *np.quantile(resampled, [SIGNIFICANCE / 2, 1 - SIGNIFICANCE / 2]).tolist()
    )


def percent(flags: ArrayLike) -> IntervalEstimate:
    """How many in a hundred are true, with Clopper and Pearson's interval."""
    flags = np.asarray(flags, dtype=bool)
    ends = stats.binomtest(int(flags.sum()), flags.size).proportion_ci(1 - SIGNIFICANCE)
    return IntervalEstimate(100 * float(flags.mean()), *(100 * float(end) for end in ends))


class Difference(NamedTuple):
    """How a first sample compares with a second, and the two-sided p-value of that."""

    lower: bool  # measurably
    higher: bool
    p: float

    def __str__(self) -> str:
        return "p < 0.001" if self.p < 0.001 else f"p = {self.p:.2g}"


def difference(first: ArrayLike, second: ArrayLike) -> Difference:
    """By Fisher's exact test for true and false, and otherwise by Mann and Whitney's."""
    a, b = np.asarray(first), np.asarray(second)
    if not (a.size and b.size) or np.unique(np.r_[a, b]).size == 1:
        return Difference(False, False, 1.0)
    if a.dtype == bool:
        p, below = stats.fisher_exact([[flags.sum(), (~flags).sum()] for flags in (a, b)]).pvalue, a.mean() < b.mean()
    else:
        test = stats.mannwhitneyu(a, b)
        p, below = test.pvalue, test.statistic < a.size * b.size / 2
    return Difference(bool(p < SIGNIFICANCE and below), bool(p < SIGNIFICANCE and not below), float(p))
