"""What stands between a controller and its plant."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from evocontrol.errors import InputError, finite, interval, positive
from evocontrol.model.distributions import Distribution, Normal, Quantity


def takes(function: Callable[..., Any], count: int) -> bool:
    """Whether a function can be called with this many arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except (TypeError, ValueError):
        return False
    return True


def _check_noise_and_delay(device: Actuator | Sensor) -> None:
    for name in ("noise", "delay"):
        if not isinstance(value := getattr(device, name), Distribution):
            positive(value, f"The {name} of {type(device).__name__}", or_zero=True)


def noise_distribution(noise: Quantity) -> Distribution | None:
    """A plain number stands for normal noise with that standard deviation."""
    if isinstance(noise, Distribution):
        return noise
    return Normal(0.0, noise) if noise else None


def limit_bounds(limit: Any, owner: str) -> tuple[float, float]:
    """The ends of a limit that is a number (±), or a pair in which None means no limit on that side."""
    if limit is None:
        return -math.inf, math.inf
    if np.ndim(limit) == 0:
        size = math.inf if limit == math.inf else positive(limit, f"The limit of {owner}")
        return -size, size
    if len(limit) == 2 and (limit[0] in (None, -math.inf) or limit[1] in (None, math.inf)):
        low, high = (
            open_end if end in (None, open_end) else finite(end, f"The limit of {owner}")
            for end, open_end in zip(limit, (-math.inf, math.inf), strict=True)
        )
        return low, high
    return interval(limit, f"the limit of {owner}")


@dataclass(frozen=True, kw_only=True)
class Actuator:
    """A command is limited, rate-limited, passed through the dead band, delayed, and then given noise.

    `limit` is a number (±) or a pair, in which None means no limit on that side. `rate` is in units a second.
    A command within ±`deadband` does nothing, and a larger one loses that much. `start` is the input held
    before time 0 and `safe` the one given on a fault; each defaults to the allowed value nearest to 0.
    """

    limit: float | tuple[float | None, float | None] | None = None
    rate: float | None = None
    deadband: float = 0.0
    delay: Quantity = 0.0
    noise: Quantity = 0.0
    start: float | None = None
    safe: float | None = None

    def __post_init__(self) -> None:
        low, high = self.bounds
        if self.rate is not None:
            positive(self.rate, "The rate of Actuator")
        if positive(self.deadband, "The dead band of Actuator", or_zero=True) >= max(-low, high):
            raise InputError(
                f"The dead band of Actuator, {self.deadband:g}, covers its limit, so nothing gets through."
            )
        _check_noise_and_delay(self)
        for name in ("start", "safe"):
            value = getattr(self, name)
            if value is not None and not low <= finite(value, f"The {name!r} of Actuator") <= high:
                raise InputError(f"The {name!r} of Actuator, {value:g}, is outside its limit ({low:g}, {high:g}).")

    @property
    def bounds(self) -> tuple[float, float]:
        return limit_bounds(self.limit, "an Actuator")


@dataclass(frozen=True)
class Sensor:
    """A true value is delayed, given noise, and then rounded to a multiple of `resolution`.

    `read(t, x, p)` gives the true value; by default it is the state of the same name. Written as
    `read(t, x, u, p)`, it also sees the inputs that were applied up to this moment. With a `sample_time` of several
    control steps, a new reading comes at each multiple of that time, and is held in between.
    """

    read: Callable[..., Any] | None = None
    noise: Quantity = 0.0
    resolution: float = 0.0
    delay: Quantity = 0.0
    sample_time: float | None = None

    def __post_init__(self) -> None:
        if self.read is not None and not (takes(self.read, 3) or takes(self.read, 4)):
            raise InputError(f"The 'read' of Sensor must be a function read(t, x, p), but is {self.read!r}.")
        positive(self.resolution, "The resolution of Sensor", or_zero=True)
        if self.sample_time is not None:
            positive(self.sample_time, "The sample_time of Sensor")
        _check_noise_and_delay(self)

    @property
    def is_perfect(self) -> bool:
        return not (self.noise or self.resolution or self.delay or self.sample_time)

    @property
    def reads_inputs(self) -> bool:
        return self.read is not None and not takes(self.read, 3)
