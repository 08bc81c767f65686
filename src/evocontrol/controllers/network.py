"""A neural network whose shape NEAT grows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from evocontrol.controllers.controller import Controller, Design
from evocontrol.controllers.family import (
    Family,
    Form,
    Survey,
    as_saved,
    chosen_features,
    name_tuple,
)
from evocontrol.controllers.networks.activations import ACTIVATIONS, Activation
from evocontrol.controllers.networks.program import Program
from evocontrol.controllers.networks.space import NetworkSpace
from evocontrol.controllers.networks.wiring import Link, Node, Wiring
from evocontrol.controllers.text import signed_sum
from evocontrol.errors import InputError, unknown_name
from evocontrol.model.fixed import settle
from evocontrol.model.interface import Interface
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace


@dataclass(frozen=True)
class Network(Family):
    """Starts with a link from each feature to each input, and grows nodes and links as they pay.

    Each hidden node has one of `activations`: names, or functions of one number. With `recurrent`, links may also
    read the step before. If `scaled`, the search sees each feature in units of its typical size.
    """

    name = "network"
    grows = is_nonlinear = True
    activations: Activation | Sequence[Activation] = "tanh"
    recurrent: bool = False
    features: Sequence[str] | None = None
    scaled: bool = True

    def __post_init__(self) -> None:
        activations = NetworkSpace(1, 1, activations=self.activations).choices
        settle(self, activations=activations, features=name_tuple(self.features))

    @property
    def takes_any_features(self) -> bool:
        return self.features is None

    @property
    def has_bias(self) -> bool:
        return True

    @classmethod
    def like(cls, controller: Controller) -> Network:
        structure = structure_of(controller)
        wiring = structure.wiring
        used = dict.fromkeys(node.activation for node in wiring.nodes[: wiring.hidden])
        if own := [name for name in used if name not in ACTIVATIONS]:
            raise InputError(f"The network has an activation of your own, {own[0]}. Give Network(activations=...) too.")
        features = tuple(structure.labels[: wiring.inputs])
        chosen = None if features == controller.design.interface.features else features
        return cls(tuple(used) or cls.activations, bool(wiring.remembered), chosen)

    def bind(self, interface: Interface, survey: Survey | None = None) -> Grown:
        return Grown(self, interface, survey if self.scaled else None)


class Structure(msgspec.Struct):
    """What a controller's file keeps of its network. The weights are in the features' own units."""

    wiring: Wiring
    labels: list[str]  # the features that it may read, then its nodes


class Grown(Form):
    """Outputs end in tanh, stretched over their inputs' limits. If an input lacks a limit, they are plain sums."""

    family: Network

    def __init__(self, family: Network, interface: Interface, survey: Survey | None) -> None:
        super().__init__(family, interface)
        self.features = chosen_features(family.features, interface)
        self.sources = tuple(map(interface.features.index, self.features))
        inputs = interface.inputs
        self._bounded = all(entry.is_bounded for entry in inputs)
        self._space = NetworkSpace(
            len(self.features),
            len(inputs),
            activations=family.activations,
            output="tanh" if self._bounded else "identity",
            recurrent=family.recurrent,
        )
        self._sizes = np.array([survey.feature_sizes[source] if survey else 1.0 for source in self.sources])
        self._offsets, self._gains = [], []
        for number, entry in enumerate(inputs):
            low, high = entry.bounds
            self._offsets.append((high + low) / 2 if entry.is_bounded else entry.start)
            self._gains.append((high - low) / 2 if entry.is_bounded else survey.input_sizes[number] if survey else 1.0)
        self._squashed = [entry.is_bounded and not self._bounded for entry in inputs]

    def space(self, survey: Survey | None = None) -> NetworkSpace:
        return self._space

    def program(self, candidates: np.ndarray) -> Program:
        """The candidates, with weights that take the features in their own units."""
        program = self._space.program(candidates)
        return replace(program, weights=program.weights / self._units(program.sources))

    def _units(self, sources: np.ndarray) -> np.ndarray:
        return np.append(self._sizes, 1.0)[np.minimum(sources, len(self._sizes))]

    def _commands(self, outputs: Sequence[Any]) -> list[Any]:
        parts = zip(outputs, self._offsets, self._gains, self._squashed, strict=True)
        return [offset + gain * (np.tanh(value) if squashed else value) for value, offset, gain, squashed in parts]

    @cached_property
    def activation_graphs(self) -> tuple[Graph, ...]:
        return tuple(trace(lambda z, function=function: [function(z[0])], 1) for function in self._space.functions)

    @cached_property
    def command_graph(self) -> Graph:
        """The outputs -> the commands."""
        return trace(self._commands, self._space.outputs)

    def linear_candidate(self, gains: np.ndarray, offsets: np.ndarray, survey: Survey) -> np.ndarray:
        size, inputs = len(self.features), self.interface.inputs
        weights = gains[:, self.sources] * self._sizes / np.array(self._gains)[:, None]
        biases = (offsets - self._offsets) / self._gains
        for number in np.flatnonzero([entry.is_bounded for entry in inputs]):
            biases[number] = np.arctanh(np.clip(biases[number], -0.99, 0.99))
            weights[number] *= np.cosh(biases[number]) ** 2
        nodes = tuple(Node(bias, str(self._space.output)) for bias in biases.tolist())
        links = tuple(Link(k, size + n, float(weight)) for (n, k), weight in np.ndenumerate(weights))
        return self._space.genome(Wiring(size, len(inputs), nodes, links))

    def controller(self, candidate: np.ndarray) -> Controller:
        space, interface = self._space, self.interface
        wiring = Wiring.of(self.program(candidate), space.names, space.functions)
        labels, remembered = wiring.labels(self.features), wiring.remembered
        functions = dict(zip(space.names, space.functions, strict=True))
        first_output = len(labels) - space.outputs

        def step(features: list[Any], memory: list[Any]) -> list[Any]:
            outputs, after = wiring.step([features[source] for source in self.sources], memory, functions)
            return [*self._commands(outputs), *after]

        def start(features: list[Any], held: list[Any], handover: list[Any]) -> list[Any]:
            before = [features[source] for source in self.sources] + [0.0] * wiring.hidden
            before += [
                handover[0] * (u - offset) / gain
                for u, offset, gain in zip(held, self._offsets, self._gains, strict=True)
            ]
            return [before[source] for source in remembered]

        lines = wiring.equations(self.features)
        for name, label, offset, gain, squashed in zip(
            interface.input_names, labels[first_output:], self._offsets, self._gains, self._squashed, strict=True
        ):
            terms = [(gain, f"tanh({label})" if squashed else label), (offset, "")]
            lines.append(f"{name} = {signed_sum(terms[: 1 + bool(offset)])}")
        genes = {f"w[{link.reading(labels)},{labels[link.target]}]": link.weight for link in wiring.links}
        genes |= {f"b[{label}]": node.bias for label, node in zip(labels[space.inputs :], wiring.nodes, strict=True)}
        return Controller(
            Design(
                self.family.name,
                "\n".join(lines),
                genes,
                interface,
                tuple(f"previous({labels[source]})" for source in remembered),
                trace(step, len(interface.features), len(remembered)),
                trace(start, len(interface.features), len(interface.inputs), 1),
                as_saved(Structure(wiring, labels)),
            )
        )

    def candidate(self, controller: Controller) -> np.ndarray:
        structure = structure_of(controller)
        if (names := controller.design.interface.input_names) != self.interface.input_names:
            raise InputError(
                f"The starting controller's inputs ({', '.join(names)}) are not the problem's "
                f"({', '.join(self.interface.input_names)})."
            )
        wiring, shift = structure.wiring, len(self.features) - structure.wiring.inputs

        def moved(link: Link) -> Link:
            """Features are matched by name, so this problem may have others besides."""
            if link.source >= wiring.inputs:
                return Link(link.source + shift, link.target + shift, link.weight, link.recurrent)
            if (name := structure.labels[link.source]) not in self.features:
                raise InputError(
                    f"The starting controller reads {name!r}. {unknown_name('feature', name, self.features)}"
                )
            source = self.features.index(name)
            return Link(source, link.target + shift, link.weight * self._sizes[source], link.recurrent)

        return self._space.genome(
            Wiring(len(self.features), wiring.outputs, wiring.nodes, tuple(map(moved, wiring.links)))
        )


def structure_of(controller: Controller) -> Structure:
    """The nodes and links of a controller of the network family."""
    design = controller.design
    if design.family != Network.name:
        raise InputError(
            f"The controller is of the {design.family} family, not a network. Give the family that made it."
        )
    try:
        structure = msgspec.convert(design.structure, Structure)
    except msgspec.ValidationError as error:
        raise InputError(f"The controller's network is damaged: {error}.") from None
    if len(structure.labels) != structure.wiring.inputs + len(structure.wiring.nodes):
        raise InputError("The controller's network is damaged: it needs a label for each feature and node.")
    return structure
