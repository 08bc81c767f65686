"""Copying, comparing and extrapolating the values that a function leaves behind, whatever they are nested in."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Container, Sequence
from enum import Enum
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np

from evocontrol.trace.arrays import fillable
from evocontrol.trace.blame import is_users_class
from evocontrol.trace.reach import ATOMS
from evocontrol.trace.signal import Signal, is_bool

# A value that has been seen in so many forms goes on changing. A cache has two: empty and filled.
_DRIFTING = 3
_DEEPEST = 8  # levels of nesting that are looked into, which also ends a cycle
_LONGEST_GROWTH = 20_000  # entries that a growing list is given


class Structures:
    """The objects whose ids are in `lasting` were there before the call, and are never copied."""

    def __init__(self, lasting: Container[int], unknown: Signal) -> None:
        self._lasting, self._unknown = lasting, unknown

    def _parts(self, value: Any, depth: int) -> dict[Any, Any] | None:
        if type(value) in ATOMS or id(value) in self._lasting or depth > _DEEPEST:
            return None
        if isinstance(value, dict):
            return dict(value)
        if isinstance(value, list | tuple | deque | set):
            return dict(enumerate(value))
        if isinstance(value, np.ndarray):
            return dict(enumerate(value.flat)) if value.dtype == object else None
        is_record = isinstance(value, SimpleNamespace) or (is_users_class(type(value)) and not isinstance(value, Enum))
        return dict(vars(value)) if is_record and hasattr(value, "__dict__") else None

    def copied(self, value: Any, depth: int = 0) -> Any:
        """A value as a later call would find it: a signal in it is then no longer a known one."""
        if isinstance(value, Signal):
            return self._unknown
        if (parts := self._parts(value, depth)) is not None:
            ids = list(map(id, parts.values()))  # a list that was made to grow repeats one entry
            copies = {
                key: self.copied(part, depth + 1) for key, part in dict(zip(ids, parts.values(), strict=True)).items()
            }
            return _rebuilt(value, dict(zip(parts, map(copies.get, ids), strict=True)))
        return value.copy() if type(value) is np.ndarray and id(value) not in self._lasting else value

    def fingerprint(self, value: Any, depth: int = 0) -> Any:
        """Equal for copies that no function could tell apart."""
        if (parts := self._parts(value, depth)) is not None:
            return type(value), tuple([(key, self.fingerprint(part, depth + 1)) for key, part in parts.items()])
        if isinstance(value, Real | str | bytes | np.bool_):
            return str(value) if isinstance(value, float | np.ndarray) else value, is_bool(value)
        return value.tobytes() if type(value) is np.ndarray else id(value)

    def aged(self, forms: Sequence[Any], calls: int, symbolic: bool, depth: int = 0) -> Any:
        """What a value that has had these forms may be after so many more calls.

        Counters go on counting, lists grow and delay lines fill. If `symbolic`, a counter may hold any number.
        """
        last = forms[-1]
        forms = [form for form in forms if type(form) is type(last) or _is_number(form)]
        if len({self.fingerprint(form, depth) for form in forms}) < _DRIFTING:
            return last
        if _is_number(last):
            first = next((form for form in forms if _is_number(form) and form != last), last)
            return self._unknown if symbolic else last + (last - first) * calls
        if type(last) is np.ndarray and last.dtype.kind in "fi":
            return _aged_array(forms, calls)
        all_parts = [parts for form in forms if (parts := self._parts(form, depth)) is not None]
        if self._parts(last, depth) is None:
            return last
        parts = all_parts[-1]
        if isinstance(last, list | tuple | deque | np.ndarray) and parts:
            if len({len(other) for other in all_parts}) > 1 and not isinstance(last, np.ndarray):
                return _rebuilt(last, dict(enumerate([*last, *[last[-1]] * min(calls, _LONGEST_GROWTH)])))
            moved = [self._moved(all_parts[0], other, depth) for other in all_parts]
            if len(set(moved)) > _DRIFTING:
                entry = parts[max(moved[-1] or parts)]
                return _rebuilt(last, dict.fromkeys(parts, self._unknown if symbolic and _is_number(entry) else entry))
        columns = {key: [other[key] for other in all_parts if key in other] for key in parts}
        return _rebuilt(last, {key: self.aged(column, calls, symbolic, depth + 1) for key, column in columns.items()})

    def _moved(self, first: dict[Any, Any], later: dict[Any, Any], depth: int) -> frozenset[int]:
        """The positions at which two forms of a sequence differ."""
        differing = (key for key, part in later.items() if part is not first.get(key))
        return frozenset(
            k for k in differing if self.fingerprint(later[k], depth) != self.fingerprint(first.get(k), depth)
        )


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not is_bool(value)


def _aged_array(forms: list[Any], calls: int) -> np.ndarray:
    """An array of plain numbers can hold no signal, so its entries go on as they began."""
    last = forms[-1]
    alike = [form for form in forms if np.shape(form) == last.shape]
    if len(alike) < _DRIFTING:
        return np.concatenate([last, np.repeat(last[-1:], min(calls, _LONGEST_GROWTH), axis=0)])
    steps = last - alike[0]
    is_delay_line = len({(form != alike[0]).tobytes() for form in alike}) > _DRIFTING
    return np.asarray(last + calls * (steps.flat[np.abs(steps).argmax()] if is_delay_line else steps))


def _rebuilt(like: Any, parts: dict[Any, Any]) -> Any:
    """A value of the same kind with other parts."""
    items = list(parts.values())
    if isinstance(like, np.ndarray):
        return fillable(np.fromiter(items, object).reshape(like.shape))
    if isinstance(like, tuple):
        return tuple.__new__(type(like), items)
    new = copy.copy(like)
    if isinstance(new, list | deque | set):
        new.clear()
        (new.update if isinstance(new, set) else new.extend)(items)
    else:
        entries = new if isinstance(new, dict) else vars(new)
        for key, part in parts.items():
            entries[key] = part
    return new
