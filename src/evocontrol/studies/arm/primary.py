"""The paper's primary investigation: the order of the polynomial, the factor Cn, and noise."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from itertools import product

import numpy as np

import evocontrol as ec
from evocontrol.problems import arm
from evocontrol.studies.arm import figures
from evocontrol.studies.arm.learning import (
    CONDITIONS,
    FRESH_DRAWS,
    SUMMARY,
    ArmCondition,
    ArmExperiments,
    medians,
    problem,
)
from evocontrol.studies.arm.limit import least_total
from evocontrol.studies.statistics import difference, median, percent
from evocontrol.studies.study import Study, StudyTable

LIGHTEST = {"mass": arm.MASSES[0], "x_setpoint": arm.DISTANCES[0]}
MOST_CALM_SWINGS = 2  # one to brake, and one to correct that
_PAIRS = 1_000  # of mass and distance, on which winners are tested
_GRID = 16  # masses, and as many distances, in a map of successes


def _pooled(samples: Mapping[ArmCondition, np.ndarray], **levels: int) -> np.ndarray:
    """The samples of all conditions that have these levels."""
    return np.concatenate([v for key, v in samples.items() if levels.items() <= key._asdict().items()])


def conditions(study: Study, bench: ArmExperiments) -> None:
    winners, limit = bench.primary, least_total()
    study.section(
        "Order, Cn and noise",
        f"Each run is 400 tournaments among 20 laws, and its winner is the best in one last evaluation. Under noise "
        f"that is partly luck, so “again” is the mean over {FRESH_DRAWS} fresh draws. No controller can total "
        f"less than {limit:.2f} s.",
    )
    study.table(
        "conditions",
        ["Condition", *SUMMARY, "Best again (s)", "Median again (s)", "Best again / limit"],
        ([str(key), *w.row(), w.fresh[w.best], median(w.fresh), w.fresh[w.best] / limit] for key, w in winners.items()),
    )
    names = winners[CONDITIONS[0]].form.gene_names
    study.data["runs"] = StudyTable(
        ["order", "Cn", "noise", "run", "total", "again", "solved", *names],
        [
            [*key, run, w.total[run], w.fresh[run], w.solved[run], *w.genes[run]]
            for key, w in winners.items()
            for run in range(bench.runs)
        ],
    )
    study.controllers |= {key.slug: w.controller for key, w in winners.items()}
    for name, caption, noisy, column in (
        ("no-noise", "Without noise.", False, "total"),
        ("noise", "With noise, as the paper scores it.", True, "total"),
        ("fresh-noise", "The same winners on fresh noise.", True, "fresh"),
    ):
        by_law = {key.law: getattr(w, column) for key, w in winners.items() if key.noisy == noisy}
        study.figure(f"ranked-{name}", partial(figures.ranked, by_law), caption)
    totals, fresh = {key: w.total for key, w in winners.items()}, {key: w.fresh for key, w in winners.items()}
    _claims_with_noise(study, totals, fresh)
    _claims_without_noise(study, totals)


def _leads(totals: Mapping[ArmCondition, np.ndarray], noisy: bool) -> tuple[bool, str]:
    """Whether order 3 with Cn beats each of the other three laws."""
    leader = ArmCondition(3, True, noisy)
    others = {key: values for key, values in totals.items() if key.noisy == noisy and key != leader}
    beaten = {key: difference(totals[leader], values) for key, values in others.items()}
    listed = "; ".join(f"{np.median(others[key]):.1f} s for {key.law} ({test})" for key, test in beaten.items())
    return all(test.lower for test in beaten.values()), f"Median {np.median(totals[leader]):.1f} s, against {listed}."


def _claims_with_noise(
    study: Study, totals: Mapping[ArmCondition, np.ndarray], fresh: Mapping[ArmCondition, np.ndarray]
) -> None:
    study.claim("With noise, order 3 with Cn is the best of the four laws.", *_leads(totals, True))
    for claim, factor, levels in (
        ("With noise, order 3 beats order 1.", "order", (3, 1)),
        ("With noise, laws with Cn generally beat those without.", "normalised", (True, False)),
    ):
        scored, again = ([_pooled(s, noisy=True, **{factor: level}) for level in levels] for s in (totals, fresh))
        study.claim(claim, difference(*scored).lower, f"Median {medians(*scored)}; on fresh noise, {medians(*again)}.")
    count = max(1, round(0.14 * study.runs))  # the paper's 7 of 50
    tops = [np.sort(totals[ArmCondition(1, normalised, True)])[:count].mean() for normalised in (True, False)]
    study.claim(
        "With noise, the top runs of order 1 do about as well without Cn as with it.",
        max(tops) <= 1.15 * min(tops),
        f"The best {count} average {tops[0]:.1f} s with Cn and {tops[1]:.1f} s without. We take “about” as within 15%.",
    )


def _claims_without_noise(study: Study, totals: Mapping[ArmCondition, np.ndarray]) -> None:
    bests = {key: values.min() for key, values in totals.items() if not key.noisy}
    odd = bests.pop(ArmCondition(1, True, False))
    low, high = min(bests.values()), max(bests.values())
    study.claim(
        "Without noise, all laws reach a similar best time except order 1 with Cn.",
        odd - high > high - low,
        f"Its best is {odd:.1f} s, and the others' lie from {low:.1f} to {high:.1f} s. The claim holds if it is "
        "further from them than they are from each other.",
    )
    study.claim("Without noise, order 3 with Cn finds a good law most easily.", *_leads(totals, False))


def chatter(study: Study, bench: ArmExperiments) -> None:
    winners = {key: w for key, w in bench.primary.items() if not key.noisy}
    motions = {key: bench.record(w.problem, w.family, w.genes, [LIGHTEST]) for key, w in winners.items()}
    swings = {key: motion.swings[:, 0] for key, motion in motions.items()}
    study.section(
        "Chatter",
        f"The lightest and shortest case, 0.1 kg over 0.1 m, without noise. A swing is a change of the force's sign by "
        f"{arm.MAX_FORCE:g} N or more in one step, and a winner chatters if it swings more than twice.",
    )
    study.table(
        "chatter",
        ["Law", "Winners that chatter (%)", "Median swings"],
        ([key.law, percent(counts > MOST_CALM_SWINGS), median(counts)] for key, counts in swings.items()),
    )
    for order in (1, 3):
        keys = {"without Cn": ArmCondition(order, False, False), "with Cn": ArmCondition(order, True, False)}
        typical = {label: motions[key].force[swings[key].argsort()[bench.runs // 2], 0] for label, key in keys.items()}
        draw = partial(figures.forces, typical, problem().dt, 1.0)
        study.figure(f"force-order-{order}", draw, f"Order {order}: the winners with the median number of swings.")
    with_cn, without = (_pooled(swings, normalised=level) > MOST_CALM_SWINGS for level in (True, False))
    study.claim(
        "Cn greatly reduces the force's oscillation in the lightest case.",
        difference(with_cn, without).lower,
        f"{with_cn.sum()} of {len(with_cn)} winners chatter with it, and {without.sum()} without "
        f"({difference(with_cn, without)}).",
    )
    first, third = (swings[ArmCondition(order, False, False)] for order in (1, 3))
    study.claim(
        "Without Cn, order 1 oscillates more than order 3.",
        difference(first, third).higher,
        f"A median of {np.median(first):g} swings against {np.median(third):g} ({difference(first, third)}).",
    )


def whole_range(study: Study, bench: ArmExperiments) -> None:
    anywhere = {noisy: problem(noisy, cases=None) for noisy in (False, True)}

    def successes(key: ArmCondition, scenarios: int | list[dict[str, float]]) -> np.ndarray:
        winners = bench.primary[key]
        scored = ec.evaluate(
            anywhere[key.noisy], winners.family, winners.genes, scenarios, bench.seed, threads=bench.options.threads
        )
        return scored.outcome == ec.Outcome.SUCCESS

    outcomes = {key: successes(key, _PAIRS) for key in CONDITIONS}
    shares = {key: 100 * flags.mean(axis=1) for key, flags in outcomes.items()}
    study.section(
        "Across the whole range",
        f"Every winner on {_PAIRS:,} pairs of mass (0.1 to 10 kg) and distance (0.1 to 5 m), drawn log-uniformly, "
        "with the noise that it was evolved under.",
    )
    study.table(
        "whole-range",
        ["Condition", "The best winner succeeds (%)", "The median winner succeeds (%)"],
        ([str(key), percent(outcomes[key][w.best]), median(shares[key])] for key, w in bench.primary.items()),
    )
    masses, distances = (np.geomspace(ends[0], ends[-1], _GRID) for ends in (arm.MASSES, arm.DISTANCES))
    grid = [{"mass": mass, "x_setpoint": distance} for distance, mass in product(distances, masses)]
    for key in (ArmCondition(3, False, False), ArmCondition(3, True, False)):
        draw = partial(figures.success_map, masses, distances, successes(key, grid).mean(axis=0).reshape(_GRID, _GRID))
        study.figure(f"range-{key.slug}", draw, f"O{str(key)[1:]}. The dots are the cases that it was evolved on.")
    for claim, factor, levels in (
        ("Order 3 works over a wider range of mass and distance than order 1.", "order", (3, 1)),
        ("Cn makes a law less sensitive to mass and distance.", "normalised", (True, False)),
    ):
        first, second = (_pooled(shares, **{factor: level}) for level in levels)
        study.claim(
            claim,
            difference(first, second).higher,
            f"The median winner succeeds on {np.median(first):.1f}% of the range against {np.median(second):.1f}% "
            f"({difference(first, second)}).",
        )
