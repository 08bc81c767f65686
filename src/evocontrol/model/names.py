"""Checks on what users give, or return, by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from evocontrol.errors import InputError, brief, unknown_name


def by_name(given: Any, what: str, default: Any = None) -> dict[str, Any]:
    """A dict keyed by names. With a `default`, a list of names will do too."""
    if isinstance(given, set | frozenset) and default is not None and len(given) > 1:
        raise InputError(f"{what} is a set, whose order changes from run to run. Put the names in square brackets.")
    if default is not None and isinstance(given, Iterable) and not isinstance(given, Mapping):
        names = [given] if isinstance(given, str) else list(given)
        if repeated := [name for name, count in Counter(n for n in names if isinstance(n, str)).items() if count > 1]:
            raise InputError(f"The name {repeated[0]!r} stands twice in {what}.")
        given = {name if isinstance(name, str) else None: default for name in names}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) and name for name in given):
        raise InputError(f"{what} must be a dict whose keys are names, but is {brief(given)}.")
    return dict(given)


def function_name(function: Any) -> str:
    return f"{getattr(function, '__name__', type(function).__name__)}()"


def one_for_each(returned: Any, names: Iterable[str], function: Any, kind: str, advice: str) -> list[Any]:
    """What a user's function returned, as one value for each name: from a list, a dict, or a lone value."""
    names = list(names)
    if isinstance(returned, Mapping):
        if unknown := [name for name in returned if name not in names]:
            raise unknown_name(kind, unknown[0], names)
        returned = [returned[name] for name in names if name in returned]
    values = [] if returned is None else list(np.ravel(np.array(returned, dtype=object)))
    if len(values) != len(names):
        code = getattr(function, "__code__", None)
        where = f"{code.co_filename}, line {code.co_firstlineno}: " if code else ""
        count = "nothing" if returned is None else f"{len(values)} value{'s' * (len(values) != 1)}"
        raise InputError(
            f"{where}{function_name(function)} returned {count} for {len(names)} "
            f"{kind}{'s' * (len(names) != 1)} ({', '.join(names)}). {advice}"
        )
    return values


def devices(given: Any, what: str, kind: type) -> dict[str, Any]:
    devices = by_name(given, what, kind())
    for name, device in devices.items():
        if not isinstance(device, kind):
            raise InputError(f"{what}[{name!r}] must be an ec.{kind.__name__}(...), but is {device!r}.")
    return devices
