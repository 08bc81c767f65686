"""`trace` turns a function into a graph, and `call` is how the library runs a function of the user's."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from evocontrol.errors import InputError
from evocontrol.trace.arrays import holds_signal
from evocontrol.trace.blame import (
    Located,
    cause_of,
    definition_place,
    describe_error,
    error_place,
    located,
    name_of,
)
from evocontrol.trace.branches import MOST_PATHS, TooManyPaths, describe, explore
from evocontrol.trace.check import Point, disagreement, points_on_other_branches
from evocontrol.trace.graph import Graph
from evocontrol.trace.handlers import Handlers
from evocontrol.trace.kept import KeptValues
from evocontrol.trace.named import Named
from evocontrol.trace.plain import as_numbers
from evocontrol.trace.reach import Reach
from evocontrol.trace.signal import NO_INDEX, Signal, Tape, ancestors, in_users_code, is_scalar, typed
from evocontrol.trace.standins import StandIns

__all__ = ["bare", "call", "describe_error", "trace"]

# Up to this many paths, running the whole function for each is quicker than recompiling it.
_FEW_PATHS = 8
# Arguments of these kinds are the function's to change. The others, such as params, last from call to call.
_MADE_FOR_EACH_CALL = (list, tuple, np.ndarray)


class _Running(NamedTuple):
    """A trace, and the user's functions that it has called so far."""

    tape: Tape
    called: list[Any]


_running: ContextVar[_Running | None] = ContextVar("running", default=None)


def trace(
    function: Callable[..., Any], *sizes: int, check: Iterable[Point] | None = None, simplify: bool = True
) -> Graph:
    """The graph of `function`, which takes a list of signals for each size and returns a flat sequence.

    At each point of `check` (one sequence of floats for each argument), the graph must agree with
    the function called on plain numbers. Simplifying takes most of the time, and gains nothing on a large network.
    """
    from evocontrol.trace.symbolic import expressions, to_graph

    tape = Tape(sizes)
    called: list[Any] = []
    with _within(_Running(tape, called)):
        outputs = explore(lambda: _flat(function(*map(list, tape.arguments))))
    nan_place = tape.nan_place
    recorded = tape.graph(outputs)
    graph = to_graph(*expressions(recorded), recorded.tables) if simplify else recorded
    if any(map(math.isnan, recorded.constants + graph.constants)):
        raise Located(
            f"In {_blamed(called or [function], nan_place)}\nA value is NaN, whatever the signals are. "
            "Look for a division by zero, or a constant outside the domain of sqrt, log or arcsin."
        )
    with _within(None):
        for difference in _differences(function, tape, recorded, graph, list(check or ())):
            if difference:
                raise Located(
                    f"In {_blamed(called or [function], '')}\n{difference} It must treat signals as it "
                    "treats floats: do not test their type or their text, and write not for ~."
                )
    return graph


def _differences(
    function: Callable[..., Any], tape: Tape, recorded: Graph, graph: Graph, points: list[Point]
) -> Iterator[str]:
    """How the function on plain numbers differs from its graph, at the points and on the branches that they miss."""

    def plain(*numbers: Any) -> Any:
        return bare(function(*numbers))

    yield from (disagreement(plain, graph, point) for point in points)
    if not (points and tape.conditions):
        return
    for point in points_on_other_branches(tape.graph(list(tape.conditions.values())), points):
        # These points may be far from any that the function was written for, so it may fail there. The recorded
        # graph serves, since it overflows and cancels where the function does.
        with contextlib.suppress(Exception):
            if np.isfinite(recorded(*point)).all():
                yield disagreement(plain, recorded, point)


def call(function: Callable[..., Any], *args: Any) -> Any:
    """The result of a user's function, merged over its branches, with arrays as lists."""
    running = _running.get()
    try:
        with np.errstate(all="ignore"):
            if running is None:
                return bare(function(*as_numbers(args)))
            running.called.append(function)
            reach = Reach([function], [arg for arg in args if not isinstance(arg, _MADE_FOR_EACH_CALL)])
            try:
                return _merged(function, args, reach, running.tape, fill=False)
            except TooManyPaths:
                raise
            except Exception:
                # Arrays that take signals hold objects, which other libraries refuse, so they come second.
                pass
            return _merged(function, args, reach, running.tape, fill=True)
    except Located:
        raise
    except Exception as error:
        place = error_place(error)
        cause = cause_of(error) if running is None else _cause_in_trace(error, place)
        if running is not None and getattr(error, "is_swallowed", False):
            cause += "\nThe function catches this error, which only signals raise, and would go on the wrong way."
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
def _within(running: _Running | None) -> Iterator[None]:
    token, users_token = _running.set(running), in_users_code.set(False)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _running.reset(token)
        in_users_code.reset(users_token)


def _merged(function: Any, args: tuple[Any, ...], reach: Reach, tape: Tape, *, fill: bool) -> Any:
    def attempt(stand_ins: StandIns, most_paths: int) -> Any:
        twin = stand_ins.entry(function)
        for module in reach.modules:
            stand_ins.prepare(module, reach.names)
        given, handlers = as_numbers(args, stand_ins.copied), Handlers(reach.codes, _is_usable, holds_signal)

        def run() -> Any:
            token = in_users_code.set(True)
            try:
                return bare(twin(*[as_numbers(a) if isinstance(a, _MADE_FOR_EACH_CALL) else a for a in given]))
            finally:
                in_users_code.reset(token)

        kept, watched = KeptValues(function, reach, stand_ins.copied, tape), partial(handlers.watch, run)
        result = handlers.settle(lambda: kept.result_of(watched, most_paths))
        conditions = dict(tape.conditions)
        try:
            kept.refuse_changes(watched, result)
        finally:
            tape.conditions = conditions  # without those on values that are no function of the arguments
        return result

    with contextlib.suppress(TooManyPaths):
        return attempt(StandIns(fill=fill), _FEW_PATHS)
    refusal = None
    try:
        return attempt(StandIns(fill=True, rejoins=True), MOST_PATHS)
    except Exception as error:
        # Joining early fails where a branch picks what no signal can hold, such as an index or a string.
        refusal = error if isinstance(error, Located) else None
    try:
        return attempt(StandIns(fill=fill), MOST_PATHS)
    except TooManyPaths as error:
        raise refusal or error from None


def _is_usable(result: Any) -> bool:
    """Whether a result is more than a sign of failure, such as None or NaN."""
    if isinstance(result, dict | list | tuple):
        return all(map(_is_usable, result.values() if isinstance(result, dict) else result))
    if isinstance(result, Signal):
        sources = (result.tape.signals[position] for position in ancestors([result]))
        return not any(source.operation == "constant" and math.isnan(source.number) for source in sources)
    return result is not None and not (is_scalar(result) and math.isnan(result))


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
    return typed(result)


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
