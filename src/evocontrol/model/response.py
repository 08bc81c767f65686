"""Metrics of a step response. They judge the setpoint's last move within their window.

A move is a jump or a ramp. For a setpoint that never moves, it is its distance from the signal's start.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from evocontrol.errors import InputError, positive
from evocontrol.model.metrics import WHOLE, Ending, Outcome, Windowed
from evocontrol.model.schedules import FunctionOfTime, Profile, Schedule
from evocontrol.model.snapshot import Snapshot
from evocontrol.trace.piecewise import reached
from evocontrol.trace.table import Table

if TYPE_CHECKING:
    from evocontrol.model.problem import Problem

_PROOF = 0.05  # the share of its window that a response must stay in the band for, to count as settled
_CREST = 0.01  # the share of the band by which an oscillation may top its samples, if these are a step apart
_CREEP = 0.05  # a setpoint that drifts by less than this share of its last move has not made a new one
_MINOR = 0.2  # a move under this share of an earlier one is judged as well as that one, and not in its place


class _Move(NamedTuple):
    """What a step response remembers of its setpoint."""

    origin: Any
    end: Any
    jump: Any  # the part of the move that came at once
    ramping: Any  # 1 for as long as a ramp may carry the move further
    last: Any  # the setpoint at the last snapshot
    earlier_result: Any  # what the metric had found on the last move that was not minor,
    earlier_size: Any  # and that move's size

    @property
    def size(self) -> Any:
        return self.end - self.origin

    @property
    def is_minor(self) -> Any:
        return abs(self.size) < _MINOR * self.earlier_size


_MOVE = len(_Move._fields)


class _Change(NamedTuple):
    move: _Move
    is_new: Any  # whether a new move has begun in this interval
    ramps_on: Any  # whether the move is mostly a ramp, and the setpoint is still on it


class _StepResponse(Windowed):
    """Its memory begins with a `_Move`."""

    def _first_move(self, s: Snapshot) -> _Move:
        value, target = s.value(self.subject), s.target(self.subject)
        return _Move(value, target, target - value, 1.0, target, 0.0, 0.0)

    def _follow(self, s: Snapshot, move: _Move, result: Any, problem: Problem) -> _Change:
        """The move after this interval. `result` is what the metric has found on it so far."""
        if not isinstance(problem.setpoints.get(self.subject), Schedule):
            return _Change(move, 0.0, 0.0)
        opening, target = s.interval.first.target(self.subject), s.target(self.subject)
        jump, ramp = opening - move.last, target - opening
        # Setpoints jump only where a step begins. The threshold is for rounding on a ramp.
        jumps = np.logical_and(s.interval.begin == 0, abs(jump) > 1e-6 * abs(move.size) + 0.01 * abs(ramp))
        origin, end = np.where(jumps, move.last, move.origin), np.where(jumps, opening, move.end)
        keeps_going = np.logical_or(ramp * (end - origin) > 0, np.logical_and(ramp != 0, end == origin))
        extends = np.logical_and(np.logical_or(jumps, move.ramping), keeps_going)
        drifted = np.logical_and(ramp != 0, abs(target - end) > _CREEP * abs(end - origin))
        turns = np.logical_and(drifted, np.logical_not(extends))
        is_new, on_ramp = np.logical_or(jumps, turns), np.logical_or(extends, turns)
        retires = self.within(s, problem, np.logical_and(is_new, np.logical_not(move.is_minor)), 0.0)
        after = _Move(
            np.where(turns, end, origin),
            np.where(on_ramp, target, end),
            np.where(turns, 0.0, np.where(jumps, jump, move.jump)),
            np.where(s.interval.length > 0, on_ramp, np.logical_or(jumps, move.ramping)),
            target,
            np.where(retires, result, move.earlier_result),
            np.where(retires, abs(move.size), move.earlier_size),
        )
        # What the setpoint does after the window is no part of the result.
        origin, end = (self.until_closed(s, problem, after[n], move[n]) for n in range(2))
        after = after._replace(origin=origin, end=end)
        return _Change(after, is_new, np.logical_and(on_ramp, abs(after.size) > 2 * abs(after.jump)))


class Overshoot(_StepResponse):
    """How far a signal goes past its setpoint, as a share of the step: 0.05 is 5%. Steps down count the same."""

    def start(self, s: Snapshot, problem: Problem) -> list[Any]:
        return [*self._first_move(s), 0.0]

    def update(self, s: Snapshot, memory: Sequence[Any], problem: Problem) -> list[Any]:
        before, furthest = _Move(*memory[:_MOVE]), memory[_MOVE]
        move, is_new, _ = self._follow(s, before, furthest, problem)
        # A window or a ramp may begin while the signal is on its way back.
        begins_late = self.opens(problem) or isinstance(problem.setpoints.get(self.subject), Profile | FunctionOfTime)
        ends = [s, s.interval.first] if begins_late and s.interval.can_jump else [s]
        past = reduce(np.maximum, [(e.value(self.subject) - e.target(self.subject)) * np.sign(move.size) for e in ends])
        return [*move, self.within(s, problem, np.maximum(np.where(is_new, 0.0, furthest), past), furthest)]

    def value(self, memory: Sequence[Any], end: Ending, problem: Problem) -> Any:
        move = _Move(*memory[:_MOVE])
        share = memory[_MOVE] / np.where(move.size == 0, 1.0, abs(move.size))
        return np.where(move.is_minor, np.maximum(share, move.earlier_result / move.earlier_size), share)


class SettlingTime(_StepResponse):
    """The seconds until the error stays within `band` (a share of the step) or `floor` (in the signal's units).

    The clock starts when the window opens or the setpoint's last move ends. With a step of zero, as when a load is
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
        opens, error = float(self.opens(problem)), abs(s.value(self.subject) - s.target(self.subject))
        return [*self._first_move(s), error, 0.0, opens, opens, 0.0, 0.0]

    def update(self, s: Snapshot, memory: Sequence[Any], problem: Problem) -> list[Any]:
        """Times are in steps."""
        before, largest, began, entered, outside_sum, _ = memory[_MOVE:]
        move, is_new, ramps_on = self._follow(s, _Move(*memory[:_MOVE]), entered - began, problem)
        then, now, length = s.step + s.interval.begin, s.step + s.interval.end, s.interval.length
        error = abs(s.value(self.subject) - s.target(self.subject))
        largest = np.maximum(largest, error)
        band = np.maximum(self.band * np.where(move.size == 0, largest, abs(move.size)), self.floor)
        # Between two snapshots, so that a search sees the time change smoothly.
        crossing = np.where(before > band, then + length * (before - band) / (before - error), entered)
        began = np.where(ramps_on, self._ramp_end(then, now, problem), np.where(is_new, then, began))
        is_outside = error > band
        if s.interval.can_jump:  # a crest just inside the band may leave it between two snapshots
            is_outside = error > np.where(error > before, band * (1 - _CREST * length * length), band)
        entered = np.where(is_outside, now, np.maximum(crossing, began))
        outside_sum = outside_sum + length * np.maximum(error - band, 0.0) * (now - began)
        kept = zip((largest, began, entered, outside_sum, band), memory[_MOVE + 1 :], strict=True)
        return [*move, error, *(self.within(s, problem, new, old) for new, old in kept)]

    def _ramp_end(self, then: Any, now: Any, problem: Problem) -> Any:
        """The last corner of the setpoint between these times; `now` if it has none there."""
        setpoint = problem.setpoints.get(self.subject)
        corners = np.unique(setpoint.times if isinstance(setpoint, Profile) else []) / problem.dt
        if not (corners := corners[np.abs(corners - np.round(corners)) > WHOLE]).size:
            return now
        corner = Table.of(np.r_[-1.0, corners])(reached(now, corners))
        return np.where(corner > then, corner, now)

    def value(self, memory: Sequence[Any], end: Ending, problem: Problem) -> Any:
        began, entered, outside_sum, band = memory[_MOVE + 2 :]
        first, stop = self.span(problem)
        last = np.minimum(end.steps, stop)
        proof = np.where(end.outcome == int(Outcome.SUCCESS), 0.0, _PROOF * (stop - began))
        failed = np.logical_and(end.outcome >= int(Outcome.FAILURE), end.steps <= stop)
        settled = np.logical_and(last - entered > proof, np.logical_not(failed))
        bands_off = outside_sum / (np.maximum(band, 1e-30) * np.maximum(last - began, 1.0) ** 2)
        unsettled = (stop - first) * (1 + _PROOF + np.log1p(bands_off))
        move = _Move(*memory[:_MOVE])
        time = np.maximum(entered - began, np.where(move.is_minor, move.earlier_result, 0.0))
        return np.where(settled, time, unsettled) * problem.dt
