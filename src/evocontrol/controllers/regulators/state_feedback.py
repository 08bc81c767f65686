"""Gains on the readings themselves, on rates for what is not measured, and on integrals of the errors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evocontrol.controllers.family import Family, Survey
from evocontrol.controllers.regulators.base import Designed, Plan, Regulator, RegulatorStep, ScheduledValues, wrapped
from evocontrol.model.interface import Interface


class FeedbackPlan(Plan, frozen=True, kw_only=True):
    """Its signals are the readings, then the rates, then the integrals."""

    rates: tuple[str, ...] = ()  # the readings that have one
    integrals: tuple[str, ...] = ()  # the readings whose error has one


class StateFeedback(Designed):
    """Gains on the readings, with the rates, integrals, feed-forward, schedule and limits that the plant calls for."""

    name = "state-feedback"
    has_linear_form = True
    plan_type = FeedbackPlan

    def bind(self, interface: Interface, survey: Survey | None = None) -> FeedbackForm:
        return FeedbackForm(self, interface, self.known_plan)


class FeedbackForm(Regulator):
    plan: FeedbackPlan

    def __init__(self, family: Family, interface: Interface, plan: FeedbackPlan) -> None:
        memory = [*(f"{name}.lagged" for name in plan.rates), *(f"{name}.integral" for name in plan.integrals)]
        super().__init__(family, interface, plan, memory)
        self.check_shape(plan.signals, len(interface.readings) + len(memory))
        self.check_shape(
            [*{*plan.rates, *plan.integrals} - {*interface.readings}, *{*plan.integrals} - {*interface.setpoints}], 0
        )
        self._rated = [interface.readings.index(name) for name in plan.rates]

    def constants(self) -> Sequence[str]:
        return [*(f"{name}.filter" for name in self.plan.rates), *(f"{name}.band" for name in self.plan.integrals)]

    def signals(self, now: ScheduledValues, memory: Sequence[Any]) -> list[Any]:
        usual, rates = now.at(self.plan.readings), []
        for name, n, lagged in zip(self.plan.rates, self._rated, memory, strict=False):
            moved = wrapped(now.readings[n] + (usual[n] - self._middle[n]) - lagged, now.periods[n])
            rates.append(moved / (now.genes[f"{name}.filter"] + self.interface.dt))
        return [*now.readings, *rates, *memory[len(rates) :]]

    @property
    def _middle(self) -> Sequence[float]:
        return self.plan.readings[len(self.plan.readings) // 2]

    def first_memory(self, now: ScheduledValues, held: Sequence[Any]) -> list[Any]:
        usual = now.at(self.plan.readings)
        return [now.readings[n] + (usual[n] - self._middle[n]) for n in self._rated] + [0.0] * len(self.plan.integrals)

    def _integral_gains(self, now: ScheduledValues) -> list[Any]:
        """For each integral, its gain in K on each input."""
        columns = list(zip(*now.matrix("K"), strict=True))
        return columns[len(columns) - len(self.plan.integrals) :]

    def next_memory(self, now: ScheduledValues, memory: Sequence[Any], action: RegulatorStep) -> list[Any]:
        interface, plan, dt = self.interface, self.plan, self.interface.dt
        rates = action.signals[len(interface.readings) :]
        after = [
            wrapped(lagged + dt * rate, now.periods[n])
            for n, lagged, rate in zip(self._rated, memory, rates, strict=False)
        ]
        for name, total, gains in zip(plan.integrals, memory[len(after) :], self._integral_gains(now), strict=True):
            error = now.readings[interface.readings.index(name)] - action.aims[interface.setpoints.index(name)]
            if not self.is_linear:
                band = now.genes[f"{name}.band"]
                excesses = zip(action.commands, action.sent, gains, strict=True)
                winds_up = sum((command - sent) * gain for command, sent, gain in excesses) * error < 0
                error = np.where(winds_up, 0.0, np.clip(error, -band, band))
            after.append(total + dt * error)
        return after

    def absorbed(self, now: ScheduledValues, memory: list[Any], offsets: list[Any]) -> tuple[list[Any], list[Any]]:
        for number, gains in enumerate(self._integral_gains(now), start=len(self.plan.rates)):
            share = sum(k * offset for k, offset in zip(gains, offsets, strict=True)) / (
                sum(k * k for k in gains) + 1e-30
            )
            memory[number] = -share
            offsets = [offset - k * share for k, offset in zip(gains, offsets, strict=True)]
        return memory, offsets

    def about_signals(self, genes: Mapping[str, float]) -> str:
        notes = [f"rate({name}) is filtered over {genes[f'{name}.filter']:.3g} s" for name in self.plan.rates]
        notes += [f"integral({name}) takes errors up to {genes[f'{name}.band']:.3g}" for name in self.plan.integrals]
        return "; ".join(["in deviations from the operating point", *notes])
