"""A race as a user of evocontrol would state it.

python -m benchmarks.gradient.ours RACE [GENERATIONS]
"""

import json
import math
import sys
import time

import numpy as np

import evocontrol as ec
from benchmarks.gradient.plants import JUDGED, RACES


def stated(race):
    """The problem and the family. The default margin stands where all states are read, though the peer has none."""
    plant = ec.Plant(
        lambda t, x, u, p: race.advance(np, list(x), list(u), p.param),
        discrete=True,
        states={name: ec.Uniform(-size, size) for name, size in race.spreads.items()},
        inputs={f"u{n}": ec.Actuator(limit=1, delay=race.delay * race.dt) for n in range(race.inputs)},
        sensors={name: ec.Sensor(noise=size) for name, size in race.noise.items()} or None,
        params={"param": ec.Uniform(*race.param)},
    )
    problem = ec.Problem(
        plant,
        dt=race.dt,
        duration=race.dt * race.steps,
        minimize=ec.Integral(lambda s: race.rate(list(s.x), list(s.u))),
        require=[ec.PeakSensitivity() <= math.inf] if race.noise else [],
    )
    return problem, ec.MLP(race.hidden, recurrent=race.recurrent)


if __name__ == "__main__":
    problem, family = stated(RACES[sys.argv[1]])
    result = ec.evolve(problem, family, threads=1, generations=int(sys.argv[2]) if sys.argv[2:] else None)
    seconds = time.process_time()
    cost = ec.evaluate(
        problem, family.like(result.controller), result.controller.genes, JUDGED, seed=9, threads=1
    ).cost.mean()
    print(
        json.dumps(
            {"cost": cost, "seconds": seconds, "feasible": result.feasible, "genes": len(result.controller.genes)}
        )
    )
