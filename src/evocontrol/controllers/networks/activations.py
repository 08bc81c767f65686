"""Activations, built in and the user's own, as functions that take arrays and signals alike."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from evocontrol.errors import InputError, unknown_name
from evocontrol.trace.tracer import call, trace

Activation: TypeAlias = str | Callable[[Any], Any]

ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "tanh": np.tanh,
    "sigmoid": lambda z: 0.5 + 0.5 * np.tanh(0.5 * z),
    "steep_sigmoid": lambda z: 0.5 + 0.5 * np.tanh(2.45 * z),  # 1 / (1 + exp(-4.9 z)), from the 2002 paper
    "relu": lambda z: np.maximum(z, 0.0),
    "identity": lambda z: z,
    "clamped": lambda z: np.minimum(np.maximum(z, -1.0), 1.0),
    "abs": np.abs,
    "square": lambda z: z * z,
    "sin": np.sin,
    "gauss": lambda z: np.exp(-z * z),
}


def function_of(activation: Activation) -> Callable[[Any], Any]:
    if isinstance(activation, str):
        if activation not in ACTIVATIONS:
            raise unknown_name("activation", activation, ACTIVATIONS)
        return ACTIVATIONS[activation]
    if not callable(activation):
        raise InputError(f"An activation must be a name or a function of one number, but is {activation!r}.")

    def of_one(sums: list[Any]) -> list[Any]:
        value = call(activation, sums[0])
        if isinstance(value, list | tuple | dict | str | None):
            raise InputError(f"The activation {name_of(activation)} must return one number.")
        return [value]

    # Traced, a function that was written for one number, perhaps with `if`, also runs on arrays.
    graph = trace(of_one, 1, check=[([z],) for z in (0.3, 1.7)])
    return lambda z: graph([z])[0]


def name_of(activation: Activation) -> str:
    name = activation if isinstance(activation, str) else getattr(activation, "__name__", "")
    return name if name.isidentifier() else "custom"
