"""The controller's part of a kernel."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evocontrol.codegen.ir import Array, Code, Value


class Block(ABC):
    """Code that runs any candidate of one shape. A frozen dataclass: equal blocks share a compiled kernel.

    A candidate reaches it as `row`: `width` reals. If the block is `shared`, all lanes hold the same candidate
    and the row's elements are shared values, which may steer loops and index arrays; otherwise each lane has its
    own. `memory` is a wide array that lasts through the episode, and nothing else may.
    """

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    @abstractmethod
    def memory_size(self) -> int: ...

    @property
    @abstractmethod
    def work(self) -> int:
        """Roughly how many operations a step takes."""

    @property
    def shared(self) -> bool:
        return False

    @property
    def recorded_memory(self) -> int:
        """How much of the memory a recording keeps, after the signals."""
        return 0

    def start(
        self,
        code: Code,
        row: Array,
        memory: Array,
        fresh: Value,
        features: Sequence[Value],
        held: Sequence[Value],
    ) -> None:
        """Set the memory of the `fresh` lanes, and leave the others'. By default, to zeros."""
        with code.count(self.memory_size) as index:
            memory[index] = code.select(fresh, 0, memory[index])

    @abstractmethod
    def step(self, code: Code, row: Array, memory: Array, features: Sequence[Value]) -> list[Value]:
        """Update the memory, and return the commands before their limits."""


class Batch(NamedTuple):
    """Candidates, ready for a kernel."""

    block: Block
    rows: np.ndarray  # N × block.width, float64
    order: np.ndarray | None = None  # if the rows were sorted: the candidate that each row stands for

    @property
    def rows_by_candidate(self) -> np.ndarray:
        return self.rows if self.order is None else self.rows[np.argsort(self.order)]
