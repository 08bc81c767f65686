"""Evolve a controller for each plainly stated problem, with default settings on one core, beside its reference."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
from typing import NamedTuple

from benchmarks.plain import suite
from benchmarks.plain.catalog import problems
from benchmarks.runs import on_all_cores
from benchmarks.table import ROOT, Table, count, typical

CAP = 60  # CPU seconds, after which a search is told to stop
HARD_SEEDS = 10  # for each of the six hard problems
SEEDS = 3  # for each of the others


class Run(NamedTuple):
    """A run that was refused or crashed is not feasible, and has the error's last line for what it `missed`."""

    name: str
    seed: int
    reference: float
    seconds: float  # of CPU time, from the start of the process to its end
    missed: str
    feasible: bool = False
    cost: float = math.nan
    generations: int = 0
    family: str = "none"

    @property
    def ratio(self):
        return self.cost / self.reference

    def __str__(self):
        return (
            f"{self.name:<20} seed {self.seed}  {'feasible' if self.feasible else 'MISSED':<8}  "
            f"cost {self.cost:<9.4g} {self.ratio:6.2f} × reference  {self.seconds:5.1f} CPU s  "
            f"{self.generations:4} generations  {self.family}  {self.missed}"
        ).rstrip()


def children_seconds():
    used = os.times()
    return used.children_user + used.children_system


def run(name, seed, family=None, cap=CAP, set_aside=False):
    """One run in a fresh process, so that importing and compiling count, and no run helps the next."""
    settings = {"name": name, "seed": seed, "family": family, "cap": cap, "set_aside": set_aside}
    line = [sys.executable, "-m", "benchmarks.plain.trial", json.dumps(settings)]
    # Whatever the interpreter has installed, it measures this checkout.
    environment = os.environ | {"PYTHONPATH": str(ROOT / "src"), "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    before = children_seconds()
    done = subprocess.run(line, cwd=ROOT, env=environment, capture_output=True, text=True)
    seconds = children_seconds() - before
    if done.returncode:
        outcome = {"missed": done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"}
    else:
        outcome = json.loads(done.stdout.splitlines()[-1])
    return Run(name, seed, problems(set_aside)[name].reference.cost, seconds, **outcome)


def summary(runs):
    """A row for each problem. The cost of a run that is not feasible says nothing, and is left out."""
    rows = []
    for name in dict.fromkeys(each.name for each in runs):
        own = [each for each in runs if each.name == name]
        ratios = [each.ratio for each in own if each.feasible]
        rows.append(
            [
                f"`{name}`",
                count(each.feasible for each in own),
                typical(ratios, ".2f") if ratios else "",
                typical(each.seconds for each in own),
                ", ".join(sorted({each.family for each in own})),
            ]
        )
    ratios = [each.ratio for each in runs if each.feasible]
    note = f"{count(each.feasible for each in runs)} runs are feasible ({len(ratios) / len(runs):.0%})"
    if ratios:
        note += f", at {statistics.geometric_mean(ratios):.2f} × the reference's cost in geometric mean"
    note += f". A run takes {typical(each.seconds for each in runs)} CPU s: the median, with the largest in brackets."
    return Table("plain", ["Problem", "Feasible", "Cost over the reference's", "CPU seconds", "Family"], rows, note)


def _shown_run(*job):
    print(done := run(*job), file=sys.stderr, flush=True)
    return done


def tables(quick):
    counts = {"lane": 1} if quick else {name: HARD_SEEDS if name in vars(suite) else SEEDS for name in problems()}
    jobs = [(name, seed, None, 0 if quick else CAP) for name, many in counts.items() for seed in range(many)]
    yield summary(on_all_cores(_shown_run, jobs))


def arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.plain.main", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(problems())}; by default all")
    parser.add_argument("--family", help="as in Python, such as 'PID()'; by default none is named")
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="runs of each problem; by default 1")
    parser.add_argument(
        "--cap", type=float, default=CAP, metavar="CPU_SECONDS", help=f"when a search is stopped; by default {CAP}"
    )
    parser.add_argument("--set-aside", action="store_true", help="the problems kept for a last test, and no others")
    options = parser.parse_args()
    known = problems(options.set_aside)
    if unknown := set(options.names) - set(known):
        parser.error(f"no problem is named {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    if options.seeds < 1:
        parser.error(f"--seeds must be at least 1, but is {options.seeds}")
    options.names = options.names or list(known)
    return options


def main():
    options, runs = arguments(), []
    for name in options.names:
        for seed in range(options.seeds):
            runs.append(run(name, seed, options.family, options.cap, options.set_aside))
            print(runs[-1], flush=True)
    table = summary(runs)
    print(f"\n{table.grid()}\n\n{table.note}")


if __name__ == "__main__":
    main()
