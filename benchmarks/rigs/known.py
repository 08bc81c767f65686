"""The rigs that `tune` was developed on."""

import math

import numpy as np

from benchmarks.rigs.rig import Rig, pi

STAIRS = (20, 45, 90, 60, 30, 75)


def root(value):
    return math.copysign(abs(value) ** 0.5, value)


def rigs(rng):
    def near(value):
        return value * rng.uniform(0.8, 1.25)

    lag, top = near(80), rng.uniform(20, 28)
    quick, mode, drift, bend, drag = map(near, (0.05, 20, 0.02, 25, 4e-4))

    def heater(x, u):
        return [(0.8 * u - x[0]) / lag]

    def two_parts(x, u):
        return [(u - x[0]) / lag, (u - x[1]) / 2]

    def shaft(x, u):
        return [x[1], mode**2 * (x[2] - x[0]) - 0.8 * x[1], (u - x[2]) / 0.5]

    def radiator(x, u):
        return [(x[1] - x[0]) / 12, (6 * u - x[1] - 4e-9 * ((x[1] + 293) ** 4 - 293**4)) / (3 * lag)]

    def fan(x, u):
        return [(14 * max(u - 12, 0) - 0.5 * x[0] - 3 * drag * x[0] * abs(x[0])) / 0.4]

    def tanks(x, u):
        return [(abs(x[1]) ** 0.5 - 1.1 * root(x[0])) / 12, (u / 30 - root(x[1])) / 12]

    def valve(x, u):
        return [(100 * bend ** (u / 100 - 1) - x[0]) / 8]

    def drum(x, u):
        return [(u - x[0]) / 30, (u - x[1]) / 6]

    step = (30, 70)
    return {
        "sensor that tops out": Rig(
            heater, 1, lag, 1, near(12), step, 0.1, 7, spoil=lambda t, y: np.minimum(y, 24 + top)
        ),
        "quick and slow parts": Rig(
            two_parts, 2, lag, 1, near(3), step, 0.1, 7, read=lambda x: (1 - quick) * x[0] + quick * x[1]
        ),
        "shaft mode": Rig(shaft, 3, 0.8, 0.01, 0.01, step, 0.1, 5),
        "drifting ambient": Rig(heater, 1, lag, 1, near(12), step, 0.1, 7, spoil=lambda t, y: y - drift * t),
        "radiating heater": Rig(radiator, 2, 1.6 * lag, 2, near(4), STAIRS, 0.3),
        "fan with drag and dead band": Rig(fan, 1, 0.4, 0.01, 0.02, STAIRS, 3),
        "two tanks": Rig(tanks, 2, 110, 2, near(2), STAIRS, 0.02),
        "equal-percentage valve": Rig(valve, 1, 8, 0.25, near(3), STAIRS, 0.3, 5),
        "inverse response": Rig(
            drum, 2, 30, 0.5, near(1), (30, 70, 30), 0.2, 6, read=lambda x: 1.6 * x[0] - 0.6 * x[1]
        ),
        "closed loop, with loads": Rig(
            heater, 1, lag, 1, near(10), (50, 50, 60, 60, 42, 42), 0.1,
            load=lambda t: -8.0 * (500 < t < 1150), feedback=pi(3, 0.04),
        ),
    }  # fmt: skip
