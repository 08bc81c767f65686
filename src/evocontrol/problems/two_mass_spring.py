"""Wie and Bernstein's benchmark: push one mass to bring another to rest, through a spring of uncertain stiffness."""

from __future__ import annotations

import math
from typing import Any

import evocontrol as ec
from evocontrol.problems.setup import Setup


def masses(t: Any, x: Any, u: Any, p: Any) -> list[Any]:
    pull = p.k * (x.x2 - x.x1)
    return [x.v1, (u.force + pull) / p.m1, x.v2, -pull / p.m2]


def picture(s: Any) -> list[ec.Shape]:
    return [
        ec.Shape.line((-2, 0), (4, 0), color="grey"),
        ec.Shape.spring((s.x.x1 + 0.3, 0.3), (s.x.x2 + 1.7, 0.3), 0.12),
        ec.Shape.box((s.x.x1, 0.3), (0.6, 0.6)),
        ec.Shape.box((s.x.x2 + 2, 0.3), (0.6, 0.6), color="orange"),
        ec.Shape.arrow((s.x.x1, -0.2), (s.u.force, 0), color="blue"),
    ]


def two_mass_spring() -> Setup:
    plant = ec.Plant(
        masses,
        states={"x1": 0.0, "v1": 0.0, "x2": 0.0, "v2": 1.0},  # just after a unit impulse on the second mass
        inputs={"force": ec.Actuator()},  # no limit, so the law itself must keep the force small
        sensors={"x2": ec.Sensor()},
        params={"m1": 1.0, "m2": 1.0, "k": ec.Uniform(0.5, 2.0)},
        units={"x1": "m", "x2": "m", "v1": "m/s", "v2": "m/s", "force": "N", "m1": "kg", "m2": "kg", "k": "N/m"},
        picture=picture,
    )
    problem = ec.Problem(
        plant,
        name="two-mass-spring",
        dt=0.05,
        duration=60.0,
        cases=[{"k": 0.5}, {"k": 2.0}, {}, {}],  # both ends of the range, and draws between them
        require=[
            ec.PeakSensitivity() <= math.inf,  # the benchmark asks for stability, and for no margin
            ec.Peak(lambda s: abs(s.x.x2), after=14.95).given(k=1) <= 0.1,  # from the reading at 15 s on
            ec.Peak(lambda s: abs(s.u.force)).given(k=1) <= 1,
        ],
    )
    return Setup(problem, ec.Compensator(order=4))
