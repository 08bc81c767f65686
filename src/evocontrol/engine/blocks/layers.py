"""A layered network as loops, so that compiling takes no longer for many weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from evocontrol.controllers.mlp import Layer, Layers
from evocontrol.controllers.networks.activations import ACTIVATIONS
from evocontrol.engine.blocks.base import Batch, Block
from evocontrol.engine.emit import emit, real
from evocontrol.engine.ir import Array, Code, Value
from evocontrol.model.interface import Input
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

_TILE = 4  # neurons summed together, so that each source is loaded once and the sums overlap
_FEWEST_TO_SHARE = 4  # episodes of a candidate


@cache
def _graphs(activation: str, inputs: tuple[Input, ...]) -> tuple[Graph, Graph]:
    return (
        trace(lambda sums: [ACTIVATIONS[activation](sums[0])], 1),
        trace(lambda sums: [entry.squashed(z) for entry, z in zip(inputs, sums, strict=True)], len(inputs)),
    )


@dataclass(frozen=True)
class Looped(Block):
    layers: tuple[Layer, ...]
    sources: tuple[int, ...]  # positions among the features
    activation: Graph
    output: Graph
    sharing: bool

    @property
    def width(self) -> int:
        return sum(layer.neurons * (layer.fan_in + 1) for layer in self.layers)

    @property
    def memory_size(self) -> int:
        return sum(layer.neurons for layer in self.layers if layer.recurrent)

    @property
    def work(self) -> int:
        return self.width + 15 * sum(layer.neurons for layer in self.layers)

    @property
    def shared(self) -> bool:
        return self.sharing

    def step(self, code: Code, row: Array, memory: Array, features: Sequence[Value]) -> list[Value]:
        incoming = code.array(self.layers[0].fan_in)
        for position, source in enumerate(self.sources):
            incoming[position] = features[source]
        for layer, following in zip(self.layers, (*self.layers[1:], None), strict=True):
            outgoing = code.array(following.fan_in if following else layer.neurons)
            with code.count(layer.neurons * layer.recurrent) as index:
                incoming[index + layer.sources] = memory[index]
            tiles, rest = divmod(layer.neurons, _TILE)
            with code.count(tiles) as tile:
                self._neurons(code, layer, row, incoming, outgoing, tile * _TILE, _TILE)
            if rest:
                self._neurons(code, layer, row, incoming, outgoing, tiles * _TILE, rest)
            if following:
                with code.count(layer.neurons) as index:
                    outgoing[index] = value = real(emit(code, self.activation, [outgoing[index]])[0])
                    if layer.recurrent:
                        memory[index] = value
            memory = memory.after(layer.neurons * layer.recurrent)
            row, incoming = row.after(layer.neurons * (layer.fan_in + 1)), outgoing
        return [real(value) for value in emit(code, self.output, incoming.first(self.layers[-1].neurons))]

    @staticmethod
    def _neurons(
        code: Code, layer: Layer, row: Array, incoming: Array, outgoing: Array, first: Value | int, count: int
    ) -> None:
        weights = [row.after((first + n) * (layer.fan_in + 1)) for n in range(count)]
        sums = [code.variable() for _ in weights]
        for total, own in zip(sums, weights, strict=True):
            total.set(own[layer.fan_in])
        with code.count(layer.fan_in) as index:
            source = incoming[index]
            for total, own in zip(sums, weights, strict=True):
                total.set(code.fma(own[index], source, total.get()))
        for n, total in enumerate(sums):
            outgoing[first + n] = total.get()


def pack(form: Layers, candidates: np.ndarray, episodes: int) -> Batch:
    sources = tuple(form.interface.features.index(name) for name in form.features)
    graphs = _graphs(form.family.activation, form.interface.inputs)
    return Batch(Looped(form.layers, sources, *graphs, sharing=episodes >= _FEWEST_TO_SHARE), candidates)
