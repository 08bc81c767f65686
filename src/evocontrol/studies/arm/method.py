"""The paper's questions about its algorithm: more generations, and whether recombination does anything."""

from __future__ import annotations

from functools import partial

import numpy as np

from evocontrol.problems import arm
from evocontrol.studies.arm import figures
from evocontrol.studies.arm.learning import SUMMARY, ArmCondition, ArmExperiments, medians, problem
from evocontrol.studies.statistics import difference, median
from evocontrol.studies.study import Study


def generations(study: Study, bench: ArmExperiments) -> None:
    before, rows = bench.primary, []
    for noisy in (False, True):
        bench.learnings[True, noisy].advance()
        for key, after in bench.by_order(True, noisy).items():
            early = before[key]
            totals = early.total.min(), after.total.min(), median(early.total), median(after.total)
            rows.append([str(key), *totals, median(early.fresh - after.fresh)])
    study.section(
        "20 against 40 generations",
        "The same runs go on for 400 more tournaments. The paper asks what that gains, and gives no answer. "
        "A run's gain is judged on fresh noise.",
    )
    header = [
        "Condition",
        "Best at 20 (s)",
        "Best at 40 (s)",
        "Median at 20 (s)",
        "Median at 40 (s)",
        "Median gain (s)",
    ]
    study.table("generations", header, rows)


def recombination(study: Study, bench: ArmExperiments) -> None:
    usual = bench.primary[ArmCondition(3, True, False)]
    without = bench.learned("no recombination", problem(), arm.polynomial(), recombination=0)
    larger = bench.learned("larger population", problem(), arm.polynomial(), recombination=0, population=200)
    variants = {"20, recombining": usual, "20, not recombining": without, "200, not recombining": larger}
    study.section("Recombination", "Order 3 with Cn and no noise. Each population gets the same 400 tournaments.")
    study.table("recombination", ["Population", *SUMMARY], ([name, *w.row()] for name, w in variants.items()))
    draw = partial(figures.ranked, {name: w.total for name, w in variants.items()})
    study.figure("recombination", draw, "With and without recombination.")
    for claim, other in (
        ("Recombination is no more than a shuffle, and adds nothing.", without),
        ("A larger population without recombination does as well in the same number of tournaments.", larger),
    ):
        study.claim(
            claim,
            not difference(usual.total, other.total).lower,
            f"Median with recombination {medians(usual.total, other.total)}. "
            f"The best is {np.min(usual.total):.1f} s against {np.min(other.total):.1f} s.",
        )
