"""The graphs that playing a log through a plant needs, and their derivatives in forward mode.

They take a *point*: the time, the length of an integration step, the state, the inputs, and the quantities that vary.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from evocontrol.integrate.integrators import STATE
from evocontrol.integrate.step_graph import Method, folded, stepper
from evocontrol.model.traced import TracedProblem, input_delay
from evocontrol.trace.derivatives import jacobian
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

_DECAY_REACH = 1.2  # of one RK4 step, in time constants of a mode that decays
_RING_REACH = 0.5  # and in radians of one that rings
_TINY = 1e-300  # keeps the derivative of a root or a power finite at 0


@dataclass(frozen=True)
class PlaybackGraphs:
    """`varying` names the quantities that are left open; every start state is among them."""

    problem: TracedProblem
    varying: tuple[str, ...]
    is_stiff: bool = False

    @property
    def states(self) -> int:
        return len(self.problem.states)

    @property
    def inputs(self) -> int:
        return len(self.problem.interface.inputs)

    @property
    def sensors(self) -> int:
        return len(self.problem.interface.readings)

    @cached_property
    def delay_places(self) -> list[int | None]:
        """For each input, where its delay is among the quantities that vary. Without a place, it has none."""
        names = map(input_delay, self.problem.interface.input_names)
        return [self.varying.index(name) if name in self.varying else None for name in names]

    def _of_point(self, function: Callable[..., Sequence[Any]]) -> Graph:
        """The graph of (point, (control step number,)), from a function of (situation, state, inputs, length)."""
        inputs, quantities = 2 + self.states, 2 + self.states + self.inputs
        draws = [0.5] * len(self.problem.redraw_periods)

        def split(point: list[Any], number: list[Any]) -> Sequence[Any]:
            clock = [number[0], point[0]]
            return function(clock, point[quantities:], draws, point[2:inputs], point[inputs:quantities], point[1:2])

        return trace(split, quantities + len(self.varying), 1)

    @cached_property
    def step(self) -> Graph:
        """The next state, by the same integration step as an episode's, friction included."""
        method = Method("discrete" if self.problem.discrete else "adaptive" if self.is_stiff else "rk4")
        graph = stepper(self.problem, self.varying, method)
        return self._of_point(lambda *arguments: graph(*arguments)[: self.states])

    @cached_property
    def sensing(self) -> Graph:
        graph = folded(self.problem, self.varying, self.problem.sensing)
        return self._of_point(lambda *arguments: graph(*arguments[:-1]))

    @cached_property
    def pace(self) -> Graph:
        """About how many RK4 steps a second the plant needs at a point.

        It comes from each state's hold on itself and each pair's on one another, since those are free of units.
        """
        jacobian_graph, size = jacobian(folded(self.problem, self.varying, self.problem.dynamics), STATE), self.states

        def pace(*arguments: list[Any]) -> list[Any]:
            a = np.array(jacobian_graph(*arguments[:-1]), object).reshape(size, size)
            decay = reduce(np.maximum, [abs(a[i, i]) for i in range(size)])
            pairs = [sum(abs(a[i, j] * a[j, i]) for j in range(size) if j != i) for i in range(size)]
            return [np.maximum(decay / _DECAY_REACH, np.sqrt(reduce(np.maximum, pairs)) / _RING_REACH)]

        return self._of_point(pace)

    @cached_property
    def step_tangent(self) -> Graph:
        return with_tangent(self.step)

    @cached_property
    def sensing_tangent(self) -> Graph:
        return with_tangent(self.sensing)


def with_tangent(graph: Graph) -> Graph:
    """A graph with a direction for its first argument as a further one. Its outputs go on with their derivatives."""
    import casadi

    from evocontrol.trace.symbolic import expressions, to_graph

    symbols, outputs = expressions(_with_finite_derivatives(graph))
    direction = casadi.SX.sym("direction", graph.arguments[0])
    both = casadi.vcat([outputs, casadi.jtimes(outputs, symbols[0], direction)])
    return to_graph([*symbols, direction], both, graph.tables)


def _with_finite_derivatives(graph: Graph) -> Graph:
    """The root of an empty tank's level has an infinite slope, which would make NaN of a direction that is 0."""
    functions = graph.functions

    def apply(name: str, *operands: Any) -> Any:
        if name in ("sqrt", "pow"):
            return functions[name](operands[0] + _TINY, *operands[1:])
        if name in ("min", "max"):  # CasADi would share the slope at a tie, at the price of a division
            first, second = operands if name == "min" else operands[::-1]
            return np.where(first < second, *operands)
        return functions[name](*operands)

    if not any(name in ("sqrt", "pow", "min", "max") for name, _ in graph.operations):
        return graph
    return trace(lambda *arguments: graph.walk(arguments, float, apply), *graph.arguments)
