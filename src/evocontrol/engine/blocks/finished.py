"""A finished controller in a kernel: its own graphs, so that what is scored is what was saved."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.codegen.emit import apply, read, real
from evocontrol.codegen.ir import Array, Code, Value
from evocontrol.controllers.controller import Controller
from evocontrol.engine.blocks.base import Batch, Block
from evocontrol.engine.blocks.straight import Straight
from evocontrol.errors import InputError, brief
from evocontrol.model.interface import Interface
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.trace.operations import OPERATIONS
from evocontrol.trace.table import Table
from evocontrol.trace.tracer import trace

_MOST_COMPILED = 250  # operations; compile time grows faster than straight-line code does
_INSTRUCTION = 4  # an operation's number, and up to three operands


@dataclass(frozen=True)
class Interpreted(Block):
    """A long graph run as data. Its row holds the constants, the instructions and the outputs' numbers."""

    names: tuple[str, ...]
    constants: int
    instructions: int
    inputs: int
    starter: Straight
    tables: tuple[tuple[str, Table], ...]

    @property
    def width(self) -> int:
        return self.constants + _INSTRUCTION * self.instructions + self.inputs + self.memory_size

    @property
    def memory_size(self) -> int:
        return len(self.starter.start_graph.outputs)

    @property
    def work(self) -> int:
        return 4 * self.instructions

    @property
    def shared(self) -> bool:
        return True

    def start(
        self,
        code: Code,
        row: Array,
        memory: Array,
        fresh: Value,
        features: Sequence[Value],
        held: Sequence[Value],
    ) -> None:
        self.starter.start(code, row, memory, fresh, features, held)

    def step(self, code: Code, row: Array, memory: Array, features: Sequence[Value]) -> list[Value]:
        arguments = len(features) + self.memory_size
        values = code.array(arguments + self.constants + self.instructions)
        for position, feature in enumerate(features):
            values[position] = feature
        with code.count(self.memory_size) as index:
            values[index + len(features)] = memory[index]
        with code.count(self.constants) as index:
            values[index + arguments] = row[index]

        def perform(name: str, instruction: Array, result: Value) -> None:
            table = dict(self.tables).get(name)
            operands = [values[instruction[1 + n].to("i32")] for n in range(1 if table else OPERATIONS[name].arity)]
            values[result] = read(table, *operands) if table else real(apply(code, name, *operands))

        with code.count(self.instructions) as index:
            instruction = row.after(index * _INSTRUCTION + self.constants)
            result = index + (arguments + self.constants)
            code.switch(instruction[0].to("i32"), [partial(perform, name, instruction, result) for name in self.names])
        outputs = row.after(self.constants + _INSTRUCTION * self.instructions)
        with code.count(self.memory_size) as index:
            memory[index] = values[outputs[index + self.inputs].to("i32")]
        return [values[outputs[n].to("i32")] for n in range(self.inputs)]


def _without_genes(graph: Graph) -> Graph:
    return replace(graph, arguments=(*graph.arguments, 0))


def _pack(step: Graph, start: Graph, inputs: int) -> Batch:
    straight = Straight(_without_genes(step), _without_genes(start))
    if len(step.operations) <= _MOST_COMPILED:
        return Batch(straight, np.empty((1, 0)))
    names = tuple(sorted({name for name, _ in step.operations}))
    program = [(names.index(name), *operands, 0, 0, 0)[:_INSTRUCTION] for name, operands in step.operations]
    block = Interpreted(names, len(step.constants), len(program), inputs, straight, tuple(step.tables_by_name.items()))
    return Batch(block, np.concatenate([step.constants, np.ravel(program), step.outputs])[None])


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
