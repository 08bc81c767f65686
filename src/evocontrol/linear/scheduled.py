"""Exact Jacobians of laws that are linear in their feedback, though not in everything.

Their gains may follow what no input moves, such as a measured speed, and a diagram's blocks may take turns. Such a law
has the same Jacobian wherever its loop rests, so that rest need not be sought.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from evocontrol.linear.equations import on_arrays
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace


class ScheduledLaw(NamedTuple):
    graph: Graph  # (driven features and memory, the other features, counters, genes) -> commands, next memory
    driven: tuple[bool, ...]  # for each feature
    counters: np.ndarray  # steps of the period × counters
    is_constant: bool  # whether the Jacobians are the same for all values of the other features

    def jacobians(self, genes: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Laws × rows of `features` (one, if `is_constant`) × steps × matrices. The counters are left out."""
        driven, size = np.array(self.driven), self.graph.arguments[0]
        others = 0 * features[:1, ~driven] if self.is_constant else features[:, ~driven]
        units, genes = np.eye(size + 1)[:, :-1], genes[:, None, None, None]
        results = on_arrays(self.graph, units, others[:, None, None], self.counters[:, None], genes)
        found = np.zeros((*results.shape[:3], results.shape[-1], size + (~driven).sum()))
        with np.errstate(invalid="ignore"):
            columns = np.r_[np.flatnonzero(driven), len(driven) : found.shape[-1]]
            found[..., columns] = (results[..., :-1, :] - results[..., -1:, :]).mT
        return found


@lru_cache(maxsize=32)
def as_scheduled(step: Graph, driven: tuple[bool, ...], rates: tuple[int, ...]) -> ScheduledLaw | None:
    """Of a graph whose first memory counts the steps up to each of the `rates`. None if it is not linear enough."""
    (_, memory, genes), count = step.arguments, sum(driven)
    commands = len(step.outputs) - memory

    def split(varying: list[Any], others: list[Any], counters: list[Any], genes: list[Any]) -> list[Any]:
        kinds = iter(others), iter(varying)
        results = step([next(kinds[is_driven]) for is_driven in driven], [*counters, *varying[count:]], genes)
        return [*results[:commands], *results[commands + len(rates) :]]

    graph = trace(split, count + memory - len(rates), len(driven) - count, len(rates), genes)
    if not graph.is_linear_in(0):
        return None
    counters = np.arange(np.lcm.reduce([1, *rates]))[:, None] % np.array(rates, int)
    return ScheduledLaw(graph, driven, counters.astype(float), not _is_scaled_by_others(graph))


def _is_scaled_by_others(graph: Graph) -> bool:
    """Whether a term in the first argument depends on the second too."""

    def kinds(name: str, *operands: tuple[bool, bool, bool]) -> tuple[bool, bool, bool]:
        varies, follows, is_scaled = (any(flags) for flags in zip(*operands, (False,) * 3, strict=True))
        if name == "where":
            return varies, follows, is_scaled or (varies and operands[0][1])
        scales = name in ("mul", "div") and any(a[0] and b[1] for a, b in (operands, operands[::-1]))
        return varies, follows, is_scaled or scales

    given = [[(number == 0, number == 1, False)] * size for number, size in enumerate(graph.arguments)]
    return any(is_scaled for _, _, is_scaled in graph.walk(given, lambda _: (False, False, False), kinds))
