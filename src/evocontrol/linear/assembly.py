"""From laws and scenarios to linear loops, with each distinct plant and law worked out once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import compress

import numpy as np

from evocontrol.linear.faults import LoopFault
from evocontrol.linear.law import Laws, as_transfer, linear_slopes, pruned
from evocontrol.linear.nyquist.kernel import LANES
from evocontrol.linear.operating import at_steps
from evocontrol.linear.periodic import Periodic, changes, holds, slower
from evocontrol.linear.plant import LinearPlant
from evocontrol.linear.reach import is_numb, strain
from evocontrol.linear.settling import Settled
from evocontrol.linear.target import Target
from evocontrol.linear.task_signals import task_signals
from evocontrol.linear.transfer import Loops
from evocontrol.model.scenarios import Scenarios

_MOST_NUMBERS = 2**19  # in the matrices of the plants and laws that are worked on at once
_MOST_LARGE_NUMBERS = 2**22  # the same, for large plants
_MOST_PERIODIC_NUMBERS = 2**23  # and for periodic loops, which seldom need all that is reckoned with
_LEAST_BATCH = 256


class Plants:
    """Rows of quantities, each a plant that is linearised when that is first needed."""

    def __init__(self, target: Target, quantities: np.ndarray) -> None:
        self.target, self.quantities = target, quantities

    def __len__(self) -> int:
        return len(self.quantities)

    @cached_property
    def linear(self) -> LinearPlant:
        return _linearised(self.target, (self.quantities * self.target.plant.relevant).tobytes(), len(self))

    @cached_property
    def strain(self) -> np.ndarray:
        return strain(self.target, self.linear, self.quantities)

    def take(self, rows: np.ndarray) -> Plants:
        """`rows` are in rising order."""
        if len(rows) == len(self):
            return self
        taken = Plants(self.target, self.quantities[rows])
        if "linear" in vars(self):
            taken.linear = self.linear.take(rows)
        return taken


@lru_cache(maxsize=4)
def _linearised(target: Target, table: bytes, count: int) -> LinearPlant:
    quantities = np.frombuffer(table).reshape(count, -1)
    points, found = target.equilibria(quantities)
    return LinearPlant.at(target.plant, points, quantities, found)


@lru_cache(maxsize=8)
def distinct(target: Target, scenarios: Scenarios, steps: tuple[int, ...]) -> tuple[Plants, np.ndarray]:
    """The plants that differ in what matters here, and as scenarios × steps the row of each among them."""
    quantities = at_steps(target.plant.problem, scenarios, steps)
    relevant = set(compress(target.plant.problem.quantities, target.plant.relevant))
    drawn = (scenarios.column(name) for name in scenarios.names if name in relevant)
    if any(np.diff(np.sort(values)).all() for values in drawn):  # as is usual, and far quicker to see
        return Plants(target, quantities), np.arange(len(quantities)).reshape(len(steps), -1).T
    keys = np.ascontiguousarray(quantities[:, target.plant.relevant])
    _, first, rows = np.unique(keys.view(f"V{keys.shape[1] * keys.itemsize}"), return_index=True, return_inverse=True)
    return Plants(target, quantities[first]), rows.reshape(len(steps), -1).T


@dataclass(frozen=True, eq=False)
class Assembled:
    """Loops of one kind. Loop number n is law `laws[n]` on row `rows[n]` of the quantities."""

    target: Target
    laws: np.ndarray
    rows: np.ndarray
    plant: LinearPlant  # at the rate of the commands; for each loop if the laws decide the equilibrium
    quantities: np.ndarray  # for each plant
    plant_of: np.ndarray
    slopes: np.ndarray  # laws × steps of their period × matrices; for each loop, unless they are the same on all rows
    law_of: np.ndarray
    used: np.ndarray  # the plant's readings that the slopes take
    fault: np.ndarray  # of each loop's law, as far as it is known without the loop
    strain: np.ndarray

    @cached_property
    def loops(self) -> Loops | Periodic:
        return self._closing(self.plant, self.used)

    def _closing(self, plant: LinearPlant, outputs: np.ndarray) -> Loops | Periodic:
        """The loops on plants whose first `outputs` are the readings. Each input is counted in its own unit."""
        units, steps = self.target.plant.input_units, max(self.target.plant.problem.steps // self.plant.every, 1)
        slopes = self.slopes / np.concatenate([units, np.ones(self.slopes.shape[2] - len(units))])[:, None]
        plants = plant.transfer(outputs, self.target.plant.problem.steps).in_units(units)
        if slopes.shape[1] > 1:
            return Periodic.of(plants.take(self.plant_of), slopes[self.law_of], steps)
        return Loops(plants, as_transfer(slopes[:, 0], len(units)), self.plant_of, self.law_of, steps)

    def with_task(self) -> tuple[np.ndarray, Loops | Periodic]:
        """The task's signals on each plant, and the loops with those as further outputs of their plants."""
        plant = self.plant
        signals = task_signals(self.target, np.hstack([plant.state, plant.inputs]), self.quantities)
        outputs = np.concatenate([self.used, plant.c.shape[1] + np.arange(signals.shape[1])])
        return signals, self._closing(plant.with_signals(signals), outputs)

    def take(self, loops: np.ndarray) -> Assembled:
        (plants, plant_of), (laws, law_of) = (
            np.unique(each[loops], return_inverse=True) for each in (self.plant_of, self.law_of)
        )
        each_loop = {name: getattr(self, name)[loops] for name in ("laws", "rows", "fault", "strain")}
        plant, quantities, slopes = self.plant.take(plants), self.quantities[plants], self.slopes[laws]
        return replace(
            self, plant=plant, quantities=quantities, plant_of=plant_of, slopes=slopes, law_of=law_of, **each_loop
        )


