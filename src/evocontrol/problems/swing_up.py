"""A rod that hangs from a cart, to be swung up and held on a short track."""

from __future__ import annotations

from typing import Any

import numpy as np

import evocontrol as ec
from evocontrol.problems.setup import Setup

TRACK = 1.0  # m to each side
UPRIGHT = 0.1  # rad from the top
DEADLINE = 5.0  # s, from which the rod must be upright


def cart_and_rod(t: Any, x: Any, u: Any, p: Any) -> list[Any]:
    """The angle is 0 upright."""
    sin, cos, total, moment = np.sin(x.angle), np.cos(x.angle), p.cart_mass + p.rod_mass, p.rod_mass * p.half_length
    free = (u.force - p.cart_damping * x.velocity + moment * x.rate**2 * sin) / total
    torque = p.gravity * sin - cos * free - p.pivot_damping / moment * x.rate
    turning = torque / (p.half_length * (4 / 3 - p.rod_mass / total * cos**2))
    return [x.velocity, free - moment / total * turning * cos, x.rate, turning]


def wrapped(angle: Any) -> Any:
    """The same direction, within ±π."""
    return angle - 2 * np.pi * np.floor(angle / (2 * np.pi) + 0.5)


def picture(s: Any) -> list[ec.Shape]:
    x, length, end = s.x.position, 2 * s.p.half_length, TRACK + 0.15
    return [
        ec.Shape.line((-end, 0.08), (-end, -0.08), (end, -0.08), (end, 0.08), color="grey"),
        ec.Shape.box((x, 0), (0.3, 0.14)),
        ec.Shape.line((x, 0), (x + length * np.sin(s.x.angle), length * np.cos(s.x.angle)), color="orange", width=6),
        ec.Shape.arrow((x, -0.16), (s.u.force / 25, 0), color="blue"),
    ]


def features(y: Any, r: Any) -> dict[str, Any]:
    return {
        "position": y.position,
        "velocity": y.velocity,
        "sin": np.sin(y.angle),
        "cos": np.cos(y.angle),
        "rate": y.rate,
    }


def is_late(s: Any) -> Any:
    return s.t >= DEADLINE and np.cos(s.x.angle) < np.cos(UPRIGHT)


def distance(s: Any) -> Any:
    """From rest upright in the middle. It only shows the search a way; `fail` is the task."""
    return 1 - np.cos(s.x.angle) + (s.x.position / TRACK) ** 2 + (s.u.force / 20) ** 2


def swing_up() -> Setup:
    plant = ec.Plant(
        cart_and_rod,
        picture=picture,
        states={
            "position": ec.Uniform(-0.1, 0.1), "velocity": 0.0,
            "angle": ec.Uniform(np.pi - 0.1, np.pi + 0.1), "rate": 0.0,
        },
        inputs={"force": ec.Actuator(limit=10, delay=ec.Choice([0, 0.02]))},
        sensors={
            "position": ec.Sensor(), "angle": ec.Sensor(lambda t, x, p: wrapped(x.angle)),
            "velocity": ec.Sensor(), "rate": ec.Sensor(),
        },
        params={
            "cart_mass": ec.Uniform(0.8, 1.2),
            "rod_mass": ec.Uniform(0.16, 0.24),
            "half_length": ec.Uniform(0.24, 0.36),
            "cart_damping": 0.1,
            "pivot_damping": 0.001,
            "gravity": 9.81,
        },
        units={
            "position": "m", "velocity": "m/s", "angle": "rad", "rate": "rad/s", "force": "N", "cart_mass": "kg",
            "rod_mass": "kg", "half_length": "m", "cart_damping": "N·s/m", "pivot_damping": "N·m·s", "gravity": "m/s²",
        },
    )  # fmt: skip
    problem = ec.Problem(
        plant,
        name="swing-up",
        dt=0.02,
        duration=30.0,
        features=features,
        fail=lambda s: abs(s.x.position) > TRACK or is_late(s),
        minimize=ec.Integral(distance),
        require=[ec.Effort(after=DEADLINE) <= 25],  # 1 N in root mean square: no hunting between the limits
        stop_at=2 * DEADLINE,  # what hanging until the deadline costs
    )
    return Setup(problem, ec.MLP(3, mirrored=["position", "velocity", "sin", "rate"]))
