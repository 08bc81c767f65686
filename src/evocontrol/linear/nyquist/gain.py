"""The loop gain L at one frequency in each lane, and what the margins need to know of it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from evocontrol.codegen.ir import Array, Value, Variable
from evocontrol.codegen.maths.basic import at_least, at_most, sqrt
from evocontrol.codegen.maths.circular import cos, sin
from evocontrol.codegen.maths.exponential import exp
from evocontrol.linear.nyquist.algebra import Complex, ComplexMatrix, Index, Rotation, State, Vector, each
from evocontrol.linear.nyquist.singular import largest_square
from evocontrol.linear.nyquist.system import TriangularSystem

PLANT, LAW = range(2)
_RIPPLE = 3.0  # the factor by which an echo of half its strength makes a response's size swing
RESOLUTION = 1e-13  # beside a huge L, rounding hides a singular value of I + L that is less than this share of it


class _ContourPoint(NamedTuple):
    """log z = growth + i frequency, and the square of the distance from there to the nearest pole so far."""

    frequency: Value
    growth: Value
    z_less_one: Complex
    nearest_pole: Variable


@dataclass(frozen=True)
class LoopGain:
    """L is broken at the plant's input."""

    inputs: int
    sizes: Array  # four numbers for each system
    space: Vector  # its first `own_space` numbers are for L
    lines: int = field(default=0, kw_only=True)  # the plant's last outputs, which feed its last inputs

    @staticmethod
    def own_space(inputs: int) -> int:
        return 5 * inputs**2

    def system(self, number: Index) -> TriangularSystem:
        return TriangularSystem.described(self.sizes.after(4 * number), self.space)

    @property
    def pair(self) -> ComplexMatrix:
        """L, which becomes I + L; and beside it, with several inputs, S = (I + L)⁻¹."""
        return ComplexMatrix(self.space, 2 * self.inputs)

    @property
    def readings(self) -> Value:
        return self.system(PLANT).outputs - self.lines

    @property
    def _columns(self) -> int:
        """Of each term in the plant's sums."""
        return self.inputs + self.lines

    def delays(self) -> tuple[Value, Value]:
        """The shortest, and the longest with what memory may add to it."""
        code, plant = self.space.code, self.system(PLANT)
        found = State(code, shortest=math.inf, longest=0.0)
        with code.count(plant.outputs * self._columns) as index:
            delay = plant.delays[index].real
            found.set(shortest=at_most(found.shortest, delay), longest=at_least(found.longest, delay))
        further = State(code, lag=0.0)
        with code.when(self._pairs > 1), code.count(self._pairs * self._columns) as index:
            further.set(lag=at_least(further.lag, plant.lags(self._columns)[index].real))
        return found.shortest, found.longest + further.lag + 1 + self.system(LAW).states.to("double")

    @property
    def ripple(self) -> Value:
        """The factor by which L's size may rise between two points a turn of the delay apart."""
        code = self.space.code
        return code.constant(_RIPPLE) if self.lines else code.select(self._pairs > 1, _RIPPLE, 1.0)

    @property
    def _pairs(self) -> Value:
        """Of terms in the plant's sums."""
        plant = self.system(PLANT)
        return (self.space.code.value(plant.matrix.width) - plant.states) // (2 * self._columns)

    def evaluate(self, frequency: Value, growth: Value) -> tuple[Value, Value]:
        """At log z = growth + i frequency. Returns a bound on L's size, and how far z is from the nearest pole."""
        code, plant, law, inputs = frequency.code, self.system(PLANT), self.system(LAW), self.inputs
        z_less_one = less_one(frequency, growth)
        nearest_pole, sums = code.variable(), State(code, squares=0.0)
        nearest_pole.set(4.0)
        at = _ContourPoint(frequency, growth, z_less_one, nearest_pole)
        if self.lines:
            self._close_lines(at)
        with each(code, inputs) as column:
            self._drive(column, at)
            if self.lines:
                self._feed_lines(at)
            with code.count(self.readings) as reading:
                law.inputs[reading], delay = plant.output(reading), plant.delays[reading * self._columns + column].real
                with code.when(code.any_lane(delay > 0)):
                    law.inputs[reading] *= _late(delay, frequency, growth)
            readings_end = law.states + self.readings
            law.drive(z_less_one, nearest_pole, readings_end)
            with each(code, inputs) as row:
                entry = self.pair[row, column] = law.output(row, readings_end) * -1.0
                sums.set(squares=sums.squares + entry.square)
            self.driven(column, readings_end)
        return sqrt(sums.squares), sqrt(nearest_pole.get())

    def _drive(self, column: Index, at: _ContourPoint) -> None:
        """Find the plant's states for a sine at one of its inputs."""
        code, plant, columns = self.space.code, self.system(PLANT), self._columns
        back = Complex(at.z_less_one.real + 1, at.z_less_one.imag).inverse
        with code.count(self._pairs) as pair:
            terms = plant.inputs.after(pair * (2 * columns))
            with each(code, columns) as other:
                terms[other] = terms[columns + other] = Complex.of(code, 0)
            terms[column] = Complex.of(code, 1)
            with code.when(self._pairs > 1):
                terms[column] = _late(plant.lags(columns)[pair * columns + column].real, at.frequency, at.growth)
            terms[columns + column] = terms[column] * back
        plant.drive(at.z_less_one, at.nearest_pole)

    @cached_property
    def _of_lines(self) -> ComplexMatrix:
        """A row for each line: -M, for the gain M round the lines, and (I - M)⁻¹. Then a row with their delays' factors
        and their outputs, and one with det(I - M)."""
        return ComplexMatrix(Vector(self.space.code.array(4 * self.lines * (self.lines + 2))), 2 * self.lines)

    @property
    def within_plant(self) -> Complex:
        """After `evaluate`: the factor that the lines add to the plant's characteristic polynomial."""
        return self._of_lines[self.lines + 1, 0]

    def _close_lines(self, at: _ContourPoint) -> None:
        code, plant, lines, table = self.space.code, self.system(PLANT), self.lines, self._of_lines
        found = State(code, delay=0.0)
        with code.count(lines) as line:
            delay = plant.delays[(self.readings + line) * self._columns + self.inputs].real
            table[lines, line] = _late(delay, at.frequency, at.growth)
            found.set(delay=at_least(found.delay, delay))
        with code.count(lines) as column:
            self._drive(column + self.inputs, at)
            with code.count(lines) as line:
                table[line, column] = plant.output(self.readings + line) * table[lines, line] * -1.0
        determinant = table[lines + 1, 0] = _invert_one_plus(table, lines)
        # Newton's step to the nearest pole that the lines give the plant, if the delay is what turns their gain.
        turning = (determinant - Complex.of(code, 1)).square * found.delay * found.delay
        at.nearest_pole.set(at_most(at.nearest_pole.get(), determinant.square / (turning + 1e-300)))

    def _feed_lines(self, at: _ContourPoint) -> None:
        """After `_drive`: add what comes back through the lines."""
        code, plant, lines, table = self.space.code, self.system(PLANT), self.lines, self._of_lines
        sent = table.row(lines).after(lines)
        with code.count(lines) as line:
            sent[line] = plant.output(self.readings + line) * table[lines, line]
        with code.count(lines) as line:
            plant.inputs[line + self.inputs] = table.row(line).after(lines).dot(sent, 0, lines)
        plant.drive(at.z_less_one, at.nearest_pole)

    def driven(self, column: Index, readings_end: Value) -> None:
        """Called while the law's signals are those that one of the plant's inputs gives."""

    def close(self) -> Complex:
        """det(I + L). With several inputs, this also finds S."""
        if self.inputs == 1:
            return self.pair[0, 0] + Complex.of(self.space.code, 1)
        return _invert_one_plus(self.pair, self.inputs)

    def one_input(self, index: Index) -> Complex:
        """After `close`: the loop gain that one input sees, with the others closed."""
        if self.inputs == 1:
            return self.pair[0, 0]
        return self.pair[index, self.inputs + index].inverse - Complex.of(self.space.code, 1)

    def distance(self, determinant: Value, size: Value) -> Value:
        """After `close`: the least singular value of I + L, given the sizes of its determinant and of L."""
        inputs = self.inputs
        if inputs == 1:
            return determinant
        sensitivity = ComplexMatrix(self.space.after(inputs), 2 * inputs)
        if inputs == 2:
            squares = sum(sensitivity[divmod(entry, 2)].square for entry in range(1, 4)) + sensitivity[0, 0].square
            largest = (squares + sqrt(at_least(squares * squares - 4 / (determinant * determinant), 0.0))) * 0.5
        else:
            largest = largest_square(sensitivity, self.space.after(2 * inputs**2), inputs)
        return at_least(1 / sqrt(largest), RESOLUTION * size)


