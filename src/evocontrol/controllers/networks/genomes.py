"""How NEAT's genomes are stored: all genes of a batch in three flat arrays, or one padded row for each.

A node's historical marking is also its place in the order of evaluation: inputs are 1, 2..., outputs have the
highest places, and a hidden node gets one between the ends of the link that it split. A link's marking is
made of its two ends and whether it is recurrent. Other links lead to a higher place, so no mutation or
crossover can close a cycle, and the same link has the same marking in every genome, with no registry.

A node's own gene is marked like a link from place 0, and its value is the bias. Sorted by marking, a genome
therefore reads as its own program: a node, the links into it, the next node, and so on.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from evocontrol.errors import InputError

PLACE_BITS = 22  # of a node's place in the order of evaluation; a link's marking holds two places and a flag
PLACES = 1 << PLACE_BITS
MARKING_BITS = 2 * PLACE_BITS + 1
MARKING = (1 << MARKING_BITS) - 1
TRAIT_BITS = 8  # with the marking, the 53 bits that a float64 holds exactly
MAX_GENOMES = 250_000  # a genome's number and a marking share an int64


def marking(source: np.ndarray | int, target: np.ndarray, recurrent: np.ndarray | bool = False) -> np.ndarray:
    return target << (PLACE_BITS + 1) | (recurrent * PLACES | source)


def source_of(keys: np.ndarray) -> np.ndarray:
    return keys & (PLACES - 1)


def target_of(keys: np.ndarray) -> np.ndarray:
    return keys >> (PLACE_BITS + 1) & (PLACES - 1)


def is_recurrent(keys: np.ndarray) -> np.ndarray:
    return keys & PLACES != 0


def is_node(keys: np.ndarray) -> np.ndarray:
    return keys & (2 * PLACES - 1) == 0


def not_a_genome(fault: str) -> InputError:
    return InputError(
        f"This is not the genome of such a network: {fault}. Use the rows that NEAT gives, unchanged and in float64."
    )


@dataclass(slots=True)
class Genomes:
    """A batch of genomes, with one element of `keys`, `values` and `traits` for each gene."""

    keys: np.ndarray  # the genome's number, then the marking; sorted and unique
    values: np.ndarray  # a link's weight or a node's bias
    traits: np.ndarray  # whether a link is enabled, or the number of a hidden node's activation
    bounds: np.ndarray  # genome i has the genes from bounds[i] up to bounds[i + 1]

    @classmethod
    def of(cls, keys: np.ndarray, values: np.ndarray, traits: np.ndarray, count: int) -> Genomes:
        """`count` genomes from their sorted genes."""
        return cls(keys, values, traits, keys.searchsorted(np.arange(count + 1) << MARKING_BITS))

    @classmethod
    def from_rows(cls, rows: ArrayLike) -> Genomes:
        """The reverse of `rows`, for one row or many."""
        try:
            table = np.atleast_2d(np.asarray(rows, dtype=float))
        except (TypeError, ValueError):
            raise not_a_genome("rows must be numbers, padded with zeros to one length") from None
        if table.ndim != 2 or not table.size or table.shape[1] % 2 or len(table) > MAX_GENOMES:
            raise not_a_genome(f"expected up to {MAX_GENOMES:,} rows of even length, got shape {table.shape}")
        present = table[:, 0::2] != 0
        codes, values = table[:, 0::2][present], table[:, 1::2][present]
        if not ((codes > 0) & (codes < 2**53) & (codes == np.floor(codes)) & np.isfinite(values)).all():
            raise not_a_genome("a gene is not a marking followed by a finite value")
        packed = codes.astype(np.int64)
        keys = (np.arange(len(table)) << MARKING_BITS).repeat(present.sum(axis=1)) | packed >> TRAIT_BITS
        if (keys[1:] <= keys[:-1]).any():
            raise not_a_genome("its markings are repeated or out of order")
        return cls.of(keys, values, packed.astype(np.uint8), len(table))

    def rows(self) -> np.ndarray:
        """One genome a row: for each gene its marking and trait, then its value. Zeros pad the end."""
        sizes = self.sizes
        count, width = len(sizes), sizes.max()
        slots = np.arange(len(self.keys)) + (np.arange(count) * width - self.bounds[:-1]).repeat(sizes)
        pairs = np.zeros((count * width, 2))
        pairs[:, 0][slots] = (self.keys & MARKING) << TRAIT_BITS | self.traits
        pairs[:, 1][slots] = self.values
        return pairs.reshape(count, -1)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def sizes(self) -> np.ndarray:
        return self.bounds[1:] - self.bounds[:-1]

    def take(self, chosen: np.ndarray) -> Genomes:
        """Copies of the chosen genomes, numbered afresh."""
        first = self.bounds[chosen]
        sizes = self.bounds[1:][chosen] - first
        bounds = np.zeros(len(chosen) + 1, np.int64)
        np.add.accumulate(sizes, out=bounds[1:])
        genes = np.arange(bounds[-1]) + (first - bounds[:-1]).repeat(sizes)
        keys = self.keys[genes] + ((np.arange(len(chosen)) - chosen) << MARKING_BITS).repeat(sizes)
        return Genomes(keys, self.values[genes], self.traits[genes], bounds)

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The position of the gene with each key, and whether there is one."""
        positions = self.keys[:-1].searchsorted(keys)
        return positions, self.keys[positions] == keys
