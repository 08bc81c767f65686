"""Genes as coordinates in which every range runs from 0 to 1."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from evocontrol.controllers.genes import Gene
from evocontrol.errors import InputError, interval

MARGIN = 0.05  # how much of a bounded range, at each end, is bent to meet the bound with no slope
_FOLD = 1 + 2 * MARGIN
_LARGEST_EXPONENT = 80.0  # keeps an unbounded log gene finite and non-zero in float32


class Space:
    """Maps candidates, in natural units, to and from coordinates. Arrays have the genes on their last axis.

    `scale` and `unscale` are the plain map, linear in a gene or in its logarithm. `decode` and `encode`
    also mirror the whole axis of a bounded gene into its range and round off the corners. A search then
    needs no bounds of its own, and an optimum on a bound looks to it like any other smooth minimum.
    """

    def __init__(self, genes: Iterable[Gene | tuple[float, float]]) -> None:
        self.genes = _as_genes(genes)
        self.size = len(self.genes)
        self.bounded = np.array([gene.bounded for gene in self.genes], dtype=bool)
        self._log = np.flatnonzero([gene.log for gene in self.genes])
        self._low, self._high = np.array([(gene.low, gene.high) for gene in self.genes], dtype=float).T
        self._sign = np.sign(self._low[self._log])
        self._origin = self._linear(self._low)
        self._width = self._linear(self._high) - self._origin
        self._least = np.where(self.bounded, self._low, -np.inf)
        self._most = np.where(self.bounded, self._high, np.inf)
        self._any_bounded, self._all_bounded = bool(self.bounded.any()), bool(self.bounded.all())

    def guess(self) -> np.ndarray:
        """The candidate made of each gene's `start`, or else the middle of its range."""
        middle = self.unscale(np.full(self.size, 0.5))
        starts = [mid if gene.start is None else gene.start for gene, mid in zip(self.genes, middle, strict=True)]
        return self.nearest(starts)

    def check(self, values: ArrayLike, what: str, *shapes: tuple[int, ...]) -> np.ndarray:
        """`values` as a new array of finite floats, which must have one of the `shapes`."""
        try:
            array = np.array(values, dtype=float)
        except (TypeError, ValueError):
            raise InputError(f"{what} must be an array of numbers, but is {values!r:.60}.") from None
        if array.shape not in shapes:
            expected = " or ".join(map(str, shapes))
            raise InputError(f"{what} must have shape {expected} for {self.size} genes, but has {array.shape}.")
        if not np.isfinite(array).all():
            gene = self.genes[np.nonzero(~np.isfinite(array))[-1][0]]
            raise InputError(f"{what} must be finite, but is not for gene {gene.name!r}.")
        return array

    def nearest(self, candidate: ArrayLike) -> np.ndarray:
        """`candidate`, with each gene that breaks its bounds or its log scale's sign moved into range."""
        values = self.check(candidate, "start", (self.size,))
        confined = self.bounded.copy()
        confined[self._log] |= values[self._log] * self._sign <= 0
        return np.where(confined, values.clip(self._low, self._high), values)

    def widened(self, candidate: ArrayLike) -> Space:
        """With each free gene's range stretched to hold this candidate, which knows their sizes better than a guess."""
        is_free = np.array([not (gene.bounded or gene.log or gene.saturates) for gene in self.genes])
        if not is_free.any():
            return self
        middles, halves = (self._high + self._low) / 2, (self._high - self._low) / 2
        factors = np.abs(self.nearest(candidate) - middles) / halves
        # A gene that happens to be near 0 probably has as poor a range as the others.
        halves = halves * np.maximum(factors, max(float(np.median(factors[is_free])), 1.0))
        ends = zip(self.genes, is_free, middles - halves, middles + halves, strict=True)
        return Space(replace(gene, low=low, high=high) if free else gene for gene, free, low, high in ends)

    def confined(self, candidates: np.ndarray) -> np.ndarray:
        return candidates.clip(self._least, self._most)

    def scale(self, candidates: np.ndarray) -> np.ndarray:
        return (self._linear(candidates) - self._origin) / self._width

    def unscale(self, fractions: np.ndarray) -> np.ndarray:
        values = fractions * self._width
        values += self._origin
        if self._log.size:
            exponents = values[..., self._log].clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)
            values[..., self._log] = self._sign * np.exp(exponents)
        if self._any_bounded:  # rounding must not carry a gene past its bound
            np.minimum(np.maximum(values, self._least, out=values), self._most, out=values)
        return values

    def encode(self, candidates: np.ndarray) -> np.ndarray:
        fractions = self.scale(candidates)
        to_end = (0.5 - np.abs(fractions - 0.5)).clip(min=0)
        unbent = 2 * np.sqrt(MARGIN * to_end) - MARGIN
        return np.where(self.bounded & (to_end < MARGIN), np.where(fractions < 0.5, unbent, 1 - unbent), fractions)

    def decode(self, points: np.ndarray) -> np.ndarray:
        if not self._any_bounded or (points.min() >= MARGIN and points.max() <= 1 - MARGIN):
            return self.unscale(points)
        folded = points + MARGIN
        folded -= np.rint(folded * (0.5 / _FOLD)) * (2 * _FOLD)
        np.abs(folded, out=folded)
        folded -= MARGIN
        past = folded - np.minimum(np.maximum(folded, MARGIN), 1 - MARGIN)
        past *= np.abs(past)
        past *= 0.25 / MARGIN
        folded -= past
        return self.unscale(folded if self._all_bounded else np.where(self.bounded, folded, points))

    def _linear(self, candidates: np.ndarray) -> np.ndarray:
        values = np.array(candidates, dtype=float)
        values[..., self._log] = np.log(np.abs(values[..., self._log]))
        return values


def _as_genes(space: Iterable[Gene | tuple[float, float]]) -> tuple[Gene, ...]:
    if not isinstance(space, Iterable):
        raise InputError(
            f"This search tunes a list of genes or (low, high) pairs, but got a {type(space).__name__}. "
            "For a family that grows its own structure, use its default search."
        )
    genes = tuple(
        item if isinstance(item, Gene) else Gene(f"x{index}", *interval(item, f"gene {index}"))
        for index, item in enumerate(space)
    )
    if not genes:
        raise InputError("There are no genes to search. Give at least one gene or (low, high) pair.")
    return genes
