"""The paper's secondary investigation: sums of powers, from which evolution was to find the law's form."""

from __future__ import annotations

from functools import partial

import numpy as np

import evocontrol as ec
from evocontrol.problems import arm
from evocontrol.studies.arm import figures
from evocontrol.studies.arm.learning import SUMMARY, ArmCondition, ArmExperiments, ArmWinners, medians, problem
from evocontrol.studies.arm.limit import least_total
from evocontrol.studies.statistics import difference
from evocontrol.studies.study import Study

_EXPONENTS = {"0.1 to 3": (0.1, 3.0), "−3 to 3": (-3.0, 3.0)}
# Terms, seeded, as printed. Unseeded, no exponent is 0, so both readings of the signs are the same law.
_VARIANTS = {
    "unseeded": (3, False, True),
    "seeded, as printed": (3, True, True),
    "seeded, corrected": (3, True, False),
    "two terms, as printed": (2, True, True),
    "two terms, corrected": (2, True, False),
}
_EVALUATIONS = 20_000  # for each run of the library's own search


def power_laws(study: Study, bench: ArmExperiments) -> None:
    found: dict[str, dict[str, ArmWinners]] = {span: {} for span in _EXPONENTS}
    for span, exponents in _EXPONENTS.items():
        for name, (terms, seeded, as_printed) in _VARIANTS.items():
            family = arm.power_law(terms, seeded=seeded, as_printed=as_printed, exponents=exponents)
            # With negative powers these laws are relays, whose lucky stops hang on how a speed of 0 is rounded.
            precision = "float64" if as_printed and exponents[0] < 0 else None
            found[span][name] = bench.learned(f"{name} {span}", problem(), family, precision)
    study.section(
        "Power laws",
        "Three terms K X^a V^b unless stated, recombined whole, without noise. A seeded start has one term in X alone "
        "and one in V alone. As printed, every term carries sign(X) sign(V), so the law pushes the same way on both "
        "sides of the target. Corrected, a variable with the exponent 0 brings no sign.",
    )
    study.table(
        "power-laws",
        ["Law", "Exponents", *SUMMARY],
        ([name, span, *w.row()] for span, variants in found.items() for name, w in variants.items()),
    )
    for (span, variants), slug in zip(found.items(), ("positive", "negative"), strict=True):
        totals = {name: w.total for name, w in variants.items() if _VARIANTS[name][0] == 3}
        totals["polynomial, order 3"] = bench.primary[ArmCondition(3, False, False)].total
        study.figure(f"power-laws-{slug}", partial(figures.ranked, totals), f"Exponents from {span}.")
    _claims(study, bench, found)


def _claims(study: Study, bench: ArmExperiments, found: dict[str, dict[str, ArmWinners]]) -> None:
    def pooled(name: str, column: str = "total") -> np.ndarray:
        return np.concatenate([getattr(variants[name], column) for variants in found.values()])

    unseeded, printed, corrected = map(pooled, ("unseeded", "seeded, as printed", "seeded, corrected"))
    solved = pooled("unseeded", "solved")
    study.claim(
        "From an unseeded start, the power law hardly converges.",
        solved.mean() < 0.1,
        f"{solved.sum()} of {len(solved)} winners solve all 8 cases, and the median is {np.median(unseeded):.1f} s, "
        "where solving none takes 80. We take “hardly” as under a tenth.",
    )
    solving, solving_corrected = (pooled(name, "solved") for name in ("seeded, as printed", "seeded, corrected"))
    study.claim(
        "From the seeded start, the power law finds solutions.",
        difference(solving, solved).higher,
        f"As printed, {solving.sum()} of {len(solving)} winners solve all 8 cases ({difference(solving, solved)} "
        f"against the unseeded start), with a median of {medians(printed, unseeded)}. With the sign corrected, "
        f"{solving_corrected.sum()} do.",
    )
    polynomial = min(w.total.min() for key, w in bench.primary.items() if not key.noisy)
    study.claim(
        "No attempt with the power law beats the best polynomial.",
        printed.min() > polynomial,
        f"Its best is {printed.min():.1f} s as printed and {corrected.min():.1f} s with the sign corrected, "
        f"against {polynomial:.1f} s.",
    )


def under_cmaes(study: Study, bench: ArmExperiments) -> None:
    rows = []
    for key in (ArmCondition(3, True, False), ArmCondition(3, True, True)):
        winners = bench.primary[key]
        result = ec.evolve(
            winners.problem, winners.family, start=winners.controller, seed=bench.seed, evaluations=_EVALUATIONS,
            threads=bench.options.threads,
        )  # fmt: skip
        rows.append([str(key), winners.fresh[winners.best], round(result.cost, 3), result.cost / least_total()])
        study.controllers[f"{key.slug}-cmaes"] = result.controller
    study.section(
        "The polynomial under CMA-ES",
        "The paper leaves open whether its form or its algorithm sets the limit. Here CMA-ES goes on from the best "
        f"winner for {_EVALUATIONS:,} evaluations, half of what 50 of the paper's runs use. Totals are on fresh noise.",
    )
    study.table("cmaes", ["Condition", "Best winner (s)", "After CMA-ES (s)", "After / least possible"], rows)
