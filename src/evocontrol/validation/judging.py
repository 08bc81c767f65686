"""From one controller's scores to a finding on each spec."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.engine.dispatch import Options
from evocontrol.engine.scores import Scores
from evocontrol.model.metrics import Outcome
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import Limit, Measure, MeasureFormula, TracedProblem
from evocontrol.validation.confidence import allowed_misses, bootstrap_bound, least_rate
from evocontrol.validation.findings import Finding, Kind, Scenario

_SCENARIOS_FOR_OUTLIER = 1000  # the usual cost leaves out one worst scenario in so many, if the pass rate allows
_LEAST_ROUNDS = 30  # of the cases; the bootstrap says little about fewer


@dataclass(frozen=True)
class VerdictSample:
    """The scenarios that a verdict rests on."""

    problem: TracedProblem
    scenarios: Scenarios
    options: Options

    def take(self, indices: Any) -> VerdictSample:
        return VerdictSample(self.problem, self.scenarios.take(indices), self.options)

    @cached_property
    def random(self) -> bool:
        return self.problem.is_random

    @property
    def allowed(self) -> int:
        """How many may miss a worst-case spec. No sample proves a worst case, but listed cases are all there is."""
        return allowed_misses(len(self.scenarios), self.problem.pass_rate) if self.random else 0

    def scenario(self, index: Any, given: tuple[tuple[str, float], ...] = ()) -> Scenario:
        return {**self.scenarios[int(index)], **dict(given), **self.options.for_replay}

    def count(self, kind: Kind, label: str, bad: np.ndarray, badness: np.ndarray | None = None) -> Finding:
        """The finding on something that each scenario passes or not."""
        tried, passed = len(bad), int((~bad).sum())
        worst = np.argmax(bad if badness is None else np.where(bad, badness, -np.inf))
        return Finding(
            kind=kind,
            label=label,
            met=tried - passed <= self.allowed,
            statistic="worst",
            tried=tried,
            passed=passed,
            rate_bound=least_rate(passed, tried) if self.random else None,
            worst=self.scenario(worst) if bad.any() else None,
        )


def outcome_findings(sample: VerdictSample, scores: Scores) -> list[Finding]:
    scoring, outcome, steps = sample.problem.scoring, scores.outcome[0], scores.steps[0]
    found = []
    if scoring.can_fail and not scoring.limits_failures:
        found.append(sample.count("failure", "No failure", outcome >= Outcome.FAILURE, -steps))
    if scoring.can_succeed:
        found.append(sample.count("success", "Success in time", outcome != Outcome.SUCCESS, -steps))
    if (diverged := outcome == Outcome.DIVERGED).any():
        found.insert(0, replace(sample.count("failure", "No value goes non-finite", diverged, -steps), met=False))
    return found


def requirement_finding(sample: VerdictSample, scores: Scores, requirement: Limit) -> Finding:
    measures = _measures(sample.problem, requirement.formula)
    finding = _measured(sample, scores, requirement.formula, -1 if requirement.sense == ">=" else 1)
    finding = replace(finding, kind="requirement", sense=requirement.sense, limit=requirement.limit)
    met = bool(scores.excess(requirement, scores.combined)[0] <= 0) and finding.settled
    measured = np.ones(len(sample.scenarios), bool)
    if late := [n for n in measures if n in scores.unmeasured]:
        measured = ~np.any([scores.unmeasured[n][0] for n in late], axis=0)
        opens = max(measures[n].opens for n in late) * sample.problem.dt
        detail = (
            f"{finding.label} is measured only where succeed= has not ended the episode before its window opens, at "
            f"{opens:g} s: in {measured.sum():,} of {len(measured):,}. "
            "A controller that always succeeds sooner cannot meet it, so drop one of the two if speed matters."
        )
        finding = replace(finding, tried=int(measured.sum()), detail=detail)
        if not measured.any():
            return replace(finding, met=False, value=None, value_bound=None)
    if len(measures) == 1 and finding.statistic not in ("mean", "sum"):
        bad = np.broadcast_to(scores.excess(requirement, scores.values), scores.outcome.shape)[0] > 0
        counted = sample.take(measured).count("requirement", "", bad[measured])
        finding = replace(finding, passed=counted.passed, rate_bound=counted.rate_bound)
        met = counted.met if finding.statistic == "worst" else met
    return replace(finding, met=met)


def objective_finding(sample: VerdictSample, scores: Scores) -> Finding | None:
    if (objective := sample.problem.scoring.objective) is None:
        return None
    outliers = min(sample.allowed, len(sample.scenarios) // _SCENARIOS_FOR_OUTLIER)
    cost, usual = float(scores.cost[0]), float(dataclasses.replace(scores, outliers=outliers).cost[0])
    return replace(_measured(sample, scores, objective, 1), value=cost, usual=None if usual == cost else usual)


def _measures(problem: TracedProblem, formula: MeasureFormula) -> dict[int, Measure]:
    return {n: problem.scoring.measures[n] for n, used in enumerate(formula.graph.used(0)) if used}


def is_worst_case(problem: TracedProblem, formula: MeasureFormula) -> bool:
    """Whether a limit on this formula is one on every single scenario."""
    return [_statistic(measure) for measure in _measures(problem, formula).values()] == ["worst"]


def _statistic(measure: Measure) -> str:
    if measure.combine == "quantile":
        return f"{measure.level:g} quantile"
    return "worst" if measure.combine in ("max", "min") else measure.combine


def _measured(sample: VerdictSample, scores: Scores, formula: MeasureFormula, sign: int) -> Finding:
    """A formula's value, bound and worst scenario. `sign` is 1 if large values are bad, and -1 if small ones are."""

    def badness(values: list[np.ndarray]) -> np.ndarray:
        signed = sign * np.asarray(formula.graph(values)[0], dtype=float)
        return np.where(np.isnan(signed), np.inf, signed).ravel()

    measures, tried = _measures(sample.problem, formula), len(sample.scenarios)
    statistics, givens = {_statistic(m) for m in measures.values()}, {m.given for m in measures.values()}
    unsettled, settled = np.zeros(tried, bool), True
    for n, measure in measures.items():
        if measure.ceiling is not None:
            never = ~(scores.values[n][0] <= measure.ceiling)
            unsettled |= never
            # A mean of times is no time if some of them never came.
            averaged = measure.combine in ("mean", "sum")
            settled &= bool(never.sum() <= sample.allowed if averaged else scores.combined[n][0] <= measure.ceiling)
    value, bound = sign * float(badness(scores.combined)[0]), None
    cases = len(sample.problem.cases) or 1
    if sample.random and "worst" not in statistics and math.isfinite(value) and tried >= _LEAST_ROUNDS * cases:
        bound = sign * bootstrap_bound(
            sign * value, lambda picks: badness(_bootstrap(scores, measures, picks)), tried, cases
        )
    lone = measures.get(formula.lone_measure) if formula.lone_measure is not None else None
    return Finding(
        kind="cost",
        margin=lone.margin.name if lone and lone.margin else "",
        at=lone.at if lone else (),
        is_default=bool(lone and lone.origin == "default"),
        label=formula.label,
        met=True,
        statistic=statistics.pop() if len(statistics) == 1 else "",
        value=value,
        value_bound=bound,
        tried=tried,
        unsettled=int(unsettled.sum()),
        settled=settled,
        unstable=any(m.grades_instability(float(scores.combined[n][0])) for n, m in measures.items()),
        worst=sample.scenario(np.argmax(badness(scores.values)), givens.pop() if len(givens) == 1 else ()),
    )


def _bootstrap(scores: Scores, measures: dict[int, Measure], picks: np.ndarray) -> list[np.ndarray]:
    """The measures, combined over each of many resamples of the scenarios."""
    values = [values[0][picks] if n in measures else values for n, values in enumerate(scores.values)]
    return Scores.of(scores.problem, values, scores.steps, scores.outcome).combined
