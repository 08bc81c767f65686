"""Coordinates in which the gradients of weight matrices are nearly uncorrelated."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

_DECAY = 0.98  # of the covariances, in each step
_WIDEST_ROTATED = 256  # rows or columns of a matrix; the eigenvectors of more would take longer than the episodes


class Eigenbasis:
    """`covariances` holds each matrix's two, of its rows and of its columns, end to end. Other genes are one row."""

    def __init__(self, shapes: Sequence[tuple[int, int]], size: int, covariances: np.ndarray) -> None:
        rest = size - sum(rows * columns for rows, columns in shapes)
        self._shapes = [*shapes, *[(1, rest)] * bool(rest)]
        self._ends = np.cumsum([rows * columns for rows, columns in self._shapes])[:-1]
        sides = [side if side <= _WIDEST_ROTATED else 0 for shape in self._shapes for side in shape]
        ends = np.cumsum(np.square(sides))
        self.covariances = covariances.copy() if covariances.size else np.zeros(ends[-1])
        self._sides = [part.reshape(n, n) for part, n in zip(np.split(self.covariances, ends[:-1]), sides, strict=True)]
        self._bases: list[np.ndarray] = []

    def _matrices(self, vector: np.ndarray) -> list[np.ndarray]:
        return [part.reshape(shape) for part, shape in zip(np.split(vector, self._ends), self._shapes, strict=True)]

    def observe(self, gradient: np.ndarray) -> None:
        self.covariances *= _DECAY
        factors = (factor for matrix in self._matrices(gradient) for factor in (matrix, matrix.T))
        for side, factor in zip(self._sides, factors, strict=True):
            if side.size:
                side += factor @ factor.T

    def factor(self) -> None:
        self._bases = [np.linalg.eigh(side)[1] for side in self._sides]

    def rotated(self, vector: np.ndarray, back: bool = False) -> np.ndarray:
        parts = []
        for matrix, left, right in zip(self._matrices(vector), self._bases[::2], self._bases[1::2], strict=True):
            matrix = (left if back else left.T) @ matrix if left.size else matrix
            parts.append((matrix @ (right.T if back else right) if right.size else matrix).ravel())
        return np.concatenate(parts)
