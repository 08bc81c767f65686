"""A plant's equations and their Jacobians, on arrays.

Limits, dead band, rounding and sticking friction lie outside these equations, and so are bypassed.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.linear.newton import finite_or_zero
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.derivatives import jacobian
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

_KINKS = frozenset(["min", "max", "abs", "where", "sign", "copysign"])
_NUDGE = 1e-9  # the relative step to each side of a kink
_ON_LIMIT = 1e-7  # an input that passes its limit by less than this share of its span does so by rounding


def on_arrays(graph: Graph, *arguments: np.ndarray) -> np.ndarray:
    """A graph on arrays that broadcast together, each with its argument's elements on the last axis."""
    shape = np.broadcast_shapes(*(argument.shape[:-1] for argument in arguments))
    results = np.empty((*shape, len(graph.outputs)))
    for index, value in enumerate(
        graph(*(argument.transpose(-1, *range(argument.ndim - 1)) for argument in arguments))
    ):
        results[..., index] = value
    return results


@lru_cache(maxsize=64)
def dependence(graph: Graph) -> np.ndarray:
    """Outputs × elements of the first argument: whether the output is computed from the element."""
    size = graph.arguments[0]
    bits = [[1 << element for element in range(size)], *([0] * other for other in graph.arguments[1:])]
    masks = graph.walk(bits, lambda _: 0, lambda _, *operands: reduce(operator.or_, operands, 0))
    return np.array([[mask >> element & 1 for element in range(size)] for mask in masks], bool).reshape(-1, size)


class Jacobians:
    """The derivatives of a graph by its first argument, as matrices.

    On a kink, such as the edge of a clip() in the model, each is that of the steeper side.
    """

    def __init__(self, graph: Graph) -> None:
        dense, self._shape = jacobian(graph, 0), (len(graph.outputs), graph.arguments[0])
        # Most derivatives of a large plant are 0 everywhere. Only the others are evaluated.
        zeros = {number for number, value in enumerate(dense.constants, sum(dense.arguments)) if value == 0}
        self._places = np.flatnonzero([output not in zeros for output in dense.outputs])
        self._graph = replace(dense, outputs=tuple(dense.outputs[place] for place in self._places))
        self.are_constant = not any(self._graph.used(0))
        self._kinked = not self.are_constant and any(name in _KINKS for name, _ in graph.operations)

    def depend_on(self, element: int) -> bool:
        """Whether any derivative depends on this element of the graph's second argument."""
        return self._graph.used(1)[element]

    @property
    def has_slope(self) -> np.ndarray:
        """For each element of the first argument, whether it enters otherwise than through jumps."""
        return np.isin(np.arange(self._shape[1]), self._places % self._shape[1])

    def __call__(self, point: np.ndarray, *rest: np.ndarray) -> np.ndarray:
        if self._kinked:
            # The nudges are unequal, so that they also step off a kink in the difference of two values.
            nudge = _NUDGE * (np.abs(point) + 1e-6) * np.linspace(1, 2, point.shape[-1])
            sides = finite_or_zero(on_arrays(self._graph, np.stack([point + nudge, point - nudge]), *rest))
            flat = np.where(np.abs(sides[0]) >= np.abs(sides[1]), sides[0], sides[1])
        else:
            flat = finite_or_zero(on_arrays(self._graph, point, *rest))
        matrices = np.zeros((*flat.shape[:-1], math.prod(self._shape)))
        matrices[..., self._places] = flat
        return matrices.reshape(*flat.shape[:-1], *self._shape)


