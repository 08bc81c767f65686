"""NumPy's element-wise functions on single signals, reduced to the table of operations."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from evocontrol.trace.blame import Untraceable
from evocontrol.trace.operations import OPERATIONS
from evocontrol.trace.signal import LOGICAL, Signal, apply, is_bool, power, where

_LOG_SCALES = {np.log2: 1 / math.log(2), np.log10: 1 / math.log(10)}
_LOG_ROUNDING = 1e-15  # of the result: a few roundings


def _is_nan(x: Any) -> Any:
    return apply("ne", x, x)


def _is_logarithm(x: Any) -> bool:
    """Whether a signal is a result of log2 or log10, perhaps scaled or shifted by constants."""
    while isinstance(x, Signal) and x.operation in ("add", "sub", "mul", "div", "neg", "abs"):
        varying = [operand for operand in x.operands if operand.operation != "constant"]
        if len(varying) != 1:
            break
        if varying[0].operation == "log" and x.operation == "mul" and x.operands[1].number in _LOG_SCALES.values():
            return True
        x = varying[0]
    return False


def _whole(name: str, x: Any) -> Any:
    """`floor` or `ceil`. NumPy's log10(1000) is exactly 3 and ours is a rounding off, which must not make it 2."""
    if _is_logarithm(x):
        x = x * (1 + (_LOG_ROUNDING if name == "floor" else -_LOG_ROUNDING) * np.sign(x))
    return apply(name, x)


def _truncated(x: Any) -> Any:
    return np.copysign(np.floor(abs(x)), x)


def _nearest_even(x: Any) -> Any:
    below = np.floor(x)
    excess, odd = x - below, below != 2 * np.floor(0.5 * below)
    return where((excess > 0.5) | ((excess == 0.5) & odd), below + 1, below)


def _opposes(rest: Any, divisor: Any) -> Any:
    """Whether what `fmod` left has the other sign than the divisor, so that `%` and `//` go one multiple further."""
    if isinstance(divisor, Signal):
        return rest * np.sign(divisor) < 0
    return rest < 0 if divisor > 0 else rest > 0


def _remainder(a: Any, b: Any) -> Any:
    # Built on the exact fmod, as in NumPy. With a - b * floor(a / b), 1.7 % 0.1 would be below zero.
    rest = apply("fmod", a, b)
    return rest + where(_opposes(rest, b), b, 0.0)


def _floor_divide(a: Any, b: Any) -> Any:
    rest = apply("fmod", a, b)
    quotient = np.floor((a - rest) / b + 0.5) - _opposes(rest, b)
    return where(b == 0, a / b, quotient) if isinstance(b, Signal) else quotient


def nearest_remainder(a: Any, b: Any) -> Any:
    """`math.remainder`: the distance from the nearest multiple of `b`, or from the even one of two."""
    size = abs(b)
    below = apply("fmod", abs(a), size)
    above, is_odd = size - below, apply("fmod", abs(a), 2 * size) >= size
    return np.copysign(1.0, a) * where((above < below) | ((above == below) & is_odd), -above, below)


def _is_logical(x: Any) -> bool:
    if not isinstance(x, Signal):
        return x in (0, 1)
    if x.operation in ("where", "mul"):
        return all(map(_is_logical, x.operands[-2:]))
    return x.operation in LOGICAL or x.number in (0, 1)


def _differ(a: Any, b: Any) -> Any:
    return apply("ne", apply("not", a), apply("not", b))


def _bitwise_xor(a: Any, b: Any) -> Any:
    if not (_is_logical(a) or _is_logical(b)):
        raise Untraceable("In Python ^ is 'exclusive or', which needs conditions. For a power, write **.")
    return _differ(a, b)


def _bitwise(name: str, a: Any, b: Any) -> Any:
    if any(type(x) in (int, float) and not _is_logical(y) for x, y in [(a, b), (b, a)]):
        raise Untraceable("& and | bind more tightly than a comparison. Write (a > 0) & (b < 1).")
    return apply(name, a, b)


