"""A network finds the way to the target, and state feedback takes over near it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.family import Family, FixedForm, Survey, as_saved
from evocontrol.controllers.genes import Gene, free_gene
from evocontrol.controllers.mlp import MLP
from evocontrol.controllers.regulators.base import Designed, ScheduledValues, wrapped
from evocontrol.controllers.regulators.state_feedback import FeedbackPlan, StateFeedback
from evocontrol.model.interface import Interface
from evocontrol.trace.named import Named
from evocontrol.trace.tracer import trace


class HandOverPlan(msgspec.Struct, frozen=True):
    local: FeedbackPlan
    hidden: int
    mirrored: tuple[str, ...]  # the readings that change sign in the mirror image, and the inputs unless all do
    signal_sizes: tuple[float, ...]  # of the readings' and the rates' distances from the target, on the way there
    gate_sizes: tuple[float, ...] = ()


class HandOver(Designed):
    """The state feedback acts alone where a quadratic form of its signals is below 1, and the network above 2.

    That form is the LQR's cost to go, so its level sets follow the region from which the feedback can catch the plant.
    """

    name = "hand-over"
    plan_type = HandOverPlan

    def bind(self, interface: Interface, survey: Survey | None = None) -> HandOverForm:
        return HandOverForm(self, interface, self.known_plan)


class _Sizes(msgspec.Struct):
    """All that the network asks of a survey."""

    feature_sizes: list[float]
    input_sizes: Sequence[float]


class HandOverForm(FixedForm):
    def __init__(self, family: Family, interface: Interface, plan: HandOverPlan) -> None:
        super().__init__(family, interface)
        self.plan, self.local, self._is_local = plan, StateFeedback(plan.local).bind(interface), False
        self.gated = plan.local.signals[: len(interface.readings) + len(plan.local.rates)]
        self.local.check_shape(plan.signal_sizes, len(self.gated))
        self._sizes: dict[str, float] = {}
        mirrored = [name for name in plan.mirrored if name not in interface.readings]
        for name, source, size in zip(
            self.gated, (*interface.readings, *plan.local.rates), plan.signal_sizes, strict=True
        ):
            own = {f"sin({name})": 1.0, f"cos({name})": 1.0} if name in plan.local.periods else {name: size}
            self._sizes |= own
            mirrored += [*own][: source in plan.mirrored]
        unused = trace(lambda *_: [0.0] * len(self._sizes), *interface.featurize.arguments)
        seen = replace(interface, features=tuple(self._sizes), featurize=unused)
        self.network = MLP(plan.hidden, mirrored=mirrored).bind(seen)
        self._gate = [[f"P[{row}, {column}]" for column in self.gated[: n + 1]] for n, row in enumerate(self.gated)]
        self.gene_names = (*self.network.gene_names, *self.local.gene_names, *(n for row in self._gate for n in row))
        self.memory_names = self.local.memory_names

    @cached_property
    def unlimited(self) -> HandOverForm:
        """The state feedback alone, on the same candidates."""
        twin = HandOverForm(self.family, self.interface, self.plan)
        twin.local, twin._is_local = self.local.unlimited, True
        twin.memory_names = twin.local.memory_names  # which follows no rate limit
        return twin

    def network_space(self, input_sizes: Sequence[float]) -> list[Gene]:
        sizes: Any = _Sizes([*self._sizes.values()], input_sizes)
        return self.network.space(sizes)

    def space(self, survey: Survey) -> list[Gene]:
        names = [name for row in self._gate for name in row]
        sizes = dict(zip(names, self.plan.gate_sizes, strict=False))
        gate = [free_gene(name, abs(sizes.get(name, 1.0)) / 4 or 1e-12) for name in names]
        return [*self.network_space(survey.input_sizes), *self.local.space(survey), *gate]

    def start(self, f: Named, g: Named, held: Named, handover: Any) -> list[Any]:
        return self.local.start(f, g, held, handover)

    def step(self, f: Named, g: Named, m: Named) -> tuple[list[Any], list[Any]]:
        near, memory = self.local.step(f, g, m)
        if self._is_local:
            return near, memory
        now, interface, periods = ScheduledValues(self.local, f, g), self.interface, self.plan.local.periods
        aims = dict(zip(interface.setpoints, now.setpoints, strict=True))
        signals, seen = [], []
        for name, value in zip(self.gated, self.local.signals(now, list(m)[: self.local.own_memory]), strict=False):
            signals.append(wrapped(value - aims[name], periods.get(name)) if name in aims else value)
            turn = signals[-1] * (2 * math.pi / periods.get(name, 1))
            seen += [np.sin(turn), np.cos(turn)] if name in periods else signals[-1:]
        far = self.network.step(Named("feature", self.network.interface.features, seen), g, Named("memory", (), []))[0]
        level = sum(
            x * sum(g[n] * y for n, y in zip(row, signals, strict=False))
            for x, row in zip(signals, self._gate, strict=True)
        )
        share = np.clip(2 - level, 0, 1)
        for place in range(len(self.plan.local.rates), self.local.own_memory):  # integrals wait for their turn
            memory[place] = share * memory[place]
        pairs = zip(interface.inputs, near, far, strict=True)
        return [away + share * (entry.limited(close) - away) for entry, close, away in pairs], memory

    def describe(self, genes: Mapping[str, float]) -> str:
        network = self.network.describe({name: genes[name] for name in self.network.gene_names})
        return f"Near the target:\n{self.local.describe(genes)}\nOn the way there:\n{network}"

    def structure(self, genes: Mapping[str, float]) -> dict[str, Any]:
        sizes = self.plan.gate_sizes or tuple(genes[name] for row in self._gate for name in row)
        return dict(as_saved(replace(self.plan, gate_sizes=sizes))) | {"local": self.local.structure(genes)}
