"""Exact steps for equations that are linear in the state: x + ∫exp(Jt)dt f(x), however stiff.

The integral starts as a series over a tiny time, which is then doubled again and again. If the Jacobian J and the
step's length are fixed, that happens here, once. Otherwise the kernel does it whenever either has changed
(`matrices.py`).
"""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.integrate.integrators import STATE, dot, fixed_entries
from evocontrol.trace.derivatives import jacobian
from evocontrol.trace.graph import Graph
from evocontrol.trace.signal import LOGICAL
from evocontrol.trace.tracer import trace

SERIES_REACH = 5  # the series is for |eigenvalue| × time up to 2 ** -this
SERIES_ORDER = 5  # of the Taylor series that the doubling starts from
_STEPWISE = LOGICAL | {"floor", "ceil", "sign"}


class Exponential:
    def __init__(self, dynamics: Graph) -> None:
        self.dynamics, self.jacobian_graph, self.size = dynamics, jacobian(dynamics, STATE), dynamics.arguments[STATE]
        self.entries = fixed_entries(self.jacobian_graph)
        self.changing = np.isnan(self.entries)

    @cached_property
    def full(self) -> np.ndarray:
        """Which entries of the integral may be other than 0: those where one state has a path to another."""
        reach = (self.entries != 0) | np.eye(self.size, dtype=bool)
        for _ in range(self.size.bit_length()):
            reach = reach @ reach
        return np.asarray(reach)

    @cached_property
    def causes(self) -> Graph:
        """A few values that the Jacobian is a function of, and that seldom change: params, and tests of the clock."""
        jacobian_graph, first = self.jacobian_graph, self.jacobian_graph.first_operation
        found = set(jacobian_graph.outputs)
        for number, (name, operands) in reversed(list(enumerate(jacobian_graph.operations, first))):
            if number in found and name not in _STEPWISE and name not in jacobian_graph.tables_by_name:
                found.remove(number)
                found.update(operands)
        return replace(
            jacobian_graph, outputs=tuple(sorted(found.difference(range(sum(jacobian_graph.arguments), first))))
        )

    def matrix_work(self, doublings: int) -> int:
        """The operations that the kernel takes to work the integral out."""
        return 2 * (SERIES_ORDER + 1 + 2 * doublings) * self.size**3

    def fixed_step(self, doublings: int, length: float) -> Graph:
        tiny, identity = length * 2.0**-doublings, np.eye(self.size)
        series, scaled = identity, self.entries * tiny
        for order in range(SERIES_ORDER, 1, -1):
            series = identity + _product(scaled, series) / order
        # The change is exp(Jt) - 1, which keeps digits of slow modes that exp(Jt) would lose.
        integral, change = series * tiny, _product(scaled, series)
        for _ in range(doublings):
            integral, change = 2 * integral + _product(change, integral), 2 * change + _product(change, change)
        return trace(lambda *arguments: self._moved(integral, *arguments[:-1]), *self.dynamics.arguments, 1)

    def step(self) -> Graph:
        """The entries of the integral follow the quantities."""
        clock, count, *rest = self.dynamics.arguments

        def advance(clock: list[Any], given: list[Any], *others: list[Any]) -> Any:
            integral = np.zeros(self.full.shape, object)
            integral[self.full] = given[count:]
            return self._moved(integral, clock, given[:count], *others[:-1])

        return trace(advance, clock, count + int(self.full.sum()), *rest, 1)

    def _moved(self, integral: np.ndarray, *point: list[Any]) -> list[Any]:
        rates = self.dynamics(*point)
        return [value + dot(row, rates) for value, row in zip(point[STATE], integral.tolist(), strict=True)]


exponential = lru_cache(maxsize=64)(Exponential)


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Not by BLAS, whose rounding can depend on its threads."""
    return np.asarray(np.einsum("ij,jk", left, right))
