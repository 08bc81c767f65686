"""A third ten kinds of rig, written once the second had been run."""

import math

import numpy as np

from benchmarks.rigs.known import STAIRS, root
from benchmarks.rigs.rig import Rig, pi


def rigs(rng):
    def near(value):
        return value * rng.uniform(0.8, 1.25)

    cone, heat, most_torque, pump, beta, spring, chiller, spare = map(near, (30, 0.3, 70, 3, 3900, 150, 2.5, 6))
    wall, reaction, phase = near(200), near(0.03), rng.uniform(0, 2 * math.pi)
    wander = np.convolve(rng.normal(0, 0.04, 5000), 0.97 ** np.arange(200))

    def funnel(x, u):
        return [(u / 50 - root(x[0])) / (cone * (0.15 + x[0] ** 2 / 3))]

    def reactor(x, u):
        """The reaction gives more heat as it warms, but never enough to run away."""
        return [(x[1] - x[0] + 40 * heat * math.tanh((x[0] - 60) / 25)) / 60, (u - x[1]) / 15]

    def drive(x, u):
        torque = min(max(3 * (u - x[0]), -most_torque), most_torque)
        return [(x[1] - 6 * math.tanh(x[0]) - 0.1 * x[0]) / 1.5, (torque - x[1]) / 0.04]

    def orifice(x, u):
        return [(x[1] - x[0]) / 0.8, (u - x[1]) / pump]

    def plate(x, u):
        return [(x[1] - x[0]) / 9, (0.7 * u - x[1]) / 70]

    def belt(x, u):
        """The motor's speed, the belt's stretch, and the load's speed."""
        pull = spring * x[1] + 0.6 * (x[0] - x[2])
        return [(u - x[0] - pull) / 0.2, x[0] - x[2], (pull - 0.2 * x[2]) / 0.5]

    def split_range(x, u):
        return [(x[1] - x[0]) / 10, ((u - 50) * (1 if u > 50 else chiller) / 2 - x[1]) / 50]

    def damper(x, u):
        return [(0.5 * x[1] - x[0]) / 12, (min(u, 72 + spare) - x[1]) / 3]

    def kiln(x, u):
        return [(x[1] - x[0]) / 20, (2 * u + x[2] - 2 * x[1]) / 60, (x[1] - x[2]) / wall]

    def side_reaction(x, u):
        """Van de Vusse's reactor: more feed first dilutes the product, and then makes more of it."""
        flow, made = u / 5000, reaction / 2 * x[1]
        return [made - (reaction + flow) * x[0], flow * (10 - x[1]) - made - x[1] ** 2 / 400]

    def counts(x):
        return 1023 / (1 + math.exp(beta * (1 / 298 - 1 / (293 + x[0]))))

    return {
        "conical tank": Rig(funnel, 1, 110, 2, near(5), (30, 50, 80, 60, 35, 70), 0.004, 5),
        "reactor that heats itself": Rig(reactor, 2, 120, 2, near(8), STAIRS, 0.2),
        "drive with a current limit": Rig(drive, 2, 0.7, 0.01, 0.02, (20, 80, 35, 50, 30), 0.2, 5),
        "orifice meter, with hum": Rig(
            orifice, 2, 4, 0.1, near(0.5), STAIRS, 0.3, read=lambda x: x[0] ** 2 / 100,
            spoil=lambda t, y: y + 0.6 * np.sin(11 * t + phase),
        ),
        "thermistor, logged in slow updates": Rig(
            plate, 2, 80, 1, near(4), STAIRS, 0.5, read=counts,
            spoil=lambda t, y: np.round(y)[np.arange(len(y)) // 4 * 4],
        ),
        "belt drive, read at the motor": Rig(belt, 3, 0.7, 0.005, 0.01, (30, 60, 40), 0.1, 5),
        "split range": Rig(split_range, 2, 60, 1, near(5), (20, 40, 60, 85, 45, 70), 0.1),
        "damper that is open early": Rig(damper, 2, 15, 0.5, near(2), STAIRS, 0.15, 5),
        "kiln under a swinging PI": Rig(
            kiln, 3, 400, 4, near(12), (30, 45, 35), 0.2, 2, feedback=pi(1.6, 0.03),
            load=lambda t: 4 * wander[int(t / 4)],
        ),
        "side reaction, and a wandering analyser": Rig(
            side_reaction, 2, 70, 1, near(6), (15, 30, 45, 25), 0.004, 5,
            spoil=lambda t, y: y + 0.03 * wander[: len(t)],
        ),
    }  # fmt: skip
