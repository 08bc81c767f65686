"""Rock a weak car out of a valley on little fuel, with the dynamics and rewards of MountainCarContinuous-v0.

    evocontrol evolve examples/mountain_car.py

The cost is minus Gymnasium's return, and the sensors are its observation, so `controller.act` drives it unchanged.
"""

import numpy as np

import evocontrol as ec

WALL, END, GOAL, MAX_SPEED = -1.2, 0.6, 0.45, 0.07


def mountain_car(t, x, u, p):
    velocity = np.clip(x.velocity + p.power * u.force - p.slope * np.cos(3 * x.position), -MAX_SPEED, MAX_SPEED)
    position = np.clip(x.position + velocity, WALL, END)
    return [position, 0.0 if position <= WALL and velocity < 0 else velocity]


plant = ec.Plant(
    mountain_car,
    discrete=True,
    states={"position": ec.Uniform(-0.6, -0.4), "velocity": 0.0},
    inputs={"force": ec.Actuator(limit=1)},
    params={"power": 0.0015, "slope": 0.0025},
)
problem = ec.Problem(
    plant,
    dt=1.0,
    duration=999,
    succeed=lambda s: (s.x.position >= GOAL) & (s.x.velocity >= 0),
    minimize=ec.Integral(lambda s: 0.1 * s.u.force**2) - 100 * ec.Succeeded(),
)
family = ec.Formula()
