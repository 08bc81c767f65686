"""Exponentials, logarithms and powers."""

from __future__ import annotations

import math

from evocontrol.codegen.ir import Value
from evocontrol.codegen.maths.basic import FORMATS, at_least, at_most, cancelling_fma, copysign, floor, polynomial, sqrt
from evocontrol.codegen.maths.coefficients import ATANH, EXP, EXPM1

LN2 = math.log(2)
# ln 2 as a sum whose first part is short enough to be multiplied by any exponent exactly.
_LN2 = {
    "float": (0.693145751953125, 1.4286068203094173e-06),
    "double": (0.6931471803691238, 1.9082149292705877e-10),
}
_SQRT_HALF_BITS = {"float": 0x3F3504F3, "double": 0x3FE6A09E667F3BCD}
# Each multiplication adds half an ulp, so higher whole powers go through the logarithm.
_MOST_MULTIPLIED = 8


def _reduced(x: Value, halvings: int) -> tuple[Value, Value]:
    """The r of x = n ln 2 + r, and 2^(n - halvings), which is 0 or inf where that is out of range.

    With no halving, 2^n would overflow a little before exp x does.
    """
    code, form = x.code, FORMATS[x.kind]
    bias = form.bias - halvings
    x = at_most(at_least(x, -bias * LN2), (2 * form.bias + 1 - bias) * LN2)
    rounded = code.fma(x, 1 / LN2, form.rounder + bias)
    n = rounded - (form.rounder + bias)
    high, low = _LN2[x.kind]
    return code.fma(n, -low, code.fma(n, -high, x)), (rounded.bits() << form.fraction_bits).as_real()


def _twice_exp(r: Value) -> Value:
    return r.code.fma(r, polynomial(r, [2 * c for c in EXP[r.kind]]), 2)


def exp(x: Value) -> Value:
    r, scale = _reduced(x, halvings=1)
    return _twice_exp(r) * scale


def half_exp(x: Value) -> Value:
    """exp(x) / 2, which stays finite as long as cosh x does."""
    r, scale = _reduced(x, halvings=2)
    return _twice_exp(r) * scale


def expm1(x: Value) -> Value:
    code = x.code
    # Overflow comes from the last doubling: an infinite scale would give inf - inf.
    r, scale = _reduced(at_most(x, (FORMATS[x.kind].bias + 1.25) * LN2), halvings=1)
    half = code.fma(code.fma(r * r, polynomial(r, EXPM1[x.kind]), r), scale, scale - 0.5)
    # Halving would flush the smallest arguments to zero.
    return code.select(abs(x) < 2.0**-60, x, half + half)


def _split(x: Value) -> tuple[Value, Value]:
    """The n and f of x = 2^n (1 + f), with 1 + f between √½ and √2, for a positive normal x."""
    form, start = FORMATS[x.kind], _SQRT_HALF_BITS[x.kind]
    width = form.fraction_bits
    shifted = x.bits() + ((form.bias << width) - start)
    # The exponent becomes the fraction of 2^width, as AVX2 cannot convert 64-bit integers.
    n = ((shifted >> width) | ((form.bias + width) << width)).as_real() - (2.0**width + form.bias)
    return n, ((shifted & ((1 << width) - 1)) + start).as_real() - 1


def _with_log_limits(x: Value, ordinary: Value) -> Value:
    select = x.code.select
    edge = select(x < 0, math.nan, x.code.constant(-math.inf, x.kind))
    return select(x < FORMATS[x.kind].smallest_normal, edge, select(x < math.inf, ordinary, x))


def _log(x: Value, correction: Value | None = None) -> Value:
    # log(1 + f) = 2 atanh s with s = f / (2 + f), and 2s = f - s f keeps the leading term exact.
    code = x.code
    n, f = _split(x)
    s = f / (f + 2)
    rest = code.fma(s * s, polynomial(s * s, [2 * c for c in ATANH[x.kind]]), -f)
    fraction = code.fma(s, rest, f if correction is None else f + correction)
    return _with_log_limits(x, code.fma(n, LN2, fraction))


def log(x: Value) -> Value:
    return _log(x)


def log1p(x: Value) -> Value:
    total = x + 1
    lost = x - (total - 1)  # in rounding the total, whose logarithm has the slope 1 / total
    return copysign(_log(total, lost / total), x)


def _long_log(x: Value) -> tuple[Value, Value]:
    """log x as a sum of two, about seven bits finer than one number, for a positive normal x."""
    code = x.code
    n, f = _split(x)
    s = f / (f + 2)
    square, twice = s * s, s + s
    # The division's remainder, times the slope of 2 atanh s, gives back what its rounding lost.
    lost = cancelling_fma(-s, f, f - twice) * (square - s + 1)
    tail = code.fma(twice * square, polynomial(square, ATANH[x.kind]), lost)
    ln2_high, ln2_low = _LN2[x.kind]
    head = code.fma(n, ln2_high, twice)
    tail = code.fma(n, ln2_low, tail) + (code.fma(n, ln2_high, -head) + twice)
    total = head + tail
    return total, tail - (total - head)


def _long_power(size: Value, y: Value) -> Value:
    code = y.code
    high, low = _long_log(size)
    high = _with_log_limits(size, high)
    product = y * high
    error = code.fma(y, low, cancelling_fma(y, high, -product))
    r, scale = _reduced(product, halvings=1)
    # Far out of range the product's error is large or NaN, and must not spoil the 0 or inf.
    result = _twice_exp(r + code.select(abs(product) < 1000, error, 0)) * scale
    return code.select(size.equals(1) | y.equals(0), 1, result)


def _whole_power(x: Value, n: int) -> Value:
    if n < 2:
        return x if n else x.code.constant(1, x.kind)
    root = _whole_power(x, n // 2)
    return root * root * x if n % 2 else root * root


def power(x: Value, y: Value, signed: bool = True) -> Value:
    """x to the power y. It is quicker without `signed`, which promises that x has no minus sign."""
    if y.number is not None and y.number.is_integer() and abs(y.number) <= _MOST_MULTIPLIED:
        product = _whole_power(x, abs(int(y.number)))
        return product if y.number >= 0 else 1 / product
    if y.number == 0.5:
        return sqrt(x)
    if not signed:
        return _long_power(x, y)
    result, select = _long_power(abs(x), y), x.code.select
    fractional = floor(y).differs(y)
    odd = floor(y * 0.5).differs(y * 0.5) & ~fractional
    result = select(odd, copysign(result, x), result)
    return select(fractional & (x < 0) & (x > -math.inf), math.nan, result)