class LiftedGain(LoopGain):
    """Of `Lifted` loops: the L for which (I + L)⁻¹ is the response to a sine at the sine's own frequency."""

    @property
    def _period(self) -> Value:
        return self.system(PLANT).outputs // self.inputs

    def delays(self) -> tuple[Value, Value]:
        return self.space.code.constant(0), (self._period + self.system(PLANT).states).to("double")

    @property
    def ripple(self) -> Value:
        return self.space.code.constant(1.0)  # its delays are states, whose poles keep the steps short

    def lifted_response(self, frequency: Value, growth: Value) -> Value:
        """Put S - I into `pair`. Returns how far z is from the nearest pole."""
        code, loop, inputs, pair = frequency.code, self.system(PLANT), self.inputs, self.pair
        one, zero, period = Complex.of(code, 1), Complex.of(code, 0), self._period.to("double")
        growth = growth / period  # the tolerance is that of a period
        z, turn = less_one(frequency, growth) + one, less_one(frequency * period, growth * period)
        nearest_pole = code.variable()
        nearest_pole.set(4.0)
        with each(code, inputs) as column:
            with _powers(z, self._period) as (step, power), each(code, inputs) as other:
                loop.inputs[step * inputs + other] = zero
                loop.inputs[step * inputs + column] = power
            loop.drive(turn, nearest_pole)
            with each(code, inputs) as row:
                pair[row, column] = zero
            with _powers(z.inverse, self._period) as (step, power), each(code, inputs) as row:
                output = step * inputs + row
                seen = loop.matrix.row(loop.states + output).dot(loop.signals, 0, loop.states)
                pair[row, column] += (seen + loop.delays[output * inputs + column]) * power
        return sqrt(nearest_pole.get()) / period

    def evaluate(self, frequency: Value, growth: Value) -> tuple[Value, Value]:
        code, inputs, pair, one = frequency.code, self.inputs, self.pair, Complex.of(frequency.code, 1)
        pole_distance, sums = self.lifted_response(frequency, growth), State(code, squares=0.0)
        determinant = self.close()  # of S, since the pair held S - I
        with each(code, inputs) as row:
            with each(code, inputs) as column:
                pair[row, column] = determinant.inverse if inputs == 1 else pair[row, inputs + column]
            pair[row, row] -= one
            sums.set(squares=sums.squares + pair.row(row).dot(pair.row(row), 0, inputs, conjugated=True).real)
        return sqrt(sums.squares), pole_distance


