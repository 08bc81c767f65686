"""A graph compiled to run over many rows of numbers at once, for the tests of the emitter."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from evocontrol.codegen.emit import emit, real
from evocontrol.codegen.ir import BITS, Array, Code
from evocontrol.codegen.jit import Compiled, address_of, host
from evocontrol.errors import InputError
from evocontrol.trace.graph import Graph

_KINDS = {"float32": "float", "float64": "double"}


def mapping_code(graph: Graph, kind: str, lanes: int) -> Code:
    """A function of a block count, inputs and outputs. A block holds each column's value for each lane."""
    code = Code(kind, lanes)
    blocks = Array(code.parameter("ptr"), "i64")[0]
    inputs, outputs = (Array(code.parameter("ptr"), kind, wide=True) for _ in range(2))
    with code.count(blocks) as block:
        source, target = inputs.after(block * sum(graph.arguments)), outputs.after(block * len(graph.outputs))
        columns = iter(range(sum(graph.arguments)))
        arguments = [[source[next(columns)] for _ in range(size)] for size in graph.arguments]
        for column, value in enumerate(emit(code, graph, *arguments)):
            target[column] = real(value)
    return code


class Mapped:
    """Takes an N × size array for each of the graph's arguments, and gives N × outputs, all in float64."""

    def __init__(self, graph: Graph, precision: str = "float64", lanes: int | None = None) -> None:
        if precision not in _KINDS:
            raise InputError(f"precision must be 'float32' or 'float64', not {precision!r}.")
        self.graph, self.precision = graph, precision
        self.lanes = lanes or host().register_bits // BITS[_KINDS[precision]]
        self._compiled = Compiled(mapping_code(graph, _KINDS[precision], self.lanes), pointers=3)

    def __call__(self, *arrays: ArrayLike) -> np.ndarray:
        tables = [np.asarray(array, np.float64) for array in arrays]
        shapes, sizes = [table.shape for table in tables], self.graph.arguments
        rows = shapes[0][0] if shapes and shapes[0] else 1
        if shapes != [(rows, size) for size in sizes]:
            raise ValueError(f"expected arrays of equal length with {sizes} columns, got shapes {shapes}")
        blocks, width = -(-rows // self.lanes), len(self.graph.outputs)
        padded = np.zeros((blocks * self.lanes, sum(sizes)), self.precision)
        if tables:
            with np.errstate(over="ignore", invalid="ignore"):
                np.concatenate(tables, axis=1, out=padded[:rows])
        inputs = np.ascontiguousarray(padded.reshape(blocks, self.lanes, sum(sizes)).swapaxes(1, 2))
        outputs, count = np.empty((blocks, width, self.lanes), self.precision), np.array([blocks], np.int64)
        self._compiled(address_of(count), address_of(inputs), address_of(outputs))
        with np.errstate(invalid="ignore"):
            by_row = outputs.swapaxes(1, 2).astype(np.float64, order="C")
        return by_row.reshape(blocks * self.lanes, width)[:rows]
