"""What the evolution loop needs of a problem, whichever way it is simulated."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import Form, Survey
from evocontrol.model.interface import Interface
from evocontrol.model.scenarios import Scenarios
from evocontrol.run.rank import Contender
from evocontrol.run.schedule import ScenarioSchedule
from evocontrol.run.stopping import Patience
from evocontrol.search.base import Searcher
from evocontrol.search.objective import Objective
from evocontrol.validation.findings import Validation

if TYPE_CHECKING:
    from evocontrol.run.selection import Selection


class Standings(ABC):
    """How N candidates did on some scenarios."""

    rank_keys: np.ndarray  # N × keys to rank by: the shortfalls of a `Rank`, if they count, and last the cost
    feasible: np.ndarray
    work: float  # roughly how many operations it took

    @abstractmethod
    def hardest(self, candidate: int) -> np.ndarray:
        """The few scenarios that are most worth training this candidate on."""

    @abstractmethod
    def missed(self, candidate: int) -> str:
        """In a few words, what a candidate that fell short was furthest from."""

    def most_fragile(self, candidate: int) -> list[int]:
        """The scenarios with a candidate's worst margins, if no others count."""
        return []

    def met_together(self) -> set[int]:
        """For each candidate whose episodes all ended well, the requirements that it met, as bits."""
        return set()

    def shaped_rank_keys(self, urgency: float) -> np.ndarray | None:
        """What a search should learn from in place of `rank_keys`, while those would mislead it."""
        return None


@dataclass(frozen=True)
class ScoringOptions:
    """How to score. Most of it is what selection has learnt, by which a few scenarios stand for its whole set."""

    training: bool = False
    random_count: int | None = None  # scenarios after so many were picked for being hard, and must not bias a mean
    outliers: int | None = None  # left out of a worst-case cost; by default, as many as the scenarios would have
    fragile: Sequence[int] = ()  # the places of the scenarios that hold the worst margins
    retests: Mapping[str, Scenarios] = field(default_factory=dict)  # by a check's name, where contenders failed it
    subsampling: int = 1
    exact_margins: bool = False  # whether they take no short cut, where that is affordable
    precise: bool = False  # whether to compute as the verdict does


class CheckResult(NamedTuple):
    miss: str = ""  # what is wrong; empty for a pass
    scenarios: Sequence[int] = ()  # the worst of those that it failed in
    work: float = 0.0
    subsampling: int = 1  # that is needed from now on


class Hurdle(NamedTuple):
    """Something that a contender must pass besides its episodes.

    `run(form, candidate, scenarios, options, is_last)` may take as few of the scenarios as it needs. It is run on
    each `contender`, in each `audit`, or on one that would meet the `goal`. One that has failed an audit is run on
    each contender from then on.
    """

    name: str
    when: Literal["contender", "audit", "goal"]
    run: Callable[[Form, np.ndarray, Scenarios, ScoringOptions, bool], CheckResult]


class Task(ABC):
    STATE: tuple[str, ...] = ()  # the attributes that `observe` and `tries_something_else` change

    stated: Any  # the problem as plain data, for the run folder
    identity: dict[str, Any]  # plain data that must be the same when a run is resumed
    interface: Interface
    survey: Survey
    noisy: bool  # whether scenarios differ from draw to draw
    stop_at: float | None
    stages: tuple[int, ...]  # how many scenarios each stage of selection has
    audit_size = 0  # how many the last champion must pass, if the stages leave a doubt
    selection_share: float  # of the work that training takes: for the first stage, and twice as much for the rest
    hurdles: Sequence[Hurdle] = ()

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Scenarios: ...

    @abstractmethod
    def score(self, form: Form, candidates: np.ndarray, scenarios: Scenarios, options: ScoringOptions) -> Standings:
        """It changes nothing."""

    @abstractmethod
    def schedule(self) -> ScenarioSchedule: ...

    @abstractmethod
    def patience(self, champion: Contender, search_patience: int, work: float) -> Patience:
        """`search_patience` is the generations without progress that are normal for the search."""

    @abstractmethod
    def finished(self, form: Form, candidate: np.ndarray) -> Controller:
        """The winner as the controller to return."""

    @abstractmethod
    def validate(self, controller: Controller, seed: int, subsampling: int) -> Validation: ...

    def objective(
        self, selection: Selection, seed: int, batch_work: float, count: Callable[[int], None]
    ) -> Objective | None:
        """For one generation, if there are gradients. `count(n)` must be told before each n evaluations."""
        return None

    def outliers(self, count: int) -> int:
        """How many of `count` random scenarios a worst-case cost leaves out."""
        return 0

    def observe(self, standings: Standings) -> None:
        """Learn from a batch that was scored."""
        return None

    def tries_something_else(self, searcher: Searcher, champion: Contender) -> bool:
        """Once progress has ended, change something that may bring more. Returns whether it did."""
        return False
