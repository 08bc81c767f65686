"""A search over a few choices, from which a design method makes each candidate's many genes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from evocontrol.search.base import Searcher
from evocontrol.state import part, within


class Indirect(Searcher):
    """`inner` searches the choices. `design` maps rows of those to rows of genes, with NaN where there are none."""

    def __init__(self, inner: Searcher, design: Callable[[np.ndarray], np.ndarray]) -> None:
        super().__init__(0)
        self.inner, self.design = inner, design
        self._is_sound = np.empty(0, bool)

    def propose(self) -> np.ndarray:
        genes = self.design(self.inner.ask())
        self._is_sound = np.isfinite(genes).all(axis=1)
        return np.where(
            self._is_sound[:, None], genes, genes[self._is_sound.argmax()] if self._is_sound.any() else 1e-9
        )

    def learn(self, candidates: np.ndarray, costs: np.ndarray) -> None:
        self.inner.tell(np.where(self._is_sound[:, None], costs, np.inf))

    def favourites(self) -> np.ndarray | None:
        if (choices := self.inner.favourites()) is None:
            return None
        genes = self.design(choices)
        return np.asarray(genes[np.isfinite(genes).all(axis=1)])

    @property
    def finished(self) -> str | None:
        return self.inner.finished

    @property
    def patience(self) -> int:
        return self.inner.patience

    def statistics(self) -> dict[str, Any]:
        return self.inner.statistics()

    def state(self) -> dict[str, Any]:
        return super().state() | within("choices", self.inner.state())

    def restore(self, state: dict[str, Any]) -> None:
        self.inner.restore(part("choices", state))
        self.generation, self.evaluations = self.inner.generation, self.inner.evaluations
        self.best, self.best_cost = state["best"], state["best_cost"]
