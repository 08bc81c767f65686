"""Formulas for the functions that some libraries lack: avr-libc, and MicroPython without its special functions.

Each is good to a few roundings, also near zero where the textbook formula loses its digits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from evocontrol.trace.signal import Tape
from evocontrol.trace.statements import Language, Statements, statements

_HUGE = 1e9  # from here on, 1 + x² is x² in a double, and x² still fits in a float


def _expm1(x: Any) -> Any:
    # Dividing by the logarithm of the rounded power cancels the error of that rounding (Kahan).
    power = np.exp(x)
    return np.where(abs(x) > 1, power - 1, np.where(power == 1, x, (power - 1) * x / np.log(power)))


def _log1p(x: Any) -> Any:
    total = 1 + x
    return np.where(total == 1, x, np.log(total) * np.where(x > 1, 1.0, x / (total - 1)))


def _sinh(x: Any) -> Any:
    growth = np.expm1(abs(x))
    return np.copysign(growth / 2 * (1 + 1 / (growth + 1)), x)


def _cosh(x: Any) -> Any:
    power = np.exp(abs(x))
    return (power + 1 / power) / 2


def _tanh(x: Any) -> Any:
    decay = np.expm1(-2 * abs(x))
    return np.copysign(decay / (decay + 2), x)


def _asinh(x: Any) -> Any:
    size = abs(x)
    usual = np.log1p(size + x * x / (1 + np.sqrt(1 + x * x)))
    return np.copysign(np.where(size > _HUGE, np.log(size) + math.log(2), usual), x)


def _acosh(x: Any) -> Any:
    return np.where(x > _HUGE, np.log(x) + math.log(2), np.log1p(x - 1 + np.sqrt(x - 1) * np.sqrt(x + 1)))


def _atanh(x: Any) -> Any:
    return np.copysign(np.log1p(2 * abs(x) / (1 - abs(x))) / 2, x)


# Each uses only those before it.
FORMULAS: dict[str, Callable[[Any], Any]] = {
    "expm1": _expm1, "log1p": _log1p, "sinh": _sinh, "cosh": _cosh, "tanh": _tanh,
    "asinh": _asinh, "acosh": _acosh, "atanh": _atanh,
}  # fmt: skip


def substitutes(used: Collection[str], lacking: Collection[str], language: Language) -> dict[str, Statements]:
    """The code, of the argument `x`, for each `lacking` function that is used; each after those that it calls."""
    needed, found = set(used), {}
    for name, formula in reversed(FORMULAS.items()):
        if name in needed and name in lacking:
            tape = Tape([1])  # and not `trace`, which would simplify (1 + x) - 1
            found[name] = statements(tape.graph([formula(tape.arguments[0][0])]), language, ["x"])
            needed |= found[name].operations
    return dict(reversed(found.items()))
