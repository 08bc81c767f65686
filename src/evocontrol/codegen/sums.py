"""Finding the products of a large constant matrix and a vector in a graph, so that they can run as loops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evocontrol.codegen.ir import Code, Value
from evocontrol.codegen.products import times_vector
from evocontrol.trace.graph import Graph

MOST_WRITTEN_OUT = 200  # entries
_LEAST_COLUMNS, _MOST_COLUMNS = 6, 4096


class WeightedSums(NamedTuple):
    """Values of a graph that are weighted sums of the same operands."""

    numbers: list[int]
    operands: tuple[int, ...]
    weights: np.ndarray

    def emit(self, code: Code, vector: Sequence[Value]) -> list[Value]:
        return times_vector(code.table(self.weights), len(self.numbers), len(vector), vector)


def dense_rows(graph: Graph) -> list[WeightedSums]:
    """The products of a large constant matrix and a vector that a graph holds."""
    if len(graph.operations) <= MOST_WRITTEN_OUT:
        return []
    constants = dict(enumerate(graph.constants, sum(graph.arguments)))
    lengths: dict[int, int] = {}  # of the values that are sums of constants times other values
    read = set(graph.outputs)
    for number, (name, operands) in enumerate(graph.operations, graph.first_operation):
        if name == "mul" and (operands[0] in constants) != (operands[1] in constants):
            lengths[number] = 1
        elif name in ("add", "sub") and all(operand in lengths for operand in operands):
            lengths[number] = min(sum(map(lengths.__getitem__, operands)), _MOST_COLUMNS)
            continue
        read.update(operands)
    groups: dict[tuple[int, ...], dict[int, list[float]]] = defaultdict(dict)
    for number in sorted(read):
        if _LEAST_COLUMNS <= lengths.get(number, 0) < _MOST_COLUMNS:
            operands, weights = zip(*sorted(_terms(graph, constants, number)), strict=True)
            groups[operands][number] = list(weights)
    return [
        WeightedSums(list(rows), operands, np.array(list(rows.values())))
        for operands, rows in groups.items()
        if len(rows) * len(operands) > MOST_WRITTEN_OUT
    ]


def _terms(graph: Graph, constants: dict[int, float], number: int) -> list[tuple[int, float]]:
    """The operands and weights of one sum."""
    found, waiting, first = [], [(number, 1)], graph.first_operation
    while waiting:
        number, sign = waiting.pop()
        name, (a, b) = graph.operations[number - first]
        if name == "mul":
            found.append((b, sign * constants[a]) if a in constants else (a, sign * constants[b]))
        else:
            waiting += [(a, sign), (b, -sign if name == "sub" else sign)]
    return found
