"""A matrix times a vector as loops, and its reverse. Written out, compile time would grow faster than the entries."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from evocontrol.codegen.ir import BITS, Array, Code, Value
from evocontrol.codegen.maths.basic import finite

if TYPE_CHECKING:
    from evocontrol.codegen.reverse import Backward

MOST_ROWS_AT_ONCE = 8  # whose sums stay in registers
MOST_DEFERRED = 8  # products with one matrix of genes in a section of recorded code


def _sums_at_once(code: Code) -> int:
    """Sums side by side hide one another's latency and share their loads. They may fill half of the registers."""
    registers = -(-code.lanes * BITS[code.real] // code.target.register_bits)
    return max(2, (16 if code.mask_registers else 8) // registers)


def _tiling(count: int, most: int) -> tuple[int, int]:
    """How many tiles cover `count`, and their one size."""
    tiles = -(-count // most)
    return tiles, -(-count // tiles)


def multiply(
    entry: Callable[[Value, Value | int], Value],
    factor: Callable[[Value], Value],
    target: Array,
    rows: Value | int,
    columns: Value | int,
    has_bias: bool = False,
) -> None:
    """The matrix of `entry(row, column)` times the vector of `factor(column)`. A further column may hold biases.

    If the rows are counted only when the code runs, they must be a multiple of `MOST_ROWS_AT_ONCE`.
    """
    code = target.code
    size = min(_sums_at_once(code), MOST_ROWS_AT_ONCE)
    tiles, size = _tiling(rows, size) if isinstance(rows, int) else (rows // size, size)
    sums = [code.variable(wide=target.wide) for _ in range(size)]
    with code.count(tiles) as tile:
        first = code.intrinsic("smin", tile * size, rows - size)  # the last tile overlaps the one before
        for n, total in enumerate(sums):
            total.set(entry(first + n, columns) if has_bias else 0)
        with code.count(columns) as column:
            value = factor(column)
            for n, total in enumerate(sums):
                total.set(code.fma(entry(first + n, column), value, total.get()))
        for n, total in enumerate(sums):
            target.after(first)[n] = total.get()


@dataclass(frozen=True)
class Product:
    """`writes` = `matrix` × `source`. Each row begins `stride` entries after the last, and may end in a bias.

    `holds` says what the matrix is: "genes", or else a "constant" through each episode, or a "variable".
    """

    matrix: Array
    source: Array
    writes: Array
    rows: int
    columns: int
    stride: int
    holds: Literal["genes", "constant", "variable"]
    has_bias: bool = False

    def emit(self) -> None:
        matrix, stride = self.matrix, self.stride
        with matrix.code.reversed_by(self):
            shape = self.rows, self.columns, self.has_bias
            multiply(
                lambda row, column: matrix.after(row * stride)[column], self.source.__getitem__, self.writes, *shape
            )

    @property
    def reads(self) -> Sequence[Array]:
        return self.matrix, self.source

    def reverse(self, backward: Backward) -> None:
        code, adjoints = backward.code, backward.shadow(self.writes)
        assert adjoints is not None
        if (of_source := backward.shadow(self.source)) is not None:
            matrix, stride, passed = self._matrix_then(backward), self.stride, code.array(self.columns)
            shape = self.columns, self.rows
            multiply(lambda column, row: matrix.after(row * stride)[column], adjoints.__getitem__, passed, *shape)
            with code.count(self.columns) as column:
                of_source[column] = of_source[column] + passed[column]
        if (of_matrix := backward.shadow(self.matrix)) is not None:
            self._onto_matrix(backward, adjoints, of_matrix)
        adjoints.clear(self.rows)

    def _matrix_then(self, backward: Backward) -> Array:
        if self.holds != "variable":
            return backward.unchanged(self.matrix)
        size = self.rows * self.stride
        kept = backward.in_frame(size, self.matrix.wide, lambda slots: slots.copy(self.matrix, size, finite))
        return kept(backward.frame_offset)

    def _onto_matrix(self, backward: Backward, adjoints: Array, of_matrix: Array) -> None:
        """Add the outer product of the adjoints and the source.

        For genes it waits for the end of the section, so that each of their adjoints is loaded and stored once for
        several steps. The genes' own shadow is not read before the episode ends.
        """
        code, columns = backward.code, self.columns + self.has_bias
        most = _sums_at_once(code)
        row_tiles, height = _tiling(self.rows, 4 if most > 4 else 2)
        column_tiles, width = _tiling(columns, max(most // height, 1))

        def keep_source(slots: Array) -> None:
            slots.copy(self.source, self.columns, finite)
            for column in range(self.columns, column_tiles * width):
                slots[column] = float(column < columns)

        # Both are padded with zeros to whole tiles.
        sources = backward.in_frame(column_tiles * width, True, keep_source)
        factors = backward.in_frame(row_tiles * height, True)
        factors(backward.frame_offset).copy(adjoints, self.rows)
        for row in range(self.rows, row_tiles * height):
            factors(backward.frame_offset)[row] = 0
        waiting, count = code.array(MOST_DEFERRED, "i64", wide=False), code.variable("i64", wide=False)
        waiting[count.get()] = backward.frame_offset
        count.set(count.get() + 1)
        start = code.variable("ptr", wide=False)
        start.set(of_matrix.pointer)

        def add_outer_products() -> None:
            target = Array(start.get(), code.real, wide=True)
            sums = [[code.variable() for _ in range(width)] for _ in range(height)]
            with code.count(row_tiles) as row_tile, code.count(column_tiles) as column_tile:
                top, left = row_tile * height, column_tile * width
                for total in (total for row in sums for total in row):
                    total.set(0)
                with code.count(count.get()) as index:
                    frame = waiting[index]
                    values = sources(frame).after(left).first(width)
                    for factor, row in zip(factors(frame).after(top).first(height), sums, strict=True):
                        for value, total in zip(values, row, strict=True):
                            total.set(code.fma(factor, value, total.get()))
                # The padding's zeros are added to the last row and column.
                places = [code.intrinsic("smin", left + n, columns - 1) for n in range(width)]
                for n, row in enumerate(sums):
                    entries = target.after(code.intrinsic("smin", top + n, self.rows - 1) * self.stride)
                    for place, total in zip(places, row, strict=True):
                        entries[place] = entries[place] + total.get()
            count.set(0)

        backward.defer(add_outer_products) if self.holds == "genes" else add_outer_products()


def times_vector(
    matrix: Array, rows: int, stride: int, vector: Sequence[Value], varies: bool = False, has_bias: bool = False
) -> list[Value]:
    """`varies` says that the matrix may change during an episode."""
    code = matrix.code
    wide = matrix.wide or any(value.wide for value in vector)
    given, results = code.array(len(vector), wide=wide), code.array(rows, wide=wide)
    for index, value in enumerate(vector):
        given[index] = value
    Product(matrix, given, results, rows, len(vector), stride, "variable" if varies else "constant", has_bias).emit()
    return results.first(rows)
