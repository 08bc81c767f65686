"""What a gradient costs beside its episodes, in time and in memory.

python -m benchmarks.gradient.price RACE STEPS
"""

import dataclasses
import resource
import sys
from functools import partial

import numpy as np

import evocontrol as ec
from benchmarks.gradient.ours import stated
from benchmarks.gradient.plants import RACES
from benchmarks.table import ROOT, Table
from benchmarks.timing import cpu_seconds, python

EPISODES, LONG = 1024, 100_000
NUDGE = 1e-5


def trained(race):
    """The problem, the family, and genes that hold the plant."""
    problem, family = stated(race)
    controller = ec.evolve(problem, family, generations=3, threads=1).controller
    return problem, family.like(controller), controller


def disagreement(problem, family, genes):
    """With central differences in float64 along a few random directions, as a share of the largest derivative."""
    ways, options = np.random.default_rng(0).normal(size=(8, len(genes))), {"precision": "float64", "threads": 1}
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    up, down = (ec.evaluate(problem, family, genes + by * ways, 16, **options).cost.mean(1) for by in (NUDGE, -NUDGE))
    exact = ways @ ec.gradient(problem, family, genes[None], 16, **options).gradient[0]
    return np.abs((up - down) / (2 * NUDGE) - exact).max() / np.abs(exact).max()


def table(quick):
    rows = []
    for name, race in list(RACES.items())[: 1 if quick else None]:
        problem, family, controller = trained(race)
        genes = np.array([*controller.genes.values()])
        calls = [
            partial(each, problem, family, genes[None], EPISODES, threads=1) for each in (ec.evaluate, ec.gradient)
        ]
        alone, both = np.min([[cpu_seconds(call) for call in calls] for _ in range(2 if quick else 20)], axis=0)
        megabytes = int(python("-m", __name__, name, 1000 if quick else LONG, cwd=ROOT)[0])
        times = f"{1e3 * alone:.1f}", f"{1e3 * both:.1f}", f"{both / alone:.1f}"
        rows.append([name, len(genes), *times, f"{disagreement(problem, family, genes):.0e}", megabytes])
    columns = ["Plant", "Genes", "`evaluate`, ms", "`gradient`, ms", "Ratio", "Off central differences", "Long, MB"]
    note = (
        f"Times are for {EPISODES:,} episodes, and differences are in float64. The last column is the peak memory "
        f"of a process that trains the law and differentiates 16 episodes of {LONG:,} steps."
    )
    return Table("gradient-price", columns, rows, note)


if __name__ == "__main__":
    race = RACES[sys.argv[1]]
    _, family, controller = trained(race)
    found = ec.gradient(stated(dataclasses.replace(race, steps=int(sys.argv[2])))[0], family, controller, 16, threads=1)
    assert np.isfinite(found.gradient).all() and found.steps.min() == int(sys.argv[2])
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10))
