"""Plain numbers whose comparisons behave as those of signals do.

With Python's floats `~(a < b)` is always true, and with NumPy's `(x > 0) - (x < 0)` is an error.
"""

from __future__ import annotations

import contextlib
import numbers
import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from evocontrol.trace.named import Named, map_named
from evocontrol.trace.scalars import BITWISE, ON_BOOLEANS
from evocontrol.trace.signal import Signal, is_numpy

_divides_as_python: ContextVar[bool] = ContextVar("divides_as_python", default=False)


@contextlib.contextmanager
def python_division() -> Iterator[None]:
    """Within this, a `Number` that is divided by zero raises an error, as a float does, so that handlers run."""
    token = _divides_as_python.set(True)
    try:
        yield
    finally:
        _divides_as_python.reset(token)


def _ufunc(self: Any, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
    stays_boolean = ufunc in ON_BOOLEANS or ufunc in BITWISE or ufunc is np.absolute
    if out is not None and not isinstance(out[0], Truth):
        options["out"] = out
    return _scalar(getattr(ufunc, method)(*_bare(inputs, bool if stays_boolean else int), **options), numpy=True)


class Number(np.float64):
    """Stands for a float of Python. Its results are numbers and truths again."""

    __array_ufunc__ = _ufunc
    is_numpy = False

    def __repr__(self) -> str:
        return repr(float(self))


class _NumpyNumber(Number):
    is_numpy = True


@numbers.Real.register
class Truth(np.ndarray):
    """The result of a comparison: 1 or 0 in arithmetic. An array, since NumPy's bool has no subclasses."""

    __array_ufunc__ = _ufunc
    is_bool = True
    is_numpy = False

    def __index__(self) -> int:
        return int(self)

    def __hash__(self) -> int:  # type: ignore[override]
        return int(self)


class _NumpyTruth(Truth):
    is_numpy = True


def _bare(values: Any, truth: type) -> list[Any]:
    return [truth(v) if isinstance(v, Truth) else np.float64(float(v)) if isinstance(v, Number) else v for v in values]


def _scalar(value: Any, *, numpy: bool = False) -> Any:
    if isinstance(value, bool | np.bool_):
        return np.array(value).view(_NumpyTruth if numpy else Truth)
    if isinstance(value, float):
        return _NumpyNumber(value) if numpy else Number(value)
    return value.item() if isinstance(value, np.integer) and not numpy else value


def _method(name: str, *, reflected: bool = False) -> Callable[..., Any]:
    function = getattr(operator, f"__{name}__")

    def method(*given: Any) -> Any:
        operands = given[::-1] if reflected else given
        if isinstance(given[-1], Signal):
            return NotImplemented
        numpy = any(is_numpy(v) or type(v) is np.ndarray for v in operands)
        if name in ("truediv", "floordiv", "mod") and _divides_as_python.get() and not numpy:
            function(1.0, float(operands[1]) if isinstance(operands[1], numbers.Real) else 1.0)
        stays_boolean = name in ("and", "or", "xor", "invert") or (numpy and name in ("add", "mul", "abs"))
        return _scalar(function(*_bare(operands, np.bool_ if stays_boolean else np.int64)), numpy=numpy)

    return method


for _kind in (Number, Truth):
    for _name in ("neg", "pos", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne"):
        setattr(_kind, f"__{_name}__", _method(_name))
    for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
        setattr(_kind, f"__{_name}__", _method(_name))
        setattr(_kind, f"__i{_name}__", _method(_name))
        setattr(_kind, f"__r{_name}__", _method(_name, reflected=True))


def as_numbers(value: Any, copied: list[tuple[Any, Any]] | None = None) -> Any:
    """An argument for a user's function, with each float in it a `Number`.

    Containers are fresh copies. Each is added to `copied`, after its original.
    """
    if isinstance(value, Named):
        return map_named(lambda item: as_numbers(item, copied), value)
    if type(value) in (list, tuple):
        copy = type(value)(as_numbers(item, copied) for item in value)
    elif type(value) is dict:
        copy = {key: as_numbers(item, copied) for key, item in value.items()}
    elif isinstance(value, np.ndarray):
        copy = value.copy() if value.ndim else _scalar(value.item())
    else:
        return Number(value) if isinstance(value, float) else value
    if copied is not None:
        copied.append((value, copy))
    return copy
