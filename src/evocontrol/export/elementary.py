"""A law in the few operations that a PLC or integer arithmetic has, and with no NaN.

Neither target can pass a NaN along: integers have none, and a PLC may stop at the root of a negative number. So each
value carries a condition that says whether it would be NaN, and a graph's last output says whether any result is.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.controller import Design
from evocontrol.trace.graph import Graph
from evocontrol.trace.signal import LOGICAL, Signal, Tape, apply, where
from evocontrol.trace.table import Table


def _power(base: Any, exponent: Any) -> Any:
    is_whole = np.floor(exponent) == exponent
    size = np.exp(exponent * np.log(where(is_whole, abs(base), base)))
    is_odd = both(is_whole, np.floor(exponent / 2) != exponent / 2)
    at_zero = where(exponent > 0, 0.0, where(exponent < 0, math.inf, 1.0))
    return where(base == 0, at_zero, where(both(is_odd, base < 0), -size, size))


def _atan2(y: Any, x: Any) -> Any:
    longer = np.maximum(abs(x), abs(y))
    angle = np.arctan(np.minimum(np.minimum(abs(x), abs(y)) / where(longer == 0, 1.0, longer), 1.0))
    angle = where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    return np.copysign(where(x < 0, math.pi - angle, angle), y)


# The textbook's formulas. Near zero some keep only an absolute accuracy, which the closed-loop check then judges.
FORMULAS: dict[str, Callable[..., Any]] = {
    "sign": lambda x: where(x > 0, 1.0, where(x < 0, -1.0, 0.0)),
    "copysign": lambda size, signed: where(signed < 0, -abs(size), abs(size)),
    "ceil": lambda x: -np.floor(-x),
    "float32": lambda x: x,
    "pow": _power,
    "expm1": lambda x: np.exp(x) - 1,
    "log1p": lambda x: np.log(1 + x),
    "tan": lambda x: np.sin(x) / np.cos(x),
    "atan2": _atan2,
    "asin": lambda x: np.arctan2(x, np.sqrt((1 - x) * (1 + x))),
    "acos": lambda x: np.arctan2(np.sqrt((1 - x) * (1 + x)), x),
    "sinh": lambda x: (np.exp(x) - np.exp(-x)) / 2,
    "cosh": lambda x: (np.exp(x) + np.exp(-x)) / 2,
    "asinh": lambda x: np.copysign(np.log(abs(x) + np.sqrt(x * x + 1)), x),
    "acosh": lambda x: np.log(x + np.sqrt(x - 1) * np.sqrt(x + 1)),
    "atanh": lambda x: (np.log(1 + x) - np.log(1 - x)) / 2,
}


def both(a: Any, b: Any) -> Any:
    """Logical and, of signals or plain truth values."""
    if not isinstance(a, Signal):
        return bool(a) and b
    return apply("and", a, b) if isinstance(b, Signal) else bool(b) and a


def either(*conditions: Any) -> Any:
    """Logical or, of signals or plain truth values."""
    if any(not isinstance(condition, Signal) and condition for condition in conditions):
        return True
    found: Any = False
    for condition in {each.position: each for each in conditions if isinstance(each, Signal)}.values():
        found = condition if found is False else apply("or", found, condition)
    return found


class Guarded(NamedTuple):
    signal: Any  # or a plain number
    undefined: Any = False  # the condition under which it stands for NaN
    least: float = -math.inf  # a lower bound, which spares needless guards


class Dialect(NamedTuple):
    """What a target computes. Operations that neither mapping names are left as they are."""

    formulas: Mapping[str, Callable[..., Any]]  # of signals; they may use each other, but not in a circle
    guards: Mapping[str, Callable[..., tuple[Any, Any]]]  # of Guarded values, to the result and when that is undefined
    table_position: Callable[[Any, int], Any] = lambda position, last: position
    is_unusable: Callable[[Any], Any] = lambda result: False  # besides being undefined


class ElementaryLaw(NamedTuple):
    """The features are folded in. Each graph has one more output: whether any of the others is undefined."""

    start: Graph  # (readings and setpoints, held inputs, (handover,)) -> memory
    step: Graph  # (readings and setpoints, memory) -> commands before their limits, next memory


def elementary(design: Design, dialect: Dialect) -> ElementaryLaw:
    featurize = design.interface.featurize
    readings = featurize.arguments[0]

    def rewritten(graph: Graph) -> Graph:
        tape = Tape([sum(featurize.arguments), *graph.arguments[1:]])
        signals, *others = ([Guarded(signal) for signal in argument] for argument in tape.arguments)
        features = _inlined(featurize, [signals[:readings], signals[readings:]], dialect)
        results = _inlined(graph, [features, *others], dialect)
        faults = [either(v.undefined, _is_infinite(v.signal), dialect.is_unusable(v.signal)) for v in results]
        # The memory may start at infinity, as a running minimum does.
        undefined = either(*faults) if graph is design.step else either(*(value.undefined for value in results))
        return tape.graph([*(value.signal for value in results), undefined])

    return ElementaryLaw(rewritten(design.start), rewritten(design.step))


def _is_infinite(result: Any) -> Any:
    """Where a law picks infinity to say that it has no answer."""
    if not isinstance(result, Signal):
        return math.isinf(result)
    if result.operation != "where":
        return result.operation == "constant" and math.isinf(result.number)
    condition, yes, no = result.operands
    return _chosen(condition, _is_infinite(yes), _is_infinite(no))


def _chosen(condition: Any, yes: Any, no: Any) -> Any:
    """`where`, between two conditions."""
    return yes if yes is no else either(both(condition, yes), both(_negated(condition), no))


def _negated(condition: Any) -> Any:
    return apply("not", condition) if isinstance(condition, Signal) else not condition


def _inlined(graph: Graph, arguments: Sequence[Sequence[Guarded]], dialect: Dialect) -> list[Guarded]:
    tables = graph.tables_by_name

    def perform(name: str, *operands: Guarded) -> Guarded:
        if name in tables:
            return _table_entry(tables[name], operands[0], dialect)
        if name == "where":
            condition, yes, no = operands
            taken = either(condition.signal != 0, condition.undefined) if condition.undefined is not False else None
            taken = condition.signal if taken is None else taken
            undefined = _chosen(taken, yes.undefined, no.undefined)
            return Guarded(where(taken, yes.signal, no.signal), undefined, min(yes.least, no.least))
        undefined = either(*(operand.undefined for operand in operands))
        signal, own = _computed(name, [operand._replace(undefined=False) for operand in operands], dialect)
        if name in LOGICAL:  # NaN differs from everything, and counts as true
            return Guarded(_logic_of_undefined(name, signal, operands), False, 0.0)
        return Guarded(signal, either(undefined, own), _least(name, operands, signal))

    return graph.walk(arguments, lambda x: Guarded(0.0, True) if math.isnan(x) else Guarded(x, False, x), perform)


def _logic_of_undefined(name: str, result: Any, operands: Sequence[Guarded]) -> Any:
    undefined = either(*(operand.undefined for operand in operands))
    if undefined is False:
        return result
    if name == "and":
        return both(*(either(operand.signal != 0, operand.undefined) for operand in operands))
    return either(result, undefined) if name in ("ne", "or") else both(result, _negated(undefined))


def _computed(name: str, operands: Sequence[Guarded], dialect: Dialect) -> tuple[Any, Any]:
    signals = [operand.signal for operand in operands]
    if not any(isinstance(signal, Signal) for signal in signals):
        with np.errstate(all="ignore"):
            number = float(apply(name, *signals))
        return (0.0, True) if math.isnan(number) else (number, False)
    if name in ("div", "fmod") and not isinstance(signals[1], Signal) and signals[1] == 0:
        return (signals[0] * math.inf, signals[0] == 0) if name == "div" else (0.0, True)
    if name in dialect.formulas:
        return _formula(dialect.formulas[name], operands, dialect)[:2]
    return dialect.guards[name](*operands) if name in dialect.guards else (apply(name, *signals), False)


def _formula(formula: Callable[..., Any], operands: Sequence[Guarded], dialect: Dialect) -> Guarded:
    """Constants reach the formula as plain numbers, so that the cases which they rule out are left out."""
    tape = Tape([len(operands)])
    given = (
        own if isinstance(v.signal, Signal) else v.signal for own, v in zip(*tape.arguments, operands, strict=True)
    )
    with np.errstate(all="ignore"):
        graph = tape.graph([formula(*given)])
    return _inlined(graph, [operands], dialect)[0]


def _table_entry(table: Table, position: Guarded, dialect: Dialect) -> Guarded:
    last = len(table.entries) - 1
    place = _formula(lambda given: dialect.table_position(given, last), [position._replace(undefined=False)], dialect)
    return Guarded(table(where(position.undefined, 0.0, place.signal)), False, min(table.entries))


def _least(name: str, operands: Sequence[Guarded], result: Any) -> float:
    if not isinstance(result, Signal):
        return float(result)
    bounds = [operand.least for operand in operands]
    if name in ("abs", "sqrt", "exp", "cosh") or (name == "mul" and operands[0].signal is operands[1].signal):
        return 0.0
    if name == "mul" and min(bounds) >= 0:
        return 0.0
    combine: Any = {"add": sum, "min": min, "max": max}.get(name)
    return float(combine(bounds)) if combine else -math.inf


def can_be_undefined(graph: Graph) -> bool:
    """Of a graph of an `ElementaryLaw`."""
    place = graph.outputs[-1] - sum(graph.arguments)
    return not 0 <= place < len(graph.constants) or graph.constants[place] != 0


def as_design(design: Design, law: ElementaryLaw, featurize: Graph | None = None) -> Design:
    """A design that runs this law, whose results are not finite where they are undefined.

    Its features are the readings and setpoints, after `featurize` if that is given.
    """
    interface = design.interface
    signals = sum(interface.featurize.arguments)
    featurize = featurize or Graph(interface.featurize.arguments, (), (), tuple(range(signals)))

    def with_nan(graph: Graph) -> Graph:
        tape = Tape(graph.arguments)
        *results, undefined = graph(*tape.arguments)
        if graph is law.step and design.memory and can_be_undefined(law.start):  # the step need not read its memory
            undefined = either(undefined, _negated(abs(tape.arguments[1][0]) >= 0))
        if isinstance(undefined, Signal) or undefined:
            nan = tape.record("inf", ()) * (tape.arguments[0][0] * 0)
            results = [where(undefined, nan, result) for result in results]
        return tape.graph(results)

    interface = replace(interface, features=tuple(f"signal{n}" for n in range(signals)), featurize=featurize)
    return replace(design, interface=interface, start=with_nan(law.start), step=with_nan(law.step))
