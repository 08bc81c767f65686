"""The plant at rest in a spread of scenarios and moments, and the signal that its dynamics change with."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from evocontrol.controllers.regulators.base import GainSchedule
from evocontrol.linear.equations import dependence
from evocontrol.linear.operating import at_steps, can_hold
from evocontrol.linear.plant import LinearPlant
from evocontrol.linear.target import Target
from evocontrol.linear.task_signals import task_signals
from evocontrol.model import scenarios as sets

_SCENARIOS = 96  # whose operating points are compared
_MOMENTS = 5  # steps of each, if anything is scheduled
_WORTH_SCHEDULING = 0.3  # the share of its size by which a signal must change an entry of the plant's Jacobian
_BESIDE_MIDDLE = 0.15  # the least share of a signal's values on each side of a schedule's middle node
_EXPLAINED = 0.5  # the share of that entry's variance that the signal must explain


def _schedule_over(name: str, values: np.ndarray) -> GainSchedule:
    """Gains mostly follow a power of a speed or a flow, so the scale is logarithmic, unless the range begins near 0."""
    low, high = float(values.min()), float(values.max())
    is_logarithmic = low * high > 0 and np.mean(values**2 < low * high) >= _BESIDE_MIDDLE
    return GainSchedule(name, low, high, bool(is_logarithmic))


@dataclass(frozen=True, eq=False)
class OperatingRange:
    """The range of conditions that a plant runs in.

    A *row* is the problem's quantities and then a step, as `Equations` takes them.
    """

    target: Target
    is_plain: bool = False  # as a textbook would take it: at one operating point, before any step in a param

    @cached_property
    def nominal(self) -> np.ndarray:
        """The row of the middle of each distribution and of the cases, at the last step."""
        problem = self.target.plant.problem
        values = sets.nominal(problem)
        for name in {name for case in problem.cases for name in case} & set(values):
            values[name] = float(np.quantile([c.get(name, values[name]) for c in problem.cases], 0.5, method="lower"))
        values |= {name: 0.0 for name in problem.params if self.is_plain and f"{name}.at" in values}
        return np.array([*values.values(), problem.steps - 1])

    @cached_property
    def rows(self) -> np.ndarray:
        problem = self.target.plant.problem
        scenarios = sets.seeded(problem, _SCENARIOS)
        steps = np.linspace(problem.steps - 1, 0, _MOMENTS if any(problem.schedule.used(0)) else 1).round()
        return at_steps(problem, scenarios, steps.tolist())

    def at(self, rows: np.ndarray) -> LinearPlant:
        points, found = self.target.equilibria(rows)
        return LinearPlant.at(self.target.plant, points, rows, found)

    @cached_property
    def _sample(self) -> tuple[np.ndarray, LinearPlant]:
        plants = self.at(self.rows)
        kept = can_hold(self.target, plants.inputs, plants.found)
        kept = np.flatnonzero(kept if kept.any() else plants.found)
        return self.rows[kept], plants.take(kept)

    @property
    def plants(self) -> LinearPlant:
        """The plant, linearised at each row where it has an equilibrium."""
        return self._sample[1]

    @cached_property
    def is_outside(self) -> np.ndarray:
        """For each reading, whether it tells of params alone, such as an airspeed or a demand."""
        plant = self.target.plant
        return np.asarray(~dependence(plant.graph)[plant.states :].any(axis=1))

    @cached_property
    def drifts(self) -> np.ndarray:
        """Which states run on at the target and are no part of the task, as a speed-controlled shaft's angle."""
        target, plant = self.target, self.target.plant
        if target.rest.drifts is None:
            return np.zeros(plant.states, bool)
        matters = task_signals(target, target.point[None], target.quantities[None])[0, :, : plant.states].any(axis=0)
        for _ in range(plant.states):
            matters |= plant.moved_by[matters, : plant.states].any(axis=0)
        return np.asarray(plant.may_drift & (~matters | plant.unmoved))

    @cached_property
    def known(self) -> dict[str, np.ndarray]:
        """What a controller knows of the plant's conditions, for each of `plants`."""
        interface, plants = self.target.plant.problem.interface, self.plants
        known = {name: plants.readings[:, n] for n, name in enumerate(interface.readings) if self.is_outside[n]}
        return known | {f"{name}_setpoint": plants.setpoints[:, n] for n, name in enumerate(interface.setpoints)}

    @cached_property
    def schedule(self) -> GainSchedule | None:
        """The known signal that explains most of how the plant's Jacobian varies, if that is much."""
        if self.is_plain or len((plants := self.plants).a) < 3:
            return None
        jacobians = np.hstack([part.reshape(len(part), -1) for part in (plants.a, plants.b, plants.c)])
        # An entry that changes sign is a small coupling that comes and goes with a load.
        jacobians = jacobians[:, (jacobians > 0).all(axis=0) | (jacobians < 0).all(axis=0)]
        jacobians = np.log(np.abs(jacobians))
        jacobians -= jacobians.mean(axis=0)
        best, most = None, 0.0
        for name, values in self.known.items():
            if np.ptp(values) <= 1e-9 * np.abs(values).max():
                continue
            schedule = _schedule_over(name, values)
            terms = np.vander(schedule.place(values), 3)
            fitted = terms @ np.linalg.lstsq(terms, jacobians)[0]
            counts = (np.ptp(fitted, axis=0) > _WORTH_SCHEDULING) & (
                fitted.var(axis=0) > _EXPLAINED * jacobians.var(axis=0)
            )
            if (explained := fitted.var(axis=0)[counts].sum()) > most:
                best, most = schedule, explained
        return best

    @cached_property
    def first_nodes(self) -> LinearPlant | None:
        """At the episode's first step, before any load has come. None if that would move them in the schedule."""
        rows = np.c_[self.nodes[:, :-1], np.zeros(len(self.nodes))]
        if self.moves_schedule(rows, self.nodes):
            return None
        plants = self.at(rows)
        return plants if plants.found.all() else None

    @cached_property
    def setpoint_steps(self) -> np.ndarray:
        """For each setpoint, the furthest that it gets from where its signal starts."""
        plant, rows = self.target.plant, self.rows
        held = np.tile([entry.start for entry in plant.problem.interface.inputs], (len(rows), 1))
        first = np.c_[rows[:, :-1], np.zeros(len(rows))]
        signals = plant.equilibrium_residual(np.hstack([rows[:, : plant.states], held]), first)[
            :, plant.states :
        ] + plant.setpoints(first)
        return np.asarray(np.abs(np.nan_to_num(signals - plant.setpoints(rows))).max(axis=0))

    @cached_property
    def start_offsets(self) -> np.ndarray:
        """For each of `plants`, how far each state starts from its rest."""
        rows, plants = self._sample
        return np.asarray(rows[:, : self.target.plant.states] - plants.state)

    def moves_schedule(self, before: np.ndarray, after: np.ndarray) -> bool:
        """Whether the signal that gains are scheduled on differs between these rows."""
        name = self.schedule and self.schedule.feature
        return bool(name and (self.signal(name, before) != self.signal(name, after)).any())

    def signal(self, name: str, rows: np.ndarray) -> np.ndarray:
        """One of the known signals, at these rows."""
        plant, interface = self.target.plant, self.target.plant.problem.interface
        if name in interface.readings:
            return plant.outputs(self.target.point, rows)[..., plant.states + interface.readings.index(name)]
        return plant.setpoints(rows)[..., interface.setpoints.index(name.removesuffix("_setpoint"))]

    @cached_property
    def nodes(self) -> np.ndarray:
        """The rows to design at: the nominal one, or one for each node of the schedule."""
        if (schedule := self.schedule) is None:
            return self.nominal[None]
        rows, values = self._sample[0], self.known[schedule.feature]
        # Only what the signal depends on is taken from the sample, and then moved until the signal is at the node.
        nudged = np.where(np.eye(rows.shape[1], dtype=bool), rows[values.argmax()], rows[values.argmin()])
        matters = self.signal(schedule.feature, nudged) != values.min()
        low, high = (np.where(matters, rows[end], self.nominal) for end in (values.argmin(), values.argmax()))
        if low[-1] != high[-1]:  # the signal changes with time, so there is no row between the two
            return np.array(
                [low, np.where(matters, rows[np.abs(values - schedule.nodes[1]).argmin()], self.nominal), high]
            )
        line = np.linspace(low, high, 257)
        return np.array([low, line[np.abs(self.signal(schedule.feature, line) - schedule.nodes[1]).argmin()], high])


operation = lru_cache(maxsize=16)(OperatingRange)
