"""A linear system with a dead time of its own from each input to each output."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag, matrix_balance

from evocontrol.errors import InputError, positive
from evocontrol.model.delayed import Delayed
from evocontrol.model.distributions import Distribution
from evocontrol.model.realisation import Matrices
from evocontrol.model.systems import System, linear

_UNSEEN = 1e-12  # of the matrix's size: what is left of a direction that the outputs show already
_GROWING = 1e-6  # of the largest pole: rounding moves a repeated integrator by less


def is_matrix(delay: Any) -> bool:
    return isinstance(delay, list | tuple | np.ndarray) and np.ndim(np.array(delay, object)) > 0


def with_delays(system: System, delays: Any) -> tuple[System, dict[str, Delayed]]:
    """The system with a further input for each delayed copy, and those copies, which are named `INPUT_to_OUTPUT`."""
    if system.matrices is None:
        raise InputError("A matrix of delays needs a linear system. For another, write a Plant with ec.Delayed params.")
    A, B, C, D = system.matrices
    table = _checked(delays, system)
    copies: dict[str, Delayed] = {}
    taken = np.zeros((*D.shape, D.shape[1] + D.size))  # by output and input: which of the new inputs that entry takes
    for (row, column), delay in np.ndenumerate(table):
        # Equal numbers in a column share a copy. Each distribution is drawn on its own.
        first = row if isinstance(delay, Distribution) else list(table[:, column]).index(delay)
        name = f"{system.inputs[column]}_to_{system.outputs[first]}"
        if delay:
            copies.setdefault(name, Delayed(system.inputs[column], delay))
        taken[row, column, D.shape[1] + list(copies).index(name) if delay else column] = 1
    taken = taken[..., : D.shape[1] + len(copies)]
    # Outputs with the same delays share their states.
    _, firsts, group_of = np.unique(taken.argmax(axis=2), axis=0, return_index=True, return_inverse=True)
    A, (scales, _) = matrix_balance(A, permute=False, separate=True)
    B, C, blocks = B / scales[:, None], C * scales, []
    for group in np.argsort(firsts):
        seen = C * (group_of == group)[:, None]
        basis = _observable(A, seen)
        blocks.append((basis @ A @ basis.T, basis @ B @ taken[firsts[group]], seen @ basis.T))
    a, b, c = zip(*blocks, strict=True)
    matrices = Matrices(block_diag(*a), np.vstack(b), np.hstack(c), np.einsum("oi,oic->oc", D, taken))
    if _growing_poles(matrices.A, system.dt) > _growing_poles(A, system.dt):
        raise InputError(
            "Outputs with different delays share an unstable pole, and each would need its own copy of it, which no "
            "controller could steady. Give those delays to the sensors, or write a Plant with ec.Delayed params."
        )
    inputs = [*system.inputs, *copies]
    return replace(linear(matrices, system.dt), name=system.name, inputs=inputs, outputs=system.outputs), copies


def _checked(delays: Any, system: System) -> np.ndarray:
    table, shape = np.array(delays, object), (len(system.outputs), len(system.inputs))
    if table.shape != shape:
        raise InputError(
            f"A matrix of delays needs a row for each output and a column for each input, so {shape[0]} × {shape[1]}, "
            f"but its shape is {table.shape}. One delay for each input goes in a dict by name."
        )
    for place, delay in np.ndenumerate(table):
        if not isinstance(delay, Distribution):
            table[place] = positive(delay, "Each entry of a matrix of delays", or_zero=True)
    return table


def _observable(A: np.ndarray, C: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span what these outputs show of the state, by Arnoldi's process."""
    basis, waiting = np.empty((0, len(A))), [row / np.linalg.norm(row) for row in C if row.any()]
    while waiting and len(basis) < len(A):
        rest = waiting.pop(0)
        for _ in range(2):  # twice, for rounding
            rest = rest - (basis @ rest) @ basis
        if np.linalg.norm(rest) > _UNSEEN:
            basis = np.vstack([basis, rest / np.linalg.norm(rest)])
            waiting.append(basis[-1] @ A / (np.linalg.norm(A) or 1.0))
    return basis


def _growing_poles(A: np.ndarray, dt: Any) -> int:
    poles = np.linalg.eigvals(A)
    return int(((abs(poles) - 1 if dt else poles.real) > _GROWING * abs(poles).max(initial=0)).sum())
