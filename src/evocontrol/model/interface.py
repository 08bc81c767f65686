"""All that a controller knows of its problem."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from evocontrol.trace.graph import Graph

MAX_OPTIONS = 256
BIAS = "bias"  # the name of a feature that is always 1
_DTYPES = {"float16", "float32", "float64", *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64))}


class Input(msgspec.Struct, frozen=True):
    """One of the plant's inputs. None stands for no limit."""

    name: str
    low: float | None = None
    high: float | None = None
    rate: float | None = None
    start: float = 0.0
    safe: float = 0.0

    def __post_init__(self) -> None:
        low, high = self.bounds
        numbers = (self.low, self.high, self.rate, self.start, self.safe)
        if not all(math.isfinite(number) for number in numbers if number is not None):
            raise ValueError(f"input {self.name!r} has a number that is not finite")
        if self.rate is not None and self.rate <= 0:
            raise ValueError(f"the rate of input {self.name!r} is not above zero")
        if not (low < high and low <= self.start <= high and low <= self.safe <= high):
            raise ValueError(f"the limits of input {self.name!r} do not hold its start and safe values")

    @property
    def bounds(self) -> tuple[float, float]:
        return -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high

    @property
    def is_bounded(self) -> bool:
        return self.low is not None and self.high is not None

    def limited(self, command: Any) -> Any:
        command = command if self.low is None else np.maximum(command, self.low)
        return command if self.high is None else np.minimum(command, self.high)

    def squashed(self, value: Any) -> Any:
        """Any number mapped smoothly into the limits by tanh; without both limits, added to the start."""
        if self.low is None or self.high is None:
            return self.start + value
        return (self.high + self.low) / 2 + (self.high - self.low) / 2 * np.tanh(value)


class DiscreteInput(msgspec.Struct, frozen=True):
    """An input that takes one of `count` whole numbers, from `first` on."""

    name: str
    first: int
    count: int

    def __post_init__(self) -> None:
        if not 2 <= self.count <= MAX_OPTIONS or abs(self.first) > 2**23:
            raise ValueError(f"{self.name!r} must have from 2 to {MAX_OPTIONS} options, none beyond ±2²³")

    @property
    def input(self) -> Input:
        first = float(self.first)
        return Input(self.name, first, first + self.count - 1, None, first, first)

    @property
    def scores(self) -> tuple[Input, ...]:
        """A law gives each option but the first a score. The first scores 0, and the highest is taken."""
        return tuple(Input(f"{self.name}_score{option}") for option in range(1, self.count))


class Action(msgspec.Struct, frozen=True):
    """How a Gymnasium environment takes the inputs."""

    shape: tuple[int, ...]
    dtype: str
    choices: tuple[DiscreteInput, ...] = ()  # one for each element, if the action is discrete
    undecided: bool = False  # the interface's inputs are still the choices' scores

    def __post_init__(self) -> None:
        if self.dtype not in _DTYPES or min(self.shape, default=1) < 1:
            raise ValueError(f"an action cannot have the type {self.dtype[:20]!r} and the shape {self.shape}")

    @property
    def inputs(self) -> int:
        return sum(choice.count - 1 for choice in self.choices) if self.undecided else math.prod(self.shape)

    def each(self, commands: Any) -> Any:
        """One action for each row of commands."""
        actions = np.array(commands, self.dtype).reshape(-1, *self.shape)
        if self.shape:
            return actions
        return actions.tolist() if self.choices else [np.array(action) for action in actions]


class Interface(msgspec.Struct, frozen=True, cache_hash=True, omit_defaults=True):
    dt: float
    readings: tuple[str, ...]
    setpoints: tuple[str, ...]
    features: tuple[str, ...]
    inputs: tuple[Input, ...]
    featurize: Graph  # (readings, setpoints) -> features
    action: Action | None = None

    def __post_init__(self) -> None:
        if not 0 < self.dt < math.inf or not self.inputs:
            raise ValueError("dt must be above zero, and there must be an input")
        for names in (self.readings, self.setpoints, self.features, self.input_names):
            if len(set(names)) != len(names):
                raise ValueError("a name stands twice")
        if self.action and self.action.inputs != len(self.inputs):
            raise ValueError("the action does not fit the inputs")
        check_shape(self.featurize, "featurize", (len(self.readings), len(self.setpoints)), len(self.features))

    @property
    def bias(self) -> str | None:
        """The feature that is always 1, if it has been given one."""
        if BIAS not in self.features:
            return None
        place, graph = self.features.index(BIAS), self.featurize
        return BIAS if not any(graph.used(0, [place]) + graph.used(1, [place])) and self._at_zero[place] == 1 else None

    @property
    def _at_zero(self) -> list[Any]:
        return self.featurize([0.0] * len(self.readings), [0.0] * len(self.setpoints))

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self.inputs)


def check_shape(graph: Graph, name: str, arguments: Sequence[int], outputs: int) -> None:
    """Refuse a graph, perhaps from a file, that does not fit the place where it is used."""
    if not all(map(math.isfinite, graph.constants)):
        raise ValueError(f"graph {name!r} has a constant that is not finite")
    if graph.arguments != tuple(arguments) or len(graph.outputs) != outputs:
        raise ValueError(
            f"graph {name!r} maps {graph.arguments} to {len(graph.outputs)} values, not {tuple(arguments)} to {outputs}"
        )
