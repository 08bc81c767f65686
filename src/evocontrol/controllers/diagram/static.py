"""Blocks without memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evocontrol.controllers.diagram.block import DiagramBlock, Values, listed
from evocontrol.errors import InputError

MAX_WEIGHTS = 200  # of a network; it runs as straight-line code, which compiles slowly beyond that


class Point(DiagramBlock, frozen=True, tag="point"):
    """Only names a signal, so that the loop can be broken there."""


class Gain(DiagramBlock, frozen=True, tag="gain"):
    parameters = ("k",)

    def at_rest(self, x: Sequence[Any], p: Values) -> Any:
        return p["k"] * x[0]

    def partials(self, p: Values, period: float) -> Sequence[Any]:
        return [p["k"]]

    def summary(self, p: Mapping[str, float], period: float) -> str:
        return listed(k=p["k"])


class LookupTable(DiagramBlock, frozen=True, tag="table"):
    """A constant that is scheduled: its one signal is its axis."""

    parameters = ("value",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.points:
            raise InputError(f"Table {self.name!r} needs the points of its axis.")

    @property
    def ports(self) -> int:
        return 0

    def scheduled(self, slots: Values, axis: Any) -> dict[str, Any]:
        first, *_, last = self.slots("value")
        chord = (slots[last] - slots[first]) / (self.points[-1] - self.points[0])
        return {**super().scheduled(slots, axis), "chord": chord}

    def at_rest(self, x: Sequence[Any], p: Values) -> Any:
        return p["value"]

    def partials(self, p: Values, period: float) -> Sequence[Any]:
        return [p["chord"]]

    def summary(self, p: Mapping[str, float], period: float) -> str:
        return f"{p['value']:.6g}"


class Perceptron(DiagramBlock, frozen=True, kw_only=True, tag="mlp"):
    """Σ out[j] tanh(Σ weight[j,i] x[i] + bias[j])."""

    signals: int
    hidden: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.signals, self.hidden) < 1 or self.hidden * (self.signals + 2) > MAX_WEIGHTS:
            raise InputError(
                f"Network {self.name!r} must have a signal, a neuron, and at most {MAX_WEIGHTS} weights. "
                "For a larger one, use ec.MLP."
            )

    @property
    def ports(self) -> int:
        return self.signals

    def parameter_names(self) -> tuple[str, ...]:
        neurons, ports = range(self.hidden), range(self.signals)
        return tuple(name for j in neurons for name in (*(f"w{j}_{i}" for i in ports), f"bias{j}", f"out{j}"))

    def at_rest(self, x: Sequence[Any], p: Values) -> Any:
        sums = (sum((p[f"w{j}_{i}"] * signal for i, signal in enumerate(x)), p[f"bias{j}"]) for j in range(self.hidden))
        return sum(p[f"out{j}"] * np.tanh(total) for j, total in enumerate(sums))

    def partials(self, p: Values, period: float) -> Sequence[Any]:
        return [None] * self.signals

    def summary(self, p: Mapping[str, float], period: float) -> str:
        def neuron(j: int) -> str:
            terms = " ".join(f"{p[f'w{j}_{i}']:+.6g} x{i + 1}" for i in range(self.signals))
            return f"{p[f'out{j}']:+.6g} tanh({terms} {p[f'bias{j}']:+.6g})"

        return " ".join(map(neuron, range(self.hidden)))
