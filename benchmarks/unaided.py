"""The built-in problems as they ship, beside the same problems with no features, family, ranges or search named."""

import statistics
import time

import evocontrol as ec
from benchmarks.runs import budget, by_seed, seeds
from benchmarks.table import Table, count, typical

NAMES = ["arm", "cartpole-pushed", "double-pole", "double-pole-no-velocity"]
NAMES += ["servo", "process", "swing-up", "furuta", "two-mass-spring"]
CAP = 60  # CPU seconds, after which a search is told to stop


def unaided(problem):
    return problem.replace(features=None, trials=[unaided(trial) for trial in problem.trials])


def cells(runs):
    feasible, costs, seconds, families = zip(*runs, strict=True)
    return [", ".join(sorted(set(families))), count(feasible), f"{statistics.median(costs):.4g}", typical(seconds)]


def tables(quick):
    def evolved(case, seed):
        name, is_aided = case
        setup, start = ec.builtin(name), time.process_time()
        given = setup if is_aided else [unaided(setup.problem)]
        stop = {"callback": lambda _: time.process_time() - start > CAP}
        result = ec.evolve(*given, seed=seed, threads=1, **stop, **budget(quick))
        return result.feasible, result.cost, time.process_time() - start, result.controller.design.family

    names = NAMES[:1] if quick else NAMES
    runs = by_seed(evolved, [(name, is_aided) for name in names for is_aided in (True, False)], seeds(quick, 1))
    columns = ["Feasible", "Cost", "CPU seconds"]
    rows = [[f"`{name}`", *cells(runs[name, True])[1:], *cells(runs[name, False])] for name in names]
    yield Table("unaided", ["Problem", *columns, "Unaided: family", *columns], rows)
