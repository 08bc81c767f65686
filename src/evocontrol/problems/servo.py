"""A DC motor positioned from its encoder alone, against sticking friction, dead time and a load."""

from __future__ import annotations

from typing import Any

import numpy as np

import evocontrol as ec
from evocontrol.problems.setup import Setup

COUNT = 2 * np.pi / 1024
LOAD_TIME = 1.5  # s


def motor(t: Any, x: Any, u: Any, p: Any) -> list[Any]:
    torque = p.k * x.current - p.damping * x.speed - p.friction - p.load
    return [
        x.speed,
        torque / (p.rotor_inertia + p.load_inertia),
        (u.volts - p.resistance * x.current - p.k * x.speed) / p.inductance,
    ]


def picture(s: Any) -> list[ec.Shape]:
    def at(angle: Any, radius: float) -> tuple[Any, Any]:
        return radius * np.cos(angle), radius * np.sin(angle)

    return [
        ec.Shape.circle((0, 0), 1, color="sky"),
        ec.Shape.line(at(s.target("angle"), 1), at(s.target("angle"), 1.25), color="black", width=3),
        ec.Shape.line((0, 0), at(s.x.angle, 1), color="blue", width=6),
        ec.Shape.arrow(at(s.x.angle, 0.8), at(s.x.angle - np.pi / 2, 2 * s.p.load)),
    ]


def in_whole_counts(y: Any, r: Any) -> dict[str, Any]:
    """A setpoint between two counts is never read as reached, and an integral hunts around it for ever."""
    setpoint = np.floor(r.angle / COUNT + 0.5) * COUNT
    return {"angle": y.angle, "angle_setpoint": setpoint, "angle_error": setpoint - y.angle}


def error_in_counts(s: Any) -> Any:
    return abs(s.x.angle - s.r.angle) / COUNT


def servo() -> Setup:
    plant = ec.Plant(
        motor,
        picture=picture,
        states={"angle": 0.0, "speed": 0.0, "current": 0.0},
        inputs={"volts": ec.Actuator(limit=12, delay=0.01)},
        sensors={"angle": ec.Sensor(resolution=COUNT)},
        params={
            "k": 0.4,
            "inductance": 0.5e-3,
            "resistance": ec.Uniform(1.8, 2.2),
            "rotor_inertia": 8e-4,
            "load_inertia": ec.Uniform(2e-3, 6e-3),
            "damping": 2e-3,
            "friction": ec.Friction("speed", ec.Uniform(0.025, 0.075)),
            "load": ec.Step(ec.Uniform(-0.3, 0.3), at=LOAD_TIME),
        },
        units={
            "angle": "rad", "speed": "rad/s", "current": "A", "volts": "V", "k": "N·m/A", "inductance": "H",
            "resistance": "Ω", "rotor_inertia": "kg·m²", "load_inertia": "kg·m²", "damping": "N·m·s",
            "friction": "N·m", "load": "N·m",
        },
    )  # fmt: skip
    problem = ec.Problem(
        plant,
        name="servo",
        dt=0.005,
        duration=3.0,
        setpoints={"angle": ec.LogUniform(0.2, 3.0)},
        features=in_whole_counts,
        minimize=ec.SettlingTime("angle", band=0.02, floor=1.5 * COUNT, before=LOAD_TIME).worst(),
        require=[
            ec.Overshoot("angle", before=LOAD_TIME) <= 0.05,
            ec.PeakSensitivity() <= 2.0,
            ec.Peak(error_in_counts, after=LOAD_TIME + 0.8) <= 2.0,
            ec.Chatter("volts", last=0.5).mean() <= 2.0,
        ],
    )
    return Setup(problem, ec.PID())
