"""State-space matrices for transfer functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag, matrix_balance

from evocontrol.errors import InputError

_NEGLIGIBLE = 1e-10


class Matrices(NamedTuple):
    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray


def checked(*arrays: Any) -> list[np.ndarray]:
    if not all(np.isrealobj(array) and np.isfinite(array).all() for array in map(np.real_if_close, arrays)):
        raise InputError("A system's coefficients must be real and finite.")
    return [np.real(array).astype(float) for array in map(np.asarray, arrays)]


def realise(numerators: Sequence[Sequence[Any]], denominators: Sequence[Sequence[Any]]) -> Matrices:
    """From polynomials by output and input."""
    entries = [
        [_companion(*pair) for pair in zip(*row, strict=True)] for row in zip(numerators, denominators, strict=True)
    ]
    A = block_diag(*(entry.A for row in entries for entry in row))
    B = np.vstack([block_diag(*(entry.B for entry in row)) for row in entries])
    C = block_diag(*(np.hstack([entry.C for entry in row]) for row in entries))
    D = np.block([[entry.D for entry in row] for row in entries])
    if D.size > 1:
        # Entries that share a pole each got a state for it. Copies that no controller can reach would look unstable.
        A, B, C = _reachable(A, B, C)
        A, C, B = (matrix.T for matrix in _reachable(A.T, C.T, B.T))
    return Matrices(A, B, C, D)


def _companion(numerator: Any, denominator: Any) -> Matrices:
    top, bottom = (np.trim_zeros(np.atleast_1d(terms), "f") for terms in checked(numerator, denominator))
    if not len(bottom):
        raise InputError("The transfer function's denominator is zero.")
    if len(top) > len(bottom):
        raise InputError(
            f"The transfer function has more zeros ({len(top) - 1}) than poles ({len(bottom) - 1}), so no plant "
            "behaves like it. Add a fast pole for each extra zero."
        )
    order = len(bottom) - 1 if len(top) else 0
    if not order:
        return Matrices(np.zeros((0, 0)), np.zeros((0, 1)), np.zeros((1, 0)), np.array([[top.sum() / bottom[0]]]))
    top, bottom = np.r_[np.zeros(len(bottom) - len(top)), top] / bottom[0], bottom / bottom[0]
    A, (scales, _) = matrix_balance(np.vstack([-bottom[1:], np.eye(order - 1, order)]), permute=False, separate=True)
    C = (top[1:] - top[0] * bottom[1:]) * scales
    size = np.abs(C).max() or 1.0  # so that the states are about as large as the output
    return Matrices(A, np.eye(order, 1) * size / scales[0], C[None] / size, top[None, :1])


def _reachable(A: np.ndarray, B: np.ndarray, C: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    basis, waiting = np.zeros((len(A), 0)), list(B.T)
    while waiting:
        given = new = waiting.pop(0)
        for _ in range(2):  # the second pass removes what rounding left of the first
            new = new - basis @ (basis.T @ new)
        if np.linalg.norm(new) > _NEGLIGIBLE * np.linalg.norm(given):
            basis = np.c_[basis, new / np.linalg.norm(new)]
            waiting.append(A @ basis[:, -1])
    return (A, B, C) if basis.shape[1] == len(A) else (basis.T @ A @ basis, basis.T @ B, C @ basis)
