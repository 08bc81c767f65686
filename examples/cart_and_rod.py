"""Swing a rod up from a cart, and hold it there without leaving the track.

    evocontrol evolve examples/cart_and_rod.py

Only the physics and the wish are stated. The features, the symmetry and the kind of law are found from them.
"""

import numpy as np

import evocontrol as ec

GRAVITY, CART_MASS, HALF_LENGTH, TRACK = 9.81, 1.0, 0.3, 1.5


def cart_and_rod(t, x, u, p):
    """The angle is 0 upright."""
    sin, cos, total = np.sin(x.angle), np.cos(x.angle), CART_MASS + p.rod_mass
    push = (u.force + p.rod_mass * HALF_LENGTH * x.rate**2 * sin) / total
    turn = (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4 / 3 - p.rod_mass * cos**2 / total))
    return [x.speed, push - p.rod_mass * HALF_LENGTH * turn * cos / total, x.rate, turn]


def picture(s):
    x, length, end = s.x.position, 2 * HALF_LENGTH, TRACK + 0.15
    return [
        ec.Shape.line((-end, 0.08), (-end, -0.08), (end, -0.08), (end, 0.08), color="grey"),
        ec.Shape.box((x, 0), (0.3, 0.14)),
        ec.Shape.line((x, 0), (x + length * np.sin(s.x.angle), length * np.cos(s.x.angle)), color="orange", width=6),
        ec.Shape.arrow((x, -0.16), (s.u.force / 25, 0), color="blue"),
    ]


def drop(s):
    return 1 - np.cos(s.x.angle)


plant = ec.Plant(
    cart_and_rod,
    picture=picture,
    states={"position": 0.0, "speed": 0.0, "angle": ec.Uniform(np.pi - 0.1, np.pi + 0.1), "rate": 0.0},
    inputs={"force": ec.Actuator(limit=10)},
    params={"rod_mass": ec.Uniform(0.16, 0.24)},
    units={"position": "m", "speed": "m/s", "angle": "rad", "rate": "rad/s", "force": "N", "rod_mass": "kg"},
)
problem = ec.Problem(
    plant,
    dt=0.02,
    duration=10,
    fail=lambda s: abs(s.x.position) > TRACK,
    minimize=ec.Integral(lambda s: drop(s) + 0.1 * s.x.position**2 + 1e-3 * s.u.force**2).named("Way up"),
    require=[ec.Peak(drop, last=2).named("Drop at the end") <= 0.01],
)
