"""The error that bad input raises, and the checks that every layer shares."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any

_LONGEST_SHOWN = 120  # characters of a value in a message


class InputError(ValueError):
    """Something that the user gave is wrong. The message names the cause and the way out."""


def brief(value: object) -> str:
    """A value as a message shows it: a result, a table or a long list must not bury the cause."""
    text = repr(value)
    return text if len(text) <= _LONGEST_SHOWN and "\n" not in text else f"a {type(value).__name__}"


def unknown_name(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a name that is not among `valid`, with the nearest match."""
    names = list(valid)
    if not names:
        return InputError(f"Unknown {kind} {name!r}: none is declared.")
    nearest = get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(names)}.")


def extra(module: str, name: str) -> Any:
    """A module that comes with an extra."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f'This needs the extra "{name}". Install it with: pip install "evocontrol[{name}]"') from None


def finite(value: Any, what: str) -> float:
    """`value` as a finite float."""
    try:
        number = math.nan if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{what} must be a finite number, but is {brief(value)}.")
    return number


def positive(value: Any, what: str, *, or_zero: bool = False) -> float:
    """`value` as a finite float above zero."""
    number = finite(value, what)
    if number < 0 or (number == 0 and not or_zero):
        raise InputError(f"{what} must be {'zero or more' if or_zero else 'above zero'}, but is {brief(value)}.")
    return number


def whole(value: Any, what: str, least: int = 1, most: int | None = None) -> int:
    """`value` as an integer from `least` to `most`. A float such as 1e4 will do."""
    try:
        number = int(value) if isinstance(value, float) and value.is_integer() else operator.index(value)
    except TypeError:
        raise InputError(f"{what} must be a whole number, but is {brief(value)}.") from None
    if number < least:
        raise InputError(f"{what} must be at least {least}, but is {number}.")
    if most is not None and number > most:
        raise InputError(f"{what} must be at most {most:,}, but is {number:,}.")
    return number


def interval(value: Any, what: str) -> tuple[float, float]:
    """`value` as a finite pair (low, high) with low < high."""
    try:
        low, high = value
    except (TypeError, ValueError):
        raise InputError(f"{what} must be a pair (low, high), but is {brief(value)}.") from None
    low, high = finite(low, f"The low end of {what}"), finite(high, f"The high end of {what}")
    if low >= high:
        fault = "empty" if low == high else "reversed"
        raise InputError(f"The range of {what}, ({low:g}, {high:g}), is {fault}. Give low < high.")
    return low, high
