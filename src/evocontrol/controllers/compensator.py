"""A linear law with memory: a transfer function from the features to each input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import (
    Family,
    FixedForm,
    Survey,
    chosen_features,
    gene_prefixes,
    name_tuple,
)
from evocontrol.controllers.genes import Gene, free_gene, overridden, stated_genes
from evocontrol.controllers.text import about_start, signed_sum
from evocontrol.errors import whole
from evocontrol.model.fixed import settle
from evocontrol.model.interface import Interface
from evocontrol.trace.named import Named

MAX_ORDER = 6


@dataclass(frozen=True)
class Compensator(Family):
    """input = Σ gain × feature + Σ gain × rate(feature) + feedback × lagged(input), about the input's start value.

    lagged() is a first-order lag whose time constant is the gene `lag`, and rate(f) is (f − lagged(f)) / lag, so
    the law makes its own velocities. A feedback of 1 is integral action. The input is fed back after its limit,
    so nothing winds up. Each further `order` adds a further rate of every term; any linear controller with that
    many states for each input can be written so.

    The genes of a feature `x` are `x`, `x'`, `x''`...; then come `feedback`, `feedback'`... With several inputs
    they are named `INPUT.GENE`. `ranges` bounds some by name.
    """

    name = "compensator"
    order: int = 1
    features: Sequence[str] | None = None
    ranges: Any = ()

    def __post_init__(self) -> None:
        order = whole(self.order, "The order of Compensator", most=MAX_ORDER)
        settle(self, order=order, features=name_tuple(self.features), ranges=stated_genes(self.ranges))

    @property
    def takes_any_features(self) -> bool:
        return self.features is None and not self.ranges

    @classmethod
    def like(cls, controller: Controller) -> Compensator:
        interface = controller.design.interface
        prefix = gene_prefixes(interface)[0]
        features = [name for name in interface.features if prefix + name in controller.genes]
        return cls(len(controller.design.memory) // len(interface.inputs), features)

    def bind(self, interface: Interface, survey: Survey | None = None) -> FixedForm:
        return _Lags(self, interface)


class _Lags(FixedForm):
    """Each input has one chain of `order` lags, however many features it reads."""

    family: Compensator

    def __init__(self, family: Compensator, interface: Interface) -> None:
        super().__init__(family, interface)
        self.features = chosen_features(family.features, interface)
        self.lag, feedback = (f"{name} (gene)" if name in self.features else name for name in ("lag", "feedback"))
        prefixes = gene_prefixes(interface)
        primes = ["'" * n for n in range(family.order + 1)]
        # Gene names by input, then by how many rates are taken.
        self.terms = [[name for name in self.features if not (marks and name == interface.bias)] for marks in primes]
        rows = list(zip(self.terms, primes, strict=True))
        self.gains = [[[pre + name + marks for name in names] for names, marks in rows] for pre in prefixes]
        self.feedbacks = [[pre + feedback + marks for marks in primes[:-1]] for pre in prefixes]
        own = zip(self.gains, self.feedbacks, strict=True)
        self.gene_names = (*(name for gains, back in own for row in (*gains, back) for name in row), self.lag)
        self.memory_names = tuple(f"{pre}lag{n + 1}" for pre in prefixes for n in range(family.order))

    def space(self, survey: Survey) -> list[Gene]:
        dt, names = self.interface.dt, self.interface.features
        sizes, times = (dict(zip(names, each, strict=True)) for each in (survey.feature_sizes, survey.feature_times))
        quickest = min(times[name] for name in self.features)
        genes = []
        for gains, feedbacks, reach in zip(self.gains, self.feedbacks, survey.input_sizes, strict=True):
            for rates, row in enumerate(gains):
                pairs = zip(row, self.terms[rates], strict=True)
                genes += [free_gene(gene, reach / sizes[name] * times[name] ** rates) for gene, name in pairs]
            genes += [free_gene(name, 1.0) for name in feedbacks]
        return overridden([*genes, Gene(self.lag, dt, max(2 * dt, quickest), log=True)], self.family.ranges)

    def _sums(self, number: int, f: Named, g: Named) -> list[Any]:
        """What one input's features add at each stage of its chain."""
        return [
            sum(g[gene] * f[name] for gene, name in zip(row, self.terms[rates], strict=True)) / g[self.lag] ** rates
            for rates, row in enumerate(self.gains[number])
        ]

    def start(self, f: Named, g: Named, held: Named, handover: Any) -> list[Any]:
        memory = []
        for number, entry in enumerate(self.interface.inputs):
            # As if these features and inputs had always been there, so that no rate kicks.
            sums, moved = self._sums(number, f, g), held[number] - entry.start
            fed = [g[name] * moved for name in self.feedbacks[number]]
            stages = [total + back for total, back in zip(sums, [*fed, 0.0], strict=True)]
            lags = [back - stage for back, stage in zip(fed, stages[1:], strict=True)]
            memory += [lags[0] + handover * (moved - stages[0]), *lags[1:]]
        return memory

    def step(self, f: Named, g: Named, m: Named) -> tuple[list[Any], list[Any]]:
        order, share = self.family.order, self.interface.dt / g[self.lag]
        commands, memory = [], []
        for number, entry in enumerate(self.interface.inputs):
            lags, stages = list(m)[number * order : (number + 1) * order], self._sums(number, f, g)
            for n in reversed(range(order)):
                stages[n] = stages[n] + (stages[n + 1] + lags[n])
            commands.append(entry.start + stages[0])
            moved = entry.limited(commands[-1]) - entry.start
            for lagged, stage, name in zip(lags, stages[1:], self.feedbacks[number], strict=True):
                memory.append(lagged + share * (g[name] * moved - stage - lagged))
        return commands, memory

    def describe(self, genes: Mapping[str, float]) -> str:
        lag, dt, lines = genes[self.lag], self.interface.dt, []
        for entry, gains, feedbacks in zip(self.interface.inputs, self.gains, self.feedbacks, strict=True):
            terms: list[tuple[float, str]] = []
            for rates, row in enumerate(gains):
                texts = [_rate(name, rates) * (name != self.interface.bias) for name in self.terms[rates]]
                terms += [(genes[gene], text) for gene, text in zip(row, texts, strict=True)]
            moved = signed_sum([(1, entry.name), *[(-entry.start, "")] * bool(entry.start)]).removeprefix("1 ")
            terms += [(genes[name] * lag**n, _rate(f"lagged({moved})", n)) for n, name in enumerate(feedbacks)]
            lines.append(about_start(entry, terms))
        lines.append(f"where rate(s) = (s - lagged(s)) / {lag:.6g},")
        lines.append(f"and after each step of {dt:g} s, lagged(s) += {dt / lag:.6g} (s - lagged(s))")
        return "\n".join(lines)


def _rate(signal: str, count: int) -> str:
    return "rate(" * count + signal + ")" * count
