"""Metrics of a step response. They judge the setpoint's last change within their window.

The step's size is that change or, for a setpoint that does not change, its distance from the signal's start.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from evocontrol.errors import InputError, positive
from evocontrol.model.metrics import Ending, Outcome, Windowed
from evocontrol.model.schedules import Schedule
from evocontrol.model.snapshot import Snapshot

if TYPE_CHECKING:
    from evocontrol.model.problem import Problem

_PROOF = 0.05  # the share of its window that a response must stay in the band for, to count as settled


class _Move(NamedTuple):
    size: Any  # signed
    changed: Any  # whether the setpoint changed in this step
    memory: list[Any]


class _StepResponse(Windowed):
    """Its memory begins with the setpoint's: the move's origin, the last value, and whether it moved."""

    def _start_move(self, s: Snapshot) -> list[Any]:
        return [s.value(self.subject), s.target(self.subject), 1.0]

    def _move(self, s: Snapshot, memory: Sequence[Any], problem: Problem) -> _Move:
        origin, before, was_moving = memory[:3]
        target = s.target(self.subject)
        if not isinstance(problem.setpoints.get(self.subject), Schedule):
            return _Move(target - origin, 0.0, [origin, before, was_moving])
        changed = (target != before) * 1.0
        origin = np.where(changed > was_moving, before, origin)
        return _Move(target - origin, changed, [origin, target, changed])


class Overshoot(_StepResponse):
    """How far a signal goes past its setpoint, as a share of the step: 0.05 is 5%. Steps down count the same."""

    def start(self, s: Snapshot, problem: Problem) -> list[Any]:
        return [*self._start_move(s), 0.0]

    def update(self, s: Snapshot, memory: Sequence[Any], problem: Problem) -> list[Any]:
        move = self._move(s, memory, problem)
        past = (s.value(self.subject) - s.target(self.subject)) * np.where(move.size == 0, 0.0, 1 / move.size)
        peak = np.maximum(np.where(move.changed, 0.0, memory[3]), past)
        return [*move.memory, self.within(s, problem, peak, memory[3])]

    def value(self, memory: Sequence[Any], end: Ending, problem: Problem) -> Any:
        return memory[3]


class SettlingTime(_StepResponse):
    """The seconds until the error stays within `band` (a share of the step) or `floor` (in the signal's units).

    The clock starts when the window opens or the setpoint last changes. With a step of zero, as when a load is
    rejected, the band is a share of the largest error. A response that has not settled scores more than the
    window's length, the more the further off it is, and is reported as "not settled".
    """

    def __init__(self, name: str, band: float = 0.02, floor: float = 0.0, **window: float) -> None:
        super().__init__(name, **window)
        self.band = positive(band, "The band of SettlingTime", or_zero=True)
        self.floor = positive(floor, "The floor of SettlingTime", or_zero=True)
        if self.band >= 1 or not (self.band or self.floor):
            raise InputError(f"The band of SettlingTime is a share of the step, such as 0.02 for 2%, but is {band!r}.")

    def options(self) -> dict[str, float]:
        return {"band": self.band, **({"floor": self.floor} if self.floor else {}), **self.window}

    def ceiling(self, problem: Problem) -> float:
        return self.seconds(problem)

    def start(self, s: Snapshot, problem: Problem) -> list[Any]:
        opens = float(self.span(problem)[0])
        return [
            *self._start_move(s),
            abs(s.value(self.subject) - s.target(self.subject)),
            0.0,
            opens,
            opens,
            0.0,
            0.0,
        ]

    def update(self, s: Snapshot, memory: Sequence[Any], problem: Problem) -> list[Any]:
        move = self._move(s, memory, problem)
        before, largest, began, entered, outside_sum, _ = memory[3:]
        error = abs(s.value(self.subject) - s.target(self.subject))
        largest = np.maximum(largest, error)
        band = np.maximum(self.band * np.where(move.size == 0, largest, abs(move.size)), self.floor)
        # In steps, and between two samples, so that a search sees the time change smoothly.
        crossing = np.where(before > band, s.step + (before - band) / (before - error), entered)
        began = np.where(move.changed, s.step, began)
        entered = np.where(error > band, s.step + 1, np.maximum(crossing, began))
        outside_sum = outside_sum + np.maximum(error - band, 0.0) * (s.step + 1 - began)
        kept = zip((largest, began, entered, outside_sum, band), memory[4:], strict=True)
        return [*move.memory, error, *(self.within(s, problem, new, old) for new, old in kept)]

    def value(self, memory: Sequence[Any], end: Ending, problem: Problem) -> Any:
        began, entered, outside_sum, band = memory[5:]
        first, stop = self.span(problem)
        last = np.minimum(end.steps, stop)
        proof = np.where(end.outcome == int(Outcome.SUCCESS), 0.0, _PROOF * (stop - began))
        failed = np.logical_and(end.outcome >= int(Outcome.FAILURE), end.steps <= stop)
        settled = np.logical_and(last - entered > proof, np.logical_not(failed))
        bands_off = outside_sum / (np.maximum(band, 1e-30) * np.maximum(last - began, 1.0) ** 2)
        unsettled = (stop - first) * (1 + _PROOF + np.log1p(bands_off))
        return np.where(settled, entered - began, unsettled) * problem.dt
