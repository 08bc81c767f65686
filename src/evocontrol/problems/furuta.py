"""A rotary pendulum, to be swung up and held from its two encoders alone."""

from __future__ import annotations

from typing import Any

import numpy as np

import evocontrol as ec
from evocontrol.problems.setup import Setup
from evocontrol.problems.swing_up import DEADLINE, is_late, wrapped

COUNT = 2 * np.pi / 2048  # rad, of each encoder
DT = 0.004  # s


def arm_and_pendulum(t: Any, x: Any, u: Any, p: Any) -> list[Any]:
    """The pendulum's angle is 0 upright."""
    sin, cos, moment = np.sin(x.angle), np.cos(x.angle), p.pendulum_mass * p.pendulum_length / 2
    swing, coupling = moment * p.pendulum_length / 2, moment * p.arm_length
    a, b, c = (p.arm_mass / 12 + p.pendulum_mass) * p.arm_length**2 + swing * sin**2, 4 / 3 * swing, coupling * cos
    motor = p.k * (u.volts - p.k * x.arm_rate) / p.resistance
    on_arm = motor - p.arm_damping * x.arm_rate - (2 * swing * cos * x.arm_rate + coupling * x.rate) * sin * x.rate
    on_pendulum = (swing * cos * x.arm_rate**2 + moment * p.gravity) * sin - p.pendulum_damping * x.rate
    inverse = 1 / (a * b - c * c)
    return [x.arm_rate, (b * on_arm + c * on_pendulum) * inverse, x.rate, (c * on_arm + a * on_pendulum) * inverse]


def picture(s: Any) -> list[ec.Shape]:
    def seen(radius: Any, arm: Any, sideways: Any = 0.0, up: Any = 0.0) -> tuple[Any, Any]:
        """From the front and a little above."""
        right, near = radius * np.sin(arm) + sideways * np.cos(arm), radius * np.cos(arm) - sideways * np.sin(arm)
        return right, up - 0.35 * near

    reach, length = s.p.arm_length, s.p.pendulum_length
    pivot = seen(reach, s.x.arm)
    tip = seen(reach, s.x.arm, -length * np.sin(s.x.angle), length * np.cos(s.x.angle))
    return [
        ec.Shape.box((0, -0.06), (0.1, 0.1), color="sky"),
        ec.Shape.line((0, -0.01), (0, 0), color="grey", width=8),
        ec.Shape.line(*(seen(reach, arm) for arm in np.linspace(-np.pi / 2, np.pi / 2, 17)), color="grey", width=1),
        ec.Shape.line((0, 0), pivot, color="blue", width=6),
        ec.Shape.line(pivot, tip, color="orange", width=6),
    ]


def features(y: Any, r: Any) -> dict[str, Any]:
    """Hanging within half a count, the sine is 0, and a mirrored law would never move. The angle is then ±π."""
    return {"arm": y.arm, "angle": y.angle, "sin": np.sin(y.angle), "cos": np.cos(y.angle)}


def distance(s: Any) -> Any:
    return 1 - np.cos(s.x.angle) + (s.x.arm / 2) ** 2 + (s.u.volts / 6) ** 2


def within_a_tenth(value: float) -> ec.Uniform:
    return ec.Uniform(0.9 * value, 1.1 * value)


def furuta() -> Setup:
    plant = ec.Plant(
        arm_and_pendulum,
        picture=picture,
        states={"arm": 0.0, "arm_rate": 0.0, "angle": ec.Uniform(np.pi - 0.1, np.pi + 0.1), "rate": 0.0},
        inputs={"volts": ec.Actuator(limit=3)},
        sensors={
            "arm": ec.Sensor(resolution=COUNT),
            "angle": ec.Sensor(lambda t, x, p: wrapped(x.angle), resolution=COUNT),
        },
        params={
            "resistance": within_a_tenth(8.4),
            "arm_mass": within_a_tenth(0.095),
            "arm_length": within_a_tenth(0.085),
            "pendulum_mass": within_a_tenth(0.024),
            "pendulum_length": within_a_tenth(0.129),
            "k": 0.042,
            "arm_damping": 0.00027,
            "pendulum_damping": 0.00005,
            "gravity": 9.81,
        },
        units={
            "arm": "rad", "arm_rate": "rad/s", "angle": "rad", "rate": "rad/s", "volts": "V", "resistance": "Ω",
            "arm_mass": "kg", "arm_length": "m", "pendulum_mass": "kg", "pendulum_length": "m", "k": "N·m/A",
            "arm_damping": "N·m·s", "pendulum_damping": "N·m·s", "gravity": "m/s²",
        },
    )  # fmt: skip
    problem = ec.Problem(
        plant,
        name="furuta",
        dt=DT,
        duration=20.0,
        features=features,
        fail=lambda s: abs(s.x.arm) > np.pi / 2 or is_late(s),
        minimize=ec.Integral(distance),
        require=[ec.Effort(after=DEADLINE) <= 15],  # 1 V in root mean square
        stop_at=2 * DEADLINE,
        pass_rate=0.99,
    )
    return Setup(problem, ec.MLP(3, rates=["arm", "sin", "cos"], mirrored=["arm", "angle", "sin"]))
