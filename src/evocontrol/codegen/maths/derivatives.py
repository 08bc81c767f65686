"""The derivatives of the functions that are built from polynomials and bit patterns, whose own would be wrong."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from evocontrol.codegen.ir import Operand, Value
from evocontrol.codegen.maths import circular, exponential, hyperbolic
from evocontrol.codegen.maths.basic import sqrt


def _power(result: Value, base: Value, exponent: Value) -> Sequence[Operand]:
    if exponent.number is not None:
        return [exponent * exponential.power(base, base.code.constant(exponent.number - 1)), 0]
    return [exponent * result / base, result * exponential.log(abs(base))]


def _angle(result: Value, rise: Value, run: Value) -> Sequence[Operand]:
    square = rise * rise + run * run
    return [run / square, -rise / square]


# (result, operands...) -> the partial derivative by each operand
_PARTIALS: dict[str, Callable[..., Sequence[Operand]]] = {
    "sign": lambda y, x: [0],
    "fmod": lambda y, x, divisor: [1, (y - x) / divisor],
    "exp": lambda y, x: [y],
    "expm1": lambda y, x: [y + 1],
    "pow": _power,
    "log": lambda y, x: [1 / x],
    "log1p": lambda y, x: [1 / (x + 1)],
    "sin": lambda y, x: [circular.cos(x)],
    "cos": lambda y, x: [-circular.sin(x)],
    "tan": lambda y, x: [y.code.fma(y, y, 1)],
    "asin": lambda y, x: [1 / sqrt(1 - x * x)],
    "acos": lambda y, x: [-1 / sqrt(1 - x * x)],
    "atan": lambda y, x: [1 / (x * x + 1)],
    "atan2": _angle,
    "sinh": lambda y, x: [hyperbolic.cosh(x)],
    "cosh": lambda y, x: [hyperbolic.sinh(x)],
    "tanh": lambda y, x: [y.code.fma(-y, y, 1)],
    "asinh": lambda y, x: [1 / sqrt(x * x + 1)],
    "acosh": lambda y, x: [1 / sqrt(x * x - 1)],
    "atanh": lambda y, x: [1 / (1 - x * x)],
}


def with_known_partials(name: str, result: Value, *operands: Value) -> Value:
    """The result of an operation. Those that are not listed here are differentiated instruction by instruction."""
    if name not in _PARTIALS:
        return result
    return result.code.with_partials(
        result, lambda: list(zip(operands, _PARTIALS[name](result, *operands), strict=True))
    )
