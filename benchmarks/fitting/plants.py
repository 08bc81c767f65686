"""Nonlinear plants with known params, and logs of them. The logs are simulated here, without evocontrol."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

import evocontrol as ec

SUBSTEPS = 8
NOISES = "white", "coloured", "outliers", "loads"


@dataclass(frozen=True)
class Case:
    """The truth is drawn near `typical`, and each prior reaches five times as far either way."""

    equations: Callable
    typical: dict
    start: dict  # of the logged test; a pair is the prior of a start that the fit is not told
    sensors: dict  # each one's noise
    limit: tuple
    dt: float
    rows: int
    test: tuple  # the middle of the inputs of an open-loop test, their reach, and the rows for which each is held
    setpoints: tuple  # for a closed-loop test and for the control problem: the start, and the size of a step
    gains: tuple  # kp, ki and kd of the controller that ran during a closed-loop test
    held: float  # about the input that holds the start
    settling: float  # a spec that a good controller can meet
    delay: float = 0.0  # typical, if there is one to fit
    is_unstable: bool = False

    def plant(self, params, delay, states):
        actuator = ec.Actuator(limit=self.limit, delay=delay, start=self.held)
        sensors = {name: ec.Sensor(noise=noise) for name, noise in self.sensors.items()}
        return ec.Plant(self.equations, states=states, inputs={"u": actuator}, sensors=sensors, params=params)

    def prior(self):
        params = {name: ec.LogUniform(value / 5, value * 5) for name, value in self.typical.items()}
        states = {name: ec.Uniform(*value) if isinstance(value, tuple) else value for name, value in self.start.items()}
        return self.plant(params, ec.Uniform(0, 4 * self.delay) if self.delay else 0.0, states)

    @property
    def middle_start(self):
        return {name: float(np.mean(value)) for name, value in self.start.items()}

    def truth(self, rng):
        params = {name: value * rng.uniform(0.8, 1.25) for name, value in self.typical.items()}
        h = self.dt / SUBSTEPS
        return params, h * round(self.delay * rng.uniform(0.6, 1.5) / h)

    def log(self, params, delay, closed_loop, noise, rng):
        p, h, (middle, reach, hold) = SimpleNamespace(**params), self.dt / SUBSTEPS, self.test
        names, (kp, ki, kd), (level, step) = list(self.start), self.gains, self.setpoints
        x = np.array([np.mean(v) + 0.2 * np.ptp(v) * rng.uniform(-1, 1) for v in self.start.values()])
        line, integral, load, colour, last = deque([self.held] * round(delay / h)), self.held, 0.0, 0.0, None
        wanted, sizes, rows = rng.uniform(-1, 1, self.rows // hold + 1), np.array(list(self.sensors.values())), []

        def rates(state, u):
            return np.array(self.equations(0, SimpleNamespace(**dict(zip(names, state, strict=True))), u, p))

        for row in range(self.rows):
            colour = 0.9 * colour + rng.normal(size=len(sizes)) if noise == "coloured" else rng.normal(size=len(sizes))
            y = x[[names.index(name) for name in self.sensors]] + sizes * colour
            if closed_loop:
                error = level + step * wanted[row // hold] - y[0]
                integral, last = integral + ki * self.dt * error, y[0] if last is None else last
                command, last = kp * error + integral - kd * (y[0] - last) / self.dt, y[0]
            else:
                command = middle + reach * wanted[row // hold]
            command = min(max(command, self.limit[0]), self.limit[1])
            if noise == "outliers":  # in the log, and not in what the controller read
                y = y + sizes * rng.normal(0, 30, len(sizes)) * (rng.random(len(sizes)) < 0.03)
            rows.append((row * self.dt, command, *y))
            load = 0.8 * load + rng.normal(0, 0.03 * reach) * (noise == "loads")
            for _ in range(SUBSTEPS):
                line.append(command)
                u = SimpleNamespace(u=line.popleft() + load)
                a = rates(x, u)
                b = rates(x + h / 2 * a, u)
                c = rates(x + h / 2 * b, u)
                x = x + h / 6 * (a + 2 * b + 2 * c + rates(x + h * c, u))
        return dict(zip(["time", "u", *self.sensors], np.array(rows).T, strict=True))


def pendulum(t, x, u, p):
    return [x.rate, p.drive * u.u - p.gravity * math.sin(x.angle) - p.damping * x.rate]


def inverted_pendulum(t, x, u, p):
    return [x.rate, p.drive * u.u + p.gravity * math.sin(x.angle) - p.damping * x.rate]


def tanks(t, x, u, p):
    between = p.upper_outlet * math.sqrt(max(x.upper, 0))
    return [between - p.lower_outlet * math.sqrt(max(x.lower, 0)), p.pump * u.u - between]


def furnace(t, x, u, p):
    loss = p.cooling * (x.wall - 20) + p.radiation * 1e-10 * ((x.wall + 273) ** 4 - 293**4)
    return [(x.wall - x.probe) / p.probe_lag, p.heating * u.u - loss]


def cart(t, x, u, p):
    return [x.speed, p.drive * u.u - p.viscous * x.speed - p.drag * x.speed * abs(x.speed)]


def levitation(t, x, u, p):
    return [x.speed, 9.81 - p.pull * (x.current / x.gap) ** 2, (u.u - x.current) / p.coil_lag]


CASES = {
    "pendulum": Case(
        pendulum, {"drive": 8, "gravity": 12, "damping": 0.8}, {"angle": (-0.5, 0.5), "rate": (-1, 1)},
        {"angle": 0.004}, (-3, 3), 0.02, 700, (0, 0.7, 35), (0, 0.9), (2, 3, 0.4), 0.0, 3.0, delay=0.03,
    ),
    "two tanks": Case(
        tanks, {"pump": 0.05, "upper_outlet": 0.06, "lower_outlet": 0.05}, {"lower": (2, 6), "upper": (1, 4.6)},
        {"lower": 0.02, "upper": 0.04}, (0, 8), 4, 600, (2, 1.2, 40), (4, 1.5), (1, 0.008, 0), 2.0, 600,
    ),
    "furnace": Case(
        furnace, {"heating": 0.1, "cooling": 0.005, "radiation": 0.1, "probe_lag": 15},
        {"probe": 400, "wall": (370, 430)}, {"probe": 0.5},
        (0, 100), 2, 800, (45, 35, 80), (400, 100), (0.6, 0.012, 0), 39.0, 300, delay=6,
    ),
    "cart with drag": Case(
        cart, {"drive": 2, "viscous": 0.8, "drag": 0.5}, {"position": (-1, 1), "speed": (-0.5, 0.5)},
        {"position": 0.005}, (-5, 5), 0.05, 600, (0, 3, 30), (0, 3), (1.5, 0.1, 0.5), 0.0, 8.0, delay=0.08,
    ),
    "inverted pendulum": Case(
        inverted_pendulum, {"drive": 8, "gravity": 12, "damping": 0.8}, {"angle": (-0.2, 0.2), "rate": (-0.5, 0.5)},
        {"angle": 0.001}, (-6, 6), 0.01, 800, (0, 1, 80), (0, 0.4), (6, 5, 1.0), 0.0, 3.0, is_unstable=True,
    ),
    "levitation": Case(
        levitation, {"pull": 9.81, "coil_lag": 0.02}, {"gap": (0.9, 1.1), "speed": (-0.1, 0.1), "current": 1.0},
        {"gap": 0.0005}, (0, 4), 0.01, 800, (1, 0.3, 100), (1, 0.1), (-4, -4, -0.6), 1.0, 3.0, is_unstable=True,
    ),
}  # fmt: skip


def trial(number):
    """The case, its true params and delay, whether the loop was closed, the kind of noise, and the log."""
    rng, case = np.random.default_rng([number, 17]), list(CASES.values())[number % len(CASES)]
    closed_loop = case.is_unstable or bool(number // len(CASES) % 3 == 1)
    noise, (params, delay) = NOISES[number // len(CASES) % len(NOISES)], case.truth(rng)
    return case, params, delay, closed_loop, noise, case.log(params, delay, closed_loop, noise, rng)
