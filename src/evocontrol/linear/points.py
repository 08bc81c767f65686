"""The named points at which a law's loops can be broken, and those at which a diagram has loops of its own."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.diagram.filters import LeadLag
from evocontrol.controllers.diagram.form import DiagramForm
from evocontrol.controllers.diagram.pid import Pid
from evocontrol.controllers.diagram.static import Gain
from evocontrol.controllers.family import Form
from evocontrol.controllers.rebuilding import rebuilt
from evocontrol.engine.blocks.finished import installed
from evocontrol.linear.law import driven_features
from evocontrol.model.traced import TracedProblem


class LoopPoint(NamedTuple):
    """A block that closes a loop."""

    name: str
    input: str | None  # of the plant, if the loop at that input is this very loop


def loop_points(problem: TracedProblem, form: Form) -> tuple[LoopPoint, ...]:
    """Each PID on a path from the plant back to it, and each gain or lead-lag that is the outer loop of one.

    Gains that only add up, as in state feedback, are no loops of their own.
    """
    if not isinstance(form, DiagramForm):
        return ()
    netlist, driven = form.netlist, set(np.flatnonzero(driven_features(problem, form.interface)).tolist())
    commands = dict(zip(form.interface.input_names, netlist.commands, strict=True))
    pids = [number for number, block in enumerate(netlist.blocks) if isinstance(block, Pid)]
    setting = netlist.upstream(netlist.sinks[number].start for number in pids)
    found = []
    for number, block in enumerate(netlist.blocks):
        sinks = netlist.sinks[number][: block.ports]
        reached = [name for name, sink in commands.items() if number in netlist.upstream([sink])]
        is_outer = isinstance(block, Gain | LeadLag) and number in setting
        if reached and (number in pids or is_outer) and netlist.features_behind(sinks, pids) & driven:
            is_whole = not (reached[1:] or netlist.features_behind([commands[reached[0]]], [number]) & driven)
            found.append(LoopPoint(block.name, reached[0] if is_whole and not netlist.previous else None))
    return tuple(found)


def loops_of(problem: TracedProblem, controller: Controller) -> tuple[LoopPoint, ...]:
    controller = controller.unrounded
    found = rebuilt(controller, installed(problem, controller)[0].interface)
    return loop_points(problem, found[0]) if found else ()


def own_loops(loops: Iterable[LoopPoint]) -> list[str]:
    """The names of those that the margins at the plant's inputs do not show."""
    return [loop.name for loop in loops if loop.input is None]
