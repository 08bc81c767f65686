"""A graph as one Python function of floats, on which a call to NumPy costs twenty times the arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from evocontrol.trace.graph import Graph
from evocontrol.trace.operations import OPERATIONS
from evocontrol.trace.statements import OPERATORS, PYTHON, statements

OnFloats: TypeAlias = Callable[[Sequence[float], Sequence[float]], list[float]]


def _quiet(function: Callable[..., Any]) -> Callable[..., float]:
    return np.errstate(all="ignore")(lambda *operands: float(function(*operands)))


# Each gives what NumPy gives, or raises an error.
_FUNCTIONS: dict[str, Callable[..., float]] = {
    **{name: _quiet(operation.numpy) for name, operation in OPERATIONS.items() if name not in OPERATORS},
    **{name: getattr(math, name) for name in ("sqrt", "exp", "log", "pow", "sin", "cos", "tanh", "atan2", "copysign")},
    "abs": abs,
    "fmod": math.fmod,
    "max": lambda a, b: a if a > b or a != a else b,
    "min": lambda a, b: a if a < b or a != a else b,
}
_LANGUAGE = replace(PYTHON, functions={name: f"_{name}" for name in _FUNCTIONS})


def on_floats(graph: Graph) -> OnFloats:
    """A graph of two arguments, as a function.

    Its source is made of the language's words and of numbers alone, so no text from a file can become code.
    """
    first, second = ([f"{letter}{n}" for n in range(size)] for letter, size in zip("ab", graph.arguments, strict=True))
    body = statements(graph, _LANGUAGE, first, second)
    unpacking = f"[{', '.join(first)}], [{', '.join(second)}] = first, second"
    lines = ["def step(first, second):", unpacking, *body.lines, f"return [{', '.join(body.outputs)}]"]
    scope: dict[str, Any] = {"_INF": math.inf, **{f"_{name}": function for name, function in _FUNCTIONS.items()}}
    exec("\n    ".join(lines), scope)
    quick: OnFloats = scope["step"]

    def run(first: Sequence[float], second: Sequence[float]) -> list[float]:
        try:
            return quick(first, second)
        except (ArithmeticError, ValueError):  # where IEEE arithmetic goes on with an infinity or NaN
            return [float(value) for value in graph(first, second)]

    return run
