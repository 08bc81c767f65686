"""State feedback on a Kalman filter: the form of an LQG controller."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import Family, FixedForm, Survey, as_saved, without_limits
from evocontrol.controllers.genes import Gene, free_gene
from evocontrol.controllers.text import signed_sum
from evocontrol.errors import InputError
from evocontrol.model.interface import Interface
from evocontrol.trace.named import Named

Vector = tuple[float, ...]
Matrix = tuple[Vector, ...]


class Model(msgspec.Struct, frozen=True):
    """x[k+1] = a x[k] + b u[k] and y[k] = c x[k], in deviations from an operating point. Delays are states."""

    states: tuple[str, ...]
    a: Matrix
    b: Matrix
    c: Matrix
    inputs: Vector  # at the operating point, as are the next two
    readings: Vector
    setpoints: Vector
    first: Matrix  # (readings, held inputs) -> the first estimate
    fade: float  # how much of a hand-over's offset is left after a step
    sizes: Vector = ()  # of the genes, as designed


@dataclass(frozen=True)
class Observer(Family):
    """input = N setpoints − K (the estimated state). The genes are K, N and the filter's L.

    It holds a linear model of the plant, which it takes from the LQG baseline: evolve it with `start="lqg"`.
    """

    name = "observer"
    has_linear_form = True
    model: Model | None = None

    def __repr__(self) -> str:
        return "Observer()"

    @classmethod
    def like(cls, controller: Controller) -> Observer:
        try:
            return cls(msgspec.convert(controller.design.structure, Model))
        except msgspec.ValidationError as error:
            raise InputError(
                f"This {controller.design.family} controller holds no observer's model: {error}."
            ) from None

    def bind(self, interface: Interface, survey: Survey | None = None) -> ObserverForm:
        if self.model is None:
            raise InputError("Observer takes its model from the LQG baseline. Give start='lqg', and no family.")
        return ObserverForm(self, interface, self.model)


def _times(matrix: Any, vector: Any) -> list[Any]:
    return [sum((weight * value for weight, value in zip(row, vector, strict=True)), 0.0) for row in matrix]


class ObserverForm(FixedForm):
    def __init__(self, family: Family, interface: Interface, model: Model) -> None:
        super().__init__(family, interface)
        self.model, states, inputs = model, model.states, interface.input_names
        n, m, p = len(states), len(inputs), len(interface.readings)
        shapes = [(model.a, n, n), (model.b, n, m), (model.c, p, n), (model.first, n, p + m)]
        self._targets = [f"{name}_setpoint" for name in interface.setpoints]
        if not (
            all(len(rows) == high and all(len(row) == wide for row in rows) for rows, high, wide in shapes)
            and (len(model.inputs), len(model.readings), len(model.setpoints)) == (m, p, len(self._targets))
            and {*interface.readings, *self._targets} <= set(interface.features)
        ):
            raise InputError("The observer's model does not fit this problem's sensors, setpoints and inputs.")
        axes = {"K": (inputs, states), "N": (inputs, interface.setpoints), "L": (states, interface.readings)}
        self._names = {
            key: [[f"{key}[{row}, {column}]" for column in columns] for row in rows]
            for key, (rows, columns) in axes.items()
        }
        self.gene_names = tuple(name for rows in self._names.values() for row in rows for name in row)
        self.memory_names = (
            *(f"{name}.estimate" for name in states),
            *(f"{name}.offset" for name in inputs),
            *(f"{entry.name}.position" for entry in interface.inputs if entry.rate),
        )

    @cached_property
    def unlimited(self) -> ObserverForm:
        """The same law with no actuator limits, which makes it linear."""
        return ObserverForm(self.family, without_limits(self.interface), self.model)

    def space(self, survey: Survey) -> list[Gene]:
        sizes = dict(zip(self.gene_names, self.model.sizes, strict=False))
        return [free_gene(name, abs(sizes.get(name, 1.0)) or 1e-12) for name in self.gene_names]

    def _gains(self, key: str, genes: Any) -> list[list[Any]]:
        return [[genes[name] for name in row] for row in self._names[key]]

    def _deviations(self, f: Named) -> list[Any]:
        return [f[name] - usual for name, usual in zip(self.interface.readings, self.model.readings, strict=True)]

    def _corrected(self, f: Named, g: Named, expected: list[Any]) -> list[Any]:
        surprise = [y - guess for y, guess in zip(self._deviations(f), _times(self.model.c, expected), strict=True)]
        return [x + change for x, change in zip(expected, _times(self._gains("L", g), surprise), strict=True)]

    def _commands(self, f: Named, g: Named, estimate: list[Any]) -> list[Any]:
        targets = [f[name] - usual for name, usual in zip(self._targets, self.model.setpoints, strict=True)]
        parts = self.model.inputs, _times(self._gains("N", g), targets), _times(self._gains("K", g), estimate)
        return [usual + forward - back for usual, forward, back in zip(*parts, strict=True)]

    def step(self, f: Named, g: Named, m: Named) -> tuple[list[Any], list[Any]]:
        model, inputs = self.model, self.interface.inputs
        estimate = self._corrected(f, g, list(m)[: len(model.states)])
        offsets = [m[f"{entry.name}.offset"] for entry in inputs]
        commands = [u + offset for u, offset in zip(self._commands(f, g, estimate), offsets, strict=True)]
        # The filter is told what the actuators really do, so nothing winds up.
        sent, positions = [], []
        for entry, command, usual in zip(inputs, commands, model.inputs, strict=True):
            position = entry.limited(command)
            if entry.rate:
                before, reach = m[f"{entry.name}.position"], entry.rate * self.interface.dt
                positions.append(position := np.clip(position, before - reach, before + reach))
            sent.append(position - usual)
        expected = _times(np.hstack([model.a, model.b]).tolist(), [*estimate, *sent])
        return commands, [*expected, *(model.fade * offset for offset in offsets), *positions]

    def start(self, f: Named, g: Named, held: Named, handover: Any) -> list[Any]:
        moved = [value - usual for value, usual in zip(held, self.model.inputs, strict=True)]
        expected = _times(self.model.first, [*self._deviations(f), *moved])
        commands = self._commands(f, g, self._corrected(f, g, expected))
        offsets = [handover * (value - command) for value, command in zip(held, commands, strict=True)]
        return [*expected, *offsets, *(held[entry.name] for entry in self.interface.inputs if entry.rate)]

    def describe(self, genes: Mapping[str, float]) -> str:
        model, interface, lines = self.model, self.interface, []
        gains = zip(interface.input_names, model.inputs, self._gains("N", genes), self._gains("K", genes), strict=True)
        for name, usual, forward, back in gains:
            terms = [(usual, ""), *zip(forward, self._targets, strict=True)]
            terms += [(-gain, state) for gain, state in zip(back, model.states, strict=True)]
            lines.append(f"{name} = {signed_sum([term for term in terms if term[0]])}")
        return "\n".join([*lines, "on a Kalman filter's estimates, in deviations from the operating point"])

    def structure(self, genes: Mapping[str, float]) -> dict[str, Any]:
        return dict(as_saved(replace(self.model, sizes=self.model.sizes or tuple(genes.values()))))
