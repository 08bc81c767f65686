"""Rough operation counts. They choose lane widths and stopping points without reading a clock."""

from __future__ import annotations

from functools import lru_cache

from evocontrol.trace.graph import Graph

_SINGLE = frozenset(
    ["add", "sub", "mul", "neg", "abs", "sign", "floor", "ceil", "min", "max", "copysign", "inf", "where",
     "lt", "le", "eq", "ne", "and", "or", "not", "float32"]
)  # fmt: skip
_OTHERS = {"div": 4, "sqrt": 4, "fmod": 10, "pow": 40}
_TRANSCENDENTAL = 14  # operations that a function such as exp counts as


@lru_cache(maxsize=256)
def work(graph: Graph) -> int:
    return sum(1 if name in _SINGLE else _OTHERS.get(name, _TRANSCENDENTAL) for name, _ in graph.operations)
