"""Small plants and diagrams that several tests share."""

import numpy as np

import evocontrol as ec


def bench(dt=0.01, inputs=("u",), **actuator):
    """A plant that only lends its names: the readings x, y and z, and a setpoint for y."""
    actuators = {name: ec.Actuator(**actuator) for name in inputs}
    plant = ec.Plant(lambda t, x, u, p: [u[0] - x.x, x.x - x.y, u[-1] - x.z], states=["x", "y", "z"], inputs=actuators)
    return ec.Problem(plant, dt=dt, duration=100 * dt, setpoints={"y": 1.0}, minimize=ec.IAE("y"))


def built(problem, fn, genes=None):
    return ec.make_controller(problem, ec.Diagram(fn), genes or {})


def played(controller, setpoint=0.0, **readings):
    """Steps × inputs, for these series of readings. The others are 0."""
    *series, setpoints = np.broadcast_arrays(*(readings.get(name, 0.0) for name in "xyz"), setpoint)
    return np.array([controller.act(row) for row in np.column_stack([*series, setpoints])])


def heated_tank(setpoint=330.0, power=(0, 1), duration=400, **settings):
    """A jacket heats a tank. Both are in kelvin, so that nothing rests at 0."""
    plant = ec.Plant(
        lambda t, x, u, p: [(300 + 100 * u.power - x.jacket) / 5, (x.jacket - x.tank - p.loss) / 20],
        states={"jacket": 320.0, "tank": 315.0},
        inputs={"power": ec.Actuator(limit=power, start=0.2, delay=0.5)},
        params={"loss": 5.0},
    )
    settings = {"minimize": ec.IAE("tank"), **settings}
    return ec.Problem(plant, dt=0.25, duration=duration, setpoints={"tank": setpoint}, **settings)


def cascade(f, b):
    jacket = b.pid("outer", f.tank_setpoint, f.tank, terms="pi")
    return [b.pid("inner", jacket, f.jacket, terms="pi")]


CASCADE = {"outer.kp": 3.0, "outer.ki": 0.3, "inner.kp": 0.04, "inner.ki": 0.01}
