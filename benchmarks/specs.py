"""`process`, `servo` and `two-mass-spring` with default search settings, each checked by other code than the engine."""

from typing import NamedTuple

import control
import numpy as np

import evocontrol as ec
from benchmarks.runs import budget, seeds
from benchmarks.table import Table, count, typical
from benchmarks.timing import timed

BEST_IAE = {"pi": 3.070, "pid": 1.438}  # in continuous time
COUNT, DRAWS = 2 * np.pi / 1024, 5000


class Figure(NamedTuple):
    """Something measured on a winner, and the most that it may be."""

    name: str
    value: float
    most: float
    form: str


def law_of(genes, z, dt):
    """From the error to the command, as docs/pid.md gives it."""
    law = genes["kp"] + genes["ki"] * dt * z / (z - 1)
    if "kd" not in genes:
        return law
    s = 2 / dt * (z - 1) / (z + 1)
    return law + genes["kd"] * s / (genes.get("tf", genes["kd"] / genes["kp"] / 10) * s + 1)


def process(controller, seed):
    dt, kind = 0.005, "pid" if "kd" in controller.genes else "pi"
    plant = control.c2d(control.ss(control.tf(1, [5, 6, 1])), dt)
    z = np.exp(1j * np.geomspace(0.01, 100, 20_000) * dt)
    peak = 1 / np.abs(1 + plant(z) * z**-200 * law_of(controller.genes, z, dt)).min()
    state, sent, error = np.zeros(2), [0.0] * 200, 0.0
    for step in range(12_000):
        sent.append(controller.step({"y": plant.C[0] @ state}, {"y": 0})["u"])
        state = plant.A @ state + plant.B[:, 0] * (sent[step] + 1)
        error += abs(plant.C[0] @ state) * dt
    yield Figure("IAE above the optimum in continuous time", error / BEST_IAE[kind] - 1, 0.01, ".2%")
    yield Figure("Ms", peak, 1.6, ".5f")


def servo_episodes(controller, resistance, inertia, friction, load, target):
    """Angles and volts at each step, from 20 small steps within each, with the current solved exactly."""
    design, h = controller.design, 0.005 / 20
    angle, speed, current = np.zeros((3, len(target)))
    fade = np.exp(-h * resistance / 0.5e-3)
    memory = design.start(design.interface.featurize([angle], [target]), [0.0], [0.0])
    angles, volts = [], [0 * angle, 0 * angle]
    for step in range(600):
        reading = np.floor(angle / COUNT + 0.5) * COUNT
        command, *memory = design.step(design.interface.featurize([reading], [target]), memory)
        volts.append(np.clip(command, -12, 12))
        for _ in range(20):
            steady = (volts[step] - 0.4 * speed) / resistance
            mean = steady + (current - steady) * (1 - fade) * 0.5e-3 / (h * resistance)
            current = steady + (current - steady) * fade
            free = speed + h * (0.4 * mean - 2e-3 * speed - load * (step >= 300)) / inertia
            after = free - np.clip(free, -h * friction / inertia, h * friction / inertia)
            angle, speed = angle + h * (speed + after) / 2, after
        angles.append(angle)
    return np.array(angles), np.array(volts[:600])


def servo_peaks(genes, resistance, inertia):
    """Ms for each motor: its three poles, each sampled by hand, behind two steps of delay."""
    cubic = np.zeros((len(inertia), 3, 3))
    cubic[:, 0, 1], cubic[:, 1, 1], cubic[:, 1, 2] = 1, -2e-3 / inertia, 0.4 / inertia
    cubic[:, 2, 1], cubic[:, 2, 2] = -0.4 / 0.5e-3, -resistance / 0.5e-3
    poles, vectors = np.linalg.eig(cubic)
    held = np.where(poles == 0, 0.005, np.expm1(poles * 0.005) / np.where(poles == 0, 1, poles))
    residues, z = vectors[:, 0] * np.linalg.inv(vectors)[:, :, 2] / 0.5e-3, np.exp(0.005j * np.geomspace(3, 300, 400))
    plant = sum((residues * held)[:, n, None] / (z - np.exp(poles[:, n, None] * 0.005)) for n in range(3))
    return 1 / np.abs(1 + plant * z**-2 * law_of(genes, z, 0.005)).min(axis=1)


