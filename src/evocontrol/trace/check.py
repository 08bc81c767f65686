"""The comparison of a graph with its function on plain numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evocontrol.errors import InputError
from evocontrol.trace.graph import Graph
from evocontrol.trace.operations import OPERATIONS
from evocontrol.trace.plain import as_numbers
from evocontrol.trace.signal import LOGICAL

Point = Sequence[Sequence[float]]

_EXACT = {"neg", "abs", "sign", "floor", "ceil", "min", "max", "copysign", "fmod", "where"}
_ROUNDING = OPERATIONS.keys() - _EXACT - LOGICAL


def _is_domain_error(error: BaseException) -> bool:
    error = error.__cause__ or error
    # The math module and NumPy's linear algebra raise ValueError outside their domains.
    return isinstance(error, ArithmeticError | ValueError) and not isinstance(error, InputError)


def disagreement(function: Callable[..., list[Any]], graph: Graph, point: Point) -> str:
    """How the function on plain numbers differs from its graph at one point, or nothing."""
    arguments = [[float(value) for value in argument] for argument in point]
    try:
        values = function(*as_numbers(arguments))
    except Exception as error:
        if _is_domain_error(error):
            return ""
        raise
    if any(isinstance(value, complex) for value in values):
        return ""
    plain, traced = np.array(values, dtype=float), np.array(graph(*arguments), dtype=float)
    if plain.shape != traced.shape:
        return f"The function gives {len(plain)} values on plain numbers, but {len(traced)} when traced."
    wrong = np.isfinite(plain) & ~np.isclose(plain, traced, rtol=1e-6, atol=0)
    if wrong.any():
        wrong &= ~(abs(plain - traced) <= 2 * _rounding_spread(graph, arguments))
    if not wrong.any():
        return ""
    k = wrong.argmax()
    return f"The function gives {plain[k]:.9g} on plain numbers, but {traced[k]:.9g} when traced."


def _rounding_spread(graph: Graph, arguments: list[list[float]]) -> np.ndarray:
    """How far rounding can move each output, which is far where terms cancel or at the edge of a step."""
    generator, trials, functions = np.random.default_rng(0), 32, graph.functions

    def jittered(name: str, *operands: Any) -> Any:
        value = functions[name](*operands)
        return value * generator.uniform(1 - 1e-13, 1 + 1e-13, trials) if name in _ROUNDING else value

    outputs = [np.broadcast_to(value, trials) for value in graph.walk(arguments, float, jittered)]
    return np.fmax.reduce(outputs, axis=1) - np.fmin.reduce(outputs, axis=1)
