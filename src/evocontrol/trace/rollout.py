"""A graph applied over and over to its own result, by CasADi's interpreter, so with nothing to compile."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from evocontrol.trace.graph import Graph


def rollout(graph: Graph, fed_back: int, length: int) -> Callable[[np.ndarray, Sequence[np.ndarray]], np.ndarray]:
    """A function of the start of argument number `fed_back`, and of the other arguments as size × length.

    It gives the result of each application, also as size × length.
    """
    import casadi

    from evocontrol.trace.symbolic import expressions

    symbols, outputs = expressions(graph)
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
