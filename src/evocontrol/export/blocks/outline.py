"""A controller's graphs traced again with its gains as arguments, and with names and headings for their values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.diagram import Diagram, DiagramForm
from evocontrol.controllers.diagram.filters import Delay
from evocontrol.controllers.diagram.form import counter_name
from evocontrol.controllers.diagram.netlist import all_slots
from evocontrol.controllers.diagram.text import block_line, wiring_text
from evocontrol.controllers.pid import PI
from evocontrol.controllers.rebuilding import rebuilt
from evocontrol.trace.graph import Graph
from evocontrol.trace.named import Named
from evocontrol.trace.signal import Signal, Tape
from evocontrol.trace.tracer import trace

_POINTS = 256  # at which the new graphs must give what the controller's own do
_SAME = 1e-10  # the share by which they may differ, since libraries round a function such as tan differently


class Section(NamedTuple):
    heading: str
    values: Sequence[int]  # what it computes, with all that those need


class Outline(NamedTuple):
    """The last argument of its graph holds the gains. Values are given by their numbers in that graph."""

    graph: Graph
    names: Mapping[int, str] = {}
    spare_names: Mapping[int, str] = {}  # for values that need a variable only if they are long, or held
    sections: Sequence[Section] = ()
    due: Mapping[int, int] = {}  # the conditions that the blocks of a rate run, each with its `every`


class Outlined(NamedTuple):
    gains: dict[str, float]
    start: Outline
    step: Outline

    def with_numbers(self, outline: Outline) -> Graph:
        """One of its graphs with the gains put in, and with its operations on signals as they are."""
        graph, functions = outline.graph, outline.graph.functions
        tape = Tape(graph.arguments[:-1])  # and not `trace`, which would multiply constants together

        def apply(name: str, *operands: Any) -> Any:
            value = functions[name](*operands)
            return value if isinstance(value, Signal) or np.isfinite(value) else tape.record(name, operands)

        with np.errstate(all="ignore"):
            return tape.graph(graph.walk([*tape.arguments, list(self.gains.values())], float, apply))


def outlined(controller: Controller) -> Outlined | None:
    """Of a diagram or a PID. None if its graphs are not those of its blocks, as in a file of an earlier version."""
    design = controller.design
    if not (found := rebuilt(controller, design.interface)) or not isinstance(found[0].family, Diagram | PI):
        return None
    form, values = found[0], dict(zip(found[0].gene_names, map(float, found[1]), strict=True))
    if isinstance(form, DiagramForm):
        form, values = _with_fixed_values_as_genes(form, values)
    gains = {name: value for name, value in values.items() if not _shapes_the_code(name, value)}

    def all_genes(given: Sequence[Any]) -> list[Any]:
        return list((values | dict(zip(gains, given, strict=True))).values())

    def with_gains(graph: Graph) -> Graph:
        return trace(lambda *given: graph(*given[:-1], all_genes(given[-1])), *graph.arguments[:-1], len(gains))

    start = Outline(with_gains(form.start_graph))
    step = _in_blocks(form, with_gains) if isinstance(form, DiagramForm) else Outline(with_gains(form.step_graph))
    is_same = form.memory_names == design.memory and all(
        _computes_the_same(new.graph, list(gains.values()), old)
        for new, old in ((start, design.start), (step, design.step))
    )
    return Outlined(gains, start, step) if is_same else None


def _with_fixed_values_as_genes(form: DiagramForm, genes: Mapping[str, float]) -> tuple[DiagramForm, dict[str, float]]:
    """But for a fixed delay, which is a choice of samples."""
    netlist = form.netlist
    delays = {slot for block in netlist.blocks if isinstance(block, Delay) for slot in all_slots(block)}
    fixed = {slot: own for slot, own in netlist.slots.items() if not isinstance(own, str) and slot not in delays}
    free = form.with_netlist(replace(netlist, slots=netlist.slots | {slot: slot for slot in fixed}))
    return free, {name: {**fixed, **genes}[name] for name in free.gene_names}


def _shapes_the_code(name: str, value: float) -> bool:
    """Whether a gene's value takes terms out of the law. A name for it would cost time at each step."""
    parameter = name.partition("[")[0].rpartition(".")[2]
    return value == 0 or parameter == "seconds" or (parameter == "b" and value == 1)


def _in_blocks(form: DiagramForm, with_gains: Callable[[Graph], Graph]) -> Outline:
    netlist, interface = form.netlist, form.interface
    labels: list[tuple[int | None, str]] = []  # of the values that follow the step's outputs: their blocks and names

    def with_parts(features: list[Any], memory: list[Any], genes: list[Any]) -> list[Any]:
        g, m = Named("gene", form.gene_names, genes), Named("memory", form.memory_names, memory)
        commands, after, flow = form.run(Named("feature", interface.features, features), g, m, {})
        labelled: dict[tuple[int | None, str], Any] = {
            (None, f"due_{n}"): m[counter_name(n)] == 0 for n in netlist.rates
        }
        for number, block in enumerate(netlist.blocks):
            period = form.period(block)
            x, p, _ = flow.entering(number, form.slot_values(g), period)
            before = {name: m[block.full_name(name)] for name in block.memory_names(period)}
            raw, stepped = block.step(x, p, before, period)
            own = {"out": flow.output(number), "raw": raw, "limited": block.limited(raw)}
            own |= {name: stepped[name] for name in before} | block.named_parts(x, p, period)
            labelled |= {(number, block.full_name(name)): value for name, value in own.items()}
        labels[:] = labelled
        return [*commands, *(after[name] for name in form.memory_names), *labelled.values()]

    whole = with_gains(trace(with_parts, len(interface.features), len(form.memory_names), len(form.gene_names)))
    inputs, count = len(interface.inputs), len(interface.inputs) + len(form.memory_names)
    graph, parts = replace(whole, outputs=whole.outputs[:count]), list(zip(labels, whole.outputs[count:], strict=True))
    names = {value: name for (_, name), value in reversed(parts)}
    next_memory = {value: f"next.{name}" for name, value in zip(form.memory_names, graph.outputs[inputs:], strict=True)}

    def of_block(number: int | None) -> list[int]:
        return [value for (own, _), value in parts if own == number]

    signals = wiring_text(netlist, interface)[0]
    sections = [
        Section("", of_block(None)),
        *(Section(block_line(netlist, n, signals, interface.dt), of_block(n)) for n in range(len(netlist.blocks))),
        Section("The commands", graph.outputs[:inputs]),
        Section("Anti-windup, and the rest of the next memory", graph.outputs[inputs:]),
    ]
    return Outline(graph, names, next_memory, sections, dict(zip(of_block(None), netlist.rates, strict=True)))


def _computes_the_same(graph: Graph, gains: Sequence[float], original: Graph) -> bool:
    """On values of all sizes, of which half are 0, as a counter is when its blocks are due."""
    rng = np.random.default_rng(0)
    shapes = [(size, _POINTS) for size in original.arguments]
    given = [rng.choice([-1, 0, 0, 1], shape) * 10 ** rng.uniform(-3, 3, shape) for shape in shapes]
    pairs = zip(graph(*given, gains), original(*given), strict=True)
    return all(
        np.allclose(new, old, _SAME, _SAME * np.median(np.abs(np.nan_to_num(old))), equal_nan=True)
        for new, old in pairs
    )
