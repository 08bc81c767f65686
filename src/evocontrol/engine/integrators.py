"""How the plant's state moves over one integration step, and how many such steps a control step needs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from evocontrol.model import scenarios
from evocontrol.model.traced import MAX_SUBSTEPS, TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

_PROBES = 32
# The largest |eigenvalue| × step. Modes that last need accuracy; those that die at once need only stability.
_LASTING, _DYING = 0.5, 1.5


def stepper(problem: TracedProblem, dynamics: Graph) -> Graph:
    """(situation, state, inputs, (length,)) -> the state that much later."""

    def advance(clock: list[Any], q: list[Any], draws: list[Any], x: list[Any], u: list[Any], h: list[Any]) -> Any:
        def slope(share: float, along: Sequence[Any]) -> list[Any]:
            moved = [value + share * h[0] * rate for value, rate in zip(x, along, strict=True)]
            return dynamics([clock[0], clock[1] + share * h[0]], q, draws, moved, u)

        first = dynamics(clock, q, draws, x, u)
        if problem.discrete:
            return first
        second = slope(0.5, first)
        third = slope(0.5, second)
        stages = zip(x, first, second, third, slope(1.0, third), strict=True)
        return [value + h[0] / 6 * (a + d + 2 * (b + c)) for value, a, b, c, d in stages]

    return trace(advance, *dynamics.arguments, 1)


def choose_substeps(problem: TracedProblem) -> int:
    """RK4 steps in each control step, from the fastest mode at a spread of starts and inputs."""
    if problem.discrete or problem.substeps:
        return 1 if problem.discrete else problem.substeps or 1
    rng = np.random.default_rng(0)
    quantities = scenarios.draw(problem, _PROBES, rng).quantities(problem)
    n = len(problem.states)
    state = np.array(quantities[:n])
    inputs = [
        rng.uniform(*entry.bounds, _PROBES) if entry.is_bounded else entry.start for entry in problem.interface.inputs
    ]
    # A wide difference, so that a jump such as sign(speed) is not mistaken for a very fast mode.
    reach = 1e-2 * (np.abs(state) + 1e-1)
    nudges = np.eye(n)[:, :, None] * reach[:, None, :]
    draws = [0.5] * len(problem.redraw_periods)
    above, below = (
        np.array(
            [np.broadcast_to(rate, (n, _PROBES)) for rate in problem.dynamics([0, 0], quantities, draws, at, inputs)]
        )
        for at in (
            state[:, None, :] + reach[:, None, :] + nudges,
            state[:, None, :] + reach[:, None, :] - nudges / 2,
        )
    )
    with np.errstate(all="ignore"):
        jacobians = np.moveaxis((above - below) / (1.5 * reach), 2, 0)
    modes = np.linalg.eigvals(jacobians[np.isfinite(jacobians).all(axis=(1, 2))]) * problem.dt
    needed = np.abs(modes) / np.where(modes.real < -4, _DYING, _LASTING)
    return min(max(1, math.ceil(needed.max(initial=0))), MAX_SUBSTEPS)
