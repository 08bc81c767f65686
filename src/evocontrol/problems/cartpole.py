"""A uniform rod, to be kept upright on a cart."""

from __future__ import annotations

from typing import Any

import numpy as np

import evocontrol as ec
from evocontrol.problems.setup import Setup


def accelerations(x: Any, force: Any, p: Any) -> tuple[Any, Any]:
    """Of the cart and of the rod's angle."""
    sin, cos, total = np.sin(x.angle), np.cos(x.angle), p.cart_mass + p.rod_mass
    free = (force + p.rod_mass * p.half_length * x.rate**2 * sin) / total
    turning = (p.gravity * sin - cos * free) / (p.half_length * (4 / 3 - p.rod_mass / total * cos**2))
    return free - p.rod_mass * p.half_length / total * turning * cos, turning


def picture(s: Any) -> list[ec.Shape]:
    x, length = s.x.cart_position, 2 * s.p.half_length
    tip = x + length * np.sin(s.x.angle), length * np.cos(s.x.angle)
    return [
        ec.Shape.line((-2.4, 0), (-2.4, -0.12), (2.4, -0.12), (2.4, 0), color="grey"),
        ec.Shape.box((x, 0), (0.45, 0.2)),
        ec.Shape.line((x, 0), tip, color="orange", width=6),
        ec.Shape.arrow((x, -0.25), (s.u.force / 15, 0), color="blue"),
        ec.Shape.arrow((x - s.p.push / 10, 0.2), (s.p.push / 10, 0)),
    ]


def problem(
    *,
    pushed: bool = False,
    travel_penalty: float = 0.1,
    dt: float = 0.02,
    duration: float = 120.0,
    **settings: Any,
) -> ec.Problem:
    """The cost is minus the paper's fitness: seconds squared, less `travel_penalty` for each metre travelled."""

    def step(t: Any, x: Any, u: Any, p: Any) -> list[Any]:
        cart, turning = accelerations(x, u.force + p.push, p)
        velocity, rate = x.cart_velocity + dt * cart, x.rate + dt * turning
        return [x.cart_position + dt * velocity, velocity, x.angle + dt * rate, rate]

    plant = ec.Plant(
        step,
        discrete=True,
        picture=picture,
        states={"cart_position": 0.0, "cart_velocity": 0.0, "angle": ec.Uniform(-0.01, 0.01), "rate": 0.0},
        inputs={"force": ec.Actuator(limit=10)},
        sensors={
            "rod_velocity": ec.Sensor(lambda t, x, p: x.cart_velocity + p.half_length * x.rate * np.cos(x.angle)),
            "angle": ec.Sensor(),
            "cart_velocity": ec.Sensor(),
            "cart_position": ec.Sensor(),
        },
        params={
            "cart_mass": 1.0,
            "rod_mass": 0.1,
            "half_length": 0.5,
            "gravity": 9.81,
            "push": ec.Pulses(ec.Uniform(-10, 10), every=2.0, width=0.1) if pushed else 0.0,
        },
        units={
            "cart_position": "m", "cart_velocity": "m/s", "angle": "rad", "rate": "rad/s", "rod_velocity": "m/s",
            "force": "N", "push": "N", "cart_mass": "kg", "rod_mass": "kg", "half_length": "m", "gravity": "m/s²",
        },
    )  # fmt: skip
    return ec.Problem(
        plant,
        dt=dt,
        duration=duration,
        fail=lambda s: (abs(s.x.angle) > np.radians(12)) | (abs(s.x.cart_position) > 2.4),
        minimize=travel_penalty * ec.Travel("cart_position") - ec.Duration() ** 2,
        **{"name": "cartpole-pushed" if pushed else "cartpole", **settings},
    )


def cartpole() -> Setup:
    return Setup(problem(), ec.Network())


def cartpole_pushed() -> Setup:
    return Setup(problem(pushed=True), ec.Network())
