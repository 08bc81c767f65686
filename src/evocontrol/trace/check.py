"""The comparison of a graph with its function on plain numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evocontrol.errors import InputError
from evocontrol.trace.graph import Graph
from evocontrol.trace.operations import OPERATIONS
from evocontrol.trace.plain import as_numbers, python_division
from evocontrol.trace.signal import LOGICAL

Point = Sequence[Sequence[float]]

_EXACT = {"neg", "abs", "sign", "floor", "ceil", "min", "max", "copysign", "fmod", "where"}
_ROUNDING = OPERATIONS.keys() - _EXACT - LOGICAL
_CANDIDATES = 256  # random points from which those for the comparison are chosen
_MOST_FURTHER_POINTS = 6  # each costs a call of the function and of its graph


def _is_domain_error(error: BaseException) -> bool:
    error = error.__cause__ or error
    # The math module and NumPy's linear algebra raise ValueError outside their domains.
    return isinstance(error, ArithmeticError | ValueError) and not isinstance(error, InputError)


def disagreement(function: Callable[..., list[Any]], graph: Graph, point: Point) -> str:
    """How the function on plain numbers differs from its graph at one point, or nothing."""
    arguments = [[float(value) for value in argument] for argument in point]
    try:
        with python_division():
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


def points_on_other_branches(conditions: Graph, points: Sequence[Point]) -> list[Point]:
    """A few points at which these conditions take the sides that they take at none of the given points.

    They are picked from random ones, each of which is a given point with some of its elements moved far away.
    """
    generator = np.random.default_rng(0)
    given = np.array([np.concatenate([[], *point]) for point in points])
    moved = given[generator.integers(len(given), size=_CANDIDATES)]
    # Thresholds are mostly constants of the graph, so values near those are tried as well as values of any size.
    sizes = [*10.0 ** np.arange(-2, 5), *(abs(constant) for constant in conditions.constants if constant)]
    far = generator.choice(sizes, moved.shape) * generator.uniform(-2, 2, moved.shape)
    is_read = np.concatenate([conditions.used(number) for number in range(len(conditions.arguments))])
    is_moved = (is_read == 1) & (generator.random(moved.shape) < generator.random((_CANDIDATES, 1)))
    rows, edges = np.vstack([given, np.where(is_moved, far, moved)]), np.cumsum(conditions.arguments)[:-1]
    functions, is_ordered = conditions.functions, np.ones(len(rows), bool)

    def noting_nan(name: str, *operands: Any) -> Any:
        # Where a comparison meets NaN, a trace may take any side: it assumes that a < b or a >= b.
        for operand in operands if name in LOGICAL else ():
            is_ordered[np.broadcast_to(np.isnan(operand), len(rows))] = False
        return functions[name](*operands)

    values = conditions.walk([list(part) for part in np.split(rows.T, edges)], float, noting_nan)
    truths = np.array([np.broadcast_to(value, len(rows)) != 0 for value in values])
    sides = np.vstack([truths, ~truths])
    untried, found = sides[~sides[:, : len(given)].any(axis=1)] & is_ordered, list[Point]()
    while untried.any() and len(found) < _MOST_FURTHER_POINTS:
        best = untried.sum(axis=0).argmax()
        found.append([part.tolist() for part in np.split(rows[best], edges)])
        untried = untried[~untried[:, best]]
    return found


def _rounding_spread(graph: Graph, arguments: list[list[float]]) -> np.ndarray:
    """How far rounding can move each output, which is far where terms cancel or at the edge of a step."""
    generator, trials, functions = np.random.default_rng(0), 32, graph.functions

    def jittered(name: str, *operands: Any) -> Any:
        value = functions[name](*operands)
        return value * generator.uniform(1 - 1e-13, 1 + 1e-13, trials) if name in _ROUNDING else value

    outputs = [np.broadcast_to(value, trials) for value in graph.walk(arguments, float, jittered)]
    return np.fmax.reduce(outputs, axis=1) - np.fmin.reduce(outputs, axis=1)
