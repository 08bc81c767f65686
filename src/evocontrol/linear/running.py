"""Laws stepped by their own compiled code, on readings that are made up."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from evocontrol.codegen.emit import emit_reals
from evocontrol.codegen.ir import Array, Code, Value
from evocontrol.codegen.jit import Compiled, address_of, host
from evocontrol.engine.blocks.base import Block
from evocontrol.linear.law import Laws
from evocontrol.model.interface import Interface

_STEP = 1e-6  # of central differences, as a share of a signal's size


class SteppedLaws:
    """Each law on each scenario. *Loop* number n is law n // S on scenario n % S.

    What a law is *given* is its readings and then its memory, and its *results* are its commands and then its next
    memory. Both are arrays of loops × copies × size.
    """

    def __init__(self, laws: Laws, setpoints: np.ndarray, reading_sizes: np.ndarray) -> None:
        block, rows, order = laws.batch
        self.block, self.interface, self.reading_sizes = block, laws.interface, reading_sizes
        self.readings, self.inputs, self.memory_size = len(reading_sizes), len(laws.interface.inputs), block.memory_size
        self._rows = np.ascontiguousarray(rows if order is None else rows[np.argsort(order)], float)
        self._setpoints = np.ascontiguousarray(setpoints, float)
        self._sizes = np.concatenate([np.minimum(reading_sizes, 1.0), np.ones(self.memory_size)])

    def call(
        self, kernel: Compiled, loops: np.ndarray, steps: np.ndarray, values: np.ndarray, *more: np.ndarray
    ) -> None:
        """A kernel that is built on `each_group`, which changes the loops × copies × size of `values` in place."""
        job = np.array([len(loops) * values.shape[1], values.shape[1], len(self._setpoints)], np.int64)
        numbers = np.column_stack([loops, steps]).astype(np.int64, copy=False)
        kernel(*map(address_of, (job, numbers, self._rows, self._setpoints, values, *more)))

    def law_of(self, loops: np.ndarray) -> np.ndarray:
        return loops // len(self._setpoints)

    def first_memory(self, loops: np.ndarray, readings: np.ndarray) -> np.ndarray:
        given = np.hstack([readings, np.zeros((len(loops), self.memory_size))])[:, None]
        return self.run(loops, given, np.zeros(len(loops), int))[:, 0, self.inputs :]

    def run(self, loops: np.ndarray, given: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The mean commands over each loop's number of steps at the same readings, and the memory after them."""
        values = np.concatenate([np.zeros((*given.shape[:2], self.inputs)), given], axis=2)
        self.call(_stepping(self.block, self.interface), loops, steps, values)
        return np.delete(values, np.s_[self.inputs : self.inputs + self.readings], axis=2)

    def nudges(self, given: np.ndarray) -> np.ndarray:
        return np.asarray(_STEP * (np.abs(given) + self._sizes))

    def jacobians(self, loops: np.ndarray, given: np.ndarray, reached: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Of `run`, for each copy. Only the memory that the readings have `reached` is nudged: a counter is not.

        They are central differences, so that a jump at the point, as of a relay, counts as a very high gain.
        """
        count, copies, size = given.shape
        nudged = np.hstack([np.ones((count, self.readings), bool), reached])
        columns, nudges = np.flatnonzero(nudged.any(axis=0)), self.nudges(given)
        moves = np.eye(size)[columns] * (nudges * nudged[:, None])[:, :, None]
        tried = given[:, :, None] + np.concatenate([moves, -moves], axis=2)
        results = self.run(loops, tried.reshape(count, -1, size), steps).reshape(count, copies, 2, len(columns), -1)
        jacobians = np.zeros((count, copies, results.shape[-1], size))
        with np.errstate(all="ignore"):
            jacobians[..., columns] = (results[:, :, 0] - results[:, :, 1]).mT / (2 * nudges[:, :, None, columns])
        return jacobians


class Group(NamedTuple):
    """Some consecutive copies, one in each lane. Lanes that are left over repeat the last."""

    row: Array
    steps: Value
    values: Array
    features: Callable[[list[Value]], list[Value]]  # of readings
    copy_in: Callable[[Value], Value]  # the number of the copy in a lane


def new_code() -> Code:
    return Code("double", host().register_bits // 64)


@contextmanager
def each_group(code: Code, block: Block, interface: Interface, size: int) -> Iterator[Group]:
    """The frame of a kernel for `Running.call`. Its body changes the group's `size` values."""
    total, copies, scenarios = Array(code.parameter("ptr"), "i64").first(3)
    numbers = Array(code.parameter("ptr"), "i64")
    rows, setpoints, table = (Array(code.parameter("ptr"), "double") for _ in range(3))
    count = len(interface.setpoints)
    values, wide_setpoints, wide_row = (
        code.array(length) for length in (size, count, block.width * (not block.shared))
    )
    first, end = (code.variable("i64", wide=False) for _ in range(2))

    def loop_and_steps(copy: Value) -> list[Value]:
        return numbers.after(copy // copies * 2).first(2)

    def copy_in(lane: Value) -> Value:
        return code.intrinsic("smin", first.get() + lane, end.get() - 1)

    def into_lane(lane: Value, wide: Array, source: Array, length: int) -> None:
        with code.count(length) as index:
            wide.lane(index)[lane] = source[index]

    def features(readings: list[Value]) -> list[Value]:
        return emit_reals(code, interface.featurize, readings, wide_setpoints.first(count))

    with code.loop() as finish_if:
        first.set(end.get())
        finish_if(first.get() >= total)
        loop, steps = loop_and_steps(first.get())
        # Lanes take their steps together, and some blocks run only one law at a time.
        with code.loop() as leave_if:
            end.set(end.get() + 1)
            leave_if(end.get().equals(total) | (end.get() - first.get()).equals(code.lanes))
            next_loop, next_steps = loop_and_steps(end.get())
            leave_if(next_steps.differs(steps))
            if block.shared:
                leave_if((next_loop // scenarios).differs(loop // scenarios))
        with code.count(code.lanes) as lane:
            own = loop_and_steps(copy_in(lane))[0]
            into_lane(lane, values, table.after(copy_in(lane) * size), size)
            into_lane(lane, wide_setpoints, setpoints.after(own % scenarios * count), count)
            into_lane(lane, wide_row, rows.after(own // scenarios * block.width), block.width * (not block.shared))
        row = rows.after(loop // scenarios * block.width) if block.shared else wide_row
        yield Group(row, steps, values, features, copy_in)
        with code.count(end.get() - first.get()) as lane, code.count(size) as index:
            table[copy_in(lane) * size + index] = values.lane(index)[lane]


@lru_cache(maxsize=32)
def _stepping(block: Block, interface: Interface) -> Compiled:
    """On the commands, the readings and the memory. With 0 steps, it starts the memory."""
    code, inputs, readings = new_code(), len(interface.inputs), len(interface.readings)
    with each_group(code, block, interface, inputs + readings + block.memory_size) as (row, steps, values, features, _):
        seen, memory = features(values.after(inputs).first(readings)), values.after(inputs + readings)
        with code.when(steps.equals(0)):
            held = [code.constant(entry.start).widen() for entry in interface.inputs]
            block.start(code, row, memory, code.constant(1, "i1").widen(), seen, held)
        with code.count(steps):
            for index, command in enumerate(block.step(code, row, memory, seen)):
                values[index] += command / steps.to("double")
    return Compiled(code, pointers=5)
