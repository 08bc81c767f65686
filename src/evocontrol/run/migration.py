"""Opening and resuming runs of format version 1."""

from __future__ import annotations

import re
from typing import Any

from msgspec.structs import replace

from evocontrol.model.margins import MARGINS
from evocontrol.model.traced import Measure, TracedProblem
from evocontrol.state import within
from evocontrol.validation.findings import Finding, Validation

_BY_DEFAULT = " by default"  # ended the label of a measure that the user had not stated

_KEPT = ("leader", "met", "selection.work", "selection._hard", "selection._fragile")
_RENAMED = {
    "_work": "work",
    "_selected_at": "selected_at",
    "_doublings": "schedule.doublings",
    "_has_begun_again": "task.has_begun_again",
    "selection.champion": "selection.champion.candidate",
}


def problem_from_version_1(problem: TracedProblem) -> TracedProblem:
    """Only its label told a default requirement from a stated one."""

    def marked(measure: Measure) -> Measure:
        label = measure.label.removesuffix(_BY_DEFAULT)
        return replace(measure, label=label, origin="default") if measure.margin and label != measure.label else measure

    return replace(problem, scoring=replace(problem.scoring, measures=tuple(map(marked, problem.scoring.measures))))


def verdict_from_version_1(validation: Validation) -> Validation:
    """Only its label told which margin a finding was of."""

    def marked(finding: Finding) -> Finding:
        name = finding.label.partition("(")[0]
        return replace(finding, margin=name) if name in MARGINS and finding.label == f"{name}()" else finding

    return replace(validation, findings=tuple(map(marked, validation.findings)))


def from_version_1(saved: dict[str, Any], fresh: dict[str, Any]) -> dict[str, Any]:
    """The search goes on as it stood, as the race's first entrant. Its champion must be judged again."""
    kept = {name: value for name, value in saved.items() if name in _KEPT or name.startswith(("searcher.", "task."))}
    kept |= {new: saved[old] for old, new in _RENAMED.items() if old in saved}
    return {name: value for name, value in fresh.items() if not name.startswith("0.searcher.")} | within("0", kept)


def as_in_version_1(run: dict[str, Any]) -> dict[str, Any]:
    """What a run began with, less what today's code derives differently from the same problem.

    That is the graphs, whose operations depend on the tracer, the requirements that are added by default, the
    start's printed law, the field that `Gene` has gained since, and the one that a simulator's survey has lost.
    """
    run = {
        **run,
        "family": re.sub(r", natural_bounds=\w+", "", str(run.get("family"))),
        "start": bool(run.get("start")),
    }
    if isinstance(survey := run.get("survey"), dict):
        run["survey"] = {name: value for name, value in survey.items() if name != "is_sparse"}
    problem = run.get("problem")
    if not (isinstance(problem, dict) and isinstance(scoring := problem.get("scoring"), dict)):
        return {name: _without_graphs(value) for name, value in run.items() if name not in ("law", "features")}
    added = (m for m in scoring["measures"] if m.get("origin") == "default" or m["label"].endswith(_BY_DEFAULT))
    defaults = {str(m["label"]).removesuffix(_BY_DEFAULT) for m in added}
    specs = {
        "objective": scoring["objective"] and _without_functions(scoring["objective"]["label"]),
        "requirements": [
            f"{_without_functions(limit['formula']['label'])} {limit['sense']} {limit['limit']}"
            for limit in scoring["requirements"]
            if limit["formula"]["label"] not in defaults
        ],
    }
    return as_in_version_1({**run, "problem": {**problem, "scoring": None, "trials": None}}) | specs


def _without_functions(label: str) -> str:
    """A label up to its first function, whose expression version 1 did not show; and without numbers for twins."""
    return re.sub(r"\b(Integral|Peak|Final)\((?!').*| #\d+", r"\1", label)


def _without_graphs(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return None if "operations" in value else {name: _without_graphs(part) for name, part in value.items()}
