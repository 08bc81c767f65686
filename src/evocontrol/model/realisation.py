"""State-space matrices for transfer functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag, matrix_balance

from evocontrol.errors import InputError
from evocontrol.model.minimal import Entry, minimal


class Matrices(NamedTuple):
    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray


def checked(*arrays: Any) -> list[np.ndarray]:
    if not all(np.isrealobj(array) and np.isfinite(array).all() for array in map(np.real_if_close, arrays)):
        raise InputError("A system's coefficients must be real and finite.")
    return [np.real(array).astype(float) for array in map(np.asarray, arrays)]


def realise(numerators: Sequence[Sequence[Any]], denominators: Sequence[Sequence[Any]], discrete: bool) -> Matrices:
    """From polynomials by output and input. A lone transfer function keeps all its poles, even cancelled ones."""
    entries = [
        [_proper(*pair) for pair in zip(*row, strict=True)] for row in zip(numerators, denominators, strict=True)
    ]
    blocks = [[_companion(*entry) for entry in row] for row in entries]
    A = block_diag(*(block.A for row in blocks for block in row))
    B = np.vstack([block_diag(*(block.B for block in row)) for row in blocks])
    C = block_diag(*(np.hstack([block.C for block in row]) for row in blocks))
    D = np.block([[block.D for block in row] for row in blocks])
    if D.size == 1 or not len(A):
        return Matrices(A, B, C, D)
    fewest = minimal(entries, D, discrete)
    if fewest is not None:
        # Where the entries share no pole, their own states are as few, and exact.
        return Matrices(*fewest, D) if len(fewest.A) < len(A) else Matrices(A, B, C, D)
    if sum(not _is_stable(block.A, discrete) for row in blocks for block in row) < 2:
        return Matrices(A, B, C, D)  # spare stable states only take time
    raise InputError(
        "The coefficients of these transfer functions do not show which of their unstable poles are shared. "
        "Give the system in state-space form."
    )


def _is_stable(A: np.ndarray, discrete: bool) -> bool:
    """An integrator is not, even if rounding has moved it a little to the stable side."""
    poles = np.linalg.eigvals(A)
    return bool((abs(poles) < 1 - 1e-9 if discrete else poles.real < -1e-12 * abs(poles).max(initial=0)).all())


def _proper(numerator: Any, denominator: Any) -> Entry:
    top, bottom = (np.trim_zeros(np.atleast_1d(terms), "f") for terms in checked(numerator, denominator))
    if not len(bottom):
        raise InputError("The transfer function's denominator is zero.")
    if len(top) > len(bottom):
        raise InputError(
            f"The transfer function has more zeros ({len(top) - 1}) than poles ({len(bottom) - 1}), so no plant "
            "behaves like it. Add a fast pole for each extra zero."
        )
    return top, bottom


@np.errstate(invalid="ignore")  # SciPy casts the scales to integers, for a permutation that is not used
def _companion(top: np.ndarray, bottom: np.ndarray) -> Matrices:
    order = len(bottom) - 1 if len(top) else 0
    if not order:
        return Matrices(np.zeros((0, 0)), np.zeros((0, 1)), np.zeros((1, 0)), np.array([[top.sum() / bottom[0]]]))
    top, bottom = np.r_[np.zeros(len(bottom) - len(top)), top] / bottom[0], bottom / bottom[0]
    A, (scales, _) = matrix_balance(np.vstack([-bottom[1:], np.eye(order - 1, order)]), permute=False, separate=True)
    C = (top[1:] - top[0] * bottom[1:]) * scales
    size = np.abs(C).max() or 1.0  # so that the states are about as large as the output
    return Matrices(A, np.eye(order, 1) * size / scales[0], C[None] / size, top[None, :1])
