"""Friction that sticks, around any integration step.

The step is taken with each friction sliding as it was. The step's derivatives then say what another mean force
would have done, which places a stop or a reversal within the step, without a second pass or any chatter.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from evocontrol.integrate.integrators import INPUTS, STATE
from evocontrol.model.traced import Contact
from evocontrol.trace.derivatives import jacobian
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

_SWEEPS = 8  # over contacts that act on one another


class _Motion(NamedTuple):
    share: Any  # the mean friction over the step, as a signed share of its size
    slid: Any  # the part of the step before the speed reached zero
    held: Any  # whether the step ends at rest


def sticking(step: Graph, dynamics_with_friction: Graph, contacts: Sequence[Contact]) -> Graph:
    """`step` integrates dynamics whose last inputs are the shares of friction. The result has no such inputs."""
    count, size = len(contacts), step.arguments[STATE]
    carried = [_carried_by(dynamics_with_friction, contact.state) for contact in contacts]

    def nudged(clock: Any, q: Any, draws: Any, x: Any, u: Any, h: Any, shares_and_speeds: Any) -> list[Any]:
        x = list(x)
        for contact, speed in zip(contacts, shares_and_speeds[count:], strict=True):
            x[contact.state] = speed
        return step(clock, q, draws, x, [*u, *shares_and_speeds[:count]], h)[:size]

    sizes = (*step.arguments[:INPUTS], step.arguments[INPUTS] - count, 1)
    jacobian_graph = jacobian(trace(nudged, *sizes, 2 * count), len(sizes))

    def advance(*arguments: list[Any]) -> list[Any]:
        clock, q, draws, x, u, h = arguments
        speeds = [x[contact.state] for contact in contacts]
        signs = [np.sign(speed) for speed in speeds]
        result = step(clock, q, draws, x, [*u, *signs], h)
        pushes, keeps = np.hsplit(
            np.array(jacobian_graph(*arguments, signs + speeds), dtype=object).reshape(size, -1), 2
        )
        motions = [_Motion(sign, 1.0, 0.0) for sign in signs]
        for _ in range(_SWEEPS if count > 1 else 1):
            for n, (row, breakaway) in enumerate((c.state, c.breakaway) for c in contacts):
                others = sum(pushes[row, k] * (motions[k].share - signs[k]) for k in range(count) if k != n)
                motions[n] = _motion(speeds[n], result[row] + others, -pushes[row, n], keeps[row, n], breakaway)
        for n, motion in enumerate(motions):
            change = motion.share - signs[n]
            for row in range(size):
                # A position feels early force more than late force.
                result[row] += pushes[row, n] * (change * (1 - motion.slid) if row in carried[n] else change)
        for contact, motion, speed, rows in zip(contacts, motions, speeds, carried, strict=True):
            result[contact.state] = np.where(motion.held, 0.0, result[contact.state])
            for row in rows:
                result[row] = np.where(np.logical_and(motion.held, speed == 0), x[row], result[row])
        return result

    return trace(advance, *sizes)


def _motion(speed: Any, sliding_end: Any, grip: Any, keep: Any, breakaway: float) -> _Motion:
    """`grip` is the speed that friction takes away in a whole step, and `keep` the share of speed that lasts it."""
    sign = np.sign(speed)
    goes_on = np.logical_or(sliding_end * sign > 0, grip <= 0)
    slid = speed / np.where(np.logical_or(goes_on, speed == 0), 1.0, speed - sliding_end)
    from_rest = sliding_end + sign * grip - keep * speed
    holds = abs(from_rest) <= breakaway * grip
    end = np.where(holds, 0.0, (1 - slid) * (from_rest - np.sign(from_rest) * grip))
    return _Motion(
        np.where(goes_on, sign, sign + (sliding_end - end) / np.where(goes_on, 1.0, grip)),
        np.where(goes_on, 1.0, slid),
        np.logical_and(holds, np.logical_not(goes_on)),
    )


def _carried_by(dynamics_with_friction: Graph, speed: int) -> list[int]:
    """The states that stand still whenever this one is zero, such as its position."""

    def at_rest(clock: Any, q: Any, draws: Any, x: list[Any], u: Any) -> list[Any]:
        return dynamics_with_friction(clock, q, draws, [*x[:speed], 0.0, *x[speed + 1 :]], u)

    graph = trace(at_rest, *dynamics_with_friction.arguments)
    zeros = [number for number, value in enumerate(graph.constants, sum(graph.arguments)) if value == 0]
    return [row for row, output in enumerate(graph.outputs) if output in zeros]
