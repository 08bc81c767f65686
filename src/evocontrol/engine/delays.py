"""Dead time as a ring of past values, whose cost does not depend on its length."""

from __future__ import annotations

import math
from collections.abc import Sequence

from evocontrol.codegen.ir import Code, Value
from evocontrol.engine.closed_loop import LoopDelay


class DeadTime:
    """The length of a delay in each lane."""

    def __init__(self, code: Code, delay: LoopDelay, dt: float) -> None:
        self.code, self.delay, self.dt = code, delay, dt

    def split(self, quantities: Sequence[Value]) -> tuple[Value, Value]:
        """The delay as whole steps and the fraction of one more."""
        code, delay = self.code, self.delay
        if delay.column is None:
            return code.constant(math.floor(delay.steps)), code.constant(delay.steps % 1)
        steps = quantities[delay.column] * (1 / self.dt)
        if not delay.fractional:
            return code.intrinsic("floor", steps + 0.5), code.constant(0)
        whole = code.intrinsic("floor", steps * (1 + 3e-7))  # so that 2.9999999 steps are 3
        return whole, code.select(steps > whole, steps - whole, 0)

    def fraction(self, quantities: Sequence[Value]) -> Value | float:
        return self.delay.steps % 1 if self.delay.column is None else self.split(quantities)[1]


class DelayLine(DeadTime):
    """All lanes write at the same `tick`, however old their episodes are, so a write is one store."""

    def __init__(self, code: Code, delay: LoopDelay, dt: float) -> None:
        super().__init__(code, delay, dt)
        self._ring = code.array(delay.capacity)

    def write(self, tick: Value, value: Value) -> None:
        self._ring[tick & (self.delay.capacity - 1)] = value

    def read(self, tick: Value, back: Value, step: Value, before_start: Value) -> Value:
        """What was written `back` ticks ago; `before_start` in lanes whose episode has not lasted that long."""
        past = self._ring.gather((tick - back.to("i32")) & (self.delay.capacity - 1))
        return self.code.select(step < back, before_start, past)
