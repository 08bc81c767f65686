"""Ways to move a plant's state on by one integration step.

Each turns a graph of (situation, state, inputs) into one of (situation, state, inputs, (length,)).
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from evocontrol.trace.derivatives import jacobian
from evocontrol.trace.graph import Graph
from evocontrol.trace.signal import Signal, is_zero
from evocontrol.trace.tracer import trace

STATE, INPUTS = 3, 4  # positions among the arguments


def discrete(dynamics: Graph) -> Graph:
    return trace(lambda *arguments: dynamics(*arguments[:-1]), *dynamics.arguments, 1)


def runge_kutta(dynamics: Graph) -> Graph:
    """The classical method of order 4."""

    def advance(clock: list[Any], q: list[Any], draws: list[Any], x: list[Any], u: list[Any], h: list[Any]) -> Any:
        def slope(share: float, along: Sequence[Any]) -> list[Any]:
            moved = [value + share * h[0] * rate for value, rate in zip(x, along, strict=True)]
            return dynamics([clock[0], clock[1] + share * h[0]], q, draws, moved, u)

        first = dynamics(clock, q, draws, x, u)
        second = slope(0.5, first)
        third = slope(0.5, second)
        stages = zip(x, first, second, third, slope(1.0, third), strict=True)
        return [value + h[0] / 6 * (a + d + 2 * (b + c)) for value, a, b, c, d in stages]

    return trace(advance, *dynamics.arguments, 1)


def rosenbrock(dynamics: Graph) -> Graph:
    """RODAS3 (Sandu and others 1997): implicit, L-stable, of order 3. After the state come its estimated errors."""
    slopes, drifts, size = jacobian(dynamics, STATE), jacobian(dynamics, 0), dynamics.arguments[STATE]

    def advance(clock: list[Any], q: list[Any], draws: list[Any], x: list[Any], u: list[Any], h: list[Any]) -> Any:
        def at(graph: Graph, t: Any, state: Any) -> np.ndarray:
            return np.array(graph([clock[0], t], q, draws, list(state), u), dtype=object)

        begin, end, per_step = clock[1], clock[1] + h[0], 1 / h[0]
        rows = [[-_finite(entry) for entry in row] for row in at(slopes, begin, x).reshape(size, size)]
        for n in range(size):
            rows[n][n] += 2 * per_step
        factors = _Factors(rows)
        solve = factors.solve
        rate, drift = at(dynamics, begin, x), np.array([_finite(d) * h[0] for d in at(drifts, begin, x)[1::2]])
        first = solve(rate + 0.5 * drift)
        second = solve(rate + 1.5 * drift + first * (4 * per_step))
        gap = (first - second) * per_step
        third = solve(at(dynamics, end, x + 2 * first) + gap)
        rough = 2 * first + third
        error = solve(at(dynamics, end, x + rough) + gap - third * (8 / 3 * per_step))
        # The estimate is damped by the stiffness at the start. Where that fades within the step, it is not trusted.
        before, after = (
            np.array([2 * per_step + abs(_finite(slope)) for slope in at(slopes, t, state)[:: size + 1]])
            for t, state in ((begin, x), (end, x + rough))
        )
        doubt = [np.maximum(a / b, 1.0) ** 4 for a, b in zip(before, after, strict=True)]
        # A mode that grows too fast for the step would be damped, or carried through a blow-up and out the other side.
        outrun = reduce(np.minimum, [row[n] for n, row in enumerate(factors.rows)]) < 0
        return [*(np.where(outrun, np.inf, value) for value in x + (rough + error)), *(error * doubt)]

    return trace(advance, *dynamics.arguments, 1)


class _Factors:
    """Sparse LU without pivoting. A poor pivot shows as a large error, and a shorter step strengthens the diagonal."""

    def __init__(self, rows: list[list[Any]]) -> None:
        self.rows = rows
        for k, pivot in enumerate(rows):
            pivot[k] = 1 / pivot[k]
            for row in rows[k + 1 :]:
                if not is_zero(row[k]):
                    row[k] *= pivot[k]
                    for j in range(k + 1, len(rows)):
                        row[j] = row[j] if is_zero(pivot[j]) else row[j] - row[k] * pivot[j]

    def solve(self, right: np.ndarray) -> np.ndarray:
        values = list(right)
        for k, row in enumerate(self.rows):
            values[k] -= dot(row[:k], values[:k])
        for k, row in reversed(list(enumerate(self.rows))):
            values[k] = (values[k] - dot(row[k + 1 :], values[k + 1 :])) * row[k]
        return np.array(values, dtype=object)


def _finite(slope: Any) -> Any:
    """The slope of sqrt at 0 is infinite; 0 in its place makes the step explicit there."""
    return np.where(abs(slope) < np.inf, slope, 0.0) if isinstance(slope, Signal) else slope


def dot(left: Any, right: Any) -> Any:
    """A sum of products that skips the zeros."""
    terms = [a * b for a, b in zip(left, right, strict=True) if not (is_zero(a) or is_zero(b))]
    return sum(terms[1:], terms[0]) if terms else 0.0
