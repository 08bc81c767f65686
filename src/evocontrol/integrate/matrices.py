"""The integrators' matrices, worked out in the kernel by loops, whose code is as short for 100 states as for 4."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.codegen.emit import emit, real
from evocontrol.codegen.ir import BITS, Array, Code, Operand, Value
from evocontrol.codegen.products import times_vector
from evocontrol.codegen.sums import MOST_WRITTEN_OUT
from evocontrol.integrate.exponential import SERIES_ORDER, Exponential
from evocontrol.integrate.integrators import STATE, fixed_entries
from evocontrol.trace.graph import Graph

_COLUMNS = 4  # of a product, which are summed side by side


class Matrix:
    """Square, with its rows padded by zeros to a whole number of column blocks."""

    def __init__(self, code: Code, size: int, wide: bool) -> None:
        self.code, self.size, self.wide = code, size, wide
        self.block = min(size, _COLUMNS)
        self.stride = -(-size // self.block) * self.block
        self.entries = code.array(size * self.stride, wide=wide)
        self.varies = True  # whether it may change during an episode

    def places(self, chosen: np.ndarray) -> list[int]:
        return [row * self.stride + column for row, column in np.argwhere(chosen).tolist()]

    def times(self, vector: Sequence[Value]) -> list[Value]:
        return times_vector(self.entries, self.size, self.stride, vector, self.varies)

    def fill(self, entry: Callable[[Value], Operand]) -> None:
        with self.code.count(self.size * self.stride) as place:
            self.entries[place] = entry(place)

    def row(self, number: Value | int) -> Array:
        return self.entries.after(number * self.stride)

    def add_to_diagonal(self, value: Operand) -> None:
        with self.code.count(self.size) as k:
            self.row(k)[k] = self.row(k)[k] + value

    def double(self, change: Matrix, spare: Matrix) -> None:
        """Become (2 + change) times itself."""
        spare.set_product(change, self)
        self.fill(lambda place: self.code.fma(self.entries[place], 2, spare.entries[place]))

    def set_product(self, left: Matrix, right: Matrix) -> None:
        code, stride = self.code, self.stride
        sums = [code.variable(wide=self.wide) for _ in range(self.block)]
        with code.count(stride // self.block) as block, code.count(self.size) as row:
            for total in sums:
                total.set(0)
            with code.count(self.size) as k:
                factor, terms = left.entries[row * stride + k], right.entries.after(k * stride + block * self.block)
                for n, total in enumerate(sums):
                    total.set(code.fma(factor, terms[n], total.get()))
            for n, total in enumerate(sums):
                self.entries.after(row * stride + block * self.block)[n] = total.get()


class DenseFactors:
    """The `Factors` of a Rosenbrock step."""

    def __init__(self, jacobian_graph: Graph, point: Sequence[Any], shift: Value) -> None:
        self.code = code = shift.code
        self.matrix = matrix = _jacobian(code, jacobian_graph, point, wide=True)
        matrix.fill(lambda place: code.select(abs(slope := matrix.entries[place]) < np.inf, -slope, 0))
        matrix.add_to_diagonal(shift)
        with code.count(matrix.size) as k:
            pivot = matrix.row(k)
            pivot[k] = inverse = 1 / pivot[k]
            with code.count(matrix.size, start=k + 1) as i:
                row = matrix.row(i)
                row[k] = factor = row[k] * inverse
                with code.count(matrix.size, start=k + 1) as j:
                    row[j] = code.fma(-factor, pivot[j], row[j])

    @property
    def inverse_pivots(self) -> list[Value]:
        return [self.matrix.row(k)[k] for k in range(self.matrix.size)]

    def solve(self, right: Sequence[Value]) -> list[Value]:
        code, matrix, size = self.code, self.matrix, self.matrix.size
        values = code.array(size)
        for index, value in enumerate(right):
            values[index] = value

        def eliminate(column: Value, value: Value, first: Value | int, stop: Value | int) -> None:
            with code.count(stop, start=first) as i:
                values[i] = code.fma(-value, matrix.row(i)[column], values[i])

        with code.count(size) as k:
            eliminate(k, values[k], k + 1, size)
        with code.count(size) as done:
            k = size - 1 - done
            values[k] = solved = values[k] * matrix.row(k)[k]
            eliminate(k, solved, 0, k)
        return values.first(size)


def integral(code: Code, parts: Exponential, doublings: int, point: Sequence[Any], length: Value) -> Matrix:
    """∫exp(Jt)dt over this length. It is kept until some lane's Jacobian may have changed."""
    causes = (*map(real, emit(code, parts.causes, *point)), length)
    given = list({value.ref: value for value in causes if value.number is None}.values())
    wide = any(value.wide for value in given)
    # Zeroed memory must not pass for a first result, so the last entry says whether there is one.
    given.append(code.constant(1))
    last, result = code.array(len(given), wide=wide), Matrix(code, parts.size, wide)
    result.varies = not all(value.steady for value in given)
    changed = code.constant(0, f"i{BITS[code.real]}")
    for index, value in enumerate(given):
        changed = changed | (value.bits() ^ last[index].bits())
    with code.when(code.any_lane(changed.differs(0))):
        for index, value in enumerate(given):
            last[index] = value
        _integrate(_jacobian(code, parts.jacobian_graph, point, wide), length * 2.0**-doublings, doublings, result)
    return result


def _jacobian(code: Code, jacobian_graph: Graph, point: Sequence[Any], wide: bool) -> Matrix:
    entries, matrix = fixed_entries(jacobian_graph), Matrix(code, jacobian_graph.arguments[STATE], wide)
    matrix.fill(code.table(np.pad(np.nan_to_num(entries), [(0, 0), (0, matrix.stride - matrix.size)])).__getitem__)
    # Lifted out of the time loop, thousands of derivatives would all be held through it.
    point, changing = [[value.unsteady() for value in argument] for argument in point], np.isnan(entries)
    places, outputs = matrix.places(changing), np.array(jacobian_graph.outputs)[changing.ravel()].tolist()

    def store(first: int) -> None:
        values = emit(code, replace(jacobian_graph, outputs=tuple(outputs[first : first + MOST_WRITTEN_OUT])), *point)
        for place, slope in zip(places[first:], values, strict=False):
            matrix.entries[place] = real(slope)

    # In blocks of their own, as LLVM's time to order a block's stores grows with the square of their number.
    pieces = [partial(store, first) for first in range(0, len(places), MOST_WRITTEN_OUT)]
    with code.count(len(pieces)) as piece:
        code.switch(piece, pieces)
    return matrix


def _integrate(scaled: Matrix, tiny: Value, doublings: int, result: Matrix) -> None:
    """As `Exponential.fixed_step` does on plain numbers. `scaled` comes holding the Jacobian."""
    code = result.code
    change, product = (Matrix(code, result.size, result.wide) for _ in range(2))
    scaled.fill(lambda place: scaled.entries[place] * tiny)
    result.fill(lambda place: 0)
    with code.count(SERIES_ORDER) as done:
        product.set_product(scaled, result)
        share = 1 / (SERIES_ORDER + 1 - done).to(code.real)
        result.fill(lambda place: product.entries[place] * share)
        result.add_to_diagonal(1)
    change.set_product(scaled, result)
    result.fill(lambda place: result.entries[place] * tiny)
    with code.count(doublings):
        result.double(change, product)
        change.double(change, product)
