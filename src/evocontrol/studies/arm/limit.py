"""The least time that any controller can take."""

from __future__ import annotations

from itertools import count

import numpy as np

from evocontrol.problems import arm


def least_steps(
    mass: float, distance: float, max_force: float = arm.MAX_FORCE, dt: float = 0.02, tolerance: float = 0.01
) -> int:
    """The mass gets furthest by full force, one step of part force, and full braking to the speed allowed."""
    gain = max_force / mass * dt  # of speed, in a step

    def furthest(steps: int) -> float:
        order = np.arange(steps)
        pushes = 2 * np.clip((steps + tolerance / gain) / 2 - order, 0, 1) - 1
        return float(gain * dt * pushes @ (steps - order - 0.5))

    return next(steps for steps in count(1) if furthest(steps) >= distance - tolerance)


def least_total(dt: float = 0.02) -> float:
    """In seconds, over the paper's 8 cases."""
    return dt * sum(least_steps(case["mass"], case["x_setpoint"], dt=dt) for case in arm.CASES)
