"""State feedback on a Kalman filter: the form of an LQG controller."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from evocontrol.controllers.family import Family, Survey
from evocontrol.controllers.regulators.base import (
    Designed,
    Matrix,
    Plan,
    Regulator,
    RegulatorStep,
    ScheduledValues,
    times,
    wrapped,
)
from evocontrol.model.interface import Interface


class ObserverPlan(Plan, frozen=True, kw_only=True):
    """Its signals estimate the x of x[k+1] = a x[k] + b u[k] and y[k] = c x[k]. Loads and delays are states."""

    a: tuple[Matrix, ...]  # for each node, as are the others
    b: tuple[Matrix, ...]
    c: tuple[Matrix, ...]
    first: tuple[Matrix, ...]  # (readings, held inputs) -> the first estimate
    shifts: Matrix = ()  # how far the operating point's state is from the middle node's


class Observer(Designed):
    """Gains on a Kalman filter's estimates of the states and the loads. The filter's gains L are genes too."""

    name = "observer"
    has_linear_form = True
    plan_type = ObserverPlan

    @staticmethod
    def upgraded(structure: dict[str, Any]) -> dict[str, Any]:
        if "states" not in structure:
            return structure
        # Version 0.2 saved one node's values with no list around them.
        nodes = {key: [structure[key]] for key in ("a", "b", "c", "first", "inputs", "readings", "setpoints")}
        return structure | nodes | {"signals": structure["states"]}

    def bind(self, interface: Interface, survey: Survey | None = None) -> ObserverForm:
        return ObserverForm(self, interface, self.known_plan)


class ObserverForm(Regulator):
    plan: ObserverPlan

    def __init__(self, family: Family, interface: Interface, plan: ObserverPlan) -> None:
        super().__init__(family, interface, plan, [f"{name}.estimate" for name in plan.signals])
        nodes, n, m, p = len(plan.inputs), len(plan.signals), len(interface.inputs), len(interface.readings)
        for table, *shape in ((plan.a, n, n), (plan.b, n, m), (plan.c, p, n), (plan.first, n, p + m)):
            self.check_shape(table, nodes, *shape)
        self.check_shape(plan.shifts, nodes * bool(plan.shifts), n)

    def axes(self) -> dict[str, tuple[Sequence[str], Sequence[str]]]:
        return super().axes() | {"L": (self.plan.signals, self.interface.readings)}

    def _shifted(self, now: ScheduledValues, state: Sequence[Any], sign: int) -> list[Any]:
        shifts = now.at(self.plan.shifts) if self.plan.shifts else [0.0] * len(state)
        return [x + sign * shift for x, shift in zip(state, shifts, strict=True)]

    def signals(self, now: ScheduledValues, memory: Sequence[Any]) -> list[Any]:
        expected = self._shifted(now, memory, -1)
        guesses = zip(now.readings, times(now.at(self.plan.c), expected), now.periods, strict=True)
        innovation = [wrapped(y - guess, period) for y, guess, period in guesses]
        return [x + change for x, change in zip(expected, times(now.matrix("L"), innovation), strict=True)]

    def _moved(self, now: ScheduledValues, inputs: Sequence[Any]) -> list[Any]:
        return [value - usual for value, usual in zip(inputs, now.at(self.plan.inputs), strict=True)]

    def first_memory(self, now: ScheduledValues, held: Sequence[Any]) -> list[Any]:
        return self._shifted(now, times(now.at(self.plan.first), [*now.readings, *self._moved(now, held)]), 1)

    def next_memory(self, now: ScheduledValues, memory: Sequence[Any], action: RegulatorStep) -> list[Any]:
        """The filter is told what the actuators really do, so nothing winds up."""
        both = [[*moves, *pushes] for moves, pushes in zip(now.at(self.plan.a), now.at(self.plan.b), strict=True)]
        return self._shifted(now, times(both, [*action.signals, *self._moved(now, action.sent)]), 1)

    def about_signals(self, genes: Mapping[str, float]) -> str:
        return "on a Kalman filter's estimates, in deviations from the operating point"
