"""Arithmetic on metrics, how they combine over scenarios, and requirements on them."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Literal, TypeAlias

from evocontrol.errors import InputError, brief, finite

Combine: TypeAlias = Literal["mean", "sum", "worst", "quantile"]

_OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "abs": lambda value, _: abs(value),
}
_UFUNCS: dict[str, Callable[..., Any]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv,
    "less": operator.lt, "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge,
    "absolute": abs, "sqrt": lambda spec: spec**0.5,
}  # fmt: skip


def _binary(symbol: str, swap: bool = False) -> Callable[[Spec, Any], Spec]:
    def method(self: Spec, other: Any) -> Spec:
        other = other if isinstance(other, Spec) else finite(other, f"What is combined with {self}")
        if symbol == "+" and other == 0:  # as sum() begins
            return self
        return Arithmetic(symbol, other, self) if swap else Arithmetic(symbol, self, other)

    return method


class Spec:
    """A metric, or an expression of metrics."""

    given_name: str | None = None

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        """Serves np.sqrt(metric), and an operator with a NumPy number on its left."""
        if ufunc.__name__ not in _UFUNCS or method != "__call__" or options:
            raise InputError(f"Metrics combine by + - * / **, abs and np.sqrt, but not by np.{ufunc.__name__}.")
        what = f"What is combined with {self}"
        return _UFUNCS[ufunc.__name__](*(side if isinstance(side, Spec) else finite(side, what) for side in operands))

    __add__, __radd__ = _binary("+"), _binary("+", swap=True)
    __sub__, __rsub__ = _binary("-"), _binary("-", swap=True)
    __mul__, __rmul__ = _binary("*"), _binary("*", swap=True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", swap=True)
    __pow__ = _binary("**")

    def __neg__(self) -> Spec:
        return Arithmetic("*", -1.0, self)

    def __abs__(self) -> Spec:
        return Arithmetic("abs", self, 0.0)

    def __le__(self, limit: float) -> Requirement:
        return Requirement(self, "<=", self._limit(limit, math.inf))

    def __ge__(self, limit: float) -> Requirement:
        return Requirement(self, ">=", self._limit(limit, -math.inf))

    __lt__, __gt__ = __le__, __ge__

    def _limit(self, limit: Any, endless: float) -> float:
        if isinstance(limit, Spec):
            raise InputError(f"Two metrics cannot be compared. Limit their difference, as in {self} - {limit} <= 0.")
        # No limit on a margin lifts the default one.
        is_margin = isinstance(self.metric if isinstance(self, Judged) else self, Margin)
        if is_margin and isinstance(limit, Real) and limit == endless:
            return endless
        return finite(limit, f"The limit of {self}")

    def named(self, name: str) -> Spec:
        """The same spec, under this name in summaries, reports and `sweep`."""
        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise InputError(f"A spec's name must be one line of text, such as 'comfort', but is {brief(name)}.")
        spec = copy.copy(self)
        vars(spec)["given_name"] = name.strip()
        return spec

    def describe(self, label: Callable[[Spec], str]) -> str:
        """What it is made of, with each part under its `label`."""
        return repr(self)

    def __str__(self) -> str:
        return self.given_name or repr(self)

    def parts(self) -> Iterator[Spec]:
        """This and all that it is made of."""
        yield self

    def value_from(self, known: Mapping[Spec, Any]) -> Any:
        """Its value, from those of its parts."""
        if self in known or not isinstance(self, Arithmetic):
            return known[self]
        return self.apply(lambda side: side.value_from(known))

    @property
    def per_episode(self) -> bool:
        """Whether one episode gives it one number."""
        return not any(isinstance(part, Judged | Margin) for part in self.parts())

    def _judged(self, **choices: Any) -> Spec:
        judged = self._with_choices(**choices)
        return judged.named(Judged(self, **choices).describe(str)) if self.given_name else judged

    def _with_choices(self, **choices: Any) -> Spec:
        return Judged(self, **choices)

    def mean(self) -> Spec:
        return self._judged(combine="mean")

    def sum(self) -> Spec:
        """The total over the problem's cases, each at its mean over whatever is random."""
        return self._judged(combine="sum")

    def worst(self) -> Spec:
        """The largest over the scenarios, or the smallest where larger is better."""
        return self._judged(combine="worst")

    def quantile(self, q: float) -> Spec:
        if not 0 <= finite(q, "A quantile") <= 1:
            raise InputError(f"A quantile must be from 0 to 1, but is {q!r}. For the 95th percentile give 0.95.")
        return self._judged(combine="quantile", level=float(q))

    def given(self, **values: float) -> Spec:
        """Judge on scenarios in which these start states, params or `NAME_setpoint`s are fixed."""
        return self._judged(fixed={name: finite(value, f"given({name}=)") for name, value in values.items()})


