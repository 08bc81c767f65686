"""Evolve the five example plants with default settings, and count the seeds that end feasible.

python benchmarks/example_plants.py --seeds 3
"""

import argparse
import runpy
import statistics
import time
from pathlib import Path

import evocontrol as ec

EXAMPLES = Path(__file__).parents[1] / "examples"
NAMES = ["buck_converter", "aircraft", "reactor", "four_tanks", "kiln"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", default=NAMES)
parser.add_argument("--seeds", type=int, default=1)
options = parser.parse_args()

print(f"{'plant':16}{'feasible':>10}{'median cost':>14}{'median seconds':>16}{'CPU seconds':>13}")
for name in options.names:
    example, runs = runpy.run_path(str(EXAMPLES / f"{name}.py")), []
    for seed in range(options.seeds):
        wall, cpu = time.perf_counter(), time.process_time()
        result = ec.evolve(example["problem"], example["family"], seed=seed)
        runs.append((result.feasible, result.cost, time.perf_counter() - wall, time.process_time() - cpu))
    feasible, *figures = zip(*runs, strict=True)
    cost, wall, cpu = map(statistics.median, figures)
    print(f"{name:16}{f'{sum(feasible)} of {len(runs)}':>10}{cost:14.4g}{wall:16.1f}{cpu:13.1f}", flush=True)
