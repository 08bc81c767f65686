"""Each input is a weighted sum of the features."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import (
    Family,
    FixedForm,
    Survey,
    chosen_features,
    gene_prefixes,
    name_tuple,
    recorded_settings,
)
from evocontrol.controllers.genes import Gene, free_gene, overridden, stated_genes
from evocontrol.controllers.text import about_start
from evocontrol.model.fixed import settle
from evocontrol.model.interface import Interface
from evocontrol.trace.named import Named


@dataclass(frozen=True)
class Linear(Family):
    """input = its start value + Σ gain × feature, plus a constant if `bias`.

    A gene is named after its feature, and with several inputs `INPUT.FEATURE`. `ranges` bounds some by name.
    """

    name = "linear"
    features: Sequence[str] | None = None
    bias: bool = False
    ranges: Any = ()

    def __post_init__(self) -> None:
        settle(self, features=name_tuple(self.features), bias=bool(self.bias), ranges=stated_genes(self.ranges))

    @property
    def takes_any_features(self) -> bool:
        return self.features is None and not self.ranges

    @property
    def has_bias(self) -> bool:
        return self.bias

    @classmethod
    def like(cls, controller: Controller) -> Linear:
        interface = controller.design.interface
        prefix = gene_prefixes(interface)[0]
        features = [name for name in interface.features if prefix + name in controller.genes]
        return cls(features, bias=len(controller.genes) > len(features) * len(interface.inputs))

    def bind(self, interface: Interface, survey: Survey | None = None) -> WeightedPowers:
        terms = [(name, 1) for name in chosen_features(self.features, interface)]
        return WeightedPowers(self, interface, terms + [("", 0)] * self.bias, self.ranges)


def power_text(feature: str, power: int) -> str:
    return "" if power == 0 else feature if power == 1 else f"{feature}^{power}"


class WeightedPowers(FixedForm):
    """A weighted sum of whole powers of features for each input. The power 0 is a constant term."""

    def __init__(
        self, family: Family, interface: Interface, terms: Sequence[tuple[str, int]], ranges: Sequence[Gene]
    ) -> None:
        super().__init__(family, interface)
        self.terms, self.ranges = terms, ranges
        constant = "bias" if "bias" not in interface.features else "bias (constant)"
        prefixes = gene_prefixes(interface)
        self._rows = [[prefix + (power_text(*term) or constant) for term in terms] for prefix in prefixes]
        self.gene_names = tuple(name for row in self._rows for name in row)

    @property
    def gene_matrices(self) -> list[tuple[int, int]]:
        return [(len(self._rows), len(self.terms))]

    def space(self, survey: Survey) -> list[Gene]:
        sizes = dict(zip(self.interface.features, survey.feature_sizes, strict=True))
        genes = [
            free_gene(name, reach / sizes.get(feature, 1.0) ** power)
            for row, reach in zip(self._rows, survey.input_sizes, strict=True)
            for name, (feature, power) in zip(row, self.terms, strict=True)
        ]
        return overridden(genes, self.ranges)

    def step(self, f: Named, g: Named, m: Named) -> tuple[list[Any], list[Any]]:
        powers = [f[feature] ** power if power else 1.0 for feature, power in self.terms]
        commands = [
            sum((g[name] * value for name, value in zip(row, powers, strict=True)), entry.start)
            for row, entry in zip(self._rows, self.interface.inputs, strict=True)
        ]
        return commands, []

    def linear_candidate(self, gains: np.ndarray, offsets: np.ndarray, survey: Survey | None = None) -> np.ndarray:
        offsets, bias = offsets - [entry.start for entry in self.interface.inputs], self.interface.bias or ""
        columns = {(name, 1): gains[:, n] for n, name in enumerate(self.interface.features)}
        columns[(bias, 1) if (bias, 1) in self.terms else ("", 0)] = offsets
        return np.column_stack([columns.get(term, 0 * offsets) for term in self.terms]).ravel()

    def structure(self, genes: Mapping[str, float]) -> dict[str, Any]:
        return recorded_settings(self.family)

    def describe(self, genes: Mapping[str, float]) -> str:
        lines = []
        for row, entry in zip(self._rows, self.interface.inputs, strict=True):
            texts = [power_text(*term) * (term[0] != self.interface.bias) for term in self.terms]
            terms = [(genes[name], text) for name, text in zip(row, texts, strict=True)]
            lines.append(about_start(entry, terms))
        return "\n".join(lines)
