"""RODAS3 (Sandu and others 1997): implicit, L-stable, of order 3. After the state come its estimated errors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, reduce
from typing import Any, Protocol

import numpy as np
from msgspec.structs import replace

from evocontrol.codegen.work import work
from evocontrol.integrate.integrators import STATE, dot, fixed_entries
from evocontrol.trace.derivatives import jacobian
from evocontrol.trace.graph import Graph
from evocontrol.trace.signal import Signal, is_zero
from evocontrol.trace.tracer import trace

_MOST_WRITTEN_OUT = 1000  # updates in an elimination


class LUFactors(Protocol):
    """LU without pivoting. A poor pivot shows as a large error, and a shorter step strengthens the diagonal."""

    @property
    def inverse_pivots(self) -> list[Any]: ...

    def solve(self, right: Sequence[Any]) -> list[Any]: ...


class Rosenbrock:
    """One step, on the signals of a trace or on the values of a kernel."""

    def __init__(self, dynamics: Graph) -> None:
        self.dynamics, self.jacobian_graph, self.size = dynamics, jacobian(dynamics, STATE), dynamics.arguments[STATE]
        drifts = jacobian(dynamics, 0)
        self._drifts = _made_finite(drifts, drifts.outputs[1::2])
        self._diagonal = _made_finite(self.jacobian_graph, self.jacobian_graph.outputs[:: self.size + 1])
        self._judged = trace(_judged, *[self.size] * 5, 1)

    @cached_property
    def is_dense(self) -> bool:
        """Whether elimination is long, and fills so much of the matrix that loops over all of it will do."""
        full, updates = fixed_entries(self.jacobian_graph) != 0, 0
        for k in range(self.size):
            filled = np.outer(full[k + 1 :, k], full[k, k + 1 :])
            full[k + 1 :, k + 1 :] |= filled
            updates += int(filled.sum())
        return updates > max(_MOST_WRITTEN_OUT, self.size**3 / 12)

    @property
    def dense_work(self) -> int:
        return 3 * work(self.dynamics) + work(self.jacobian_graph) + 2 * self.size**3 // 3 + 10 * self.size**2

    def step(self, run: Callable[..., list[Any]], factored: Callable[..., LUFactors], *arguments: Any) -> list[Any]:
        """`run(graph, *arguments)` applies a graph; `factored(jacobian, point, shift)` factors shift × identity - J."""
        (number, begin), q, draws, x, u, (h,) = arguments

        def at(graph: Graph, t: Any, state: Any) -> np.ndarray:
            return np.array(run(graph, [number, t], q, draws, list(state), u), dtype=object)

        def solve(right: np.ndarray) -> np.ndarray:
            return np.array(factors.solve(list(right)), dtype=object)

        end, per_step = begin + h, 1 / h
        factors = factored(self.jacobian_graph, arguments[:-1], 2 * per_step)
        rate, drift = at(self.dynamics, begin, x), at(self._drifts, begin, x) * h
        first = solve(rate + 0.5 * drift)
        second = solve(rate + 1.5 * drift + first * (4 * per_step))
        gap = (first - second) * per_step
        third = solve(at(self.dynamics, end, x + 2 * first) + gap)
        rough = 2 * first + third
        error = solve(at(self.dynamics, end, x + rough) + gap - third * (8 / 3 * per_step))
        before, after = at(self._diagonal, begin, x), at(self._diagonal, end, x + rough)
        parts = x + (rough + error), error, before, after, factors.inverse_pivots, [2 * per_step]
        return run(self._judged, *map(list, parts))

    def graph(self) -> Graph:
        return trace(lambda *arguments: self.step(Graph.__call__, _Sparse, *arguments), *self.dynamics.arguments, 1)


rosenbrock = lru_cache(maxsize=64)(Rosenbrock)


def _judged(*parts: list[Any]) -> list[Any]:
    moved, errors, before, after, inverse_pivots, (shift,) = parts
    # The estimate is damped by the stiffness at the start. Where that fades within the step, it is not trusted.
    doubts = [np.maximum((shift + abs(a)) / (shift + abs(b)), 1.0) ** 4 for a, b in zip(before, after, strict=True)]
    # A mode that grows too fast for the step would be damped, or carried through a blow-up and out the other side.
    outrun = reduce(np.minimum, inverse_pivots) < 0
    return [*(np.where(outrun, np.inf, x) for x in moved), *(e * d for e, d in zip(errors, doubts, strict=True))]


class _Sparse:
    """Factors that are written out, without the zeros."""

    def __init__(self, jacobian_graph: Graph, point: Sequence[Any], shift: Any) -> None:
        entries, size = [-_finite(slope) for slope in jacobian_graph(*point)], len(point[STATE])
        self.rows = rows = [entries[first : first + size] for first in range(0, len(entries), size)]
        for k, row in enumerate(rows):
            row[k] += shift
        for k, pivot in enumerate(rows):
            pivot[k] = 1 / pivot[k]
            for row in rows[k + 1 :]:
                if not is_zero(row[k]):
                    row[k] *= pivot[k]
                    for j in range(k + 1, size):
                        row[j] = row[j] if is_zero(pivot[j]) else row[j] - row[k] * pivot[j]

    @property
    def inverse_pivots(self) -> list[Any]:
        return [row[k] for k, row in enumerate(self.rows)]

    def solve(self, right: Sequence[Any]) -> list[Any]:
        values = list(right)
        for k, row in enumerate(self.rows):
            values[k] -= dot(row[:k], values[:k])
        for k, row in reversed(list(enumerate(self.rows))):
            values[k] = (values[k] - dot(row[k + 1 :], values[k + 1 :])) * row[k]
        return values


def _finite(slope: Any) -> Any:
    """The slope of sqrt at 0 is infinite; 0 in its place makes the step explicit there."""
    return np.where(abs(slope) < np.inf, slope, 0.0) if isinstance(slope, Signal) else slope


def _made_finite(graph: Graph, outputs: tuple[int, ...]) -> Graph:
    return trace(lambda *point: map(_finite, replace(graph, outputs=outputs)(*point)), *graph.arguments)
