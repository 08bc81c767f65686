"""Resuming from a checkpoint of format version 1."""

from __future__ import annotations

from typing import Any

_KEPT = ("leader", "met", "selection.work", "selection._hard", "selection._fragile")
_RENAMED = {
    "_work": "work",
    "_selected_at": "selected_at",
    "_doublings": "schedule.doublings",
    "_has_begun_again": "task.has_begun_again",
    "selection.champion": "selection.champion.candidate",
}


def from_version_1(saved: dict[str, Any], fresh: dict[str, Any]) -> dict[str, Any]:
    """The search goes on as it stood. The champion has no rank, and must be judged again; patience starts afresh."""
    kept = {name: value for name, value in saved.items() if name in _KEPT or name.startswith(("searcher.", "task."))}
    own = {name: value for name, value in fresh.items() if not name.startswith("searcher.")}
    return own | kept | {new: saved[old] for old, new in _RENAMED.items() if old in saved}


def as_in_version_1(run: dict[str, Any]) -> dict[str, Any]:
    """What a run began with, less what today's code derives differently from the same problem.

    That is the graphs, whose operations depend on the tracer, and the requirements that are added by default.
    """
    problem = run.get("problem")
    if not (isinstance(problem, dict) and isinstance(scoring := problem.get("scoring"), dict)):
        return {name: _without_graphs(value) for name, value in run.items() if name not in ("law", "features")}
    defaults = {str(m["label"]).removesuffix(" by default") for m in scoring["measures"] if "by default" in m["label"]}
    specs = {
        "objective": scoring["objective"] and scoring["objective"]["label"],
        "requirements": [
            f"{limit['formula']['label']} {limit['sense']} {limit['limit']}"
            for limit in scoring["requirements"]
            if limit["formula"]["label"] not in defaults
        ],
    }
    return as_in_version_1({**run, "problem": {**problem, "scoring": None, "trials": None}}) | specs


def _without_graphs(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return None if "operations" in value else {name: _without_graphs(part) for name, part in value.items()}
