"""A Gymnasium environment's spaces as readings and inputs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from evocontrol.errors import InputError, extra
from evocontrol.model.interface import Action, DiscreteInput, Input

MAX_SIGNALS = 1000  # readings, and likewise inputs


def reading_names(space: Any, stated: Sequence[str] | None) -> tuple[str, ...]:
    if not isinstance(space, extra("gymnasium.spaces", "gym").Box):
        raise InputError(
            f"The observation space must be a Box, but is {space!s:.200}. "
            "Give a function that makes the environment and wraps it in gymnasium.wrappers.FlattenObservation."
        )
    return _names(stated, math.prod(space.shape), "obs", "readings")


def inputs_and_action(space: Any, stated: Sequence[str] | None) -> tuple[tuple[Input, ...], Action]:
    """For a discrete action, the inputs are the scores of its options."""
    spaces = extra("gymnasium.spaces", "gym")
    is_box = isinstance(space, spaces.Box) and space.dtype.kind == "f"
    if not (is_box or isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)):
        raise InputError(
            f"The action space must be a Box of floats, Discrete, MultiDiscrete or MultiBinary, but is {space!s:.200}."
        )
    shape, dtype = tuple(map(int, space.shape)), space.dtype.name
    names = _names(stated, math.prod(shape), "action", "inputs")

    def each(values: Any) -> list[Any]:
        return list(np.broadcast_to(values, shape).ravel().tolist())

    try:
        if is_box:
            return tuple(map(bounded_input, names, each(space.low), each(space.high))), Action(shape, dtype)
        counts = 2 if isinstance(space, spaces.MultiBinary) else getattr(space, "nvec", None)
        choices = tuple(
            map(DiscreteInput, names, each(getattr(space, "start", 0)), each(space.n if counts is None else counts))
        )
    except ValueError as error:
        raise InputError(f"Cannot drive the action space {space!s:.200}: {error}.") from None
    return tuple(entry for choice in choices for entry in choice.scores), Action(shape, dtype, choices, undecided=True)


def bounded_input(name: str, low: float, high: float, start: float = 0.0, safe: float = 0.0) -> Input:
    """A limit as large as a float can be stands for none."""
    ends = (float(end) if abs(end) < 1e38 else None for end in (low, high))
    return Input(name, *ends, None, *(float(min(max(value, low), high)) for value in (start, safe)))  # type: ignore


def _names(stated: Sequence[str] | None, count: int, stem: str, kind: str) -> tuple[str, ...]:
    if not 1 <= count <= MAX_SIGNALS:
        raise InputError(f"The environment has {count:,} {kind}; it must have from 1 to {MAX_SIGNALS:,}.")
    if stated is None:
        return tuple(f"{stem}{number}" for number in range(count)) if count > 1 else (stem,)
    if len(stated) != count:
        raise InputError(f"The environment has {count} {kind}, but {kind}= names {len(stated)}.")
    return tuple(stated)
