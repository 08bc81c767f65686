"""The search for a log's problem, on the corners of its spread."""

from __future__ import annotations

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from msgspec import structs

from evocontrol.controllers.controller import Controller
from evocontrol.engine.dispatch import Options
from evocontrol.engine.scores import Scores
from evocontrol.model import scenarios as sets
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import Limit, TracedProblem
from evocontrol.run.budget import Budget
from evocontrol.run.plant_task import PlantTask
from evocontrol.run.race import Race
from evocontrol.validation.verdict import Validation, check, compare

UNSEEN = 300  # scenarios
PI_RULES = ("simc-pi", "amigo-pi", "ziegler-nichols-pi")
PID_RULES = ("simc-pi", "simc", "amigo", "ziegler-nichols")
# The share of each limit that the search keeps in hand: the few corners only estimate the whole spread.
_IN_HAND = {"PeakSensitivity": 0.005, "Chatter": 0.1, "Overshoot": 0.35}
_LEAST_GENERATIONS, _PATIENCE, _PROGRESS = 25, 10, 0.02
_DELAY = "u.delay"


class CornerTask(PlantTask):
    """A low-order plant is at its worst where each parameter is at one end of its range.

    So a few fixed scenarios stand for the thousands that selection would draw. The verdict is still on random ones.
    """

    def __init__(self, problem: TracedProblem, options: Options) -> None:
        super().__init__(problem, options)
        self.noisy, self.stages, self.audit_size = False, (len(_corners(problem)),), 0
        self.hurdles = self._hurdles()
        scoring = self.problem.scoring

        def tightened(requirement: Limit) -> Limit:
            in_hand = _IN_HAND.get(requirement.formula.label.partition("(")[0], 0.0)
            return structs.replace(requirement, limit=requirement.limit * (1 - in_hand))

        requirements = tuple(map(tightened, scoring.requirements))
        self._strict = structs.replace(self.problem, scoring=structs.replace(scoring, requirements=requirements))

    def draw(self, count: int, rng: np.random.Generator) -> Scenarios:
        return sets.listed(self.problem, _corners(self.problem)[:count], rng)

    def _scores(self, *arguments: Any) -> Scores:
        return replace(super()._scores(*arguments), problem=self._strict)

    def validate(self, controller: Controller, seed: int, subsampling: int) -> Validation:
        verdict = check(self.problem, controller, seed, self.options.threads, UNSEEN, subsampling)
        rules = PID_RULES if controller.design.family == "pid" else PI_RULES
        return compare(self.problem, controller, verdict, seed, self.options.threads, rules)


class BriefBudget(Budget):
    """A model from a log is good to a tenth, so the last per cent of its cost is not worth waiting for."""

    def reason_to_stop(self, race: Race) -> str | None:
        history = race.history
        if len(history) >= _LEAST_GENERATIONS:
            then, now = history[-1 - _PATIENCE], history[-1]
            if then.feasible and now.champion > (1 - _PROGRESS) * then.champion:
                return f"the cost fell by under {_PROGRESS:.0%} in {_PATIENCE} generations"
        return super().reason_to_stop(race)


def _corners(problem: TracedProblem) -> list[dict[str, float]]:
    low, high = (
        dict(zip(problem.quantities, map(float, problem.draw([share] * len(problem.quantities))), strict=True))
        for share in (0.0, 1.0)
    )
    names = problem.drawn
    corners = [dict(zip(names, ends, strict=True)) for ends in product(*((low[k], high[k]) for k in names))]
    # The exception: a delay between samples smooths, and so hides, a derivative that rings from sample to sample.
    liveliest = {k: low[k] if k.endswith("lag") else max(low[k], high[k], key=abs) for k in names}
    longest = int(high[_DELAY] / problem.dt)
    whole = [steps * problem.dt for steps in (longest, longest - 1) if steps * problem.dt > low[_DELAY]]
    return corners + [{**liveliest, _DELAY: delay} for delay in whole]
