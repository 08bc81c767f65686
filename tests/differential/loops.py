"""Random closed loops, as plain numbers and functions. Nothing here or in `truth.py` imports evocontrol.

A plant is a slow lag, perhaps followed by another lag or an integrator. It may have a fast drive in front, as a motor
has its current, and a lightly damped mode.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

NONLINEARITIES = {"cubic": lambda v: v**3, "drag": lambda v: v * abs(v), "sine": lambda v: v - np.sin(v)}
FORCINGS = ["none", "step", "pulses", "impact", "square impact", "table", "box", "bell", "wave", "pwm", "chirp"]


class Schedule(NamedTuple):
    """A `Step`, `Pulses` or `Profile` by its arguments, and the same as corners. A time given twice is a jump."""

    kind: str
    arguments: tuple
    times: list
    values: list


class Move(NamedTuple):
    """The change of setpoint that a step response is judged on."""

    size: float
    begins: float
    ends: float


class Gains(NamedTuple):
    kp: float
    ki: float
    kd: float = 0.0
    tf: float = 0.0
    b: float = 1.0


@dataclass(frozen=True)
class Loop:
    seed: int
    dt: float
    steps: int
    points: int  # in a step, for the dense simulation; delays, windows and the edges of pulses fall on them
    lag: float  # the slow time constant, in seconds
    size: float  # of every state
    gain: float  # from the input to the states
    drive_lag: float | None
    back_emf: float
    damping: float | None  # of the ringing mode, if there is one
    ring_share: float  # of its rate in the output; with 0, the mode is in series instead
    outer_rate: float | None  # of a second lag, as a share of the first's; 0 for an integrator
    nonlinearity: str | None
    params: dict  # strength, frequency (of the mode), when (of a pulse), pace (of a wave), and the two delays
    varied: dict  # at most one of them, with the values that it takes
    forcing: str
    load: Schedule | None
    force: Callable | None  # of t and the params
    setpoint: Schedule | float
    move: Move
    limit: float | None
    rate: float | None
    every: int  # the law's integral acts on every so many steps
    holds: bool  # whether the whole command is held in between; if not, the proportional part acts on each step
    gains: Gains | None = None

    @property
    def duration(self):
        return self.dt * self.steps

    @property
    def states(self):
        optional = {"drive": self.drive_lag, "ring": self.damping, "ring_rate": self.damping, "outer": self.outer_rate}
        return ["slow", *(name for name, setting in optional.items() if setting is not None)]

    @property
    def scenarios(self):
        changes = [{name: value} for name, values in self.varied.items() for value in values] or [{}]
        return [SimpleNamespace(**self.params | change) for change in changes]

    @property
    def traits(self):
        delays = np.array([[p.input_delay, p.sensor_delay] for p in self.scenarios]) / self.dt
        is_fractional = not np.allclose(delays, delays.round())
        has = {
            "Stiff": self.drive_lag is not None and self.dt > 3 * self.drive_lag,
            "Ringing": self.damping is not None,
            "Nonlinear": self.nonlinearity is not None,
            "Delayed by whole steps": delays.any() and not is_fractional,
            "Delayed by a fraction of a step": is_fractional,
            "Forced by a schedule": self.load is not None,
            "Forced by a function of `t`": self.force is not None,
            "Coarse `dt`, over a tenth of the lag": self.dt > self.lag / 10,
            "With a limit or a rate limit": self.limit is not None,
            "With a setpoint that moves": isinstance(self.setpoint, Schedule),
            "With a drawn param or delay": bool(self.varied),
            "Acting on every nth step": self.every > 1,
        }
        return {name: bool(value) for name, value in has.items()}

    def linear_rates(self, x, command, load, p):
        """The derivatives by name. A `load` of 1 is as strong as an input that holds `slow` at its usual size."""
        rates, push = {}, self.gain * command
        if self.drive_lag is not None:
            rates["drive"], push = (push - x.drive - self.back_emf * x.slow) / self.drive_lag, x.drive
        if self.damping is not None:
            rates["ring"] = p.frequency * x.ring_rate
            rates["ring_rate"] = p.frequency * (push + self.size * load - x.ring - 2 * self.damping * x.ring_rate)
            push = push if self.ring_share else x.ring
        rates["slow"] = (p.strength * push + self.size * load - x.slow) / self.lag
        if self.outer_rate is not None:
            rates["outer"] = (x.slow - x.outer) * self.outer_rate / self.lag if self.outer_rate else x.slow / self.lag
        return rates

    def nonlinear_rate(self, slow):
        """What is added to the derivative of `slow`."""
        return -0.3 * self.size * NONLINEARITIES[self.nonlinearity](slow / self.size) / self.lag

    def output(self, x):
        main = x.slow if self.outer_rate is None else x.outer
        return main + self.ring_share * x.ring_rate if self.ring_share else main


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def pick(rng, options):
    return options[rng.integers(len(options))]


def draw_loop(seed):
    """A loop that has no gains yet."""
    rng = np.random.default_rng([seed, 0])
    lag, size = log_uniform(rng, 1e-3, 1e2), log_uniform(rng, 1e-2, 1e3)
    dt = lag * log_uniform(rng, 0.02, 0.7)
    every = pick(rng, [2, 3, 5, 10]) if seed % 7 == 6 else 1
    forcing = FORCINGS[seed % len(FORCINGS)]
    most_steps = (
        max(50, 100 // every) if forcing == "pwm" else 400
    )  # each of its many edges takes hundreds of integration steps
    steps = int(np.clip(rng.uniform(12, 25) * lag / dt, 50, most_steps)) * every
    dt /= every
    has_drive, rings = rng.random() < 0.6, rng.random() < 0.5
    gain = pick(rng, [1, 1, -1]) * log_uniform(rng, 0.1, 100)
    drive_lag = dt / log_uniform(rng, 0.3, pick(rng, [100, 1e5])) if has_drive else None
    back_emf = pick(rng, [0.0, rng.uniform(0.5, 4)]) * has_drive
    # A mode that turns a whole number of times in a step looks like rest at the samples.
    frequency = pick(rng, [log_uniform(rng, 0.5, 40), log_uniform(rng, 0.5, 40), 2 * np.pi * rng.integers(1, 5)]) / dt
    pace = pick(rng, [log_uniform(rng, 0.1, 60), 2 * np.pi * pick(rng, [1, 2, 4, 8])]) / dt

    def delay(chance):
        return dt * (rng.integers(4) + pick(rng, [0, rng.integers(1, 100) / 100])) * (rng.random() < chance)

    def when():
        return dt * round(rng.uniform(0.45, 0.7) * steps, 2)

    params = {"strength": 1.0, "frequency": frequency, "pace": pace, "when": when()}
    params |= {"input_delay": delay(0.5), "sensor_delay": delay(0.25)}
    forcing = forcing if rng.random() < 0.8 else "none"
    spreads = {"strength": [0.8, 1.0, 1.25], "input_delay": [params["input_delay"], delay(1), delay(1)]}
    spreads |= {"frequency": [frequency * share for share in (0.7, 1, 1.4)]} if rings else {}
    spreads |= {"when": [when() for _ in range(3)]} if forcing in ("box", "bell") else {}
    spreads |= {"pace": [pace * share for share in (0.6, 1, 1.3)]} if forcing == "wave" else {}
    varied = dict([pick(rng, list(spreads.items()))]) if rng.random() < 0.25 else {}
    load, force = _forcing(rng, forcing, dt, steps, lag)
    setpoint, move = _setpoint(rng, size, dt, steps)
    limit = (1.6 + back_emf) * size / abs(gain) * rng.uniform(1.4, 2.5) if rng.random() < 0.5 else None
    is_quick = rings or has_drive or forcing not in ("none", "step")
    return Loop(
        seed=seed, dt=dt, steps=steps, points=1000 if is_quick else 200, lag=lag, size=size, gain=gain,
        drive_lag=drive_lag, back_emf=back_emf, damping=log_uniform(rng, 0.01, 0.4) if rings else None,
        ring_share=pick(rng, [0.0, log_uniform(rng, 0.01, 0.3)]) * rings,
        outer_rate=pick(rng, [None, None, 0.0, rng.uniform(1.5, 6)]),
        nonlinearity=pick(rng, list(NONLINEARITIES)) if rng.random() < 0.35 else None, params=params, varied=varied,
        forcing=forcing, load=load, force=force, setpoint=setpoint, move=move, limit=limit,
        rate=limit / (lag * rng.uniform(0.3, 2)) if limit and rng.random() < 0.3 else None, every=every,
        holds=every > 1 and seed % 3 > 0,
    )  # fmt: skip


def with_gains(loop, gains):
    return replace(loop, gains=gains)


def _profile(times, values):
    return Schedule("Profile", (list(times), list(values)), list(times), list(values))


def _step(size, at, start=0.0):
    return Schedule("Step", (size, at, start), [at, at], [start, start + size])


def _forcing(rng, kind, dt, steps, lag):
    """The load as a schedule, and as a function of time and the params. One of them at most is given."""
    height, sample = rng.uniform(0.1, 0.5) * pick(rng, [1, -1]), dt * round(rng.uniform(0.45, 0.7) * steps)
    width = dt * round(log_uniform(rng, 0.04, 2.5), 2)
    blow = height * min(lag / width, 20)  # a short pulse must be strong to matter
    start = sample + dt * rng.integers(100) / 100
    if kind == "step":
        return _step(height, sample), None
    if kind == "pulses":
        period, length = dt * (steps // 3 + 1), dt * rng.integers(1, 4)
        times = [n * period + offset for n in (1, 2) for offset in (0, 0, length, length)]
        return Schedule("Pulses", (height, period, length), times, [0, height, height, 0] * 2), None
    if kind == "impact":
        return _profile([start, start + width / 2, start + width], [0, 2 * blow, 0]), None
    if kind == "square impact":
        return _profile([start, start, start + width, start + width], [0, blow, blow, 0]), None
    if kind == "table":
        times = np.arange(0.4 * steps, 0.8 * steps, log_uniform(rng, 0.2, 5)) * dt
        return _profile(times, np.r_[0, height * rng.normal(size=len(times) - 2), 0]), None
    period, duty = dt * pick(rng, [0.1, 0.25, 0.5, 1, 1.3, 4]), rng.integers(2, 9) / 10
    forces = {
        "box": lambda t, p: blow * (abs(t - p.when - width / 2) < width / 2),
        "bell": lambda t, p: blow * np.exp(-(((t - p.when) / (width / 2)) ** 2)),
        "wave": lambda t, p: height * np.sin(p.pace * t + 1),
        "pwm": lambda t, p: height * (t % period < duty * period),
        "chirp": lambda t, p: height * np.sin(p.pace * t * t / (2 * steps * dt)),
    }
    return None, forces.get(kind)


def _setpoint(rng, size, dt, steps):
    """Jumps come at samples, as only there can a controller see them. The corners of ramps come at any time."""
    size, at = size * pick(rng, [1, 1, -1]), dt * round(rng.uniform(0.03, 0.15) * steps)
    later, end = at + dt * round(rng.uniform(0.1, 0.2) * steps), dt * steps
    foot, top = at + dt * rng.integers(100) / 100, later + dt * rng.integers(100) / 100
    return pick(
        rng,
        [
            (size, Move(size, 0, 0)),
            (size, Move(size, 0, 0)),
            (_step(size, at), Move(size, at, at)),
            (_step(0.6 * size, later, 0.4 * size), Move(0.6 * size, later, later)),
            (_profile([foot, top], [0, size]), Move(size, foot, top)),
            (_profile([at, at, later, later], [0, size, size, 0.5 * size]), Move(-0.5 * size, later, later)),
            (_profile([at, at, later, 0.8 * end], [0, size, size, 1.01 * size]), Move(size, at, at)),  # it creeps
        ],
    )
