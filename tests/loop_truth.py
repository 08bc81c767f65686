"""Linear test loops, and their margins by other means than the product's."""

import control
import numpy as np

import evocontrol as ec


def problem_of(system, dt, delay=0.0, steps=400, **settings):
    plant = ec.Plant.from_system(system, delay=delay)
    settings = {"setpoints": {"y": 1.0}, "minimize": ec.IAE("y"), **settings}
    return ec.Problem(plant, dt=dt, duration=steps * dt, **settings)


def written(problem, fn, **memory):
    return ec.Law(fn, memory=memory).bind(problem.traced.interface).controller(np.empty(0))


def pid_system(dt, kp, ki=0.0, kd=0.0, tf=0.0):
    """From the error to the command."""
    law = control.ss([], [], [], kp, dt)
    if ki:
        law += control.ss(1, 1, ki * dt, ki * dt, dt)
    if kd:
        law += control.c2d(control.ss(control.tf([kd, 0], [max(tf, dt / 5), 1])), dt, "tustin")
    return law


def delay_system(steps, dt):
    if not steps:
        return control.ss([], [], [], 1, dt)
    return control.ss(np.eye(steps, k=-1), np.eye(steps, 1), np.eye(1, steps, steps - 1), 0, dt)


def response(system, frequencies):
    """A discrete system at frequencies in radians a step, as frequencies × outputs × inputs."""
    z = np.exp(1j * frequencies)[:, None, None]
    return system.C @ np.linalg.solve(z * np.eye(system.nstates) - system.A, system.B) + system.D


def radius(loop):
    """The largest pole of a loop under negative feedback."""
    return np.abs(np.linalg.eigvals(loop.A - loop.B @ loop.C)).max()


def dense(count=20_000):
    return np.union1d(np.geomspace(1e-5, np.pi, count), np.linspace(1e-5, np.pi, count))


def classical(gain, frequencies):
    """Ms, then the gain, phase and delay margins (in steps), read off a dense curve."""
    logs, angles = np.log(np.abs(gain)), np.angle(-gain)

    def at_zero_of(values, *others):
        left = np.flatnonzero((values[1:] * values[:-1] < 0) & (np.abs(np.diff(angles)) < np.pi))
        share = values[left] / (values[left] - values[left + 1])
        return [other[left] + share * np.diff(other)[left] for other in others]

    on_axis = np.append(at_zero_of(angles, logs)[0], logs[[0, -1]][np.abs(angles[[0, -1]]) < 0.01])
    phases, crossovers = at_zero_of(logs, angles, frequencies)
    return (
        1 / np.abs(1 + gain).min(),
        np.exp(np.abs(on_axis).min(initial=np.inf)),
        np.degrees(np.abs(phases).min(initial=np.inf)),
        (phases % (2 * np.pi) / crossovers).min(initial=np.inf),
    )
