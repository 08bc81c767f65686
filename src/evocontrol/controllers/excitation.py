"""Sine waves on the inputs, with no feedback, which show what a plant's signals are like."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from evocontrol.controllers.family import Family, FixedForm, Survey
from evocontrol.controllers.genes import Gene
from evocontrol.model.interface import Interface
from evocontrol.trace.named import Named


def input_sizes(interface: Interface) -> list[float]:
    """How far each input may usefully move from its start."""
    return [
        max((abs(end - entry.start) for end in (entry.low, entry.high) if end is not None), default=0)
        or abs(entry.start)
        or 1.0
        for entry in interface.inputs
    ]


class _SineWaves(Family):
    name = "waves"

    def bind(self, interface: Interface, survey: Survey | None = None) -> Excitation:
        return Excitation(interface)


class Excitation(FixedForm):
    """A candidate of zeros does nothing."""

    memory_names = ("step",)

    def __init__(self, interface: Interface) -> None:
        super().__init__(_SineWaves(), interface)
        self.gene_names = tuple(f"{u}.{part}" for part in ("size", "rate", "phase") for u in interface.input_names)

    def idle(self, count: int) -> np.ndarray:
        return np.zeros((count, len(self.gene_names)))

    def random(self, count: int, horizon: int, rng: np.random.Generator) -> np.ndarray:
        shape = count, len(self.interface.inputs)
        sizes = rng.uniform(0.1, 1, shape) * input_sizes(self.interface)
        return np.hstack([sizes, float(horizon) ** -rng.random(shape), rng.uniform(0, 2 * np.pi, shape)])

    def space(self, survey: Survey) -> list[Gene]:
        return []

    def step(self, f: Named, g: Named, m: Named) -> tuple[list[Any], list[Any]]:
        waves = [
            u.start + g[f"{u.name}.size"] * np.sin(g[f"{u.name}.rate"] * m.step + g[f"{u.name}.phase"])
            for u in self.interface.inputs
        ]
        return waves, [m.step + 1]

    def describe(self, genes: Mapping[str, float]) -> str:
        return "sine waves"
