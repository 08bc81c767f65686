"""A diagram as text: block by block, in an engineer's terms."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from evocontrol.controllers.diagram.block import DiagramBlock
from evocontrol.controllers.diagram.netlist import Netlist
from evocontrol.controllers.diagram.pid import Pid
from evocontrol.model.interface import Interface
from evocontrol.trace.operations import OPERATIONS
from evocontrol.trace.statements import OPERATORS, PYTHON, Text

_LONGEST_REPEATED = 24  # letters; a longer expression that is used twice gets a name
_LONGEST = 200  # letters, beyond which any expression does
_PLAIN = replace(
    PYTHON,
    number=lambda value: f"{value:.6g}",
    functions={name: name for name in OPERATIONS if name not in OPERATORS},
    as_number="({condition})",
)


def wiring_text(netlist: Netlist, interface: Interface) -> tuple[list[str], dict[int, str]]:
    """An expression for each sink; and by its number in the wiring, the definition of each value that they name."""
    wiring, taken = netlist.wiring, {*interface.features, *netlist.names, *interface.input_names}
    # A block may well have the name of the reading that it controls.
    features = [f"f.{name}" if name in netlist.names else name for name in interface.features]
    names = [*features, *netlist.names, *(f"previous({name})" for name in netlist.previous)]
    values, definitions = [*map(Text, names), *map(_PLAIN.literal, wiring.constants)], dict[int, str]()
    uses = Counter([*wiring.outputs, *(operand for _, operands in wiring.operations for operand in operands)])
    for number, (name, operands) in enumerate(wiring.operations, wiring.first_operation):
        given = [values[operand] for operand in operands]
        value = Text(f"{name}[{given[0].code}]") if name in wiring.tables_by_name else _PLAIN.apply(name, given)
        if len(value.code) > (_LONGEST_REPEATED if uses[number] > 1 else _LONGEST):
            own = f"x{len(definitions) + 1}"
            own += "_" * next(count for count in range(len(taken) + 1) if own + "_" * count not in taken)
            definitions[number], value = f"{own} = {value.code}", Text(own, is_condition=value.is_condition)
        values.append(value)
    return [values[output].code for output in wiring.outputs], definitions


def describe_diagram(netlist: Netlist, interface: Interface, slots: Mapping[str, float]) -> str:
    signals, definitions = wiring_text(netlist, interface)
    lines: list[str] = []

    def define(sinks: range) -> None:
        lines.extend(definitions.pop(number) for number in sorted(netlist.wiring.needed(sinks) & definitions.keys()))

    for number, (block, sinks) in enumerate(zip(netlist.blocks, netlist.sinks, strict=True)):
        define(sinks)
        given, period = [signals[sink] for sink in sinks], block.every * interface.dt
        lines.append(block_line(netlist, number, signals, interface.dt))
        for point in block.points or [None]:
            summary = block.summary(block.scheduled(slots, point), period)
            lines += [f"  {'' if point is None else f'at {given[-1]} = {point:g}: '}{summary}"] * bool(summary)
    define(netlist.commands)
    commands = zip(interface.input_names, signals[netlist.first_command :], strict=True)
    return "\n".join([*lines, *(f"{name} = {command}" for name, command in commands if name != command)])


def block_line(netlist: Netlist, number: int, signals: Sequence[str], dt: float) -> str:
    """What a block is and what it takes, given the `wiring_text` of the sinks."""
    block = netlist.blocks[number]
    given = ", ".join(signals[sink] for sink in netlist.sinks[number][: block.ports or 1])
    return f"{block.name} = {block.title()}({given}){_notes(block, block.every * dt)}"


def limit_text(block: DiagramBlock) -> str:
    low, high = block.bounds
    return f"within ±{high:g}" if low == -high else f"within [{low:g}, {high:g}]"


def _notes(block: DiagramBlock, period: float) -> str:
    rate = f", every {block.every} steps ({period:g} s)" * (block.every > 1)
    clamps = isinstance(block, Pid) and block.integrates and block.anti_windup == "clamping"
    return f", {limit_text(block)}" * block.is_limited + ", clamping" * clamps + rate
