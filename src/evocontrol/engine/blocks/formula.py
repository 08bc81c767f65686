"""Formulas of any form in one kernel: an interpreter whose lanes are the episodes of one candidate.

The latest result stays in registers. An instruction combines it with a constant or with a slot of an array, so
only operators take an instruction, and a chain of them never waits for memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from evocontrol.codegen.emit import emit, real
from evocontrol.codegen.ir import Array, Code, Value
from evocontrol.controllers.formula import Formulas
from evocontrol.controllers.formula.expression import OPERATORS, bounded
from evocontrol.controllers.formula.trees import (
    ARITY,
    CODES,
    CONSTANT,
    NAMES,
    SPOW,
    VARIABLE,
    Trees,
    roots,
    subtree_ends,
)
from evocontrol.engine.blocks.base import Batch, Block
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

# An instruction is its case, the slot that starts a new chain (or -1), and its other operand.
_INSTRUCTION = 3
_SWAPPED = 1  # the flag of a case in which the latest result is the second operand
_IMMEDIATE = 2  # and of one whose other operand is a constant


@cache
def _graph(name: str) -> Graph:
    if name == "memory":
        return trace(lambda values: [bounded(values[0])], 1)
    return trace(lambda operands: [OPERATORS[name].function(*operands)], OPERATORS[name].arity)


@cache
def _cases(operators: tuple[str, ...]) -> list[tuple[str, int]]:
    flags = {name: range(4) if ARITY[CODES[name]] == 2 else [_IMMEDIATE * (name == "spow")] for name in operators}
    return [("variable", 0), ("constant", _IMMEDIATE), *((name, flag) for name in operators for flag in flags[name])]


@dataclass(frozen=True)
class Interpreter(Block):
    """A row holds the number of instructions, the slot of each tree's result, and the instructions.

    The slots are the variables, one that is never read, and one for each instruction.
    """

    sources: tuple[int, ...]  # positions among the features
    inputs: int
    memories: int
    operators: tuple[str, ...]
    length: int

    @property
    def width(self) -> int:
        return 1 + self.inputs + self.memories + _INSTRUCTION * self.length

    @property
    def memory_size(self) -> int:
        return self.memories

    @property
    def work(self) -> int:
        return 4 * self.length

    @property
    def shared(self) -> bool:
        return True

    def step(self, code: Code, row: Array, memory: Array, features: Sequence[Value]) -> list[Value]:
        variables = [*(features[source] for source in self.sources), *memory.first(self.memories)]
        slots, latest = code.array(len(variables) + 1 + self.length), code.variable()
        for index, value in enumerate(variables):
            slots[index] = value
        latest.set(0)

        def perform(name: str, flags: int, argument: Value) -> None:
            other = argument if flags & _IMMEDIATE else slots[argument.to("i64")]
            if name == "constant":
                latest.set(other)
            elif name != "variable":
                operands = [other, latest.get()] if flags & _SWAPPED else [latest.get(), other]
                latest.set(real(emit(code, _graph(name), operands[: OPERATORS[name].arity])[0]))

        trees, instructions = self.inputs + self.memories, row[0].to("i64")
        with code.count(instructions) as number:
            case, first, argument = row.after(number * _INSTRUCTION + (1 + trees)).first(_INSTRUCTION)
            with code.when(first >= 0):
                slots[number + len(variables)] = latest.get()
                latest.set(slots[first.to("i64")])
            code.switch(case.to("i32"), [partial(perform, *entry, argument) for entry in _cases(self.operators)])
        # Nodes run from last to first, so the first tree's result is the latest.
        results = [latest.get(), *(slots[row[1 + tree].to("i64")] for tree in range(1, trees))]
        for index, value in enumerate(results[self.inputs :]):
            memory[index] = real(emit(code, _graph("memory"), [value])[0])
        return results[: self.inputs]


def pack_formulas(form: Formulas, candidates: np.ndarray) -> Batch:
    grammar = form.grammar
    sources = tuple(form.interface.features.index(name) for name in grammar.features)
    block = Interpreter(sources, grammar.inputs, len(grammar.memory), grammar.operators, grammar.length)
    trees = Trees.of(candidates, grammar.length)
    grammar.check(trees)  # the kernel indexes memory with these numbers, and they may come from a checkpoint
    return Batch(block, _programs(trees, block))


def _programs(trees: Trees, block: Interpreter) -> np.ndarray:
    count, length = trees.codes.shape
    ends, codes, values = subtree_ends(trees.codes), trees.codes.ravel(), trees.values.ravel()
    starts = roots(ends, length * np.arange(count), block.inputs + block.memories)
    computed = codes > VARIABLE
    at = np.flatnonzero(computed)
    binary = ARITY[codes[at]] == 2
    left = at + 1
    right = np.where(binary, ends[left], left)
    # A leaf takes an instruction only if it is a whole tree, or a constant with nothing else to start a chain.
    computed[starts] = True
    computed[left[(codes[left] == CONSTANT) & (codes[right] == CONSTANT)]] = True
    numbers = computed.reshape(count, length)[:, ::-1].cumsum(axis=1)[:, ::-1].ravel()  # counted from 1
    slots = numbers + (len(block.sources) + block.memories)

    swapped = ~computed[left] & (computed[right] | (codes[left] == CONSTANT))
    own, other = np.where(swapped, right, left), np.where(swapped, left, right)
    immediate = np.where(binary, codes[other] == CONSTANT, codes[at] == SPOW)
    cases = np.zeros((len(NAMES), 4))
    for number, (name, flags) in enumerate(_cases(block.operators)):
        cases[CODES[name], flags] = number

    rows = np.zeros((count, block.width))
    rows[:, 0], rows[:, 1 : 1 + starts.shape[1]] = numbers[::length], slots[starts]

    def write(nodes: np.ndarray, *fields: np.ndarray) -> None:
        places = nodes // length * block.width + (1 + starts.shape[1]) + (numbers[nodes] - 1) * _INSTRUCTION
        for offset, field in enumerate(fields):
            rows.ravel()[places + offset] = field

    write(
        at,
        cases[codes[at], _SWAPPED * swapped + _IMMEDIATE * immediate],
        np.where(computed[own], -1, values[own]),
        np.where(binary, np.where(computed[other], slots[other], values[other]), values[at]),
    )
    leaves = np.flatnonzero(computed & (codes <= VARIABLE))
    constant = codes[leaves] == CONSTANT
    write(leaves, cases[codes[leaves], _IMMEDIATE * constant], np.where(constant, 0, values[leaves]), values[leaves])
    return rows
