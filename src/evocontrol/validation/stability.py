"""The verdict's findings on the linearised loop."""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.controller import Controller
from evocontrol.linear.margins import STABILITY, Margins, for_controller, margins, some_margins
from evocontrol.linear.target import target
from evocontrol.model.scenarios import Scenarios, whole_rounds
from evocontrol.model.traced import Limit, TracedProblem
from evocontrol.validation.findings import Finding
from evocontrol.validation.judging import Sample

_WORK, _FEWEST = 3e9, 16  # operations and scenarios, for margins that are only shown
# By the name of each margin's class: its field in `Margins`, and 1 if a large value is bad.
_FIELDS = {
    "PeakSensitivity": ("peak_sensitivity", 1),
    "GainMargin": ("gain_margin", -1),
    "PhaseMargin": ("phase_margin", -1),
    "DelayMargin": ("delay_margin", -1),
    STABILITY: ("instability", 1),
}


class LenientMargins:
    """A source of margins for plants far from the declared ones: NaN, and no error, where there is no equilibrium."""

    work = 0.0

    def __init__(self, problem: TracedProblem, controller: Controller) -> None:
        self.problem, self.controller = problem, controller
        self._known: dict[bytes, Margins] = {}

    def __call__(self, name: str, scenarios: Scenarios, hopeful: object = None) -> np.ndarray:
        if (key := scenarios.table.tobytes()) not in self._known:
            names = {str(measure.source) for measure in self.problem.scoring.measures}
            self._known[key] = some_margins(self.problem, self.controller, scenarios, names)
        return getattr(self._known[key], _FIELDS[name][0])[None]


def stability_measure(problem: TracedProblem, requirement: Limit | None = None) -> int | None:
    """The number of the measure that keeps every loop stable, if this requirement or any does that."""
    for limit in problem.scoring.requirements if requirement is None else [requirement]:
        place = limit.formula.lone_measure
        if place is not None and (limit.sense, limit.limit) == ("<=", 0):
            measure = problem.scoring.measures[place]
            if (measure.source, measure.combine, measure.given) == (STABILITY, "max", ()):
                return place
    return None


def stability_finding(sample: Sample, instability: np.ndarray) -> Finding:
    """Unlike a spec, it must hold in every scenario."""
    finding = sample.count("stability", "Stable at the target", instability > 0, instability)
    return replace(finding, met=finding.passed == finding.tried)


def margin_findings(sample: Sample, controller: Controller, with_stability: bool) -> list[Finding]:
    """The worst of each margin, for information; none if the plant has no equilibrium."""
    if target(sample.problem) is None:
        return []
    affordable = max(int(_WORK / for_controller(sample.problem, controller).loop_work), _FEWEST)
    sample = sample.take(slice(whole_rounds(sample.problem, affordable)))
    found = margins(sample.problem, controller, sample.scenarios)
    if not found.found.any():
        return []
    findings = [replace(stability_finding(sample, found.instability), decisive=False)] if with_stability else []
    stated = {STABILITY, *(measure.source for measure in sample.problem.scoring.measures)}
    for name, (field, sign) in _FIELDS.items():
        if name not in stated and found.stable.all():
            values = getattr(found, field)
            worst = np.argmax(sign * values)
            findings.append(
                Finding(
                    kind="margin", label=f"{name}()", met=True, decisive=False, statistic="worst", tried=len(values),
                    value=float(values[worst]), worst=sample.scenario(worst),
                )
            )  # fmt: skip
    return findings
