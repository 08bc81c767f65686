"""NEAT's breeding and speciation beside neat-python's, in CPU time a generation.

Both get random costs, so that their genomes grow alike. Ours is told to keep as many species as neat-python had,
and its time includes writing the genomes as rows.
"""

import time
from importlib.metadata import version

import numpy as np

from benchmarks import neat_peer
from benchmarks.table import Table
from evocontrol import NEAT, NetworkSpace

INPUTS = 6
GROWTH = {"conn_add_prob": 0.5, "node_add_prob": 0.2}  # its tries often fail, so these grow genomes as ours do


def theirs(size, generations):
    """Seconds, species and genes a genome, for each generation."""
    rng = np.random.default_rng(0)
    population = neat_peer.population(size, INPUTS, 1, seed=0, **GROWTH)
    config, species = population.config, population.species
    config.species_set_config.compatibility_threshold = 3.0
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


def tables(quick):
    rows, generations = [], 16
    for size in [30] if quick else [150, 1000, 10_000]:
        peer = later_half(theirs(size, generations))
        own = later_half(ours(size, generations, round(peer[1])))
        alike = (f"{peer[index]:.0f} and {own[index]:.0f}" for index in (1, 2))
        rows.append([size, f"{1e3 * peer[0]:,.1f}", f"{1e3 * own[0]:.2f}", f"{peer[0] / own[0]:.0f}", *alike])
    columns = ["Population", f"neat-python {version('neat-python')}", "evocontrol", "Ratio", "Species", "Genes"]
    yield Table("neat-breeding", columns, rows)