def check_conditions(ufunc: np.ufunc, operands: Iterable[Any]) -> None:
    """On whole numbers, Python's & | ^ and ~ work bit by bit, which a graph cannot."""
    if not all(map(is_bool if ufunc is np.invert else _is_logical, operands)):
        raise Untraceable("On signals, & | ^ and ~ need conditions. Compare first, as in (a != 0) & (b != 0).")


def _log_add_exp(a: Any, b: Any) -> Any:
    return np.maximum(a, b) + np.log1p(np.exp(-abs(a - b)))


BITWISE: dict[Any, np.ufunc] = {
    np.invert: np.logical_not,
    np.bitwise_and: np.logical_and,
    np.bitwise_or: np.logical_or,
    np.bitwise_xor: np.logical_xor,
}
#: What NumPy makes of these functions when every operand is a boolean.
ON_BOOLEANS: dict[Any, np.ufunc] = {
    **dict.fromkeys([np.add, np.maximum, np.fmax], np.logical_or),
    **dict.fromkeys([np.multiply, np.minimum, np.fmin], np.logical_and),
}
ELEMENTWISE: dict[Any, Callable[..., Any]] = {
    **{op.numpy: partial(apply, name) for name, op in OPERATIONS.items() if isinstance(op.numpy, np.ufunc)},
    np.power: power,
    np.float_power: power,
    np.less: partial(apply, "lt"),
    np.less_equal: partial(apply, "le"),
    np.greater: lambda a, b: apply("lt", b, a),
    np.greater_equal: lambda a, b: apply("le", b, a),
    np.equal: partial(apply, "eq"),
    np.not_equal: partial(apply, "ne"),
    np.logical_and: partial(apply, "and"),
    np.logical_or: partial(apply, "or"),
    np.bitwise_and: partial(_bitwise, "and"),
    np.bitwise_or: partial(_bitwise, "or"),
    **dict.fromkeys([np.logical_not, np.invert], partial(apply, "not")),
    np.logical_xor: _differ,
    np.bitwise_xor: _bitwise_xor,
    np.isnan: _is_nan,
    np.isinf: lambda x: abs(x) == math.inf,
    np.isfinite: lambda x: abs(x) < math.inf,
    np.signbit: lambda x: np.copysign(1.0, x) < 0,
    np.positive: lambda x: x,
    np.conjugate: lambda x: x,
    np.fabs: abs,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1.0 / x,
    np.cbrt: lambda x: np.copysign(abs(x) ** (1 / 3), x),
    np.hypot: lambda a, b: np.sqrt(a * a + b * b),
    np.exp2: lambda x: np.exp(x * math.log(2)),
    **{log: partial(lambda scale, x: np.log(x) * scale, scale) for log, scale in _LOG_SCALES.items()},
    np.floor: partial(_whole, "floor"),
    np.ceil: partial(_whole, "ceil"),
    np.logaddexp: _log_add_exp,
    **dict.fromkeys([np.deg2rad, np.radians], lambda x: x * (math.pi / 180)),
    **dict.fromkeys([np.rad2deg, np.degrees], lambda x: x * (180 / math.pi)),
    np.trunc: _truncated,
    np.rint: _nearest_even,
    np.floor_divide: _floor_divide,
    np.remainder: _remainder,
    np.heaviside: lambda x, at_zero: where(x == 0, at_zero, 0.5 * np.sign(x) + 0.5),
    np.fmin: lambda a, b: where((a <= b) | _is_nan(b), a, b) if isinstance(b, Signal) else where(a <= b, a, b),
    np.fmax: lambda a, b: where((a >= b) | _is_nan(b), a, b) if isinstance(b, Signal) else where(a >= b, a, b),
}


def sinc(x: Any) -> Any:
    return where(x == 0, 1.0, np.sin(math.pi * x) / (math.pi * x))
