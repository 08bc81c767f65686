"""Ways to move a plant's state on by one integration step.

Each turns a graph of (situation, state, inputs) into one of (situation, state, inputs, (length,)).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from evocontrol.trace.graph import Graph
from evocontrol.trace.signal import is_zero
from evocontrol.trace.tracer import trace

STATE = 3  # the position of the state among a graph's arguments
INPUTS = 4  # and that of the inputs
TIME = 1  # its place in the clock, and so among all of a graph's values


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


def fixed_entries(jacobian_graph: Graph) -> np.ndarray:
    """The Jacobian by the state, with NaN for each entry that is no constant."""
    known = dict(enumerate(jacobian_graph.constants, sum(jacobian_graph.arguments)))
    return np.reshape(
        [known.get(output, np.nan) for output in jacobian_graph.outputs], (jacobian_graph.arguments[STATE], -1)
    )


def dot(left: Any, right: Any) -> Any:
    """A sum of products that skips the zeros."""
    terms = [a * b for a, b in zip(left, right, strict=True) if not (is_zero(a) or is_zero(b))]
    return sum(terms[1:], terms[0]) if terms else 0.0
