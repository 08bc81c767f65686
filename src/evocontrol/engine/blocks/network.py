"""Networks of any shape on one kernel, with their structure as data.

Both blocks add a node's terms in the same order, so a candidate's results do not depend on which one ran it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from evocontrol.codegen.emit import emit, real
from evocontrol.codegen.ir import Array, Code, Value, Variable
from evocontrol.controllers.network import Grown
from evocontrol.controllers.networks.program import Program
from evocontrol.engine.blocks.base import Batch, Block
from evocontrol.trace.graph import Graph

_WIDEST_DENSE = 50_000  # numbers in a row
_MOST_DENSE = 25_000_000  # numbers in all rows
_LONGEST_UNROLLED = 8  # inputs
_ACTIVATION_WORK = 15  # operations of one node's activation
_PLANT_WORK = 100  # and of a typical plant's step
_USUAL_LANES = 16  # of a kernel


@dataclass(frozen=True)
class _Networks(Block):
    """Values are the inputs and then the nodes. With recurrent links, memory holds them all as of the last step."""

    sources: tuple[int, ...]  # the inputs' positions among the features
    activations: tuple[Graph, ...]
    commands: Graph
    recurrent: bool
    nodes: int  # the most that a network may have

    @property
    def values(self) -> int:
        return len(self.sources) + self.nodes

    @property
    def memory_size(self) -> int:
        return self.values * self.recurrent

    def start(
        self, code: Code, row: Array, memory: Array, fresh: Value, features: Sequence[Value], held: Sequence[Value]
    ) -> None:
        super().start(code, row, memory, fresh, features, held)
        for position, source in enumerate(self.sources if self.recurrent else ()):
            memory[position] = code.select(fresh, real(features[source]), memory[position])

    def _with_inputs(self, code: Code, features: Sequence[Value], length: int) -> Array:
        values = code.array(length)
        for position, source in enumerate(self.sources):
            values[position] = features[source]
        return values

    def _activated(self, code: Code, number: int, total: Value) -> Value:
        return real(emit(code, self.activations[number], [total])[0])

    def _commands(self, code: Code, values: Array, end: Value | int) -> list[Value]:
        count = self.commands.arguments[0]
        return [real(value) for value in emit(code, self.commands, values.after(end - count).first(count))]


@dataclass(frozen=True)
class Listed(_Networks):
    """All lanes run one network, as a loop over its links.

    A row is the number of nodes; each node's bias, activation, and the ends of its plain and of its recurrent
    links; and each link's source and weight.
    """

    links: int  # the most that a network may have

    @property
    def width(self) -> int:
        return 1 + 4 * self.nodes + 2 * self.links

    @property
    def work(self) -> int:
        return (_ACTIVATION_WORK * self.nodes + 2 * self.links) // 4  # most networks use a small part of the room

    @property
    def shared(self) -> bool:
        return True

    def step(self, code: Code, row: Array, memory: Array, features: Sequence[Value]) -> list[Value]:
        inputs, count = len(self.sources), row[0].to("i64")
        values, links = self._with_inputs(code, features, self.values), row.after(1 + 4 * self.nodes)
        total, done = code.variable(), code.variable("i64", wide=False)
        done.set(0)
        with code.count(count) as index:
            node = row.after(4 * index + 1)
            total.set(node[0])
            for position, signals in enumerate([values, memory][: 1 + self.recurrent]):
                end = node[2 + position].to("i64")
                with code.count(end, done.get()) as link:
                    total.set(code.fma(links[2 * link + 1], signals[links[2 * link].to("i64")], total.get()))
                done.set(end)
            cases = [partial(self._activate, code, number, total) for number in range(len(self.activations))]
            code.switch(node[1].to("i32"), cases) if len(cases) > 1 else cases[0]()
            values[index + inputs] = total.get()
        if self.recurrent:
            with code.count(count + inputs) as index:
                memory[index] = values[index]
        return self._commands(code, values, count + inputs)

    def _activate(self, code: Code, number: int, total: Variable) -> None:
        total.set(self._activated(code, number, total.get()))

    def rows(self, program: Program, activations: np.ndarray) -> np.ndarray:
        rows = np.zeros((len(program), self.width))
        rows[:, 0] = np.diff(program.node_bounds)
        owners, link_owners = program.owners, program.owners[program.targets]
        firsts = link_owners.searchsorted(np.arange(len(program)))
        ends = np.bincount(2 * program.targets + program.recurrent, minlength=2 * len(owners)).cumsum()
        columns = 1 + 4 * program.ordinals
        fields = program.biases, activations, ends[0::2] - firsts[owners], ends[1::2] - firsts[owners]
        for offset, field in enumerate(fields):
            rows[owners, columns + offset] = field
        columns = 1 + 4 * self.nodes + 2 * (np.arange(len(link_owners)) - firsts[link_owners])
        rows[link_owners, columns], rows[link_owners, columns + 1] = program.sources, program.weights
        return rows


@dataclass(frozen=True)
class Dense(_Networks):
    """Each lane runs its own network, as a matrix with zeros for the missing links.

    A network's nodes take the last places, so a step skips those that no lane uses. A row is the number of
    nodes, then each place's bias, activation, weight for each value, and recurrent weight for each value.
    """

    @property
    def stride(self) -> int:
        return 2 + self.values + self.memory_size

    @property
    def width(self) -> int:
        return 1 + self.nodes * self.stride

    @property
    def work(self) -> int:
        return (_ACTIVATION_WORK * self.nodes + self.width) // 4

    def step(self, code: Code, row: Array, memory: Array, features: Sequence[Value]) -> list[Value]:
        inputs = len(self.sources)
        values, first = self._with_inputs(code, features, self.values), self.nodes - _most(row[0].to("i32"))
        total = code.variable()

        def add(weights: Array, signals: Array, index: Value | int) -> None:
            # A missing link must not pass on a source that is infinite or NaN.
            weight, before = weights[index], total.get()
            total.set(code.select(weight.differs(0), code.fma(weight, signals[index], before), before))

        with code.count(self.nodes, first) as place:
            node = row.after(place * self.stride + 1)
            total.set(node[0])
            parts = [(node.after(2), values, place), (node.after(2 + self.values), memory, self.nodes)]
            for weights, signals, end in parts[: 1 + self.recurrent]:
                if inputs <= _LONGEST_UNROLLED:
                    for position in range(inputs):
                        add(weights, signals, position)
                else:
                    with code.count(inputs) as index:
                        add(weights, signals, index)
                with code.count(end, first) as index:  # type: ignore[arg-type]
                    add(weights, signals, index + inputs)
            self._activate(code, node[1], total)
            values[place + inputs] = total.get()
        if self.recurrent:
            for start, end in ((0, inputs), (first + inputs, self.values)):
                with code.count(end, start) as index:
                    memory[index] = values[index]
        return self._commands(code, values, self.values)

    def _activate(self, code: Code, choice: Value, total: Variable) -> None:
        summed = total.get()
        if len(self.activations) == 1:
            return total.set(self._activated(code, 0, summed))
        for number in range(len(self.activations)):
            chosen = choice.equals(number)
            with code.when(code.any_lane(chosen)):
                total.set(code.select(chosen, self._activated(code, number, summed), total.get()))

    def rows(self, program: Program, activations: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """The networks' rows, each at its rank."""
        rows = np.zeros((len(program), self.width))
        inputs, firsts = program.inputs, self.nodes - np.diff(program.node_bounds)
        rows[ranks, 0] = self.nodes - firsts
        flat, shifts = rows.ravel(), firsts[program.owners]
        starts = ranks[program.owners] * self.width + 1 + (shifts + program.ordinals) * self.stride
        flat[starts], flat[starts + 1] = program.biases, activations
        sources = program.sources + (program.sources >= inputs) * shifts[program.targets]
        flat[starts[program.targets] + 2 + sources + program.recurrent * self.values] = program.weights
        return rows


