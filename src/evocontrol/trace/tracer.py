"""`trace` turns a function into a graph, and `call` is how the library runs a function of the user's."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

import numpy as np

from evocontrol.errors import InputError
from evocontrol.trace.blame import (
    Located,
    Untraceable,
    cause_of,
    definition_place,
    describe_error,
    error_place,
    located,
    name_of,
)
from evocontrol.trace.branches import IMPURE, MOST_PATHS, TooManyPaths, describe, explore, same
from evocontrol.trace.check import Point, disagreement
from evocontrol.trace.graph import Graph
from evocontrol.trace.named import Named
from evocontrol.trace.plain import as_numbers
from evocontrol.trace.signal import NO_INDEX, Tape, is_scalar
from evocontrol.trace.standins import StandIns

__all__ = ["bare", "call", "describe_error", "trace"]

# Up to this many paths, running the whole function for each is quicker than recompiling it.
_FEW_PATHS = 8
# The functions called so far in the running trace; None outside one.
_called: ContextVar[list[Any] | None] = ContextVar("called", default=None)


def trace(function: Callable[..., Any], *sizes: int, check: Iterable[Point] | None = None) -> Graph:
    """The graph of `function`, which takes a list of signals for each size and returns a flat sequence.

    At each point of `check` (one sequence of floats for each argument), the graph must agree with
    the function called on plain numbers.
    """
    from evocontrol.trace.symbolic import expressions, to_graph

    tape = Tape(sizes)
    called: list[Any] = []
    with _calls_noted_in(called):
        outputs = explore(lambda: _flat(function(*map(list, tape.arguments))))
    nan_place = tape.nan_place
    recorded = tape.graph(outputs)
    graph = to_graph(*expressions(recorded), recorded.tables)
    if any(map(math.isnan, recorded.constants + graph.constants)):
        raise Located(
            f"In {_blamed(called or [function], nan_place)}\nA value is NaN, whatever the signals are. "
            "Look for a division by zero, or a constant outside the domain of sqrt, log or arcsin."
        )
    with _calls_noted_in(None):
        for point in () if check is None else check:
            if difference := disagreement(lambda *numbers: bare(function(*numbers)), graph, point):
                raise Located(
                    f"In {_blamed(called or [function], '')}\n{difference} It must treat signals as it "
                    "treats floats: no isinstance or type, no try, nothing kept between calls, and not for ~."
                )
    return graph


def call(function: Callable[..., Any], *args: Any) -> Any:
    """The result of a user's function, merged over its branches, with arrays as lists."""
    called = _called.get()
    try:
        with np.errstate(all="ignore"):
            if called is None:
                return bare(function(*as_numbers(args)))
            called.append(function)
            try:
                return _merged(function, args, fill=False)
            except TooManyPaths:
                raise
            except Exception:
                # Arrays that take signals hold objects, which other libraries refuse, so they come second.
                pass
            return _merged(function, args, fill=True)
    except Located:
        raise
    except Exception as error:
        place = error_place(error)
        cause = cause_of(error) if called is None else _cause_in_trace(error, place)
        raise located(function, place, cause) from error


def _cause_in_trace(error: Exception, place: str) -> str:
    # NumPy replaces the error of an index that is no integer with its own.
    if isinstance(error, IndexError) and "integer" in str(error):
        return NO_INDEX
    if re.search(r"object arrays|dtype\('O'\)", str(error)):
        return "This function takes no signals. Use NumPy's, such as np.linalg.solve or np.interp."
    if re.search(r"\n.*\b(assert|raise)\b", place):
        return (
            f"{cause_of(error)}\nBoth sides of a condition on signals are traced, so neither may raise. "
            "Clip the value, or end the episode with Problem(fail=...)."
        )
    return cause_of(error)


@contextlib.contextmanager
def _calls_noted_in(called: list[Any] | None) -> Iterator[None]:
    token = _called.set(called)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _called.reset(token)


def _merged(function: Any, args: tuple[Any, ...], *, fill: bool) -> Any:
    def attempt(stand_ins: StandIns, most_paths: int) -> Any:
        twin = stand_ins.entry(function)
        first, second = (explore(lambda: bare(twin(*as_numbers(args))), most_paths) for _ in range(2))
        if _is_numeric(first) and not same(first, second):
            raise Untraceable(IMPURE)
        return first

    with contextlib.suppress(TooManyPaths):
        return attempt(StandIns(fill=fill), _FEW_PATHS)
    # Joining early fails where a branch picks what no signal can hold, such as an index or a string.
    with contextlib.suppress(Exception):
        return attempt(StandIns(fill=True, rejoins=True), MOST_PATHS)
    return attempt(StandIns(fill=fill), MOST_PATHS)


def bare(result: Any) -> Any:
    """A result as scalars in lists, tuples and dicts."""
    if isinstance(result, np.ndarray | np.generic):
        result = result.tolist()
    if isinstance(result, Mapping):
        return {key: bare(value) for key, value in result.items()}
    if isinstance(result, tuple):
        return tuple(map(bare, result))
    if isinstance(result, list | Named | Iterator):
        return [bare(value) for value in result]
    return result


def _is_numeric(result: Any) -> bool:
    if isinstance(result, dict | list | tuple):
        return all(map(_is_numeric, result.values() if isinstance(result, dict) else result))
    return is_scalar(result)


def _flat(result: Any) -> list[Any]:
    values = list(bare(result))
    for value in values:
        if not is_scalar(value):
            raise InputError(f"Expected a number from a traced function, but got {describe(value)}.")
    return values


def _blamed(functions: list[Any], place: str) -> str:
    if place:
        return place
    names = dict.fromkeys(f"{name_of(f)}, {definition_place(f)}".rstrip(", ") for f in functions)
    return "\nor ".join(list(names)[:4])
