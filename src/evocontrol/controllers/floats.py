"""A graph on single numbers, where a call to NumPy costs twenty times the arithmetic."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from evocontrol.trace.graph import Graph

# These give what NumPy gives, and raise no error.
_PLAIN: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")},
    "max": lambda a, b: a if a > b or a != a else b,
    "min": lambda a, b: a if a < b or a != a else b,
    "lt": lambda a, b: float(a < b),
    "le": lambda a, b: float(a <= b),
    "where": lambda condition, a, b: a if condition else b,
}


@lru_cache(maxsize=64)
def on_floats(graph: Graph) -> Callable[[Sequence[float], Sequence[float]], list[float]]:
    """A graph of two arguments, as a function."""
    functions = {**graph.functions, **_PLAIN}
    steps = [(functions[name], operands) for name, operands in graph.operations]

    @np.errstate(all="ignore")
    def run(first: Sequence[float], second: Sequence[float]) -> list[float]:
        values = [*first, *second, *graph.constants]
        keep = values.append
        for function, operands in steps:
            if len(operands) == 2:
                keep(function(values[operands[0]], values[operands[1]]))
            else:
                keep(function(*[values[operand] for operand in operands]))
        return [float(values[output]) for output in graph.outputs]

    return run
