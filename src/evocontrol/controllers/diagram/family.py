"""The family of block diagrams."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.diagram.builder import Declared, run_function, setting, trace_diagram
from evocontrol.controllers.diagram.form import DiagramForm
from evocontrol.controllers.diagram.netlist import MAX_BLOCKS, Netlist
from evocontrol.controllers.family import Family, Survey
from evocontrol.controllers.genes import Gene
from evocontrol.errors import InputError, brief
from evocontrol.model.fixed import settle
from evocontrol.model.interface import Interface
from evocontrol.model.names import by_name


@dataclass(frozen=True, eq=False)  # the same function may read other values from outside by now
class Diagram(Family):
    """`fn(f, b)` joins the features `f` through blocks, such as `b.pid(...)`, and returns the list of inputs.

    Calling a block declares its genes (`BLOCK.kp`), its memory, and a point at which margins can be taken. Genes need
    no ranges. In `ranges`, by a gene's name, a pair or a distribution bounds it and a number fixes it.
    """

    name = "diagram"
    follows_setpoints = True  # as far as its author means it to
    has_linear_form = True
    fn: Callable[..., Any] | Netlist | None = None
    ranges: Any = None

    def __post_init__(self) -> None:
        if not (self.fn is None or isinstance(self.fn, Netlist) or callable(self.fn)):
            raise InputError(f"A diagram's first argument must be its function fn(f, b), but is {brief(self.fn)}.")
        is_settled = isinstance(self.ranges, tuple) and all(isinstance(entry, tuple) for entry in self.ranges)
        given = by_name(dict(self.ranges) if is_settled else {} if self.ranges is None else self.ranges, "ranges")
        settle(self, ranges=tuple((name, setting(name, value)) for name, value in given.items()))

    @classmethod
    def like(cls, controller: Controller) -> Diagram:
        """A saved controller holds its whole diagram, so its function is not needed."""
        try:
            return cls(msgspec.convert(controller.design.structure.get("diagram"), Netlist))
        except msgspec.ValidationError as error:
            raise InputError(f"This {controller.design.family} controller holds no diagram: {error}.") from None

    def bind(self, interface: Interface, survey: Survey | None = None) -> DiagramForm:
        if self.fn is None:
            raise InputError("A diagram is written in Python, as Diagram(fn). Or give one as the start, and no family.")
        if isinstance(self.fn, Netlist):
            return DiagramForm(self, interface, self.fn, [own for _, own in self.ranges if isinstance(own, Gene)])
        return _Written(self, interface, self.fn)


class _Written(DiagramForm):
    def __init__(self, family: Diagram, interface: Interface, function: Callable[..., Any]) -> None:
        super().__init__(family, interface, *trace_diagram(function, interface, dict(family.ranges)))
        self._function, self._first_answer = function, ""

    def is_current(self) -> bool:
        # The function may read a global or an attribute, which a notebook's user changes between two calls.
        declared, rng = Declared(), np.random.default_rng(0)
        given = (rng.uniform(0.01, 0.1, size).tolist() for size in (len(self.interface.features), *[MAX_BLOCKS] * 2))
        try:
            answer = repr(
                (run_function(self._function, self.interface, declared, *given), declared.blocks, declared.settings)
            )
        except InputError:  # tracing names the cause, if there is one
            answer = "an error"
        self._first_answer = self._first_answer or answer
        return answer == self._first_answer
