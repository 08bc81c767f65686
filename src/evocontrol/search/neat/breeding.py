"""Making genomes: the first ones, crossover and mutation, each for a whole batch at once."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from evocontrol.controllers.networks.genomes import (
    MARKING,
    MARKING_BITS,
    PLACES,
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

LINK_TRIES = 4  # random pairs of nodes, to find one that is not yet linked
LARGEST_RELATIVE = 3.0  # a step in proportion to its weight stops growing at this weight
_SCRAMBLE = 0x5851F42D4C957F2D  # an odd multiplier whose products have well-mixed high bits

Genes = tuple[np.ndarray, np.ndarray, np.ndarray]  # keys, values and traits


class GenomeBreeder:
    def __init__(self, settings: NEAT, space: NetworkSpace, rng: np.random.Generator) -> None:
        self.settings, self.space, self.rng = settings, space, rng
        self._pairs_links = space.recurrent and settings.derivative_scale > 0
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
        values = self._weights(len(keys)) * self._scales(keys)
        self._limit(values)
        return Genomes.of(keys, values, np.where(nodes, activations, 1).astype(np.uint8), count)

    def children(self, parents: Genomes, mothers: np.ndarray, fathers: np.ndarray, copies: int) -> Genomes:
        """A child of each pair, with the structure of the mother, who is the fitter. The first are copies."""
        children = parents.take(mothers)
        sizes, mated = children.sizes, mothers != fathers
        self._cross(children, sizes, parents, fathers, mated)
        self._mutate_values(children, sizes, mated, copies)
        children = self._mutate_structure(children, copies)
        self._limit(children.values[children.bounds[copies] :])
        return children

    def _limit(self, values: np.ndarray) -> None:
        np.minimum(np.maximum(values, -self.settings.weight_limit, out=values), self.settings.weight_limit, out=values)

    def _weights(self, count: int) -> np.ndarray:
        return self.rng.normal(0, self.settings.initial_weight, count)

    def _scales(self, keys: np.ndarray) -> np.ndarray:
        """An output's bias moves little, since it shifts the equilibrium of all that the network does."""
        output_biases = is_node(keys) & (target_of(keys) >= self.space.first_output)
        return np.where(output_biases, self.settings.output_bias_scale, 1.0)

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
        # A blend lies on the line through its parents, from the father to as far beyond the mother. Such lines
        # tend to follow the narrow valleys that a choice for each gene would leave.
        share = np.where((blends < settings.blend)[child], (2 * along - 1)[child], from_father)
        mine = children.values[genes]
        children.values[genes] = mine + share * (parents.values[theirs] - mine)

        own, other = children.traits[genes], parents.traits[theirs]
        enabled = own & other | (revival >= settings.stay_disabled)
        children.traits[genes] = np.where(is_node(keys), np.where(from_father, other, own), enabled)

    def _mutate_values(self, children: Genomes, sizes: np.ndarray, mated: np.ndarray, copies: int) -> None:
        """Each child draws its own size of step, so that coarse and fine moves are always both tried."""
        settings, rng = self.settings, self.rng
        chance, spread, manner = rng.random((3, len(sizes)))
        mutated = chance < np.where(mated, settings.mutate_crossed, settings.mutate_weights)
        mutated[:copies] = False
        genes = mutated.repeat(sizes).nonzero()[0]
        keys, (low, high) = children.keys[genes], settings.weight_step
        scales = self._scales(keys)
        child, relative = keys >> MARKING_BITS, np.minimum(np.abs(children.values[genes]), LARGEST_RELATIVE)
        changes = rng.standard_normal(len(genes)) * (low * (high / low) ** spread)[child]
        changes *= np.where((manner < settings.relative_steps)[child], relative, scales)
        if self._pairs_links:
            recurrent = (is_recurrent(keys) & (children.traits[genes] > 0)).nonzero()[0]
            changes[recurrent] = self._as_derivatives(children, keys[recurrent], changes[recurrent])
        children.values[genes] += changes
        replaced = (rng.random(len(genes)) < settings.replace_weight).nonzero()[0]
        children.values[genes[replaced]] = self._weights(len(replaced)) * scales[replaced]

    def _as_derivatives(self, children: Genomes, keys: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """The changes to make to these links' weights, once their twins have been changed the opposite way.

        A plain and a recurrent link between the same nodes are twins, and can take a derivative. That needs large
        weights that nearly cancel, which independent mutations would hardly ever find or keep.
        """
        twins, paired = children.find(keys ^ PLACES)
        paired &= children.traits[twins] > 0
        changes = np.where(paired, changes * self.settings.derivative_scale, changes)
        children.values[twins[paired]] -= changes[paired]
        return changes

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
            deleted_node = np.full(count, -1)
            deleted_node[removed >> MARKING_BITS] = target_of(removed)
            deleted_node = deleted_node.repeat(children.sizes)
            kept = (source_of(keys) != deleted_node) & (target_of(keys) != deleted_node)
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
        weights = self._weights(len(keys))
        if self._pairs_links:
            weights = self._as_derivatives(children, keys, weights)
        return keys, weights, np.ones(len(keys), np.uint8)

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
        possible = (places > low) & (children.traits[split] > 0) & ~children.find(node_keys)[1]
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
