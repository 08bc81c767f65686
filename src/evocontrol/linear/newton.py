"""Many small systems of equations solved at once, each to the solution nearest its guess."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_TOLERANCE = 1e-9  # the relative residual at which a point is a solution
_MOST_CONDITION = 1e8  # the condition number beyond which a step takes the pseudo-inverse
_STEEPEST = 100.0  # the largest slope that an equation keeps when a step is worked out
_SHARES = 3.0 ** -np.arange(8)  # of a step

OnRows = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of some points, and the numbers of their rows


class Scales(NamedTuple):
    """What makes equations and unknowns comparable. A weight of 0 drops an equation; a size of 0 fixes an unknown."""

    weights: np.ndarray
    sizes: np.ndarray


def scales_of(jacobians: np.ndarray) -> Scales:
    """Scales that bring the largest entry of each row and column near 1 (Ruiz's method)."""
    weights, sizes = np.ones(jacobians.shape[0]), np.ones(jacobians.shape[1])
    for _ in range(12):
        scaled = np.abs(jacobians) * weights[:, None] * sizes
        for factors, largest in ((weights, scaled.max(axis=1)), (sizes, scaled.max(axis=0))):
            factors /= np.sqrt(np.where(largest > 0, largest, 1.0))
    return Scales(weights, sizes)


def finite_or_zero(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0.0)


def _least_steps(matrices: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """By elimination where the rows are independent, since a pseudo-inverse takes many times as long."""
    count, rows, columns = matrices.shape
    # Beside an equation with a very high gain, a slow filter's would pass for singular and never be solved.
    excess = np.maximum(np.abs(matrices).max(axis=2, keepdims=True, initial=0.0) / _STEEPEST, 1.0)
    excess = 2 ** np.ceil(np.log2(excess))  # which rounds nothing
    matrices, errors = matrices / excess, errors / excess
    steps, left = np.empty((count, columns, 1)), np.arange(count)
    if rows == columns:
        steps, is_regular = _eliminated(matrices, errors)
        left = left[~is_regular]
    if len(left):
        some = matrices[left]
        squares = some @ some.mT
        squares += np.eye(rows) * ~some.any(axis=2, keepdims=True)  # an equation that was dropped
        weights, is_regular = _eliminated(squares, errors[left])
        steps[left], left = some.mT @ weights, left[~is_regular]
    if len(left):
        steps[left] = np.linalg.pinv(matrices[left], 1e-10) @ errors[left]
    return steps


def _eliminated(matrices: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The solutions, and which matrices are far from singular. An arbitrary second right side shows that."""
    size, is_regular = matrices.shape[1], np.linalg.slogdet(matrices).sign != 0
    probe = np.broadcast_to(np.sin(np.arange(size) ** 2 + 1.0)[:, None], right.shape)
    solved = np.linalg.solve(np.where(is_regular[:, None, None], matrices, np.eye(size)), np.dstack([right, probe]))
    condition = np.abs(solved[..., 1]).max(axis=1) * np.abs(matrices).max(axis=(1, 2))
    return solved[..., :1], is_regular & (condition < _MOST_CONDITION)


def solve(
    residual: OnRows,
    jacobians: OnRows,
    guess: np.ndarray,
    scales: Scales,
    iterations: int = 40,
    sign_keeping: int = 0,
    least: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Damped Gauss-Newton steps of least length from each row. Returns the points, and which of them are solutions.

    The first `sign_keeping` steps stop short of changing a value's sign, since levels and concentrations end at 0.
    Errors count against the largest of the first error, the point, and `least`.
    """
    weights, sizes = scales
    inverse_sizes = np.divide(1.0, sizes, out=np.zeros_like(sizes), where=sizes > 0)

    def judged(points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors = np.where(weights > 0, residual(points, rows) * weights, 0.0)
        return errors, np.sqrt(np.einsum("ij,ij->i", errors, errors))

    with np.errstate(all="ignore"):
        points = np.array(guess, dtype=float)
        errors, length = judged(points, np.arange(len(points)))
        first, stuck = np.maximum(finite_or_zero(length), least), ~np.isfinite(length)
        for done in range(iterations + 1):
            solved = length <= _TOLERANCE * np.maximum(first, np.abs(points * inverse_sizes).max(axis=1))
            rows = np.flatnonzero(~(solved | stuck))
            if done == iterations or not len(rows):
                break
            matrices = finite_or_zero(jacobians(points[rows], rows) * (weights[:, None] * sizes))
            step = _least_steps(matrices, errors[rows, :, None])[..., 0]
            # What is left of a value after rounding is made 0, where a sign() in the model expects it.
            rounding = 1e-13 * np.abs(step).max(axis=1, keepdims=True) * sizes
            for shares in (_SHARES[:1], _SHARES[1:]):  # the whole step, and for those that need it all shorter ones
                before = points[rows, None]
                tried = before - shares[:, None] * (step * sizes)[:, None]
                tried[np.abs(tried) < rounding[:, None]] = 0.0
                if done < sign_keeping:
                    tried = np.where(tried * before < 0, before / 8, tried)
                tried = tried.reshape(-1, points.shape[1])
                new_errors, new_length = judged(tried, np.repeat(rows, len(shares)))
                gains = new_length.reshape(len(rows), -1) < (1 - 0.3 * shares) * length[rows, None]
                gained = gains.any(axis=1)
                best = (np.arange(len(rows)) * len(shares) + gains.argmax(axis=1))[gained]
                better, rows = rows[gained], rows[~gained]
                points[better], errors[better], length[better] = tried[best], new_errors[best], new_length[best]
                if not len(rows):
                    break
                step, rounding = step[~gained], rounding[~gained]
            stuck[rows] = done >= sign_keeping
    return points, solved
