"""The loop gain L at one frequency in each lane, and what the margins need to know of it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from evocontrol.codegen.ir import Array, Value
from evocontrol.codegen.maths.basic import at_least, at_most, sqrt
from evocontrol.codegen.maths.circular import cos, sin
from evocontrol.codegen.maths.exponential import exp
from evocontrol.linear.nyquist.algebra import Complex, ComplexMatrix, Index, Rotation, State, Vector, each
from evocontrol.linear.nyquist.singular import largest_square
from evocontrol.linear.nyquist.system import TriangularSystem

PLANT, LAW = range(2)
RESOLUTION = 1e-13  # beside a huge L, rounding hides a singular value of I + L that is less than this share of it


@dataclass(frozen=True)
class Gain:
    """L is broken at the plant's input."""

    inputs: int
    sizes: Array  # four numbers for each system
    space: Vector  # its first `own_space` numbers are for L

    @staticmethod
    def own_space(inputs: int) -> int:
        return 5 * inputs**2

    def system(self, number: Index) -> TriangularSystem:
        return TriangularSystem.described(self.sizes.after(4 * number), self.space)

    @property
    def pair(self) -> ComplexMatrix:
        """L, which becomes I + L; and beside it, with several inputs, S = (I + L)⁻¹."""
        return ComplexMatrix(self.space, 2 * self.inputs)

    def delays(self) -> tuple[Value, Value]:
        """The shortest, and the longest with what memory may add to it."""
        code, plant = self.space.code, self.system(PLANT)
        found = State(code, shortest=math.inf, longest=0.0)
        with code.count(plant.outputs * self.inputs) as index:
            delay = plant.delays[index].real
            found.set(shortest=at_most(found.shortest, delay), longest=at_least(found.longest, delay))
        further = State(code, lag=0.0)
        with code.when(self._pairs > 1), code.count(self._pairs * self.inputs) as index:
            further.set(lag=at_least(further.lag, plant.lags(self.inputs)[index].real))
        return found.shortest, found.longest + further.lag + 1 + self.system(LAW).states.to("double")

    @property
    def _pairs(self) -> Value:
        """Of terms in the plant's sums."""
        plant = self.system(PLANT)
        return (self.space.code.value(plant.matrix.width) - plant.states) // (2 * self.inputs)

    def evaluate(self, frequency: Value, growth: Value) -> tuple[Value, Value]:
        """At log z = growth + i frequency. Returns a bound on L's size, and how far z is from the nearest pole."""
        code, plant, law, inputs = frequency.code, self.system(PLANT), self.system(LAW), self.inputs
        z_less_one = less_one(frequency, growth)
        back = Complex(z_less_one.real + 1, z_less_one.imag).inverse
        nearest_pole, sums = code.variable(), State(code, squares=0.0)
        nearest_pole.set(4.0)
        with each(code, inputs) as column:
            with code.count(self._pairs) as pair:
                terms = plant.inputs.after(pair * (2 * inputs))
                with each(code, inputs) as other:
                    terms[other] = terms[inputs + other] = Complex.of(code, 0)
                terms[column] = Complex.of(code, 1)
                with code.when(self._pairs > 1):
                    terms[column] = _late(plant.lags(inputs)[pair * inputs + column].real, frequency, growth)
                terms[inputs + column] = terms[column] * back
            plant.drive(z_less_one, nearest_pole)
            with code.count(plant.outputs) as reading:
                law.inputs[reading], delay = plant.output(reading), plant.delays[reading * inputs + column].real
                with code.when(code.any_lane(delay > 0)):
                    law.inputs[reading] *= _late(delay, frequency, growth)
            readings_end = law.states + plant.outputs
            law.drive(z_less_one, nearest_pole, readings_end)
            with each(code, inputs) as row:
                entry = self.pair[row, column] = law.output(row, readings_end) * -1.0
                sums.set(squares=sums.squares + entry.square)
            self.driven(column, readings_end)
        return sqrt(sums.squares), sqrt(nearest_pole.get())

    def driven(self, column: Index, readings_end: Value) -> None:
        """Called while the law's signals are those that one of the plant's inputs gives."""

    def close(self) -> Complex:
        """det(I + L). With several inputs, this also finds S."""
        code, pair, inputs = self.space.code, self.pair, self.inputs
        one, zero = Complex.of(code, 1), Complex.of(code, 0)
        if inputs == 1:
            return pair[0, 0] + one
        with code.count(inputs) as row:
            with code.count(inputs) as column:
                pair[row, inputs + column] = zero
            pair[row, row], pair[row, inputs + row] = pair[row, row] + one, one
        product = State(code, real=1.0, imag=0.0)
        with code.count(inputs) as pivot:
            top, length = pair.row(pivot).after(pivot), 2 * inputs - pivot
            with code.count(inputs, pivot + 1) as row:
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


class LiftedGain(Gain):
    """Of `Lifted` loops: the L for which (I + L)⁻¹ is the response to a sine at the sine's own frequency."""

    @property
    def _period(self) -> Value:
        return self.system(PLANT).outputs // self.inputs

    def delays(self) -> tuple[Value, Value]:
        return self.space.code.constant(0), (self._period + self.system(PLANT).states).to("double")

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


def _late(steps: Value, frequency: Value, growth: Value) -> Complex:
    """z to the power of -steps."""
    turn = -steps * frequency
    return Complex(cos(turn), sin(turn)) * exp(-steps * growth)


def less_one(frequency: Value, growth: Value) -> Complex:
    """z - 1, for log z = growth + i frequency, without losing digits near 1."""
    sine, cosine, outward = sin(frequency * 0.5), cos(frequency * 0.5), growth + 0.5 * growth * growth
    chord = 2 * sine * (1 + outward)
    return Complex(outward - chord * sine, chord * cosine)
