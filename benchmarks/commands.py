"""Whole commands: `evolve` on the papers' problems, and `report`."""

import tempfile
from pathlib import Path

import evocontrol as ec
from benchmarks.runs import evolve_command, seeds
from benchmarks.table import Table, count, typical
from benchmarks.timing import evocontrol

FRESH_EPISODES, FRESH_SEED = 1000, 12345
REPORTED = ["arm", "process", "servo", "cartpole-pushed", "double-pole"]


def totals(name, runs):
    return f"Seconds over the 8 cases: {typical((run.summary['cost'] for run in runs), '.2f')}"


def balanced(name, runs):
    problem, options = ec.builtin(name).problem, {"scenarios": FRESH_EPISODES, "baselines": False, "tolerances": False}
    verdicts = [ec.validate(problem, run.controller, FRESH_SEED, **options) for run in runs]
    least = min(verdict.scenarios - verdict.failures for verdict in verdicts)
    return f"The worst winner balances {least:,} of {FRESH_EPISODES:,} fresh episodes"


def evolving(name, judge, quick):
    runs = [evolve_command(name, seed, quick) for seed in seeds(quick)]
    feasible = count(run.summary["feasible"] for run in runs)
    return [f"`{name}`", typical((run.seconds for run in runs), ".2f"), feasible, judge(name, runs)]


def reporting(name, quick):
    with tempfile.TemporaryDirectory() as folder:
        result = ec.evolve(*ec.builtin(name), generations=2 if quick else 30, out=folder, report=False)
        seconds = evocontrol("report", folder)[1]
        size = Path(folder, "report.html").stat().st_size
    return [f"`{name}`", result.problem.steps, f"{seconds:.1f}", f"{size / 1e6:.2f}"]


def tables(quick):
    judges = {"arm": totals, "cartpole": balanced, "cartpole-pushed": balanced}
    rows = [evolving(name, judge, quick) for name, judge in judges.items()]
    yield Table("evolve", ["Problem", "Seconds", "Feasible", "Result"], rows)
    rows = [reporting(name, quick) for name in REPORTED[: 1 if quick else None]]
    yield Table("report", ["Problem", "Steps in an episode", "Seconds", "MB"], rows)