@dataclass(frozen=True, eq=False)
class Arithmetic(Spec):
    symbol: str
    left: Spec | float
    right: Spec | float

    def parts(self) -> Iterator[Spec]:
        yield self
        for side in (self.left, self.right):
            if isinstance(side, Spec):
                yield from side.parts()

    def _with_choices(self, **choices: Any) -> Spec:
        if self.per_episode:
            return Judged(self, **choices)
        left, right = (s._judged(**choices) if isinstance(s, Spec) else s for s in (self.left, self.right))
        return Arithmetic(self.symbol, left, right)

    def apply(self, value: Callable[[Spec], Any]) -> Any:
        left, right = (value(side) if isinstance(side, Spec) else side for side in (self.left, self.right))
        return _OPERATORS[self.symbol](left, right)

    def __repr__(self) -> str:
        return self.describe(str)

    def describe(self, label: Callable[[Spec], str]) -> str:
        left, right = (_operand(side, label) for side in (self.left, self.right))
        if isinstance(self.left, Spec) and self.symbol == "abs":
            return f"abs({label(self.left)})"
        if self.symbol in ("+", "-") and isinstance(self.left, Arithmetic) and self.left.symbol in ("+", "-"):
            left = label(self.left)
        return f"-{right}" if (self.symbol, left) == ("*", "-1") else f"{left} {self.symbol} {right}"


def _operand(side: Spec | float, label: Callable[[Spec], str]) -> str:
    if not isinstance(side, Spec):
        return f"{side:g}"
    return f"({label(side)})" if isinstance(side, Arithmetic) and not side.given_name else label(side)


@dataclass(frozen=True, eq=False)
class Judged(Spec):
    """A metric, with the scenarios that it is judged on and how they combine."""

    metric: Spec
    combine: Combine | None = None
    level: float = 0.0
    fixed: Mapping[str, float] | None = None

    def parts(self) -> Iterator[Spec]:
        yield self
        yield from self.metric.parts()

    def _with_choices(self, **choices: Any) -> Spec:
        if "fixed" in choices:
            return replace(self, fixed={**(self.fixed or {}), **choices["fixed"]})
        if self.combine:
            raise InputError(f"{self} already says how scenarios combine. Drop .{choices['combine']}().")
        return replace(self, **choices)

    def __repr__(self) -> str:
        return self.describe(str)

    def describe(self, label: Callable[[Spec], str]) -> str:
        text = _operand(self.metric, label)
        if self.fixed:
            text += f".given({', '.join(f'{name}={value:g}' for name, value in self.fixed.items())})"
        level = f"{self.level:g}" if self.combine == "quantile" else ""
        return f"{text}.{self.combine}({level})" if self.combine else text


class Margin(Spec):
    """A property of the linearised loop in each scenario, which analysis computes by the class's name."""

    field: ClassVar[str]  # of `Margins`
    text: ClassVar[str]  # that shows a value
    is_peak: ClassVar[bool] = False  # whether a large value is the bad one
    is_robustness: ClassVar[bool] = True  # whether a limit on it stands in for the default one
    least: ClassVar[float] = 0.0  # of any stable loop

    def __init__(self, at: str | Sequence[str] | None = None) -> None:
        self.at = break_points(at)

    def __repr__(self) -> str:
        return margin_label(type(self).__name__, self.at)


def break_points(at: str | Sequence[str] | None) -> tuple[str, ...]:
    """The names in an `at=`. None stands for the plant's inputs."""
    names = () if at is None else (at,) if isinstance(at, str) else tuple(at) if isinstance(at, list | tuple) else (at,)
    if at is not None and not (
        all(isinstance(name, str) and name for name in names) and 0 < len(names) == len(set(names))
    ):
        raise InputError(
            f"at= must be the name of a block or an input, or a list of different names, but is {brief(at)}."
        )
    return names


def margin_label(name: str, at: Sequence[str]) -> str:
    return f"{name}({f'at={list(at) if at[1:] else at[0]!r}' if at else ''})"


@dataclass(frozen=True, eq=False)
class Requirement:
    spec: Spec
    sense: Literal["<=", ">="]
    limit: float

    def __bool__(self) -> bool:
        raise InputError(f"{self} is a requirement, not a truth. List each one in require=[...], with one limit.")

    def __repr__(self) -> str:
        return f"{self.spec} {self.sense} {self.limit:g}"
