"""The one table of operations that a graph may hold, with their meaning on plain numbers.

Comparisons and logic give 1 or 0, and any value but 0 counts as true. `min` and `max` pass a NaN on.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Operation:
    arity: int
    numpy: Callable[..., Any]


def _as_number(test: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: test(*values) * 1.0


def _float32(value: Any) -> Any:
    """The nearest number that 32 bits hold. With it, a graph can round as an exported controller does."""
    if hasattr(value, "tape"):
        return value.tape.record("float32", [value])
    return np.asarray(value, np.float32).astype(float)[()]


_UNARY: dict[str, Callable[..., Any]] = {
    "neg": np.negative, "abs": np.abs, "sign": np.sign, "floor": np.floor, "ceil": np.ceil,
    "sqrt": np.sqrt, "exp": np.exp, "expm1": np.expm1, "log": np.log, "log1p": np.log1p,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan,
    "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh,
    "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh,
    "not": _as_number(np.logical_not), "float32": _float32,
}  # fmt: skip
_BINARY: dict[str, Callable[..., Any]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "pow": np.power,
    "min": np.minimum, "max": np.maximum, "copysign": np.copysign, "atan2": np.arctan2, "fmod": np.fmod,
    "lt": _as_number(np.less), "le": _as_number(np.less_equal),
    "eq": _as_number(np.equal), "ne": _as_number(np.not_equal),
    "and": _as_number(np.logical_and), "or": _as_number(np.logical_or),
}  # fmt: skip

OPERATIONS: dict[str, Operation] = {
    # JSON has no infinity, so it is an operation and constants stay finite.
    "inf": Operation(0, lambda: math.inf),
    **{name: Operation(1, function) for name, function in _UNARY.items()},
    **{name: Operation(2, function) for name, function in _BINARY.items()},
    "where": Operation(3, np.where),
}
