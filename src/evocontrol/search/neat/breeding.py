"""Making genomes: the first ones, crossover and mutation, each for a whole batch at once."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from evocontrol.controllers.networks.genomes import (
    MARKING,
    MARKING_BITS,
    Genomes,
    is_node,
    is_recurrent,
    marking,
    source_of,
    target_of,
)
from evocontrol.controllers.networks.space import NetworkSpace

if TYPE_CHECKING:
    from evocontrol.search.neat.settings import NEAT

LINK_TRIES = 4
_SCRAMBLE = 0x5851F42D4C957F2D  # an odd multiplier whose products have well-mixed high bits

Genes = tuple[np.ndarray, np.ndarray, np.ndarray]  # keys, values and traits


class Breeder:
    def __init__(self, settings: NEAT, space: NetworkSpace, rng: np.random.Generator) -> None:
        self.settings, self.space, self.rng = settings, space, rng
        rates = (settings.add_link, settings.add_node, settings.toggle_link, settings.remove_link)
        changing = settings.change_activation if len(space.choices) > 1 else 0.0
        self._rates = np.array([*rates, settings.remove_node, changing])
        self._rates = np.append(self._rates, max(0.0, 1 - self._rates.sum()))

    def first_genomes(self) -> Genomes:
        """Networks in which the inputs feed the outputs, and any hidden nodes, with random weights."""
        settings, space, rng = self.settings, self.space, self.rng
        count = settings.population
        inputs, hidden, outputs = np.split(
            space.places(settings.initial_hidden), [space.inputs, space.inputs + settings.initial_hidden]
        )
        layers = [(np.append(0, inputs), hidden), (np.concatenate([[0], inputs, hidden]), outputs)]
        markings = np.concatenate([marking(sources, targets[:, None]).ravel() for sources, targets in layers])
        keys = (np.arange(count)[:, None] << MARKING_BITS | markings).ravel()
        keys = keys[is_node(keys) | (rng.random(len(keys)) < settings.initial_links)]
        nodes = is_node(keys)
        activations = rng.integers(len(space.choices), size=len(keys)) * (target_of(keys) < outputs[0])
        values = self._weights(len(keys))
        values[nodes] *= settings.bias_scale
        return Genomes.of(keys, values, np.where(nodes, activations, 1).astype(np.uint8), count)

    def children(self, parents: Genomes, mothers: np.ndarray, fathers: np.ndarray, copies: int) -> Genomes:
        """A child of each pair, with the structure of the mother, who is the fitter. The first are copies."""
        children = parents.take(mothers)
        sizes = children.sizes
        self._cross(children, sizes, parents, fathers, mothers != fathers)
        self._mutate_values(children, sizes, copies)
        return self._mutate_structure(children, copies)

    def _weights(self, count: int) -> np.ndarray:
        limit = self.settings.weight_limit
        return np.minimum(np.maximum(self.rng.normal(0, self.settings.initial_weight, count), -limit), limit)

    def _cross(
        self, children: Genomes, sizes: np.ndarray, parents: Genomes, fathers: np.ndarray, mated: np.ndarray
    ) -> None:
        """Mix in the fathers' genes wherever the markings match."""
        settings, rng = self.settings, self.rng
        genes = mated.repeat(sizes).nonzero()[0]
        keys = children.keys[genes]
        theirs, matched = parents.find(fathers[keys >> MARKING_BITS] << MARKING_BITS | keys & MARKING)
        genes, theirs, keys = genes[matched], theirs[matched], keys[matched]
        child = keys >> MARKING_BITS

        blends, along = rng.random((2, len(fathers)))
        coin, revival = rng.random((2, len(genes)))
        from_father = coin < 0.5
        low, high = settings.blend_range
        share = np.where((blends < settings.blend)[child], (low + (high - low) * along)[child], from_father)
        mine = children.values[genes]
        children.values[genes] = mine + share * (parents.values[theirs] - mine)

        own, other = children.traits[genes], parents.traits[theirs]
        enabled = own & other | (revival >= settings.stay_disabled)
        children.traits[genes] = np.where(is_node(keys), np.where(from_father, other, own), enabled)

    def _mutate_values(self, children: Genomes, sizes: np.ndarray, copies: int) -> None:
        settings, rng = self.settings, self.rng
        chance, spread = rng.random((2, len(sizes) - copies))
        low, high = settings.weight_step
        steps = (low * (high / low) ** spread * (chance < settings.mutate_weights)).repeat(sizes[copies:])
        values = children.values[children.bounds[copies] :]
        scale = np.where(is_node(children.keys[children.bounds[copies] :]), settings.bias_scale, 1.0)
        values += rng.standard_normal(len(values)) * steps * scale
        replaced = rng.integers(len(values), size=rng.binomial(len(values), settings.replace_weight))
        replaced = replaced[steps[replaced] > 0]
        values[replaced] = self._weights(len(replaced)) * scale[replaced]
        np.minimum(np.maximum(values, -settings.weight_limit, out=values), settings.weight_limit, out=values)

    def _mutate_structure(self, children: Genomes, copies: int) -> Genomes:
        """At most one change to each child, so that no change can undercut another."""
        count = len(children)
        shuffled = copies + self.rng.permutation(count - copies)
        ends = self.rng.multinomial(count - copies, self._rates).cumsum().tolist()
        linking, splitting, toggling, unlinking, shrinking, changing = (
            shuffled[start:end] for start, end in zip([0, *ends], ends[:-1], strict=False)
        )
        keys, traits = children.keys, children.traits
        node_genes = is_node(keys)
        nodes, links = _Subset(children, node_genes), _Subset(children, ~node_genes)
        outputs = self.space.outputs

        added = [
            self._new_links(children, nodes, linking),
            self._new_nodes(children, links.pick(splitting, self.rng)),
        ]
        if len(toggling):
            traits[links.pick(toggling, self.rng)] ^= 1
        if len(changing):
            changed = nodes.pick(changing, self.rng, spare=outputs)
            traits[changed] = self.rng.integers(len(self.space.choices), size=len(changed))
        kept = np.ones(len(keys), bool)
        if len(shrinking):
            removed = keys[nodes.pick(shrinking, self.rng, spare=outputs)]
            doomed = np.full(count, -1)
            doomed[removed >> MARKING_BITS] = target_of(removed)
            doomed = doomed.repeat(children.sizes)
            kept = (source_of(keys) != doomed) & (target_of(keys) != doomed)
        if len(unlinking):
            kept[links.pick(unlinking, self.rng)] = False

        old = keys[kept], children.values[kept], traits[kept]
        keys, values, traits = map(np.concatenate, zip(old, *added, strict=True))
        order = keys.argsort(kind="stable")  # merges the few new genes into the long sorted run
        return Genomes.of(keys[order], values[order], traits[order], count)

    def _new_links(self, children: Genomes, nodes: _Subset, chosen: np.ndarray) -> Genes:
        """For each chosen child, the first of a few random links that it may have and lacks."""
        space = self.space
        first = nodes.bounds[chosen]
        count = nodes.bounds[1:][chosen] - first
        into, out_of, delay = self.rng.random((3, LINK_TRIES, len(chosen)))
        places = target_of(children.keys[nodes.genes])
        targets = places[first + (into * count).astype(np.intp)]
        index = (out_of * (count + space.inputs)).astype(np.intp) - space.inputs
        sources = np.where(index < 0, -index, places[first + np.maximum(index, 0)])
        recurrent = delay < (self.settings.recurrent_share if space.recurrent else 0)
        keys = chosen << MARKING_BITS | marking(sources, targets, recurrent)
        allowed = (recurrent | (sources < targets)) & ~children.find(keys)[1]
        keys = keys[allowed.argmax(axis=0), np.arange(len(chosen))][allowed.any(axis=0)]
        return keys, self._weights(len(keys)), np.ones(len(keys), np.uint8)

    def _new_nodes(self, children: Genomes, split: np.ndarray) -> Genes:
        """Disable these links, and lead each through a new node instead."""
        space = self.space
        keys = children.keys[split]
        sources, targets, recurrent = source_of(keys), target_of(keys), is_recurrent(keys)
        low = np.maximum(sources * ~recurrent, space.inputs)
        gap = np.minimum(targets, space.first_output) - low
        # All children that split the same link in this generation get the same node, in the gap's middle half.
        luck = ((keys & MARKING) ^ int(self.rng.integers(MARKING))) * _SCRAMBLE >> 40 & 0xFFFFFF
        places = low + (gap * (luck + (1 << 23)) >> 25)
        owners = keys & ~MARKING
        node_keys = owners | marking(0, places)
        possible = (places > low) & children.traits[split].view(bool) & ~children.find(node_keys)[1]
        keys = np.array([node_keys, owners | marking(sources, places, recurrent), owners | marking(places, targets)])
        keys, split = keys[:, possible], split[possible]
        children.traits[split] = 0
        values, traits = np.ones(keys.shape), np.ones(keys.shape, np.uint8)
        values[0], values[2] = 0, children.values[split]
        traits[0] = self.rng.random(len(split)) * len(space.choices)
        return keys.ravel(), values.ravel(), traits.ravel()


class _Subset:
    """Some genes of each genome, to draw from."""

    def __init__(self, genomes: Genomes, members: np.ndarray) -> None:
        self.genes = members.nonzero()[0]
        self.bounds = self.genes.searchsorted(genomes.bounds)

    def pick(self, chosen: np.ndarray, rng: np.random.Generator, spare: int = 0) -> np.ndarray:
        """A random gene of each chosen genome that has any, apart from its last `spare`."""
        first = self.bounds[chosen]
        count = self.bounds[1:][chosen] - first - spare
        return self.genes[(first + (rng.random(len(chosen)) * count).astype(np.intp))[count > 0]]
