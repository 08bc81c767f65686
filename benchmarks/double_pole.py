"""Evaluations that the double pole takes to solve, from genes centred on zero."""

import numpy as np

import evocontrol as ec
from benchmarks.runs import by_seed, seeds
from benchmarks.table import Table, count
from evocontrol.engine.blocks.finished import installed
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.model.scenarios import draw

PROBLEMS = {"double-pole": "With velocities", "double-pole-no-velocity": "Without"}


def held_starts(problem, controller):
    trial = problem.trials[0].traced
    wired, batch = installed(trial, controller)
    starts = draw(trial, len(trial.cases), np.random.default_rng(0))
    return int((run_episodes(wired, batch, starts, Options("float64")).outcome == ec.Outcome.TIMEOUT).sum())


def tables(quick):
    def solved(case, seed):
        name, is_plain = case
        problem, family, search = ec.builtin(name)
        if is_plain:
            family, search = type(family)(), None
        result = ec.evolve(problem, family, search, seed=seed, evaluations=100 if quick else 50_000, threads=1)
        return result.feasible, result.evaluations, held_starts(problem, result.controller) if problem.trials else None

    built_in, plain = ([(name, is_plain) for name in PROBLEMS] for is_plain in (False, True))
    rows, found = [], by_seed(solved, built_in, seeds(quick, 50)) | by_seed(solved, plain, seeds(quick, 20))
    for (name, is_plain), runs in found.items():
        feasible, used, held = zip(*runs, strict=True)
        figures = round(np.mean(used)), round(np.median(used)), int(max(used))
        starts = "" if None in held else round(np.mean(held))
        rows.append([PROBLEMS[name], "plain" if is_plain else "built-in", count(feasible), *figures, starts])
    yield Table("double-pole", ["Problem", "Setup", "Solved", "Mean", "Median", "Most", "Starts held, of 625"], rows)
