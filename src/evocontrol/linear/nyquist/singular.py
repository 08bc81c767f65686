"""The largest singular value of a small matrix in each lane, and the bound on the structured one."""

from __future__ import annotations

from evocontrol.codegen.ir import Value
from evocontrol.codegen.maths.basic import sqrt
from evocontrol.codegen.maths.exponential import exp, log
from evocontrol.linear.nyquist.algebra import ComplexMatrix, Index, State, Vector

WORK_MATRICES = 3  # that these functions need room for
_MOST_SQUARINGS = 18  # the largest singular value is then within a millionth, however near the others are
_BALANCING_SWEEPS = 4  # of Osborne's balancing, which gives the first scales
_POWERS = 5  # the scales are refined for the norms of order 4, 8, ... 64
_ROUNDS = 4  # so many times for each
_TINY = 1e-30  # keeps a logarithm or a quotient finite where a row is zero


def _times_adjoint(factor: ComplexMatrix, product: ComplexMatrix, scaled: ComplexMatrix, size: Index) -> Value:
    """Into `product`, and with a trace of 1 into `scaled`, which may be the factor. Returns the trace that it had."""
    code = factor.entries.code
    sums = State(code, trace=0.0)
    with code.count(size) as row:
        with code.count(row + 1) as column:
            entry = factor.row(row).dot(factor.row(column), 0, size, conjugated=True)
            product[row, column], product[column, row] = entry, entry.conjugate
        sums.set(trace=sums.trace + product[row, row].real)
    scale = 1 / (sums.trace + 1e-300)
    with code.count(size * size) as index:
        scaled.entries[index] = product.entries[index] * scale
    return sums.trace


def largest_square(matrix: ComplexMatrix, space: Vector, size: Index) -> Value:
    """Of a singular value: the power method on the matrix times its adjoint, which is squared again and again."""
    code, area = space.code, size * size
    first, power, squared = (ComplexMatrix(space.after(number * area), size) for number in range(3))
    _times_adjoint(matrix, first, power, size)
    squarings = code.variable("i64", wide=False)
    squarings.set(0)
    with code.loop() as leave_if:
        squarings.set(squarings.get() + 1)
        is_mixed = _times_adjoint(power, squared, power, size) < 1 - 1e-5
        leave_if(~code.any_lane(is_mixed) | squarings.get().equals(_MOST_SQUARINGS))
    return first.entries.dot(power.entries, 0, area, conjugated=True).real


def balance(matrix: ComplexMatrix, space: Vector, size: Value) -> None:
    """Turn M into D M D⁻¹, with the diagonal D that about minimises its largest singular value.

    That value bounds the structured singular value μ from above, and equals it up to a size of 3. Osborne's method
    minimises the Frobenius norm, which is the answer for a size of 2. Norms of rising order then approach the rest.
    """
    code = space.code

    def rescale(index: Value, factor: Value) -> None:
        inverse = 1 / factor
        with code.count(size) as other:
            matrix[index, other] *= factor
            matrix[other, index] *= inverse

    with code.count(_BALANCING_SWEEPS), code.count(size) as index:
        floor = _TINY * matrix[index, index].square + 1e-300
        sums = State(code, row=floor, column=floor)
        with code.count(size) as other, code.when(other.differs(index)):
            sums.set(row=sums.row + matrix[index, other].square, column=sums.column + matrix[other, index].square)
        rescale(index, sqrt(sqrt(sums.column) / sqrt(sums.row)))
    left, right, spare = (ComplexMatrix(space.after(number * size * size), size) for number in range(3))
    with code.when(size > 2), code.count(_POWERS) as order, code.count(_ROUNDS):
        with code.count(size) as row, code.count(size) as column:
            left[row, column], right[row, column] = matrix[row, column], matrix[column, row].conjugate
        with code.count(order + 2):
            _times_adjoint(left, spare, left, size)
            _times_adjoint(right, spare, right, size)
        step = exp((order + 3).to("double").widen() * -0.6931471805599453)  # a quarter over the power
        with code.count(size) as index:
            rescale(index, exp(step * log((right[index, index].real + _TINY) / (left[index, index].real + _TINY))))
