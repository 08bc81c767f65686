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
_LEAST_COLUMNS = 3  # terms of a sum that may be a row of a matrix
_MOST_COLUMNS = 4096  # likewise


class WeightedSums(NamedTuple):
    """Values of a graph that are weighted sums of the same operands. The last weight of each is a constant term."""

    numbers: list[int]
    operands: tuple[int, ...]
    weights: np.ndarray

    def emit(self, code: Code, vector: Sequence[Value]) -> list[Value]:
        has_bias = bool(self.weights[:, -1].any())
        return times_vector(code.table(self.weights), len(self.numbers), len(vector) + 1, vector, has_bias=has_bias)


class NumberedOperation(NamedTuple):
    number: int
    name: str
    operands: tuple[int, ...]
    rows: WeightedSums | None  # of which it is one; its name is then "row"


def live_operations(graph: Graph, fewest_entries: int | None = None) -> list[NumberedOperation]:
    """What the outputs need, in order, once products of at least so many entries take the place of their terms."""
    groups = dense_rows(graph, fewest_entries or MOST_WRITTEN_OUT + 1)
    rows = {number: group for group in groups for number in group.numbers}
    needed, live = set(graph.outputs), []
    for number, entry in reversed(list(enumerate(graph.operations, graph.first_operation))):
        if number in needed:
            group = rows.get(number)
            live.append(
                NumberedOperation(number, "row", group.operands, group)
                if group
                else NumberedOperation(number, *entry, None)
            )
            needed.update(live[-1].operands)
    return live[::-1]


def dense_rows(graph: Graph, fewest_entries: int) -> list[WeightedSums]:
    if len(graph.operations) < fewest_entries:
        return []
    constants = dict(enumerate(graph.constants, sum(graph.arguments)))
    lengths = dict.fromkeys(constants, 0)  # of the values that are sums of constants times other values
    read = set(graph.outputs)
    for number, (name, operands) in enumerate(graph.operations, graph.first_operation):
        if name == "mul" and (operands[0] in constants) != (operands[1] in constants):
            lengths[number] = 1
        elif name in ("add", "sub") and operands[0] in lengths and operands[1] in lengths:
            lengths[number] = min(lengths[operands[0]] + lengths[operands[1]], _MOST_COLUMNS)
            continue
        read.update(operands)
    groups: dict[tuple[int, ...], dict[int, list[float]]] = defaultdict(dict)
    for number in sorted(read):
        if _LEAST_COLUMNS <= lengths.get(number, 0) < _MOST_COLUMNS:
            terms, bias = _terms(graph, constants, number)
            operands, weights = zip(*sorted(terms), strict=True)
            groups[operands][number] = [*weights, bias]
    return [
        WeightedSums(list(rows), operands, np.array(list(rows.values())))
        for operands, rows in groups.items()
        if len(rows) * len(operands) >= fewest_entries
    ]


def _terms(graph: Graph, constants: dict[int, float], number: int) -> tuple[list[tuple[int, float]], float]:
    """The operands and weights of one sum, and its constant term."""
    found, bias, waiting, first = [], 0.0, [(number, 1)], graph.first_operation
    while waiting:
        number, sign = waiting.pop()
        if number in constants:
            bias += sign * constants[number]
            continue
        name, (a, b) = graph.operations[number - first]
        if name == "mul":
            found.append((b, sign * constants[a]) if a in constants else (a, sign * constants[b]))
        else:
            waiting += [(a, sign), (b, -sign if name == "sub" else sign)]
    return found, bias
