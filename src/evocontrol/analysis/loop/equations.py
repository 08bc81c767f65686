"""A plant's equations and their slopes, on arrays.

Limits, dead band, rounding and sticking friction lie outside these equations, and so are bypassed.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from evocontrol.analysis.loop.newton import finite_or_zero
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.derivatives import jacobian
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

_KINKS = frozenset(["min", "max", "abs", "where", "sign", "copysign"])
_NUDGE = 1e-9


def on_arrays(graph: Graph, *arguments: np.ndarray) -> np.ndarray:
    """A graph on arrays that broadcast together, each with its argument's elements on the last axis."""
    shape = np.broadcast_shapes(*(argument.shape[:-1] for argument in arguments))
    results = np.empty((*shape, len(graph.outputs)))
    for index, value in enumerate(
        graph(*(argument.transpose(-1, *range(argument.ndim - 1)) for argument in arguments))
    ):
        results[..., index] = value
    return results


class Slopes:
    """The derivatives of a graph by its first argument, as matrices.

    On a kink, such as the edge of a clip() in the model, each is that of the steeper side.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph, self._shape = jacobian(graph, 0), (len(graph.outputs), graph.arguments[0])
        self.are_constant = not any(self._graph.used(0))
        self._kinked = not self.are_constant and any(name in _KINKS for name, _ in graph.operations)

    def depend_on(self, element: int) -> bool:
        """Of the second argument."""
        return self._graph.used(1)[element]

    def __call__(self, point: np.ndarray, *rest: np.ndarray) -> np.ndarray:
        if self._kinked:
            # Unequal nudges, so that a kink on the difference of two values is left too.
            nudge = _NUDGE * (np.abs(point) + 1e-6) * np.linspace(1, 2, point.shape[-1])
            sides = finite_or_zero(on_arrays(self._graph, np.stack([point + nudge, point - nudge]), *rest))
            flat = np.where(np.abs(sides[0]) >= np.abs(sides[1]), sides[0], sides[1])
        else:
            flat = finite_or_zero(on_arrays(self._graph, point, *rest))
        return flat.reshape(*flat.shape[:-1], *self._shape)


class Equations:
    """A *point* is the state and then the inputs. The *outputs* are the states' rates and then the readings.

    The rate of a discrete plant's state is its change in one step. *Quantities* are the problem's, and then the number
    of the step at which the plant is taken.
    """

    def __init__(self, problem: TracedProblem) -> None:
        self.problem, faces = problem, problem.interface
        self.states, self.inputs = len(problem.states), len(faces.inputs)
        draws = [0.5] * len(problem.redraw_periods)

        def situation(quantities: Sequence[Any]) -> tuple[Sequence[Any], ...]:
            return [quantities[-1], quantities[-1] * problem.dt], quantities[:-1], draws

        def outputs(point: Sequence[Any], quantities: Sequence[Any]) -> list[Any]:
            given = *situation(quantities), point[: self.states], point[self.states :]
            rates = problem.dynamics(*given)
            if problem.discrete:
                rates = [after - before for after, before in zip(rates, point, strict=False)]
            return [*rates, *problem.sensing(*given)]

        count = len(problem.quantities) + 1
        self.graph = trace(outputs, self.states + self.inputs, count)
        self.slopes = Slopes(self.graph)
        self._setpoints = trace(lambda given: problem.schedule(*situation(given))[len(problem.params) :], count)

    def outputs(self, point: np.ndarray, quantities: np.ndarray) -> np.ndarray:
        return on_arrays(self.graph, point, quantities)

    def setpoints(self, quantities: np.ndarray) -> np.ndarray:
        return on_arrays(self._setpoints, quantities)

    @cached_property
    def _held_signals(self) -> list[int]:
        """For each setpoint, its signal's place among the readings and then the states."""
        faces = self.problem.interface
        return [(*faces.readings, *self.problem.states).index(name) for name in faces.setpoints]

    def unrest(self, point: np.ndarray, quantities: np.ndarray) -> np.ndarray:
        """The rates, then each signal's distance from its setpoint: all zero at an equilibrium."""
        outputs = self.outputs(point, quantities)
        signals = np.concatenate([outputs[..., self.states :], point], axis=-1)[..., self._held_signals]
        return np.concatenate([outputs[..., : self.states], signals - self.setpoints(quantities)], axis=-1)

    def unrest_slopes(self, point: np.ndarray, quantities: np.ndarray) -> np.ndarray:
        slopes, size = self.slopes(point, quantities), point.shape[-1]
        own = np.broadcast_to(np.eye(size), (*slopes.shape[:-2], size, size))
        signals = np.concatenate([slopes[..., self.states :, :], own], axis=-2)[..., self._held_signals, :]
        return np.concatenate([slopes[..., : self.states, :], signals], axis=-2)

    @cached_property
    def _moved_by(self) -> np.ndarray:
        """States × point: whether a state's rate depends on an element."""
        problem = self.problem
        table = np.array([self.graph.used(0, [row]) for row in range(self.states)])
        if problem.discrete:  # the graph takes a state from its next value even where that only hands it on
            start = [np.arange(1.0, size + 1) / 7 for size in self.graph.arguments]
            table[np.diag_indices(self.states)] &= np.abs(np.diag(self.slopes(*start))[: self.states]) > 1e-14
        return table

    @cached_property
    def unmoved(self) -> np.ndarray:
        """Which states nothing moves: constants and clocks."""
        return np.asarray(~self._moved_by.any(axis=1))

    @cached_property
    def may_drift(self) -> np.ndarray:
        """Which states only add something up, such as the angle of a motor whose speed is controlled."""
        with_setpoint = np.isin(self.problem.states, self.problem.interface.setpoints)
        drifting = np.zeros(self.states, bool)
        for _ in range(self.states):
            drifting = ~(self._moved_by[~drifting, : self.states].any(axis=0) | with_setpoint)
        return drifting | self.unmoved

    @cached_property
    def relevant(self) -> np.ndarray:
        """Which quantities make a difference to the loop at its equilibrium."""
        used = np.array(self.graph.used(1)) | self._setpoints.used(0)
        used[: self.states] |= self.unmoved
        return used | [*(name.endswith((".delay", ".sensor_delay")) for name in self.problem.quantities), True]


equations = lru_cache(maxsize=32)(Equations)
