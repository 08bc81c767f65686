"""Evaluations that the double pole takes to solve, from genes centred on zero.

Each problem runs with its built-in family and search. --plain adds the same families with the ranges and the
population that any plant gets by default.
"""

import argparse
import time

import numpy as np

import evocontrol as ec
from evocontrol.engine.blocks.finished import installed
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.model.scenarios import draw

MOST_EVALUATIONS = 50_000


def held_starts(problem, controller):
    trial = problem.trials[0].traced
    wired, batch = installed(trial, controller)
    starts = draw(trial, len(trial.cases), np.random.default_rng(0))
    return int((run_episodes(wired, batch, starts, Options("float64")).outcome == ec.Outcome.TIMEOUT).sum())


def report(label, problem, family, search, seeds):
    began = time.perf_counter()
    results = [ec.evolve(problem, family, search, seed=seed, evaluations=MOST_EVALUATIONS) for seed in range(seeds)]
    seconds = (time.perf_counter() - began) / seeds
    counts = [result.evaluations for result in results]
    held = f"{np.mean([held_starts(problem, r.controller) for r in results]):.0f}" if problem.trials else "-"
    print(
        f"{label:<32} {sum(r.feasible for r in results):>3}/{seeds:<3} {np.mean(counts):>7.0f} "
        f"{np.median(counts):>7.0f} {max(counts):>7} {held:>12} {seconds:>8.2f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--plain", action="store_true")
    options = parser.parse_args()
    print(f"{'':<32} {'solved':>7} {'mean':>7} {'median':>7} {'most':>7} {'starts held':>12} {'s a run':>8}")
    for name in ("double-pole", "double-pole-no-velocity"):
        problem, family, search = ec.builtin(name)
        report(name, problem, family, search, options.seeds)
        if options.plain:
            report(f"  plain {type(family).__name__}()", problem, type(family)(), None, options.seeds)


if __name__ == "__main__":
    main()