class Equations:
    """A *point* is the state and then the inputs. The *outputs* are the states' rates and then the readings.

    The rate of a discrete plant's state is its change in one step. *Quantities* are the problem's, and then the number
    of the step at which the plant is taken.
    """

    def __init__(self, problem: TracedProblem) -> None:
        self.problem, interface = problem, problem.interface
        self.states, self.inputs = len(problem.states), len(interface.inputs)
        situation = self.situation

        def outputs(point: Sequence[Any], quantities: Sequence[Any]) -> list[Any]:
            given = *situation(quantities), point[: self.states], point[self.states :]
            rates = problem.dynamics(*given)
            if problem.discrete:
                rates = [after - before for after, before in zip(rates, point, strict=False)]
            return [*rates, *problem.sensing(*given)]

        count = len(problem.quantities) + 1
        self.graph = trace(outputs, self.states + self.inputs, count)
        self.jacobians = Jacobians(self.graph)
        self._setpoints = trace(lambda given: problem.schedule(*situation(given))[len(problem.params) :], count)

    def situation(self, quantities: Sequence[Any]) -> tuple[Sequence[Any], ...]:
        """The first arguments of the problem's graphs. What is drawn again and again is at its median."""
        clock = [quantities[-1], quantities[-1] * self.problem.dt]
        return clock, quantities[:-1], [0.5] * len(self.problem.redraw_periods)

    @cached_property
    def input_range(self) -> np.ndarray:
        """The least and the most of each input that reaches the plant: its limits, less what the dead band takes."""
        limits, bands = np.transpose([entry.bounds for entry in self.problem.interface.inputs]), self.problem.deadbands
        return np.asarray(limits - np.clip(limits, np.negative(bands), bands))

    @cached_property
    def input_spans(self) -> np.ndarray:
        """The width of each input's range. One that is open counts as the size of its other end, or as 1."""
        low, high = self.input_range
        return np.where(np.isfinite(high - low), high - low, np.abs(finite_or_zero(self.input_range)).max(0, initial=1))

    @cached_property
    def input_units(self) -> np.ndarray:
        """Powers of ten that make the inputs' ranges alike, so that no margin depends on a choice of W or kW."""
        spans = np.array([np.ptp(entry.bounds) for entry in self.problem.interface.inputs])
        return 10 ** np.round(np.log10(spans / spans[0])) if np.isfinite(spans).all() else np.ones(self.inputs)

    def beyond_range(self, inputs: np.ndarray) -> np.ndarray:
        """For each input, by what share of its span it lies below and above its range: ... × 2 × inputs."""
        low, high = self.input_range
        return np.stack([low - inputs, inputs - high], axis=-2) / self.input_spans - _ON_LIMIT

    @cached_property
    def _friction(self) -> Graph:
        def push(point: Sequence[Any], quantities: Sequence[Any], directions: Sequence[Any]) -> list[Any]:
            given, inputs = (*self.situation(quantities), point[: self.states]), point[self.states :]
            rates = self.problem.motion(*given, [*inputs, *directions]), self.problem.dynamics(*given, inputs)
            return [with_it - without for with_it, without in zip(*rates, strict=True)]

        return trace(push, *self.graph.arguments, len(self.problem.contacts))

    def friction(self, point: np.ndarray, quantities: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """What sliding friction adds to the rates. `directions` holds the sign of each contact's speed."""
        return on_arrays(self._friction, point, quantities, directions)

    def outputs(self, point: np.ndarray, quantities: np.ndarray) -> np.ndarray:
        return on_arrays(self.graph, point, quantities)

    def setpoints(self, quantities: np.ndarray) -> np.ndarray:
        return on_arrays(self._setpoints, quantities)

    @cached_property
    def _held_signals(self) -> list[int]:
        """For each setpoint, its signal's place among the readings and then the states."""
        interface = self.problem.interface
        return [(*interface.readings, *self.problem.states).index(name) for name in interface.setpoints]

    def equilibrium_residual(self, point: np.ndarray, quantities: np.ndarray) -> np.ndarray:
        """The rates, then each signal's distance from its setpoint: all zero at an equilibrium."""
        outputs = self.outputs(point, quantities)
        signals = np.concatenate([outputs[..., self.states :], point], axis=-1)[..., self._held_signals]
        return np.concatenate([outputs[..., : self.states], signals - self.setpoints(quantities)], axis=-1)

    def residual_jacobians(self, point: np.ndarray, quantities: np.ndarray) -> np.ndarray:
        jacobians, size = self.jacobians(point, quantities), point.shape[-1]
        own = np.broadcast_to(np.eye(size), (*jacobians.shape[:-2], size, size))
        signals = np.concatenate([jacobians[..., self.states :, :], own], axis=-2)[..., self._held_signals, :]
        return np.concatenate([jacobians[..., : self.states, :], signals], axis=-2)

    @cached_property
    def moved_by(self) -> np.ndarray:
        """States × point: whether a state's rate depends on an element."""
        problem = self.problem
        table = dependence(self.graph)[: self.states].copy()
        if problem.discrete:  # the graph takes a state from its next value even where that only hands it on
            start = [np.arange(1.0, size + 1) / 7 for size in self.graph.arguments]
            table[np.diag_indices(self.states)] &= np.abs(np.diag(self.jacobians(*start))[: self.states]) > 1e-14
        return table

    @cached_property
    def unmoved(self) -> np.ndarray:
        """Which states nothing moves: constants and clocks."""
        return np.asarray(~self.moved_by.any(axis=1))

    @cached_property
    def driven(self) -> np.ndarray:
        """For each reading and then each state, whether any input has a path to it."""
        reached = np.arange(self.states + self.inputs) >= self.states
        for _ in range(self.states):
            reached[: self.states] = self.moved_by[:, reached].any(axis=1)
        return np.concatenate([dependence(self.graph)[self.states :, reached].any(axis=1), reached[: self.states]])

    @property
    def is_switched(self) -> bool:
        """Whether the inputs act only through jumps, as on a relay. They hold nothing still, so the loop must cycle."""
        return bool(self.driven.any() and not self.jacobians.has_slope[self.states :].any())

    @property
    def steered(self) -> np.ndarray:
        """For each setpoint, whether its signal is `driven`."""
        return self.driven[self._held_signals]

    @cached_property
    def free_integrators(self) -> np.ndarray:
        """Which states have a rate that does not depend on themselves, and no setpoint."""
        with_setpoint = np.isin(self.problem.states, self.problem.interface.setpoints)
        return np.asarray(~np.diagonal(self.moved_by) & ~with_setpoint)

    @cached_property
    def may_drift(self) -> np.ndarray:
        """Which states only add something up, such as the angle of a motor whose speed is controlled."""
        with_setpoint = np.isin(self.problem.states, self.problem.interface.setpoints)
        drifting = np.zeros(self.states, bool)
        for _ in range(self.states):
            drifting = ~(self.moved_by[~drifting, : self.states].any(axis=0) | with_setpoint)
        return drifting | self.unmoved

    @cached_property
    def relevant(self) -> np.ndarray:
        """Which quantities make a difference to the loop at its equilibrium."""
        used = np.array(self.graph.used(1)) | self._setpoints.used(0)
        if self.problem.contacts:
            used |= self._friction.used(1)
        used[: self.states] |= self.unmoved
        return used | [*(name.endswith((".delay", ".sensor_delay")) for name in self.problem.quantities), True]


equations = lru_cache(maxsize=32)(Equations)
