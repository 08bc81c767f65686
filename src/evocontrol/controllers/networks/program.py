"""Genomes made ready to run: checked, pruned, and with every link's ends resolved to numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from evocontrol.controllers.networks.genomes import (
    MARKING,
    MARKING_BITS,
    Genomes,
    is_node,
    is_recurrent,
    marking,
    not_a_genome,
    source_of,
    target_of,
)
from evocontrol.errors import InputError

if TYPE_CHECKING:
    from evocontrol.controllers.networks.space import NetworkSpace


@dataclass(frozen=True)
class Program:
    """The nodes of a batch of networks, one network after another, each in order and with its outputs last.

    Within a network, values are numbered: the inputs from 0, then its nodes. Links are sorted by target, then
    recurrent ones last, then by source.
    """

    inputs: int
    outputs: int
    node_bounds: np.ndarray  # network i has the nodes from node_bounds[i] up to node_bounds[i + 1]
    owners: np.ndarray  # for each node, its network,
    biases: np.ndarray
    activations: np.ndarray  # and its index in the space's `functions`
    targets: np.ndarray  # for each link, the index of its node in the whole batch,
    sources: np.ndarray  # and the number of the value that it reads
    weights: np.ndarray
    recurrent: np.ndarray

    def __len__(self) -> int:
        return len(self.node_bounds) - 1

    @property
    def ordinals(self) -> np.ndarray:
        """Each node's position among its network's nodes."""
        return np.arange(len(self.owners)) - self.node_bounds[self.owners]

    @classmethod
    def of(cls, genomes: Genomes, space: NetworkSpace) -> Program:
        # A kernel indexes memory with these numbers, so nothing unchecked may pass.
        keys, node_genes = genomes.keys, is_node(genomes.keys)
        node_keys, link_keys = keys[node_genes], keys[~node_genes]
        places, owners = target_of(node_keys), node_keys >> MARKING_BITS
        is_output = places >= space.first_output
        if (np.bincount(owners[is_output], minlength=len(genomes)) != space.outputs).any():
            raise not_a_genome(f"it lacks some of the {space.outputs} outputs")
        starts, ends, recurrent = source_of(link_keys), target_of(link_keys), is_recurrent(link_keys)
        from_node = starts > space.inputs
        start_keys = link_keys & ~MARKING | marking(0, starts)
        sources = node_keys[:-1].searchsorted(start_keys)
        targets = node_genes.cumsum()[~node_genes] - 1
        loose = (node_keys[targets] != link_keys & ~MARKING | marking(0, ends)) | (starts == 0)
        if (loose | from_node & (node_keys[sources] != start_keys)).any() or places.min() <= space.inputs:
            raise not_a_genome(f"a link does not join two of its nodes and {space.inputs} inputs")
        if (~recurrent & (starts >= ends)).any():
            raise not_a_genome("a link that is not recurrent leads backwards")
        if not space.recurrent and recurrent.any():
            raise InputError("The network has recurrent links. Allow them with recurrent=True.")
        activations = genomes.traits[node_genes].astype(np.intp)
        if activations.max() >= len(space.choices):
            raise not_a_genome("a node has an activation that is not among the choices")
        activations[is_output] = len(space.choices)

        weights = genomes.values[~node_genes]
        active = (genomes.traits[~node_genes] > 0) & (weights != 0)
        needed = _feeding(is_output, sources[active & from_node], targets[active & from_node])
        active &= needed[targets]
        renumbered, owners = needed.cumsum() - 1, owners[needed]
        bounds = owners.searchsorted(np.arange(len(genomes) + 1))
        targets = renumbered[targets[active]]
        sources = space.inputs + renumbered[sources[active]] - bounds[owners[targets]]
        sources = np.where(from_node[active], sources, starts[active] - 1)
        nodes = bounds, owners, genomes.values[node_genes][needed], activations[needed]
        return cls(space.inputs, space.outputs, *nodes, targets, sources, weights[active], recurrent[active])


def _feeding(outputs: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Which nodes are outputs or have a path to one."""
    needed = outputs.copy()
    while (reached := needed[targets]).any():
        needed[sources[reached]] = True
        sources, targets = sources[~reached], targets[~reached]
    return needed
