"""What every block of a diagram has: a name, parameters, memory, a rate, and perhaps a limit and a schedule."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar, TypeAlias

import msgspec
import numpy as np

from evocontrol.errors import InputError

MAX_EVERY = 1000  # steps
MAX_POINTS = 64  # of a schedule; each costs a few operations in every step

Values: TypeAlias = Mapping[str, Any]  # numbers or signals, by name


class DiagramBlock(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind"):
    """One block, as plain data. A subclass writes its law once, on NumPy functions.

    In its methods, `x` lists its input signals, `p` holds its parameters and `m` its memory, and `period` is the
    time in seconds between two of its own steps.
    """

    name: str
    every: int = 1
    limit: tuple[float | None, float | None] = (None, None)
    points: tuple[float, ...] = ()  # if it is scheduled: the values of its last signal at which parameters are given

    parameters: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        low, high = self.bounds
        if not (self.name and 1 <= self.every <= MAX_EVERY and low < high):
            raise InputError(f"Block {self.name!r} needs a name, every= from 1 to {MAX_EVERY}, and low < high.")
        is_rising = all(a < b for a, b in pairwise(self.points)) and all(map(math.isfinite, self.points))
        if len(self.points) == 1 or len(self.points) > MAX_POINTS or not is_rising:
            raise InputError(f"Block {self.name!r} needs from 2 to {MAX_POINTS} points, in rising order.")

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.limit
        return -math.inf if low is None else low, math.inf if high is None else high

    @property
    def is_limited(self) -> bool:
        return self.limit != (None, None)

    def limited(self, value: Any) -> Any:
        low, high = self.limit
        value = value if low is None else np.maximum(value, low)
        return value if high is None else np.minimum(value, high)

    @property
    def ports(self) -> int:
        """How many signals it takes, apart from the one that it is scheduled on."""
        return 1

    @property
    def integrates(self) -> bool:
        """Whether it has an integral, which must not wind up and which a hand-over can set."""
        return False

    def parameter_names(self) -> tuple[str, ...]:
        return self.parameters

    def memory_names(self, period: float) -> tuple[str, ...]:
        return ()

    def full_name(self, part: str) -> str:
        """Of a parameter or a memory value, as the whole diagram knows it."""
        return part if "." in part else f"{self.name}.{part}"

    def slots(self, parameter: str) -> list[str]:
        """The names of the numbers that make a parameter: one, or one for each point of the schedule."""
        name = self.full_name(parameter)
        return [f"{name}[{number}]" for number in range(len(self.points))] or [name]

    def scheduled(self, slots: Values, axis: Any) -> dict[str, Any]:
        """Its parameters. Scheduled ones are linear between the points, and level beyond the ends."""
        shares = [np.clip((axis - low) * (1 / (high - low)), 0.0, 1.0) for low, high in pairwise(self.points)]
        found = {}
        for parameter in self.parameter_names():
            values = [slots[slot] for slot in self.slots(parameter)]
            rises = ((after - before) * share for (before, after), share in zip(pairwise(values), shares, strict=True))
            found[parameter] = sum(rises, values[0])
        return found

    def domain(self, parameter: str, period: float) -> tuple[float, float]:
        """The least and the most that a parameter may be."""
        return -math.inf, math.inf

    def step(self, x: Sequence[Any], p: Values, m: Values, period: float) -> tuple[Any, dict[str, Any]]:
        """Its output before its limit, and its next memory. By default it has no memory."""
        return self.at_rest(x, p), {}

    def named_parts(self, x: Sequence[Any], p: Values, period: float) -> dict[str, Any]:
        """Values within its step that deserve a name in exported source."""
        return {}

    def at_rest(self, x: Sequence[Any], p: Values) -> Any:
        """Its output once its signals have stood still for long."""
        return x[0]

    def memory_at_rest(self, x: Sequence[Any], p: Values, period: float) -> dict[str, Any]:
        return {}

    def partials(self, p: Values, period: float) -> Sequence[Any]:
        """How its output follows each signal, as an integral upstream should reckon it. None where it does not."""
        return [1.0]

    def title(self) -> str:
        return self.kind

    def summary(self, p: Mapping[str, float], period: float) -> str:
        """Its parameters in an engineer's terms."""
        return ""


def listed(**values: float) -> str:
    """Values with their names. Those of times begin with a T."""
    return ", ".join(f"{name} = {value:.6g}{' s' * name.lower().startswith('t')}" for name, value in values.items())


def corner(time_constant: float) -> str:
    """The corner frequency of a first-order lag or lead, to stand behind its time constant."""
    return f" ({1 / (2 * math.pi * abs(time_constant)):.4g} Hz)" if time_constant else ""
