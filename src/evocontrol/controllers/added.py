"""A network or a formula that adds to the commands of a controller that stays as it is."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from evocontrol import registry
from evocontrol.controllers.controller import Controller, Design
from evocontrol.controllers.family import Family, Form, Survey, as_saved
from evocontrol.controllers.rebuilding import rebuilt
from evocontrol.errors import InputError
from evocontrol.model.interface import Input, Interface
from evocontrol.trace.tracer import trace

MAX_BASE = 3000  # operations in a base's step, which is compiled as straight-line code
_OF_BASE = "base."  # begins the names of the base's features and memory


class _Parts(msgspec.Struct):
    base: Design
    addition: Design


@dataclass(frozen=True)
class Added(Family):
    """A family whose commands are added to those of a fixed controller.

    `base` has the problem's readings, setpoints and inputs, in their order.
    """

    name = "added"
    family: Family
    base: Controller

    def __repr__(self) -> str:
        return f"{self.family!r} added to a {self.base.design.family} controller"

    @classmethod
    def like(cls, controller: Controller) -> Added:
        base, addition = parts(controller)
        return cls(registry.family_class(addition.design.family).like(addition), base)

    def bind(self, interface: Interface, survey: Survey | None = None) -> AddedForm:
        return AddedForm(self, interface, survey)


def parts(controller: Controller) -> tuple[Controller, Controller]:
    try:
        found = msgspec.convert(controller.design.structure, _Parts)
    except msgspec.ValidationError as error:
        raise InputError(f"The controller's record of its base and what is added to it is damaged: {error}.") from None
    return Controller(found.base), Controller(found.addition)


def with_base_features(interface: Interface, base: Controller) -> Interface:
    """The interface for an `Added` form: its own features, and then the base's."""
    other = base.design.interface
    graph = trace(lambda *given: [*interface.featurize(*given), *other.featurize(*given)], *other.featurize.arguments)
    return replace(interface, features=(*interface.features, *(_OF_BASE + n for n in other.features)), featurize=graph)


class _Own(msgspec.Struct):
    """A survey of the addition's features alone."""

    whole: Any
    count: int

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.whole, name)
        return found[: self.count] if name.startswith("feature_") else found


class AddedForm(Form):
    """Its candidates are those of the addition."""

    def __init__(self, family: Added, interface: Interface, survey: Survey | None) -> None:
        super().__init__(family, interface)
        self.base, graph = family.base.design, interface.featurize
        if len(self.base.step.operations) > MAX_BASE:
            raise InputError(f"The starting controller is too large to add to: over {MAX_BASE:,} operations a step.")
        self._count = count = len(interface.features) - len(self.base.interface.features)
        halves = [float(np.ptp(entry.bounds)) / 2 if entry.is_bounded else None for entry in interface.inputs]
        inputs = tuple(Input(e.name, half and -half, half) for e, half in zip(interface.inputs, halves, strict=True))
        own = trace(lambda *given: graph(*given)[:count], *graph.arguments)
        narrowed = replace(interface, features=interface.features[:count], inputs=inputs, featurize=own)
        self.addition = family.family.bind(narrowed, survey and self._own(survey))

    @cached_property
    def unlimited(self) -> Form:
        assert isinstance(self.family, Added)
        if not (found := rebuilt(self.family.base, self.base.interface)):
            return self
        twin = copy(self)
        twin.base = found[0].unlimited.controller(found[1]).design
        return twin

    def _own(self, survey: Survey) -> Any:
        return _Own(survey, self._count)

    @property
    def gene_matrices(self) -> list[tuple[int, int]]:
        return self.addition.gene_matrices

    def space(self, survey: Survey) -> Any:
        return self.addition.space(self._own(survey))

    def idle_candidate(self, survey: Survey) -> np.ndarray | None:
        """One that adds nothing yet."""
        zeros = np.zeros((len(self.interface.inputs), self._count))
        return self.addition.linear_candidate(zeros, zeros[:, 0], self._own(survey))

    def candidate(self, controller: Controller) -> np.ndarray:
        return self.addition.candidate(parts(controller)[1])

    def controller(self, candidate: np.ndarray) -> Controller:
        base, own, count = self.base, self.addition.controller(candidate).design, self._count
        inputs, size = len(self.interface.inputs), len(own.memory)

        def step(features: list[Any], memory: list[Any]) -> list[Any]:
            added, kept = own.step(features[:count], memory[:size]), base.step(features[count:], memory[size:])
            return [*(a + b for a, b in zip(added[:inputs], kept, strict=False)), *added[inputs:], *kept[inputs:]]

        def start(features: list[Any], held: list[Any], handover: list[Any]) -> list[Any]:
            memory = own.start(features[:count], [0.0] * inputs, [0.0])
            added = own.step(features[:count], memory)
            rest = [u - handover[0] * part for u, part in zip(held, added, strict=False)]
            return [*memory, *base.start(features[count:], rest, handover)]

        memory, width = (*own.memory, *(_OF_BASE + name for name in base.memory)), len(self.interface.features)
        law = f"{base.law}\nTo that is added:\n{own.law}"
        graphs = trace(step, width, len(memory)), trace(start, width, inputs, 1)
        return Controller(
            Design(Added.name, law, own.genes, self.interface, memory, *graphs, as_saved(_Parts(base, own)))
        )
