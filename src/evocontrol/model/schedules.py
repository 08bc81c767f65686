"""Params and setpoints that change in time.

A jump takes effect at the control step nearest to its time, unless that would change the size of a pulse in a param.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn

import numpy as np

from evocontrol.errors import InputError, finite, positive
from evocontrol.model.distributions import Distribution, Quantity, quantity
from evocontrol.model.fixed import settle
from evocontrol.model.hardware import takes
from evocontrol.model.names import function_name, one_for_each
from evocontrol.trace.piecewise import FEW_POINTS, interpolate, reached
from evocontrol.trace.table import Table
from evocontrol.trace.tracer import call

_MOST_DISTORTION = 0.001  # the share of a pulse's width by which an edge may move to reach a sample
_ROUNDING = 3e-7  # the share of a time by which float32 may misplace it
_MOST_NUDGE = 0.01  # of a step


class Moment(NamedTuple):
    """A time `t` within control step number `step`."""

    step: Any
    t: Any
    dt: float
    is_continuous: bool = False  # whether the value acts between samples, as a continuous plant's param does

    def reached(self, time: Any) -> Any:
        return self.step + 0.5 > time / self.dt


class Schedule(ABC):
    def _refuse_arithmetic(self, *_: Any) -> NoReturn:
        raise InputError(
            "Schedules do not combine by arithmetic. Use Step's start=, a Profile with a time given twice for each "
            "jump, or two params."
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _refuse_arithmetic

    def quantities(self) -> dict[str, Quantity]:
        """What is fixed for a scenario, by the suffix that it adds to the schedule's name."""
        return {}

    def redraw_period(self, dt: float) -> float | None:
        """The steps between fresh random draws, if the schedule needs any."""
        return None

    @abstractmethod
    def value(self, now: Moment, drawn: Mapping[str, Any], share: Any) -> Any:
        """The value now, from the scenario's `quantities` and the current uniform draw."""


@dataclass(frozen=True)
class Step(Schedule):
    """`start` until the time `at`, and `start + size` from then on."""

    size: Quantity
    at: Quantity = 0.0
    start: Quantity = 0.0

    def __post_init__(self) -> None:
        for name in ("size", "at", "start"):
            settle(self, **{name: quantity(getattr(self, name), f"The {name!r} of Step")})

    def quantities(self) -> dict[str, Quantity]:
        return {"": self.size, ".at": self.at, ".start": self.start}

    def value(self, now: Moment, drawn: Mapping[str, Any], share: Any) -> Any:
        return drawn[".start"] + np.where(now.reached(drawn[".at"]), drawn[""], 0.0)


@dataclass(frozen=True)
class Pulses(Schedule):
    """`size` for `width` seconds from each multiple of `every` after time 0; drawn afresh for each pulse."""

    size: Quantity
    every: float
    width: float

    def __post_init__(self) -> None:
        width, every = positive(self.width, "The width of Pulses"), positive(self.every, "The 'every' of Pulses")
        settle(self, size=quantity(self.size, "The size of Pulses"), every=every, width=width)
        if width > every:
            raise InputError(f"Pulses are {self.width:g} s wide but come every {self.every:g} s, so they overlap.")

    def quantities(self) -> dict[str, Quantity]:
        return {} if isinstance(self.size, Distribution) else {"": self.size}

    def redraw_period(self, dt: float) -> float | None:
        return self.every / dt if isinstance(self.size, Distribution) else None

    def value(self, now: Moment, drawn: Mapping[str, Any], share: Any) -> Any:
        if self.width < now.dt * (1 - 1e-9):
            raise InputError(f"Pulses of {self.width:g} s are shorter than dt, {now.dt:g} s. Widen them.")
        period = self.every / now.dt
        number = np.floor((now.step + 0.5) / period)  # the kernel counts draws in the same way
        age, width = now.step + 0.5 - number * period, self.width / now.dt
        size = self.size.quantile(share) if isinstance(self.size, Distribution) else drawn[""]
        if now.is_continuous and self.width < self.every and abs(width - round(width)) > 1e-6:
            # The last step gets its share of the size, so that each pulse keeps its area.
            return np.where(number >= 1, size * np.clip(width - np.floor(age), 0.0, 1.0), 0.0)
        return np.where(np.logical_and(number >= 1, age < width), size, 0.0)


