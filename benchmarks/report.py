"""The time that `evocontrol report` takes as a whole process, and the size of its page.

    python benchmarks/report.py [PROBLEM ...]

The double pole's episode has 100,000 steps.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import evocontrol as ec

PROBLEMS = ["arm", "process", "servo", "cartpole-pushed", "double-pole"]
GENERATIONS = 30
REPEATS = 3


def seconds_of_report(folder):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "evocontrol", "report", folder], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


print(f"{'problem':24}{'steps':>8}{'seconds':>9}{'MB':>7}")
for name in sys.argv[1:] or PROBLEMS:
    with tempfile.TemporaryDirectory() as folder:
        result = ec.evolve(*ec.builtin(name), generations=GENERATIONS, out=folder, report=False)
        seconds = sorted(seconds_of_report(folder) for _ in range(REPEATS))[REPEATS // 2]
        size = Path(folder, "report.html").stat().st_size / 1e6
    print(f"{name:24}{result.problem.steps:8,}{seconds:9.2f}{size:7.2f}", flush=True)
