"""A long graph run as data, since the time to compile straight-line code grows faster than its length."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from evocontrol.codegen.emit import apply, read, real
from evocontrol.codegen.ir import Array, Code, Value
from evocontrol.codegen.products import MOST_ROWS_AT_ONCE, multiply
from evocontrol.codegen.sums import WeightedSums, live_operations
from evocontrol.engine.blocks.base import Batch, Block
from evocontrol.engine.blocks.straight import Straight
from evocontrol.engine.blocks.superinstructions import MOST_OPERANDS, Part, Pattern, leaves, superinstructions
from evocontrol.trace.graph import Graph
from evocontrol.trace.table import Table

_INSTRUCTION = 2 + MOST_OPERANDS  # a pattern's number, the slot of its result, and its operands' slots or constants
# A matrix times a vector, such as a network's layer. Its "operands" are the place of its data in the row, and its
# numbers of rows and columns. The data are the vector's slots, and then each row's weights and constant term.
_PRODUCT = Pattern("row", ())
_FEWEST_ENTRIES = 11  # of a product


@dataclass(frozen=True)
class Interpreted(Block):
    """Its row holds the constants that need slots, the instructions, the outputs' slots, and the products' data.

    The slots hold the features, the memory, the constants, and then the results.
    """

    patterns: tuple[Pattern, ...]
    constants: int
    instructions: int
    operations: int
    slots: int
    data: int
    inputs: int
    starter: Straight
    tables: tuple[tuple[str, Table], ...] = field(repr=False)

    @property
    def width(self) -> int:
        return self.constants + _INSTRUCTION * self.instructions + self.inputs + self.memory_size + self.data

    @property
    def memory_size(self) -> int:
        return len(self.starter.start_graph.outputs)

    @property
    def work(self) -> int:
        return (15 if self.data else 4) * self.operations + self.data  # after a product come activations

    @property
    def shared(self) -> bool:
        return True

    def start(
        self, code: Code, row: Array, memory: Array, fresh: Value, features: Sequence[Value], held: Sequence[Value]
    ) -> None:
        self.starter.start(code, row, memory, fresh, features, held)

    def step(self, code: Code, row: Array, memory: Array, features: Sequence[Value]) -> list[Value]:
        values, outputs = code.array(self.slots), row.after(self.constants + _INSTRUCTION * self.instructions)
        for position, feature in enumerate(features):
            values[position] = feature
        values.after(len(features)).copy(memory, self.memory_size)
        values.after(len(features) + self.memory_size).copy(row, self.constants)

        def computed(part: Part, fields: Iterator[Value]) -> Value:
            if not isinstance(part, Pattern):
                return next(fields) if part == "constant" else values[next(fields).to("i64")]
            given, table = [computed(each, fields) for each in part.parts], dict(self.tables).get(part.name)
            return read(table, *given) if table else real(apply(code, part.name, *given))

        def perform(pattern: Pattern, operands: Array, result: Value) -> None:
            if pattern == _PRODUCT:
                place, rows, columns = (number.to("i64") for number in operands.first(3))
                slots = outputs.after(place + (self.inputs + self.memory_size))
                weights = slots.after(columns)
                return multiply(
                    lambda number, column: weights.after(number * (columns + 1))[column],
                    lambda column: values[slots[column].to("i64")],
                    values.after(result), rows, columns, has_bias=True,
                )  # fmt: skip
            values[result] = computed(pattern, iter(operands.first(len(list(leaves(pattern))))))

        with code.count(self.instructions) as index:
            instruction = row.after(index * _INSTRUCTION + self.constants)
            cases = [partial(perform, each, instruction.after(2), instruction[1].to("i64")) for each in self.patterns]
            code.switch(instruction[0].to("i32"), cases)
        with code.count(self.memory_size) as index:
            memory[index] = values[outputs[index + self.inputs].to("i64")]
        return [values[outputs[n].to("i64")] for n in range(self.inputs)]


def pack_graph(step: Graph, starter: Straight, inputs: int) -> Batch:
    """`step` is (features, memory) -> commands, next memory."""
    live, arguments = live_operations(step, _FEWEST_ENTRIES), sum(step.arguments)
    all_constants = range(arguments, step.first_operation)
    instructions = superinstructions(live, all_constants, step.outputs)
    in_slots = {*step.outputs, *(operand for operation in live if operation.rows for operand in operation.operands)}
    constants = [number for number in all_constants if number in in_slots]
    slots = {number: slot for slot, number in enumerate([*range(arguments), *constants])}
    patterns = tuple(sorted({each.pattern for each in instructions.values()}, key=repr))
    program: list[float] = []
    data, free = [np.empty(0)], len(slots)
    for number, (pattern, operands, rows) in instructions.items():
        if number in slots:  # a row that came with an earlier one
            continue
        given = [step.constants[n - arguments] if n in all_constants and not rows else slots[n] for n in operands]
        results, room = [number], 1
        if rows:
            matrix = _padded(rows)
            results, room = rows.numbers, len(matrix)
            place = sum(map(len, data))
            data.append(np.concatenate([given, matrix.ravel()]))
            given = [place, len(matrix), len(operands)]
        program += [patterns.index(pattern), free, *given, *[0] * (MOST_OPERANDS - len(given))]
        slots.update(zip(results, range(free, free + room), strict=False))
        free += room
    count = len(program) // _INSTRUCTION
    sizes = len(constants), count, count + len(live) - len(instructions), free, sum(map(len, data)), inputs
    block = Interpreted(patterns, *sizes, starter, tuple(step.tables_by_name.items()))
    numbers = [step.constants[number - arguments] for number in constants]
    return Batch(block, np.concatenate([numbers, program, [slots[output] for output in step.outputs], *data])[None])


def _padded(rows: WeightedSums) -> np.ndarray:
    return np.pad(rows.weights, [(0, -len(rows.numbers) % MOST_ROWS_AT_ONCE), (0, 0)])
