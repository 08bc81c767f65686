"""Many small systems of equations solved at once, each to the solution nearest its guess."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_TOLERANCE = 1e-9
_SHORTENINGS = 6

OnRows = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of some points, and the numbers of their rows


class Scales(NamedTuple):
    """What makes equations and unknowns comparable. A weight of 0 drops an equation; a size of 0 fixes an unknown."""

    weights: np.ndarray
    sizes: np.ndarray


def scales_of(slopes: np.ndarray) -> Scales:
    """Scales that bring the largest entry of each row and column near 1 (Ruiz's method)."""
    weights, sizes = np.ones(slopes.shape[0]), np.ones(slopes.shape[1])
    for _ in range(12):
        scaled = np.abs(slopes) * weights[:, None] * sizes
        for factors, largest in ((weights, scaled.max(axis=1)), (sizes, scaled.max(axis=0))):
            factors /= np.sqrt(np.where(largest > 0, largest, 1.0))
    return Scales(weights, sizes)


def finite_or_zero(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0.0)


def _least_steps(matrices: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Elimination is several times quicker than a pseudo-inverse, where it applies."""
    count, rows, columns = matrices.shape
    steps = np.empty((count, columns, 1))
    regular = np.zeros(count, bool)
    if rows == columns:
        regular = np.abs(np.linalg.det(matrices)) > 1e-8 * np.linalg.norm(matrices, axis=2).prod(axis=1)
        steps[regular] = np.linalg.solve(matrices[regular], errors[regular])
    if not regular.all():
        steps[~regular] = np.linalg.pinv(matrices[~regular], 1e-10) @ errors[~regular]
    return steps


def solve(
    residual: OnRows, slopes: OnRows, guess: np.ndarray, scales: Scales, iterations: int = 40, wary: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Damped Gauss-Newton steps of least length from each row. Returns the points, and which of them are solutions.

    The first `wary` steps stop short of changing a value's sign, since levels and concentrations end at 0.
    """
    weights, sizes = scales
    inverse_sizes = np.divide(1.0, sizes, out=np.zeros_like(sizes), where=sizes > 0)

    def judged(points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors = np.where(weights > 0, residual(points, rows) * weights, 0.0)
        return errors, np.sqrt(np.einsum("ij,ij->i", errors, errors))

    with np.errstate(all="ignore"):
        points = np.array(guess, dtype=float)
        errors, length = judged(points, np.arange(len(points)))
        first, stuck = finite_or_zero(length), ~np.isfinite(length)
        for done in range(iterations + 1):
            solved = length <= _TOLERANCE * np.maximum(first, np.abs(points * inverse_sizes).max(axis=1))
            rows = np.flatnonzero(~(solved | stuck))
            if done == iterations or not len(rows):
                break
            matrices = finite_or_zero(slopes(points[rows], rows) * (weights[:, None] * sizes))
            step = _least_steps(matrices, errors[rows, :, None])[..., 0]
            # What is left of a value after rounding is made 0, where a sign() in the model expects it.
            crumb = 1e-13 * np.abs(step).max(axis=1, keepdims=True) * sizes
            for shortened in range(_SHORTENINGS):
                before = points[rows]
                tried = before - step * sizes
                tried[np.abs(tried) < crumb] = 0.0
                if done < wary:
                    tried = np.where(tried * before < 0, before / 8, tried)
                new_errors, new_length = judged(tried, rows)
                gained = new_length < (1 - 0.3 * 3.0**-shortened) * length[rows]
                better, rows = rows[gained], rows[~gained]
                points[better], errors[better], length[better] = tried[gained], new_errors[gained], new_length[gained]
                if not len(rows):
                    break
                step, crumb = step[~gained] / 3, crumb[~gained]
            stuck[rows] = done >= wary
    return points, solved
