"""The kernel's code for delayed copies of inputs, states and params.

A plant with a copy of something that moves within a control step is integrated through equal *cells* of that step. In
each, the copy is held at its value in the middle.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from evocontrol.codegen.ir import Code, Value, Variable
from evocontrol.engine.closed_loop import LoopDelay
from evocontrol.engine.delays import DeadTime, DelayLine

_JUST_BEFORE = 2e-5  # of a step: more than float32 can misplace a jump by


class Instant(NamedTuple):
    """A `share` of control step number `step`, within the `cell` of it that is being integrated."""

    step: Value
    tick: Value
    cell: Value
    share: Value


class Copy(ABC):
    """`value` is what the plant's equations see. `source` is a place among the inputs, the states or the params."""

    def __init__(self, dead_time: DeadTime, source: int, quantities: Callable[[], Sequence[Value]]) -> None:
        self.code, self._dead_time, self._source, self._quantities = dead_time.code, dead_time, source, quantities
        self.value = self.code.variable()

    @abstractmethod
    def before_start(self) -> Value: ...

    @abstractmethod
    def at(self, now: Instant) -> Value: ...

    def take_inputs(self, tick: Value, early: Sequence[Value], late: Sequence[Value]) -> None:  # noqa: B027
        """Before a step: what reaches the plant until a fractional delay has run out, and after."""

    def take_state(self, tick: Value, cell: Value, state: Sequence[Variable]) -> None:  # noqa: B027
        """After each cell."""

    def until(self, now: Instant) -> Value:
        """What has been in force up to an instant at which it may jump."""
        return self.at(now._replace(share=now.share - _JUST_BEFORE))

    def sampled(self, step: Value) -> Value:
        """What a sensor sees where this step begins."""
        return self.value.get()

    def marks(self) -> list[Value | float]:
        """The shares of a control step at which it may jump."""
        return [self._dead_time.fraction(self._quantities())] if self._dead_time.delay.fractional else []

    def _earlier(self, share: Value) -> tuple[Value, Value]:
        """How many steps back the source is taken, and at what share of that step."""
        whole, fraction = self._dead_time.split(self._quantities())
        wraps = self.code.select(share < fraction, 1.0, 0.0)
        return whole + wraps, share - fraction + wraps


class InputCopy(Copy):
    """Of the input as it reaches the plant, which changes within a step if its actuator's delay is `fractional`."""

    def __init__(
        self,
        line: DelayLine,
        source: int,
        quantities: Callable[[], Sequence[Value]],
        held: Callable[[], Value],
        actuator: DeadTime | None,
    ) -> None:
        super().__init__(line, source, quantities)
        self._held, self._late = held, line
        self._actuator = actuator if actuator and actuator.delay.fractional else None
        self._early = DelayLine(self.code, line.delay, line.dt) if self._actuator else line

    def before_start(self) -> Value:
        return self._held()

    def take_inputs(self, tick: Value, early: Sequence[Value], late: Sequence[Value]) -> None:
        self._late.write(tick, late[self._source])
        if self._actuator:
            self._early.write(tick, early[self._source])

    def marks(self) -> list[Value | float]:
        if not self._actuator:
            return super().marks()
        total = self._actuator.fraction(self._quantities()) + self._dead_time.fraction(self._quantities())
        return [
            *super().marks(),
            total % 1 if isinstance(total, float) else total - self.code.intrinsic("floor", total),
        ]

    def at(self, now: Instant) -> Value:
        back, share = self._earlier(now.share)
        given = now.tick, back, now.step.to(self.code.real), self._held()
        late = self._late.read(*given)
        if not self._actuator:
            return late
        return self.code.select(share < self._actuator.fraction(self._quantities()), self._early.read(*given), late)


class ParamCopy(Copy):
    """It needs no line, as a schedule can be asked for any step and time."""

    def __init__(
        self,
        dead_time: DeadTime,
        source: int,
        quantities: Callable[[], Sequence[Value]],
        schedule: Callable[[Value, Value], Value],
    ) -> None:
        super().__init__(dead_time, source, quantities)
        self._schedule = schedule

    def _ago(self, step: Value, share: Value) -> Value:
        back, share = self._earlier(share)
        then = step - back.to("i32")
        return self._schedule(then, (then.to(self.code.real) + share) * self._dead_time.dt)

    def before_start(self) -> Value:
        return self.sampled(self.code.constant(0, "i32"))

    def at(self, now: Instant) -> Value:
        return self._ago(now.step, now.share)

    def sampled(self, step: Value) -> Value:
        return self._ago(step, self.code.constant(0))


class StateCopy(Copy):
    """Its line holds the state at the end of each cell, and is read along straight lines between those."""

    def __init__(
        self,
        code: Code,
        delay: LoopDelay,
        dt: float,
        cells: int,
        source: int,
        quantities: Callable[[], Sequence[Value]],
        start: Callable[[], Value],
    ) -> None:
        self._line = DelayLine(code, delay._replace(capacity=delay.capacity * cells), dt)
        super().__init__(self._line, source, quantities)
        self._cells, self._start = cells, start

    def before_start(self) -> Value:
        return self._start()

    def marks(self) -> list[Value | float]:
        return []

    def take_state(self, tick: Value, cell: Value, state: Sequence[Variable]) -> None:
        self._line.write(tick * self._cells + cell, state[self._source].get())

    def until(self, now: Instant) -> Value:
        return self.at(now)

    def at(self, now: Instant) -> Value:
        code, cells, (whole, fraction) = self.code, self._cells, self._line.split(self._quantities())
        done = now.cell.to(code.real)
        # In cells before the latest entry. A delay of less than a cell goes on along the line of the last two.
        lag = (fraction - now.share) * cells + done
        back = whole * cells + code.intrinsic("floor", lag)
        back = code.select(back > 0, back, 0)
        latest, age = now.tick * cells + now.cell - 1, now.step.to(code.real) * cells + (done - 1)
        newer, older = (self._line.read(latest, back + n, age, self._start()) for n in (0, 1))
        return code.fma(lag - (back - whole * cells), older - newer, newer)
