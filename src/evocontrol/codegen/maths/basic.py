"""The layout of floats, and the exact operations that the other functions are built from."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from evocontrol.codegen.ir import Operand, Value

# From this many terms on, a polynomial is evaluated as two interleaved halves, which halves its latency.
_LONG_POLYNOMIAL = 7


@dataclass(frozen=True)
class Format:
    bits: int
    fraction_bits: int
    bias: int

    @property
    def rounder(self) -> float:
        """Adding this rounds a number to an integer, which then stands in the sum's lowest bits."""
        return 1.5 * 2.0**self.fraction_bits

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)


FORMATS = {"float": Format(32, 23, 127), "double": Format(64, 52, 1023)}


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule; the lowest power comes first."""
    code = x.code
    if len(coefficients) >= _LONG_POLYNOMIAL:
        return code.fma(_horner(x * x, coefficients[1::2]), x, _horner(x * x, coefficients[::2]))
    return _horner(x, coefficients)


def _horner(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.code.constant(coefficients[-1], x.kind)
    for coefficient in reversed(coefficients[:-1]):
        total = x + coefficient if total.number == 1 else x.code.fma(total, x, coefficient)
    return total


def cancelling_fma(a: Value, b: Operand, c: Value) -> Value:
    """a b + c, where the two nearly cancel, so that the product's rounding error must be kept."""
    code = a.code
    if code.target.has_fma:
        return code.fma(a, b, c)
    # Dekker's product: the halves of the factors multiply exactly, if one factor is split by rounding.
    factor, last_place = code.value(b, a.kind), 1 << (FORMATS[a.kind].fraction_bits + 2) // 2
    a_high, b_high = (((a.bits() + last_place // 2) & -last_place).as_real(), (factor.bits() & -last_place).as_real())
    a_low, b_low, product = a - a_high, factor - b_high, a * factor
    excess = product - a_high * b_high - a_high * b_low - a_low * b_high - a_low * b_low
    return product + c - code.select(abs(excess) < math.inf, excess, 0)


def at_most(x: Value, limit: Operand) -> Value:
    """One instruction on x86. It passes on a NaN in `x`, but not one in `limit`."""
    return x.code.select(x > limit, limit, x)


def at_least(x: Value, limit: Operand) -> Value:
    return x.code.select(x < limit, limit, x)


def is_nan(x: Value) -> Value:
    return x.differs(x)


def finite(x: Value) -> Value:
    """0 in place of what is not finite."""
    return x if x.number is not None else x.code.select(abs(x) < math.inf, x, 0)


def _passing_nan(bounded: Value, limit: Value) -> Value:
    if limit.number is not None and not math.isnan(limit.number):
        return bounded
    return limit.code.select(is_nan(limit), limit, bounded)


def _limit_last(a: Value, b: Value) -> tuple[Value, Value]:
    """Only the limit needs a test for NaN, which costs nothing for a literal and little if it is steady."""
    return (b, a) if (a.number is not None, a.steady) > (b.number is not None, b.steady) else (a, b)


def minimum(a: Value, b: Value) -> Value:
    x, limit = _limit_last(a, b)
    return _passing_nan(at_most(x, limit), limit)


def maximum(a: Value, b: Value) -> Value:
    x, limit = _limit_last(a, b)
    return _passing_nan(at_least(x, limit), limit)


def copysign(size: Operand, signed: Value) -> Value:
    return signed.code.intrinsic("copysign", size, signed)


def sign(x: Value) -> Value:
    return x.code.select(abs(x) > 0, copysign(1, x), abs(x))


def sqrt(x: Value) -> Value:
    return x.code.intrinsic("sqrt", x)


def floor(x: Value) -> Value:
    return x.code.intrinsic("floor", x)


def ceil(x: Value) -> Value:
    return x.code.intrinsic("ceil", x)


def fmod(x: Value, y: Value) -> Value:
    """C's remainder. It is exact while a float can count the multiples of `y` in `x`, and at most `y` beyond."""
    code, size, divisor = x.code, abs(x), abs(y)
    rest = cancelling_fma(-floor(size / divisor), divisor, size)
    # A quotient just below a whole number is rounded up to it, which takes one multiple too many.
    rest = code.select(rest < 0, at_least(rest + divisor, 0), at_most(rest, divisor))
    return copysign(code.select(size < divisor, size, rest), x)
