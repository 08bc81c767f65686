"""A mass on a line, to be brought to rest at a target as soon as possible."""

from __future__ import annotations

from typing import Any

import numpy as np

import evocontrol as ec
from evocontrol.errors import positive
from evocontrol.problems.setup import Setup

MASSES = (0.1, 3.4, 6.7, 10.0)
DISTANCES = (0.1, 1.733, 3.366, 5.0)
# Light and far to heavy and near, then light and near to heavy and far.
CASES = [
    {"mass": mass, "x_setpoint": distance}
    for distances in (DISTANCES[::-1], DISTANCES)
    for mass, distance in zip(MASSES, distances, strict=True)
]
RANGES = {
    "K": (0.1, 20),
    "A2": (-0.9, 0.9),
    "A3": (-0.9, 0.9),
    "B1": (-5, 0.1),
    "B2": (-0.9, 0.9),
    "B3": (-0.9, 0.9),
}
MAX_FORCE = 20.0  # N
SLOPE = 2.0  # of the actuator's tanh
GRAVITY = 9.81  # m/s²


def _with_friction(x: Any, drive: Any, grip: Any, dt: float) -> list[Any]:
    """The exact step under dry friction: slide until the mass stops, and go on only if `drive` beats `grip`."""
    sliding = drive - grip * np.sign(x.v)
    stops = x.v * (x.v + sliding * dt) <= 0
    first = np.where(stops, -x.v / np.where(sliding == 0, 1.0, sliding), dt)
    rest, breakaway = dt - first, drive - np.clip(drive, -grip, grip)
    return [
        x.x + x.v * first + (sliding * first**2 + breakaway * rest**2) / 2,
        np.where(stops, breakaway * rest, x.v + sliding * dt),
    ]


def picture(s: Any) -> list[ec.Shape]:
    side = 0.25 * s.p.mass ** (1 / 3)
    return [
        ec.Shape.line((-0.5, 0), (6, 0), color="grey"),
        ec.Shape.box((s.x.x, side / 2), (side, side)),
        ec.Shape.line((s.target("x"), 0), (s.target("x"), 0.8), color="green"),
        ec.Shape.arrow((s.x.x, -0.2), (0.7 * np.tanh(SLOPE * s.u.signal), 0), color="blue"),
    ]


def problem(
    *,
    noise: float = 0.0,
    cases: list[dict[str, float]] | None = CASES,
    max_force: float = MAX_FORCE,
    friction: float = 0.0,
    slope: float = SLOPE,
    speed_scale: float = 1.0,
    dt: float = 0.02,
    cutoff: float = 10.0,
    tolerance: float = 0.01,
    name: str = "arm",
) -> ec.Problem:
    """With `cases=None`, mass and distance are drawn log-uniformly from their whole range.

    `friction` is the coefficient μ. `speed_scale` multiplies the speed by which the feature V is divided.
    """
    friction = positive(friction, "friction", or_zero=True)

    def step(t: Any, x: Any, u: Any, p: Any) -> list[Any]:
        acceleration = p.max_force / p.mass * np.tanh(slope * u.signal)
        if friction:
            return _with_friction(x, acceleration, p.friction * GRAVITY, dt)
        return [x.x + x.v * dt + acceleration * (dt**2 / 2), x.v + acceleration * dt]

    def cubic_noise(size: float) -> Any:
        return ec.Uniform(-1, 1).map(lambda z: size * z**3) if size else 0.0

    def features(y: Any, r: Any) -> dict[str, Any]:
        return {
            "X": (r.x - y.x) / r.x,
            "V": y.v / (speed_scale * np.sqrt(max_force * r.x / y.mass)),
            "Cn": np.sqrt(y.mass * r.x / (MASSES[-1] * DISTANCES[-1])),
        }

    past_halfway = ec.Once(lambda s: s.y.x > s.r.x / 2)
    plant = ec.Plant(
        step,
        discrete=True,
        picture=picture,
        states={"x": 0.0, "v": 0.0},
        inputs={"signal": ec.Actuator(noise=cubic_noise(noise / slope))},
        sensors={
            "x": ec.Sensor(noise=cubic_noise(noise)),
            "v": ec.Sensor(noise=cubic_noise(noise)),
            "mass": ec.Sensor(lambda t, x, p: p.mass),
        },
        params={
            "mass": ec.LogUniform(MASSES[0], MASSES[-1]),
            "max_force": max_force,
            **({"friction": friction} if friction else {}),
        },
        units={"x": "m", "v": "m/s", "mass": "kg", "max_force": "N"},
    )
    # Going out of bounds once must score worse than running out of time in every case.
    penalty = cutoff * len(cases or CASES)
    # Under noise a few episodes run out of time, and the cost already prices that.
    leniency: dict[str, Any] = {"pass_rate": 0.95} if noise else {}
    return ec.Problem(
        plant,
        dt=dt,
        duration=cutoff,
        setpoints={"x": ec.LogUniform(DISTANCES[0], DISTANCES[-1])},
        features=features,
        succeed=lambda s: (abs(s.r.x - s.x.x) <= tolerance) & (abs(s.x.v) < tolerance),
        fail=lambda s: past_halfway(s) & (abs(s.r.x - s.y.x) > s.r.x),
        minimize=(ec.Duration() * (1 - ec.Failed()) + penalty * ec.Failed()).sum(),
        cases=cases,
        rank="cost",
        name=name,
        **leniency,
    )


def polynomial(order: int = 3, normalised: bool = True) -> ec.Polynomial:
    """The paper's law. A search starts within the paper's ranges, and may leave them."""
    ranges = {
        name: ec.Gene(name, *ends, bounded=False)
        for name, ends in RANGES.items()
        if name == "K" or int(name[1]) <= order
    }
    return ec.Polynomial(order, features=("X", "V"), gain=True, factor="Cn" if normalised else None, ranges=ranges)


def power_law(
    terms: int = 3, *, seeded: bool = True, as_printed: bool = False, exponents: tuple[float, float] = (0.1, 3.0)
) -> ec.PowerLaw:
    """The paper's generic law. Its seeded start pulls towards the target with one term, and brakes with another."""
    gains = {"K1": (0.1, 20), "K2": (-20, -0.1)} if seeded else {}
    names = [f"K{number}" for number in range(1, terms + 1)]
    ranges = {name: ec.Gene(name, *gains.get(name, (-20, 20)), bounded=False) for name in names}
    return ec.PowerLaw(terms, ("X", "V"), seeded, as_printed, ec.Gene("exponents", *exponents, bounded=False), ranges)


def arm() -> Setup:
    return Setup(problem(), polynomial())


def arm_noisy() -> Setup:
    return Setup(problem(noise=0.02, name="arm-noisy"), polynomial())
