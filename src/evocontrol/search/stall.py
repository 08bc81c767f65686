"""Telling when one descent of a search has stopped getting anywhere."""

from __future__ import annotations

import math

import numpy as np


class Stall:
    """Watches costs that are exact: progress is a new record for a batch's best or its median.

    A record must beat the last by `tolerance`, as a share of the cost or of the gain so far if that is
    less, so that a constant added to the cost changes nothing.
    """

    STATE: tuple[str, ...] = ("first", "records", "idle")

    def __init__(self, tolerance: float) -> None:
        self.tolerance = tolerance
        self.first = np.empty(0)  # the first batch's median, for each key
        self.records = np.empty((2, 0))  # of the best and of the median
        self.idle = 0

    def stalled(self, ranked: np.ndarray, mean: np.ndarray, window: int) -> bool:
        """Take in a batch's costs, best first, and the search's mean. True after `window` idle batches."""
        marks = ranked[0].tolist(), ranked[len(ranked) // 2].tolist()
        if not self.first.size:
            self.first, self.records = np.array(marks[1]), np.array(marks)
        self.idle += 1
        for row, (mark, record) in enumerate(zip(marks, self.records.tolist(), strict=True)):
            if self._beats(mark, record):
                self.records[row], self.idle = mark, 0
        return self.idle >= window

    def _beats(self, mark: list[float], record: list[float]) -> bool:
        for new, old, first in zip(mark, record, self.first.tolist(), strict=True):
            if new != old and not abs(new - old) <= self.tolerance * min(abs(new), abs(old), abs(first - new)):
                return new < old
        return False


class NoisyStall(Stall):
    """Watches costs that change from batch to batch, a whole window at a time, so that luck sets no record.

    The change between batches can drown real progress, so two signs that it leaves alone count as well: the
    mean travels in one direction, or the costs within a batch close up. A stall is two windows in a row with
    none of these.
    """

    STATE = (*Stall.STATE, "seen", "gaps", "least_gap", "last_mean", "heading", "filled")

    def __init__(self, tolerance: float) -> None:
        super().__init__(tolerance)
        self.seen = np.empty(0)  # the medians of this window's batches
        self.gaps = np.empty(0)  # how far each was behind its batch's best, on the last level
        self.least_gap = np.empty(0)
        self.last_mean = np.empty(0)
        self.heading = np.empty(0)  # the sum of the mean's steps in this window, each of length 1
        self.filled = 0

    def stalled(self, ranked: np.ndarray, mean: np.ndarray, window: int) -> bool:
        median = ranked[len(ranked) // 2]
        if not self.filled:
            self.seen, self.gaps = np.zeros((window, len(median))), np.zeros(window)
            self.last_mean, self.heading = mean, np.zeros_like(mean)
        self.seen[self.filled] = median
        self.gaps[self.filled] = 0 if median[-1] == ranked[0, -1] else abs(median[-1] - ranked[0, -1])
        step, self.last_mean = mean - self.last_mean, mean
        self.heading += step / (math.sqrt(step @ step) or 1)
        self.filled = (self.filled + 1) % window
        if not self.filled:
            self.idle = 0 if self._progressed() else self.idle + 1
        return self.idle >= 2

    def _progressed(self) -> bool:
        middle = len(self.seen) // 2
        typical = self.seen[np.lexsort(self.seen.T[::-1])[middle]]
        gap = np.sort(self.gaps)[middle : middle + 1]
        if not self.first.size:
            self.first, self.records, self.least_gap = self.seen[0].copy(), typical[None].copy(), gap
            return True
        lower = self._beats(typical.tolist(), self.records[0].tolist())
        if lower:
            self.records[0] = typical
        closer = self.tolerance * abs(float(typical[-1])) < gap[0] < self.least_gap[0] / 2
        self.least_gap = np.minimum(self.least_gap, gap)
        travelling = self.heading @ self.heading > 3 * len(self.seen)  # random steps give a third of that
        return bool(lower or closer or travelling)
