"""Whether the actuators can hold the plant at its target, whatever the controller."""

from __future__ import annotations

import numpy as np

from evocontrol.linear.plant import LinearPlant
from evocontrol.linear.target import Target

_STAY = 0.05  # the last share of the episode, in which a level load or setpoint does not move
_PASSING = 0.25  # the last share of the episode, over which one that does move is looked at
# Moments as shares of such a stretch. Their spacing is uneven, so that no period of forcing hides between them.
_MOMENTS = np.arange(12) * 0.618034 % 1
_MET = 1e-6  # the most that a scaled equation is off by at a solution


def strain(target: Target, plant: LinearPlant, quantities: np.ndarray) -> np.ndarray:
    """For each plant, how far the input that it needs most lies beyond its range, as a share of that range.

    It is negative where there is room, and 1 where no inputs hold the target.
    """
    equations, points = target.plant, np.hstack([plant.state, plant.inputs])
    excess = equations.beyond_range(plant.inputs)
    beyond = np.flatnonzero(plant.found & (excess > 0).any(axis=(1, 2)))
    if len(beyond):
        excess[beyond] = _lasting_excess(target, points[beyond], quantities[beyond], excess[beyond])
    is_held = plant.found & _steered(target, plant).all(axis=1)
    return np.where(is_held, excess.max(axis=(1, 2), initial=-1), 1.0)


def _steered(target: Target, plant: LinearPlant) -> np.ndarray:
    """Plants × setpoints: whether any input moves the signal. A gain that is drawn may be 0."""
    is_unreached = (np.abs(np.hstack([plant.b, plant.d])).max(axis=(1, 2)) == 0) & target.plant.jacobians.are_constant
    return np.asarray(target.plant.steered & ~is_unreached[:, None])


def has_zero_gain(target: Target, plant: LinearPlant) -> np.ndarray:
    """Whether the linearisation has no path from the inputs to a reading, though the model has: a dead zone, say."""
    if target.plant.jacobians.are_constant or not target.plant.driven[: plant.c.shape[1]].any():
        return np.zeros(len(plant.found), bool)
    links = np.hstack([np.dstack([plant.a != 0, plant.b != 0]), np.dstack([plant.c != 0, plant.d != 0])])
    patterns, states = links[:1] if (links == links[0]).all() else links, plant.a.shape[1]
    moved = np.tile(np.arange(links.shape[2]) >= states, (len(patterns), 1))
    while True:
        reached = (patterns & moved[:, None]).any(axis=2)
        is_seen = reached[:, states:].any(axis=1)
        if is_seen.all() or not (reached[:, :states] > moved[:, :states]).any():
            return np.broadcast_to(~is_seen, len(links))
        moved[:, :states] |= reached[:, :states]


def _late_moments(target: Target, share: float, quantities: np.ndarray) -> np.ndarray:
    """Moments × rows of quantities, within this last share of the episode."""
    earlier, steps = np.repeat(quantities[None], len(_MOMENTS), axis=0), target.plant.problem.steps
    earlier[..., -1] = np.maximum(earlier[..., -1] - np.round(share * steps * _MOMENTS)[:, None], 0)
    return earlier


def is_forced(target: Target, points: np.ndarray, quantities: np.ndarray) -> np.ndarray:
    """For each equilibrium, whether a load or a setpoint still moves at the end."""
    moments = _late_moments(target, _STAY, quantities)
    residuals = target.plant.equilibrium_residual(np.broadcast_to(points, (len(moments), *points.shape)), moments)
    return np.asarray((residuals != residuals[0]).any(axis=(0, 2)))


def _lasting_excess(target: Target, points: np.ndarray, quantities: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """Under forcing, only what is beyond the same limit at all late moments. No input need cancel a passing pulse."""
    equations = target.plant
    if len(forced := np.flatnonzero(is_forced(target, points, quantities))):
        moments = _late_moments(target, _PASSING, quantities[forced])
        others, found = target.equilibria(moments.reshape(-1, quantities.shape[1]))
        each = np.where(found[:, None, None], equations.beyond_range(others[:, equations.states :]), np.inf)
        excess[forced] = each.reshape(len(_MOMENTS), len(forced), 2, -1).min(axis=0)
    # Setpoints that contradict each other have no one target, so the inputs of a compromise say nothing.
    errors = (equations.equilibrium_residual(points, quantities) * target.rest.scales.weights)[:, equations.states :]
    excess[(np.abs(errors) > _MET * (1 + np.abs(points).max(axis=1, keepdims=True))).any(axis=1)] = -1.0
    return excess


def held_goal(target: Target, plant: LinearPlant) -> str:
    """What one plant is to be held at, in words."""
    setpoints = zip(target.plant.problem.interface.setpoints, plant.setpoints[0], strict=True)
    return " and ".join(f"{name} at {value:.4g}" for name, value in setpoints) or "the plant at rest"


def why_out_of_reach(target: Target, plant: LinearPlant) -> str:
    """For one plant with a `strain` above 0."""
    equations, interface = target.plant, target.plant.problem.interface
    if not (steered := _steered(target, plant)[0]).all():
        return f"No input moves {interface.setpoints[steered.argmin()]}, so nothing holds it at its setpoint."
    goal = held_goal(target, plant)
    if not plant.found[0]:
        return f"No steady input was found that holds {goal}."
    side, which = divmod(int(equations.beyond_range(plant.inputs[0]).argmax()), equations.inputs)
    entry, needed, band = interface.inputs[which], plant.inputs[0, which], equations.problem.deadbands[which]
    command = needed + np.sign(needed) * band
    with_band = f" (of which the dead band takes {band:.4g})" * bool(band and needed)
    return f"Holding {goal} needs {entry.name} = {command:.4g}{with_band}, but its limit is {entry.bounds[side]:.4g}."
