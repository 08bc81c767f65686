"""The hyperbolic functions and their inverses."""

from __future__ import annotations

import math

from evocontrol.codegen.ir import Value
from evocontrol.codegen.maths.basic import at_least, at_most, copysign, polynomial, sqrt
from evocontrol.codegen.maths.coefficients import TANH_DENOMINATOR, TANH_NUMERATOR, TANH_SATURATES
from evocontrol.codegen.maths.exponential import LN2, expm1, half_exp, log1p

_ONE_SIDED = 20.0  # beyond this, exp(-x) is lost beside exp(x) in either precision
_HUGE = 2.0**54  # and beyond this, 1 is lost beside x


def tanh(x: Value) -> Value:
    if x.kind == "float":
        x = at_least(at_most(x, TANH_SATURATES), -TANH_SATURATES)
        ratio = x * polynomial(x * x, TANH_NUMERATOR) / polynomial(x * x, TANH_DENOMINATOR)
        if x.code.target.has_fma:  # with its roundings, the fit ends at exactly 1 and never passes it
            return ratio
        return x.code.select((abs(x) >= TANH_SATURATES) | (abs(ratio) > 1), copysign(1, x), ratio)
    grown = expm1(at_most(abs(x), _ONE_SIDED) * 2)
    return copysign(grown / (grown + 2), x)


def sinh(x: Value) -> Value:
    size = abs(x)
    grown = expm1(size)
    moderate = (grown + grown / (grown + 1)) * 0.5
    return copysign(x.code.select(size > _ONE_SIDED, half_exp(size), moderate), x)


def cosh(x: Value) -> Value:
    half = half_exp(abs(x))
    return at_least(half + 0.25 / half, 1)


def _log1p_or_log_of_twice(argument: Value, x: Value) -> Value:
    """log(1 + argument), or log 2x where x is so large that the argument may have overflowed."""
    huge, select = x > _HUGE, x.code.select
    result = log1p(select(huge, x, argument))
    return select(huge, result + LN2, result)


def asinh(x: Value) -> Value:
    size = abs(x)
    return copysign(_log1p_or_log_of_twice(size + x * x / (sqrt(x.code.fma(x, x, 1)) + 1), size), x)


def acosh(x: Value) -> Value:
    excess = x - 1
    result = _log1p_or_log_of_twice(excess + sqrt(x.code.fma(excess, excess, excess + excess)), x)
    return x.code.select(x < 1, math.nan, result)


def atanh(x: Value) -> Value:
    size = abs(x)
    return copysign(log1p((size + size) / (1 - size)) * 0.5, x)
