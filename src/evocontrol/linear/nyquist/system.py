"""A `Transfer` in the lanes. It is made triangular once, so that each frequency takes only a back substitution."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from evocontrol.codegen.ir import Array, Value, Variable
from evocontrol.codegen.maths.basic import at_least, at_most, copysign, sqrt
from evocontrol.linear.nyquist.algebra import Complex, ComplexMatrix, Index, Rotation, Vector

_NEGLIGIBLE = 1e-32  # the square of an entry, against those of its neighbours
_LEAST = 1e-280  # a square that can still be divided by
_MOST_SWEEPS = 100  # for one pole; a repeated one takes dozens


@dataclass(frozen=True)
class TriangularSystem:
    """`signals` holds the states and then the inputs, as the columns of `matrix` do."""

    states: Value
    outputs: Value
    matrix: ComplexMatrix
    signals: Vector

    @classmethod
    def described(cls, sizes: Array, space: Vector) -> TriangularSystem:
        """By its states, outputs, columns and place in the work space."""
        states, outputs, width, place = sizes.first(4)
        return cls(states, outputs, ComplexMatrix(space.after(place + width), width), space.after(place))

    @property
    def inputs(self) -> Vector:
        return self.signals.after(self.states)

    @property
    def delays(self) -> Vector:
        return self.matrix.row(self.states + self.outputs)

    def lags(self, inputs: int) -> Vector:
        """Of a plant that has more than one pair of terms."""
        return self.delays.after(self.outputs * inputs)

    @contextmanager
    def each_pole(self) -> Iterator[Complex]:
        """As z - 1."""
        with self.signals.code.count(self.states) as state:
            yield self.matrix[state, state]

    def drive(self, z_less_one: Complex, nearest_pole: Variable, end: Value | None = None) -> None:
        """Find the states that the inputs give, and lower `nearest_pole` to the square of any distance from z.

        Inputs from the column `end` on count as 0.
        """
        with self.signals.code.count(self.states) as count:
            state = self.states - 1 - count
            row = self.matrix.row(state)
            gap = z_less_one - row[state]
            nearest_pole.set(at_most(nearest_pole.get(), gap.square))
            self.signals[state] = row.dot(self.signals, state + 1, self._end(end)) * gap.inverse

    def drive_by_one(self, z_less_one: Complex, column: Value) -> None:
        """Find the states that an input of 1 in this column alone gives."""
        with self.signals.code.count(self.states) as count:
            state = self.states - 1 - count
            row = self.matrix.row(state)
            pushed = row.dot(self.signals, state + 1, self.states) + row[column]
            self.signals[state] = pushed * (z_less_one - row[state]).inverse

    def output(self, index: Index, end: Value | None = None) -> Complex:
        return self.matrix.row(self.states + index).dot(self.signals, 0, self._end(end))

    def _end(self, end: Value | None) -> Index:
        return self.matrix.width if end is None else end

    def triangulate(self) -> None:
        """Schur's form, by rotations to Hessenberg's and then the QR algorithm. Blocks that are apart stay apart."""
        code, matrix, size = self.signals.code, self.matrix, self.states
        with code.count(size - 2) as column, code.count(size - 2 - column) as count:
            upper = size - 2 - count
            cleared = matrix[upper + 1, column]
            self._rotate(upper, matrix[upper, column], cleared, cleared.square > _LEAST, column)
        sweeps = code.variable("i64", wide=False)
        with code.count(size - 1) as count:
            last = size - 1 - count
            sweeps.set(0)
            with code.loop() as leave_if:
                coupled = self._matters(last, matrix[last, last - 1].square)
                leave_if(~code.any_lane(coupled) | sweeps.get().equals(_MOST_SWEEPS))
                sweeps.set(sweeps.get() + 1)
                self._sweep(last, self._shift(last, (sweeps.get() & 7).equals(0)), coupled)

    def _matters(self, row: Index, square: Value) -> Value:
        """Whether an entry to the left of the diagonal, of this square, is more than rounding."""
        return square > _NEGLIGIBLE * (self.matrix[row, row].square + self.matrix[row - 1, row - 1].square) + _LEAST

    def _shift(self, last: Value, stalled: Value) -> Complex:
        """Wilkinson's: the nearer pole of the last two states. A cycle of states stalls that, unless it is upset."""
        code, matrix = last.code, self.matrix
        corner, below = matrix[last, last], matrix[last, last - 1]
        half, product = (matrix[last - 1, last - 1] - corner) * 0.5, matrix[last - 1, last] * below
        square = half * half + product
        size = sqrt(square.square)
        real, imag = (sqrt(at_least((size + part) * 0.5, 0.0)) for part in (square.real, -square.real))
        root = Complex(real, copysign(imag, square.imag))
        further = half + root * copysign(1.0, (root * half.conjugate).real)
        move = (product * further.inverse).where(further.square > _LEAST, Complex.of(code, 0))
        return corner - (below * 0.75).where(stalled, move)

    def _sweep(self, last: Value, shift: Complex, active: Value) -> None:
        """Chase a bulge down the diagonal, and start one wherever a block begins."""
        code, matrix = last.code, self.matrix
        with code.count(last) as upper:
            row = at_least(upper, 1)
            kept, bulge = matrix[upper, row - 1], matrix[upper + 1, row - 1]
            chasing = self._matters(row, kept.square + bulge.square) & (upper > 0)
            cleared = bulge.where(chasing, matrix[upper + 1, upper])
            kept = kept.where(chasing, matrix[upper, upper] - shift)
            self._rotate(upper, kept, cleared, active & (cleared.square > _LEAST), upper - 1)

    def _rotate(self, upper: Value, kept: Complex, cleared: Complex, active: Value, column: Value) -> None:
        """Mix a state with the next one, whose entry in `column` (if there is such a column) becomes 0."""
        code, matrix = upper.code, self.matrix
        with code.when(code.any_lane(active)):
            rotation, first = Rotation.clearing(kept, cleared, active), at_least(column, 0)
            rotation.turn(matrix.row(upper).after(first), matrix.row(upper + 1).after(first), matrix.width - first)
            columns = matrix.entries.after(upper), matrix.entries.after(upper + 1)
            rotation.conjugate.turn(*columns, self.states + self.outputs, matrix.width)
        with code.when(column >= 0):
            matrix[upper + 1, column] = Complex.of(code, 0)
