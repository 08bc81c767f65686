"""A change of signs that leaves the problem as it was, so that a law can learn left from right."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from evocontrol.linear.target import target
from evocontrol.model.traced import TracedProblem
from evocontrol.reading.angles import angles
from evocontrol.reading.probe import ProbePoints, alike, outputs, probe_points

_MOST_GROUPS = 10  # of signals that change sign together; every combination of them is tried


class Mirror(NamedTuple):
    """The names of what changes sign."""

    readings: tuple[str, ...]
    setpoints: tuple[str, ...]
    inputs: tuple[str, ...]


def _groups(problem: TracedProblem) -> np.ndarray:
    """Groups × (states, inputs, quantities). Signals that move one another at the target can only flip together."""
    n, m = len(problem.states), len(problem.interface.inputs)
    linked = np.eye(n + m, dtype=bool)
    if aim := target(problem):
        jacobians = np.abs(aim.plant.jacobians(aim.point, aim.quantities)[:n])
        linked[:n] |= jacobians > 1e-7 * jacobians.max(axis=1, keepdims=True)
    linked |= linked.T
    for _ in range((n + m).bit_length()):
        linked = linked @ linked
    quantities = probe_points(problem).quantities
    has_sides = (quantities.min(axis=0) < 0) & (quantities.max(axis=0) > 0)
    places = range(len(problem.params), len(problem.schedule.outputs))
    has_sides |= (
        np.array(problem.schedule.used(1, places))
        & ~np.char.endswith(problem.quantities, ".at")
        & quantities.any(axis=0)
    )
    has_sides[:n] = False
    groups, singles = np.unique(linked, axis=0), np.eye(len(has_sides), dtype=bool)[has_sides]
    return np.block(
        [[groups, np.zeros((len(groups), len(has_sides)), bool)], [np.zeros((len(singles), n + m), bool), singles]]
    )


@lru_cache(maxsize=16)
def mirror(problem: TracedProblem) -> Mirror | None:
    """The symmetry that flips most signals, if there is one that flips an input."""
    groups, interface, n = _groups(problem), problem.interface, len(problem.states)
    if len(groups) > _MOST_GROUPS:
        return None
    flips = (np.arange(1, 2 ** len(groups))[:, None] >> np.arange(len(groups)) & 1).astype(bool) @ groups
    of_state, of_inputs, of_quantities = np.split(1.0 - 2 * flips[:, None], [n, n + len(interface.inputs)], axis=2)
    points = probe_points(problem)
    of_quantities[..., :n] = of_state
    usual, flipped = (
        outputs(problem, points),
        outputs(problem, ProbePoints(*map(np.multiply, points, (of_quantities, of_state, of_inputs)))),
    )
    has_sides = np.array([e.bounds[0] == -e.bounds[1] and not e.start for e in interface.inputs])
    odd = [alike(-new, old) & old.any(axis=0) for new, old in zip(flipped[1:3], usual[1:3], strict=True)]
    holds = alike(flipped.rates * of_state, usual.rates).all(axis=1) & alike(flipped.scores, usual.scores).all(axis=1)
    holds &= ((of_inputs[:, 0] > 0) | has_sides).all(axis=1) & (of_inputs[:, 0] < 0).any(axis=1)
    for own, new, old in zip(odd, flipped[1:3], usual[1:3], strict=True):
        holds &= (own | alike(new, old)).all(axis=1)
    # A law that is its own mirror image cannot choose a side, so it would never leave a start that has none.
    starts, periods = (
        points.quantities[:, :n],
        np.array([angles(problem).states.get(name, np.inf) for name in problem.states]),
    )
    is_aside = np.abs(np.where(np.isfinite(periods), np.sin(2 * np.pi * starts / periods), starts)) > 1e-9
    holds &= ((is_aside & (of_state < 0)).any(axis=2) | ((usual.setpoints != 0) & odd[1][:, None]).any(axis=2)).all(
        axis=1
    )
    if not holds.any():
        return None
    sides = np.where(np.isfinite(periods), np.sin(2 * np.pi * starts / periods), starts)
    keeps_starts = ((of_state[:, 0] > 0) | ~is_aside.any(axis=0) | (sides.min(axis=0) * sides.max(axis=0) < 0)).all(
        axis=1
    )
    best = np.argmax(holds * (flips.sum(axis=1) + flips.shape[1] * keeps_starts))
    chosen = odd[0][best], odd[1][best], of_inputs[best, 0] < 0
    names = interface.readings, interface.setpoints, interface.input_names
    return Mirror(*(tuple(np.array(each, str)[own].tolist()) for each, own in zip(names, chosen, strict=True)))
