"""A graph as one Python function of floats, on which a call to NumPy costs twenty times the arithmetic."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from evocontrol.trace.graph import Graph

OnFloats: TypeAlias = Callable[[Sequence[float], Sequence[float]], list[float]]

_LONGEST_INLINED = 200  # characters, which also bounds the nesting
_EXPRESSIONS = {
    "add": "({} + {})", "sub": "({} - {})", "mul": "({} * {})", "div": "({} / {})", "neg": "(-{})",
    "lt": "(1.0 if {} < {} else 0.0)", "le": "(1.0 if {} <= {} else 0.0)", "where": "({1} if {0} else {2})",
}  # fmt: skip
# Each gives what NumPy gives, or raises an error.
_FUNCTIONS: dict[str, Callable[..., float]] = {
    **{name: getattr(math, name) for name in ("sqrt", "exp", "log", "pow", "sin", "cos", "tanh", "atan2", "copysign")},
    "abs": abs,
    "fmod": math.fmod,
    "max": lambda a, b: a if a > b or a != a else b,
    "min": lambda a, b: a if a < b or a != a else b,
}


def on_floats(graph: Graph) -> OnFloats:
    """A graph of two arguments, as a function."""
    names = sorted({name for name, _ in graph.operations} - _EXPRESSIONS.keys())
    scope: dict[str, Any] = {f"f{n}": _FUNCTIONS.get(k) or _quiet(graph.functions[k]) for n, k in enumerate(names)}
    exec(_source(graph, names), scope)
    quick: OnFloats = scope["step"]

    def run(first: Sequence[float], second: Sequence[float]) -> list[float]:
        try:
            return quick(first, second)
        except (ArithmeticError, ValueError):  # where IEEE arithmetic goes on with an infinity or NaN
            return [float(value) for value in graph(first, second)]

    return run


def _quiet(function: Callable[..., Any]) -> Callable[..., float]:
    return np.errstate(all="ignore")(lambda *operands: float(function(*operands)))


def _source(graph: Graph, functions: list[str]) -> str:
    """It is made of this module's words and of numbers alone, so no text from a file can become code."""
    texts, split = [f"v{number}" for number in range(sum(graph.arguments))], graph.arguments[0]
    lines = [f"[{', '.join(texts[:split])}], [{', '.join(texts[split:])}] = first, second"]
    texts += [repr(float(constant)) for constant in graph.constants]
    uses = Counter([*graph.outputs, *(operand for _, operands in graph.operations for operand in operands)])
    for number, (name, operands) in enumerate(graph.operations, graph.first_operation):
        parts = [texts[operand] for operand in operands]
        if name in _EXPRESSIONS:
            text = _EXPRESSIONS[name].format(*parts)
        else:
            text = f"f{functions.index(name)}({', '.join(parts)})"
        if uses[number] > 1 or len(text) > _LONGEST_INLINED:
            lines.append(f"v{number} = {text}")
            text = f"v{number}"
        texts.append(text)
    lines.append(f"return [{', '.join(texts[output] for output in graph.outputs)}]")
    return "\n    ".join(["def step(first, second):", *lines])
