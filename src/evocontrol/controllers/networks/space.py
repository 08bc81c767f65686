"""The networks that NEAT may grow, and the ways between their genomes and things that a user can run or read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evocontrol.controllers.networks.activations import Activation, function_of, name_of
from evocontrol.controllers.networks.batch import Networks
from evocontrol.controllers.networks.genomes import PLACES, TRAIT_BITS, Genomes, marking
from evocontrol.controllers.networks.program import Program
from evocontrol.controllers.networks.wiring import Wiring
from evocontrol.errors import InputError, unknown_name, whole
from evocontrol.model.fixed import settle

MAX_ENDS = 100_000  # inputs, or outputs


@dataclass(frozen=True)
class NetworkSpace:
    """Networks from `inputs` numbers to `outputs` numbers.

    Each hidden node has one of `activations`, and the outputs have `output`: names, or functions written with
    NumPy. With `recurrent`, a link may carry its source's value of the step before, and so close a cycle.
    """

    inputs: int
    outputs: int
    _: KW_ONLY
    activations: Activation | Sequence[Activation] = "tanh"
    output: Activation = "tanh"
    recurrent: bool = False

    def __post_init__(self) -> None:
        settle(
            self,
            inputs=whole(self.inputs, "The number of inputs", most=MAX_ENDS),
            outputs=whole(self.outputs, "The number of outputs", most=MAX_ENDS),
        )
        whole(len(self.functions) - 1, "The number of activations", most=2**TRAIT_BITS - 1)

    @cached_property
    def choices(self) -> tuple[Activation, ...]:
        """The hidden nodes' activations."""
        given = self.activations
        return tuple(given) if isinstance(given, list | tuple) else (given,)  # type: ignore[return-value]

    @cached_property
    def functions(self) -> tuple[Callable[[Any], Any], ...]:
        """The hidden nodes' activations, then the outputs'."""
        return tuple(map(function_of, (*self.choices, self.output)))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """A name for each of `functions`; different functions have different names."""
        every = (*self.choices, self.output)
        owners: dict[str, Activation] = {}
        return tuple(
            name if owners.setdefault(name, activation) == activation else f"{name}_{every.index(activation) + 1}"
            for activation, name in zip(every, map(name_of, every), strict=True)
        )

    @property
    def first_output(self) -> int:
        return PLACES - self.outputs

    def places(self, hidden: int) -> np.ndarray:
        """The places of the inputs, of so many evenly spread hidden nodes, and of the outputs."""
        between = self.inputs + np.arange(1, hidden + 1) * (self.first_output - self.inputs) // (hidden + 1)
        return np.concatenate([np.arange(1, self.inputs + 1), between, np.arange(self.first_output, PLACES)])

    def program(self, genomes: ArrayLike) -> Program:
        """One genome or a batch of them, checked and pruned for running."""
        return Program.of(Genomes.from_rows(genomes), self)

    def networks(self, genomes: ArrayLike) -> Networks:
        """One genome or a batch of them, ready to `activate`."""
        return Networks(self.program(genomes), self.functions, single=np.ndim(genomes) == 1)

    def wiring(self, genome: ArrayLike) -> Wiring:
        """The nodes and links of one genome that have a bearing on its outputs."""
        program = self.program(genome)
        if len(program) != 1:
            raise InputError(f"Expected one genome, got {len(program)}. Choose one row of the batch.")
        return Wiring.of(program, self.names, self.functions)

    def genome(self, wiring: Wiring) -> np.ndarray:
        """The genome of an existing network, as the `start` of a search."""
        if (wiring.inputs, wiring.outputs) != (self.inputs, self.outputs):
            raise InputError(
                f"The network has {wiring.inputs} inputs and {wiring.outputs} outputs, "
                f"but {self.inputs} and {self.outputs} are needed here."
            )
        hidden, choices = wiring.nodes[: wiring.hidden], self.names[:-1]
        for node in hidden:
            if node.activation not in choices:
                raise unknown_name("activation", node.activation, choices)
        for node in wiring.nodes[wiring.hidden :]:
            if node.activation != self.names[-1]:
                raise InputError(
                    f"The network's outputs use {node.activation!r}, but here they use {self.names[-1]!r}. "
                    "Give the same `output`."
                )
        places = self.places(len(hidden))
        keys = [marking(0, place) for place in places[self.inputs :]]
        keys += [marking(places[link.source], places[link.target], link.recurrent) for link in wiring.links]
        values = [node.bias for node in wiring.nodes] + [link.weight for link in wiring.links]
        traits = [choices.index(node.activation) for node in hidden] + [0] * self.outputs
        traits += [1] * len(wiring.links)
        order = np.argsort(keys)
        genes = np.array(keys)[order], np.array(values, float)[order], np.array(traits, np.uint8)[order]
        row = Genomes.of(*genes, 1).rows()[0]
        self.program(row)
        return row
