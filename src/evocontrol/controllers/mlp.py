"""A layered neural network of fixed shape."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import (
    Family,
    FixedForm,
    Reading,
    Survey,
    as_recorded,
    chosen_features,
    name_tuple,
    recorded_settings,
)
from evocontrol.controllers.genes import Gene
from evocontrol.controllers.networks.activations import ACTIVATIONS
from evocontrol.errors import InputError, unknown_name, whole
from evocontrol.model.fixed import settle
from evocontrol.model.interface import Interface
from evocontrol.trace.named import Named

MAX_WEIGHTS = 100_000
_MOST_UNROLLED = 80  # weights, beyond which a network runs as loops
_MOST_UNROLLED_WITH_EXTRAS = 1_000  # with rates or a mirror image, which shares its first products if unrolled
_LAG = "lag"
_WORKING_POINTS = {"relu": 1.0, "abs": 1.0, "square": 1.0, "gauss": -0.7}  # where these activations have a slope
_GENTLE = 0.5  # the sum at which a neuron that only hands a command on gives the whole of it


@dataclass(frozen=True)
class MLP(Family):
    """Hidden layers of the given sizes, then one output for each input, which tanh fits into its limits.

    If `recurrent`, each hidden layer also sees its own outputs of the step before. Genes run layer by layer and
    neuron by neuron: a neuron's weights, then its recurrent weights, then its bias.

    `rates` names features whose rate of change the network also sees: (f − lagged(f)) / lag, where lagged() is a
    first-order lag whose time constant is the last gene, `lag`.

    `mirrored` names the features that change sign in the plant's mirror image, where every input does too. Each
    output is then the network's sum for the features less its sum for their mirror image. So one side is learnt
    from the other, and the inputs are at their middle wherever the mirrored features are all 0. If it also names
    some inputs, only those change sign.
    """

    name = "mlp"
    is_nonlinear = True
    hidden: Any = (8,)
    activation: str = "tanh"
    recurrent: bool = False
    features: Sequence[str] | None = None
    rates: Sequence[str] = ()
    mirrored: Sequence[str] = ()

    def __post_init__(self) -> None:
        sizes = self.hidden if np.ndim(self.hidden) else (self.hidden,)
        hidden = tuple(whole(size, "The size of a hidden layer") for size in sizes)
        if self.activation not in ACTIVATIONS:
            raise unknown_name("activation", self.activation, ACTIVATIONS)
        if self.recurrent and not hidden:
            raise InputError("A recurrent MLP needs a hidden layer to remember with.")
        named = {key: name_tuple(getattr(self, key)) or () for key in ("rates", "mirrored")}
        settle(self, hidden=hidden, features=name_tuple(self.features), **named)

    @property
    def takes_any_features(self) -> bool:
        return self.features is None and not (self.rates or self.mirrored)

    @property
    def has_bias(self) -> bool:
        return True

    def suited(self, reading: Reading) -> MLP:
        return replace(self, rates=() if self.recurrent else reading.rates, mirrored=reading.mirrored)

    @classmethod
    def like(cls, controller: Controller) -> Family:
        return as_recorded(cls, controller)

    def bind(self, interface: Interface, survey: Survey | None = None) -> Layers:
        return Layers(self, interface)


def filtered_rate(value: Any, lagged: Any, lag: Any, dt: float) -> tuple[Any, Any]:
    """A feature's rate of change, and what is `lagged` at the next step."""
    rate = (value - lagged) * (1 / lag)
    return rate, lagged + dt * rate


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
        self.rates = chosen_features(family.rates, interface) if family.rates else ()
        seen = (*self.features, *self.rates)
        flipped = [name for name in family.mirrored if name not in seen]
        if unknown := [name for name in flipped if name not in interface.input_names]:
            raise unknown_name("feature", unknown[0], seen)
        self._keeps_sign = [bool(flipped) and name not in flipped for name in interface.input_names]
        self.flips = [name in family.mirrored for name in seen]
        self.sources = (*self.features, *(f"rate({name})" for name in self.rates))
        sizes = (len(seen), *family.hidden, len(interface.inputs))
        self.layers = tuple(
            Layer(sizes[n], sizes[n + 1], family.recurrent and n < len(family.hidden)) for n in range(len(sizes) - 1)
        )
        weights = sum(layer.neurons * (layer.fan_in + 1) for layer in self.layers)
        if weights > MAX_WEIGHTS:
            raise InputError(f"This MLP has {weights:,} weights; the limit is {MAX_WEIGHTS:,}. Use smaller layers.")
        most_unrolled = _MOST_UNROLLED_WITH_EXTRAS if family.rates or family.mirrored else _MOST_UNROLLED
        self.runs_as_loops = weights > most_unrolled and not any(self._keeps_sign)
        self.gene_names = tuple(
            name
            for depth, layer in enumerate(self.layers, start=1)
            for neuron in range(layer.neurons)
            for name in (
                *(f"w{depth}[{neuron},{k}]" for k in range(layer.fan_in)),
                *[f"b{depth}[{neuron}]"] * self._has_bias(layer),
            )
        ) + (_LAG,) * bool(self.rates)
        self.memory_names = tuple(f"lagged({name})" for name in self.rates) + tuple(
            f"{side}{depth}[{neuron}]"
            for side in ("h", "mirrored_h")[: 1 + bool(family.mirrored)]
            for depth, layer in enumerate(self.layers, start=1)
            for neuron in range(layer.neurons * layer.recurrent)
        )

    def _has_bias(self, layer: Layer) -> bool:
        """An output's bias would cancel with its mirror image."""
        return not (self.family.mirrored and layer is self.layers[-1])

    @property
    def gene_matrices(self) -> list[tuple[int, int]]:
        return [(layer.neurons, layer.fan_in + self._has_bias(layer)) for layer in self.layers]

    def space(self, survey: Survey) -> list[Gene]:
        known = dict(zip(self.interface.features, survey.feature_sizes, strict=True))
        times = dict(zip(self.interface.features, survey.feature_times, strict=True)) if self.rates else {}
        incoming = [known[name] for name in self.features] + [known[name] / times[name] for name in self.rates]
        reaches: list[float] = []
        for layer in self.layers:
            spread = 2 / math.sqrt(layer.fan_in)  # keeps a neuron's first sums near the bend of its activation
            neuron = [spread / size for size in incoming + [1.0] * (layer.fan_in - layer.sources)]
            neuron += [spread / 2] * self._has_bias(layer)
            gains = [1.0] * layer.neurons
            if layer is self.layers[-1]:
                pairs = zip(self.interface.inputs, survey.input_sizes, strict=True)
                gains = [1.0 if entry.is_bounded else size for entry, size in pairs]
            reaches += [gain * reach for gain in gains for reach in neuron]
            incoming = [1.0] * layer.neurons
        named = zip(self.gene_names, reaches, strict=False)
        genes = [Gene(name, -reach, reach, bounded=False, saturates=True) for name, reach in named]
        if self.rates:
            dt = self.interface.dt
            genes.append(Gene(_LAG, dt, max(2 * dt, min(times[name] for name in self.rates)), log=True))
        return genes

    def linear_candidate(self, gains: np.ndarray, offsets: np.ndarray, survey: Survey) -> np.ndarray | None:
        """The first neurons of each layer hand the commands on, and the others have no say yet."""
        inputs, rng = self.interface.inputs, np.random.default_rng(0)
        middles, space = np.array([entry.squashed(0.0) for entry in inputs]), self.space(survey)
        genes = np.array([rng.uniform(gene.low, gene.high) / 2 for gene in space])
        if self.rates:
            genes[-1] = space[-1].low
        if any(layer.neurons < len(inputs) for layer in self.layers) or self.family.mirrored:
            # It cannot hand each command on. It can still do nothing, as an addition to another law does at first.
            ends = np.cumsum([0, *map(math.prod, self.gene_matrices)])
            genes[ends[-2] : ends[-1]] = 0
            return None if gains.any() or (offsets != middles).any() else genes
        function = ACTIVATIONS[self.family.activation]
        at = _WORKING_POINTS.get(self.family.activation, 0.0)
        value, slope = function(at), (function(at + 1e-4) - function(at - 1e-4)) / 2e-4
        halves = np.array([np.ptp(e.bounds) / 2 if e.is_bounded else 1.0 for e in inputs])
        units = np.where([e.is_bounded for e in inputs], 1.0, survey.input_sizes) / _GENTLE
        # What is to be handed on is `weights` times a layer's sources, plus `constants`.
        weights = gains[:, [self.interface.features.index(name) for name in self.features]] / halves[:, None]
        constants = np.arctanh(np.clip((offsets - middles) / halves, -0.99, 0.99))
        constants = np.where([e.is_bounded for e in inputs], constants, offsets - middles)
        weights = (
            weights * np.where([e.is_bounded for e in inputs], np.cosh(np.clip(constants, -3, 3)) ** 2, 1)[:, None]
        )
        first = 0
        for layer in self.layers:
            own = genes[first : (first := first + layer.neurons * (layer.fan_in + 1))].reshape(layer.neurons, -1)
            scale = np.ones(len(inputs)) if layer is self.layers[-1] else 1 / units
            own[: len(inputs)] = 0
            own[: len(inputs), : weights.shape[1]] = weights * scale[:, None]
            own[: len(inputs), -1] = constants * scale + at * (layer is not self.layers[-1])
            weights, constants = np.diag(units / slope), -value * units / slope
        return genes

    def start(self, f: Named, g: Named, held: Named, handover: Any) -> list[Any]:
        return [f[name] for name in self.rates] + [0.0] * (len(self.memory_names) - len(self.rates))

    def step(self, f: Named, g: Named, m: Named) -> tuple[list[Any], list[Any]]:
        past = iter(m)
        values, memory = [f[name] for name in self.features], []
        for name in self.rates:
            rate, lagged = filtered_rate(f[name], next(past), g[_LAG], self.interface.dt)
            values.append(rate)
            memory.append(lagged)
        sums, remembered = self._forward(values, g, past, mirror=False)
        if self.family.mirrored:
            images, also = self._forward(values, g, past, mirror=True)
            pairs = zip(sums, images, self._keeps_sign, strict=True)
            sums, remembered = [own + image if keeps else own - image for own, image, keeps in pairs], remembered + also
        return [entry.squashed(z) for entry, z in zip(self.interface.inputs, sums, strict=True)], memory + remembered

    def _forward(self, values: list[Any], g: Named, past: Iterator[Any], mirror: bool) -> tuple[list[Any], list[Any]]:
        """The last layer's sums, and the neurons to remember."""
        genes, remembered = iter(g), []
        for layer in self.layers:
            sources = values + [next(past) for _ in range(layer.fan_in - layer.sources)]
            values, flips = [], dict(enumerate(self.flips)) if layer is self.layers[0] else {}
            for _ in range(layer.neurons):
                terms = [next(genes) * source for source in sources]
                # Summed apart, the terms that flip and those that do not serve both sides.
                bias = next(genes) if self._has_bias(layer) else 0.0
                kept = sum((term for k, term in enumerate(terms) if not flips.get(k)), bias)
                if flipped := [term for k, term in enumerate(terms) if flips.get(k)]:
                    total = sum(flipped[1:], flipped[0])
                    kept = kept - total if mirror else kept + total
                values.append(kept)
            if layer is not self.layers[-1]:
                values = [ACTIVATIONS[self.family.activation](value) for value in values]
            remembered += values * layer.recurrent
        return values, remembered

    def structure(self, genes: Mapping[str, float]) -> dict[str, Any]:
        return recorded_settings(self.family) | {
            "features": list(self.sources),
            "layers": [list(layer) for layer in self.layers],
        }

    def describe(self, genes: Mapping[str, float]) -> str:
        shape = "-".join(map(str, (len(self.sources), *(layer.neurons for layer in self.layers))))
        kind = "recurrent network" if self.family.recurrent else "network"
        text = (
            f"{', '.join(self.interface.input_names)} = a {shape} {self.family.activation} {kind} "
            f"of {', '.join(self.sources)} ({len(genes) - bool(self.rates):,} weights)"
        )
        if self.family.mirrored:
            text += f",\nless its mirror image in {', '.join(self.family.mirrored)}"
        if self.rates:
            text += f",\nwith rates filtered over {genes[_LAG]:.3g} s"
        return text
