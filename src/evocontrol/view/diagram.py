"""A drawing of a diagram: its blocks from the readings on the left to the plant's inputs on the right.

Each box lists the signals that it takes, so only those that come of other blocks need a wire. Lengths are in points.
"""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.diagram import Diagram
from evocontrol.controllers.diagram.block import DiagramBlock
from evocontrol.controllers.diagram.netlist import Netlist
from evocontrol.controllers.diagram.pid import Pid
from evocontrol.controllers.diagram.text import limit_text, wiring_text
from evocontrol.errors import InputError
from evocontrol.view import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FONT = 8.0  # points, as are all lengths here
_LETTER = 0.64 * _FONT  # the room for a letter of a fixed-width font
_LINE = 1.45 * _FONT  # and for a line
_PADDING = 4.0  # within a box
_GAP = 10.0  # between two boxes of a column
_WIRE_ROOM = 30.0  # between columns
_LETTERS = 20  # in a line of one signal's expression
_MOST_LINES = 3  # of that expression
_MOST_PORTS = 6  # that are written out; the wires of any others go to the last
_MARGINS = 10.0  # that a page leaves around its axes
_POINTS_AN_INCH = 72


@dataclass(eq=False)
class _Box:
    """A block or an input. With no lines, it is where a wire passes through a column."""

    lines: list[str] = field(default_factory=list)  # the first is its title
    notes: int = 0  # how many of the last lines are about the block, and no signal
    column: int = 0  # from the right
    top: float = 0.0

    @property
    def height(self) -> float:
        return len(self.lines) * _LINE + _PADDING * bool(self.lines)

    def level(self, line: float | None = None) -> float:
        """Of a line, or of its middle."""
        return self.top + (self.height / 2 if line is None else (line + 0.5) * _LINE + _PADDING / 2)


class _Wire(NamedTuple):
    source: _Box
    target: _Box
    line: float | None  # of the target


