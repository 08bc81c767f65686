"""The verdict's findings on the linearised loop."""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.controller import Controller
from evocontrol.linear.assessment import Table
from evocontrol.linear.margins import STABILITY, for_controller, some_margins
from evocontrol.linear.points import loops_of, own_loops
from evocontrol.linear.target import target
from evocontrol.model.margins import MARGINS, Bandwidth, DelayMargin, GainMargin, PeakSensitivity, PhaseMargin
from evocontrol.model.scenarios import Scenarios, whole_rounds
from evocontrol.model.specs import margin_label
from evocontrol.model.traced import Limit, MarginKey, TracedProblem
from evocontrol.validation.findings import Finding
from evocontrol.validation.judging import VerdictSample

_WORK = 3e9  # operations, for margins that are only shown
_FEWEST = 16  # scenarios for those, whatever they cost
_SHOWN_AT_INPUTS = PeakSensitivity, GainMargin, PhaseMargin, DelayMargin
_SHOWN_AT_POINTS = PeakSensitivity, GainMargin, PhaseMargin, Bandwidth


class LenientMargins:
    """A source of margins for plants far from the declared ones: NaN, and no error, where there is no equilibrium."""

    work = 0.0

    def __init__(self, problem: TracedProblem, controller: Controller) -> None:
        self.problem, self.controller = problem, controller
        self._known: dict[bytes, Table] = {}

    def __call__(self, margin: MarginKey, scenarios: Scenarios, ranking: object = None) -> np.ndarray:
        if (content := scenarios.table.tobytes()) not in self._known:
            keys = {measure.margin for measure in self.problem.scoring.measures if measure.margin}
            self._known[content] = some_margins(self.problem, self.controller, scenarios, keys)
        return self._known[content][margin.at].of(margin)[None]


def stability_measure(problem: TracedProblem, requirement: Limit | None = None) -> int | None:
    """The number of the measure that keeps every loop stable, if this requirement or any does that."""
    for limit in problem.scoring.requirements if requirement is None else [requirement]:
        place = limit.formula.lone_measure
        if place is not None and (limit.sense, limit.limit) == ("<=", 0):
            measure = problem.scoring.measures[place]
            if (measure.source, measure.combine, measure.given) == (STABILITY, "max", ()):
                return place
    return None


def stability_finding(sample: VerdictSample, instability: np.ndarray) -> Finding:
    """Stability at the target. Unlike a spec, it must hold in every scenario."""
    finding = sample.count("stability", "Stable at the target", instability > 0, instability)
    return replace(finding, met=finding.passed == finding.tried)


def shown_points(problem: TracedProblem, controller: Controller) -> list[tuple[str, ...]]:
    """Where margins are shown besides the plant's inputs: at each of a diagram's loops, and wherever one is stated."""
    loops = [(name,) for name in own_loops(loops_of(problem, controller))]
    return list(dict.fromkeys([*loops, *(measure.at for measure in problem.scoring.measures if measure.at)]))


def margin_findings(sample: VerdictSample, controller: Controller, with_stability: bool) -> list[Finding]:
    """The worst of each margin that no requirement shows, for information; none if the plant has no equilibrium."""
    problem = sample.problem
    if target(problem) is None:
        return []
    points = shown_points(problem, controller)
    work = for_controller(problem, controller).loop_work * (1 + len(points) / 2)
    sample = sample.take(slice(whole_rounds(problem, max(int(_WORK / work), _FEWEST))))
    required = {(measure.source, measure.at) for measure in problem.scoring.measures}
    keys = [MarginKey(kind.__name__) for kind in _SHOWN_AT_INPUTS]
    keys += [MarginKey(kind.__name__, at) for at in points for kind in _SHOWN_AT_POINTS]
    keys = [key for key in keys if key[:2] not in required]
    table = some_margins(problem, controller, sample.scenarios, keys)
    if not (found := table[()]).found.any():
        return []
    findings = [replace(stability_finding(sample, found.instability), decisive=False)] if with_stability else []
    for key in keys if found.stable.all() else ():
        values = table[key.at].of(key)
        worst = np.argmax(values if MARGINS[key.name].is_peak else -values)
        findings.append(
            Finding(
                kind="margin", label=margin_label(key.name, key.at), met=True, decisive=False, statistic="worst",
                tried=len(values), value=float(values[worst]), worst=sample.scenario(worst), margin=key.name, at=key.at,
            )
        )  # fmt: skip
    return findings
