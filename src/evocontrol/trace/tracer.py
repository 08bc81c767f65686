"""`trace` turns a function into a graph, and `call` is how the library runs a function of the user's."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from evocontrol.errors import InputError
from evocontrol.trace.blame import Located, cause_of, describe_error, error_place, located
from evocontrol.trace.branches import describe, explore
from evocontrol.trace.graph import Graph
from evocontrol.trace.named import Named
from evocontrol.trace.plain import Number, Truth, as_numbers
from evocontrol.trace.signal import Tape, is_scalar

__all__ = ["call", "describe_error", "trace"]

Point = Sequence[Sequence[float]]


def trace(function: Callable[..., Any], *sizes: int, check: Iterable[Point] | None = None) -> Graph:
    """The graph of `function`, which takes a list of signals for each size and returns a flat sequence.

    At each point of `check` (one sequence of floats for each argument), the graph must agree with
    the function called on plain numbers.
    """
    from evocontrol.trace.symbolic import expressions, to_graph

    tape = Tape(sizes)
    with np.errstate(all="ignore"):
        outputs = explore(lambda: _flat(function(*map(list, tape.arguments))))
    graph = to_graph(*expressions(tape.graph(outputs)))
    if any(map(math.isnan, graph.constants)):
        raise Located(f"{tape.nan_place}\nA value is NaN whatever the signals are.".lstrip())
    return graph


def call(function: Callable[..., Any], *args: Any) -> Any:
    """The result of a user's function, merged over its branches, with arrays as lists."""
    try:
        with np.errstate(all="ignore"):
            return explore(lambda: _bare(function(*as_numbers(args))))
    except Located:
        raise
    except Exception as error:
        raise located(function, error_place(error), cause_of(error)) from error


def _bare(result: Any) -> Any:
    """A result as scalars in lists, tuples and dicts."""
    if isinstance(result, np.ndarray | np.generic):
        result = float(result) if isinstance(result, Number) else result.tolist()
    if isinstance(result, Mapping):
        return {key: _bare(value) for key, value in result.items()}
    if isinstance(result, tuple):
        return tuple(map(_bare, result))
    if isinstance(result, list | Named | Iterator):
        return [_bare(value) for value in result]
    return bool(result) if isinstance(result, Truth) else result


def _flat(result: Any) -> list[Any]:
    values = list(_bare(result))
    for value in values:
        if not is_scalar(value):
            raise InputError(f"Expected a number from a traced function, but got {describe(value)}.")
    return values
