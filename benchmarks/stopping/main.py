"""Whole runs of this version and of the last release, by turns. Today's verdict judges the winners of both.

python -m benchmarks.stopping.main [NAME...]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import evocontrol as ec
from benchmarks.example_plants import NAMES as EXAMPLES
from benchmarks.runs import budget, seeds
from benchmarks.stopping import one_run
from benchmarks.table import ROOT, Table, count
from benchmarks.timing import python
from evocontrol.registry import PROBLEMS

RELEASE, COMMIT = "0.2.0", "045354001f800024b913711f619f93970b36cc2f"
SEEDS = 3
JUDGING_SEED = 1000


def check_out(folder):
    subprocess.run(["git", "archive", "--output", folder / "release.tar", COMMIT, "src"], cwd=ROOT, check=True)
    shutil.unpack_archive(folder / "release.tar", folder)
    python("-m", "compileall", "-q", folder / "src")
    return folder / "src"


def run(source, name, seed, winner, quick):
    environment = os.environ | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"}
    found = json.loads(python(one_run.__file__, name, seed, winner, *budget(quick).values(), env=environment)[0])
    problem, controller = one_run.setup(name)[0], ec.load(winner)
    verdict = ec.validate(problem, controller, JUDGING_SEED, baselines=False, tolerances=False, threads=1)
    usual = verdict.objective and verdict.objective.usual  # the very worst of thousands is a matter of luck
    return found | {"cost": usual or verdict.cost, "feasible": verdict.feasible}


def row(name, sources, winner, quick):
    given = str(ROOT / "examples" / f"{name}.py") if name in EXAMPLES else name
    by_seed = [[run(source, given, seed, winner, quick) for source in sources] for seed in seeds(quick, SEEDS)]
    sides = list(zip(*by_seed, strict=True))
    idle = (
        median((each[end] - each["last_gain"]) / each["seconds"] for each in sides[-1])
        for end in ("search_end", "seconds")
    )
    return [
        f"`{name}`",
        " → ".join(f"{median(each['seconds'] for each in runs):.1f}" for runs in sides),
        " → ".join(f"{median(each['cost'] for each in runs):.4g}" for runs in sides),
        " → ".join(count(each["feasible"] for each in runs) for runs in sides),
        *(f"{share:.0%}" for share in idle),
    ]


def rows(names, quick):
    with tempfile.TemporaryDirectory() as folder:
        sources = check_out(Path(folder)), ROOT / "src"
        for name in names:
            yield row(name, sources, Path(folder) / "winner.json", quick)


def tables(quick):
    columns = ["Problem", "CPU seconds", "Cost", "Feasible", "Searching after the last gain", "With audit and verdict"]
    note = f"Medians of {SEEDS} seeds. A worst-case cost leaves out its outliers. "
    note += f"Each arrow leads from version {RELEASE} to this one."
    yield Table("stopping", columns, list(rows([*PROBLEMS, *EXAMPLES][: 1 if quick else None], quick)), note)


if __name__ == "__main__":
    for cells in rows(sys.argv[1:] or [*PROBLEMS, *EXAMPLES], quick=False):
        print(*cells, sep=" | ", flush=True)
