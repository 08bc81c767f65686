"""The discrete Riccati equation for a whole population of weights at once, which SciPy would take one by one."""

from __future__ import annotations

import numpy as np

_MOST_DOUBLINGS = 50  # each doubles the horizon
_SETTLED = 1e-12  # the relative change at which the iteration has converged
_DIVERGED = 1e100  # the size at which it has no solution


def solve_dare(a: np.ndarray, b: np.ndarray, q: np.ndarray, r: np.ndarray) -> np.ndarray:
    """The P for which x'Px is the least sum of x'qx + u'ru, for a stack of `q` and `r`; NaN where it has no end.

    Each round doubles the horizon (the structure-preserving doubling algorithm).
    """
    cost = np.array(q, float).reshape(-1, *a.shape)
    size, move, reach = len(a), a + 0 * cost, b @ solve_each(r, b.T + 0 * r[..., :1]) + 0 * cost
    found, left = np.full(cost.shape, np.nan), np.arange(len(cost))
    with np.errstate(all="ignore"):
        for _ in range(_MOST_DOUBLINGS):
            damping = np.eye(size) + reach @ cost
            moved, reached = np.split(solve_each(damping, np.concatenate([move, reach], axis=2)), 2, axis=2)
            added = _symmetric(move.mT @ cost @ moved)
            move, reach, cost = move @ moved, reach + _symmetric(move @ reached @ move.mT), cost + added
            sizes, changes = np.einsum("sii->si", cost), np.abs(np.einsum("sii->si", added))
            settled = (changes <= _SETTLED * sizes).all(axis=1)
            found[left[settled]] = cost[settled]
            going = ~settled & (np.abs(sizes) < _DIVERGED).all(axis=1)
            if not going.any():
                break
            move, reach, cost, left = move[going], reach[going], cost[going], left[going]
    return found.reshape(q.shape)


def solve_each(matrices: np.ndarray, right: np.ndarray) -> np.ndarray:
    """NaN for a matrix that rounding has made singular, so that it does not stop the others."""
    with np.errstate(all="ignore"):
        is_singular = np.linalg.slogdet(matrices).sign == 0
        return np.linalg.solve(np.where(is_singular[..., None, None], np.nan, matrices), right)


def _symmetric(matrices: np.ndarray) -> np.ndarray:
    return (matrices + matrices.mT) / 2
