"""A finished controller in a kernel: its own graphs, so that what is scored is what was saved."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.controller import Controller
from evocontrol.engine.blocks.base import Batch
from evocontrol.engine.blocks.interpreted import pack_graph
from evocontrol.engine.blocks.straight import Straight
from evocontrol.errors import InputError, brief
from evocontrol.model.interface import Interface
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

_MOST_COMPILED = 250  # operations; compile time grows faster than straight-line code does


@lru_cache(maxsize=16)
def _pack(step: Graph, start: Graph, inputs: int) -> Batch:
    straight = Straight.without_genes(step, start)
    if len(step.operations) <= _MOST_COMPILED:
        return Batch(straight, np.empty((1, 0)))
    return pack_graph(step, Straight.without_genes(Graph(step.arguments, (), (), ()), start), inputs)


def packed(controller: Controller) -> Batch:
    """A controller on its own features and inputs."""
    design = controller.design
    return _pack(design.step, design.start, len(design.interface.inputs))


def installed(problem: TracedProblem, controller: Controller) -> tuple[TracedProblem, Batch]:
    """A controller wired to a problem by name. It keeps its own features and limits, so the problem may change."""
    if not isinstance(controller, Controller):
        raise InputError(
            f"Expected a controller, such as result.controller or ec.load(path), but got {brief(controller)}."
        )
    design, inputs = controller.design, problem.interface.inputs
    own = design.interface
    if own == problem.interface:
        return problem, packed(controller)
    wired = with_features(problem, own)
    if own.inputs == inputs:
        return wired, packed(controller)
    names = [entry.name for entry in inputs]

    def step(features: list[Any], memory: list[Any]) -> list[Any]:
        results = design.step(features, memory)
        commands = {entry.name: entry.limited(value) for entry, value in zip(own.inputs, results, strict=False)}
        return [*(commands[name] for name in names), *results[len(names) :]]

    def start(features: list[Any], held: list[Any], handover: list[Any]) -> list[Any]:
        return design.start(features, [held[names.index(name)] for name in own.input_names], handover)

    return wired, _pack(trace(step, *design.step.arguments), trace(start, *design.start.arguments), len(names))


@lru_cache(maxsize=16)
def with_features(problem: TracedProblem, own: Interface) -> TracedProblem:
    """The problem with the features of another interface, whose signals it must have."""
    if (interface := problem.interface) == own:
        return problem
    if not math.isclose(own.dt, interface.dt):
        raise InputError(f"The controller was made for a dt of {own.dt:g} s, but the problem's is {interface.dt:g} s.")
    for kind, needed, offered in (
        ("sensor", own.readings, interface.readings),
        ("setpoint", own.setpoints, interface.setpoints),
        ("input", own.input_names, interface.input_names),
    ):
        if not set(needed) <= set(offered) or (kind == "input" and len(needed) < len(offered)):
            raise InputError(
                f"The controller's {kind}s ({', '.join(needed)}) are not the problem's ({', '.join(offered)})."
            )

    def featurize(readings: list[Any], setpoints: list[Any]) -> list[Any]:
        return own.featurize(
            [readings[interface.readings.index(name)] for name in own.readings],
            [setpoints[interface.setpoints.index(name)] for name in own.setpoints],
        )

    graph = trace(featurize, *interface.featurize.arguments)
    return replace(problem, interface=replace(interface, features=own.features, featurize=graph))
