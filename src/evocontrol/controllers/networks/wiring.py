"""One network as plain data, to read, draw, save, trace or start a search from."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from evocontrol.controllers.networks.program import Program
from evocontrol.controllers.text import signed_sum
from evocontrol.errors import InputError


class Node(msgspec.Struct, frozen=True):
    bias: float
    activation: str


class Link(msgspec.Struct, frozen=True):
    source: int
    target: int
    weight: float
    recurrent: bool = False

    def reading(self, labels: Sequence[str]) -> str:
        return f"previous({labels[self.source]})" if self.recurrent else labels[self.source]


class Wiring(msgspec.Struct, frozen=True):
    """`nodes` are in order of evaluation, with the outputs last. Links number the inputs from 0, then the nodes.

    A node's value is its activation of the bias plus its weighted sources. A recurrent link reads its source
    as it was a step earlier. Before the first step, nodes were 0 and inputs already had their first values.
    """

    inputs: int
    outputs: int
    nodes: tuple[Node, ...]
    links: tuple[Link, ...]

    def __post_init__(self) -> None:
        size = self.inputs + len(self.nodes)
        if self.inputs < 1 or not 1 <= self.outputs <= len(self.nodes):
            raise InputError("A network needs an input, an output, and a node for each output.")
        for link in self.links:
            if not (0 <= link.source < size and self.inputs <= link.target < size):
                raise InputError(
                    f"{link} must lead to one of the nodes {self.inputs} to {size - 1}, from 0 to {size - 1}."
                )
            if link.source >= link.target and not link.recurrent:
                raise InputError(f"{link} does not lead to a later node, so it must be recurrent.")
        if len({(link.source, link.target, link.recurrent) for link in self.links}) < len(self.links):
            raise InputError("A network has the same link twice. Give it once, with the sum of the weights.")

    @classmethod
    def of(cls, program: Program, names: Sequence[str], functions: Sequence[Callable[[Any], Any]]) -> Wiring:
        """A program's only network. A hidden node that is constant goes into the biases of those it feeds."""
        inputs, biases = program.inputs, program.biases.tolist()
        ends = program.sources.tolist(), (program.targets + inputs).tolist()
        links = list(map(Link, *ends, program.weights.tolist(), program.recurrent.tolist()))
        remembered = {link.source for link in links if link.recurrent}
        numbers = {source: source for source in range(inputs)}
        constants: dict[int, float] = {}
        nodes, kept = [], []
        for index, incoming in enumerate(_by_target(links, inputs, len(biases))):
            bias = biases[index] + sum(link.weight * constants.get(link.source, 0.0) for link in incoming)
            varying = [link for link in incoming if link.source not in constants]
            activation = program.activations[index]
            if not varying and inputs + index not in remembered and index < len(biases) - program.outputs:
                with np.errstate(all="ignore"):
                    value = float(functions[activation](np.float64(bias)))
                if math.isfinite(value):
                    constants[inputs + index] = value
                    continue
            numbers[inputs + index] = len(numbers)
            nodes.append(Node(bias, names[activation]))
            kept += varying
        links = [Link(numbers[link.source], numbers[link.target], link.weight, link.recurrent) for link in kept]
        return cls(inputs, program.outputs, tuple(nodes), tuple(links))

    @property
    def hidden(self) -> int:
        return len(self.nodes) - self.outputs

    @property
    def remembered(self) -> list[int]:
        """The sources of the recurrent links."""
        return sorted({link.source for link in self.links if link.recurrent})

    def step(
        self, inputs: Sequence[Any], memory: Sequence[Any], functions: Mapping[str, Callable[[Any], Any]]
    ) -> tuple[list[Any], list[Any]]:
        """The outputs and the next memory, on numbers or signals. Memory holds the `remembered` values."""
        values, earlier = list(inputs), dict(zip(self.remembered, memory, strict=True))
        for node, incoming in zip(self.nodes, _by_target(self.links, self.inputs, len(self.nodes)), strict=True):
            terms = (link.weight * (earlier if link.recurrent else values)[link.source] for link in incoming)
            values.append(functions[node.activation](sum(terms, node.bias)))
        return values[-self.outputs :], [values[source] for source in earlier]

    def labels(self, inputs: Sequence[str] = ()) -> list[str]:
        """A name for each input and node: by default x1, x2..., then h1, h2... and y1, y2..."""
        labels = list(inputs)
        for prefix, count in (("x", self.inputs - len(labels)), ("h", self.hidden), ("y", self.outputs)):
            while not set(labels).isdisjoint(names := [f"{prefix}{number + 1}" for number in range(count)]):
                prefix += prefix[0]
            labels += names
        return labels

    def equations(self, inputs: Sequence[str] = ()) -> list[str]:
        """One line for each node, in which `previous(x)` is x a step earlier."""
        labels, lines = self.labels(inputs), []
        incoming = _by_target(self.links, self.inputs, len(self.nodes))
        for label, node, links in zip(labels[self.inputs :], self.nodes, incoming, strict=True):
            terms = [(link.weight, link.reading(labels)) for link in links]
            total = signed_sum([*terms, (node.bias, "")] if node.bias else terms)
            lines.append(
                f"{label} = {total}" if node.activation == "identity" else f"{label} = {node.activation}({total})"
            )
        return lines

    def __str__(self) -> str:
        return "\n".join(self.equations())


def _by_target(links: Sequence[Link], inputs: int, nodes: int) -> list[list[Link]]:
    incoming: list[list[Link]] = [[] for _ in range(nodes)]
    for link in links:
        incoming[link.target - inputs].append(link)
    return incoming
