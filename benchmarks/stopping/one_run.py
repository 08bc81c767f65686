"""One run with default settings, on whichever version of evocontrol is first on the path.

python one_run.py BUILT_IN_OR_FILE SEED WINNER.json [GENERATIONS]
"""

import json
import runpy
import sys
import time

import evocontrol as ec

GAIN = 0.01


def setup(name):
    if not name.endswith(".py"):
        return ec.builtin(name)
    given = runpy.run_path(name)
    return given["problem"], given["family"], None


def last_gain(marks):
    """The first moment from which the champion was feasible as the last one is, and within `GAIN` of its cost."""
    _, final, is_feasible = marks[-1]
    behind = [feasible < is_feasible or not cost - final <= GAIN * abs(final) for _, cost, feasible in marks]
    return marks[min(max((n + 1 for n, late in enumerate(behind) if late), default=0), len(marks) - 1)][0]


if __name__ == "__main__":
    marks = []
    result = ec.evolve(
        *setup(sys.argv[1]),
        seed=int(sys.argv[2]),
        generations=int(sys.argv[4]) if sys.argv[4:] else None,
        threads=1,
        callback=lambda record: marks.append((time.process_time(), record.champion, record.feasible)),
    )
    times = {"seconds": time.process_time(), "last_gain": last_gain(marks), "search_end": marks[-1][0]}
    result.controller.save(sys.argv[3])
    print(json.dumps(times))
