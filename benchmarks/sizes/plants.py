"""Problems and logs of any size, from a seed. Nothing in the library was tuned to them."""

import math

import numpy as np

import evocontrol as ec

DT = 0.02


def chain(states=4, steps=500, rank="safety", drawn=True):
    """Masses in a row, joined by stiffening springs. Some are driven, and each of those has a sensor and a setpoint.

    Without `drawn`, there is no noise and there are four fixed cases, so that very long episodes stay affordable.
    """
    masses = states // 2
    driven = np.linspace(0, masses - 1, max(1, states // 5)).astype(int)
    mass, spring, damper = np.random.default_rng(states).uniform(0.7, 1.4, (3, masses))

    def motion(t, x, u, p):
        position, speed = np.array(x[:masses]), np.array(x[masses:])
        force = p.load - p.stiffness * position - 2 * damper * speed
        stretch = position[1:] - position[:-1]
        pull = spring[1:] * stretch * (1 + 0.3 * stretch**2)
        force[:-1] += pull
        force[1:] -= pull
        force[driven] += np.array(u)
        return [*speed, *(force / mass)]

    plant = ec.Plant(
        motion,
        states=[f"{kind}{i}" for kind in "xv" for i in range(masses)],
        inputs={f"push{i}": ec.Actuator(limit=10, delay=2 * DT) for i in driven},
        sensors={f"x{i}": ec.Sensor(noise=1e-3 if drawn else 0) for i in driven},
        params={"stiffness": ec.Uniform(0.8, 1.2), "load": ec.Uniform(-0.2, 0.2)},
    )
    corners = [{"stiffness": stiffness, "load": load} for stiffness in (0.8, 1.2) for load in (-0.2, 0.2)]
    return ec.Problem(
        plant,
        dt=DT,
        duration=steps * DT,
        setpoints={f"x{i}": ec.Uniform(0.5, 1) if drawn else 1.0 for i in driven},
        cases=None if drawn else corners,
        minimize=sum(ec.IAE(f"x{i}") for i in driven),
        require=[ec.Peak("x0") <= 1.5],
        rank=rank,
    )


def pid(states=4):
    """One loop for each driven mass of `chain`."""
    return ec.PID(loops={name: name.replace("x", "push") for name in chain(states).plant.sensors})


def network(weights):
    """Two equal layers on the three features of `chain`, which have (width + 3)² - 8 weights."""
    width = round(math.sqrt(weights + 8)) - 3
    return ec.MLP((width, width), features=("x0", "x0_setpoint", "x0_error"))


def write_log(path, rows):
    """A noisy step up and down of a lag with dead time, lasting an hour whatever the number of rows."""
    t = np.linspace(0, 3600, rows)
    heater = 30 + 20 * ((t >= 200) & (t < 2000))
    up, down = (1 - np.exp(-np.maximum(t - start - 25, 0) / 240) for start in (200, 2000))
    temperature = 60 + 34 * (up - down) + np.random.default_rng(0).normal(0, 0.1, rows)
    columns = np.column_stack([t, heater, temperature])
    np.savetxt(path, columns, "%.4f", ",", header="time,heater,temperature", comments="")
