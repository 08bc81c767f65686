"""What every search offers: settings that start a searcher, and the searcher's ask/tell loop."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from evocontrol.controllers.family import Family
from evocontrol.errors import InputError
from evocontrol.search.objective import Objective
from evocontrol.search.ranking import rank_keys
from evocontrol.state import get_state, set_state

LARGEST_BATCH = 10**8  # candidates × genes


def check_batch(candidates: int, genes: int) -> None:
    """Refuse a population that would not fit in memory."""
    if candidates * genes > LARGEST_BATCH:
        raise InputError(
            f"A search holds at most {LARGEST_BATCH:,} numbers, but {candidates:,} candidates of {genes:,} "
            "genes are more. Use a smaller population."
        )


class Searcher(ABC):
    """One search in progress. A batch of candidates is an N × n array of floats, one candidate a row.

    A subclass supplies `propose` and `learn`, and keeps all that changes in the attributes named in
    `STATE`, each a number, a string or an array. That is what a checkpoint stores. A dotted name
    reaches into a part, as in `gaussian.mean`.
    """

    STATE: tuple[str, ...] = ()

    def __init__(self, seed: int | np.random.SeedSequence) -> None:
        self.rng = np.random.default_rng(seed)
        self.generation = 0
        self.evaluations = 0
        self.best = np.empty(0)
        self.best_cost = np.empty(0)  # one number for each key
        self._asked: np.ndarray | None = None
        self.order = np.empty(0, dtype=int)  # of the batch just told, from best to worst

    @abstractmethod
    def propose(self) -> np.ndarray:
        """The next batch."""

    @abstractmethod
    def learn(self, candidates: np.ndarray, costs: np.ndarray) -> None:
        """Update from the batch's costs, of shape (N, keys)."""

    def ask(self) -> np.ndarray:
        """The candidates to score next. Asking again before `tell` gives the same ones."""
        if self._asked is None:
            self._asked = self.propose()
        return self._asked

    def tell(self, costs: ArrayLike) -> None:
        """Give the costs of the last batch: shape (N,), or (N, keys) to break ties by later keys."""
        if self._asked is None:
            raise InputError("tell() came before ask(). Ask for candidates, then tell their costs.")
        table = rank_keys(costs, len(self._asked))
        candidates, self._asked = self._asked, None
        self.order = np.lexsort(table.T[::-1])
        leader = self.order[0]
        if not self.evaluations or table[leader].tolist() < self.best_cost.tolist():
            self.best, self.best_cost = candidates[leader].copy(), table[leader].copy()
        self.generation += 1
        self.evaluations += len(candidates)
        self.learn(candidates, table)

    def descend(self, objective: Objective) -> None:
        """Called before each generation but the first, where there are gradients to follow."""
        return None

    def favourites(self) -> np.ndarray | None:
        """Candidates worth a closer look besides each batch's best, such as a distribution's mean."""
        return None

    def begin_again(self, share: float) -> bool:
        """Start afresh with this share of the first spread, for a caller who cannot wait. False if it cannot."""
        return False

    @property
    def finished(self) -> str | None:
        """Why going on is pointless, once it is."""
        return None

    @property
    def rounds(self) -> int:
        """How many rounds of `ask` and `tell` make one generation. `generation` counts the rounds."""
        return 1

    @property
    def has_converged(self) -> bool:
        """Whether it has found a minimum, so that a short wait without progress is enough to stop on."""
        return False

    @property
    def is_leaping(self) -> bool:
        """Whether the next generation is likely to outdate its best, which is then not worth a full test."""
        return False

    @property
    def patience(self) -> int:
        """How many generations without progress are normal for this search as it now stands."""
        return 30

    def statistics(self) -> dict[str, Any]:
        """Plain facts about this generation, for the run's history."""
        return {}

    def state(self) -> dict[str, Any]:
        """Everything needed to go on exactly, taken between `tell` and the next `ask`."""
        names = ("generation", "evaluations", "best", "best_cost", *self.STATE)
        return {"rng": self.rng.bit_generator.state, **get_state(self, names)}

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from `state`, on a searcher that was started with the same settings."""
        set_state(self, self.state().keys() - {"rng"}, state)
        self.rng.bit_generator.state = state["rng"]
        self._asked = None


class Search(ABC):
    """An algorithm's settings: a frozen dataclass."""

    grows: ClassVar[type[Family] | None] = None  # the family whose structure it searches; None if it tunes genes

    def suits(self, family: Family) -> bool:
        return isinstance(family, self.grows) if self.grows else not family.grows

    @abstractmethod
    def start(
        self,
        space: Any,
        seed: int | np.random.SeedSequence = 0,
        *,
        start: np.ndarray | None = None,
        noisy: bool = False,
    ) -> Searcher:
        """Begin a search of `space`: a sequence of genes, or the description of what NEAT or GP may grow.

        `start` is a candidate to go on from. `noisy` says that a candidate's cost changes from batch to
        batch, though all candidates of one batch meet the same conditions.
        """
