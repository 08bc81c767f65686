"""Values that are drawn at random: once for each scenario or, as noise, at each step."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from evocontrol.errors import InputError, finite, interval, positive
from evocontrol.trace.tracer import call


class Distribution(ABC):
    @abstractmethod
    def quantile(self, share: Any) -> Any:
        """The value that a uniform draw from (0, 1) stands for. Works on numbers, arrays and signals."""

    def map(self, function: Callable[[Any], Any]) -> Distribution:
        """The distribution of `function(value)`."""
        return _Mapped(self, function)


Quantity: TypeAlias = "float | Distribution"


def quantity(value: Any, what: str) -> Quantity:
    return value if isinstance(value, Distribution) else finite(value, what)


@dataclass(frozen=True)
class Uniform(Distribution):
    low: float
    high: float

    def __post_init__(self) -> None:
        interval((self.low, self.high), "Uniform")

    def quantile(self, share: Any) -> Any:
        return self.low + (self.high - self.low) * share


@dataclass(frozen=True)
class LogUniform(Distribution):
    """Each factor of ten between `low` and `high` is equally likely."""

    low: float
    high: float

    def __post_init__(self) -> None:
        positive(interval((self.low, self.high), "LogUniform")[0], "The low end of LogUniform")

    def quantile(self, share: Any) -> Any:
        return self.low * np.exp(math.log(self.high / self.low) * share)


# A minimax fit of the normal quantile over (2 share - 1), in the variable below; relative error under 5e-6.
_NUMERATOR = (
    0.0742480797307,
    -0.257455510421,
    0.459824290005,
    -0.113687354844,
    -0.195399501173,
    0.840545911137,
)
_DENOMINATOR = (0.0531466082576, -0.192298219697, 0.480457371919, -0.696551671285, 1.0)


@dataclass(frozen=True)
class Normal(Distribution):
    mean: float = 0.0
    std: float = 1.0

    def __post_init__(self) -> None:
        finite(self.mean, "The mean of Normal")
        positive(self.std, "The standard deviation of Normal", or_zero=True)

    def quantile(self, share: Any) -> Any:
        tail = np.sqrt(1 - np.log(4 * share * (1 - share)))
        top, bottom = (reduce(lambda total, c: total * tail + c, terms) for terms in (_NUMERATOR, _DENOMINATOR))
        return self.mean + (2 * self.std * share - self.std) * top / bottom


class Choice(Distribution):
    """One of a few numbers, all equally likely: `Choice([0, 1])` or `Choice(0, 1)`."""

    def __init__(self, *options: Any) -> None:
        listed = options[0] if len(options) == 1 and isinstance(options[0], Iterable) else options
        self.options = tuple(finite(option, "Each option of Choice") for option in listed)
        if not self.options:
            raise InputError("Choice is empty. Give it at least one number.")

    def __repr__(self) -> str:
        return f"Choice({list(self.options)})"

    def quantile(self, share: Any) -> Any:
        value: Any = self.options[0]
        for index, option in enumerate(self.options[1:], start=1):
            value = np.where(share >= index / len(self.options), option, value)
        return value


@dataclass(frozen=True)
class _Mapped(Distribution):
    source: Distribution
    function: Callable[[Any], Any]

    def quantile(self, share: Any) -> Any:
        return call(self.function, self.source.quantile(share))
