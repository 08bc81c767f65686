"""Straight-line programs on 32-bit integers.

Each value knows the interval that it lies in, whatever the arguments are. No value is made whose interval leaves 32
bits, so the C cannot overflow. A program also runs on doubles, or on signals to become a graph, with the same results:
every step of that is exact.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from evocontrol.trace.operations import OPERATIONS
from evocontrol.trace.signal import LOGICAL
from evocontrol.trace.table import Table

LARGEST = 2**31 - 1  # and its negative is the least, so that a sign can always be changed
HALF_WORD = 2**16  # 1 as a 16-bit fraction
Operand: TypeAlias = "Integer | int"


class Instruction(NamedTuple):
    name: str
    operands: tuple[Integer, ...]
    detail: Any = None  # a number of bits, a pair of limits, a Table or a Routine


@dataclass(frozen=True, eq=False)
class Routine:
    """A function of one integer, which the C holds once however often it is called."""

    name: str
    summary: str
    program: IntegerProgram


class IntegerProgram:
    def __init__(self) -> None:
        self.arguments: list[Integer] = []
        self.instructions: dict[Integer, Instruction] = {}
        self.outputs: list[Integer] = []
        self._known: dict[Any, Integer] = {}

    def argument(self, low: int = -LARGEST - 1, high: int = LARGEST) -> Integer:
        self.arguments.append(Integer(self, low, high))
        return self.arguments[-1]

    def integer(self, value: Operand) -> Integer:
        if isinstance(value, Integer):
            return value
        return self._known.setdefault(int(value), Integer(self, int(value), int(value)))

    def record(self, name: str, operands: Sequence[Operand], low: int, high: int, detail: Any = None) -> Integer:
        """The result of an instruction, which the caller knows to lie from `low` to `high`."""
        if not -LARGEST <= low <= high <= LARGEST:
            raise OverflowError(f"{name} gives values from {low} to {high}")
        if low == high:
            return self.integer(low)
        instruction = Instruction(name, tuple(map(self.integer, operands)), detail)
        if instruction not in self._known:
            result = self._known[instruction] = Integer(self, low, high, name in LOGICAL or name == "outside")
            self.instructions[result] = instruction
        return self._known[instruction]

    def needed(self) -> dict[Integer, Instruction]:
        """The instructions that the outputs depend on, in order."""
        wanted, found = set(self.outputs), []
        for result, instruction in reversed(self.instructions.items()):
            if result in wanted:
                wanted.update(instruction.operands)
                found.append((result, instruction))
        return dict(reversed(found))

    def any_of(self, conditions: Sequence[Integer]) -> Integer:
        """Their logical or, without the terms that another one implies."""
        terms, waiting, seen = dict[Integer, None](), list(reversed(conditions)), set()
        while waiting:
            if (condition := waiting.pop()) not in seen:
                seen.add(condition)
                if condition in self.instructions and self.instructions[condition].name == "or":
                    waiting += self.instructions[condition].operands[::-1]
                else:
                    terms[condition] = None
        covered = set[Integer]()  # the conditions that hold only if one of the terms does
        for result, (name, operands, _) in self.instructions.items():
            if name in ("and", "or") and (any if name == "and" else all)(o in covered or o in terms for o in operands):
                covered.add(result)
        return reduce(or_, (term for term in terms if term not in covered), self.integer(0))

    def __call__(self, *arguments: Any) -> list[Any]:
        """On whole numbers held in doubles, on arrays of those, or on signals."""
        values = dict(zip(self.arguments, arguments, strict=True))

        def value(integer: Integer) -> Any:
            return float(integer.low) if integer.is_constant else values[integer]

        for result, (name, operands, detail) in self.needed().items():
            values[result] = _ON_DOUBLES[name](*map(value, operands), *[detail] * (detail is not None))
        return list(map(value, self.outputs))


class Integer:
    """A value of a program. Two of them are equal only if they are the same value; `equals` compares contents."""

    __slots__ = ("high", "is_condition", "low", "program")

    def __init__(self, program: IntegerProgram, low: int, high: int, is_condition: bool = False) -> None:
        self.program, self.low, self.high, self.is_condition = program, low, high, is_condition

    @property
    def is_constant(self) -> bool:
        return self.low == self.high

    @property
    def size(self) -> int:
        return max(-self.low, self.high)

    def _is(self, number: int) -> bool:
        return self.low == self.high == number

    def __add__(self, other: Operand) -> Integer:
        other = self.program.integer(other)
        if self._is(0) or other._is(0):
            return other if self._is(0) else self
        if other.is_constant and other.low < 0:
            return self - -other
        return self.program.record("add", [self, other], self.low + other.low, self.high + other.high)

    def __sub__(self, other: Operand) -> Integer:
        other = self.program.integer(other)
        if self._is(0) or other._is(0):
            return -other if self._is(0) else self
        if other.is_constant and other.low < 0:
            return self + -other
        return self.program.record("sub", [self, other], self.low - other.high, self.high - other.low)

    def __neg__(self) -> Integer:
        return self.program.record("neg", [self], -self.high, -self.low)

    def __abs__(self) -> Integer:
        if self.low >= 0 or self.high <= 0:
            return self if self.low >= 0 else -self
        return self.program.record("abs", [self], 0, self.size)

    def __mul__(self, factor: int) -> Integer:
        if factor == 1:
            return self
        if self.is_condition:
            return self.choose(factor, 0)
        ends = self.low * factor, self.high * factor
        return self.program.record("mul", [self, factor], min(ends), max(ends))

    def __rshift__(self, bits: int) -> Integer:
        """Rounds down."""
        bits = min(bits, 31)
        return self.program.record("shift", [self], self.low >> bits, self.high >> bits, bits) if bits else self

    def shifted(self, bits: int) -> Integer:
        """Times 2**bits, to the nearest."""
        if bits >= 0:
            return self * 2**bits
        bits, value = -bits, self.at_most(LARGEST - 1)  # so that the C can add 1
        if bits > 31:
            return self.program.integer(0)
        low, high = ((end + 2 ** (bits - 1)) >> bits for end in (value.low, value.high))
        return self.program.record("rounded", [value], low, high, bits)

    def shifted_down_by(self, bits: Integer) -> Integer:
        assert self.low >= 0 <= bits.low and bits.high <= 31
        return self.program.record("shift_by", [self, bits], self.low >> bits.high, self.high >> bits.low)

    def low_bits(self, bits: int) -> Integer:
        """What is left over by `>> bits`."""
        if self.low >> bits == self.high >> bits:
            return self - (self.low >> bits << bits)
        return self.program.record("low_bits", [self], 0, 2**bits - 1, bits)

    def scaled(self, fraction: Operand, bits: int = 0) -> Integer:
        """Times fraction / 2**(16 + bits), to the nearest, where the fraction has 16 bits and no sign."""
        fraction = self.program.integer(fraction)
        assert 0 <= fraction.low <= fraction.high < HALF_WORD
        ends = [(a * b + _rounding_offset(bits)) >> (16 + bits) for a, b in self._corners(fraction)]
        return self._spanning("scaled", fraction, ends, bits) if bits <= 31 else self.program.integer(0)

    def product(self, other: Operand, bits: int, limit: int = LARGEST) -> Integer:
        """Times other / 2**bits, to the nearest, and saturated at ±limit."""
        other = self.program.integer(other)
        if bits > 62:
            return self.program.integer(0)
        ends = [(a * b + (1 << bits >> 1)) >> bits for a, b in self._corners(other)]
        if other is self:
            ends = [max(end, 0) for end in ends]
        if max(map(abs, ends)) <= limit:
            return self._spanning("product", other, ends, bits)
        low, high = (min(max(end, -limit), limit) for end in (min(ends), max(ends)))
        return self.program.record("saturated_product", [self, other, limit], low, high, bits)

    def upper_product(self, other: Operand) -> Integer:
        """Times other / 2**32, to within 1. It is far quicker than `product` where 64 bits are costly."""
        other = self.program.integer(other)
        ends = [a * b >> 32 for a, b in self._corners(other)]
        result = self.program.record("upper_product", [self, other], min(ends) - 1, max(ends) + 2)
        return result.at_least(0) if min(ends) >= 0 else result

    def quotient(self, divisor: Integer, bits: int, limit: int) -> Integer:
        """Times 2**bits / divisor, rounded towards 0 and saturated at ±limit. A divisor of 0 is taken as just above."""
        assert bits >= 0 and limit <= 2**30
        low, high = (0 if min(self.low, divisor.low) >= 0 else -limit), limit
        if divisor.low > 0 or divisor.high < 0:
            high = min((self.size << bits) // min(abs(divisor.low), abs(divisor.high)), limit)
        return self.program.record("quotient", [self, divisor, limit], max(low, -high), high, bits)

    def remainder(self, divisor: Integer) -> Integer:
        """With this value's sign, as C's. The divisor must be above 0."""
        assert divisor.low > 0
        most = divisor.high - 1
        return self.program.record("fmod", [self, divisor], min(max(self.low, -most), 0), max(min(self.high, most), 0))

    def _corners(self, other: Integer) -> list[tuple[int, int]]:
        return [(a, b) for a in (self.low, self.high) for b in (other.low, other.high)]

    def _spanning(self, name: str, other: Integer, ends: list[int], bits: int) -> Integer:
        return self.program.record(name, [self, other], min(ends), max(ends), bits)

    def at_most(self, other: Operand) -> Integer:
        other = self.program.integer(other)
        if self.high <= other.low or other.high <= self.low:
            return self if self.high <= other.low else other
        return self.program.record("min", [self, other], min(self.low, other.low), min(self.high, other.high))

    def at_least(self, other: Operand) -> Integer:
        other = self.program.integer(other)
        if self.low >= other.high or other.low >= self.high:
            return self if self.low >= other.high else other
        return self.program.record("max", [self, other], max(self.low, other.low), max(self.high, other.high))

    def clamped(self, low: int, high: int) -> Integer:
        return self.at_least(low).at_most(high)

    def saturated(self, low: int, high: int) -> tuple[Integer, Integer]:
        """`clamped`, and whether that changed it. The usual case then takes one test."""
        if not (self.low < low < 0 < high < self.high):
            return self.clamped(low, high), (self < low) | (self > high)
        is_outside = self.program.record("outside", [self], 0, 1, (low, high))
        return self.program.record("where", [is_outside, (self < 0).choose(low, high), self], low, high), is_outside

    def __lt__(self, other: Operand) -> Integer:
        other = self.program.integer(other)
        return self.program.record("lt", [self, other], int(self.high < other.low), int(self.low < other.high))

    def __le__(self, other: Operand) -> Integer:
        other = self.program.integer(other)
        return self.program.record("le", [self, other], int(self.high <= other.low), int(self.low <= other.high))

    def __gt__(self, other: Operand) -> Integer:
        return self.program.integer(other) < self

    def __ge__(self, other: Operand) -> Integer:
        return self.program.integer(other) <= self

    def equals(self, other: Operand) -> Integer:
        other = self.program.integer(other)
        if other is self:
            return self.program.integer(1)
        return self.program.record("eq", [self, other], 0, int(self.low <= other.high and other.low <= self.high))

    # The rest are for conditions, which are 0 or 1.

    def __invert__(self) -> Integer:
        return self.program.record("not", [self], 1 - self.high, 1 - self.low)

    def __and__(self, other: Integer) -> Integer:
        if self.is_constant or other.is_constant or other is self:
            return self if self._is(0) or other._is(1) else other
        return self.program.record("and", [self, other], 0, 1)

    def __or__(self, other: Integer) -> Integer:
        if self.is_constant or other.is_constant or other is self:
            return self if self._is(1) or other._is(0) else other
        return self.program.record("or", [self, other], 0, 1)

    def choose(self, yes: Operand, no: Operand) -> Integer:
        yes, no = self.program.integer(yes), self.program.integer(no)
        if self.is_constant or yes is no:
            return yes if self.low else no
        return self.program.record("where", [self, yes, no], min(yes.low, no.low), max(yes.high, no.high))

    def entry(self, entries: Sequence[int]) -> Integer:
        """The entry at this position, which must be in the table."""
        assert 0 <= self.low <= self.high < len(entries)
        reached = entries[self.low : self.high + 1]
        return self.program.record("entry", [self], min(reached), max(reached), Table.of(entries))

    def through(self, routine: Routine) -> Integer:
        (argument,), (result,) = routine.program.arguments, routine.program.outputs
        assert argument.low <= self.low <= self.high <= argument.high
        if self.is_constant:
            return self.program.integer(int(routine.program(float(self.low))[0]))
        return self.program.record("call", [self], result.low, result.high, routine)


def _rounding_offset(bits: int) -> int:
    """Of `scaled`, which rounds at the 16th bit and then once more."""
    return (1 + (2**bits if bits else 0)) * HALF_WORD // 2


def _product(a: Any, b: Any, bits: int) -> Any:
    """A double holds 53 bits, so `b` is taken in two halves."""
    upper = np.floor(b * 2.0**-16)
    lower = a * (b - upper * HALF_WORD) + (1 << bits >> 1)
    if bits < 16:
        return a * upper * 2.0 ** (16 - bits) + np.floor(lower * 2.0**-bits)
    return np.floor((a * upper + np.floor(lower * 2.0**-16)) * 2.0 ** (16 - bits))


def _upper_product(a: Any, b: Any) -> Any:
    upper = np.floor(b * 2.0**-16)
    lower = np.floor(a * (b * 2.0**-16 - upper) + (0.5 + 2**15))
    return np.floor(a * upper * 2.0**-16 + 0.5) + np.floor(lower * 2.0**-16)


def _quotient(a: Any, b: Any, limit: float, bits: int) -> Any:
    """Long division with two digits of 16 bits, since a double's quotient could round up to a whole number."""
    dividend, divisor = abs(a) * 2.0**bits, np.maximum(abs(b), 2.0**-40)
    upper = np.floor(dividend / (divisor * HALF_WORD)) * HALF_WORD
    size = np.where(upper < limit, np.minimum(upper + np.floor((dividend - upper * divisor) / divisor), limit), limit)
    return np.where(a * (b + 0.5) < 0, -size, size)


_INVERSE_POWERS = Table.of([math.ldexp(1, -bits) for bits in range(32)])
_ON_DOUBLES: dict[str, Callable[..., Any]] = {
    **{name: operation.numpy for name, operation in OPERATIONS.items()},
    "shift": lambda a, bits: np.floor(a * 2.0**-bits),
    "rounded": lambda a, bits: np.floor(a * 2.0**-bits + 0.5),
    "shift_by": lambda a, bits: np.floor(a * _INVERSE_POWERS(bits)),
    "low_bits": lambda a, bits: a - np.floor(a * 2.0**-bits) * 2.0**bits,
    "scaled": lambda a, b, bits: np.floor(a * (b * 2.0 ** (-16 - bits)) + _rounding_offset(bits) * 2.0 ** (-16 - bits)),
    "outside": lambda a, ends: np.not_equal(np.minimum(np.maximum(a, ends[0]), ends[1]), a) * 1.0,
    "product": _product,
    "upper_product": _upper_product,
    "saturated_product": lambda a, b, limit, bits: np.minimum(np.maximum(_product(a, b, bits), -limit), limit),
    "quotient": _quotient,
    "entry": lambda position, table: table(position),
    "call": lambda a, routine: routine.program(a)[0],
}
