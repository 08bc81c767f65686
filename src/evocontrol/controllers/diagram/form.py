"""A diagram bound to a problem: its step, with anti-windup through all its loops, and its start."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from operator import mul
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.diagram.block import DiagramBlock, Values
from evocontrol.controllers.diagram.filters import Lowpass
from evocontrol.controllers.diagram.flow import OWN_EFFECT, Effect, Flow, Tracked, is_zero, where
from evocontrol.controllers.diagram.netlist import Netlist
from evocontrol.controllers.diagram.pid import Pid, usual_filter_time
from evocontrol.controllers.diagram.ranges import HAIR, gene_ranges
from evocontrol.controllers.diagram.start import Start
from evocontrol.controllers.diagram.text import describe_diagram
from evocontrol.controllers.excitation import input_sizes
from evocontrol.controllers.family import Family, FixedForm, Survey, as_saved, without_limits
from evocontrol.controllers.genes import Gene
from evocontrol.errors import InputError
from evocontrol.model.interface import Interface
from evocontrol.trace.graph import Graph
from evocontrol.trace.named import Named
from evocontrol.trace.tracer import trace

FADE_STEPS = 100  # of the slowest block: the time constant with which the rest of a hand-over's offset dies away


def counter_name(every: int) -> str:
    """The memory that counts the steps from 0 to `every` - 1. Blocks of that rate run when it is 0."""
    return f"step_of_{every}"


class DiagramForm(FixedForm):
    """`stated` are the ranges that the user gave. Without `fades`, a hand-over sets only the blocks' own memory."""

    taps: tuple[str, ...] = ()  # the blocks at whose outputs test signals are added
    starts_before_the_step = True  # so that the blocks between the setpoints and the loops see them step

    def __init__(
        self, family: Family, interface: Interface, netlist: Netlist, stated: Sequence[Gene] = (), fades: bool = True
    ) -> None:
        super().__init__(family, interface)
        self.netlist, self.stated, self.gene_names, self._fades = netlist, tuple(stated), netlist.gene_names, fades
        if (netlist.wiring.arguments[0], len(netlist.commands)) != (len(interface.features), len(interface.inputs)):
            raise InputError("The diagram does not fit this problem's features and inputs.")
        if unknown := set(netlist.previous) - {*netlist.names, *interface.input_names}:
            raise InputError(f"The diagram reads the previous {min(unknown)!r}, which is neither a block nor an input.")
        self.check({gene.name: gene.low for gene in self.stated})
        self.check({gene.name: gene.high for gene in self.stated})

    def period(self, block: DiagramBlock) -> float:
        return block.every * self.interface.dt

    def slot_values(self, genes: Values | Named) -> dict[str, Any]:
        return {slot: genes[own] if isinstance(own, str) else own for slot, own in self.netlist.slots.items()}

    def check(self, genes: Mapping[str, float]) -> None:
        """Refuse fixed values, and values of these genes, that their blocks cannot take."""
        for block in self.netlist.blocks:
            block.memory_names(self.period(block))  # refuses a delay that is too long
            for parameter in block.parameter_names():
                low, high = block.domain(parameter, self.period(block))
                for slot in block.slots(parameter):
                    source = self.netlist.slots[slot]
                    value = genes.get(source, low) if isinstance(source, str) else source
                    if not low <= value <= high:
                        allowed = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
                        rate = f" at its rate of {1 / self.period(block):g} Hz" * (parameter == "hz")
                        raise InputError(f"{slot} must be {allowed}{rate}, but is given {value:g}.")

    @cached_property
    def _start(self) -> Start:
        return Start(self.netlist, self.interface)

    @cached_property
    def _followed_inputs(self) -> list[str]:
        """Those whose true position must be known: an integral acts behind its rate limit, or the diagram reads it."""
        netlist = self.netlist
        return [
            entry.name
            for entry, sink in zip(self.interface.inputs, netlist.commands, strict=True)
            if (entry.name in netlist.previous and entry.name not in netlist.names)
            or (entry.rate and not netlist.upstream([sink]).isdisjoint(netlist.integrals))
        ]

    @cached_property
    def _offset_inputs(self) -> list[str]:
        """Those that no integral can be relied on to take over. They get an offset, which dies away."""
        netlist = self.netlist
        return [
            name
            for number, (name, sink) in enumerate(zip(self.interface.input_names, netlist.commands, strict=True))
            if self._fades and netlist.features_behind([sink]) and not self._start.is_exact(number)
        ]

    def _held_name(self, block: DiagramBlock) -> str | None:
        """The memory that keeps a block's output for later steps, if any does."""
        if block.name not in self.netlist.read_later and (block.every == 1 or block.name not in self.taps):
            return None
        is_kept_anyway = "output" in block.memory_names(self.period(block))
        is_kept_anyway &= not block.is_limited and block.name not in self.taps
        return block.full_name("output" if is_kept_anyway else "held")

    @cached_property
    def memory_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.own_memory

    @cached_property
    def own_memory(self) -> tuple[str, ...]:
        """The counters come first, in the order of the netlist's `rates`."""
        names: list[str | None] = [*map(counter_name, self.netlist.rates)]
        for block in self.netlist.blocks:
            names += [*map(block.full_name, block.memory_names(self.period(block))), self._held_name(block)]
        names += [f"{name}.position" for name in self._followed_inputs]
        names += [f"{name}.offset" for name in self._offset_inputs]
        return tuple(dict.fromkeys(filter(None, names)))

    def step(self, f: Named, g: Named, m: Named) -> tuple[list[Any], list[Any]]:
        commands, after, _ = self.run(f, g, m, {})
        return commands, [after[name] for name in self.memory_names]

    def run(self, f: Named, g: Any, m: Any, injected: Values) -> tuple[list[Any], dict[str, Any], Flow]:
        """The commands, the next memory, and all signals. What is `injected` is added to the named blocks' outputs."""
        netlist, slots, after = self.netlist, self.slot_values(g), dict[str, Any]()
        due = {every: m[counter_name(every)] == 0 for every in netlist.rates}
        kept = {name: f"{name}.position" for name in self.interface.input_names}
        kept |= {block.name: self._held_name(block) or "" for block in netlist.blocks}
        flow = Flow(netlist, f, [m[kept[name]] for name in netlist.previous])
        # By block: the memory that anti-windup moves, and by how much for a move that its output needs.
        conditioned, own_outputs = dict[int, tuple[str, Callable[[Any], Any]]](), dict[int, Tracked]()
        for number, block in enumerate(netlist.blocks):
            period, held = self.period(block), self._held_name(block)
            x, p, effects = flow.entering(number, slots, period)
            names = {name: block.full_name(name) for name in block.memory_names(period)}
            raw, stepped = block.step(x, p, {name: m[full] for name, full in names.items()}, period)
            after |= {full: stepped[name] for name, full in names.items()}
            if isinstance(block, Pid) and block.integrates:
                effects[number], conditioned[number] = OWN_EFFECT, ("integral", partial(block.unwinding, x, p, period))
            elif isinstance(block, Lowpass) and effects:
                # Between two loops it would store what the inner one could not follow, and release that later.
                share = block.share(p, period)
                effects = {n: Effect(share * slope, share * excess) for n, (slope, excess) in effects.items()}
                effects[number], conditioned[number] = OWN_EFFECT, ("output", partial(mul, due.get(block.every, 1.0)))
            output = own_outputs[number] = Tracked(raw, effects).changed_to(block.limited(raw))
            value = output.value + injected[block.name] if block.name in injected else output.value
            if held:
                after[held] = value = value if block.every == 1 else where(due[block.every], value, m[held])
            flow.put(number, output._replace(value=value))
        commands, delivered = self._actuated(flow, m, after)
        for number, (name, unwinding) in conditioned.items():
            is_used = any(number in each.effects for each in delivered)
            aims, sizes = (delivered, input_sizes(self.interface)) if is_used else ([own_outputs[number]], [1.0])
            if not is_zero(move := flow.needed_move(number, aims, sizes)):
                after[netlist.blocks[number].full_name(name)] += unwinding(move)
        for block in netlist.blocks:
            for name in map(block.full_name, block.memory_names(self.period(block))):
                if block.every > 1 and name != self._held_name(block):
                    after[name] = where(due[block.every], after[name], m[name])
        for every in netlist.rates:
            count = m[counter_name(every)] + 1
            after[counter_name(every)] = where(count < every, count, 0.0)
        return commands, after, flow

    def _actuated(self, flow: Flow, m: Values, after: dict[str, Any]) -> tuple[list[Any], list[Tracked]]:
        """The commands, and what the actuators make of them. Their memory is added to `after`."""
        commands, delivered, dt = [], [], self.interface.dt
        for entry, command in zip(self.interface.inputs, flow.at(self.netlist.commands), strict=True):
            if entry.name in self._offset_inputs:
                offset = m[f"{entry.name}.offset"]
                after[f"{entry.name}.offset"] = offset * (1 - 1 / (FADE_STEPS * max(self.netlist.rates, default=1)))
                command = command._replace(value=command.value + offset)
            position = entry.limited(command.value)
            if entry.rate and entry.name in self._followed_inputs:
                before = m[f"{entry.name}.position"]
                position = np.clip(position, before - entry.rate * dt, before + entry.rate * dt)
            after[f"{entry.name}.position"] = position
            commands.append(command.value)
            delivered.append(command.changed_to(position))
        return commands, delivered

    def before_the_step(self, f: Named) -> dict[str, Any]:
        """The features as they were at rest, before the setpoints stepped away from the first readings."""
        features = dict(Named.items(f))
        for name in self.interface.setpoints if self.starts_before_the_step else ():
            if name in features and f"{name}_setpoint" in features:
                features |= {f"{name}_setpoint": features[name], f"{name}_error": 0.0}
        return features

    def start(self, f: Named, g: Named, held: Named, handover: Any) -> list[Any]:
        """A cold start is a setpoint step from rest at the first readings. A hand-over repeats the held inputs."""
        earlier = self.before_the_step(f)
        features = [where(handover, value, earlier[name]) for name, value in Named.items(f)]
        memory, outputs, commands = self._start.memory(features, self.slot_values(g), list(held), handover)
        memory |= dict.fromkeys(map(counter_name, self.netlist.rates), 0.0)
        memory |= {name: outputs[block.name] for block in self.netlist.blocks if (name := self._held_name(block))}
        for name, command in zip(self.interface.input_names, commands, strict=True):
            memory[f"{name}.position"] = held[name]
            memory[f"{name}.offset"] = where(handover, held[name] - command, 0.0)
        return [memory[name] for name in self.own_memory]

    def signals_at_rest(self, features: Sequence[Any], genes: Values, sinks: Sequence[int]) -> list[Any]:
        """Once these features have stood still for long, with every integrating block's output at 0."""
        return self._start.signals(features, self.slot_values(genes), sinks)

    @cached_property
    def held_blocks(self) -> list[DiagramBlock]:
        """Those with a limit, whose steady output is known from the plant's equilibrium."""
        blocks = enumerate(self.netlist.blocks)
        return [block for number, block in blocks if block.is_limited and self._start.is_determined(number)]

    @cached_property
    def steady_outputs(self) -> Graph:
        """(features, inputs, genes) -> what the `held_blocks` must give for those inputs, whatever their limits."""

        def outputs(features: list[Any], held: list[Any], genes: list[Any]) -> list[Any]:
            slots = self.slot_values(dict(zip(self.gene_names, genes, strict=True)))
            found = self.unlimited._start.memory(features, slots, held, 1.0)[1]
            return [found[block.name] for block in self.held_blocks]

        return trace(outputs, len(self.interface.features), len(self.interface.inputs), len(self.gene_names))

    def with_netlist(self, netlist: Netlist) -> DiagramForm:
        """The same kind of form, for the same blocks with other slots."""
        form = DiagramForm(self.family, self.interface, netlist)
        form.starts_before_the_step = self.starts_before_the_step
        return form

    @cached_property
    def unlimited(self) -> DiagramForm:
        blocks = tuple(replace(block, limit=(None, None)) for block in self.netlist.blocks)
        form = DiagramForm(
            self.family, without_limits(self.interface), replace(self.netlist, blocks=blocks), fades=False
        )
        form.gene_names = self.gene_names
        return form

    def space(self, survey: Survey) -> list[Gene]:
        if not self.gene_names:
            raise InputError("This diagram has no genes to evolve. Leave a parameter of a block unset.")
        return gene_ranges(self, survey, survey.first_guess(self))

    def completed(self, genes: Mapping[str, float]) -> dict[str, float]:
        """One value serves all points of a schedule. A setpoint weight is 1, and a PID's filter a tenth of Td."""
        wholes = {name: whole for name in self.gene_names if (whole := name.partition("[")[0]) != name}
        found = {name: value for name, value in genes.items() if name not in wholes.values()}
        found = {name: genes[whole] for name, whole in wholes.items() if whole in genes} | found
        for block in self.netlist.blocks:
            for parameter in block.parameter_names() if isinstance(block, Pid) else ():
                for number, slot in enumerate(block.slots(parameter)):
                    if isinstance(gene := self.netlist.slots[slot], str) and gene not in found:
                        found |= (
                            {} if (usual := self._usual(block, parameter, number, found)) is None else {gene: usual}
                        )
        return found

    def _usual(self, block: DiagramBlock, parameter: str, point: int, genes: Mapping[str, float]) -> float | None:
        """The value that goes without saying, if there is one."""
        loop, dot, name = parameter.rpartition(".")
        if name != "tf":
            return 1.0 if name == "b" else None
        sources = (self.netlist.slots[block.slots(f"{loop}{dot}{gain}")[point]] for gain in ("kp", "kd"))
        kp, kd = (genes.get(source, 0.0) if isinstance(source, str) else source for source in sources)
        return usual_filter_time(kp, kd)

    def controller(self, candidate: np.ndarray) -> Controller:
        """A setpoint weight that was held within a hair of 1 becomes 1."""
        return super().controller(np.where(np.abs(np.subtract(candidate, 1)) < 2 * HAIR, 1.0, candidate))

    def candidate(self, controller: Controller) -> np.ndarray:
        """The same diagram without its schedules will do."""
        genes = self.completed(controller.genes)
        if controller.design.family == self.family.name and set(genes) == set(self.gene_names):
            return np.array([genes[name] for name in self.gene_names])
        return super().candidate(controller)

    def describe(self, genes: Mapping[str, float]) -> str:
        return describe_diagram(self.netlist, self.interface, self.slot_values(genes))

    def structure(self, genes: Mapping[str, float]) -> dict[str, Any]:
        return {"diagram": as_saved(self.netlist)}
