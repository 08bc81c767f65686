"""NEAT on its own: grow a network for XOR, with a cost of your own and no plant."""

import numpy as np

import evocontrol as ec

INPUTS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
WANTED = np.array([0, 1, 1, 0])

space = ec.NetworkSpace(inputs=2, outputs=1, output="sigmoid")
searcher = ec.NEAT().start(space, seed=0)
for _ in range(100):
    genomes = searcher.ask()
    outputs = space.networks(genomes).activate(INPUTS)[..., 0]  # a row of four answers for each genome
    searcher.tell(((outputs - WANTED) ** 2).sum(axis=1))
    if searcher.best_cost[0] < 0.01:
        break

print(f"After {searcher.evaluations:,} evaluations:")
print(space.wiring(searcher.best))
print(space.networks(searcher.best).activate(INPUTS)[:, 0].round(2))
