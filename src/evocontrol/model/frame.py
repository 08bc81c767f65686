"""The named values that a user's functions see, made from the flat arguments of a problem's graphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from evocontrol.errors import InputError
from evocontrol.model.delayed import Delayed
from evocontrol.model.distributions import Distribution, Quantity
from evocontrol.model.joint import draw_all
from evocontrol.model.schedules import Moment, Schedule
from evocontrol.model.traced import DelayedCopy, input_delay, sensor_delay
from evocontrol.trace.graph import Graph
from evocontrol.trace.named import Named
from evocontrol.trace.tracer import trace

if TYPE_CHECKING:
    from evocontrol.model.problem import Problem

NOISE_SEED = "noise_seed"
_CHECKED_POINTS = 3  # at which a graph is compared with the user's function


class Frame:
    """Lays out a problem's quantities. Params named in `built_in` reach the user's code as plain numbers."""

    def __init__(self, problem: Problem, built_in: Sequence[str] = ()) -> None:
        self.problem, self.plant = problem, problem.plant
        self.quantities: dict[str, Quantity] = {}
        sources = {name: copy.source for name, copy in self.plant.params.items() if isinstance(copy, Delayed)}
        self.params: dict[str, Any] = {
            name: value
            for name, value in self.plant.params.items()
            if isinstance(value, Real | Distribution | Schedule) and not (isinstance(value, bool) or name in built_in)
        }
        self.copies = tuple(self._copy(name, source) for name, source in sources.items())
        self._timed = {**self.params}
        for name, value in problem.setpoints.items():
            if isinstance(value, Delayed):
                raise InputError(f"Setpoint {name!r} cannot be a Delayed copy. Only a plant's params can.")
            self._timed[self._unused(f"{name}_setpoint", self._timed)] = value
        delays = {input_delay(name): device.delay for name, device in self.plant.inputs.items()}
        delays |= {sensor_delay(name): device.delay for name, device in self.plant.sensors.items()}
        for name, value in (*self.plant.states.items(), *self._timed.items(), *delays.items()):
            for suffix, part in (value.quantities() if isinstance(value, Schedule) else {"": value}).items():
                self.quantities[self._unused(name + suffix, self.quantities)] = part
        self.redrawn = {
            name: period
            for name, value in self._timed.items()
            if isinstance(value, Schedule) and (period := value.redraw_period(problem.dt))
        }
        self.draw = trace(self._draw, len(self.quantities))
        self.situation = (2, len(self.quantities), len(self.redrawn))
        self.schedule = trace(self._schedule, *self.situation)

    @staticmethod
    def _unused(name: str, taken: dict[str, Any]) -> str:
        if name in taken or name == NOISE_SEED:
            raise InputError(f"The name {name!r} is needed for something else in this problem. Rename it.")
        return name

    def _copy(self, name: str, source: str) -> DelayedCopy:
        if source in self.plant.inputs:
            return DelayedCopy(name, "input", list(self.plant.inputs).index(source))
        if source in self.plant.states:
            return DelayedCopy(name, "state", list(self.plant.states).index(source))
        if source not in self.params:
            raise InputError(f"{name!r} delays {source!r}, which the plant's code needs as a plain number.")
        return DelayedCopy(name, "param", list(self.params).index(source))

    def _draw(self, shares: Sequence[Any]) -> list[Any]:
        return draw_all(list(self.quantities.values()), shares)

    def _schedule(self, clock: Sequence[Any], quantities: Sequence[Any], draws: Sequence[Any]) -> list[Any]:
        def now(name: str) -> Moment:
            return Moment(clock[0], clock[1], self.problem.dt, name in self.params and not self.plant.discrete)

        known = dict(zip(self.quantities, quantities, strict=True))
        shares = dict(zip(self.redrawn, draws, strict=True))
        return [
            value.value(now(name), {suffix: known[name + suffix] for suffix in value.quantities()}, shares.get(name))
            if isinstance(value, Schedule)
            else known[name]
            for name, value in self._timed.items()
        ]

    def view(self, *arguments: Sequence[Any]) -> tuple[Any, Named, Named, Named, Named]:
        """(situation, state, inputs) as t, x, u, p and r."""
        clock, quantities, draws, state, inputs = arguments
        scheduled = self.schedule(clock, quantities, draws)
        params = {**self.plant.params, **dict(zip(self.params, scheduled, strict=False))}
        known, sources = list(self.quantities), {"input": inputs, "state": state, "param": scheduled}
        for copy in self.copies:
            params[copy.name] += quantities[known.index(copy.present)] * sources[copy.kind][copy.source]
        return (
            clock[1],
            Named("state", list(self.plant.states), list(state)),
            Named("input", list(self.plant.inputs), list(inputs)),
            Named("param", list(params), list(params.values())),
            Named("setpoint", list(self.problem.setpoints), scheduled[len(self.params) :]),
        )

    def trace(self, function: Callable[..., Sequence[Any]], *more: int) -> Graph:
        """Trace a function of (situation, state, inputs, ...), and check it on plain numbers near the start."""
        rng = np.random.default_rng(0)
        states, points = len(self.plant.states), []
        for _ in range(_CHECKED_POINTS):
            quantities = [float(value) for value in self.draw(rng.uniform(0.05, 0.95, len(self.quantities)))]
            step = float(rng.integers(self.problem.steps))
            state = [value * rng.uniform(0.9, 1.1) + rng.normal(0, 0.3) for value in quantities[:states]]
            inputs = [float(np.clip(rng.normal(), *device.bounds)) for device in self.plant.inputs.values()]
            draws, *rest = (rng.uniform(0.05, 0.95, size).tolist() for size in (len(self.redrawn), *more))
            points.append(([step, step * self.problem.dt], quantities, draws, state, inputs, *rest))
        return trace(function, *self.situation, states, len(self.plant.inputs), *more, check=points)
