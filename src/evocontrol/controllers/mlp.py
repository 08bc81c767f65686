"""A layered neural network of fixed shape."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from evocontrol.controllers.family import Family, FixedForm, Survey, chosen_features, name_tuple, settle
from evocontrol.controllers.genes import Gene, free_gene
from evocontrol.controllers.networks.activations import ACTIVATIONS
from evocontrol.errors import InputError, unknown_name, whole
from evocontrol.model.interface import Interface
from evocontrol.trace.named import Named

MAX_WEIGHTS = 100_000
_MOST_UNROLLED = 80  # weights; beyond this, loops compile faster and run as fast


@dataclass(frozen=True)
class MLP(Family):
    """Hidden layers of the given sizes, then one output for each input, which tanh fits into its limits.

    If `recurrent`, each hidden layer also sees its own outputs of the step before. Genes run layer by layer and
    neuron by neuron: a neuron's weights, then its recurrent weights, then its bias.
    """

    name = "mlp"
    hidden: Any = (8,)
    activation: str = "tanh"
    recurrent: bool = False
    features: Sequence[str] | None = None

    def __post_init__(self) -> None:
        sizes = self.hidden if np.ndim(self.hidden) else (self.hidden,)
        hidden = tuple(whole(size, "The size of a hidden layer") for size in sizes)
        if self.activation not in ACTIVATIONS:
            raise unknown_name("activation", self.activation, ACTIVATIONS)
        if self.recurrent and not hidden:
            raise InputError("A recurrent MLP needs a hidden layer to remember with.")
        settle(self, hidden=hidden, features=name_tuple(self.features))

    def bind(self, interface: Interface, survey: Survey | None = None) -> Layers:
        return Layers(self, interface)


class Layer(NamedTuple):
    sources: int
    neurons: int
    recurrent: bool

    @property
    def fan_in(self) -> int:
        return self.sources + self.neurons * self.recurrent


class Layers(FixedForm):
    family: MLP

    def __init__(self, family: MLP, interface: Interface) -> None:
        super().__init__(family, interface)
        self.features = chosen_features(family.features, interface)
        sizes = (len(self.features), *family.hidden, len(interface.inputs))
        self.layers = tuple(
            Layer(sizes[n], sizes[n + 1], family.recurrent and n < len(family.hidden)) for n in range(len(sizes) - 1)
        )
        weights = sum(layer.neurons * (layer.fan_in + 1) for layer in self.layers)
        if weights > MAX_WEIGHTS:
            raise InputError(f"This MLP has {weights:,} weights; the limit is {MAX_WEIGHTS:,}. Use smaller layers.")
        self.block = "layers" if weights > _MOST_UNROLLED else "straight"
        self.gene_names = tuple(
            name
            for depth, layer in enumerate(self.layers, start=1)
            for neuron in range(layer.neurons)
            for name in (*(f"w{depth}[{neuron},{k}]" for k in range(layer.fan_in)), f"b{depth}[{neuron}]")
        )
        self.memory_names = tuple(
            f"h{depth}[{neuron}]"
            for depth, layer in enumerate(self.layers, start=1)
            for neuron in range(layer.neurons * layer.recurrent)
        )

    def space(self, survey: Survey) -> list[Gene]:
        known = dict(zip(self.interface.features, survey.feature_sizes, strict=True))
        incoming = [known[name] for name in self.features]
        reaches: list[float] = []
        for layer in self.layers:
            spread = 2 / math.sqrt(layer.fan_in)  # keeps a neuron's first sums near the bend of its activation
            neuron = [spread / size for size in incoming + [1.0] * (layer.fan_in - layer.sources)] + [spread / 2]
            gains = [1.0] * layer.neurons
            if layer is self.layers[-1]:
                pairs = zip(self.interface.inputs, survey.input_sizes, strict=True)
                gains = [1.0 if entry.is_bounded else size for entry, size in pairs]
            reaches += [gain * reach for gain in gains for reach in neuron]
            incoming = [1.0] * layer.neurons
        return [free_gene(name, reach) for name, reach in zip(self.gene_names, reaches, strict=True)]

    def step(self, f: Named, g: Named, m: Named) -> tuple[list[Any], list[Any]]:
        genes, past = iter(g), iter(m)
        values, remembered = [f[name] for name in self.features], []
        for layer in self.layers:
            sources = values + [next(past) for _ in range(layer.fan_in - layer.sources)]
            values = []
            for _ in range(layer.neurons):
                *weights, bias = (next(genes) for _ in range(layer.fan_in + 1))
                values.append(sum((w * source for w, source in zip(weights, sources, strict=True)), bias))
            if layer is not self.layers[-1]:
                values = [ACTIVATIONS[self.family.activation](value) for value in values]
            remembered += values * layer.recurrent
        return [entry.squashed(value) for entry, value in zip(self.interface.inputs, values, strict=True)], remembered

    def structure(self, genes: Mapping[str, float]) -> dict[str, Any]:
        return {"features": list(self.features), "layers": [list(layer) for layer in self.layers]}

    def describe(self, genes: Mapping[str, float]) -> str:
        shape = "-".join(map(str, (len(self.features), *(layer.neurons for layer in self.layers))))
        kind = "recurrent network" if self.family.recurrent else "network"
        return (
            f"{', '.join(self.interface.input_names)} = a {shape} {self.family.activation} {kind} "
            f"of {', '.join(self.features)} ({len(genes):,} weights)"
        )
