"""Each input is a sum of products of signed powers of the features."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import (
    Family,
    FixedForm,
    Survey,
    chosen_features,
    gene_prefixes,
    name_tuple,
)
from evocontrol.controllers.genes import Gene, free_gene, overridden, stated_gene, stated_genes
from evocontrol.controllers.text import about_start
from evocontrol.errors import InputError, whole
from evocontrol.model.fixed import settle
from evocontrol.model.interface import Interface
from evocontrol.trace.named import Named

MAX_TERMS = 200  # for each input
MAX_GENES = 10_000  # in all
_MOST_JOINED = 31  # features, of which one term reads all by default
FLOOR = 1e-6  # of a feature's magnitude, so that a negative power of zero is finite
_EXPONENTS = (0.1, 3.0)
_AS_PRINTED = ", even where a is 0"
_LARGEST_EXPONENT = 75.0  # of e; leaves a product of powers room for its gain in float32
_SMALLEST_EXPONENT = -45.0  # of e, in the size of a product that a gain is to make up for


@dataclass(frozen=True)
class PowerLaw(Family):
    """input = its start value + Σ K × X^a × V^b × ..., where X^a stands for sign(X) |X|^a and sign(0) is 1.

    Args:
        terms: How many; by default one for each feature and, with up to 31, one more that joins them all.
        features: Those to use; by default all.
        seeded: The first term reads the first feature alone, the second the second, and so on. Later terms, or
            without this all terms, read every feature.
        as_printed: Every term carries the sign of every feature, even at the power 0, as in the arm paper.
            With two features that gives the same input on both sides of the target.
        exponents: Their range.
        ranges: Those of single genes, by name.

    The genes of term 1 are `K1` and `FEATURE.power1`, with `INPUT.` before them if there are several inputs.
    A search that recombines passes on whole terms.
    """

    name = "power-law"
    terms: int | None = None
    features: Sequence[str] | None = None
    seeded: bool = True
    as_printed: bool = False
    exponents: Any = _EXPONENTS
    ranges: Any = ()

    def __post_init__(self) -> None:
        settle(
            self,
            terms=None if self.terms is None else whole(self.terms, "The terms of PowerLaw", most=MAX_TERMS),
            features=name_tuple(self.features),
            exponents=stated_gene("exponents", self.exponents),
            ranges=stated_genes(self.ranges),
        )

    @property
    def takes_any_features(self) -> bool:
        return self.features is None and not self.ranges

    @classmethod
    def like(cls, controller: Controller) -> PowerLaw:
        interface, genes = controller.design.interface, controller.genes
        prefix = gene_prefixes(interface)[0]
        terms = [number for number in range(1, MAX_TERMS + 1) if f"{prefix}K{number}" in genes]
        powers = {f"{prefix}{name}.power{number}": name for name in interface.features for number in terms}
        read = [powers[gene] for gene in genes if gene in powers]
        features = list(dict.fromkeys(read))
        exponents = [value for gene, value in genes.items() if ".power" in gene]
        low, high = min([*exponents, _EXPONENTS[0]]), max([*exponents, _EXPONENTS[1]])
        seeded = len(read) < len(terms) * len(features)
        return cls(len(terms), features, seeded, controller.design.law.endswith(_AS_PRINTED), (low, high))

    def bind(self, interface: Interface, survey: Survey | None = None) -> FixedForm:
        return _Terms(self, interface)


def _product_size(sizes: Sequence[float]) -> float:
    """Within what float32 can make up for: a product of many features leaves its range in any but plain units."""
    return min(max(math.prod(sizes), math.exp(_SMALLEST_EXPONENT)), math.exp(_LARGEST_EXPONENT))


class _Term(NamedTuple):
    gain: str  # its gene
    powers: dict[str, str]  # the gene of each feature that it reads


class _Terms(FixedForm):
    family: PowerLaw

    def __init__(self, family: PowerLaw, interface: Interface) -> None:
        super().__init__(family, interface)
        self.features = features = chosen_features(family.features, interface)
        count = family.terms or len(features) + (len(features) <= _MOST_JOINED)
        if count > MAX_TERMS:
            raise InputError(f"A PowerLaw has at most {MAX_TERMS} terms. Choose fewer features, or give terms=.")
        read = [features[n : n + 1] if family.seeded and n < len(features) else features for n in range(count)]
        prefixes = gene_prefixes(interface)
        if (genes := len(prefixes) * sum(1 + len(names) for names in read)) > MAX_GENES:
            raise InputError(
                f"This PowerLaw has {genes:,} genes; the limit is {MAX_GENES:,}. Use fewer terms or features."
            )
        self.rows = [
            [_Term(f"{pre}K{n}", {name: f"{pre}{name}.power{n}" for name in names}) for n, names in enumerate(read, 1)]
            for pre in prefixes
        ]
        self._groups = [(term.gain, *term.powers.values()) for row in self.rows for term in row]
        self.gene_names = tuple(name for group in self._groups for name in group)

    def space(self, survey: Survey) -> list[Gene]:
        exponents = self.family.exponents
        if exponents.start is None and exponents.low < 1 < exponents.high:
            exponents = replace(exponents, start=1.0)
        sizes = dict(zip(self.interface.features, survey.feature_sizes, strict=True))
        genes = []
        for row, reach in zip(self.rows, survey.input_sizes, strict=True):
            for term in row:
                genes.append(free_gene(term.gain, reach / _product_size([sizes[name] for name in term.powers])))
                genes += [replace(exponents, name=name) for name in term.powers.values()]
        groups = {name: number for number, group in enumerate(self._groups) for name in group}
        return [replace(gene, group=groups[gene.name]) for gene in overridden(genes, self.family.ranges)]

    def step(self, f: Named, g: Named, m: Named) -> tuple[list[Any], list[Any]]:
        logs = {name: np.log(np.maximum(abs(f[name]), FLOOR)) for name in self.features}
        signs = {name: np.where(f[name] < 0, -1.0, 1.0) for name in self.features}

        def value(term: _Term) -> Any:
            if self.family.as_printed:
                sign = math.prod(signs.values())
            else:
                sign = math.prod(np.where(g[gene] == 0, 1.0, signs[name]) for name, gene in term.powers.items())
            exponent = sum(g[gene] * logs[name] for name, gene in term.powers.items())
            return g[term.gain] * sign * np.exp(np.minimum(exponent, _LARGEST_EXPONENT))

        return [sum(map(value, row), u.start) for row, u in zip(self.rows, self.interface.inputs, strict=True)], []

    def describe(self, genes: Mapping[str, float]) -> str:
        def factors(term: _Term) -> str:
            powers = {name: genes[term.powers[name]] if name in term.powers else 0.0 for name in self.features}
            return " ".join(f"{name}^{power:.6g}" for name, power in powers.items() if power or self.family.as_printed)

        lines = [
            about_start(entry, [(genes[term.gain], factors(term)) for term in row])
            for row, entry in zip(self.rows, self.interface.inputs, strict=True)
        ]
        lines.append(f"where s^a = max(|s|, {FLOOR:g})^a, negated if s < 0")
        return "\n".join(lines) + (_AS_PRINTED if self.family.as_printed else "")
