"""Two poles of different lengths, to be kept upright on one cart, under the benchmark's published rules."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np

import evocontrol as ec
from evocontrol.problems.setup import Setup

DT = 0.02  # s
MAX_FORCE = 10.0  # N
SOLVED_STEPS = 100_000  # of balance that count as a solution
SHORT_STEPS = 1_000  # of an episode without velocities
DAMPED_STEPS = 100  # the last ones, over which the fitness rewards stillness
# The usual scaling of what a controller reads.
SCALES = {"x": 4.8, "v": 2.0, "angle1": 0.52, "rate1": 2.0, "angle2": 0.52, "rate2": 2.0}
POSITIONS = ("x", "angle1", "angle2")
# A controller without velocities must also hold LEAST_HELD of these 625 starts.
_WIDEST = {"x": 2.16, "v": 1.35, "angle1": np.radians(3.6), "rate1": np.radians(8.6)}
STARTS = [
    {name: share * widest for (name, widest), share in zip(_WIDEST.items(), shares, strict=True)}
    for shares in product((-0.9, -0.5, 0.0, 0.5, 0.9), repeat=len(_WIDEST))
]
LEAST_HELD = 200


def two_poles(t: Any, x: Any, u: Any, p: Any) -> list[Any]:
    poles = (x.angle1, x.rate1, p.mass1, p.half_length1), (x.angle2, x.rate2, p.mass2, p.half_length2)
    force, inertia, pulls = u.force, p.cart_mass, []
    for angle, rate, mass, length in poles:
        sin, cos = np.sin(angle), np.cos(angle)
        pull = p.hinge_friction * rate / (mass * length) - p.gravity * sin
        force = force + mass * (length * rate**2 * sin + 0.75 * cos * pull)
        inertia = inertia + mass * (1 - 0.75 * cos**2)
        pulls.append((cos, pull, length))
    cart = force / inertia
    first, second = (-0.75 / length * (cart * cos + pull) for cos, pull, length in pulls)
    return [x.v, cart, x.rate1, first, x.rate2, second]


def picture(s: Any) -> list[ec.Shape]:
    def pole(x: Any, angle: Any, length: Any) -> ec.Shape:
        return ec.Shape.line(
            (x, 0.1), (x + length * np.sin(angle), 0.1 + length * np.cos(angle)), color="orange", width=5
        )

    return [
        ec.Shape.line((-2.4, 0), (-2.4, -0.12), (2.4, -0.12), (2.4, 0), color="grey"),
        ec.Shape.box((s.x.x, 0), (0.5, 0.2)),
        pole(s.x.x - 0.12, s.x.angle1, 2 * s.p.half_length1),
        pole(s.x.x + 0.12, s.x.angle2, 2 * s.p.half_length2),
        ec.Shape.arrow((s.x.x, -0.25), (s.u.force / 15, 0), color="blue"),
    ]


def fallen(s: Any) -> Any:
    return (abs(s.x.x) > 2.4) | (np.maximum(abs(s.x.angle1), abs(s.x.angle2)) > np.radians(36))


class Damping(ec.Metric):
    """0.75 over the sum of |x| + |v| + |angle1| + |rate1| in an episode's last 100 steps; 0 if it had fewer."""

    def start(self, s: Any, problem: ec.Problem) -> list[Any]:
        return [0.0] * DAMPED_STEPS

    def update(self, s: Any, memory: Sequence[Any], problem: ec.Problem) -> list[Any]:
        return [*memory[1:], abs(s.x.x) + abs(s.x.v) + abs(s.x.angle1) + abs(s.x.rate1)]

    def value(self, memory: Sequence[Any], end: Any, problem: ec.Problem) -> Any:
        return np.where(end.steps >= DAMPED_STEPS, 0.75 / sum(memory), 0.0)


def problem(*, velocities: bool = True, start: float = 0.07) -> ec.Problem:
    """`start` is the long pole's first angle, in radians. A run stops when it is solved.

    With velocities the cost is minus the steps survived, and 100,000 solve it. Without them it is minus the damping
    fitness over 1,000 steps, and a solution also lasts 100,000 steps and holds 200 of 625 other starts.
    """
    sensors = tuple(SCALES) if velocities else POSITIONS
    plant = ec.Plant(
        two_poles,
        picture=picture,
        states={**dict.fromkeys(SCALES, 0.0), "angle1": start},
        inputs={"force": ec.Actuator(limit=MAX_FORCE)},
        sensors={name: ec.Sensor() for name in sensors},
        params={
            "cart_mass": 1.0, "mass1": 0.1, "half_length1": 0.5, "mass2": 0.01, "half_length2": 0.05,
            "hinge_friction": 2e-6, "gravity": 9.8,
        },
        units={
            "x": "m", "v": "m/s", "angle1": "rad", "rate1": "rad/s", "angle2": "rad", "rate2": "rad/s", "force": "N",
            "cart_mass": "kg", "mass1": "kg", "mass2": "kg", "half_length1": "m", "half_length2": "m",
            "hinge_friction": "N m s", "gravity": "m/s²",
        },
    )  # fmt: skip
    rules: dict[str, Any] = {
        "dt": DT,
        "substeps": 2,
        "features": lambda y, r: {f"{name}_scaled": y[name] / SCALES[name] for name in sensors},
        "fail": fallen,
        "rank": "cost",
    }
    lasting = ec.Problem(
        plant, duration=SOLVED_STEPS * DT, minimize=-ec.Duration() / DT, stop_at=0, name="double-pole", **rules
    )
    if velocities:
        return lasting
    short = SHORT_STEPS * DT
    few_fall = ec.Failed().sum() <= len(STARTS) - LEAST_HELD
    return ec.Problem(
        plant,
        duration=short,
        minimize=-(0.1 * ec.Duration() / short + 0.9 * Damping()),
        trials=[
            ec.Problem(plant, duration=short, cases=STARTS, require=few_fall, name="625 starts", **rules),
            lasting.replace(name="100,000 steps"),
        ],
        name="double-pole-no-velocity",
        **rules,
    )


def _around_zero(names: Iterable[str], size: float) -> dict[str, ec.Gene]:
    return {name: ec.Gene(name, -size, size, bounded=False) for name in names}


# The benchmark counts evaluations, so the populations are small. Its features come scaled, so all gains start alike.
def double_pole() -> Setup:
    ranges = _around_zero((f"{name}_scaled" for name in SCALES), MAX_FORCE)
    return Setup(problem(), ec.Linear(ranges=ranges), ec.CMAES(least_population=8))


def no_velocity() -> Setup:
    names = [f"{name}_scaled" for name in POSITIONS]
    ranges = _around_zero(names, MAX_FORCE)
    ranges |= _around_zero((f"{name}'" for name in names), MAX_FORCE * SCALES["angle1"] / SCALES["rate1"])
    return Setup(problem(velocities=False), ec.Compensator(ranges=ranges), ec.CMAES(least_population=8))
