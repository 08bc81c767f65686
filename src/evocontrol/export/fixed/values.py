"""Fixed-point numbers, and weighted sums of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from evocontrol.export.fixed.integers import HALF_WORD, LARGEST, Integer, IntegerProgram

SHORT = 16  # bits of a usual coefficient
LONG = 31  # and of a precise one
HUGE = 2.0**300  # bounds intervals, so that their products stay finite
_NEAR_ONE = 1 / 16  # a coefficient this near to 1 is applied as 1 and a remainder, which keeps more of its bits
_ROOM = 2**30  # for a product; its factor may be shifted up to twice as far


class FixedPoint(NamedTuple):
    """The number `whole` × 2**`exponent`."""

    whole: Integer
    exponent: int
    saturated: Integer  # the condition that it comes of a value which left its range

    @property
    def low(self) -> float:
        return math.ldexp(self.whole.low, self.exponent)

    @property
    def high(self) -> float:
        return math.ldexp(self.whole.high, self.exponent)

    @property
    def size(self) -> float:
        return math.ldexp(self.whole.size, self.exponent)

    def at(self, exponent: int) -> Integer:
        """As a multiple of 2**exponent, which must fit."""
        return self.whole.shifted(self.exponent - exponent)

    def clamped_at(self, exponent: int, low: int, high: int) -> FixedPoint:
        """As a multiple of 2**exponent from `low` to `high`, and marked as saturated if it was not."""
        finer = max(self.exponent - exponent, 0)
        whole = self.whole if finer else self.at(exponent)
        least, most = -(-low >> finer), high >> finer
        inside, outside = whole.saturated(least, most)
        return FixedPoint(inside.shifted(finer), exponent, self.saturated | outside)

    def limited_at(self, exponent: int, low: int, high: int) -> FixedPoint:
        """As `clamped_at` where that is no fault, and the limits themselves are given however coarse this value is."""
        if exponent >= self.exponent:
            return FixedPoint(self.at(exponent).clamped(low, high), exponent, self.saturated)
        finer, whole = self.exponent - exponent, self.whole
        least, most = -(-low >> finer), high >> finer
        inside = whole.clamped(least, most).shifted(finer) if least <= most else low
        return FixedPoint((whole < least).choose(low, (whole > most).choose(high, inside)), exponent, self.saturated)


def representable(number: float) -> float:
    """Kept to sizes of which a double holds any product of three. Infinity becomes the largest."""
    return min(max(number, -HUGE), HUGE) if abs(number) > 1 / HUGE else 0.0


def exponent_for(size: float, most: int = LARGEST) -> int:
    """The least exponent at which this size is no more than `most`."""
    if not size:
        return 0
    exponent = math.frexp(size)[1] - most.bit_length()
    return exponent + (math.ldexp(size, -exponent) > most)


def constant(program: IntegerProgram, number: float, most: int = _ROOM) -> FixedPoint:
    """With no more bits than it has."""
    number = representable(number)
    exponent = exponent_for(abs(number), most)
    whole = round(math.ldexp(number, -exponent))
    zeros = max((whole & -whole).bit_length() - 1, 0)
    return FixedPoint(program.integer(whole >> zeros), exponent + zeros, program.integer(0))


def any_saturated(values: Sequence[FixedPoint]) -> Integer:
    return reduce(or_, dict.fromkeys(value.saturated for value in values))


def rounded(coefficient: float, bits: int) -> float:
    """As it is multiplied by. Near 1 it is the difference from 1 that is rounded, which keeps slow poles in place."""
    if abs(abs(coefficient) - 1) < _NEAR_ONE and bits == SHORT:
        one = math.copysign(1, coefficient)
        return one + rounded(coefficient - one, bits)
    mantissa, exponent = math.frexp(coefficient)
    return math.ldexp(round(math.ldexp(mantissa, bits)), exponent - bits)


class Sum(NamedTuple):
    """A weighted sum that is not worked out yet, so that all its terms can be rounded to one scale."""

    terms: tuple[tuple[float, FixedPoint], ...]
    offset: float = 0.0

    def times(self, factor: float) -> Sum:
        terms = tuple((representable(weight * factor), value) for weight, value in self.terms)
        return Sum(terms, representable(self.offset * factor))

    def plus(self, other: Sum) -> Sum:
        return Sum(self.terms + other.terms, self.offset + other.offset)

    def worked_out(self, bits: int, spare_bits: int = 0, least_exponent: int | None = None) -> FixedPoint:
        """With coefficients of this many bits. Up to `spare_bits` of the result are given up to save shifts."""
        program, saturated = self.terms[0][1].whole.program, any_saturated([value for _, value in self.terms])
        terms = [part for weight, value in self.terms for part in _parts(weight, value, bits)]
        offset = constant(program, self.offset)
        size = abs(self.offset) + sum(abs(weight) * value.size for weight, value in terms)
        natural = [math.frexp(weight)[1] + value.exponent - _is_power_of_two(weight) for weight, value in terms]
        finest = exponent_for(size, LARGEST - 2 * len(terms) - 1)
        if all(_is_power_of_two(weight) for weight, _ in terms):
            exponent = max(finest, min(natural + [offset.exponent] * bool(self.offset), default=0))
            # An offset's last bits are not worth shifting a long value for.
            exponent = max(exponent, min(*natural, finest + 4 * spare_bits)) if natural else exponent
        else:
            largest = max(abs(weight) * value.size for weight, value in terms if not _is_power_of_two(weight))
            finest = max(finest, exponent_for(largest, _ROOM - 1))
            # A plain term, such as an integrator's memory, would have to be shifted back too.
            costs = [(each, 2 if _is_power_of_two(term[0]) else 1) for each, term in zip(natural, terms, strict=True)]
            choices = range(finest, finest + spare_bits + 1)
            exponent = min(choices, key=lambda choice: sum(times * _shift_cost(each - choice) for each, times in costs))
        exponent = exponent if least_exponent is None else max(exponent, least_exponent)
        total = program.integer(0)
        for weight, value in sorted(terms, key=lambda term: term[0] < 0):
            term = _times(value.whole, math.ldexp(abs(weight), value.exponent - exponent))
            total = total + term if weight > 0 else total - term
        return FixedPoint(total + round(math.ldexp(self.offset, -exponent)), exponent, saturated)


def _is_power_of_two(number: float) -> bool:
    return abs(math.frexp(number)[0]) == 0.5


def _shift_cost(bits: int) -> int:
    """Roughly in cycles of an AVR, which moves whole bytes at once and the rest bit by bit."""
    return 4 * (abs(bits) % 8) + 5 * (abs(bits) >= 8) + (4 if bits < 0 else 3 * (bits % 8) * (bits > 1))


def _parts(weight: float, value: FixedPoint, bits: int) -> list[tuple[float, FixedPoint]]:
    if not (weight and value.size):
        return []
    if value.whole.size < HALF_WORD // 4:  # a count, such as of whole turns, whose weight costs no more in full
        return [(weight, value)]
    weight = rounded(weight, bits)
    one = math.copysign(1, weight)
    is_split = bits == SHORT and 0 < abs(weight - one) < _NEAR_ONE
    return [(one, value), (weight - one, value)] if is_split else [(weight, value)]


def _times(whole: Integer, factor: float) -> Integer:
    """To the nearest, by the cheapest instructions. The factor is positive."""
    mantissa, exponent = math.frexp(factor)
    if factor * whole.size < 0.5:
        return whole.program.integer(0)
    if mantissa == 0.5:
        return whole.shifted(exponent - 1)
    if exponent >= SHORT:
        return whole * round(factor)
    if math.ldexp(mantissa, SHORT).is_integer():
        return whole.shifted(max(exponent, 0)).scaled(int(math.ldexp(mantissa, SHORT)), max(-exponent, 0))
    return whole.product(min(round(math.ldexp(mantissa, LONG)), LARGEST), LONG - exponent)
