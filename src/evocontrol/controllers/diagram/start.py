"""A diagram's first memory: at rest on its first readings, with its integrals where they give the inputs held so far.

An inner integral takes up what its output needs. An outer one is set so that its inner loop has no error. So a
cascade is taken over whole, and nothing moves until an error asks for it.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.diagram.block import Values
from evocontrol.controllers.diagram.flow import OWN_EFFECT, Flow, Tracked, where
from evocontrol.controllers.diagram.netlist import Netlist
from evocontrol.controllers.diagram.pid import Pid
from evocontrol.controllers.excitation import input_sizes
from evocontrol.model.interface import Interface
from evocontrol.trace.derivatives import jacobian
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

_NEWTON_STEPS = 2  # where the arithmetic between the blocks is not linear
_SLIGHT_DAMPING = 1e-9  # Levenberg and Marquardt's damping: next to none
_DAMPING = 1e-4  # enough for float32, where there are more integrals than aims
_TINY = 1e-30  # keeps a division by 0 finite, in float32 too


class _Given(NamedTuple):
    """What a pass at rest depends on, besides the integrals' outputs."""

    features: Sequence[Any]
    previous: Sequence[Any]
    slots: Values
    handover: Any


class _Pass(NamedTuple):
    flow: Flow
    aims: list[Tracked]  # the commands, and then the errors of the inner integrals
    memory: dict[str, Any]


class _Group(NamedTuple):
    """Integrals that share aims, and those aims. Both are given by their places."""

    integrals: list[int]
    aims: list[int]
    is_linear: bool

    @property
    def is_exact(self) -> bool:
        return self.is_linear and len(self.aims) == len(self.integrals)


