"""The moments of an episode at which its loop is linearised: the end, and each earlier stay at which it differs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from evocontrol.linear.target import Target
from evocontrol.model import scenarios as sets
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import TracedProblem

_PROBES = 16  # scenarios in which operating points are looked for
_MOMENTS = 400  # steps of each that are looked at
_SHORTEST_STAY = 0.05  # of the episode
_MOST_EARLIER = 3  # operating points besides the last
_ROOM = 1e-6  # of an input's span
_ALIKE = 0.01  # the share by which each derivative of two plants may differ


def at_steps(problem: TracedProblem, scenarios: Scenarios, steps: Sequence[int]) -> np.ndarray:
    """Rows of quantities as `Equations` takes them: all scenarios at each of these steps in turn."""
    quantities = np.empty((len(steps), len(scenarios), len(problem.quantities) + 1))
    quantities[:] = _nominal_row(problem)
    for name, values in zip(scenarios.names, scenarios.table.T, strict=False):
        if name in problem.quantities:
            quantities[..., problem.quantities.index(name)] = values
    quantities[..., -1] = np.array(steps)[:, None]
    return quantities.reshape(-1, quantities.shape[-1])


@lru_cache(maxsize=32)
def _nominal_row(problem: TracedProblem) -> np.ndarray:
    return np.array([*sets.nominal(problem).values(), 0.0])


def can_hold(target: Target, inputs: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Whether each equilibrium has room on both sides of its inputs. A plant that waits with its power off has not."""
    return np.asarray(found & (target.plant.beyond_range(inputs) < -_ROOM).all(axis=(1, 2)))


@lru_cache(maxsize=32)
def operating_steps(aim: Target, is_law_linear: bool = True) -> tuple[int, ...]:
    """The last step comes first. Of many stays, those count whose plants are furthest apart.

    A nonlinear law may differ wherever the equilibria do, so for it their distance counts too.
    """
    plant, problem = aim.plant, aim.plant.problem
    last = problem.steps - 1
    is_the_same = is_law_linear and plant.jacobians.are_constant and not plant.jacobians.depend_on(-1)
    if is_the_same or not any(problem.schedule.used(0)):
        return (last,)
    probes = sets.seeded(problem, _PROBES)
    steps = [last, *_stays(problem, probes)]
    quantities = at_steps(problem, probes, steps)
    points, found = aim.equilibria(quantities)
    held = can_hold(aim, points[:, plant.states :], found).reshape(len(steps), -1)
    jacobians = plant.jacobians(points, quantities).reshape(*held.shape, -1)
    jacobians = jacobians if is_law_linear else np.dstack([jacobians, points.reshape(*held.shape, -1)])
    sizes, kept, nearest = np.abs(jacobians), [0], np.inf
    for _ in range(_MOST_EARLIER):
        latest = jacobians[kept[-1]]
        apart = np.abs(jacobians - latest) / (np.maximum(sizes, np.abs(latest)) + 1e-9 * sizes.max() + 1e-300)
        nearest = np.minimum(nearest, np.where(held[..., None], apart, 0).max(axis=(1, 2)))
        if np.max(nearest) <= _ALIKE:
            break
        kept.append(int(np.argmax(nearest)))
    return tuple(steps[number] for number in kept)


def _stays(problem: TracedProblem, probes: Scenarios) -> list[int]:
    """The middle step of each stretch, before the last, in which no param or setpoint of any probe moves."""
    steps = np.unique(problem.spread_steps(_MOMENTS))
    clock, draws = [steps[:, None], steps[:, None] * problem.dt], [0.5] * len(problem.redraw_periods)
    moves = np.zeros(len(steps) - 1, bool)
    for values in problem.schedule(clock, probes.quantities(problem), draws):
        moves |= np.diff(np.broadcast_to(values, (len(steps), len(probes))), axis=0).any(axis=1)
    stretches = np.split(steps, np.flatnonzero(moves) + 1)[:-1]
    return [int(np.median(each)) for each in stretches if len(each) >= _SHORTEST_STAY * len(steps)]
