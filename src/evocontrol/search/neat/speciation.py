"""Dividing a population into species of similar genomes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from evocontrol.controllers.networks.genomes import MARKING, Genomes

if TYPE_CHECKING:
    from evocontrol.search.neat.settings import NEAT

SMALL_GENOME = 20  # genes; up to this size, unmatched genes count in full
FOUNDERS_AT_ONCE = 16  # genomes without a species that are tried together as representatives
TABLE_CELLS = 1 << 17  # genes × representatives compared at once, which stay in the cache


def distances(genomes: Genomes, representatives: Genomes, settings: NEAT) -> np.ndarray:
    """The compatibility distance of each genome (rows) from each representative (columns)."""
    count, known_sizes = len(representatives), representatives.sizes
    known = representatives.keys & MARKING
    markings = np.sort(known)
    markings = markings[np.concatenate((markings[1:] != markings[:-1], [True]))]
    # Each representative's value for every marking; the last row is for markings that none of them has.
    values = np.zeros((len(markings) + 1, count), np.float32)
    has = np.zeros_like(values)
    cells = markings.searchsorted(known), np.arange(count).repeat(known_sizes)
    values[cells], has[cells] = representatives.values, 1

    wanted = genomes.keys & MARKING
    rows = markings[:-1].searchsorted(wanted)
    rows[markings[rows] != wanted] = len(markings)
    own, bounds = genomes.values.astype(np.float32)[:, None], genomes.bounds
    matching, difference = np.empty((2, len(genomes), count), np.float32)
    step = max(1, TABLE_CELLS * len(genomes) // (len(rows) * count))
    for first in range(0, len(genomes), step):
        part = bounds[first : first + step + 1]
        genes, starts = slice(part[0], part[-1]), part[:-1] - part[0]
        shared, gaps = has.take(rows[genes], axis=0), values.take(rows[genes], axis=0)
        gaps -= own[genes]
        np.abs(gaps, out=gaps)
        gaps *= shared
        np.add.reduceat(shared, starts, out=matching[first : first + step])
        np.add.reduceat(gaps, starts, out=difference[first : first + step])

    sizes, others = genomes.sizes.astype(np.float32)[:, None], known_sizes.astype(np.float32)
    unmatched = sizes + others - 2 * matching
    unmatched /= np.maximum(np.maximum(sizes, SMALL_GENOME), others)
    # Every genome has the outputs' genes, so some always match.
    return settings.unmatched_distance * SMALL_GENOME * unmatched + settings.weight_distance * difference / matching


def speciate(
    genomes: Genomes, representatives: Genomes | None, threshold: float, most: int, settings: NEAT
) -> np.ndarray:
    """Each genome's species: the number of the nearest representative, or a higher one for a new species.

    A genome with no representative within `threshold` founds a species, until there are `most`.
    """
    if representatives is None:
        count, species, nearest = 0, np.zeros(len(genomes), np.intp), np.full(len(genomes), np.inf)
    else:
        table = distances(genomes, representatives, settings)
        count, species = len(representatives), table.argmin(axis=1)
        nearest = table[np.arange(len(genomes)), species]
    while count < most and len(strays := (nearest >= threshold).nonzero()[0]):
        rest = genomes.take(strays)
        trial = np.arange(min(len(strays), FOUNDERS_AT_ONCE, most - count))
        table = distances(rest, rest if len(trial) == len(rest) else rest.take(trial), settings)
        founders: list[int] = []
        for candidate, row in enumerate(table[: len(trial)].tolist()):
            if all(row[founder] >= threshold for founder in founders):
                founders.append(candidate)
        table = table[:, founders]
        distance = table.min(axis=1)
        nearer = distance < nearest[strays]
        moved = strays[nearer]
        species[moved], nearest[moved] = count + table.argmin(axis=1)[nearer], distance[nearer]
        count += len(founders)
    return species