def servo(controller, seed):
    ranges = (1.8, 2.2), (2.8e-3, 6.8e-3), (0.025, 0.075), (-0.3, 0.3), np.log([0.2, 3])
    rng = np.random.default_rng([seed, 77])
    resistance, inertia, friction, load, target = (rng.uniform(*ends, DRAWS) for ends in ranges)
    target = np.exp(target)
    angles, volts = servo_episodes(controller, resistance, inertia, friction, load, target)
    errors = angles - target
    beyond = np.abs(errors[:300]) - np.maximum(0.02 * target, 1.5 * COUNT)
    last = np.minimum(299 - (beyond[::-1] > 0).argmax(axis=0), 298)
    out, within = (beyond[last + n, np.arange(DRAWS)] for n in (0, 1))
    settling = 0.005 * (last + 1 + np.divide(out, out - within, out=np.ones(DRAWS), where=within <= 0))
    yield Figure("95th percentile of the settling time, s", np.quantile(settling, 0.95), 0.29, ".4f")
    met = {
        "Draws that overshoot by over 5%": errors[:300].max(axis=0) <= 0.05 * target,
        "Draws with Ms over 2": servo_peaks(controller.genes, resistance, inertia) <= 2,
        "Draws that do not recover from the load": np.abs(errors[460:]).max(axis=0) <= 2 * COUNT,
    }
    yield from (Figure(name, np.mean(~passed), 0.001, ".2%") for name, passed in met.items())
    yield Figure("Mean chatter, V/s", np.abs(np.diff(volts[-101:], axis=0)).sum(axis=0).mean() / 0.5, 2, ".2f")


def two_mass_spring(controller, seed):
    law = ec.to_system(controller)

    def closed(k):
        a = [[0, 1, 0, 0], [-k, 0, k, 0], [0, 0, 0, 1], [k, 0, -k, 0]]
        return control.feedback(control.c2d(control.ss(a, [[0], [1], [0], [0]], [[0, 0, 1, 0]], 0), 0.05), law, sign=1)

    radius = max(np.abs(closed(k).poles()).max() for k in np.linspace(0.5, 2, 301))
    times = np.arange(4000) * 0.05
    position = control.initial_response(closed(1), times, np.eye(4 + law.nstates)[3]).outputs
    force = control.forced_response(law, times, position).outputs
    yield Figure("Largest pole, over all springs", radius, np.nextafter(1, 0), ".6f")
    yield Figure("Largest distance from 15 s on", np.abs(position[300:]).max(), 0.1, ".4f")
    yield Figure("Largest force", np.abs(force).max(), 1, ".4f")


CASES = {  # the problem, a family in place of its own, the check, and the seconds that a run should stay under
    "`process`, PI": ("process", ec.PI(), process, 3),
    "`process`, PID": ("process", None, process, 3),
    "`servo`": ("servo", None, servo, 5),
    "`two-mass-spring`": ("two-mass-spring", None, two_mass_spring, None),
}


def tables(quick):
    summary, details = [], []
    for label, (name, family, check, goal) in CASES.items():
        figures, seconds = [], []
        for seed in seeds(quick):
            setup = ec.builtin(name)
            result, spent = timed(ec.evolve, setup.problem, family or setup.family, seed=seed, **budget(quick))
            figures.append(list(check(result.controller, seed)))
            seconds.append(spent)
        met = np.array([[figure.value <= figure.most for figure in run] for run in figures])
        in_time = f"{count(met.all(axis=1) & np.less(seconds, goal))} under {goal} s" if goal else ""
        summary.append([label, typical(seconds), count(met.all(axis=1)), in_time])
        for index, (what, _, most, form) in enumerate(figures[0]):
            values = [run[index].value for run in figures]
            details.append([label, what, f"{most:{form}}", typical(values, form), count(met[:, index])])
    yield Table("specs", ["Problem", "Seconds", "All checks pass", "And in time"], summary)
    yield Table("specs-checks", ["Problem", "Check", "At most", "Measured", "Passes"], details)
