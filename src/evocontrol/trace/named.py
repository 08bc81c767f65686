"""The vectors that users' functions receive: `x`, `u`, `p`, `y`, `r`, `f`, `g` and `m`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from evocontrol.errors import InputError, unknown_name
from evocontrol.trace.arrays import fillable, holds_signal, run_function
from evocontrol.trace.signal import Signal

_ARRAY_ATTRIBUTES = frozenset(
    "T shape size ndim copy dot sum mean min max clip reshape flatten ravel tolist".split()  # noqa: SIM905
)


class UnknownAttribute(InputError, AttributeError):
    """An AttributeError too, so that `hasattr` and `getattr` with a default work."""


class Named(NDArrayOperatorsMixin):
    """A read-only vector whose elements also have names. A name hides a method that is spelled the same."""

    def __init__(self, kind: str, names: Iterable[str], values: Iterable[Any]) -> None:
        by_name = dict(zip(names, values, strict=True))
        vars(self).update(by_name, _Named__kind=kind, _Named__by_name=by_name)

    def get(self, name: str, default: Any = None) -> Any:
        return self.__by_name.get(name, default)

    def keys(self) -> Iterable[str]:
        return self.__by_name.keys()

    def values(self) -> Iterable[Any]:
        return self.__by_name.values()

    def items(self) -> Iterable[tuple[str, Any]]:
        return self.__by_name.items()

    def __len__(self) -> int:
        return len(self.__by_name)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__by_name.values())

    def __contains__(self, name: object) -> bool:
        return name in self.__by_name

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self.__by_name:
                raise unknown_name(self.__kind, key, self.__by_name)
            return self.__by_name[key]
        if not isinstance(key, int | np.integer | Signal):
            return _array(self)[key]
        position = int(key)
        if not -len(self) <= position < len(self):
            names = ", ".join(self.__by_name) or "none"
            raise InputError(f"There is no {self.__kind} at position {position}. Counting from 0: {names}.")
        return list(self)[position]

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "_Named__")):
            raise AttributeError(name)
        if name in _ARRAY_ATTRIBUTES and self.__kind not in ("param", "parameter", "gene"):
            return getattr(_array(self), name)
        raise UnknownAttribute(str(unknown_name(self.__kind, name, self.__by_name)))

    def __setitem__(self, key: Any, value: Any) -> None:
        raise InputError(f"A {self.__kind} cannot be assigned to. Use a new variable, or return the new value.")

    __setattr__ = __setitem__

    def __repr__(self) -> str:
        return "(" + ", ".join(f"{name}={value}" for name, value in self.__by_name.items()) + ")"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        values = list(self)
        return np.array(values, dtype=object if holds_signal(values) else dtype or float)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        # `x += 1` makes a new array, as it would for a tuple.
        if out is not None and not isinstance(out[0], Named):
            options["out"] = out
        return getattr(ufunc, method)(*[_array(v) if isinstance(v, Named) else v for v in inputs], **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        result = run_function(function, args, options)
        return result if holds_signal(args) or not isinstance(result, np.ndarray) else _array(result)


def _array(vector: Any) -> np.ndarray:
    values = np.asarray(vector)
    if holds_signal(values):
        return fillable(values)
    return values.astype(float) if values.dtype == object else values


def map_named(function: Any, vector: Named) -> Named:
    """The same names, with `function` applied to each value."""
    fields = vars(vector)
    return Named(fields["_Named__kind"], fields["_Named__by_name"], map(function, vector))
