"""A graph applied over and over to its own result, by CasADi's interpreter, so with nothing to compile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from evocontrol.trace.graph import Graph
from evocontrol.trace.table import Table


def rollout(graph: Graph, fed_back: int, length: int) -> Callable[[np.ndarray, Sequence[np.ndarray]], np.ndarray]:
    """A function of the start of argument number `fed_back`, and of the other arguments as size × length.

    It gives the result of each application, also as size × length.
    """
    import casadi

    from evocontrol.trace.symbolic import expressions

    @cache
    def reader(table: Table) -> Any:
        # Straight lines between the entries, which are only met at their ends.
        places, options = range(len(table.entries) + 1), {"lookup_mode": ["exact"]}
        return casadi.interpolant("table", "linear", [list(map(float, places))], [*table.entries, 0.0], options)

    def read(table: Table, _: int, position: Any) -> Any:
        return reader(table)(casadi.fmin(casadi.fmax(casadi.floor(position), 0), len(table.entries) - 1))

    symbols, outputs = expressions(graph, read)
    own = symbols.pop(fed_back)
    repeated = casadi.Function("step", [own, casadi.vcat(symbols)], [outputs]).mapaccum(length)
    buffer, run = repeated.buffer()

    def call(start: np.ndarray, others: Sequence[np.ndarray]) -> np.ndarray:
        given = np.array(start, float), np.ascontiguousarray(np.vstack(others).T, float)
        results = np.empty((length, len(start)))
        for number, array in enumerate(given):
            buffer.set_arg(number, array.data)
        buffer.set_res(0, results.data)
        run()
        return results.T

    return call
