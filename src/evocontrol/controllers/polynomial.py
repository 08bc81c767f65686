"""Each input is a polynomial in each feature, without cross terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import (
    Family,
    FixedForm,
    Survey,
    as_recorded,
    chosen_features,
    name_tuple,
    recorded_settings,
)
from evocontrol.controllers.genes import Gene, free_gene, overridden, stated_genes
from evocontrol.controllers.linear import WeightedPowers, power_text
from evocontrol.controllers.text import about_start, signed_sum
from evocontrol.errors import InputError, whole
from evocontrol.model.fixed import settle
from evocontrol.model.interface import Interface
from evocontrol.trace.named import Named

MAX_ORDER = 12


@dataclass(frozen=True)
class Polynomial(Family):
    """input = its start value + Σ gene × feature^power, for each power from 1 to `order`.

    With `gain`, or a `factor`, it takes the arm paper's form, for one input and features X, V, ...:
    factor × K (X + A2 X² + A3 X³ + B1 V + B2 V² + B3 V³). `factor` names a feature that scales the whole.
    """

    name = "polynomial"
    order: int = 3
    features: Sequence[str] | None = None
    gain: bool = False
    factor: str | None = None
    ranges: Any = ()

    def __post_init__(self) -> None:
        order = whole(self.order, "The order of Polynomial", most=MAX_ORDER)
        settle(self, order=order, features=name_tuple(self.features), ranges=stated_genes(self.ranges))

    @property
    def takes_any_features(self) -> bool:
        return self.features is None and self.factor is None and not (self.ranges or self.gain)

    @classmethod
    def like(cls, controller: Controller) -> Family:
        return as_recorded(cls, controller)

    def bind(self, interface: Interface, survey: Survey | None = None) -> FixedForm:
        features = [name for name in chosen_features(self.features, interface) if name != self.factor]
        terms = [(name, power) for name in features for power in range(1, self.order + 1)]
        terms = [(name, power) for name, power in terms if power == 1 or name != interface.bias]
        if not self.gain and self.factor is None:
            return WeightedPowers(self, interface, terms, self.ranges)
        if self.factor is not None:
            chosen_features([self.factor], interface)
        if len(interface.inputs) > 1 or not 1 <= len(features) <= len(ascii_uppercase):
            raise InputError("A Polynomial with a gain or factor needs one input and from 1 to 26 features.")
        return _WithGain(self, interface, terms)


class _WithGain(FixedForm):
    family: Polynomial

    def __init__(self, family: Polynomial, interface: Interface, terms: Sequence[tuple[str, int]]) -> None:
        super().__init__(family, interface)
        self.leading = terms[0][0]
        self.terms = {f"{ascii_uppercase[n // family.order]}{term[1]}": term for n, term in enumerate(terms) if n}
        self.gene_names = ("K", *self.terms)

    def space(self, survey: Survey) -> list[Gene]:
        stated = {gene.name: gene for gene in self.family.ranges}
        if stated.keys() == set(self.gene_names):
            return [stated[name] for name in self.gene_names]
        sizes = dict(zip(self.interface.features, survey.feature_sizes, strict=True))
        lead = sizes[self.leading]
        genes = [free_gene("K", survey.input_sizes[0] / lead / sizes.get(self.family.factor or "", 1.0))]
        genes += [free_gene(name, lead / sizes[feature] ** power) for name, (feature, power) in self.terms.items()]
        return overridden(genes, self.family.ranges)

    def step(self, f: Named, g: Named, m: Named) -> tuple[list[Any], list[Any]]:
        total = sum((g[name] * f[feature] ** power for name, (feature, power) in self.terms.items()), f[self.leading])
        gain = g.K if self.family.factor is None else g.K * f[self.family.factor]
        return [self.interface.inputs[0].start + gain * total], []

    def structure(self, genes: Mapping[str, float]) -> dict[str, Any]:
        return recorded_settings(self.family)

    def describe(self, genes: Mapping[str, float]) -> str:
        entry = self.interface.inputs[0]
        inner = signed_sum([(1, self.leading), *((genes[k], power_text(*term)) for k, term in self.terms.items())])
        scaled = f"{self.family.factor or ''} ({inner.removeprefix('1 ')})".lstrip()
        return about_start(entry, [(genes["K"], scaled)])
