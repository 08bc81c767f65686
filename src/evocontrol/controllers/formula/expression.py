"""Expressions as nested tuples, and the one table of what their operators mean.

An expression is a constant, a variable's name, or (operator, operand, ...). The second operand of `spow` is
always a constant.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Expression: TypeAlias = "float | str | tuple[Any, ...]"

LEAST_DIVISOR = 1e-12  # protected division keeps its divisor this far from 0
LARGEST = 1e30  # leaves room in float32 for a sum of many such values
EXPONENTS = (0.1, 5.0)


def bounded(value: Any) -> Any:
    return np.minimum(np.maximum(value, -LARGEST), LARGEST)


def _divide(a: Any, b: Any) -> Any:
    return bounded(a / np.where(b < 0, np.minimum(b, -LEAST_DIVISOR), np.maximum(b, LEAST_DIVISOR)))


class Operator(NamedTuple):
    """`function` works on numbers, arrays and signals. `setting` is the name by which a user allows it."""

    setting: str
    arity: int
    function: Callable[..., Any]


OPERATORS = {
    "add": Operator("+", 2, lambda a, b: a + b),
    "sub": Operator("-", 2, lambda a, b: a - b),
    "neg": Operator("-", 1, lambda a: -a),
    "mul": Operator("*", 2, lambda a, b: bounded(a * b)),
    "div": Operator("/", 2, _divide),
    "abs": Operator("abs", 1, abs),
    "sign": Operator("sign", 1, np.sign),
    "ssqrt": Operator("ssqrt", 1, lambda a: np.copysign(np.sqrt(abs(a)), a)),
    "ssquare": Operator("ssquare", 1, lambda a: bounded(a * abs(a))),
    "spow": Operator("spow", 2, lambda a, n: np.copysign(np.minimum(np.power(abs(a), n), LARGEST), a)),
    "min": Operator("min", 2, np.minimum),
    "max": Operator("max", 2, np.maximum),
    "tanh": Operator("tanh", 1, np.tanh),
    "sin": Operator("sin", 1, np.sin),
    "cos": Operator("cos", 1, np.cos),
}


def nodes(expression: Expression) -> Iterator[Expression]:
    """The expression and all its parts, each before its operands."""
    waiting = [expression]
    while waiting:
        yield (node := waiting.pop())
        if isinstance(node, tuple):
            waiting += node[:0:-1]


def size(expression: Expression) -> int:
    """How many operators, variables and constants it has."""
    return 1 + sum(map(size, expression[1:])) if isinstance(expression, tuple) else 1


def value_of(expression: Expression, variables: Mapping[str, Any]) -> Any:
    if not isinstance(expression, tuple):
        return variables[expression] if isinstance(expression, str) else expression
    with np.errstate(over="ignore"):
        return OPERATORS[expression[0]].function(*[value_of(operand, variables) for operand in expression[1:]])


def with_leaves(expression: Expression, change: Callable[[Any], Expression]) -> Expression:
    """With each constant and variable changed."""
    if isinstance(expression, tuple):
        return (expression[0], *[with_leaves(operand, change) for operand in expression[1:]])
    return change(expression)