@contextmanager
def _powers(base: Complex, count: Value) -> Iterator[tuple[Value, Complex]]:
    """A loop over the exponents from 0, each with its power."""
    kept = State(count.code, real=1.0, imag=0.0)
    with count.code.count(count) as exponent:
        power = Complex(kept.real, kept.imag)
        yield exponent, power
        kept.set(real=(power * base).real, imag=(power * base).imag)


def _invert_one_plus(pair: ComplexMatrix, size: int) -> Complex:
    """For M in the left half, put (I + M)⁻¹ into the right one. Returns det(I + M)."""
    code = pair.entries.code
    one, zero = Complex.of(code, 1), Complex.of(code, 0)
    with code.count(size) as row:
        with code.count(size) as column:
            pair[row, size + column] = zero
        pair[row, row], pair[row, size + row] = pair[row, row] + one, one
    product = State(code, real=1.0, imag=0.0)
    with code.count(size) as pivot:
        top, length = pair.row(pivot).after(pivot), 2 * size - pivot
        with code.count(size, pivot + 1) as row:
            lower = pair.row(row).after(pivot)
            Rotation.clearing(top[0], lower[0], lower[0].square > 0).turn(top, lower, length)
        grown, inverse = Complex(product.real, product.imag) * top[0], top[0].inverse
        product.set(real=grown.real, imag=grown.imag)
        with code.count(length) as index:
            top[index] *= inverse
        with code.count(pivot) as row:
            upper = pair.row(row).after(pivot)
            share = upper[0]
            with code.count(length) as index:
                upper[index] -= top[index] * share
    return Complex(product.real, product.imag)


def _late(steps: Value, frequency: Value, growth: Value) -> Complex:
    """z to the power of -steps."""
    turn = -steps * frequency
    return Complex(cos(turn), sin(turn)) * exp(-steps * growth)


def less_one(frequency: Value, growth: Value) -> Complex:
    """z - 1, for log z = growth + i frequency, without losing digits near 1."""
    sine, cosine, outward = sin(frequency * 0.5), cos(frequency * 0.5), growth + 0.5 * growth * growth
    chord = 2 * sine * (1 + outward)
    return Complex(outward - chord * sine, chord * cosine)
