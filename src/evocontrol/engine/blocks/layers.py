"""A layered network as loops, so that compiling takes no longer for many weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from evocontrol.codegen.elementwise import Elementwise
from evocontrol.codegen.emit import emit, real
from evocontrol.codegen.ir import Array, Code, Value
from evocontrol.codegen.products import Product
from evocontrol.controllers.mlp import Layer, Layers, filtered_rate
from evocontrol.controllers.networks.activations import ACTIVATIONS
from evocontrol.engine.blocks.base import Batch, Block
from evocontrol.model.interface import Input
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

_FEWEST_TO_SHARE = 4  # episodes of a candidate


@cache
def _graphs(activation: str, inputs: tuple[Input, ...], dt: float) -> tuple[Graph, Graph, Graph]:
    return (
        trace(lambda sums: [ACTIVATIONS[activation](sums[0])], 1),
        trace(lambda sums: [entry.squashed(z) for entry, z in zip(inputs, sums, strict=True)], len(inputs)),
        trace(lambda given: filtered_rate(given[0], given[1], given[2], dt), 3),
    )


@dataclass(frozen=True)
class Looped(Block):
    """A row is each neuron's weights and bias, and last the lag if there are rates. Memory is as in `Layers`."""

    layers: tuple[Layer, ...]
    sources: tuple[int, ...]  # positions among the features,
    rates: tuple[int, ...]  # also of those whose rates are taken
    flips: tuple[bool, ...]  # which of both change sign in the mirror image
    activation: Graph
    output: Graph
    rate: Graph
    sharing: bool

    @property
    def width(self) -> int:
        return sum(layer.neurons * (layer.fan_in + 1) for layer in self.layers) + bool(self.rates)

    @property
    def _sides(self) -> int:
        return 1 + any(self.flips)

    @property
    def _remembered(self) -> int:
        """How many neurons each side remembers."""
        return sum(layer.neurons for layer in self.layers if layer.recurrent)

    @property
    def memory_size(self) -> int:
        return len(self.rates) + self._sides * self._remembered

    @property
    def work(self) -> int:
        return self._sides * (self.width + 15 * sum(layer.neurons for layer in self.layers))

    @property
    def shared(self) -> bool:
        return self.sharing

    def start(
        self, code: Code, row: Array, memory: Array, fresh: Value, features: Sequence[Value], held: Sequence[Value]
    ) -> None:
        super().start(code, row, memory, fresh, features, held)
        for position, source in enumerate(self.rates):
            memory[position] = code.select(fresh, real(features[source]), memory[position])

    def step(self, code: Code, row: Array, memory: Array, features: Sequence[Value]) -> list[Value]:
        values = [real(features[source]) for source in self.sources]
        for position, source in enumerate(self.rates):
            rate, memory[position] = emit(code, self.rate, [features[source], memory[position], row[self.width - 1]])
            values.append(rate)
        neurons = memory.after(len(self.rates))
        sums = self._forward(code, row, neurons, values)
        if any(self.flips):
            image = [-value if flips else value for value, flips in zip(values, self.flips, strict=True)]
            others = self._forward(code, row, neurons.after(self._remembered), image)
            sums = [own - other for own, other in zip(sums, others, strict=True)]
        return [real(value) for value in emit(code, self.output, sums)]

    def _forward(self, code: Code, row: Array, memory: Array, values: Sequence[Value]) -> list[Value]:
        """The last layer's sums."""
        incoming = code.array(self.layers[0].fan_in)
        for position, value in enumerate(values):
            incoming[position] = value
        for layer, following in zip(self.layers, (*self.layers[1:], None), strict=True):
            outgoing = code.array(following.fan_in if following else layer.neurons)
            if layer.recurrent:
                incoming.after(layer.sources).copy(memory, layer.neurons)
            shape = layer.neurons, layer.fan_in, layer.fan_in + 1
            Product(row, incoming, outgoing, *shape, holds="genes", has_bias=True).emit()
            if following:
                Elementwise(self.activation, outgoing, layer.neurons).emit()
            if layer.recurrent:
                memory.copy(outgoing, layer.neurons)
            memory = memory.after(layer.neurons * layer.recurrent)
            row, incoming = row.after(layer.neurons * (layer.fan_in + 1)), outgoing
        return incoming.first(self.layers[-1].neurons)


def pack_layers(form: Layers, candidates: np.ndarray, episodes: int) -> Batch:
    interface, last = form.interface, form.layers[-1]
    sources, rates = (tuple(map(interface.features.index, names)) for names in (form.features, form.rates))
    graphs = _graphs(form.family.activation, interface.inputs, interface.dt)
    block = Looped(form.layers, sources, rates, tuple(form.flips), *graphs, sharing=episodes >= _FEWEST_TO_SHARE)
    if form.family.mirrored:  # its outputs have no genes for a bias
        ends = candidates.shape[1] - bool(rates) - last.fan_in * np.arange(last.neurons)
        candidates = np.insert(candidates, ends, 0.0, axis=1)
    return Batch(block, candidates)
