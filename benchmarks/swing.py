"""Time `evocontrol evolve` on the two swing-ups, and check each winner in plain NumPy, from its genes alone."""

import numpy as np

from benchmarks.runs import evolve_command, on_all_cores, seeds
from benchmarks.table import Table, count, typical

G = 9.81


def solved(a, b, c, first, second):
    """The accelerations, for the mass matrix [[a, c], [c, b]]."""
    determinant = a * b - c * c
    return (b * first - c * second) / determinant, (a * second - c * first) / determinant


def network(genes, features, flips):
    weights = np.array([[genes[f"w1[{n},{k}]"] for k in range(len(flips))] for n in range(3)])
    biases, outputs = (np.array([genes[name.format(n)] for n in range(3)]) for name in ("b1[{}]", "w2[0,{}]"))
    own, image = (np.tanh(w @ features + biases[:, None]) for w in (weights, weights * flips))
    return np.tanh(outputs @ (own - image))


def integrated(slopes, state, held, dt, substeps):
    h = dt / substeps
    for _ in range(substeps):
        k1 = slopes(state, held)
        k2 = slopes(state + h / 2 * k1, held)
        k3 = slopes(state + h / 2 * k2, held)
        state = state + h / 6 * (k1 + 2 * k2 + 2 * k3 + slopes(state + h * k3, held))
    return state


class Cart:
    """A loop's rows are position, velocity, angle, rate, and the last command."""

    dt, duration, bound, wanted, seconds = 0.02, 30, 1.0, 0.999, 10
    upright = (0, 0, 0, 0, 0)

    def __init__(self, genes, count, rng):
        self.genes, self.delayed = genes, rng.random(count) < 0.5
        self.params = np.array([[1.0], [0.2], [0.3]]) * rng.uniform(0.8, 1.2, (3, count))
        self.start = np.zeros((5, count))
        self.start[[0, 2]] = rng.uniform(-0.1, 0.1, (2, count)) + np.array([[0], [np.pi]])

    def slopes(self, state, force):
        (_, v, angle, rate), (cart, rod, half) = state, self.params
        sin, moment = np.sin(angle), rod * half
        forces = force - 0.1 * v + moment * rate**2 * sin, moment * G * sin - 0.001 * rate
        linear, turning = solved(cart + rod, 4 / 3 * moment * half, moment * np.cos(angle), *forces)
        return np.array([v, linear, rate, turning])

    def step(self, loop, rounded):
        x, v, angle, rate, last = loop
        command = 10 * network(self.genes, np.array([x, v, np.sin(angle), np.cos(angle), rate]), [-1, -1, -1, 1, -1])
        force = np.where(self.delayed, last, command)
        return np.vstack([integrated(self.slopes, loop[:4], force, self.dt, 2), command])


class Furuta:
    """A loop's rows are the arm's angle and rate, the pendulum's, and the lagged arm, sine and cosine."""

    dt, duration, bound, wanted, seconds = 0.004, 20, np.pi / 2, 0.99, 60
    upright = (0, 0, 0, 0, 0, 0, 1)
    COUNT = 2 * np.pi / 2048

    def __init__(self, genes, count, rng):
        self.genes = genes
        self.params = np.array([[8.4], [0.095], [0.085], [0.024], [0.129]]) * rng.uniform(0.9, 1.1, (5, count))
        self.start = np.zeros((7, count))
        self.start[2] = np.pi + rng.uniform(-0.1, 0.1, count)
        self.start[4:] = self.features(self.start, True)[[0, 2, 3]]

    def slopes(self, state, volts):
        (_, turn, alpha, rate), (resistance, mr, lr, mp, lp) = state, self.params
        sin, cos, inertia, coupling = np.sin(alpha), np.cos(alpha), mp * lp**2, mp * lp * lr / 2
        torque, whirl = 0.042 * (volts - 0.042 * turn) / resistance, inertia * sin * cos * turn / 4
        arm, pendulum = solved(
            (mr / 12 + mp) * lr**2 + inertia * sin**2 / 4,
            inertia / 3,
            -coupling * cos,
            torque - 0.00027 * turn - 2 * whirl * rate - coupling * sin * rate**2,
            -0.00005 * rate + whirl * turn + mp * G * lp * sin / 2,
        )
        return np.array([turn, arm, rate, pendulum])

    def features(self, loop, rounded):
        read = np.array([loop[0], (loop[2] + np.pi) % (2 * np.pi) - np.pi])
        arm, angle = np.round(read / self.COUNT) * self.COUNT if rounded else read
        return np.array([arm, angle, np.sin(angle), np.cos(angle)])

    def step(self, loop, rounded):
        features = self.features(loop, rounded)
        rates = (features[[0, 2, 3]] - loop[4:]) / self.genes["lag"]
        volts = 3 * network(self.genes, np.vstack([features, rates]), [-1, -1, -1, 1, -1, -1, 1])
        return np.vstack([integrated(self.slopes, loop[:4], volts, self.dt, 1), loop[4:] + self.dt * rates])


RIGS = {"swing-up": Cart, "furuta": Furuta}


def successes(rig):
    loop, good = rig.start, True
    for step in range(1, round(rig.duration / rig.dt) + 1):
        loop = rig.step(loop, True)
        good &= np.abs(loop[0]) <= rig.bound
        if step >= round(5 / rig.dt):
            good &= np.cos(loop[2]) >= np.cos(0.1)
    return good


def largest_poles(rig):
    """Of each draw's loop, linearised upright without the encoders' rounding."""
    upright = np.array(rig.upright)[:, None] + np.zeros_like(rig.start)
    nudges = 1e-7 * np.eye(len(upright))[:, :, None]
    slopes = [(rig.step(upright + nudge, False) - rig.step(upright - nudge, False)) / 2e-7 for nudge in nudges]
    return np.abs(np.linalg.eigvals(np.transpose(slopes))).max(axis=1)


def judged(problem, genes, seed, draws):
    """The fresh draws that succeed, and whether all are stable upright."""
    rig = RIGS[problem](genes, draws, np.random.default_rng([seed, 5000]))
    return int(successes(rig).sum()), bool((largest_poles(rig) < 1).all())


def row(problem, quick):
    rig, draws = RIGS[problem], 4 if quick else 5000
    runs = [evolve_command(problem, seed, quick) for seed in seeds(quick)]
    jobs = [(problem, dict(run.controller.genes), seed, draws) for seed, run in enumerate(runs)]
    passed, stable = map(np.array, zip(*on_all_cores(judged, jobs), strict=True))
    met = stable & (passed / draws >= rig.wanted) & [run.summary["feasible"] for run in runs]
    seconds = np.array([run.seconds for run in runs])
    return [
        f"`{problem}`",
        typical(seconds),
        f"{passed.min():,} of {draws:,}",
        count(stable),
        f"{count(met)} at {100 * rig.wanted:g}%",
        f"{count(met & (seconds < rig.seconds))} under {rig.seconds} s",
    ]


def tables(quick):
    columns = ["Problem", "Seconds", "Fewest successes", "Stable on every draw", "All checks pass", "And in time"]
    yield Table("swing", columns, [row(problem, quick) for problem in RIGS])