class Start:
    def __init__(self, netlist: Netlist, interface: Interface) -> None:
        self._netlist, self._interface = netlist, interface

    def memory(
        self, features: Sequence[Any], slots: Values, held: Sequence[Any], handover: Any
    ) -> tuple[dict[str, Any], dict[str, Any], list[Any]]:
        """The blocks' memory, their outputs, and the commands that those give."""
        netlist, inputs = self._netlist, self._interface.inputs
        known = dict(zip(self._interface.input_names, held, strict=True)) | dict.fromkeys(netlist.names, 0.0)
        # A block's previous output is its output, which only a first round shows.
        for _ in range(1 + any(name in netlist.names for name in netlist.previous)):
            given = _Given(features, [known[name] for name in netlist.previous], slots, handover)
            # An actuator that starts at 0 says nothing of the operating point, so feed-forward is left to act.
            fed_forward = self._pass(given, None).aims
            targets = [
                value if entry.start else where(handover, value, alone.value)
                for entry, value, alone in zip(inputs, held, fed_forward, strict=False)
            ]
            found = self._pass(given, self._integrals_for(targets, given))
            known |= {name: found.flow.output(number) for number, name in enumerate(netlist.names)}
        return found.memory, known, [aim.value for aim in found.aims[: len(inputs)]]

    def signals(self, features: Sequence[Any], slots: Values, sinks: Sequence[int]) -> list[Any]:
        given = _Given(features, [0.0] * len(self._netlist.previous), slots, 1.0)
        return [each.value for each in self._pass(given, [0.0] * len(self._netlist.integrals)).flow.at(sinks)]

    def is_exact(self, command: int) -> bool:
        """Whether the integrals can always be set to give this command."""
        return any(group.is_exact for group in self._groups if command in group.aims)

    def is_determined(self, number: int) -> bool:
        """Whether a block's output comes of integrals to which the held inputs leave only one value."""
        behind = self._netlist.upstream(self._netlist.sinks[number]) | {number}
        places = {place for place, integral in enumerate(self._netlist.integrals) if integral in behind}
        exact = (place for group in self._groups if group.is_exact for place in group.integrals)
        return bool(places) and places <= set(exact)

    def _pass(self, given: _Given, outputs: Sequence[Any] | None) -> _Pass:
        """With these `outputs` of the integrating blocks; or with None, as if no PID gave anything."""
        netlist, memory, errors = self._netlist, dict[str, Any](), list[Tracked]()
        flow, chosen = Flow(netlist, given.features, given.previous), iter(outputs or ())
        for number, block in enumerate(netlist.blocks):
            period = block.every * self._interface.dt
            x, p, effects = flow.entering(number, given.slots, period)
            output = Tracked(block.at_rest(x, p), effects)
            if not isinstance(block, Pid):
                own = block.memory_at_rest(x, p, period)
            else:
                if outputs is None:
                    output = Tracked(0.0)
                elif block.integrates:
                    errors += [self._error(flow, number)] * bool(effects)
                    output = Tracked(next(chosen), {number: OWN_EFFECT})
                elif not effects:  # a cold start is a step from rest, so this block has given nothing before it
                    output = Tracked(where(given.handover, output.value, 0.0))
                own = block.memory_at_start(x, p, period, output.value, given.handover)
            memory |= {block.full_name(name): value for name, value in own.items()}
            flow.put(number, output.changed_to(block.limited(output.value)))
        return _Pass(flow, [*flow.at(netlist.commands), *errors], memory)

    def _error(self, flow: Flow, number: int) -> Tracked:
        setpoint, reading = flow.at(self._netlist.sinks[number][:2])
        return Tracked(setpoint.value - reading.value, flow.weighted([setpoint, reading], [1.0, -1.0]))

    def _integrals_for(self, targets: Sequence[Any], given: _Given) -> list[Any]:
        """Each integral first meets its aims as if it were alone, which mostly is the answer. Newton's method ends."""
        first = self._pass(given, [0.0] * len(self._netlist.integrals))
        wanted = [*targets, *[0.0] * (len(first.aims) - len(targets))]
        sizes = [*input_sizes(self._interface), *[1.0] * (len(first.aims) - len(targets))]
        aims = [aim.changed_to(value) for aim, value in zip(first.aims, wanted, strict=True)]
        outputs = [first.flow.needed_move(number, aims, sizes) for number in self._netlist.integrals]
        flat = [*given.features, *given.previous, *given.slots.values(), given.handover]
        for group in self._groups:
            is_done = group.is_exact and len(group.aims) == 1
            for _ in range(0 if is_done else 1 if group.is_linear else _NEWTON_STEPS):
                values = self._aims(outputs, flat)
                sensitivities = np.reshape(
                    np.array(self._sensitivities(outputs, flat), object), (len(values), len(outputs))
                )
                errors = [wanted[aim] - values[aim] for aim in group.aims]
                steps = _least_squares(sensitivities[np.ix_(group.aims, group.integrals)].tolist(), errors)
                for place, step in zip(group.integrals, steps, strict=True):
                    outputs[place] = outputs[place] + where(abs(step) < np.inf, step, 0.0)
        return outputs

    def _unpacked(self, flat: Sequence[Any]) -> _Given:
        features, _, previous = self._netlist.wiring.arguments
        slots = dict(zip(self._netlist.slots, flat[features + previous : -1], strict=True))
        return _Given(flat[:features], flat[features : features + previous], slots, flat[-1])

    @cached_property
    def _aims(self) -> Graph:
        """(the integrals' outputs, all that is given) -> the aims. The blocks' own limits are bypassed."""
        netlist, (features, _, previous) = self._netlist, self._netlist.wiring.arguments
        behind_integrals = [
            block.integrates or not netlist.upstream(sinks).isdisjoint(netlist.integrals)
            for block, sinks in zip(netlist.blocks, netlist.sinks, strict=True)
        ]
        blocks = zip(netlist.blocks, behind_integrals, strict=True)
        free = replace(
            netlist,
            blocks=tuple(replace(each, limit=(None, None)) if is_behind else each for each, is_behind in blocks),
        )
        start = Start(free, self._interface)

        def aims(outputs: list[Any], flat: list[Any]) -> list[Any]:
            return [aim.value for aim in start._pass(self._unpacked(flat), outputs).aims]

        return trace(aims, len(netlist.integrals), features + previous + len(netlist.slots) + 1)

    @cached_property
    def _sensitivities(self) -> Graph:
        return jacobian(self._aims, 0)

    @cached_property
    def _groups(self) -> list[_Group]:
        graph, groups = self._aims, list[tuple[set[int], list[int]]]()
        for aim in range(len(graph.outputs)):
            if integrals := set(np.flatnonzero(graph.used(0, [aim])).tolist()):
                joined = [group for group in groups if group[0] & integrals]
                groups = [group for group in groups if group not in joined]
                groups.append(
                    (integrals.union(*(own for own, _ in joined)), [*(n for _, own in joined for n in own), aim])
                )
        return [
            _Group(
                sorted(integrals), aims, replace(graph, outputs=tuple(graph.outputs[n] for n in aims)).is_linear_in(0)
            )
            for integrals, aims in groups
        ]


def _least_squares(sensitivities: list[list[Any]], errors: list[Any]) -> list[Any]:
    """By the damped normal equations, with each row scaled to a length of 1. They need no pivoting."""
    size, weights = len(sensitivities[0]), [1 / (sum(slope * slope for slope in row) + _TINY) for row in sensitivities]
    whole = [[*row, error] for row, error in zip(sensitivities, errors, strict=True)]
    rows = [
        [sum(weight * row[i] * row[j] for weight, row in zip(weights, whole, strict=True)) for j in range(size + 1)]
        for i in range(size)
    ]
    for i, row in enumerate(rows):
        row[i] = row[i] * (1 + (_DAMPING if size > len(sensitivities) else _SLIGHT_DAMPING)) + _TINY
    for i in range(size):
        rows[i] = [entry / rows[i][i] for entry in rows[i]]
        for k in set(range(size)) - {i}:
            rows[k] = [entry - rows[k][i] * above for entry, above in zip(rows[k], rows[i], strict=True)]
    return [row[-1] for row in rows]
