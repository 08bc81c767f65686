"""The five example plants, with default settings."""

import evocontrol as ec
from benchmarks.runs import budget, by_seed, example, seeds
from benchmarks.table import Table, count, typical
from benchmarks.timing import timed

NAMES = ["buck_converter", "aircraft", "reactor", "four_tanks", "kiln"]


def tables(quick):
    def evolved(name, seed):
        given = example(name)
        result, seconds = timed(ec.evolve, given["problem"], given["family"], seed=seed, threads=1, **budget(quick))
        return result.feasible, result.cost, seconds

    rows = []
    for name, runs in by_seed(evolved, NAMES, seeds(quick)).items():
        feasible, costs, seconds = zip(*runs, strict=True)
        rows.append([f"`{name}`", count(feasible), typical(costs, ".4g"), typical(seconds)])
    yield Table("examples", ["Example", "Feasible", "Cost", "Seconds on one core"], rows)
