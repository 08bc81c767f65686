"""The time that the arm study takes, and how its main figures vary from seed to seed."""

import argparse
import subprocess
import sys
import tempfile
import time

import numpy as np

from evocontrol.studies.arm.learning import CONDITIONS, TOURNAMENTS, Bench

RUNS = 50


def spread(values):
    return f"{np.mean(values):.1f} ({min(values):.1f}-{max(values):.1f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--no-command", action="store_true", help="do not time the whole command")
    options = parser.parse_args()

    studies, seconds = [], []
    for seed in range(options.seeds):
        began = time.perf_counter()
        studies.append(Bench(RUNS, seed, None).primary)
        seconds.append(time.perf_counter() - began)
    print(f"{len(CONDITIONS) * RUNS * TOURNAMENTS:,} tournaments: {seconds[0]:.2f} s, with compiling")
    if not options.no_command:
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            command = [sys.executable, "-m", "evocontrol", "study", "arm", "--out", folder]
            subprocess.run(command, check=True, capture_output=True)
            print(f"evocontrol study arm: {time.perf_counter() - began:.1f} s")

    print(f"\nTotal seconds, as the mean (range) of {options.seeds} studies")
    print(f"{'':<26}{'best':>18}{'median':>18}{'that best again':>20}")
    for condition in CONDITIONS:
        found = [study[condition] for study in studies]
        best, median, again = zip(*((w.total.min(), np.median(w.total), w.fresh[w.best]) for w in found), strict=True)
        print(f"{condition!s:<26}{spread(best):>18}{spread(median):>18}{spread(again):>20}")


if __name__ == "__main__":
    main()
