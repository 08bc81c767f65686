"""The changing attributes of an object as one flat dict, which is what a checkpoint stores."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import copy
from functools import reduce
from typing import Any


def get_state(owner: Any, names: Iterable[str]) -> dict[str, Any]:
    """A dotted name reaches into a part, as in `gaussian.mean`."""
    return {name: copy(reduce(getattr, name.split("."), owner)) for name in names}


def set_state(owner: Any, names: Iterable[str], state: Mapping[str, Any]) -> None:
    for name in names:
        *parts, last = name.split(".")
        setattr(reduce(getattr, parts, owner), last, copy(state[name]))


def within(name: str, state: Mapping[str, Any]) -> dict[str, Any]:
    """A part's own state, as it stands in its owner's."""
    return {f"{name}.{key}": value for key, value in state.items()}


def part(name: str, state: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `within`."""
    return {key.removeprefix(f"{name}."): value for key, value in state.items() if key.startswith(f"{name}.")}