def _most(counts: Value) -> Value:
    """The largest of the lanes' i32 counts, as a shared i64."""
    code = counts.code
    if code.lanes > 1:
        function = f"i32 @llvm.vector.reduce.smax.{code.suffix('i32', True)}"
        code.declarations.add(f"declare {function}({counts.type})")
        counts = code.pure("i32", False, f"call {function}({counts})", counts)
    return counts.to("i64")


def _room(needed: int, least: int) -> int:
    """A count rounded up to one of a few sizes, since each new size means a new compile as networks grow."""
    return least << ((int(needed) - 1) // least).bit_length()


def _lists_pay(program: Program, sizes: np.ndarray, episodes: int, recurrent: bool) -> bool:
    """Whether skipping the matrices' zeros gains more than a second kernel and some empty lanes cost."""
    common = len(program) * _PLANT_WORK + _ACTIVATION_WORK * len(program.owners)
    cells = (sizes * (program.inputs + sizes / 2 + recurrent * (program.inputs + sizes))).sum()
    filled = episodes / max(_USUAL_LANES, episodes + -episodes % _USUAL_LANES)
    return bool(1.3 * (common + 2 * len(program.targets)) < filled * (common + 2 * cells))


def pack_networks(form: Grown, candidates: np.ndarray, episodes: int) -> Batch:
    program = form.program(candidates)
    graphs = tuple(dict.fromkeys(form.activation_graphs))
    activations = np.array([graphs.index(graph) for graph in form.activation_graphs])[program.activations]
    common = form.sources, graphs, form.command_graph, form.family.recurrent
    sizes = np.diff(program.node_bounds)
    dense = Dense(*common, _room(sizes.max(), 12))
    fits = dense.width <= min(_WIDEST_DENSE, _MOST_DENSE / len(program))
    if fits and not _lists_pay(program, sizes, episodes, dense.recurrent):
        order = (-sizes).argsort(kind="stable")  # so that lanes side by side have about as much to do
        return Batch(dense, dense.rows(program, activations, order.argsort()), order)
    links = np.bincount(program.owners[program.targets], minlength=1).max()
    # Small networks share kernels by growing in both at once. In a large one, each node's room also costs memory.
    nodes = _room(max(sizes.max(), min(-(-links // 4), 64)), 16)
    listed = Listed(*common, nodes, _room(max(links, 4 * nodes), 64))
    return Batch(listed, listed.rows(program, activations))
