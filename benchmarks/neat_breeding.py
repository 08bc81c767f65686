"""NEAT's breeding and speciation beside neat-python's, in CPU time a generation.

Both get random costs, so that their genomes grow alike. Ours is told to keep as many species as neat-python had,
and its time includes writing the genomes as rows.
"""

import argparse
import time

import neat_peer
import numpy as np

from evocontrol import NEAT, NetworkSpace

INPUTS = 6
GROWTH = {"conn_add_prob": 0.5, "node_add_prob": 0.2}  # its tries often fail, so these grow genomes as ours do


def theirs(size, generations, threshold):
    """Seconds, species and genes a genome, for each generation."""
    rng = np.random.default_rng(0)
    population = neat_peer.population(size, INPUTS, 1, seed=0, **GROWTH)
    config, species = population.config, population.species
    config.species_set_config.compatibility_threshold = threshold
    for generation in range(generations):
        for genome, fitness in zip(population.population.values(), rng.random(size), strict=False):
            genome.fitness = float(fitness)
        start = time.process_time()
        population.population = population.reproduction.reproduce(config, species, size, generation)
        species.speciate(config, population.population, generation)
        seconds = time.process_time() - start
        genes = np.mean([len(genome.nodes) + len(genome.connections) for genome in population.population.values()])
        yield seconds, len(species.species), genes


def ours(size, generations, species):
    rng = np.random.default_rng(0)
    searcher = NEAT(size, species=species).start(NetworkSpace(INPUTS, 1))
    searcher.ask()
    for _ in range(generations):
        costs = rng.random(size)
        start = time.process_time()
        searcher.tell(costs)
        genomes = searcher.ask()
        seconds = time.process_time() - start
        yield seconds, len(searcher.statistics()["species"]), np.count_nonzero(genomes[:, ::2]) / size


def later_half(generations):
    table = np.array(list(generations))
    return np.median(table[len(table) // 2 :], axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--populations", type=int, nargs="+", default=[150, 1000, 10000])
    parser.add_argument("--generations", type=int, default=16)
    parser.add_argument("--threshold", type=float, default=3.0, help="neat-python's; lower gives more species")
    options = parser.parse_args()
    print(f"{'population':>10}  {'neat-python: ms, species, genes':>32}  {'ours':>22}  {'ratio':>6}")
    for size in options.populations:
        peer = later_half(theirs(size, options.generations, options.threshold))
        own = later_half(ours(size, options.generations, round(peer[1])))
        cells = [f"{seconds * 1e3:8.2f} {species:6.0f} {genes:6.1f}" for seconds, species, genes in (peer, own)]
        print(f"{size:>10,}  {cells[0]:>32}  {cells[1]:>22}  {peer[0] / own[0]:5.1f}×")


if __name__ == "__main__":
    main()
