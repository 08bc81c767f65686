"""From a graph on real numbers to a program on integers.

A value's scale is set by the interval that it provably lies in, so it needs no saturation. Only where that interval
is far wider than what the value was seen to take, and would waste its bits, is the value saturated at a cap.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from evocontrol.export.elementary import FORMULAS, Dialect, Guarded
from evocontrol.export.fixed import functions
from evocontrol.export.fixed.functions import ONE
from evocontrol.export.fixed.integers import LARGEST, Integer, IntegerProgram
from evocontrol.export.fixed.values import (
    HUGE,
    LONG,
    SHORT,
    FixedPoint,
    Sum,
    any_saturated,
    constant,
    exponent_for,
    representable,
)
from evocontrol.trace.graph import Graph
from evocontrol.trace.signal import where
from evocontrol.trace.table import Table

Lowered: TypeAlias = float | FixedPoint | Sum
_SPARE_BITS = 3  # of a narrow sum, to save shifts
_WORTH_A_CAP = 4  # times; a saturation that gains less is not worth its time
_LEAST_BITS = 2**22  # a value with fewer steps than this is given more, to meet a constant exactly
_UNSEEN_CAP = 2**16  # times its operands' size, for a quotient or exponential that was never seen to be finite
_TAKES_SUMS = {"add", "sub", "neg", "mul", "div", "floor", "exp"}  # the others need their operands worked out


def _logarithm(x: Guarded) -> tuple[Any, Any]:
    return np.log(x.signal), x.least < 0 and x.signal < 0


INTEGER_DIALECT = Dialect(
    formulas={**FORMULAS, "sqrt": lambda x: where(x == 0, 0.0, np.exp(0.5 * np.log(x)))},
    guards={"log": _logarithm, "fmod": lambda a, b: (np.fmod(a.signal, b.signal), b.signal == 0)},
)


class Lowering:
    """Adds one graph's instructions to a program. `caps` has a size for each of its values, or inf for no cap."""

    def __init__(self, program: IntegerProgram, graph: Graph, caps: Sequence[float], is_wide: bool) -> None:
        self.program, self.graph, self.caps, self.is_wide = program, graph, caps, is_wide
        self.never = program.integer(0)
        self.fixed: dict[int, FixedPoint] = {}  # by their numbers in the graph, the values that were worked out
        self._values: list[Lowered] = []
        self._uses = Counter([*graph.outputs, *(number for _, operands in graph.operations for number in operands)])

    def results(self, arguments: Sequence[FixedPoint]) -> list[FixedPoint | float]:
        self._values = [*arguments, *self.graph.constants]
        tables = self.graph.tables_by_name
        for number, (name, operands) in enumerate(self.graph.operations, self.graph.first_operation):
            if name not in _TAKES_SUMS and name not in tables:
                for operand in operands:
                    self._number(operand)
            if name in tables:
                result = self._entry(tables[name], *operands)
            elif all(isinstance(self._values[operand], float) for operand in operands):
                with np.errstate(all="ignore"):
                    result = float(self.graph.functions[name](*(self._values[operand] for operand in operands)))
                result = 0.0 if math.isnan(result) else result  # whether it is undefined is a value of its own
            else:
                result = getattr(self, f"_{name}")(number, *operands)
            self._values.append(self._kept(number, result) if isinstance(result, FixedPoint) else result)
        return [self._number(output) for output in self.graph.outputs]

    # Operands, by their numbers in the graph.

    def _number(self, number: int) -> FixedPoint | float:
        value = self._values[number]
        if isinstance(value, Sum):
            value = self._values[number] = self._kept(number, self._worked_out(value))
        return value

    def _fixed(self, number: int) -> FixedPoint:
        value = self._number(number)
        return self._constant(value) if isinstance(value, float) else value

    def _constant(self, number: float) -> FixedPoint:
        return constant(self.program, number)

    def _sum(self, number: int) -> Sum:
        """A sum that nothing else uses becomes part of the next one."""
        value = self._values[number]
        if isinstance(value, Sum) and self._uses[number] == 1:
            return value
        if isinstance(value := self._number(number), float):
            return Sum((), representable(value))
        return Sum(((1.0, self._capped(number)),))

    def _worked_out(self, total: Sum) -> FixedPoint:
        if not total.terms:
            return self._constant(total.offset)
        return total.worked_out(LONG) if self.is_wide else total.worked_out(SHORT, _SPARE_BITS)

    def _kept(self, number: int, value: FixedPoint) -> FixedPoint | float:
        if value.size < 1 / HUGE:
            value = value._replace(whole=self.never, exponent=0)
        elif value.size > 2 * HUGE:
            value = value.clamped_at(exponent_for(HUGE, ONE), -ONE, ONE)
        if value.whole.is_constant and value.saturated is self.never:
            return value.low
        self.fixed[number] = value
        return value

    def _capped(self, number: int) -> FixedPoint:
        """For a sum or a product, whose scale would suffer from a range that is not used."""
        value, cap = self._fixed(number), min(self.caps[number], HUGE)
        if number < self.graph.first_operation or value.size <= _WORTH_A_CAP * cap:
            return value
        most = 2 ** max(exponent_for(cap, 1) - value.exponent, 1)
        return value.clamped_at(value.exponent, -most, most - 1)

    def _truth(self, number: int) -> tuple[Integer, Integer]:
        """A value as a condition, and whether it comes of a saturated one."""
        whole, _, saturated = self._fixed(number)
        return whole if whole.is_condition else ~whole.equals(0), saturated

    def _aligned(self, a: int, b: int, cap: float = math.inf) -> tuple[FixedPoint, FixedPoint]:
        """Both on one scale. A constant beyond the cap, such as infinity, is brought down to it."""
        given = [self._number(a), self._number(b)]
        variables = [value for value in given if isinstance(value, FixedPoint)]
        finite = [value.size if isinstance(value, FixedPoint) else abs(value) % math.inf for value in given]
        usual = max((size for size in finite if size > 0), default=1.0)
        cap = max(cap if cap < math.inf else _UNSEEN_CAP * usual, *(value.size for value in variables), 0.0)
        pair = [
            value if isinstance(value, FixedPoint) else self._constant(min(max(value, -cap), cap)) for value in given
        ]
        size = max(value.size for value in pair)
        exponent = min((value.exponent for value in pair if value.size), default=0)
        if variables:
            exponent = max(exponent, min(exponent_for(size, _LEAST_BITS), *(value.exponent for value in variables)))
        exponent = max(exponent, exponent_for(size, LARGEST))
        first, second = (FixedPoint(value.at(exponent), exponent, value.saturated) for value in pair)
        return first, second

    # Sums and products. Each method takes its result's number, and then its operands'.

    def _add(self, number: int, a: int, b: int) -> Sum:
        return self._sum(a).plus(self._sum(b))

    def _sub(self, number: int, a: int, b: int) -> Sum:
        return self._sum(a).plus(self._sum(b).times(-1))

    def _neg(self, number: int, a: int) -> Sum:
        return self._sum(a).times(-1)

    def _times(self, number: int, factor: float) -> Sum:
        """A sum of several terms is worked out first, which takes one multiplication in place of several."""
        total = self._sum(number)
        if len(total.terms) > 1 or total.offset:
            total = Sum(((1.0, self._capped(number)),))
        return total.times(representable(factor))

    def _mul(self, number: int, a: int, b: int) -> Lowered:
        for factor, other in ((a, b), (b, a)):
            if isinstance(value := self._values[factor], float):
                return self._times(other, value)
        x, y = self._capped(a), self._capped(b)
        saturated, exponent = any_saturated([x, y]), x.exponent + y.exponent
        if x.whole.is_condition or y.whole.is_condition:
            condition, kept = (x, y) if x.whole.is_condition else (y, x)
            return FixedPoint(condition.whole.choose(kept.whole, 0), exponent, saturated)
        bits = max(exponent_for(min(x.size * y.size, 2 * self.caps[number]), ONE) - exponent, 0)
        # Shifted up to fill their words, the factors may give nearly as many bits in the product's upper word.
        first, second = (31 - each.whole.size.bit_length() for each in (x, y))
        if not self.is_wide and 32 - first - second <= bits + _SPARE_BITS and bits:
            first = min(first, max(32 - bits - _SPARE_BITS, 0))
            second = max(32 - bits - _SPARE_BITS - first, 0)
            whole = x.whole.shifted(first).upper_product(y.whole.shifted(second))
            return FixedPoint(whole.at_least(0) if a == b else whole, exponent + 32 - first - second, saturated)
        whole = x.whole.product(y.whole, bits, ONE + 1)
        return FixedPoint(whole, exponent + bits, saturated | (abs(whole) > ONE))

    def _div(self, number: int, a: int, b: int) -> Lowered:
        if isinstance(divisor := self._values[b], float) and divisor:
            return self._times(a, 1 / divisor)
        return self._quotient(self._fixed(a), self._fixed(b), self.caps[number])

    def _quotient(self, x: FixedPoint, y: FixedPoint, cap: float) -> FixedPoint:
        cap = 2 * cap if cap < math.inf or not y.size else _UNSEEN_CAP * x.size / y.size
        size = min(x.size / max(y.low, -y.high), cap) if y.low > 0 or y.high < 0 else min(cap, HUGE)
        bits = min(max(x.exponent - y.exponent - exponent_for(size, ONE - 1), 0), 62)
        whole = x.whole.quotient(y.whole, bits, ONE)
        return FixedPoint(whole, x.exponent - y.exponent - bits, any_saturated([x, y]) | (abs(whole) >= ONE))

    def _abs(self, number: int, a: int) -> FixedPoint:
        x = self._fixed(a)
        return x._replace(whole=abs(x.whole))

    # Choices.

    def _min(self, number: int, a: int, b: int, sign: int = 1) -> Lowered:
        for limit, other in ((a, b), (b, a)):
            if isinstance(bound := self._values[limit], float):
                x = self._fixed(other)
                if not x.low < bound < x.high:
                    return x if (bound >= x.high) == (sign > 0) else bound
        x, y = self._aligned(a, b)
        takes_first = x.whole < y.whole if sign > 0 else y.whole < x.whole
        whole = x.whole.at_most(y.whole) if sign > 0 else x.whole.at_least(y.whole)
        return FixedPoint(whole, x.exponent, _chosen(takes_first, x.saturated, y.saturated))

    def _max(self, number: int, a: int, b: int) -> Lowered:
        return self._min(number, a, b, -1)

    def _where(self, number: int, condition: int, a: int, b: int) -> Lowered:
        taken, doubtful = self._truth(condition)
        if taken.is_constant:
            return self._number(a if taken.low else b)
        x, y = self._aligned(a, b, self.caps[number])
        return FixedPoint(
            taken.choose(x.whole, y.whole), x.exponent, doubtful | _chosen(taken, x.saturated, y.saturated)
        )

    def _less(self, a: int, b: int, or_equal: bool) -> FixedPoint:
        x, y = self._number(a), self._number(b)
        if isinstance(x, float):
            reverse = self._less(b, a, not or_equal)
            return reverse._replace(whole=~reverse.whole)
        if isinstance(y, float):  # exactly, however small or large the constant is
            if not x.low <= y <= x.high:
                return FixedPoint(self.program.integer(y > x.high), 0, self.never)
            steps = math.ldexp(y, -x.exponent)
            return FixedPoint(x.whole <= math.floor(steps) if or_equal else x.whole < math.ceil(steps), 0, x.saturated)
        x, y = self._aligned(a, b)
        return FixedPoint(x.whole <= y.whole if or_equal else x.whole < y.whole, 0, any_saturated([x, y]))

    def _lt(self, number: int, a: int, b: int) -> FixedPoint:
        return self._less(a, b, False)

    def _le(self, number: int, a: int, b: int) -> FixedPoint:
        return self._less(a, b, True)

    def _eq(self, number: int, a: int, b: int) -> Lowered:
        for first, second in ((a, b), (b, a)):
            value, x = self._values[first], self._fixed(second)
            if isinstance(value, float) and not x.low - 2.0**x.exponent < value < x.high + 2.0**x.exponent:
                return 0.0
        x, y = self._aligned(a, b)
        return FixedPoint(x.whole.equals(y.whole), 0, any_saturated([x, y]))

    def _ne(self, number: int, a: int, b: int) -> Lowered:
        same = self._eq(number, a, b)
        return same._replace(whole=~same.whole) if isinstance(same, FixedPoint) else 1.0

    def _not(self, number: int, a: int) -> FixedPoint:
        x, saturated = self._truth(a)
        return FixedPoint(~x, 0, saturated)

    def _and(self, number: int, a: int, b: int) -> FixedPoint:
        (x, first), (y, second) = self._truth(a), self._truth(b)
        return FixedPoint(x & y, 0, first | second)

    def _or(self, number: int, a: int, b: int) -> FixedPoint:
        (x, first), (y, second) = self._truth(a), self._truth(b)
        return FixedPoint(x | y, 0, first | second)

    # Whole numbers and tables.

    def _floor(self, number: int, a: int) -> FixedPoint:
        # floor(n / 41) must not miss a whole number, so such a quotient gets a long coefficient, and is then rounded
        # to steps that are larger than its error.
        value = self._values[a]
        if isinstance(value, Sum) and len(value.terms) == 1 and not value.offset:
            weight, term = value.terms[0]
            x = value.worked_out(LONG, least_exponent=exponent_for(abs(weight) * term.size, ONE // 4))
        else:
            x = self._fixed(a)
        return x if x.exponent >= 0 else FixedPoint(x.whole >> -x.exponent, 0, x.saturated)

    def _fmod(self, number: int, a: int, b: int) -> Lowered:
        x, y = self._fixed(a), self._fixed(b)
        if y.low > x.size or -y.high > x.size:
            return x
        # The divisor's error adds up with each turn, so it is given all the bits that there are.
        exponent = max(exponent_for(max(x.size, y.size)), min(x.exponent, y.exponent))
        whole = x.at(exponent).remainder(abs(y.at(exponent)).at_least(1))
        return FixedPoint(whole, exponent, any_saturated([x, y]))

    def _entry(self, table: Table, a: int) -> Lowered:
        if isinstance(given := self._values[a], float):
            return float(table(given))
        position = self._floor(a, a)
        place = position.limited_at(0, 0, len(table.entries) - 1).whole
        entries = np.clip(table.array, -HUGE, HUGE)
        exponent = exponent_for(float(np.abs(entries).max()), ONE)
        exponent = max(exponent, 0) if (entries == np.floor(entries)).all() else exponent
        return FixedPoint(
            place.entry(np.rint(np.ldexp(entries, -exponent)).astype(int).tolist()), exponent, position[2]
        )

    # Functions.

    def _tanh(self, number: int, a: int) -> FixedPoint:
        x, reach = self._fixed(a), functions.TANH_REACH[self.is_wide]
        inside = x._replace(saturated=self.never).clamped_at(reach.bit_length() - 31, -ONE, ONE)
        return FixedPoint(inside.whole.through(functions.tanh(self.is_wide)), -30, x.saturated & ~inside.saturated)

    def _sine(self, a: int, quarters: int) -> tuple[FixedPoint, Integer]:
        """The operand, and sin(|operand| + so many right angles) in Q30."""
        x = self._fixed(a)
        exponent = max(exponent_for(x.size), -29)
        turns, bits = abs(x.at(exponent)).upper_product(round(2**33 / math.tau)), max(1 - exponent, 0)
        turn = turns.low_bits(bits).shifted(30 - bits)
        turn = (turn + quarters * ONE // 4).low_bits(30) if quarters else turn
        return x, turn.through(functions.sine(self.is_wide))

    def _sin(self, number: int, a: int) -> FixedPoint:
        x, size = self._sine(a, 0)
        return FixedPoint((x.whole < 0).choose(-size, size), -30, x.saturated)

    def _cos(self, number: int, a: int) -> FixedPoint:
        x, whole = self._sine(a, 1)
        return FixedPoint(whole, -30, x.saturated)

    def _atan(self, number: int, a: int) -> FixedPoint:
        x = self._fixed(a)
        size = x._replace(whole=abs(x.whole))
        share, is_steep = size.limited_at(-30, 0, ONE - 1).whole, self.never
        if size.high > 1:
            one = math.floor(2.0**-size.exponent)
            inverse = self._quotient(self._constant(1.0), size._replace(whole=size.whole.at_least(one + 1)), 1.0)
            is_steep = size.whole > one
            share = is_steep.choose(inverse.limited_at(-30, 0, ONE - 1).whole, share)
        angle = share.through(functions.arctangent(self.is_wide))
        angle = is_steep.choose(self.program.integer(round(math.pi / 2 * ONE)) - angle, angle)
        return FixedPoint((x.whole < 0).choose(-angle, angle), -30, x.saturated)

    def _log(self, number: int, a: int) -> Sum:
        """Of 0 it saturates, at that of the least value above."""
        x = self._fixed(a)
        saturated = x.saturated | (x.whole < 1)
        in_steps = FixedPoint(x.whole.at_least(1).through(functions.logarithm(self.is_wide)), -24, saturated)
        return Sum(((math.log(2), Sum(((1.0, in_steps),), float(x.exponent)).worked_out(LONG)),))

    def _exp(self, number: int, a: int) -> FixedPoint:
        total = self._times(a, 1 / math.log(2))
        power, cap = self._worked_out(total), self.caps[number]
        highest = min(power.high, math.log2(2 * cap if cap < math.inf else _UNSEEN_CAP), math.log2(HUGE))
        if highest < -math.log2(HUGE):
            return FixedPoint(self.never, 0, power.saturated)
        exponent = math.floor(highest) - 29
        # Only the last 32 powers matter: below them the result is 0.
        reach = exponent_for(abs(exponent) + 32, ONE)
        near = power.limited_at(reach, (exponent - 2) << -reach, (exponent + 30) << -reach).whole
        relative = (near - (exponent << -reach)).shifted(reach + 24).clamped(-2 << 24, (30 << 24) - 1)
        overflows = near >= (exponent + 30) << -reach if power.high >= exponent + 30 else self.never
        return FixedPoint(relative.through(functions.power_of_two(self.is_wide)), exponent, power.saturated | overflows)


def _chosen(condition: Integer, yes: Integer, no: Integer) -> Integer:
    """Of two conditions."""
    return yes if yes is no else (condition & yes) | (~condition & no)
