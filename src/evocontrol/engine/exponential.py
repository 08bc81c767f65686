"""Exact steps for equations that are linear in the state: x + ∫exp(Jt)dt f(x), however stiff.

The integral starts as a series over a tiny time, which is then doubled again and again. If the Jacobian J and the
step's length are fixed, that happens here, once. Otherwise the kernel does it whenever either has changed.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from evocontrol.engine.emit import emit, real
from evocontrol.engine.integrators import STATE, dot
from evocontrol.engine.ir import Code, Value
from evocontrol.trace.derivatives import jacobian
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

SERIES_REACH = 5  # the series is for |eigenvalue| × time up to 2 ** -this


class Exponential:
    def __init__(self, dynamics: Graph) -> None:
        self.dynamics, self.slopes, self.size = dynamics, jacobian(dynamics, STATE), dynamics.arguments[STATE]
        known = dict(enumerate(self.slopes.constants, sum(self.slopes.arguments)))
        self._entries = np.reshape([known.get(output, np.nan) for output in self.slopes.outputs], (self.size, -1))
        self.changing = np.isnan(self._entries)
        # The integral is as full as the states' reach on one another.
        self.full = (self._entries != 0) | np.eye(self.size, dtype=bool)
        for _ in range(self.size.bit_length()):
            self.full = self.full @ self.full

    @property
    def doubling_work(self) -> int:
        return 4 * int(self.full.sum(axis=0) @ self.full.sum(axis=1))

    def fixed_step(self, doublings: int, length: float) -> Graph:
        both = _begun(self._entries, length, doublings)
        for _ in range(doublings):
            both = _doubled(*both)
        return trace(lambda *arguments: self._moved(both[0], *arguments[:-1]), *self.dynamics.arguments, 1)

    def step(self) -> Graph:
        """The entries of the integral follow the quantities."""
        clock, count, *rest = self.dynamics.arguments

        def advance(clock: list[Any], given: list[Any], *others: list[Any]) -> Any:
            return self._moved(self._matrix(given[count:]), clock, given[:count], *others[:-1])

        return trace(advance, clock, count + int(self.full.sum()), *rest, 1)

    def _moved(self, integral: np.ndarray, *point: list[Any]) -> list[Any]:
        rates = self.dynamics(*point)
        return [value + dot(row, rates) for value, row in zip(point[STATE], integral.tolist(), strict=True)]

    def _matrix(self, entries: Sequence[Any]) -> np.ndarray:
        matrix = np.zeros(self.full.shape, object)
        matrix[self.full] = entries
        return matrix

    def graphs(self, doublings: int) -> tuple[Graph, Graph]:
        """(changing slopes, (length,)) -> a pair of matrices; and a pair -> the pair for twice the time."""
        count = int(self.full.sum())

        def begin(slopes: list[Any], length: list[Any]) -> list[Any]:
            entries = self._entries.astype(object)
            entries[self.changing] = slopes
            return [entry for matrix in _begun(entries, length[0], doublings) for entry in matrix[self.full]]

        def double(pair: list[Any]) -> list[Any]:
            both = _doubled(self._matrix(pair[:count]), self._matrix(pair[count:]))
            return [entry for matrix in both for entry in matrix[self.full]]

        return trace(begin, int(self.changing.sum()), 1), trace(double, 2 * count)


exponential = lru_cache(maxsize=64)(Exponential)
_graphs = lru_cache(maxsize=64)(Exponential.graphs)


def integral(code: Code, dynamics: Graph, doublings: int, point: Sequence[Any], length: Value) -> list[Value]:
    """The entries that `Exponential.step` takes. They are kept until some lane's Jacobian changes."""
    parts = exponential(dynamics)
    begin, double = _graphs(parts, doublings)
    slopes = [
        real(s) for s, changes in zip(emit(code, parts.slopes, *point), parts.changing.flat, strict=True) if changes
    ]
    given = list({value.ref: value for value in (*slopes, length) if value.number is None}.values())
    wide = any(value.wide for value in given)
    # Zeroed memory must not pass for a first result, so the last entry says whether there is one.
    given.append(code.constant(1))
    last, pair = code.array(len(given), wide=wide), code.array(len(begin.outputs), wide=wide)
    changed = code.constant(0, f"i{64 if code.real == 'double' else 32}")
    for index, value in enumerate(given):
        changed = changed | (value.bits() ^ last[index].bits())

    def keep(values: Sequence[Value]) -> None:
        for index, value in enumerate(values):
            pair[index] = real(value)

    with code.when(code.lane_bits(changed.differs(0)).differs(0) if wide else changed.differs(0)):
        for index, value in enumerate(given):
            last[index] = value
        keep(emit(code, begin, slopes, [length]))
        with code.count(doublings):
            keep(emit(code, double, pair.first(len(begin.outputs))))
    return pair.first(len(begin.outputs) // 2)


def _begun(slopes: np.ndarray, length: Any, doublings: int) -> tuple[np.ndarray, np.ndarray]:
    """The integral over a tiny time, and exp(Jt) - 1, which keeps digits of slow modes that exp(Jt) would lose."""
    tiny, identity = length * 2.0**-doublings, np.eye(len(slopes))
    series, scaled = identity, _product(slopes, identity, tiny)
    for order in (5, 4, 3, 2):
        series = identity + _product(scaled, series, 1 / order)
    return _product(series, identity, tiny), _product(scaled, series)


def _doubled(integral: np.ndarray, change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return 2 * integral + _product(change, integral), 2 * change + _product(change, change)


def _product(left: np.ndarray, right: np.ndarray, factor: Any = 1.0) -> np.ndarray:
    if left.dtype == right.dtype == float:
        return np.einsum("ij,jk", left, right) * factor
    return np.array([[dot(row, column, factor) for column in right.T] for row in left], dtype=object)
