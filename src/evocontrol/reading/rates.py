"""What is measured: the readings whose rate of change tells something that no reading does, as a position's may."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from evocontrol.linear.equations import equations
from evocontrol.linear.target import target
from evocontrol.linear.transfer import balancing
from evocontrol.model.traced import TracedProblem
from evocontrol.reading.probe import probe_points

_NEW = 1e-3  # the share of a rate that the readings and earlier rates must leave unexplained


@lru_cache(maxsize=16)
def hidden_rates(problem: TracedProblem) -> tuple[str, ...]:
    """The readings whose rates of change tell something that the readings do not.

    The plant is linearised at the target, or else near the start.
    """
    plant, aim, points = equations(problem), target(problem), probe_points(problem)
    place = (
        (aim.point, aim.quantities)
        if aim
        else (np.r_[points.state[0], points.inputs[0]], np.r_[points.quantities[0], 0])
    )
    moves, shows = np.split(plant.jacobians(*place)[:, : plant.states], [plant.states])
    sizes = balancing(moves * (1 if problem.discrete else problem.duration))
    known, found = _units(shows * sizes), []
    for name, row in zip(problem.interface.readings, _units(shows @ moves * sizes), strict=True):
        if np.linalg.norm(row - row @ np.linalg.pinv(known) @ known) > _NEW:
            known = np.vstack([known, row])
            found.append(name)
    return tuple(found)


def _units(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300))
