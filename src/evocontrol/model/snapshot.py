"""What metrics and conditions see of an episode."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from evocontrol.errors import InputError, unknown_name
from evocontrol.model.names import one_for_each
from evocontrol.trace.named import Named
from evocontrol.trace.tracer import call


@dataclass
class Interval:
    """The stretch of a control step that ends at a snapshot. `begin` and `end` are shares of the step."""

    begin: Any
    end: Any
    at_begin: Callable[[], Snapshot]
    at_middle: Callable[[], Snapshot]
    # Whether a function of the snapshot can jump where a step begins, as the inputs and setpoints do.
    can_jump: Callable[[Callable[[Snapshot], Any]], bool] | None  # None if there is nothing between the samples

    @property
    def length(self) -> Any:
        return self.end - self.begin

    @cached_property
    def first(self) -> Snapshot:
        return self.at_begin()

    @cached_property
    def middle(self) -> Snapshot:
        return self.at_middle()


@dataclass
class Snapshot:
    """The loop at time `t`, within or at the end of control step number `step`.

    `x` is the true state and `y` the latest readings. `u` (the applied inputs), `r` (setpoints) and `p` (params) were
    in force up to then. `true` is what perfect sensors would read.
    """

    t: Any
    x: Named
    y: Named
    u: Named
    r: Named
    p: Named
    true: Named
    step: Any
    interval: Interval = field(repr=False)
    latches: list[Once] = field(repr=False)
    latched: Sequence[Any] = field(repr=False)

    def value(self, name: str) -> Any:
        """The true value of a sensor, or else of a state or an input. `NAME_error` is a setpoint less its signal."""
        for group in (self.true, self.x, self.u):
            if name in group:
                return group[name]
        errors = {f"{signal}_error": signal for signal in Named.keys(self.r)}
        if name in errors:
            return self.target(errors[name]) - self.value(errors[name])
        known = dict.fromkeys(name for group in (self.true, self.x, self.u) for name in Named.keys(group))
        raise unknown_name("signal", name, [*known, *errors])

    def target(self, name: str) -> Any:
        """A signal's setpoint, or 0 if it has none."""
        return Named.get(self.r, name, 0.0)

    def of(self, function: Callable[[Snapshot], Any]) -> Any:
        """The one number that a user's function makes of this snapshot."""
        return one_for_each(call(function, self), ["s"], function, "snapshot", "Return one number.")[0]

    def extreme(self, function: Callable[[Snapshot], Any], choose: Callable[[Any, Any], Any]) -> Any:
        """`function` now or, if it can jump, what `choose` takes of that and its value where the interval began."""
        can_jump = self.interval.can_jump
        now = function(self)
        return choose(now, function(self.interval.first)) if can_jump and can_jump(function) else now


class Once:
    """A condition that stays true once it has been. Call it on the snapshot, inside any other condition."""

    def __init__(self, condition: Callable[[Snapshot], Any]) -> None:
        if not callable(condition):
            raise InputError(f"Once needs a function of the snapshot, but got {condition!r}.")
        self.condition = condition

    def __call__(self, s: Snapshot) -> Any:
        if self not in s.latches:
            s.latches.append(self)
        index = s.latches.index(self)
        return np.logical_or(s.latched[index] if index < len(s.latched) else 0.0, s.of(self.condition))
