"""What NEAT needs to solve XOR and the double pole, and how the cart-pole winners do as whole commands."""

import argparse
import subprocess
import sys
import tempfile
import time

import numpy as np

import evocontrol as ec
from evocontrol.problems import double_pole

XOR_INPUTS, XOR_WANTED = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
BUDGET = 500_000  # evaluations
FRESH_EPISODES, FRESH_SEED = 1000, 12345


def xor(search, activation, output, seed):
    """Solved when a network has all four outputs on the right side of 0.5."""
    space = ec.NetworkSpace(2, 1, activations=activation, output=output)
    searcher = search.start(space, seed)
    while searcher.evaluations < BUDGET:
        genomes = searcher.ask()
        outputs = space.networks(genomes).activate(XOR_INPUTS)[..., 0]
        searcher.tell(((outputs - XOR_WANTED) ** 2).sum(axis=1))
        right = np.where(XOR_WANTED, outputs > 0.5, outputs < 0.5).all(axis=1)
        if right.any():
            return searcher.evaluations, space.wiring(genomes[right.argmax()]).hidden
    return searcher.evaluations, np.nan


def poles(problem, family, seed):
    result = ec.evolve(problem, family, seed=seed, evaluations=BUDGET)
    hidden = len(result.controller.design.structure["wiring"]["nodes"]) - 1
    return result.evaluations, hidden if result.feasible else np.nan


def tally(name, solve, seeds):
    evaluations, hidden = np.array([solve(seed) for seed in range(seeds)]).T
    print(
        f"{name}: {np.isfinite(hidden).sum()} of {seeds} solved; evaluations: mean {evaluations.mean():,.0f}, "
        f"median {np.median(evaluations):,.0f}, most {evaluations.max():,.0f}; {np.nanmean(hidden):.1f} hidden nodes",
        flush=True,
    )


def whole_process(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "evocontrol", *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def cartpole(name, seeds):
    problem, seconds, balanced = ec.builtin(name).problem, [], []
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(seeds):
            run = f"{folder}/{seed}"
            seconds.append(whole_process("evolve", name, "--seed", str(seed), "--out", run, "--no-report"))
            verdict = ec.validate(
                problem, ec.load(run), FRESH_SEED, scenarios=FRESH_EPISODES, baselines=False, tolerances=False
            )
            balanced.append(verdict.scenarios - verdict.failures)
    print(
        f"{name}: as a whole process without the report, median {np.median(seconds):.2f} s and slowest "
        f"{max(seconds):.2f} s; the worst of {seeds} winners balances {min(balanced):,} of {FRESH_EPISODES:,} episodes",
        flush=True,
    )


def main():
    parts = ["xor", "double-pole", "no-velocity", "cartpole"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, help="by default 100, 100, 20 and 10, in the order of the parts")
    options = parser.parse_args()
    if "xor" in options.only:
        seeds, steep = options.seeds or 100, "steep_sigmoid"
        tally("XOR", lambda seed: xor(ec.NEAT(), "tanh", "sigmoid", seed), seeds)
        tally("XOR, 2002 settings", lambda seed: xor(ec.NEAT.original(), steep, steep, seed), seeds)
    if "double-pole" in options.only:
        leaning = double_pole.problem(start=np.radians(1))
        tally("Double pole from 1°", lambda seed: poles(leaning, ec.Network(), seed), options.seeds or 100)
    if "no-velocity" in options.only:
        blind, family = double_pole.problem(velocities=False), ec.Network(recurrent=True)
        tally("Double pole without velocities", lambda seed: poles(blind, family, seed), options.seeds or 20)
    if "cartpole" in options.only:
        for name in ("cartpole", "cartpole-pushed"):
            cartpole(name, options.seeds or 10)


if __name__ == "__main__":
    main()
