"""The sensitivity of a closed loop from tap to tap, at one frequency in each lane."""

from __future__ import annotations

from dataclasses import dataclass

from evocontrol.codegen.ir import Value
from evocontrol.linear.nyquist.algebra import Complex, ComplexMatrix, Index, Vector, each
from evocontrol.linear.nyquist.gain import LAW, LiftedGain, LoopGain, less_one
from evocontrol.linear.nyquist.singular import WORK_MATRICES

_BLURRED = 1e11  # beside a loop gain of this size at one input, rounding hides what the other inputs do


@dataclass(frozen=True)
class TapGain(LoopGain):
    """The law's last inputs are what is injected at the taps, and its last outputs what is read there.

    With the law as u = Kuy y + Kud d and s = Ksy y + Ksd d, the taps read (Ksd + Ksy P S Kud) d. So they all come of
    the loop at the plant's inputs, and a delay still adds no states. Unless they are `together`, only the diagonal of
    that `sensitivity` is found.
    """

    taps: Value
    together: Value

    @staticmethod
    def tap_space(inputs: int, taps: int) -> int:
        return (taps + 2) * inputs + (1 + WORK_MATRICES) * taps**2 + 4 * taps

    @property
    def sensitivity(self) -> ComplexMatrix:
        return ComplexMatrix(self.space.after(self.own_space(self.inputs)), self.taps)

    @property
    def _through_plant(self) -> ComplexMatrix:
        """Ksy P, and in two further rows one tap's Kud and S Kud."""
        return ComplexMatrix(self.sensitivity.row(self.taps), self.inputs)

    @property
    def spare(self) -> Vector:
        """What is left of the `tap_space`, for a follower."""
        return self._through_plant.row(self.taps + 2)

    def driven(self, column: Index, readings_end: Value) -> None:
        with self.space.code.count(self.taps) as tap:
            self._through_plant[tap, column] = self.system(LAW).output(self.inputs + tap, readings_end)

    def respond(self, frequency: Value, growth: Value) -> tuple[Complex, Value, Value]:
        """Find the `sensitivity`. Returns det(I + L), how far the nearest pole is, and whether it is all rounding."""
        code, law, inputs, through_plant = frequency.code, self.system(LAW), self.inputs, self._through_plant
        size, pole_distance = self.evaluate(frequency, growth)
        determinant, z_less_one = self.close(), less_one(frequency, growth)
        direct, closed = through_plant.row(self.taps), through_plant.row(self.taps + 1)
        with code.count(self.taps) as tap:
            column = law.states + self.readings + tap
            law.drive_by_one(z_less_one, column)
            with each(code, inputs) as row:
                direct[row] = law.output(row, law.states) + law.matrix[law.states + row, column]
            with each(code, inputs) as row:
                of_input = self.pair.row(row).after(inputs)
                closed[row] = direct[0] * determinant.inverse if inputs == 1 else of_input.dot(direct, 0, inputs)
            first, end = code.select(self.together, 0, tap), code.select(self.together, self.taps, tap + 1)
            with code.count(end, first) as other:
                own = law.output(inputs + other, law.states) + law.matrix[law.states + inputs + other, column]
                self.sensitivity[other, tap] = own + through_plant.row(other).dot(closed, 0, inputs)
        return determinant, pole_distance, size > (_BLURRED if inputs > 1 else float("inf"))


@dataclass(frozen=True)
class LiftedTapGain(TapGain, LiftedGain):
    """A `Lifted` loop is closed already, and its inputs are the taps."""

    def respond(self, frequency: Value, growth: Value) -> tuple[Complex, Value, Value]:
        code, one = frequency.code, Complex.of(frequency.code, 1)
        pole_distance = self.lifted_response(frequency, growth)
        with each(code, self.inputs) as row:
            with each(code, self.inputs) as column:
                self.sensitivity[row, column] = self.pair[row, column]
            self.sensitivity[row, row] += one
        return one, pole_distance, pole_distance < 0


class OneTap:
    """The loop at the first tap, as `Crossings` takes one."""

    inputs = 1

    def __init__(self, gain: TapGain) -> None:
        self._gain, self.ripple = gain, gain.ripple

    def one_input(self, index: Index) -> Complex:
        sensitivity = self._gain.sensitivity[0, 0]
        one, off_zero = (Complex.of(self._gain.space.code, value) for value in (1, 1e-100))
        return (sensitivity + off_zero).inverse - one
