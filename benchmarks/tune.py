"""How `tune` does on random simulated step tests, judged on the true plant, and how long it takes.

The judge shares no code with evocontrol: it samples the true plant exactly, with its dead time, in SciPy.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import linalg, optimize, signal

import evocontrol as ec
from benchmarks.runs import on_all_cores, seeds
from benchmarks.table import Table, count, typical
from benchmarks.timing import evocontrol

POINTS, FIRST_SEED = 2**15, 1000


@dataclass(frozen=True)
class TruePlant:
    gain: float
    lags: tuple  # longest first
    dead_time: float
    integrating: bool

    @property
    def denominator(self):
        return np.polymul(
            np.poly([-1 / lag for lag in self.lags]) * np.prod(self.lags), [1, 0] if self.integrating else 1
        )


def random_test(seed):
    """A plant, and the columns of a step test on it."""
    rng = np.random.default_rng(seed)

    def log_uniform(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    main, order = log_uniform(0.1, 1000), rng.integers(5)
    # An integrator comes alone, or with the main lag.
    lags = [main, *sorted(main * rng.uniform(0.05, 1, max(order - 1, 0)), reverse=True)][: order or rng.integers(2)]
    plant = TruePlant(rng.choice([-1, 1]) * log_uniform(0.1, 10), tuple(lags), main * log_uniform(0.02, 2), order == 0)
    watched = plant.dead_time + rng.uniform(4, 8) * max(sum(lags), main)
    rows = int(log_uniform(300, 2000))
    times, first = np.linspace(0, 1.1 * watched, rows), rows // 11
    before, size = rng.uniform(0, 50), rng.choice([-1, 1]) * rng.uniform(5, 40)
    age = times - times[first] - plant.dead_time
    start = np.argmax(age > 0)
    system = signal.lti(plant.gain * size, plant.denominator).to_ss()
    state = signal.lsim(system, [1, 1], [0, age[start]])[2][-1]
    outputs = np.r_[np.zeros(start), signal.lsim(system, np.ones(rows - start), times[: rows - start], X0=state)[1]]
    noise, resolution = rng.uniform(0, 0.02, 2) * np.ptp(outputs)
    outputs = resolution * np.round((outputs + rng.uniform(0, 100) + rng.normal(0, noise, rows)) / resolution)
    return plant, {"time": times, "input": before + size * (np.arange(rows) >= first), "output": outputs}


class Loop:
    """The true plant behind a zero-order hold, under any PID whose derivative is filtered by Tustin's rule."""

    def __init__(self, plant, dt):
        # Time is in samples here, which keeps the matrices well scaled.
        scaled = plant.denominator / dt ** np.arange(len(plant.denominator))[::-1]
        a, b, c, _ = signal.tf2ss(plant.gain / scaled[0], scaled / scaled[0])
        n, self.whole, part = len(a), int(plant.dead_time / dt), plant.dead_time / dt % 1
        held = np.block([[a, b], [np.zeros((1, n + 1))]])
        step, late = linalg.expm(held)[:n], linalg.expm(held * (1 - part))[:n, n]
        self.dt, self.a, self.c, self.new, self.old = dt, step[:, :n], c[0], late, step[:, n] - late
        # Half a bin off the usual frequencies, which avoids the integrator's pole.
        self.z = z = np.exp(2j * np.pi * (np.arange(POINTS) + 0.5) / POINTS)
        pushed = (self.new + self.old / z[:, None])[..., None]
        self.response = np.linalg.solve(z[:, None, None] * np.eye(n) - self.a, pushed)[..., 0] @ self.c / z**self.whole

    def sensitivity(self, kp, ki, kd, tf):
        change = 1 - 1 / self.z
        return 1 / (
            1
            + self.response * (kp + ki * self.dt / change + kd * change / (self.dt / self.z + self.filter(tf) * change))
        )

    def filter(self, tf):
        return max(tf, 0.2 * self.dt) + self.dt / 2

    def ms(self, *gains):
        return np.abs(self.sensitivity(*gains)).max()

    def load_iae(self, *gains):
        return np.abs(np.fft.ifft(self.response * self.sensitivity(*gains) / (1 - 1 / self.z))).sum() * self.dt

    def is_stable(self, kp, ki, kd, tf):
        n, dt = len(self.a), self.dt
        rows = np.eye(n + self.whole + 4)
        x, integral, last, derivative, past = rows[:n], rows[n], rows[n + 1], rows[n + 2], rows[n + 3 :]
        y = self.c @ x
        integral, derivative = (
            integral - ki * dt * y,
            derivative - (dt * derivative + kd * (y - last)) / self.filter(tf),
        )
        inputs = np.vstack([integral + derivative - kp * y, past])
        moved = self.a @ x + np.outer(self.new, inputs[-2]) + np.outer(self.old, inputs[-1])
        return np.abs(np.linalg.eigvals(np.vstack([moved, integral, y, derivative, inputs[:-1]]))).max() < 1


