"""What the evolution loop needs of a problem, whichever way it is simulated."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from evocontrol.analysis.validation import Validation, check
from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import Form, Survey
from evocontrol.engine.blocks.base import pack
from evocontrol.engine.cpu import Options
from evocontrol.engine.scores import Scores, score
from evocontrol.errors import InputError
from evocontrol.model import scenarios as sets
from evocontrol.model.interface import Interface
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import TracedProblem
from evocontrol.run.survey import PlantSurvey


class Standings(Protocol):
    """How N candidates did."""

    @property
    def levels(self) -> np.ndarray:
        """N × levels to rank by; the last is the cost."""

    @property
    def feasible(self) -> np.ndarray: ...

    @property
    def work(self) -> float:
        """Roughly how many operations it took."""


class Task(Protocol):
    problem: Any  # plain data, for the run folder
    name: str
    interface: Interface
    survey: Survey
    noisy: bool  # whether scenarios differ from draw to draw
    stop_at: float | None
    training_size: int
    selection_size: int

    def draw(self, count: int, rng: np.random.Generator) -> Scenarios: ...

    def score(self, form: Form, candidates: np.ndarray, scenarios: Scenarios, fair: int | None = None) -> Standings:
        """Scenarios after the first `fair` are hard ones, which must not bias a mean."""

    def harder(self, form: Form, candidate: np.ndarray, known: Scenarios, rng: np.random.Generator) -> Scenarios:
        """Scenarios to train on besides fresh ones, because they break this candidate or came near to."""

    def passes_trials(self, form: Form, candidate: np.ndarray) -> bool: ...

    def validate(self, controller: Controller, seed: int) -> Validation: ...


class PlantTask:
    """A traced plant on the compiled engine."""

    def __init__(self, problem: TracedProblem, options: Options) -> None:
        scoring = problem.scoring
        has_aim = scoring.objective or scoring.requirements or scoring.can_fail or scoring.can_succeed
        if not has_aim:
            raise InputError("The problem does not say what is wanted. Give it minimize=, require=, fail= or succeed=.")
        self.problem, self.options = problem, options
        self.name, self.interface, self.noisy = problem.name, problem.interface, problem.is_random
        self.survey: Survey = PlantSurvey(problem)
        self.stop_at = problem.stop_at
        if self.stop_at is None and (problem.trials or not scoring.objective):
            self.stop_at = np.inf
        self.training_size, self.selection_size = (sets.whole_rounds(problem, size) for size in (16, 256))

    def draw(self, count: int, rng: np.random.Generator) -> Scenarios:
        return sets.draw(self.problem, count, rng)

    def score(self, form: Form, candidates: np.ndarray, scenarios: Scenarios, fair: int | None = None) -> Scores:
        return score(self.problem, pack(form, candidates, len(scenarios)), scenarios, self.options, fair=fair)

    def harder(self, form: Form, candidate: np.ndarray, known: Scenarios, rng: np.random.Generator) -> Scenarios:
        return known

    def passes_trials(self, form: Form, candidate: np.ndarray) -> bool:
        def passes(trial: TracedProblem) -> bool:
            scenarios = sets.draw(trial, sets.whole_rounds(trial, 256), np.random.default_rng(0))
            return bool(score(trial, pack(form, candidate[None], len(scenarios)), scenarios, self.options).feasible[0])

        return all(map(passes, self.problem.trials))

    def validate(self, controller: Controller, seed: int) -> Validation:
        return check(self.problem, controller, seed, self.options.threads)
