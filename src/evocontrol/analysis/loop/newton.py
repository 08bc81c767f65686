"""Many small systems of equations solved at once, each to the solution nearest its guess."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_TOLERANCE = 1e-9
_SHORTENINGS = 6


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
    residual: Callable[[np.ndarray], np.ndarray],
    slopes: Callable[[np.ndarray], np.ndarray],
    guess: np.ndarray,
    scales: Scales,
    iterations: int = 40,
    wary: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Damped Gauss-Newton steps of least length. Returns the points, and which of them are solutions.

    The first `wary` steps stop short of changing a value's sign, since levels and concentrations end at 0.
    """
    weights, sizes = scales
    inverse_sizes = np.divide(1.0, sizes, out=np.zeros_like(sizes), where=sizes > 0)

    def judged(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors = np.where(weights > 0, residual(points) * weights, 0.0)
        length = np.linalg.norm(errors, axis=-1)
        return errors, np.where(np.isnan(length), np.inf, length)

    with np.errstate(all="ignore"):
        points = np.array(guess, dtype=float)
        errors, length = judged(points)
        first, stuck = finite_or_zero(length), np.isinf(length)
        for remaining in range(iterations, -1, -1):
            solved = length <= _TOLERANCE * np.maximum(first, np.abs(points * inverse_sizes).max(axis=-1))
            moving = ~(solved | stuck)
            if not (remaining and moving.any()):
                break
            matrices = finite_or_zero(slopes(points)[moving] * weights[:, None] * sizes)
            step = np.zeros_like(points)
            step[moving] = _least_steps(matrices, errors[moving][..., None])[..., 0]
            # What is left of a value after rounding is made 0, where a sign() in the model expects it.
            crumb = 1e-13 * np.abs(step).max(axis=-1, keepdims=True)
            for shortened in range(_SHORTENINGS):
                tried = points - step * sizes
                tried[np.abs(tried) < crumb * sizes] = 0.0
                if iterations - remaining < wary:
                    tried = np.where(tried * points < 0, points / 8, tried)
                new_errors, new_length = judged(tried)
                gained = moving & (new_length < (1 - 0.3 * 3.0**-shortened) * length)
                points[gained], errors[gained], length[gained] = tried[gained], new_errors[gained], new_length[gained]
                moving &= ~gained
                if not moving.any():
                    break
                step /= 3
            stuck |= moving & (iterations - remaining >= wary)
    return points, solved
