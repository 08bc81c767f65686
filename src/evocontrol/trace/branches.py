"""Python's own branches on signals: run the function once for each path, and merge the results."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from evocontrol.trace.arrays import fillable
from evocontrol.trace.blame import Untraceable
from evocontrol.trace.signal import Signal, ancestors, decide, is_scalar, typed_as_either

MOST_PATHS = 1024  # through one function, each of which is traced on its own
MOST_CONDITIONS = 200  # along one path; more suggest a loop that never ends
# A loop on a condition that is already decided adds no new one.
_MOST_QUESTIONS = 20_000
_DEEPEST_SHARING = 100  # levels of two paths' results that are searched for operations in common
_SIGNS = {"lt": {-1}, "le": {-1, 0}, "eq": {0}, "ne": {-1, 1}}
_ANY_SIGN = {-1, 0, 1}
#: The value of a variable that a path has not set.
UNBOUND = object()


class TooManyPaths(Untraceable):
    """The function has more paths than were allowed, or a path without end."""


class _Facts:
    """What the conditions met on a path imply, so that `x > 0` and `x <= 0` are never both taken."""

    def __init__(self, earlier: _Facts | None) -> None:
        self.truths: dict[int, bool] = dict(earlier.truths) if earlier else {}
        self.signs: dict[tuple[int, int], set[int]] = dict(earlier.signs) if earlier else {}
        self.bounds: dict[int, tuple[float, float]] = dict(earlier.bounds) if earlier else {}

    def _bounds(self, signal: Signal) -> tuple[float, float]:
        if signal.operation == "constant":
            return signal.number, signal.number
        return self.bounds.get(signal.position, (-math.inf, math.inf))

    def _possible_signs(self, a: Signal, b: Signal) -> set[int]:
        """The signs that a - b may still have."""
        (a_low, a_high), (b_low, b_high) = self._bounds(a), self._bounds(b)
        allowed = {-1: a_low < b_high, 0: a_low <= b_high and b_low <= a_high, 1: a_high > b_low}
        return {sign for sign in self.signs.get((a.position, b.position), _ANY_SIGN) if allowed[sign]}

    def implied(self, condition: Signal) -> bool | None:
        if condition.position in self.truths or not _is_ordering(condition):
            return self.truths.get(condition.position)
        possible, true = self._possible_signs(*condition.operands), _SIGNS[condition.operation]
        return True if possible <= true else None if possible & true else False

    def learn(self, condition: Signal, truth: bool) -> None:
        self.truths[condition.position] = truth
        if not _is_ordering(condition):
            return
        a, b = condition.operands
        true = _SIGNS[condition.operation]
        signs = self._possible_signs(a, b) & (true if truth else _ANY_SIGN - true)
        for one, other, possible in [(a, b, signs), (b, a, {-sign for sign in signs})]:
            self.signs[one.position, other.position] = possible
            if other.operation == "constant":
                (low, high), edge = self._bounds(one), other.number
                if -1 not in possible:
                    low = max(low, edge if 0 in possible else math.nextafter(edge, math.inf))
                if 1 not in possible:
                    high = min(high, edge if 0 in possible else math.nextafter(edge, -math.inf))
                self.bounds[one.position] = low, high


def _is_ordering(condition: Signal) -> bool:
    # A comparison with infinity is how NaN is detected, and NaN has no place in an order.
    return condition.operation in _SIGNS and all(
        operand.operation != "constant" or math.isfinite(operand.number) for operand in condition.operands
    )


class _Path:
    """One run of the function. It repeats the given choices, then takes each new condition as true."""

    def __init__(self, given: list[tuple[Signal, bool]], last: bool) -> None:
        outer = decide.get()
        self.facts: _Facts = _Facts(outer.facts if isinstance(outer, _Path) else None)
        self.given, self.last = given, last
        self.choices: list[tuple[Signal, bool]] = []
        self.questions = 0

    def __call__(self, condition: Signal) -> bool:
        self.questions += 1
        if condition.operation == "not":
            return not self(condition.operands[0])
        truth = self.facts.implied(condition)
        if truth is None:
            truth = self._choose(condition)
            self.facts.learn(condition, truth)
        if self.questions > _MOST_QUESTIONS or len(self.choices) > MOST_CONDITIONS:
            raise TooManyPaths(
                f"Over {MOST_CONDITIONS} conditions on signals follow one another, as in a while loop. "
                "Loop a fixed number of times with for, wrap angles with %, and read tables with np.interp."
            )
        return truth

    def _choose(self, condition: Signal) -> bool:
        depth = len(self.choices)
        if depth < len(self.given) and self.given[depth][0] is not condition:
            raise Untraceable(IMPURE)
        truth = self.given[depth][1] if depth < len(self.given) else True
        self.choices.append((condition, truth))
        # A true side means that another path is still to come.
        if self.last and truth:
            raise TooManyPaths(
                f"There are over {MOST_PATHS} ways through the conditions on signals. "
                "Write some of them with np.where, np.minimum, np.maximum or np.clip."
            )
        return truth


IMPURE = (
    "The same arguments gave different results. Give randomness as a distribution (a param, or noise=), "
    "and make a value that must last a state of the plant, or memory of the controller."
)


def explore(run: Callable[[], Any], most_paths: int = MOST_PATHS) -> Any:
    """The result of `run()` over all its paths. Its results must have the same form on all of them."""
    given: list[tuple[Signal, bool]] = []
    true_sides: list[Any] = []
    paths = 0
    while True:
        paths += 1
        path = _Path(given, last=paths >= most_paths)
        token = decide.set(path)
        try:
            result = run()
        finally:
            decide.reset(token)
        if len(path.choices) < len(given):
            raise Untraceable(IMPURE)
        given = path.choices
        while given and not given[-1][1]:
            result = _Merge(given.pop()[0])(true_sides.pop(), result)
        if not given:
            return result
        true_sides.append(result)
        given[-1] = given[-1][0], False


def same(a: Any, b: Any) -> bool:
    """Whether two results hold the very same signals and numbers."""
    if a is b:
        return True
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, Signal) or isinstance(b, Signal):
        return False
    if is_scalar(a) and is_scalar(b):
        return bool(a == b or (a != a and b != b))
    return isinstance(a, str) and a == b


class _Merge:
    """Joins the results of the two sides of one condition."""

    def __init__(self, condition: Signal) -> None:
        self.condition = condition
        self.computed_anyway = ancestors([condition])
        self.merged: dict[tuple[int, int], Signal] = {}

    def __call__(self, a: Any, b: Any) -> Any:
        if a is b or a is UNBOUND or b is UNBOUND:
            return b if a is UNBOUND else a
        if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.shape == b.shape:
            return fillable(np.array(self(list(a.flat), list(b.flat)), dtype=object).reshape(a.shape))
        if is_scalar(a) and is_scalar(b):
            tape = self.condition.tape
            if same(a, b):
                return a
            return typed_as_either(self._signals(tape.signal(a), tape.signal(b), _DEEPEST_SHARING), a, b)
        if isinstance(a, list | tuple) and isinstance(b, list | tuple) and len(a) == len(b):
            return type(a)(map(self, a, b))
        if isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys():
            return {key: self(a[key], b[key]) for key in a}
        if same(a, b):
            return a
        raise Untraceable(
            f"One branch returns {describe(a)} and another {describe(b)}. Return the same form from every branch."
        )

    def _signals(self, a: Signal, b: Signal, depth: int) -> Signal:
        # What follows an `if` is recorded on both paths. Choosing between operands rather than
        # between results keeps one copy of it, so that the graph does not double with each `if`.
        if a is b:
            return a
        key = a.position, b.position
        if key not in self.merged:
            alike = a.operands and a.operation == b.operation and a.operation != "pow"
            if alike and depth and self.computed_anyway.isdisjoint(key):
                operands = [self._signals(x, y, depth - 1) for x, y in zip(a.operands, b.operands, strict=True)]
                self.merged[key] = a.tape.record(a.operation, operands)
            else:
                self.merged[key] = a.tape.record("where", (self.condition, a, b))
        return self.merged[key]


def describe(result: Any) -> str:
    if isinstance(result, dict):
        return f"the names {', '.join(map(str, result))}"
    if isinstance(result, list | tuple):
        return f"{len(result)} value{'s' * (len(result) != 1)}"
    return "a number" if is_scalar(result) else "nothing" if result is None else repr(result)[:60]
