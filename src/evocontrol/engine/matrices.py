"""The exact method's matrix, worked out in the kernel by loops, whose code is as short for 100 states as for 4."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.engine.emit import emit, real
from evocontrol.engine.exponential import SERIES_ORDER, Exponential
from evocontrol.engine.ir import BITS, Code, Operand, Value
from evocontrol.engine.sums import MOST_WRITTEN_OUT, ROWS, times_vector

_COLUMNS = 4  # of a product, which are summed side by side


class Matrix:
    """Square, with its rows padded by zeros to a whole number of column blocks."""

    def __init__(self, code: Code, size: int, wide: bool) -> None:
        self.code, self.size, self.wide = code, size, wide
        self.block = min(size, _COLUMNS)
        self.stride = -(-size // self.block) * self.block
        self.entries = code.array(-(-size // ROWS) * ROWS * self.stride, wide=wide)

    def places(self, chosen: np.ndarray) -> list[int]:
        return [row * self.stride + column for row, column in np.argwhere(chosen).tolist()]

    def times(self, vector: Sequence[Value]) -> list[Value]:
        return times_vector(self.entries, self.size, self.stride, vector)

    def fill(self, entry: Callable[[Value], Operand]) -> None:
        with self.code.count(self.size * self.stride) as place:
            self.entries[place] = entry(place)

    def add_identity(self) -> None:
        with self.code.count(self.size) as row:
            self.entries[row * (self.stride + 1)] = self.entries[row * (self.stride + 1)] + 1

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


def integral(code: Code, parts: Exponential, doublings: int, point: Sequence[Any], length: Value) -> Matrix:
    """∫exp(Jt)dt over this length. It is kept until some lane's Jacobian may have changed."""
    causes = (*map(real, emit(code, parts.causes, *point)), length)
    given = list({value.ref: value for value in causes if value.number is None}.values())
    wide = any(value.wide for value in given)
    # Zeroed memory must not pass for a first result, so the last entry says whether there is one.
    given.append(code.constant(1))
    last, result = code.array(len(given), wide=wide), Matrix(code, parts.size, wide)
    changed = code.constant(0, f"i{BITS[code.real]}")
    for index, value in enumerate(given):
        changed = changed | (value.bits() ^ last[index].bits())
    with code.when(code.any_lane(changed.differs(0))):
        for index, value in enumerate(given):
            last[index] = value
        _integrate(_jacobian(code, parts, point, wide), length * 2.0**-doublings, doublings, result)
    return result


def _jacobian(code: Code, parts: Exponential, point: Sequence[Any], wide: bool) -> Matrix:
    matrix = Matrix(code, parts.size, wide)
    fixed = np.zeros((parts.size, matrix.stride))
    fixed[:, : parts.size] = np.nan_to_num(parts.entries)
    matrix.fill(code.table(fixed).__getitem__)
    # Lifted out of the time loop, thousands of slopes would all be held through it.
    point = [[value.unsteady() for value in argument] for argument in point]
    places, outputs = matrix.places(parts.changing), np.array(parts.slopes.outputs)[parts.changing.ravel()].tolist()

    def store(first: int) -> None:
        slopes = emit(code, replace(parts.slopes, outputs=tuple(outputs[first : first + MOST_WRITTEN_OUT])), *point)
        for place, slope in zip(places[first:], slopes, strict=False):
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
        result.add_identity()
    change.set_product(scaled, result)
    result.fill(lambda place: result.entries[place] * tiny)
    with code.count(doublings):
        for matrix in (result, change):
            product.set_product(change, matrix)
            matrix.fill(lambda place, own=matrix.entries: code.fma(own[place], 2, product.entries[place]))  # type: ignore[misc]
