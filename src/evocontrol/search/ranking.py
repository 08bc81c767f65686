"""Ordering candidates by their costs.

Costs are one number for each candidate, shape (N,), or several keys, shape (N, keys), where an earlier
key decides and a later one breaks its ties. Lower is better, and a non-finite number is worst.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from evocontrol.errors import InputError


def rank_keys(costs: ArrayLike, count: int | None = None) -> np.ndarray:
    """Costs as an (N, keys) array in which every non-finite number is +inf. N must be `count`, if given."""
    table = np.asarray(costs, dtype=float)
    if table.ndim not in (1, 2) or (count is not None and len(table) != count):
        raise InputError(f"Expected one cost for each of {count} candidates, got shape {table.shape}.")
    table = table[:, None] if table.ndim == 1 else table
    return np.where(np.isfinite(table), table, np.inf)


def order(costs: ArrayLike) -> np.ndarray:
    """Indices from best to worst; the earlier candidate wins a tie."""
    return np.lexsort(rank_keys(costs).T[::-1])


def better(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Row by row, whether `first` is strictly better than `second`."""
    a, b = np.broadcast_arrays(rank_keys(first), rank_keys(second))
    deciding = (a != b).argmax(axis=1)
    return (a < b)[np.arange(len(a)), deciding]


def stacked(rows: Sequence[np.ndarray]) -> np.ndarray:
    """Candidates as one batch. Those of families that grow may differ in length, and are padded with zeros."""
    batch = np.zeros((len(rows), max(map(len, rows))))
    for target, row in zip(batch, rows, strict=True):
        target[: len(row)] = row
    return batch