def simc(plant, dt, closed_loop_time, derivative):
    """Skogestad's half rule and tuning rule on the true plant, as gains in parallel form."""
    lags, kept = [1e9 * plant.dead_time] * int(plant.integrating) + [*plant.lags, 0.0, 0.0], 1 + derivative
    gain = plant.gain * (lags[0] if plant.integrating else 1)
    delay = plant.dead_time + dt / 2 + lags[kept] / 2 + sum(lags[kept + 1 :])
    lags[kept - 1] += lags[kept] / 2
    first, second = lags[0], lags[1] * derivative
    response = delay * (1 + closed_loop_time)
    kc, ti = first / (gain * response), min(first, 4 * response)
    kp, kd = kc * (1 + second / ti), kc * second
    return kp, kc / ti, kd, kd / kp / 10


def simc_iae(plant, loop, ms, derivative):
    """With its closed-loop time constant turned until it has this Ms."""

    def excess(closed_loop_time):
        return loop.ms(*simc(plant, loop.dt, closed_loop_time, derivative)) - ms

    knobs = np.geomspace(300, 0.7, 30) - 1
    past = next((n for n, knob in enumerate(knobs) if excess(knob) > 0), None)
    knob = knobs[-1] if past is None else optimize.brentq(excess, knobs[past], knobs[past - 1]) if past else knobs[0]
    return loop.load_iae(*simc(plant, loop.dt, knob, derivative))


def judged(plant, result):
    """Whether the loop is stable, its Ms, and its load IAE over that of SIMC's PI and PID at the same Ms."""
    loop, gains = Loop(plant, result.settings.dt), [result.controller.genes[name] for name in ("kp", "ki", "kd", "tf")]
    ms, iae = loop.ms(*gains), loop.load_iae(*gains)
    return loop.is_stable(*gains), ms, *(iae / simc_iae(plant, loop, ms, derivative) for derivative in (False, True))


def tuned(seed):
    """Whether the controller is feasible, and how it is judged; or None for a log that is refused."""
    plant, log = random_test(FIRST_SEED + seed)
    try:
        result = ec.tune(**log, threads=1)
    except ec.InputError:
        return None
    return result.feasible, *judged(plant, result)


def quality(quick):
    def deciles(ratios):
        return "median {:.2f} (10% to 90%: {:.2f} to {:.2f})".format(*np.quantile(ratios, [0.5, 0.1, 0.9]))

    outcomes = on_all_cores(tuned, [(seed,) for seed in seeds(quick, 200)])
    feasible, stable, ms, to_pi, to_pid = np.transpose([outcome for outcome in outcomes if outcome])
    rows = [
        ["Returned", count(outcomes)],
        ["Feasible", count(feasible)],
        ["Stable on the true plant", count(stable)],
        ["True Ms of at most 2", count(ms <= 2)],
        ["True Ms: median (largest)", typical(ms, ".2f")],
        ["Load IAE over SIMC PI's", deciles(to_pi)],
        ["Load IAE over SIMC PID's", deciles(to_pid)],
    ]
    return Table("tune-quality", ["Controllers", "Result"], rows)


def timing(rows, repeats):
    """The whole process without the report and with it, on a step test of two lags."""
    times = np.linspace(0, 600, rows)
    age = np.maximum(times - 38, 0)
    rise = 1 - (90 * np.exp(-age / 90) - 25 * np.exp(-age / 25)) / 65
    outputs = 52 + 60 * rise + np.random.default_rng(0).normal(0, 0.2, rows)
    with tempfile.TemporaryDirectory() as folder:
        table = np.column_stack([times, np.where(times < 30, 20, 60), outputs])
        np.savetxt(Path(folder, "log.csv"), table, "%.4f,%d,%.2f", header="time,heater,temperature", comments="")
        for options in (["--no-report"], []):
            yield f"{np.median([evocontrol('tune', 'log.csv', *options, cwd=folder)[1] for _ in range(repeats)]):.1f}"


def tables(quick):
    sizes = {1000: 1} if quick else {1000: 3, 1_000_000: 1}
    rows = [[rows, *timing(rows, repeats)] for rows, repeats in sizes.items()]
    yield Table("tune-time", ["Rows", "Seconds without the report", "With it"], rows)
    yield quality(quick)
