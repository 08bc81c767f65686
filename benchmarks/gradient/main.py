"""Networks trained by the default search, beside JAX with Adam. Each side is a whole process, on one core."""

import json

from benchmarks.gradient import price
from benchmarks.gradient.plants import JUDGED, RACES
from benchmarks.table import ROOT, Table
from benchmarks.timing import keep_to_one_core, python

BUDGETS = 3, 4, 5, 6, 8, 12, 16  # of generations, that are tried for reaching the peer's cost
TURNS = 3


def run(side, *arguments):
    return json.loads(python("-m", f"benchmarks.gradient.{side}", *arguments, cwd=ROOT)[0])


def row(name, race, quick):
    jobs = [("jax_adam", name, 5 if quick else race.peer_steps), ("ours", name, *[2] * quick)]
    found = [run(*job) for job in jobs]
    for generations in [2] if quick else BUDGETS:
        if (short := run("ours", name, generations))["feasible"] and short["cost"] <= found[0]["cost"]:
            jobs.append(("ours", name, generations))
            found.append(short)
            break
    for _ in range(0 if quick else TURNS - 1):
        for job, first in zip(jobs, found, strict=True):
            first["seconds"] = min(first["seconds"], run(*job)["seconds"])
    peer, whole, *even = found
    reached = [f"{even[0]['seconds']:.1f}", f"{even[0]['seconds'] / peer['seconds']:.2f}"] if even else ["never", ""]
    theirs, ours = (f"{each['cost']:.4f} in {each['seconds']:.1f} s" for each in (peer, whole))
    return [name, whole["genes"], theirs, *reached, ours, "yes" if whole["feasible"] else "no"]


def tables(quick):
    keep_to_one_core()
    yield price.table(quick)
    rows = [row(name, race, quick) for name, race in list(RACES.items())[: 1 if quick else None]]
    columns = ["Plant", "Genes", "JAX's cost", "Ours to that cost, s", "Ratio", "Ours, left to stop", "Feasible"]
    note = f"Each cost is the mean of {JUDGED:,} fresh episodes, and each time the least of {TURNS}."
    yield Table("gradient-race", columns, rows, note)
