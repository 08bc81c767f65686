"""Any block, with the commands of a fixed controller added to its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from evocontrol.codegen.ir import Array, Code, Value
from evocontrol.engine.blocks.base import Block
from evocontrol.engine.blocks.straight import Straight


@dataclass(frozen=True)
class Summed(Block):
    """The base has no genes. Its features and memory come after the other's."""

    addition: Block
    base: Straight

    @property
    def width(self) -> int:
        return self.addition.width

    @property
    def memory_size(self) -> int:
        return self.addition.memory_size + self.base.memory_size

    @property
    def work(self) -> int:
        return self.addition.work + self.base.work

    @property
    def shared(self) -> bool:
        return self.addition.shared

    def start(
        self, code: Code, row: Array, memory: Array, fresh: Value, features: Sequence[Value], held: Sequence[Value]
    ) -> None:
        own = len(features) - self.base.step_graph.arguments[0]
        self.addition.start(code, row, memory, fresh, features[:own], [code.constant(0)] * len(held))
        self.base.start(code, row, memory.after(self.addition.memory_size), fresh, features[own:], held)

    def step(self, code: Code, row: Array, memory: Array, features: Sequence[Value]) -> list[Value]:
        own = len(features) - self.base.step_graph.arguments[0]
        added = self.addition.step(code, row, memory, features[:own])
        kept = self.base.step(code, row, memory.after(self.addition.memory_size), features[own:])
        return [first + second for first, second in zip(added, kept, strict=True)]
