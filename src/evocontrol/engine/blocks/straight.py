"""A law as straight-line code, with its genes as data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from evocontrol.codegen.emit import emit, real
from evocontrol.codegen.ir import Array, Code, Value
from evocontrol.codegen.work import work
from evocontrol.engine.blocks.base import Block
from evocontrol.trace.graph import Graph

# More genes than this are loaded at each step. Held through an episode they only spill, and LLVM takes minutes over it.
_MOST_HELD = 100


@dataclass(frozen=True)
class Straight(Block):
    step_graph: Graph  # (features, memory, genes) -> commands, next memory
    start_graph: Graph  # (features, held inputs, handover, genes) -> memory

    @classmethod
    def without_genes(cls, step: Graph, start: Graph) -> Straight:
        """From a finished controller's graphs."""
        return cls(*(replace(graph, arguments=(*graph.arguments, 0)) for graph in (step, start)))

    @property
    def width(self) -> int:
        return self.step_graph.arguments[2]

    @property
    def memory_size(self) -> int:
        return self.step_graph.arguments[1]

    @property
    def work(self) -> int:
        return work(self.step_graph)

    def _genes(self, row: Array) -> list[Value]:
        return (row if self.width <= _MOST_HELD else Array(row.pointer, row.kind, row.wide)).first(self.width)

    def start(
        self,
        code: Code,
        row: Array,
        memory: Array,
        fresh: Value,
        features: Sequence[Value],
        held: Sequence[Value],
    ) -> None:
        values = emit(code, self.start_graph, features, held, [code.constant(0)], self._genes(row))
        for index, value in enumerate(values):
            memory[index] = code.select(fresh, real(value), memory[index])

    def step(self, code: Code, row: Array, memory: Array, features: Sequence[Value]) -> list[Value]:
        results = emit(code, self.step_graph, features, memory.first(self.memory_size), self._genes(row))
        inputs = len(results) - self.memory_size
        for index, value in enumerate(results[inputs:]):
            memory[index] = real(value)
        return [real(value) for value in results[:inputs]]
