"""Values that are drawn at random: once for each scenario or, as noise, at each step."""

from __future__ import annotations

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from evocontrol.errors import InputError, finite, interval, positive
from evocontrol.model.fixed import settle
from evocontrol.trace.piecewise import FEW_POINTS
from evocontrol.trace.table import Table
from evocontrol.trace.tracer import call


def _mapping(operation: Callable[[Any, Any], Any], swap: bool = False) -> Callable[[Distribution, Any], Distribution]:
    def method(self: Distribution, other: Any) -> Distribution:
        if isinstance(other, Distribution):
            raise InputError("Two distributions cannot be combined. Give each a param, and combine those in the plant.")
        number = finite(other, f"What is combined with {self}")
        return self.map(lambda value: operation(number, value) if swap else operation(value, number))

    return method


class Distribution(ABC):
    __array_ufunc__ = None  # so that a NumPy number on the left defers to the operators here

    __add__ = __radd__ = _mapping(operator.add)
    __mul__ = __rmul__ = _mapping(operator.mul)
    __sub__, __rsub__ = _mapping(operator.sub), _mapping(operator.sub, swap=True)
    __truediv__, __rtruediv__ = _mapping(operator.truediv), _mapping(operator.truediv, swap=True)

    def __neg__(self) -> Distribution:
        return self * -1

    @abstractmethod
    def quantile(self, share: Any) -> Any:
        """The value that a uniform draw from (0, 1) stands for. Works on numbers and signals."""

    def map(self, function: Callable[[Any], Any]) -> Distribution:
        """The distribution of `function(value)`."""
        if not callable(function):
            raise InputError(f"map() takes a function of the drawn value, but got {function!r}.")
        return _Mapped(self, function)


Quantity: TypeAlias = "float | Distribution"


def quantity(value: Any, what: str) -> Quantity:
    if isinstance(value, tuple | list) and len(value) == 2:
        raise InputError(f"{what} must be a finite number, but is {value!r}. For a range, give ec.Uniform(low, high).")
    return value if isinstance(value, Distribution) else finite(value, what)


@dataclass(frozen=True)
class Uniform(Distribution):
    low: float
    high: float

    def __post_init__(self) -> None:
        low, high = interval((self.low, self.high), "Uniform")
        settle(self, low=low, high=high)

    def quantile(self, share: Any) -> Any:
        return self.low + (self.high - self.low) * share


@dataclass(frozen=True)
class LogUniform(Distribution):
    """Each factor of ten between `low` and `high` is equally likely."""

    low: float
    high: float

    def __post_init__(self) -> None:
        low, high = interval((self.low, self.high), "LogUniform")
        settle(self, low=positive(low, "The low end of LogUniform"), high=high)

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
        mean = finite(self.mean, "The mean of Normal")
        settle(self, mean=mean, std=positive(self.std, "The standard deviation of Normal", or_zero=True))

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
        if len(self.options) > FEW_POINTS:
            return Table(self.options)(share * len(self.options))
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
