"""The loop that all the peer scripts share. Each takes a problem's name and a seed, and prints genes as JSON."""

import json
import os
import sys

# Where these are installed, pycma spends a second on importing them, and needs neither.
sys.modules.update(matplotlib=None, scipy=None)
# The matrices are tiny, and idle BLAS threads would spin on the core that the simulation wants.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import cma  # noqa: E402
import numpy as np  # noqa: E402

PROBLEM = sys.argv[1]
rng = np.random.default_rng(int(sys.argv[2]))


class Training:
    """Scenarios for each generation: fresh draws, and the latest of those that a check failed on."""

    KEPT = 32

    def __init__(self, draw, fresh):
        self.draw, self.fresh, self.hard = draw, fresh, None

    def scenarios(self):
        drawn = self.draw(self.fresh)
        return {name: np.append(drawn[name], self.hard[name]) for name in drawn} if self.hard else drawn

    def keep(self, scenarios, failed):
        if failed.any():
            before = self.hard or self.draw(self.KEPT)
            self.hard = {name: np.append(scenarios[name][failed][:4], before[name])[: self.KEPT] for name in before}


def search(costs, check, start, spread, population, patience, training=None):
    """Run CMA-ES until `check(best, its cost, mean)` returns a winner's genes, and print those.

    `costs` scores a row for each candidate. The search starts afresh when its best cost has not fallen by 1% in
    `patience` generations, or in four times as many once it is near enough to train on hard scenarios.
    """
    while True:
        options = {"popsize": population, "seed": rng.integers(1, 2**31), "verbose": -9}
        strategy, record, waited = cma.CMAEvolutionStrategy(start, spread, options), np.inf, 0
        while waited < patience * (4 if training and training.hard else 1):
            asked = strategy.ask()
            scores = costs(np.array(asked))
            strategy.tell(asked, scores.tolist())
            best = scores.argmin()
            if (genes := check(asked[best], scores[best], strategy.mean)) is not None:
                print(json.dumps([float(gene) for gene in genes]), flush=True)
                os._exit(0)  # without waiting for Numba to be torn down
            waited += 1
            if scores[best] + 0.01 * abs(scores[best]) < record:
                record, waited = scores[best], 0
        if training:
            training.hard = None
