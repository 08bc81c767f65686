"""Small dense linear algebra on signals, by elimination with pivots chosen at run time."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from evocontrol.trace.blame import Untraceable
from evocontrol.trace.handlers import raise_if_handled
from evocontrol.trace.signal import Signal, apply, is_zero, where

LARGEST_MATRIX = 20  # rows; the graph grows as their cube


def _triangular(matrix: np.ndarray, right: np.ndarray) -> tuple[list[list[Any]], Any]:
    """The rows of [matrix, right] made upper triangular, and the sign of their permutation."""
    size = len(matrix)
    if matrix.shape != (size, size) or len(right) != size:
        raise Untraceable(
            f"Expected a square matrix and a right side of as many rows, "
            f"but the shapes are {matrix.shape} and {right.shape}."
        )
    if size > LARGEST_MATRIX and any(isinstance(value, Signal) for value in matrix.flat):
        raise Untraceable(f"A matrix of signals to solve may have {LARGEST_MATRIX} rows, but has {size}.")
    rows: list[list[Any]] = np.column_stack([matrix, right]).tolist()
    sign: Any = 1.0
    for k in range(size):
        below = [i for i in range(k + 1, size) if not is_zero(rows[i][k])]
        for i in below:
            swap = abs(rows[i][k]) > abs(rows[k][k])
            pairs = list(zip(rows[k][k:], rows[i][k:], strict=True))
            rows[k][k:] = [where(swap, b, a) for a, b in pairs]
            rows[i][k:] = [where(swap, a, b) for a, b in pairs]
            sign = where(swap, -sign, sign)
        for i in below:
            # A column of zeros needs no elimination, and the determinant is then 0 rather than NaN.
            factor = where(rows[k][k] == 0, 0.0, apply("div", rows[i][k], rows[k][k]))
            for j in range(k + 1, len(rows[i])):
                if not is_zero(rows[k][j]):
                    rows[i][j] = rows[i][j] - factor * rows[k][j]
    return rows, sign


def solve(a: Any, b: Any) -> np.ndarray:
    matrix, right = np.asarray(a, dtype=object), np.asarray(b, dtype=object)
    rows, _ = _triangular(matrix, right)
    size = len(rows)
    solution = np.array([row[size:] for row in rows], dtype=object)
    for k in reversed(range(size)):
        if is_zero(rows[k][k]):
            raise Untraceable("The matrix is singular, whatever values its signals take.")
        raise_if_handled(np.linalg.LinAlgError, partial(operator.eq, rows[k][k], 0))
        for column in range(solution.shape[1]):
            known = sum(rows[k][j] * solution[j, column] for j in range(k + 1, size))
            solution[k, column] = (solution[k, column] - known) / rows[k][k]
    return solution.reshape(right.shape)


def inverse(a: Any) -> np.ndarray:
    return solve(a, np.eye(len(a)))


def determinant(a: Any) -> Any:
    rows, product = _triangular(np.asarray(a, dtype=object), np.empty((len(a), 0)))
    for k, row in enumerate(rows):
        product = product * row[k]
    return product


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    over = {"axis": axis, "keepdims": keepdims}
    of_vectors = isinstance(axis, int) or np.ndim(x) == 1
    if ord in (None, "fro") or (ord == 2 and of_vectors):
        return np.sqrt(np.sum(x * x, **over))
    if not of_vectors:
        raise Untraceable("Of the norms of a matrix, only the Frobenius norm can be traced.")
    if ord == 0:
        return np.sum(x != 0, **over)
    if np.isinf(ord):
        return (np.max if ord > 0 else np.min)(abs(x), **over)
    return np.sum(abs(x) ** ord, **over) ** (1 / ord)
