"""`evocontrol evolve PROBLEM --no-report` as a whole process, over several seeds."""

import argparse
import json
import subprocess
import sys
import tempfile
import time

import numpy as np


def run(problem, seed, *more):
    """The run's summary, with `process`, the seconds that the whole command took."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "evocontrol", "evolve", problem, "--seed", str(seed), "--out", folder, *more]
        began = time.perf_counter()
        done = subprocess.run([*command, "--no-report", "--json"], capture_output=True)
        return {**json.loads(done.stdout), "process": time.perf_counter() - began}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=["arm"])
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    print("| Problem | Feasible | Cost: median (worst) | Seconds: median (worst) |\n|---|---|---|---|")
    for problem in options.problems:
        runs = [run(problem, seed) for seed in range(options.seeds)]
        costs, seconds = (np.array([float(each[key]) for each in runs]) for key in ("cost", "process"))
        print(
            f"| `{problem}` | {sum(each['feasible'] for each in runs)} of {len(runs)} "
            f"| {np.median(costs):.6g} ({costs.max():.6g}) | {np.median(seconds):.1f} ({seconds.max():.1f}) |",
            flush=True,
        )


if __name__ == "__main__":
    main()
