"""Swing up a pendulum whose motor is too weak to lift it directly, with the dynamics and rewards of Pendulum-v1.

    evocontrol evolve examples/pendulum.py

The cost is minus Gymnasium's return, and the sensors are its observation, so `controller.act` drives it unchanged.
"""

import numpy as np

import evocontrol as ec

DT, MAX_SPEED = 0.05, 8.0


def pendulum(t, x, u, p):
    acceleration = 1.5 * p.gravity / p.length * np.sin(x.angle) + 3 * u.torque / (p.mass * p.length**2)
    rate = np.clip(x.rate + acceleration * DT, -MAX_SPEED, MAX_SPEED)
    return [x.angle + rate * DT, rate, x.rate]


def penalty(s):
    """Gymnasium charges for the state before a step, and a snapshot is taken after it."""
    angle = s.x.angle - s.x.rate * DT
    from_upright = (angle + np.pi) % (2 * np.pi) - np.pi
    return from_upright**2 + 0.1 * s.x.last_rate**2 + 0.001 * s.u.torque**2


plant = ec.Plant(
    pendulum,
    discrete=True,
    states={"angle": ec.Uniform(-np.pi, np.pi), "rate": ec.Uniform(-1, 1), "last_rate": 0.0},
    inputs={"torque": ec.Actuator(limit=2)},
    sensors={
        "height": ec.Sensor(lambda t, x, p: np.cos(x.angle)),
        "side": ec.Sensor(lambda t, x, p: np.sin(x.angle)),
        "rate": ec.Sensor(),
    },
    params={"gravity": 10.0, "mass": 1.0, "length": 1.0},
)
problem = ec.Problem(plant, dt=DT, duration=200 * DT, minimize=ec.Integral(penalty) / DT)
family = ec.Formula()
