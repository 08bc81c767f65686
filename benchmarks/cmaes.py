"""CMA-ES beside pycma: evaluations to reach 1e-8 on standard functions, and the time of ask and tell.

Both start at the same point with the same step and no bounds, and double their population at each restart.
"""

import time
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.runs import on_all_cores
from benchmarks.table import Table
from evocontrol.controllers.genes import Gene
from evocontrol.search.cmaes import CMAES

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import cma

TARGET = 1e-8
BUDGET = 2_000_000
LOW, HIGH = -4.0, 4.0


def ellipsoid(x):
    return x**2 @ np.logspace(0, 6, x.shape[1])


def rosenbrock(x):
    return (100 * ((x[:, :-1] + 1) ** 2 - x[:, 1:] - 1) ** 2 + x[:, :-1] ** 2).sum(axis=1)


FUNCTIONS = {  # each has its minimum of 0 at the origin
    "sphere": lambda x: (x**2).sum(axis=1),
    "ellipsoid": ellipsoid,
    "rotated ellipsoid": ellipsoid,
    "rosenbrock": rosenbrock,
    "cigar": lambda x: x[:, 0] ** 2 + 1e6 * (x[:, 1:] ** 2).sum(axis=1),
    "discus": lambda x: 1e6 * x[:, 0] ** 2 + (x[:, 1:] ** 2).sum(axis=1),
    "rastrigin": lambda x: (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=1),
}
FUNCTIONS |= {f"rotated {name}": FUNCTIONS[name] for name in ("cigar", "discus")}


def instance(name, n, seed):
    """The function with its minimum at a random place, turned at random if its name says so."""
    rng = np.random.default_rng([seed, n])
    minimum = rng.uniform(-3, 3, n)
    turn = np.linalg.qr(rng.standard_normal((n, n)))[0] if name.startswith("rotated") else np.eye(n)
    return lambda x: FUNCTIONS[name]((x - minimum) @ turn)


def start_ours(n, seed, population=None):
    return CMAES(population).start([Gene(f"x{i}", LOW, HIGH, bounded=False) for i in range(n)], seed)


def start_pycma(mean, rng, population):
    options = {
        "popsize": population,
        "verbose": -9,
        "seed": np.nan,
        "randn": lambda *s: rng.standard_normal(s),
    }
    return cma.CMAEvolutionStrategy(mean, CMAES().sigma * (HIGH - LOW), options)


def ours(function, n, seed):
    """The evaluations used, and whether they reached the target."""
    searcher = start_ours(n, seed)
    while searcher.evaluations < BUDGET and not searcher.finished:
        searcher.tell(function(searcher.ask()))
        if searcher.best_cost[0] <= TARGET:
            return searcher.evaluations, True
    return searcher.evaluations, False


def pycma(function, n, seed):
    rng, used = np.random.default_rng(seed), 0
    for restart in range(CMAES().restarts + 1):
        mean = rng.uniform(LOW, HIGH, n) if restart else np.zeros(n)
        strategy = start_pycma(mean, rng, (4 + int(3 * np.log(n))) * 2**restart)
        while used < BUDGET and not strategy.stop():
            candidates = strategy.ask()
            costs = function(np.array(candidates))
            strategy.tell(candidates, costs.tolist())
            used += len(costs)
            if costs.min() <= TARGET:
                return used, True
    return used, False


def share(name, n, seeds):
    """Our evaluations over pycma's. Those of all seeds count, for each seed that reached the target."""

    def expected(solve):
        used, reached = np.sum([solve(instance(name, n, seed), n, seed) for seed in range(seeds)], axis=0)
        return used / reached if reached else np.inf

    return expected(ours) / expected(pycma)


def milliseconds(n, population):
    """The CPU time of one ask and tell, ours and pycma's, not counting the function."""
    function = instance("rotated ellipsoid", n, 0)
    generations = max(5, min(50, 500_000 // (n * population)))
    times = []
    for search in (
        start_ours(n, 0, population),
        start_pycma(np.zeros(n), np.random.default_rng(0), population),
    ):
        spent = []
        for _ in range(generations):
            began = time.process_time()
            candidates = search.ask()
            asked = time.process_time()
            costs = function(np.array(candidates))
            told = (candidates, costs.tolist()) if isinstance(candidates, list) else (costs,)
            scored = time.process_time()
            search.tell(*told)
            spent.append(asked - began + time.process_time() - scored)
        times.append(1000 * np.mean(spent[1:]))
    return times


def overhead(quick):
    rows = []
    for n, population in [(6, 16), (50, 256), (200, 4096)][: 1 if quick else None]:
        with threadpool_limits(1):
            mine, theirs = milliseconds(n, population)
        rows.append([f"{n} × {population:,}", f"{theirs:.3g}", f"{mine:.3g}", f"{theirs / mine:.1f}"])
    return Table("cmaes-overhead", ["Genes × population", f"pycma {cma.__version__}", "evocontrol", "Ratio"], rows)


def evaluations(quick):
    sizes = {2: 1} if quick else {20: 3, 10: 4, 5: 10, 2: 30}  # genes: seeds; the slowest start first

    def seeds(name, n):
        """Local minima make the count vary far more from seed to seed."""
        return sizes[n] * (3 if name in ("rosenbrock", "rastrigin") else 1)

    cells = [(name, n) for n in sizes for name in FUNCTIONS if (name, n) != ("rastrigin", 20)]  # that takes minutes
    shares = on_all_cores(share, [(*cell, seeds(*cell)) for cell in cells])
    shown = {cell: f"{value:.2f}" for cell, value in zip(cells, shares, strict=True)}
    rows = [[name.capitalize(), *(shown.get((name, n), "not run") for n in sorted(sizes))] for name in FUNCTIONS]
    return Table("cmaes-evaluations", ["Function", *(f"{n} genes" for n in sorted(sizes))], rows)


def tables(quick):
    yield overhead(quick)
    yield evaluations(quick)
