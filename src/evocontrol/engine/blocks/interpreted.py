"""A long graph run as data, since the time to compile straight-line code grows faster than its length."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from evocontrol.codegen.emit import apply, read, real
from evocontrol.codegen.ir import Array, Code, Value
from evocontrol.codegen.products import MOST_ROWS_AT_ONCE, multiply
from evocontrol.codegen.sums import WeightedSums, live_operations
from evocontrol.engine.blocks.base import Batch, Block
from evocontrol.engine.blocks.straight import Straight
from evocontrol.trace.graph import Graph
from evocontrol.trace.operations import OPERATIONS
from evocontrol.trace.table import Table

_INSTRUCTION = 5  # an operation's number, the slot of its result, and up to three operands' slots
# A matrix times a vector, such as a network's layer. Its "operands" are the place of its data in the row, and its
# numbers of rows and columns. The data are the vector's slots, and then each row's weights and constant term.
_PRODUCT = "product"
_FEWEST_ENTRIES = 11  # of a product


@dataclass(frozen=True)
class Interpreted(Block):
    """Its row holds the constants, the instructions, the outputs' slots, and the products' data.

    The slots hold the features, the memory, the constants, and then the results.
    """

    names: tuple[str, ...]
    constants: int
    instructions: int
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
        return (15 if self.data else 4) * self.instructions + self.data  # after a product come activations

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

        def perform(name: str, operands: Array, result: Value) -> None:
            if name == _PRODUCT:
                place, rows, columns = (number.to("i64") for number in operands.first(3))
                slots = outputs.after(place + (self.inputs + self.memory_size))
                weights = slots.after(columns)
                return multiply(
                    lambda number, column: weights.after(number * (columns + 1))[column],
                    lambda column: values[slots[column].to("i64")],
                    values.after(result), rows, columns, has_bias=True,
                )  # fmt: skip
            table = dict(self.tables).get(name)
            given = [values[slot.to("i64")] for slot in operands.first(1 if table else OPERATIONS[name].arity)]
            values[result] = read(table, *given) if table else real(apply(code, name, *given))

        with code.count(self.instructions) as index:
            instruction = row.after(index * _INSTRUCTION + self.constants)
            cases = [partial(perform, name, instruction.after(2), instruction[1].to("i64")) for name in self.names]
            code.switch(instruction[0].to("i32"), cases)
        with code.count(self.memory_size) as index:
            memory[index] = values[outputs[index + self.inputs].to("i64")]
        return [values[outputs[n].to("i64")] for n in range(self.inputs)]


def pack_graph(step: Graph, starter: Straight, inputs: int) -> Batch:
    """`step` is (features, memory) -> commands, next memory."""
    live, arguments = live_operations(step, _FEWEST_ENTRIES), sum(step.arguments)
    read_by_any = {*step.outputs, *(operand for operation in live for operand in operation.operands)}
    constants = [number for number in range(arguments, step.first_operation) if number in read_by_any]
    slots = {number: slot for slot, number in enumerate([*range(arguments), *constants])}
    names = tuple(sorted({_PRODUCT if operation.rows else operation.name for operation in live}))
    program: list[int] = []
    data, free = [np.empty(0)], len(slots)
    for number, name, operands, rows in live:
        if number in slots:  # a row that came with an earlier one
            continue
        given = [slots[operand] for operand in operands]
        results, room = [number], 1
        if rows:
            matrix = _padded(rows)
            name, results, room = _PRODUCT, rows.numbers, len(matrix)
            place = sum(map(len, data))
            data.append(np.concatenate([given, matrix.ravel()]))
            given = [place, len(matrix), len(operands)]
        program += [names.index(name), free, *given, 0, 0, 0][:_INSTRUCTION]
        slots.update(zip(results, range(free, free + room), strict=False))
        free += room
    sizes = len(constants), len(program) // _INSTRUCTION, free, sum(map(len, data)), inputs
    block = Interpreted(names, *sizes, starter, tuple(step.tables_by_name.items()))
    numbers = [step.constants[number - arguments] for number in constants]
    return Batch(block, np.concatenate([numbers, program, [slots[output] for output in step.outputs], *data])[None])


def _padded(rows: WeightedSums) -> np.ndarray:
    return np.pad(rows.weights, [(0, -len(rows.numbers) % MOST_ROWS_AT_ONCE), (0, 0)])
