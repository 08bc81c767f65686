"""Genomes for tests, and a plain reading of them that shares no code with the library."""

import math

import numpy as np

from evocontrol.controllers.networks.wiring import Link, Node, Wiring

PLAIN = {
    "tanh": math.tanh,
    "sigmoid": lambda z: 1 / (1 + math.exp(-z)),
    "steep_sigmoid": lambda z: 1 / (1 + math.exp(-4.9 * z)),
    "relu": lambda z: max(z, 0.0),
    "identity": lambda z: z,
    "clamped": lambda z: sorted([-1.0, z, 1.0])[1],
    "abs": abs,
    "square": lambda z: z**2,
    "sin": math.sin,
    "gauss": lambda z: math.exp(-(z**2)),
}


def genes(row):
    """(source, target, recurrent, trait, value) for each gene. A node's gene has source 0."""
    found = []
    for code, value in zip(row[0::2].tolist(), row[1::2].tolist(), strict=True):
        if code:
            rest, trait = divmod(int(code), 256)
            rest, source = divmod(rest, 2**22)
            target, recurrent = divmod(rest, 2)
            found.append((source, target, bool(recurrent), trait, value))
    return found


def run_plainly(row, space, sequence, functions=PLAIN):
    """The outputs at each step, by recursion from the outputs, with no regard for the genes' order."""
    every = genes(row)
    nodes = {target: (trait, bias) for source, target, _, trait, bias in every if not source}
    outputs, incoming = sorted(nodes)[-space.outputs :], {node: [] for node in nodes}
    for source, target, recurrent, enabled, weight in every:
        if source and enabled:
            incoming[target].append((source, recurrent, weight))

    def value(node, now, before):
        if node not in now:
            trait, total = nodes[node]
            for source, recurrent, weight in incoming[node]:
                total += weight * (before.get(source, 0.0) if recurrent else value(source, now, before))
            now[node] = functions[space.names[-1 if node in outputs else trait]](total)
        return now[node]

    results, before = [], dict(enumerate(sequence[0], start=1))
    for inputs in sequence:
        now = dict(enumerate(inputs, start=1))
        for node in nodes:
            value(node, now, before)
        results.append([now[node] for node in outputs])
        before = now
    return np.array(results)


def random_genome(space, hidden, rng, dead_ends=True):
    """A network with cycles if the space allows, and by default with dead ends and constant nodes."""
    names = [*rng.choice(space.names[:-1], hidden).tolist(), *space.names[-1:] * space.outputs]
    size, links = space.inputs + len(names), []
    for target in range(space.inputs, size):
        count = min(target, rng.integers(5) if target < space.inputs + hidden else 3 + hidden // 4)
        count = count if dead_ends else target if target == size - 1 else max(count, 1)
        ends = [(source, False) for source in rng.choice(target, count, replace=False)]
        ends += [(source, True) for source in rng.choice(size, rng.integers(3) * space.recurrent, replace=False)]
        links += [Link(int(source), target, rng.normal(0, 0.5), recurrent) for source, recurrent in ends]
    nodes = tuple(Node(rng.normal(0, 0.3), name) for name in names)
    return space.genome(Wiring(space.inputs, space.outputs, nodes, tuple(links)))


def padded(rows):
    width = max(map(len, rows))
    return np.array([np.pad(row, (0, width - len(row))) for row in rows])
