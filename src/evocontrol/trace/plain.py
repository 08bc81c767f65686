"""Plain numbers whose comparisons behave as those of signals do.

With Python's floats `~(a < b)` is always true, and with NumPy's `(x > 0) - (x < 0)` is an error.
"""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from evocontrol.trace.named import Named, map_named
from evocontrol.trace.scalars import BITWISE


def _ufunc(self: Any, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
    truth = bool if ufunc in BITWISE else int
    bare = [truth(v) if isinstance(v, Truth) else float(v) if isinstance(v, Number) else v for v in inputs]
    if out is not None and not isinstance(out[0], Truth):
        options["out"] = out
    return _scalar(getattr(ufunc, method)(*bare, **options))


class Number(np.float64):
    """A float whose results are numbers and truths again."""

    __array_ufunc__ = _ufunc

    def __repr__(self) -> str:
        return repr(float(self))


@numbers.Real.register
class Truth(np.ndarray):
    """The result of a comparison: 1 or 0 in arithmetic. An array, since NumPy's bool has no subclasses."""

    __array_ufunc__ = _ufunc

    def __index__(self) -> int:
        return int(self)

    def __hash__(self) -> int:  # type: ignore[override]
        return int(self)


def _scalar(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        return np.array(value).view(Truth)
    return Number(value) if isinstance(value, float) else value


def _method(name: str, *, reflected: bool = False) -> Callable[..., Any]:
    function = getattr(operator, name)

    def method(*operands: Any) -> Any:
        bare = [np.float64(float(v)) if isinstance(v, Number) else v for v in operands]
        return _scalar(function(*(bare[::-1] if reflected else bare)))

    return method


for _name in ("neg", "pos", "abs", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Number, f"__{_name}__", _method(_name))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Number, f"__{_name}__", _method(_name))
    setattr(Number, f"__r{_name}__", _method(_name, reflected=True))


def as_numbers(value: Any) -> Any:
    """An argument for a user's function, with each float in it a `Number`. Containers are fresh copies."""
    if isinstance(value, Named):
        return map_named(as_numbers, value)
    if type(value) in (list, tuple):
        return type(value)(map(as_numbers, value))
    if type(value) is dict:
        return {key: as_numbers(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return value.copy() if value.ndim else _scalar(value.item())
    return Number(value) if isinstance(value, float) else value
