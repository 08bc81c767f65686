"""CMA-ES beside pycma: evaluations to reach 1e-8 on standard functions, and the time of ask and tell.

Both start at the same point with the same step and no bounds, and double their population at each restart.
"""

import argparse
import time
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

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


def evaluations(solve, name, n, seeds):
    """All the evaluations of all seeds, for each seed that reached the target."""
    used, reached = np.sum([solve(instance(name, n, seed), n, seed) for seed in range(seeds)], axis=0)
    return used / reached if reached else np.inf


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="at 20 genes; fewer genes get more")
    parser.add_argument("--genes", type=int, nargs="*", default=[2, 5, 10, 20], help="none: only the times")
    options = parser.parse_args()

    print(f"{'genes × population':<24}{'ours, ms':>10}{'pycma, ms':>10}{'ratio':>7}")
    for n, population in (6, 16), (50, 256), (200, 4096):
        mine, theirs = milliseconds(n, population)
        print(f"{f'{n} × {population:,}':<24}{mine:>10.3f}{theirs:>10.3f}{mine / theirs:>7.2f}")

    print(f"\n{'evaluations':<18}{'genes':>6}{'ours':>10}{'pycma':>10}{'ratio':>7}")
    for name in FUNCTIONS:
        for n in options.genes:
            if name == "rastrigin" and n > 10:  # minutes for each
                continue
            # Local minima make the count vary far more from seed to seed.
            seeds = options.seeds * max(1, 20 // n) * (3 if name in ("rosenbrock", "rastrigin") else 1)
            mine, theirs = (evaluations(solve, name, n, seeds) for solve in (ours, pycma))
            print(f"{name:<18}{n:>6}{mine:>10,.0f}{theirs:>10,.0f}{mine / theirs:>7.2f}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
