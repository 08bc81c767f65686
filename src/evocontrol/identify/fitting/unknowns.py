"""The numbers that a fit looks for, and the coordinates in which it moves them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Unknown(NamedTuple):
    """Its *coordinate* is its logarithm if `is_log`, so that products of params are straight lines, or else itself.

    `centre` and `width` are the mean and deviation of a normal prior on that coordinate.
    """

    name: str
    low: float
    high: float
    is_log: bool = False
    centre: float = 0.0
    width: float = math.inf

    @classmethod
    def known(cls, name: str, value: float) -> Unknown:
        return cls(name, value, value)


class Unknowns:
    """A vector of values has one entry for each. Arrays of several vectors have those entries last."""

    def __init__(self, entries: Sequence[Unknown]) -> None:
        self.entries = tuple(entries)
        self.names = [entry.name for entry in entries]
        self.places = {name: place for place, name in enumerate(self.names)}
        low, high, self.is_log, self.centre, self.width = map(np.array, list(zip(*entries, strict=True))[1:])
        self.low, self.high = self.coordinates(low), self.coordinates(high)

    def __len__(self) -> int:
        return len(self.entries)

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        """A value of 0 on a log scale, which turns its part of a model off, has a coordinate of −inf."""
        with np.errstate(all="ignore"):
            return np.where(self.is_log, np.log(values), values)

    def values(self, coordinates: np.ndarray) -> np.ndarray:
        return np.where(self.is_log, np.exp(np.minimum(coordinates, 700)), coordinates)

    def moved(self, values: np.ndarray, free: Any, change: np.ndarray) -> np.ndarray:
        """With the coordinates of the `free` ones changed, and kept within their bounds."""
        coordinates = np.clip(self.coordinates(values)[free] + change, self.low[free], self.high[free])
        moved = np.broadcast_to(values, (*coordinates.shape[:-1], len(self))).copy()
        moved[..., free] = np.where(self.is_log[free], np.exp(np.minimum(coordinates, 700)), coordinates)
        return moved
