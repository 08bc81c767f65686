"""A fourth ten kinds of rig. They are only measured: nothing in `tune` may be changed for what they show."""

import math

import numpy as np

from benchmarks.rigs.known import STAIRS, root
from benchmarks.rigs.rig import Rig, pi


def rigs(rng):
    def near(value):
        return value * rng.uniform(0.8, 1.25)

    lamp, coil, vessel, saturation, knee, swing, probe, dryer = map(near, (6, 0.04, 30, 45, 40, 6, 25, 60))
    echo, creep, phase = near(0.35), near(0.3), rng.uniform(0, 2 * math.pi)
    gusts = np.convolve(rng.normal(0, 0.25, 5000), 0.9 ** np.arange(60))
    is_lost = rng.random(5000) < 0.02

    def filament(x, u):
        """The power goes with the square of the voltage."""
        return [(x[1] - x[0]) / 2, (u**2 / 100 - x[1]) / lamp]

    def magnet(x, u):
        """The iron saturates, so the inductance falls as the current rises."""
        return [(u - x[0]) / (coil * (0.35 + 1 / (1 + (x[0] / saturation) ** 2)))]

    def receiver(x, u):
        """A gas vessel that is filled from 8 bar, and vents through an orifice."""
        return [(x[1] / 100 * root(8 - x[0]) - 0.7 * root(x[0])) * 4 / vessel, (u - x[1]) / 1.5]

    def aerator(x, u):
        return [(x[1] - x[0]) / probe, (u / knee * (9 - x[1]) - 1.5 * x[1]) / 120]

    def gimbal(x, u):
        """A fan holds an arm up against gravity."""
        return [x[1], swing**2 * (x[2] / 110 - math.sin(x[0])) - 0.35 * swing * x[1], (u - x[2]) / 0.15]

    def web(x, u):
        """More heat leaves less moisture."""
        return [(x[1] - x[0]) / 15, (30 * math.exp(-u / dryer) - x[1]) / 25]

    def stack(x, u):
        """A piezo stack moves at once, and then creeps on."""
        return [(u - x[0]) / 0.004, (u - x[1]) / 0.04, (u - x[2]) / 0.25]

    def duct(x, u):
        return [(x[1] - x[0]) / 2.5, (0.4 * u - x[1]) / 4]

    def pasteuriser(x, u):
        """The product preheats its own feed."""
        return [(x[1] - x[0]) / 8, (0.6 * u + echo * x[2] - x[1]) / 20, (x[0] - x[2]) / 45]

    def cold_room(x, u):
        return [(x[1] - x[0]) / 150, (-0.25 * u - x[1]) / 40]

    return {
        "lamp driven by its voltage": Rig(filament, 2, 8, 0.2, near(0.6), STAIRS, 0.2),
        "magnet that saturates": Rig(magnet, 1, 0.05, 0.001, 0.002, STAIRS, 0.3),
        "gas receiver": Rig(receiver, 2, 30, 0.5, near(1.5), STAIRS, 0.015),
        "dissolved oxygen, with lost readings": Rig(
            aerator, 2, 80, 2, near(10), STAIRS, 0.02, spoil=lambda t, y: np.where(is_lost[: len(t)], np.nan, y)
        ),
        "arm held up by a fan": Rig(gimbal, 3, 1.0, 0.02, 0.04, (20, 45, 70, 35), 0.003, 5),
        "dryer with a long dead time": Rig(web, 2, 70, 1, near(55), (30, 60, 80, 45), 0.1, 5),
        "piezo stack that creeps": Rig(
            stack, 3, 0.2, 0.001, 0.002, (30, 70, 40), 0.05, read=lambda x: x[0] + creep * (x[1] + x[2]) / 2
        ),
        "one step in a gusty duct": Rig(
            duct, 2, 7, 0.1, near(1), (35, 65), 0.1, 8, load=lambda t: gusts[int(t / 0.1)]
        ),
        "pasteuriser, logged from mid-step": Rig(pasteuriser, 3, 70, 1, near(12), (20, 70, 40, 60), 0.1, skipped=0.12),
        "cold room under PI, with a cycling load": Rig(
            cold_room, 2, 200, 4, near(15), (40, 65, 30, 50), 0.03, feedback=pi(-5, -0.03),
            load=lambda t: 5 * math.sin(t / 140 + phase),
        ),
    }  # fmt: skip
