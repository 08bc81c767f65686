"""Discrete actions. A family writes a law of scores, and a finished controller's graph goes on to choose by them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from evocontrol.errors import InputError
from evocontrol.model.interface import Interface
from evocontrol.trace.graph import Graph

if TYPE_CHECKING:
    from evocontrol.controllers.controller import Design


def chosen(interface: Interface, commands: Sequence[Any]) -> list[Any]:
    """What the plant gets for these commands. It is not finite if any command is not."""
    action = interface.action
    if not (action and action.undecided):
        pairs = zip(interface.inputs, commands, strict=True)
        return [np.where(abs(command) < np.inf, entry.limited(command), np.inf) for entry, command in pairs]
    scores, options = iter(commands), []
    for choice in action.choices:
        best: Any = 0.0
        option: Any = float(choice.first)
        sound: Any = True
        for number, score in enumerate(islice(scores, choice.count - 1), start=choice.first + 1):
            option, best = np.where(score > best, float(number), option), np.maximum(score, best)
            sound = (abs(score) < np.inf) & sound
        options.append(np.where(sound, option, np.inf))
    return options


def deciding(interface: Interface) -> Interface:
    """The interface of a finished controller."""
    action = interface.action
    if not (action and action.undecided):
        return interface
    inputs = tuple(choice.input for choice in action.choices)
    return replace(interface, inputs=inputs, action=replace(action, undecided=False))


def decided(design: Design) -> Design:
    """The design with the choice in its graphs, so that files and exports need know nothing of scores."""
    scored = design.interface
    if not (scored.action and scored.action.undecided):
        return design
    from evocontrol.trace.tracer import trace

    interface, count = deciding(scored), len(scored.inputs)

    def step(features: list[Any], memory: list[Any]) -> list[Any]:
        results = design.step(features, memory)
        return [*results[:count], *chosen(scored, results[:count]), *results[count:]]

    def start(features: list[Any], held: list[Any], handover: list[Any]) -> list[Any]:
        return design.start(features, [0.0] * count, [0.0])

    whole, rules = trace(step, *design.step.arguments), [design.law]
    for choice in scored.action.choices:
        names = ", ".join(entry.name for entry in choice.scores)
        rule = f"{choice.first + 1} if {names} > 0, else {choice.first}"
        if choice.count > 2:
            rule = f"{f'{choice.first} + ' * bool(choice.first)}argmax(0, {names})"
        rules.append(f"{choice.name} = {rule}")
    return replace(
        design,
        law="\n".join(rules),
        interface=interface,
        step=replace(whole, outputs=whole.outputs[count:]),
        start=trace(start, len(interface.features), len(interface.inputs), 1),
        structure={**design.structure, "scores": list(whole.outputs[:count])},
    )


def scoring(design: Design) -> Design:
    """The law of scores as its family made it, to draw it or to go on from it. Any other design stays as it is."""
    interface, step = design.interface, design.step
    if not (interface.action and interface.action.choices):
        return design
    from evocontrol.trace.tracer import trace

    def start(features: list[Any], held: list[Any], handover: list[Any]) -> list[Any]:
        return design.start(features, [entry.start for entry in interface.inputs], handover)

    inputs = tuple(entry for choice in interface.action.choices for entry in choice.scores)
    try:
        outputs = (*design.structure["scores"], *step.outputs[len(interface.inputs) :])
        return replace(
            design,
            interface=replace(interface, inputs=inputs, action=None),
            step=Graph(step.arguments, step.constants, step.operations, outputs, step.tables),
            start=trace(start, len(interface.features), len(inputs), 1),
        )
    except (KeyError, TypeError, ValueError):
        raise InputError("The controller is damaged: it does not say where its scores are.") from None
