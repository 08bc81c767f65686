"""All that controllers do between two steps of a simulator, for many episodes in one compiled call."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from evocontrol.codegen.emit import emit, real
from evocontrol.codegen.ir import Array, Code
from evocontrol.codegen.jit import Compiled, address_of
from evocontrol.engine.blocks.base import Block
from evocontrol.model.interface import Interface
from evocontrol.trace.graph import Graph

IDLE, STARTING, RUNNING = range(3)
# For each feature: its first and last values, and the sums of its distance from the first, of that squared, and of
# its change squared.
_ACCUMULATORS = 5


class SlotProgram(NamedTuple):
    block: Block
    interface: Interface
    finish: Graph  # (commands) -> what the plant gets


@lru_cache(maxsize=32)
def _compiled(program: SlotProgram) -> Compiled:
    (block, interface, finish), code = program, Code("double", lanes=1)
    readings, width, outputs = len(interface.readings), len(interface.features), len(finish.outputs)
    count, phases, steps = (Array(code.parameter("ptr"), "i64") for _ in range(3))
    rows = Array(code.parameter("ptr"), "double", wide=not block.shared)
    signals, memories, accumulators, commands, checks = (
        Array(code.parameter("ptr"), "double", wide=True) for _ in range(5)
    )
    seen, slots = code.array(width), count[0]
    checks[slots] = 0
    with code.count(slots) as slot, code.when(phases[slot].differs(IDLE)):
        row, memory = rows.after(slot * block.width), memories.after(slot * block.memory_size)
        given = signals.after(slot * (readings + len(interface.setpoints))).first(readings + len(interface.setpoints))
        features = [real(value) for value in emit(code, interface.featurize, given[:readings], given[readings:])]
        with code.when(phases[slot].equals(STARTING)):
            held = [code.constant(entry.start).widen() for entry in interface.inputs]
            block.start(code, row, memory, code.constant(1, "i1").widen(), features, held)
        for position, feature in enumerate(features):
            seen[position] = feature
        # x - x is 0, unless x is not finite.
        checks[slot] = 0
        with code.count(width) as index:
            accumulator, value = accumulators.after((slot * width + index) * _ACCUMULATORS), seen[index]
            with code.when(steps[slot].equals(0)):
                accumulator[0] = accumulator[1] = value
            distance, change = value - accumulator[0], value - accumulator[1]
            accumulator[1], accumulator[2] = value, accumulator[2] + distance
            accumulator[3], accumulator[4] = accumulator[3] + distance * distance, accumulator[4] + change * change
            checks[slot] = checks[slot] + (value - value)
        for position, value in enumerate(map(real, emit(code, finish, block.step(code, row, memory, features)))):
            commands[slot * outputs + position] = value
            checks[slot] = checks[slot] + (value - value)
        checks[slots] = checks[slots] + checks[slot]
        phases[slot], steps[slot] = RUNNING, steps[slot] + 1
    return Compiled(code, pointers=9)


class Slots:
    """One episode for each row. Write the `signals` of those whose phase is not IDLE, `advance`, and read `commands`.

    An episode's entry in `faults` is NaN if a signal or command was not finite, and so is the last entry if any is.
    """

    def __init__(self, program: SlotProgram, rows: np.ndarray) -> None:
        count, interface, kernel = len(rows), program.interface, _compiled(program)
        if rows.shape[1] != program.block.width:
            raise ValueError(f"expected rows of {program.block.width} numbers, got {rows.shape[1]}")
        self.phases, self.steps = np.full(count, STARTING, np.int64), np.zeros(count, np.int64)
        self.signals = np.zeros((count, len(interface.readings) + len(interface.setpoints)))
        self.commands, self.faults = np.zeros((count, len(program.finish.outputs))), np.zeros(count + 1)
        self._accumulators = np.zeros((count, len(interface.features), _ACCUMULATORS))
        self._arrays = (
            np.array([count], np.int64), self.phases, self.steps, np.ascontiguousarray(rows, float), self.signals,
            np.zeros((count, program.block.memory_size)), self._accumulators, self.commands, self.faults,
        )  # fmt: skip
        self._kernel, self._scratch = kernel, kernel.new_scratch()
        self.advance = kernel.bound(*map(address_of, self._arrays), scratch=self._scratch)

    def fault(self, slot: int) -> str:
        what = "The controller's command" if np.isfinite(self.signals[slot]).all() else "A reading"
        return f"{what} was not finite."

    def moments(self) -> np.ndarray:
        """Episodes × features × (mean, standard deviation, root mean square of the change in a step)."""
        first, _, *sums = np.moveaxis(self._accumulators, -1, 0)
        with np.errstate(all="ignore"):
            distance, square, change = (total / self.steps[:, None] for total in sums)
            return np.stack([first + distance, np.sqrt(np.maximum(square - distance**2, 0)), np.sqrt(change)], axis=-1)
