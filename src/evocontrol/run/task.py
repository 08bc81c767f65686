"""What the evolution loop needs of a problem, whichever way it is simulated."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from evocontrol.analysis.validation import Validation
from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import Form, Survey
from evocontrol.model.interface import Interface
from evocontrol.model.scenarios import Scenarios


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

    def hardest(self, candidate: int) -> np.ndarray:
        """The few scenarios that are most worth training this candidate on."""


class Lessons(NamedTuple):
    """What selection has learnt, by which a few scenarios stand for its whole set."""

    late: Scenarios | None = None  # these run on past their end, and count only if they fail
    outliers: int | None = None  # left out of a worst-case cost; by default, as many as the scenarios would have
    fragile: Sequence[int] = ()  # the places of the scenarios that hold the worst margins
    exact: bool = False  # whether margins take no short cut, where that is affordable


class Task(ABC):
    problem: Any  # plain data, for the run folder
    identity: dict[str, Any]  # plain data that must be the same when a run is resumed
    interface: Interface
    survey: Survey
    noisy: bool  # whether scenarios differ from draw to draw
    stop_at: float | None
    training_size: int
    stages: tuple[int, ...]  # how many scenarios each stage of selection has
    keeps_hard_apart = False  # whether `score` keeps hard scenarios out of its means
    audit_size = 0  # how many the last champion must pass, if the stages leave a doubt

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Scenarios: ...

    @abstractmethod
    def score(
        self,
        form: Form,
        candidates: np.ndarray,
        scenarios: Scenarios,
        fair: int | None = None,
        lessons: Lessons | None = None,
    ) -> Standings:
        """Scenarios after the first `fair` are hard ones, which must not bias a mean."""

    @abstractmethod
    def missed(self, standings: Any, candidate: int) -> str:
        """In a few words, what a candidate that fell short was furthest from."""

    @abstractmethod
    def validate(self, controller: Controller, seed: int) -> Validation: ...

    def outliers(self, count: int) -> int:
        """How many of `count` random scenarios a worst-case cost leaves out."""
        return 0

    def most_fragile(self, standings: Any, candidate: int) -> list[int]:
        """The scenarios with a candidate's worst margins, if no others count."""
        return []

    def scout(self, form: Form, candidate: np.ndarray, scenarios: Scenarios) -> tuple[list[int], float]:
        """The same without running any episode, and the work that it took."""
        return [], 0.0

    def late_failures(self, form: Form, candidate: np.ndarray, scenarios: Scenarios) -> tuple[np.ndarray, float]:
        """The scenarios that fail if they run on past their end, and the work that finding them took."""
        return np.empty(0, int), 0.0

    def confirms(self, form: Form, candidate: np.ndarray) -> bool:
        """Whether a candidate that meets the limits still does in the verdict's arithmetic."""
        return True

    def passes_trials(self, form: Form, candidate: np.ndarray) -> bool:
        return True

    def precise(self) -> Task:
        """The same task, scored as exactly as validation is."""
        return self

    def met_together(self, standings: Any) -> set[int]:
        """For each candidate whose episodes all ended well, the requirements that it met, as bits."""
        return set()
