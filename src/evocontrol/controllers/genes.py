"""The numbers that a search tunes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from evocontrol.errors import InputError, finite, interval, unknown_name
from evocontrol.model.distributions import Distribution, LogUniform, Uniform
from evocontrol.model.fixed import settle
from evocontrol.model.names import by_name


@dataclass(frozen=True)
class Gene:
    """One tunable number, in natural units.

    A search starts between `low` and `high`, and stays there only if `bounded`. With `log`, it works on the
    logarithm of the magnitude, so both ends must have the same sign. `start` is the best first guess, if
    there is one. Genes with the same `group` are inherited together. A gene that `saturates` changes less and
    less as it grows, like a neuron's weight, so a search must not take ever larger steps in it.
    `natural_bounds` lie where the gene stops acting, so a winner that ends on one gains nothing from a wider range.
    """

    name: str
    low: float
    high: float
    log: bool = False
    bounded: bool = True
    start: float | None = None
    group: int | None = None
    saturates: bool = False
    natural_bounds: bool = False

    def __post_init__(self) -> None:
        low, high = interval((self.low, self.high), f"gene {self.name!r}")
        settle(self, low=low, high=high, start=self.start and finite(self.start, f"The start of gene {self.name!r}"))
        if self.log and low <= 0 <= high:
            raise InputError(f"Gene {self.name!r} has a log scale, but its range ({low:g}, {high:g}) holds 0.")


def stated_gene(name: str, given: Any) -> Gene:
    """A gene from a range that the user stated: a pair, a `Uniform` or a `LogUniform`."""
    if isinstance(given, Gene):
        return replace(given, name=name)
    if isinstance(given, Uniform | LogUniform):
        return Gene(name, given.low, given.high, log=isinstance(given, LogUniform))
    if isinstance(given, Distribution):
        raise InputError(f"The range of gene {name!r} must be a pair (low, high), a Uniform or a LogUniform.")
    return Gene(name, *interval(given, f"gene {name!r}"))


def stated_genes(ranges: Mapping[str, Any] | Sequence[Gene]) -> tuple[Gene, ...]:
    """A dict of ranges by name, in a form that can be hashed."""
    if isinstance(ranges, tuple | list) and all(isinstance(gene, Gene) for gene in ranges):
        by_name([gene.name for gene in ranges], "genes", default=True)
        return tuple(ranges)
    return tuple(
        stated_gene(name, given)
        for name, given in by_name({} if ranges is None else ranges, "The genes' ranges").items()
    )


def free_gene(name: str, size: float) -> Gene:
    """A gene that starts within ±size and may go anywhere."""
    return Gene(name, -size, size, bounded=False)


def overridden(genes: Sequence[Gene], stated: Sequence[Gene]) -> list[Gene]:
    """`genes`, with those that the user gave ranges for replaced."""
    merged = {gene.name: gene for gene in genes}
    for gene in stated:
        if gene.name not in merged:
            raise unknown_name("gene", gene.name, merged)
        merged[gene.name] = gene
    return list(merged.values())
