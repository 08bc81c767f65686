"""Sine, cosine, tangent and their inverses."""

from __future__ import annotations

import math

from evocontrol.codegen.ir import Operand, Value
from evocontrol.codegen.maths.basic import (
    FORMATS,
    at_least,
    at_most,
    cancelling_fma,
    copysign,
    is_nan,
    polynomial,
    sqrt,
)
from evocontrol.codegen.maths.coefficients import ASIN, ATAN, COS, SIN

# π as a sum. Each part is rounded down, so that subtracting zero times it leaves the sign of -0 alone.
_PI = {
    "float": (3.141592502593994, 1.5099578831723193e-07, 1.0780605906948477e-14),
    "double": (3.141592653589793, 1.224646799147353e-16, 2.165713347843828e-32),
}


def _reduced(x: Value, period: float, parts: int) -> tuple[Value, Value]:
    """The r of x = n × period × π + r, and a sign bit that is set if n is odd."""
    code, form = x.code, FORMATS[x.kind]
    rounded = code.fma(x, 1 / (period * math.pi), form.rounder)
    turns, r = rounded - form.rounder, x
    for part in _PI[x.kind][:parts]:
        r = cancelling_fma(turns, -period * part, r)
    # The reduction breaks down for a huge x. Clearing the exponent's top bit keeps |r| under 2 even then.
    bounded = r.bits() & ~(1 << (form.bits - 2))
    return bounded.as_real(), rounded.bits() << (form.bits - 1)


def _square(r: Value, x: Value) -> Value:
    """r², or NaN if x is not finite, which bounding r has hidden."""
    return r.code.fma(r, r, x - x)


def _sine(r: Value, square: Value, zero: Operand) -> Value:
    cube = r.code.fma(r, square, zero)  # adding +0 makes the result -0 for -0
    return r.code.fma(cube, polynomial(square, SIN[r.kind]), r)


def _cosine(square: Value) -> Value:
    return square.code.fma(square, polynomial(square, COS[square.kind]), 1)


def _anywhere(x: Value) -> tuple[Value, Value]:
    r, flip = _reduced(x, 1, parts=2)
    square = _square(r, x)
    sine = _sine((r.bits() ^ flip).as_real(), square, x - x)
    # In float, a test of every argument near the peak shows that rounding never passes 1.
    sine = sine if x.kind == "float" else at_least(at_most(sine, 1), -1)
    return sine, (_cosine(square).bits() ^ flip).as_real()


def _sin_and_cos(x: Value) -> tuple[Value, Value]:
    """Controlled angles are mostly small. While all lanes' are, the reduction would change no bit, and is skipped."""
    code = x.code
    if x.steady:  # a branch would keep it in the time loop
        return _anywhere(x)
    square = x * x
    at_least_two = (square.bits() & 1 << (FORMATS[x.kind].bits - 2)).differs(0)
    sine, cosine = code.either(
        code.any_lane(at_least_two), lambda: _anywhere(x), lambda: (_sine(x, square, 0), _cosine(square))
    )
    return sine, cosine


def sin(x: Value) -> Value:
    return x.code.once(_sin_and_cos, x)[0]


def cos(x: Value) -> Value:
    return x.code.once(_sin_and_cos, x)[1]


def tan(x: Value) -> Value:
    r, flip = _reduced(x, 0.5, parts=3)
    square, odd, select = _square(r, x), flip < 0, x.code.select
    sine, cosine = _sine(r, square, x - x), _cosine(square)
    return select(odd, -cosine, sine) / select(odd, sine, cosine)


def _odd_series(r: Value, square: Value, coefficients: dict[str, tuple[float, ...]]) -> Value:
    return r.code.fma(r * square, polynomial(square, coefficients[r.kind]), r)


def atan(x: Value) -> Value:
    size, select = abs(x), x.code.select
    steep = size > 1
    slope = select(steep, 1 / size, size)
    angle = _odd_series(slope, slope * slope, ATAN)
    return copysign(select(steep, math.pi / 2 - angle, angle), x)


def atan2(y: Value, x: Value) -> Value:
    rise, run, select = abs(y), abs(x), x.code.select
    steep = rise > run
    slope = select(steep, run, rise) / select(steep, rise, run)
    # 0/0 stands for a slope of 0, and inf/inf for 1.
    slope = select(is_nan(slope), at_most(rise + run, 1), slope)
    angle = _odd_series(slope, slope * slope, ATAN)
    angle = select(steep, math.pi / 2 - angle, angle)
    return copysign(select(x.bits() < 0, math.pi - angle, angle), y)


def _arcsine_part(x: Value) -> tuple[Value, Value]:
    """Whether |x| > 1/2, and then acos |x|, or else asin |x|."""
    code, size = x.code, abs(x)
    large = size > 0.5
    square = code.select(large, code.fma(size, -0.5, 0.5), x * x)
    angle = _odd_series(code.select(large, sqrt(square), size), square, ASIN)
    return large, code.select(large, angle + angle, angle)


def asin(x: Value) -> Value:
    large, angle = _arcsine_part(x)
    return copysign(x.code.select(large, math.pi / 2 - angle, angle), x)


def acos(x: Value) -> Value:
    large, angle = _arcsine_part(x)
    select = x.code.select
    return select(large, select(x < 0, math.pi - angle, angle), math.pi / 2 - copysign(angle, x))
