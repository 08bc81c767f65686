"""The evaluations that NEAT needs to solve XOR and the double pole."""

from functools import partial

import numpy as np

import evocontrol as ec
from benchmarks.runs import on_all_cores, seeds
from benchmarks.table import Table, count
from evocontrol.problems import double_pole

XOR_INPUTS, XOR_WANTED = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])


def xor(search, activation, output, seed, budget):
    """Solved when a network has all four outputs on the right side of 0.5."""
    space = ec.NetworkSpace(2, 1, activations=activation, output=output)
    searcher = search.start(space, seed)
    while searcher.evaluations < budget:
        genomes = searcher.ask()
        outputs = space.networks(genomes).activate(XOR_INPUTS)[..., 0]
        searcher.tell(((outputs - XOR_WANTED) ** 2).sum(axis=1))
        right = np.where(XOR_WANTED, outputs > 0.5, outputs < 0.5).all(axis=1)
        if right.any():
            return searcher.evaluations, space.wiring(genomes[right.argmax()]).hidden
    return searcher.evaluations, np.nan


def poles(settings, recurrent, seed, budget):
    problem, family = double_pole.problem(**settings), ec.Network(recurrent=recurrent)
    result = ec.evolve(problem, family, seed=seed, evaluations=budget, threads=1)
    hidden = len(result.controller.design.structure["wiring"]["nodes"]) - 1
    return result.evaluations, hidden if result.feasible else np.nan


TASKS = {  # how to solve it, on how many seeds, and the evaluations published in 2002
    "XOR": (partial(xor, ec.NEAT(), "tanh", "sigmoid"), 100, 4755),
    "XOR, `NEAT.original()` and `steep_sigmoid`": (
        partial(xor, ec.NEAT.original(), "steep_sigmoid", "steep_sigmoid"),
        100,
        4755,
    ),
    "Double pole, from 1°": (partial(poles, {"start": np.radians(1)}, False), 100, 3600),
    "Double pole without velocities, `recurrent=True`": (partial(poles, {"velocities": False}, True), 20, 33_184),
}


def tables(quick):
    rows, budget = [], 300 if quick else 500_000
    for name, (solve, tries, published) in TASKS.items():
        used, hidden = np.transpose(on_all_cores(solve, [(seed, budget) for seed in seeds(quick, tries)]))
        solved = np.isfinite(hidden)
        nodes = f"{hidden[solved].mean():.1f}" if solved.any() else ""
        rows.append([name, count(solved), round(used.mean()), round(used.max()), nodes, published])
    columns = ["Task", "Solved", "Mean evaluations", "Most", "Hidden nodes", "Published in 2002"]
    yield Table("neat-solving", columns, rows)
