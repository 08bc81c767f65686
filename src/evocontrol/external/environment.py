"""Handing a problem out, to compare with reinforcement learning. Gymnasium is imported only then."""

from __future__ import annotations

from typing import Any

from evocontrol import registry
from evocontrol.errors import extra, positive
from evocontrol.model.problem import traced


def as_environment(problem: Any, *, failure_cost: float | None = None) -> Any:
    """A problem, or a built-in one's name, as a Gymnasium environment whose return is minus the episode's cost.

    An observation is the readings and then the setpoints, as `Controller.act` takes them. Failing costs
    `failure_cost` for each step that it loses: by default as much as the costliest step so far, and at least 1.
    """
    extra("gymnasium", "gym")
    from evocontrol.external.problem_env import ProblemEnv

    problem = registry.builtin(problem).problem if isinstance(problem, str) else problem
    stated = None if failure_cost is None else positive(failure_cost, "failure_cost", or_zero=True)
    return ProblemEnv(traced(problem), stated)
