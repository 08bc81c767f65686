"""What the arm study finds, how long it takes, and how its main figures vary from seed to seed."""

import numpy as np

from benchmarks.runs import seeds
from benchmarks.study import Study
from benchmarks.table import Table
from benchmarks.timing import timed
from evocontrol.studies.arm.learning import CONDITIONS, TOURNAMENTS, ArmExperiments


def spread(values):
    return f"{np.mean(values):.1f} ({min(values):.1f} to {max(values):.1f})"


def conditions(quick):
    runs = 2 if quick else 50

    def primary(seed):
        return ArmExperiments(runs, seed, None).primary

    studies, seconds = zip(*(timed(primary, seed) for seed in seeds(quick)), strict=True)
    rows = []
    for condition in CONDITIONS:
        winners = [study[condition] for study in studies]
        figures = zip(*((w.total.min(), np.median(w.total), w.fresh[w.best]) for w in winners), strict=True)
        rows.append([condition, *map(spread, figures)])
    note = f"One study's {len(CONDITIONS) * runs * TOURNAMENTS:,} tournaments take {seconds[0]:.1f} s, with compiling."
    return Table("arm-conditions", ["Condition", "Best", "Median", "That best on fresh noise"], rows, note)


def tables(quick):
    yield conditions(quick)
    study = Study("arm", quick)
    yield study.claims()
    yield study.table("generations")
    yield study.table("cmaes")
