"""CMA-ES explores, and descents along the gradient finish what it finds."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from evocontrol.blas import one_thread
from evocontrol.search.base import Search
from evocontrol.search.cmaes import CMAES, CMAESSearcher
from evocontrol.search.hybrid.adam import Adam
from evocontrol.search.hybrid.sqp import SQP
from evocontrol.search.objective import Objective
from evocontrol.search.space import Space

EXPLORING = CMAES(least_population=32)  # fewer would leave lanes empty and spend the time in Python
_MOST_FOR_SQP = 400  # genes
_MOST_WEIGHTS_FOR_SQP = 200  # a network would learn a small sample by heart
_EXPLORATION = 25  # generations without failures before the first descent
_FEW = 40  # genes; under noise, evolution from nothing tunes so few as soon and as well as it does with descents
_MOST_MENDS = 6  # of one descent
_SETTLED_PATIENCE = 30  # generations, once a descent has converged or a second one has ended
_GATHERED = 5e-3  # the share of the cost within which half of a batch is as good as its best
_GATHERED_BATCHES = 5  # in a row, which show that evolution has converged
_STATE = (
    *("descents", "gradient_steps", "debt", "is_descending", "is_settled"),
    *("origin", "wait", "version", "mends", "gathered"),
)


@dataclass(frozen=True)
class Hybrid(Search):
    """The default for a traced plant and a family with fixed genes. It has nothing to set."""

    def start(
        self,
        space: Any,
        seed: int | np.random.SeedSequence = 0,
        *,
        start: np.ndarray | None = None,
        noisy: bool = False,
    ) -> HybridSearcher:
        genes = Space(space)
        return HybridSearcher(genes if start is None else genes.widened(start), seed, start, noisy)


class HybridSearcher(CMAESSearcher):
    """While a descent is under way, evolution waits, and the batch is only the descent's best point.

    Before the next one, evolution gets twice the work that the descent took, then four times, and so on.
    So where gradients mislead, they take an ever smaller share of the run. If `descend` is never called, it is CMA-ES.
    """

    def __init__(self, space: Space, seed: int | np.random.SeedSequence, start: np.ndarray | None, noisy: bool) -> None:
        super().__init__(EXPLORING, space, seed, start, noisy)
        is_network = 2 * sum(gene.saturates for gene in space.genes) > space.size
        suits_sqp = space.size <= (_MOST_WEIGHTS_FOR_SQP if is_network else _MOST_FOR_SQP)
        self.descent = (SQP if suits_sqp else Adam)(space, noisy)
        self.descents, self.gradient_steps, self.debt = 0, 0, 0.0  # the debt is in operations
        self.is_descending = self.is_settled = self._has_descended = False
        self.origin = np.empty(0)  # where a descent would begin; empty if there is no such place
        # Evolution chooses the basin, unless a start has done so or the genes are too many for it
        self._is_local = start is not None or self.diagonal
        self.wait = 0 if self._is_local else _EXPLORATION
        self._is_idle = noisy and not self._is_local and space.size <= _FEW
        self.version, self.mends = 0, 0  # of the objective at the last step; how often the descent may yet resume
        self.gathered = 0  # batches in a row
        self.STATE = (*self.STATE, *_STATE, *(f"descent.{name}" for name in self.descent.STATE))

    def descend(self, objective: Objective) -> None:
        descent = self.descent
        with one_thread():
            if self.is_descending or self._resumes(objective) or self._begins(objective):
                steps = descent.steps
                self.is_descending, self.version = descent.advance(objective), objective.version
                self.gradient_steps += descent.steps - steps
                self.is_settled |= self._is_local and (
                    descent.has_converged or (descent.is_sound and self.descents > 1)
                )
                self._has_descended, self._asked = True, None
        self.debt += objective.work * 2.0**self.descents

    def _resumes(self, objective: Objective) -> bool:
        """Whether the last descent goes on, because selection has since found scenarios that break its result."""
        if not (self.mends and self.descent.is_sound) or objective.version == self.version:
            return False
        self.version = objective.version
        if is_refuted := self.descent.is_refuted(objective):
            self.mends -= 1
            self.descent.resume()
        return is_refuted

    def _begins(self, objective: Objective) -> bool:
        gaussian, self.debt = self.gaussian, max(self.debt - objective.batch_work, 0.0)
        if self.debt or self.wait or self._is_idle or not self.origin.size or self.finished:
            return False
        self.descents, self.mends = self.descents + 1, _MOST_MENDS
        is_at_start = self._start is not None and self.descents == 1
        centre = self._home if is_at_start else self.average if self.noisy else gaussian.mean
        self.descent.begin(np.array([self.origin, centre]), gaussian, self.descents)
        return True

    def propose(self) -> np.ndarray:
        return self.space.decode(self.descent.best[None]) if self._has_descended else super().propose()

    def learn(self, candidates: np.ndarray, costs: np.ndarray) -> None:
        if self._has_descended:
            self._has_descended, self.origin = False, np.empty(0)
            if not self.is_descending and self.descent.is_sound:
                self.gaussian.mean = self.average = self.descent.best
            return
        keys = costs[self.order[0]]
        is_sound = np.isfinite(keys).all() and (self.descent.bears_failures or not keys[:-2].any())
        self.origin = self.space.encode(self.space.nearest(candidates[self.order[0]])) if is_sound else np.empty(0)
        self.wait = max(self.wait - bool(is_sound), 0)
        if self.noisy and self.gathered < _GATHERED_BATCHES:
            is_gathered = not keys[:-1].any() and math.isclose(keys[-1], np.median(costs[:, -1]), rel_tol=_GATHERED)
            self.gathered = (self.gathered + 1) * is_gathered
        super().learn(candidates, costs)

    def favourites(self) -> np.ndarray:
        found = self.space.decode(self.descent.best[None])[: self.descents]
        return found if self.is_descending else np.vstack([super().favourites(), found])

    @property
    def patience(self) -> int:
        return min(_SETTLED_PATIENCE, super().patience) if self.is_settled else super().patience

    @property
    def has_converged(self) -> bool:
        """Without noise, a batch may also gather on a step of a rough cost, which a restart would leave."""
        is_at_minimum = self.is_settled or self.descent.has_converged or self.gathered >= _GATHERED_BATCHES
        return is_at_minimum and not self.is_descending

    @property
    def is_leaping(self) -> bool:
        is_about_to_begin = self.generation == 1 and bool(self.origin.size) and not self.wait
        return self.descent.is_leaping and (self.is_descending or is_about_to_begin)

    def statistics(self) -> dict[str, Any]:
        return super().statistics() | {"gradient_steps": self.gradient_steps}
