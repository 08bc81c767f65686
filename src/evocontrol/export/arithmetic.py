"""The arithmetic of an export, as a controller whose graphs round where the exported code rounds."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.controller import Controller, Design
from evocontrol.export.blocks.outline import outlined
from evocontrol.trace.graph import Graph
from evocontrol.trace.signal import LOGICAL

_LARGEST_FLOAT = float(np.finfo(np.float32).max)
# Of floats, these give a float without rounding.
_EXACT = LOGICAL | {"inf", "neg", "abs", "sign", "floor", "ceil", "min", "max", "copysign", "where", "float32"}


class Precision(NamedTuple):
    """Each type is C's."""

    name: str
    signals: str  # the type of readings, setpoints and inputs
    inside: str  # the type of the memory and the arithmetic
    meaning: str


FLOAT = Precision("float", "float", "float", "32 bits throughout")
MIXED = Precision("mixed", "float", "double", "float signals, with memory and arithmetic in double")
DOUBLE = Precision("double", "double", "double", "64 bits throughout, the signals too")
FIXED = Precision("fixed", "int32_t", "int32_t", "32-bit integers")
PRECISIONS = {precision.name: precision for precision in (FLOAT, MIXED, DOUBLE)}  # from the cheapest


class Rounded(Controller):
    """A controller as its export computes it. Its margins are those of the law with the export's coefficients."""

    def __init__(self, design: Design, unrounded: Design) -> None:
        super().__init__(design)
        self._unrounded = Controller(unrounded)

    @property
    def unrounded(self) -> Controller:
        return self._unrounded


def as_exported(controller: Controller, precision: Precision) -> Controller:
    """It gives the C's results bit for bit, except where libm or a fused multiply-add rounds otherwise."""
    if precision.signals != "double" and (found := outlined(controller)):
        # Its source keeps each gain apart, where its own graphs have products of gains, which round differently.
        graphs = (found.with_numbers(outline) for outline in (found.start, found.step))
        controller = Controller(with_graphs(controller.design, controller.design.interface.featurize, *graphs))
    return with_rounding(controller, precision)


def with_rounding(controller: Controller, precision: Precision) -> Controller:
    """The controller's own graphs, in this precision."""
    if precision.signals == "double":
        return controller
    design, is_narrow = controller.design, precision.inside == "float"
    featurize, start, step = graphs = design.interface.featurize, design.start, design.step
    if is_narrow:
        featurize, start, step = graphs = _narrowed(featurize), _narrowed(start), _narrowed(step)
    features, inputs = len(design.interface.features), len(design.interface.inputs)
    rounded = (
        _rounding(featurize, is_narrow, arguments=range(sum(featurize.arguments))),
        _rounding(start, is_narrow, arguments=range(features, features + inputs)),
        _rounding(step, is_narrow, outputs=0 if is_narrow else inputs),
    )
    return Rounded(with_graphs(design, *rounded), with_graphs(design, *graphs))


def with_graphs(design: Design, featurize: Graph, start: Graph, step: Graph) -> Design:
    return replace(design, interface=replace(design.interface, featurize=featurize), start=start, step=step)


def _narrowed(graph: Graph) -> Graph:
    """With its constants as floats hold them. One that is too large stays, since a graph's constants are finite."""
    constants = (float(np.float32(value)) if abs(value) <= _LARGEST_FLOAT else value for value in graph.constants)
    return replace(graph, constants=tuple(constants))


def _rounding(graph: Graph, throughout: bool, arguments: Collection[int] = (), outputs: int = 0) -> Graph:
    """The graph with these arguments and its first `outputs` rounded to 32 bits; if `throughout`, each result too."""
    operations: list[tuple[str, tuple[int, ...]]] = []
    first = graph.first_operation

    def appended(name: str, *operands: int) -> int:
        operations.append((name, operands))
        return first + len(operations) - 1

    constants = enumerate(graph.constants, sum(graph.arguments))
    too_large = {number for number, value in constants if throughout and abs(value) > _LARGEST_FLOAT}
    # By each value's old number, the new number of what stands for it.
    numbers = [appended("float32", n) if n in arguments or n in too_large else n for n in range(first)]
    for name, operands in graph.operations:
        result = appended(name, *(numbers[operand] for operand in operands))
        numbers.append(appended("float32", result) if throughout and name not in _EXACT else result)
    results = [numbers[output] for output in graph.outputs]
    results[:outputs] = [appended("float32", result) for result in results[:outputs]]
    return replace(graph, operations=tuple(operations), outputs=tuple(results))
