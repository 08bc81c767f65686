"""Small plants, stated plainly, whose structure is known by hand."""

import numpy as np

import evocontrol as ec

G = 9.81


def pendulum(turn=2 * np.pi, start=0.5, limit=6.0, sensors=None, **specs):
    """A rod on a motor too weak to lift it at once. `angle` is 0 upright, and `start` is in turns."""
    scale = 2 * np.pi / turn
    plant = ec.Plant(
        lambda t, x, u, p: [x.rate / scale, G * np.sin(x.angle * scale) + u.torque - 0.1 * x.rate],
        states={"angle": ec.Uniform((start - 0.02) * turn, (start + 0.02) * turn), "rate": 0.0},
        inputs={"torque": ec.Actuator(limit=limit)},
        **({"sensors": sensors} if sensors else {}),
    )

    def drop(s):
        return 1 - np.cos(s.x.angle * scale)

    cost = ec.Integral(lambda s: drop(s) + 1e-3 * s.u.torque**2)
    specs = {"minimize": cost, "require": [ec.Peak(drop, last=1) <= 0.01]} | specs
    return ec.Problem(plant, dt=0.04, duration=6, **specs)


def tank(sensors=None, **params):
    """A level with a lag, to be held at a setpoint."""
    plant = ec.Plant(
        lambda t, x, u, p: [(p.gain * u.flow - x.level + p.leak) / 2],
        states=["level"],
        inputs={"flow": ec.Actuator(limit=5, delay=0.2)},
        sensors={"level": ec.Sensor()} | (sensors or {}),
        params={"gain": 1.0, "leak": 0.0} | params,
    )
    return ec.Problem(plant, dt=0.1, duration=12, setpoints={"level": ec.Uniform(0.5, 1)}, minimize=ec.IAE("level"))


def ball_and_beam(sensors=("position", "tilt")):
    """A chain of four integrators, which no PID on the position can steady."""
    plant = ec.Plant(
        lambda t, x, u, p: [x.speed, p.slope * x.tilt, x.rate, u.torque],
        states={"position": ec.Uniform(-0.3, 0.3), "speed": 0.0, "tilt": 0.0, "rate": 0.0},
        inputs={"torque": ec.Actuator(limit=5)},
        sensors=dict.fromkeys(sensors, ec.Sensor()),
        params={"slope": ec.Uniform(6.5, 7.5)},
    )
    cost = ec.Integral(lambda s: s.x.position**2 + 0.01 * s.u.torque**2)
    return ec.Problem(plant, dt=0.02, duration=5, minimize=cost)
