"""The verdict on a controller, from scenarios that it never met."""

from __future__ import annotations

import numpy as np

from evocontrol.analysis.findings import Validation as Validation
from evocontrol.controllers.controller import Controller
from evocontrol.engine.blocks.finished import installed
from evocontrol.engine.cpu import Options
from evocontrol.engine.scores import score
from evocontrol.errors import whole
from evocontrol.model import scenarios as sets
from evocontrol.model.metrics import Outcome
from evocontrol.model.problem import Problem, traced
from evocontrol.model.traced import TracedProblem

_STREAM = 2  # keeps these scenarios apart from those that a run with the same seed trains and selects on


def check(problem: TracedProblem, controller: Controller, seed: int, threads: int | None = None) -> Validation:
    """The check that ends every run."""
    problem, batch = installed(problem, controller)
    scenarios = sets.draw(problem, sets.whole_rounds(problem, 2000), np.random.default_rng([seed, _STREAM]))
    scores = score(problem, batch, scenarios, Options("float64", refinement=2, threads=threads))
    failures = int((scores.outcome >= Outcome.FAILURE).sum())
    return Validation(
        feasible=bool(scores.feasible[0]), cost=float(scores.cost[0]), scenarios=len(scenarios), failures=failures
    )


def validate(problem: Problem | TracedProblem, controller: Controller, seed: int = 0) -> Validation:
    return check(traced(problem), controller, whole(seed, "seed", least=0))
