"""Plain numbers whose comparisons behave as those of signals do.

With Python's floats `~(a < b)` is always true, and with NumPy's `(x > 0) - (x < 0)` is an error.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from evocontrol.trace.named import Named, map_named


def _ufunc(self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    logical = ufunc in (np.invert, np.bitwise_and, np.bitwise_or, np.bitwise_xor)
    bare = [(bool(v) if logical else float(v)) if isinstance(v, Number | Truth) else v for v in inputs]
    return _scalar(getattr(ufunc, method)(*bare, **options))


class Number(np.float64):
    """A float whose results are numbers and truths again."""

    __array_ufunc__ = _ufunc
    __hash__ = np.float64.__hash__

    def __repr__(self) -> str:
        return repr(float(self))


class Truth(int):
    """The result of a comparison: 1 or 0 in arithmetic, and negated by `~`."""

    __array_ufunc__ = _ufunc

    def __invert__(self) -> Truth:
        return Truth(not self)


def _scalar(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        return Truth(bool(value))
    return Number(value) if isinstance(value, float) else value


def _method(function: Callable[..., Any], bare: type, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Any, *others: Any) -> Any:
        operands = [bare(self), *(bare(v) if isinstance(v, Number | Truth) else v for v in others)]
        return _scalar(function(*(operands[::-1] if reflected else operands)))

    return method


for _name in ("neg", "pos", "abs", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Number, f"__{_name}__", _method(getattr(operator, _name), np.float64))
for _type, _bare, _names in [
    (Number, np.float64, ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")),
    (Truth, bool, ("and", "or", "xor")),
]:
    for _name in _names:
        setattr(_type, f"__{_name}__", _method(getattr(operator, f"__{_name}__"), _bare))
        setattr(_type, f"__r{_name}__", _method(getattr(operator, f"__{_name}__"), _bare, reflected=True))


def as_numbers(value: Any) -> Any:
    """An argument for a user's function, with each float in it a `Number`. Containers are fresh copies."""
    if isinstance(value, Named):
        return map_named(as_numbers, value)
    if type(value) in (list, tuple):
        return type(value)(map(as_numbers, value))
    if type(value) is dict:
        return {key: as_numbers(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return value.copy() if value.ndim else as_numbers(value[()])
    return Number(value) if isinstance(value, float) else value
