"""Controllers stepped one call at a time, many side by side, on features that the caller supplies."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from evocontrol.codegen.ir import Array, Code
from evocontrol.codegen.jit import Compiled, address_of, host
from evocontrol.engine.blocks.base import Batch, Block
from evocontrol.model.interface import Interface


@lru_cache(maxsize=32)
def _compiled(block: Block, features: int, inputs: int, lanes: int) -> Compiled:
    """A function over groups of lanes. Each group has a row, and its features, held inputs and memory."""
    code = Code("double", lanes)
    groups, per_row, starting = Array(code.parameter("ptr"), "i64").first(3)
    rows = Array(code.parameter("ptr"), "double", wide=not block.shared)
    signals, memories, commands = (Array(code.parameter("ptr"), "double", wide=True) for _ in range(3))
    with code.count(groups) as group:
        row, memory = rows.after(group // per_row * block.width), memories.after(group * block.memory_size)
        seen = signals.after(group * features).first(features)
        output = commands.after(group * inputs)
        with code.when(starting.differs(0)):
            block.start(code, row, memory, code.constant(1, "i1").widen(), seen, output.first(inputs))
        with code.when(starting.equals(0)):
            for index, command in enumerate(block.step(code, row, memory, seen)):
                output[index] = command
    return Compiled(code, pointers=5)


class Controllers:
    """N candidates, each with `copies` memories of its own, in float64.

    Signals are N × copies × size arrays, or anything that broadcasts to that. Commands come before their limits.
    """

    def __init__(self, batch: Batch, interface: Interface, copies: int = 1) -> None:
        self.block, self.interface = batch.block, interface
        self.shape = len(batch.rows), copies
        rows = batch.rows_by_candidate
        self._lanes = lanes = 1 if batch.block.shared and copies == 1 else host().register_bits // 64
        # Lanes that share a row must not straddle two candidates, so each candidate's copies are padded.
        self._runs = self.shape if self.block.shared else (1, self.shape[0] * copies)
        self._per_run = -(-self._runs[1] // lanes)
        self._rows = np.ascontiguousarray(rows, float) if self.block.shared else self._laid_out(rows[:, None, :])
        self._kernel = _compiled(self.block, len(interface.features), len(interface.inputs), lanes)
        self._held = self._laid_out(np.array([entry.start for entry in interface.inputs]))
        self._memory = self._laid_out(np.zeros(self.block.memory_size))

    def _laid_out(self, values: np.ndarray) -> np.ndarray:
        """As groups × size × lanes."""
        (runs, length), size = self._runs, values.shape[-1]
        padded = np.zeros((runs, self._per_run * self._lanes, size))
        padded[:, :length] = np.broadcast_to(values, (*self.shape, size)).reshape(runs, length, size)
        return np.ascontiguousarray(padded.reshape(runs * self._per_run, self._lanes, size).swapaxes(1, 2))

    def _gathered(self, groups: np.ndarray) -> np.ndarray:
        (runs, length), size = self._runs, groups.shape[1]
        padded = groups.swapaxes(1, 2).reshape(runs, self._per_run * self._lanes, size)
        return padded[:, :length].reshape(*self.shape, size).copy()

    @property
    def memory(self) -> np.ndarray:
        """A copy of the memories. Assign to it to set them."""
        return self._gathered(self._memory)

    @memory.setter
    def memory(self, values: np.ndarray) -> None:
        self._memory = self._laid_out(np.asarray(values, float))

    def start(self, features: np.ndarray) -> None:
        """Set every memory as at the start of an episode whose first features are these."""
        self._call(features, starting=True)

    def step(self, features: np.ndarray) -> np.ndarray:
        return self._gathered(self._call(features, starting=False))

    def _call(self, features: np.ndarray, starting: bool) -> np.ndarray:
        signals, commands = self._laid_out(np.asarray(features, float)), self._held.copy()
        job = np.array([len(signals), self._per_run if self.block.shared else 1, starting], np.int64)
        self._kernel(*map(address_of, (job, self._rows, signals, self._memory, commands)))
        return commands