@dataclass(frozen=True)
class FunctionOfTime(Schedule):
    """A setpoint that is written as `function(t)`."""

    function: Callable[[Any], Any]

    def __post_init__(self) -> None:
        if not takes(self.function, 1):
            raise InputError(
                f"A setpoint's function must take the time alone, which {function_name(self.function)} does not."
            )

    def value(self, now: Moment, drawn: Mapping[str, Any], share: Any) -> Any:
        # Just inside the step, so that a jump at a sample comes there however its time is rounded and compared.
        nudge = np.minimum(_ROUNDING * (now.step + 1), _MOST_NUDGE)
        t = np.clip(now.t, (now.step + nudge) * now.dt, (now.step + 1 - nudge) * now.dt)
        return one_for_each(call(self.function, t), ["t"], self.function, "time", "Return one number.")[0]


class Profile(Schedule):
    """Straight lines between points, held level outside them. Give a time twice for a jump."""

    def __init__(self, times: Sequence[float], values: Sequence[Quantity]) -> None:
        if not (isinstance(times, Iterable) and isinstance(values, Iterable)):
            raise InputError("Profile takes two lists, as in Profile([0, 10], [20, 80]): the times, then the values.")
        self.times = tuple(finite(time, "Each time of Profile") for time in times)
        self.values = tuple(quantity(value, "Each value of Profile") for value in values)
        if len(self.times) != len(self.values) or not self.times:
            raise InputError(
                f"Profile has {len(self.times)} times and {len(self.values)} values. "
                "Give one value for each time, and at least one."
            )
        for earlier, later in pairwise(self.times):
            if later < earlier:
                raise InputError(f"The times of Profile must not go back, but {later:g} follows {earlier:g}.")

    def quantities(self) -> dict[str, Quantity]:
        return {f".{n}": value for n, value in enumerate(self.values) if isinstance(value, Distribution)}

    def value(self, now: Moment, drawn: Mapping[str, Any], share: Any) -> Any:
        values = [drawn.get(f".{n}", value) for n, value in enumerate(self.values)]
        result, is_long = values[0], len(values) > FEW_POINTS
        tabled = np.zeros(len(values))  # how far the profile moves on its way to each point, where nothing is drawn
        is_timed = self._keeps_its_time(now)
        for n, ((begin, end), (first, last)) in enumerate(zip(pairwise(self.times), pairwise(values), strict=True)):
            if is_long and isinstance(last - first, float):
                tabled[n + 1] = last - first
            elif end == begin:
                result = result + np.where(now.t >= begin if is_timed[n] else now.reached(begin), last - first, 0.0)
            else:
                result = result + (last - first) * np.clip((now.t - begin) / (end - begin), 0.0, 1.0)
        return result + self._looked_up(now, tabled, is_timed) if is_long else result

    def _keeps_its_time(self, now: Moment) -> np.ndarray:
        """For each point, whether the nearest sample is too far from it, beside how far the nearest other point is."""
        times, places = np.unique(self.times, return_inverse=True)
        gaps = np.diff(np.r_[-np.inf, times, np.inf])
        shifts = np.abs(np.round(times / now.dt) * now.dt - times)
        return now.is_continuous & (shifts > _MOST_DISTORTION * np.minimum(gaps[:-1], gaps[1:]))[places]

    def _looked_up(self, now: Moment, moves: np.ndarray, is_timed: np.ndarray) -> Any:
        times = np.array(self.times)
        jumps = np.r_[False, np.diff(times) == 0]
        total = interpolate(now.t, self.times, np.cumsum(moves * ~jumps).tolist()) if moves[~jumps].any() else 0.0
        first_steps = np.floor(times / now.dt + 0.5)
        for chosen, clock, knots in (jumps & ~is_timed, now.step, first_steps), (jumps & is_timed, now.t, times):
            if moves[chosen].any():
                total = total + Table.of(np.r_[0, np.cumsum(moves[chosen])])(reached(clock, knots[chosen]))
        return total
