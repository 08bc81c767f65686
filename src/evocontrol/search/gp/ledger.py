"""Telling formulas apart, so that none is scored twice."""

from __future__ import annotations

from functools import cache

import numpy as np

from evocontrol.controllers.formula.trees import VARIABLE, Trees

CAPACITY = 2**17  # formulas that are remembered


@cache
def _multipliers(length: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=(2, length), dtype=np.uint64) | np.uint64(1)


def form_keys(trees: Trees) -> np.ndarray:
    """A hash of each formula without its constants."""
    tokens = trees.codes + np.where(trees.codes == VARIABLE, trees.values, 0).astype(np.int64) * 64
    return tokens.view(np.uint64) @ _multipliers(tokens.shape[1])[0]


def keys(trees: Trees) -> np.ndarray:
    """A hash of each whole formula."""
    of_codes, of_values = _multipliers(trees.codes.shape[1])
    # A product forgets the high bits of its factors, and that is where round numbers differ.
    return trees.codes.astype(np.uint64) @ of_codes + trees.values.view(np.uint64).byteswap() @ of_values


class Ledger:
    """The costs of the formulas scored most recently."""

    STATE = ("keys", "costs", "written")

    def __init__(self) -> None:
        self.keys, self.costs, self.written = np.empty(0, np.uint64), np.empty((0, 0)), 0
        self._places: dict[int, int] = {}

    def reindex(self) -> None:
        self._places = {key: place for place, key in enumerate(self.keys[: self.written].tolist())}

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The row of `costs` for each key, or -1."""
        get = self._places.get
        return np.array([get(key, -1) for key in keys.tolist()], int)

    def add(self, keys: np.ndarray, costs: np.ndarray) -> None:
        keys, costs = keys[-CAPACITY:], costs[-CAPACITY:]
        if not self.written:
            self.keys, self.costs = np.zeros(CAPACITY, np.uint64), np.zeros((CAPACITY, costs.shape[1]))
        numbers = self.written + np.arange(len(keys))
        places = numbers % CAPACITY
        for old in self.keys[places[numbers >= CAPACITY]].tolist():
            self._places.pop(old, None)
        self.keys[places], self.costs[places] = keys, costs
        self._places.update(zip(keys.tolist(), places.tolist(), strict=True))
        self.written += len(keys)