class Drawing:
    def __init__(self, controller: Controller) -> None:
        if not isinstance(controller, Controller) or controller.design.family != Diagram.name:
            raise InputError(f"Only a Diagram's controller can be drawn in blocks, but got {controller!r:.100}.")
        interface = controller.design.interface
        netlist = Diagram.like(controller).bind(interface).netlist
        signals, ports = wiring_text(netlist, interface)[0], list[tuple[_Box, int, float]]()

        def box(title: str, sinks: range, roles: list[str], notes: list[str]) -> _Box:
            made = _Box([style.shortened(title, _LETTERS + 4)], len(notes))
            for place, (sink, role) in enumerate(zip(sinks, roles, strict=True)):
                lines = _wrapped(role, signals[sink]) if place < _MOST_PORTS else ["…"] * (place == _MOST_PORTS)
                made.lines += lines
                ports.append((made, sink, len(made.lines) - (max(len(lines), 1) + 1) / 2))
            made.lines += notes
            return made

        self.blocks = [
            box(f"{block.name}: {block.title()}", sinks, _roles(block), _notes(block))
            for block, sinks in zip(netlist.blocks, netlist.sinks, strict=True)
        ]
        commands = zip(interface.input_names, netlist.commands, strict=True)
        self.inputs = [box(name, range(sink, sink + 1), [""], []) for name, sink in commands]
        self.wires = self._wired(netlist, ports)
        self._boxes = list(dict.fromkeys([*self.inputs, *self.blocks, *(wire.source for wire in self.wires)]))
        self._place()

    def _wired(self, netlist: Netlist, ports: list[tuple[_Box, int, float]]) -> list[_Wire]:
        """Each block stands just before the first that takes its output. A longer wire gets room in each column."""
        wires = []
        for number, source in reversed(list(enumerate(self.blocks))):
            takers = [(target, line) for target, sink, line in ports if number in netlist.feeding([sink])]
            columns = [target.column for target, _ in takers] or [0]
            source.column = max(columns) + 1
            passes = [source, *(_Box(column=column) for column in range(max(columns), min(columns), -1))]
            wires += [_Wire(before, after, None) for before, after in pairwise(passes)]
            wires += [_Wire(passes[source.column - target.column - 1], target, line) for target, line in takers]
        return wires

    def _place(self) -> None:
        """From the right, with each box as level with what it feeds as its neighbours allow."""
        self._widths = []
        for column in range(max(box.column for box in self._boxes) + 1):
            boxes = [box for box in self._boxes if box.column == column]
            levels = {box: [w.target.level(w.line) for w in self.wires if w.source is box] for box in boxes}
            wanted = {box: float(np.mean(levels[box] or [0.0])) for box in boxes}
            bottom = -np.inf
            for box in sorted(boxes, key=wanted.__getitem__):
                box.top = max(wanted[box] - box.height / 2, bottom)
                bottom = box.top + box.height + _GAP
            crowding = np.mean([box.level() - wanted[box] for box in boxes])
            for box in boxes:
                box.top -= crowding
            self._widths.append(max(len(line) for box in boxes for line in box.lines) * _LETTER + 2 * _PADDING)
        self._rights = -np.cumsum([0.0, *(width + _WIRE_ROOM for width in self._widths)])
        self._across = self._rights[-1] + _WIRE_ROOM - _PADDING, _PADDING
        self._down = max(b.top + b.height for b in self._boxes) + _PADDING, min(b.top for b in self._boxes) - _PADDING

    @property
    def inches(self) -> tuple[float, float]:
        """The size at which its text is legible."""
        width, height = (float(np.ptp(ends) + _MARGINS) / _POINTS_AN_INCH for ends in (self._across, self._down))
        return width, height

    def _sides(self, box: _Box) -> tuple[float, float]:
        return self._rights[box.column] - self._widths[box.column], self._rights[box.column]

    def draw(self, ax: Axes, scale: float = 1.0) -> Axes:
        """`scale` is the size of the axes, against `inches`."""
        from matplotlib.collections import LineCollection
        from matplotlib.patches import Rectangle

        ax.add_collection(LineCollection([*map(self._curve, self.wires)], colors=style.BLUE, linewidths=1.1 * scale))
        tips = [(self._sides(w.target)[0] - 2.5, w.target.level(w.line)) for w in self.wires if w.target.lines]
        ax.plot(*np.reshape(tips, (-1, 2)).T, ">", color=style.BLUE, ms=5 * scale, mew=0)
        for box in (*self.blocks, *self.inputs):
            (left, right), is_input = self._sides(box), box in self.inputs
            band = style.INK if is_input else style.FAINT
            for height, fill in ((_LINE + _PADDING / 2, band), (box.height, "none")):
                edge = style.GREY if fill == "none" else "none"
                ax.add_patch(Rectangle((left, box.top), right - left, height, fc=fill, ec=edge, lw=0.8 * scale))
            for number, line in enumerate(box.lines):
                is_note = number >= len(box.lines) - box.notes
                color = "white" if is_input and not number else style.GREY if is_note else style.INK
                ax.text(
                    left + _PADDING, box.level(number), line, color=color, va="center_baseline", family="monospace",
                    fontsize=_FONT * scale, weight="normal" if number else "bold", parse_math=False,
                )  # fmt: skip
        ax.set(xlim=self._across, ylim=self._down, aspect="equal")
        ax.set_axis_off()
        return ax

    def _curve(self, wire: _Wire) -> np.ndarray:
        """It leaves and arrives level, and goes on through a column that it only passes."""
        (left, right), share = self._sides(wire.target), np.linspace(0, 1, 17)
        start, rise = self._sides(wire.source)[1], wire.target.level(wire.line) - wire.source.level()
        across = np.append(start + share * (left - 5 - start), left if wire.target.lines else right)
        return np.column_stack([across, wire.source.level() + rise * np.append(share**2 * (3 - 2 * share), 1)])


def _roles(block: DiagramBlock) -> list[str]:
    """What stands before each of its signals."""
    own = ["r = ", "y = "] * (block.ports // 2) if isinstance(block, Pid) else [""] * block.ports
    return own + ["on "] * bool(block.points)


def _notes(block: DiagramBlock) -> list[str]:
    return [limit_text(block)] * block.is_limited + [f"every {block.every} steps"] * (block.every > 1)


def _wrapped(role: str, expression: str) -> list[str]:
    printable = style.shortened(expression, _LETTERS * _MOST_LINES)
    lines = textwrap.wrap(printable, _LETTERS, max_lines=_MOST_LINES, placeholder=" …", break_on_hyphens=False) or [""]
    return [role + lines[0], *(" " * len(role) + line for line in lines[1:])]


def plot_diagram(controller: Controller, ax: Axes | None = None) -> Axes:
    """A `Diagram`'s blocks, and what each takes. Without `ax`, in a new figure of the size that it needs."""
    drawing = Drawing(controller)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=drawing.inches).add_axes((0, 0, 1, 1))
    return drawing.draw(ax, float(np.divide(ax.bbox.size, drawing.inches).min()) / ax.figure.dpi)