def assemble(plants: Plants, laws: Laws) -> Iterator[Assembled]:
    """Each law on each plant, in no particular order."""
    target = plants.target
    size = len(target.point) + len(target.plant.problem.interface.readings) + laws.batch.block.memory_size
    # Each batch costs a pass through the plant's equations, so even large plants come many at a time.
    most = max(LANES, _MOST_NUMBERS // size**2, min(_LEAST_BATCH, _MOST_LARGE_NUMBERS // size**2))
    for rows in _split(np.arange(len(plants)), most):
        some = plants.take(rows)
        for chosen in _split(np.arange(len(laws)), max(1, most // len(some))):
            for part in _parts(some, laws.take(chosen)):
                yield replace(part, laws=chosen[part.laws], rows=rows[part.rows])


def _split(numbers: np.ndarray, most: int) -> list[np.ndarray]:
    return [numbers[first : first + most] for first in range(0, len(numbers), most)]


def _parts(plants: Plants, laws: Laws) -> Iterator[Assembled]:
    target, plant, quantities = plants.target, plants.linear, plants.quantities
    law_of, rows = np.divmod(np.arange(len(laws) * len(plants)), len(plants))
    readings, every_loop = np.arange(plant.c.shape[1]), np.arange(len(rows))

    def whole(plant_of: np.ndarray, slopes: np.ndarray, slopes_of: np.ndarray, fault: np.ndarray) -> Assembled:
        fault = np.maximum(fault, LoopFault.FLAT * is_numb(target, plant)[plant_of])
        given = plant, quantities, plant_of, slopes[:, None], slopes_of, readings, fault, plants.strain[rows]
        return Assembled(target, law_of, rows, *given)

    if laws.slopes is not None and not target.floats:
        slopes, is_flat = linear_slopes(laws, plant.readings, plant.setpoints)
        slopes_of = every_loop if slopes.shape[1] > 1 else law_of
        yield _pruned(
            whole(rows, slopes.reshape(-1, *slopes.shape[2:]), slopes_of, LoopFault.FLAT * is_flat.ravel()[slopes_of])
        )
        return
    rest = Settled(laws, target, plant, quantities)
    if target.floats:
        quantities = quantities[rows]
        plant = LinearPlant.at(target.plant, rest.points, quantities, plant.found[rows])
    every = whole(every_loop if target.floats else rows, rest.slopes, every_loop, rest.fault)
    if (rest.period == 1).all():
        yield _pruned(every)
        return
    lines = np.ceil(np.hstack([plant.input_delays, plant.sensor_delays]).max(axis=0) / plant.dt + 1).sum()
    size = plant.a.shape[1] + rest.law.memory_size + lines
    for period in np.unique(rest.period):
        most = _MOST_PERIODIC_NUMBERS // (period * size**2 + (size + period * plant.b.shape[2]) ** 2)
        for loops in _split(np.flatnonzero(rest.period == period), max(int(most), LANES)):
            yield from _at_own_rates(
                replace(every.take(loops), slopes=rest.slopes_by_step(loops)), rest.law.reading_sizes
            )


def _at_own_rates(part: Assembled, reading_sizes: np.ndarray) -> Iterator[Assembled]:
    """The loops by how long they hold their commands, each at the rate at which the commands change."""
    part, inputs = _finite(part), part.plant.b.shape[2]
    patterns, pattern_of = np.unique(
        holds(changes(part.slopes, reading_sizes).max(axis=2)), axis=0, return_inverse=True
    )
    for number, (every, first) in enumerate(patterns.tolist()):
        some = part.take(np.flatnonzero(pattern_of == number))
        slopes, used = pruned(slower(some.slopes, inputs, every, first), every * len(reading_sizes), inputs)
        lags, sensors = np.divmod(used, len(reading_sizes))
        yield replace(some, plant=some.plant.slower(every, sensors, lags), slopes=slopes, used=np.arange(len(used)))


def _finite(part: Assembled) -> Assembled:
    """A law whose slopes are not finite counts as unstable."""
    broken = ~(np.abs(part.slopes) < 1e100).all(axis=(1, 2, 3))
    fault = np.maximum(part.fault, LoopFault.UNSTABLE * broken[part.law_of])
    return replace(part, slopes=np.where(broken[:, None, None, None], 0, part.slopes), fault=fault)


def _pruned(part: Assembled) -> Assembled:
    part = _finite(part)
    slopes, used = pruned(part.slopes, len(part.used), part.plant.b.shape[2])
    return replace(part, slopes=slopes, used=used)
