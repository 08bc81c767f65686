"""A second ten kinds of rig. Set aside while `tune`'s models were built, but faults that they showed were mended."""

import math

import numpy as np

from benchmarks.rigs.known import STAIRS
from benchmarks.rigs.rig import Rig, thermostat


def rigs(rng):
    def near(value):
        return value * rng.uniform(0.8, 1.25)

    width, cooling, stroke, volume, returned, washout, play, period = map(near, (16, 2.5, 1.2, 150, 0.55, 2.2, 1, 170))
    room, rod, slosh, phase = near(300), near(40), near(3), rng.uniform(0, 2 * math.pi)
    bits, spikes = rng.choice([35.0, 65.0], 400), rng.normal(0, 6, 5000) * (rng.random(5000) < 0.02)

    def mixer(x, u):
        return [(x[1] - x[0]) / 5, (u - x[1]) / 40]

    def block(x, u):
        gap = 1.4 * u - x[1]
        return [(x[1] - x[0]) / 6, gap / (45 if gap > 0 else 45 * cooling)]

    def motorised_valve(x, u):
        return [(0.6 * x[1] - x[0]) / 25, min(max((u - x[1]) / 2, -stroke), stroke)]

    def exchanger(x, u):
        """More flow means less heating, and less time in each of four cells."""
        flow = 10 + u
        return [(flow * (inflow - own) + 400) * 4 / (10 * volume) for own, inflow in zip(x, [*x[1:], 0], strict=True)]

    def recycle(x, u):
        return [(u + returned * x[2] - x[0]) / 15, (x[0] - x[1]) / 30, (x[1] - x[2]) / 30]

    def header(x, u):
        return [(x[1] - x[0]) / 3, (washout * u - (washout - 1) * x[2] - x[1]) / 8, (u - x[2]) / 50]

    def worn_valve(x, u):
        gap = u - x[1]
        return [(1.3 * x[1] - x[0]) / 20, gap - min(max(gap, -play / 2), play / 2)]

    def house(x, u):
        return [(x[1] - x[0]) / room, (0.3 * u - x[1]) / 60]

    def conducting_rod(x, u):
        ends = [x[0], *x, 0.9 * u]
        return [(ends[n] - 2 * ends[n + 1] + ends[n + 2]) * 12 / rod for n in range(5)]

    def pipe(x, u):
        return [(x[1] - x[0]) / 1.2, x[2], slosh**2 * (-2 * u - x[1]) - 0.3 * slosh * x[2]]

    return {
        "titration curve": Rig(
            mixer, 2, 45, 1, near(6), STAIRS, 0.02, read=lambda x: 7 + 1.5 * math.asinh((x[0] - 55) / (width / 2))
        ),
        "heats quicker than it cools": Rig(block, 2, 100, 1, near(5), (30, 70, 40, 60), 0.15, 5),
        "valve with a slow motor": Rig(motorised_valve, 2, 35, 0.5, near(3), (25, 75, 35, 50), 0.1, 5),
        "lag that follows the flow": Rig(exchanger, 4, 30, 0.5, near(2), STAIRS, 0.08),
        "recycle and a long pipe": Rig(recycle, 3, 110, 2, near(40), (30, 70), 0.4, 8),
        "overshoot, and a periodic load": Rig(
            header, 3, 50, 0.5, near(2), (40, 60, 40), 0.15, 5,
            load=lambda t: 1.5 * math.sin(2 * math.pi * t / period + phase),
        ),
        "backlash, and a coarse sensor": Rig(
            worn_valve, 2, 20, 0.5, near(4), (30, 50, 70, 55, 40, 60), 0.1, 5, spoil=lambda t, y: np.round(y)
        ),
        "logged under a thermostat": Rig(
            house, 2, 1.2 * room, 5, near(20), (20, 40, 80, 55), 0.03, feedback=thermostat(0, 100, 0.5)
        ),
        "slow waves only, with spikes": Rig(
            conducting_rod, 5, 1.3 * rod, 0.5, near(2), (20, 80, 20, 80), 0.15,
            signal=lambda t: 50 - 20 * math.cos(t / 45) - 10 * math.cos(t / 19),
            spoil=lambda t, y: y + spikes[: len(t)],
        ),
        "ringing, logged from mid-test": Rig(
            pipe, 3, 2.5, 0.05, near(0.2), (35, 65, 35, 65, 35, 65), 0.5,
            signal=lambda t: bits[int(t / 0.6)], skipped=0.2,
        ),
    }  # fmt: skip
