"""From laws and scenarios to linear loops, with each distinct plant and law worked out once."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import compress

import numpy as np

from evocontrol.linear.dead_time import added_states
from evocontrol.linear.faults import LoopFault
from evocontrol.linear.law import Laws, as_transfer, linear_jacobians, pruned
from evocontrol.linear.nyquist.kernel import LANES
from evocontrol.linear.operating import at_steps
from evocontrol.linear.periodic import Periodic, changes, holds, slower, with_sensor_holds
from evocontrol.linear.plant import LinearPlant
from evocontrol.linear.reach import has_zero_gain, strain
from evocontrol.linear.settling import Settled
from evocontrol.linear.target import Target
from evocontrol.linear.task_signals import task_signals
from evocontrol.linear.transfer import Loops, Tapped, Transfer
from evocontrol.model.scenarios import Scenarios

_MOST_NUMBERS = 2**19  # in the matrices of the plants and laws that are worked on at once
_MOST_LARGE_NUMBERS = 2**22  # the same, for large plants
_MOST_PERIODIC_NUMBERS = 2**23  # and for periodic loops, which seldom need all that is reckoned with
_LEAST_BATCH = 256  # loops that are assembled at once, if memory allows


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
    """The plants that differ in what matters to the loop, and each scenario's row among them at each step."""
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
    """Loops of one kind. Loop number n is law `laws[n]` on row `rows[n]` of the quantities.

    A law's Jacobians lead from the readings, what is injected at its `taps`, and its memory, to the commands, what is
    read at the taps, and its next memory.
    """

    target: Target
    laws: np.ndarray
    rows: np.ndarray
    plant: LinearPlant  # at the rate of the commands; for each loop if the laws decide the equilibrium
    quantities: np.ndarray  # for each plant
    plant_of: np.ndarray
    jacobians: np.ndarray  # laws × steps of their period × matrices; for each loop, unless the same on all rows
    law_of: np.ndarray
    used: np.ndarray  # the plant's readings that the Jacobians take
    fault: np.ndarray  # of each loop's law, as far as it is known without the loop
    strain: np.ndarray
    reading_sizes: np.ndarray  # of those that are used
    taps: tuple[str, ...] = ()

    @property
    def inputs(self) -> int:
        return self.plant.b.shape[2]

    def signal(self, name: str) -> int:
        """The place of a tap or an input among the commands and then the taps."""
        names = self.target.plant.problem.interface.input_names
        return self.inputs + self.taps.index(name) if name in self.taps else names.index(name)

    @cached_property
    def changing(self) -> np.ndarray:
        """Laws × steps × signals: whether a command or a tap may differ from what it was a step before."""
        return changes(self.jacobians, np.concatenate([self.reading_sizes, np.ones(len(self.taps))]))

    @cached_property
    def loops(self) -> Loops | Periodic:
        """Broken at the plant's inputs, and if they are periodic at the taps too."""
        if self.jacobians.shape[1] > 1:
            return self._closing(self.plant.transfer(self.used, self._steps))
        return self._closing(*self._exact_plants)

    @property
    def _steps(self) -> int:
        return self.target.plant.problem.steps

    @property
    def _exact_plants(self) -> tuple[Transfer, int]:
        """To the readings that are used, and the number of their lines."""
        if (lined := self.plant.lined) is None:
            return self.plant.transfer(self.used, self._steps), 0
        readings = self.plant.c.shape[1]
        return lined.with_outputs(np.r_[self.used, readings : lined.outputs]), lined.outputs - readings

    def _in_units(self, plants: Transfer, lines: int) -> tuple[Transfer, np.ndarray, int]:
        """The plants and the Jacobians with each input counted in its own unit, and the samples in an episode."""
        units = self.target.plant.input_units
        jacobians = self.jacobians / np.concatenate([units, np.ones(self.jacobians.shape[2] - len(units))])[:, None]
        return plants.in_units(np.r_[units, np.ones(lines)]), jacobians, max(self._steps // self.plant.every, 1)

    def _closing(self, plants: Transfer, lines: int = 0) -> Loops | Periodic:
        """The loops on plants whose first outputs are the readings."""
        plants, jacobians, steps = self._in_units(plants, lines)
        if jacobians.shape[1] > 1:
            return Periodic.of(plants.take(self.plant_of), jacobians.take(self.law_of, axis=0), steps, len(self.taps))
        laws = as_transfer(_with_taps(jacobians[:, 0], self.inputs, len(self.used), len(self.taps), []), self.inputs)
        return Loops(plants, laws, self.plant_of, self.law_of, steps, lines)

    def tapped(self, signals: list[int]) -> Tapped:
        """Loops of one rate, with taps at these signals alone."""
        plants, lines = self._exact_plants
        (plants, jacobians, steps), inputs, readings = self._in_units(plants, lines), self.inputs, len(self.used)
        # An input's tap adds to its command, and reads that.
        jacobians = np.insert(jacobians[:, 0], [readings] * inputs, np.eye(jacobians.shape[2], inputs), axis=2)
        jacobians = _with_taps(
            np.hstack([jacobians[:, :inputs], jacobians]), inputs, readings, inputs + len(self.taps), signals
        )
        return Tapped(plants, as_transfer(jacobians, inputs + len(signals)), self.plant_of, self.law_of, steps, lines)

    def with_task(self) -> tuple[np.ndarray, Loops | Periodic]:
        """The task's signals on each plant, and the loops with those signals as further outputs of their plants."""
        plant = self.plant
        signals = task_signals(self.target, np.hstack([plant.state, plant.inputs]), self.quantities)
        outputs = np.concatenate([self.used, plant.c.shape[1] + np.arange(signals.shape[1])])
        return signals, self._closing(plant.with_signals(signals).transfer(outputs, self._steps))

    def take(self, loops: np.ndarray) -> Assembled:
        (plants, plant_of), (laws, law_of) = (
            np.unique(each[loops], return_inverse=True) for each in (self.plant_of, self.law_of)
        )
        each_loop = {name: getattr(self, name)[loops] for name in ("laws", "rows", "fault", "strain")}
        plant, quantities, jacobians = self.plant.take(plants), self.quantities[plants], self.jacobians[laws]
        return replace(
            self, plant=plant, quantities=quantities, plant_of=plant_of, jacobians=jacobians, law_of=law_of, **each_loop
        )


def _with_taps(jacobians: np.ndarray, inputs: int, readings: int, taps: int, kept: list[int]) -> np.ndarray:
    """Jacobians with only some of their taps."""
    rows, columns = (
        np.r_[:first, first + np.array(kept, int), first + taps : size]
        for first, size in zip((inputs, readings), jacobians.shape[-2:], strict=True)
    )
    return jacobians if kept == list(range(taps)) else jacobians[..., rows[:, None], columns]


def assemble(plants: Plants, laws: Laws) -> Iterator[Assembled]:
    """Each law on each plant, in no particular order, at the slowest rate that its commands and taps allow."""
    return (part for whole in at_every_step(plants, laws) for part in simplified(whole, whole.taps))


def at_every_step(plants: Plants, laws: Laws) -> Iterator[Assembled]:
    """As `assemble`, but with all readings, memory and steps."""
    target = plants.target
    size = (
        len(target.point)
        + added_states(target.plant.problem)
        + len(target.plant.problem.interface.readings)
        + laws.batch.block.memory_size
    )
    # Each batch costs a pass through the plant's equations, so even large plants come many at a time.
    most = max(LANES, _MOST_NUMBERS // size**2, min(_LEAST_BATCH, _MOST_LARGE_NUMBERS // size**2))
    slow_sensors = target.plant.problem.slow_sensors
    if laws.rates or slow_sensors:
        period = math.lcm(*laws.rates, target.plant.problem.sensor_period)
        most = min(most, _most_periodic(plants.take(np.arange(1)).linear, laws, period))
    for rows in _split(np.arange(len(plants)), most):
        some = plants.take(rows)
        for chosen in _split(np.arange(len(laws)), max(1, most // len(some))):
            for part in _parts(some, laws.take(chosen)):
                jacobians = with_sensor_holds(part.jacobians, slow_sensors)
                yield _finite(replace(part, laws=chosen[part.laws], rows=rows[part.rows], jacobians=jacobians))


def _split(numbers: np.ndarray, most: int) -> list[np.ndarray]:
    return [numbers[first : first + most] for first in range(0, len(numbers), most)]


def _most_periodic(plant: LinearPlant, laws: Laws, period: int) -> int:
    """How many loops with this period are worked on at once."""
    delays = [plant.input_delays, plant.sensor_delays, *([plant.copies.delays] if plant.copies else [])]
    lines = np.ceil(np.hstack(delays).max(axis=0) / plant.dt + 1).sum()
    size = plant.a.shape[1] + laws.batch.block.memory_size + lines
    return max(int(_MOST_PERIODIC_NUMBERS // (period * size**2 + (size + period * plant.b.shape[2]) ** 2)), LANES)


def _parts(plants: Plants, laws: Laws) -> Iterator[Assembled]:
    target, plant, quantities = plants.target, plants.linear, plants.quantities
    law_of, rows = np.divmod(np.arange(len(laws) * len(plants)), len(plants))
    readings, every_loop = np.arange(plant.c.shape[1]), np.arange(len(rows))
    inputs, taps, sizes = plant.b.shape[2], len(laws.taps), np.ones(len(readings))
    strains = plants.strain[rows]
    if laws.block_limits:
        strains = np.maximum(strains, laws.block_limits.strain(target, plant, quantities).ravel())

    def with_taps_first(jacobians: np.ndarray) -> np.ndarray:
        """From Jacobians in which the taps are the last memory."""
        results, given = (size - 2 * taps for size in jacobians.shape[-2:])
        order = np.r_[:inputs, results + taps : results + 2 * taps, inputs:results]
        columns = np.r_[: len(readings), given : given + taps, len(readings) : given]
        return jacobians[..., order[:, None], columns] if taps else jacobians

    def whole(plant_of: np.ndarray, jacobians: np.ndarray, jacobian_of: np.ndarray, fault: np.ndarray) -> Assembled:
        fault = np.maximum(fault, LoopFault.FLAT * has_zero_gain(target, plant)[plant_of])
        given = plant, quantities, plant_of, with_taps_first(jacobians), jacobian_of, readings, fault, strains
        return Assembled(target, law_of, rows, *given, sizes, laws.taps)

    if not target.floats and (exact := linear_jacobians(target.plant.problem, laws, plant.readings, plant.setpoints)):
        jacobians, is_flat = exact
        jacobian_of = every_loop if jacobians.shape[1] > 1 else law_of
        yield whole(
            rows,
            jacobians.reshape(-1, *jacobians.shape[2:]),
            jacobian_of,
            LoopFault.FLAT * is_flat.ravel()[jacobian_of],
        )
        return
    rest = Settled(laws, target, plant, quantities)
    if target.floats:
        quantities = quantities[rows]
        plant = LinearPlant.at(target.plant, rest.points, quantities, plant.found[rows])
    sizes = rest.law.reading_sizes
    every = whole(every_loop if target.floats else rows, rest.jacobians[:, None], every_loop, rest.fault)
    if (rest.period == 1).all():
        yield every
        return
    for period in np.unique(rest.period):
        most = _most_periodic(plant, laws, math.lcm(period, target.plant.problem.sensor_period))
        for loops in _split(np.flatnonzero(rest.period == period), most):
            yield replace(every.take(loops), jacobians=with_taps_first(rest.jacobians_by_step(loops)))


def simplified(part: Assembled, taps: tuple[str, ...]) -> Iterator[Assembled]:
    """The loops with only these taps, less the readings and memory that neither taps nor commands depend on.

    They come in groups, by how many steps all those signals are held for, each group resampled to that slower rate.
    """
    kept = [part.taps.index(name) for name in taps]
    part = replace(
        part, jacobians=_with_taps(part.jacobians, part.inputs, len(part.used), len(part.taps), kept), taps=taps
    )
    if part.jacobians.shape[1] == 1:
        yield _pruned(part, part.jacobians, 1)
        return
    patterns, pattern_of = np.unique(holds(part.changing.max(axis=2)), axis=0, return_inverse=True)
    for number, (every, first) in enumerate(patterns.tolist()):
        some = part if len(patterns) == 1 else part.take(np.flatnonzero(pattern_of[part.law_of] == number))
        yield _pruned(
            some, slower(some.jacobians, part.inputs + len(taps), every, first) if every > 1 else some.jacobians, every
        )


def _pruned(part: Assembled, jacobians: np.ndarray, every: int) -> Assembled:
    """The `jacobians` take the readings and the injections of so many steps, from the latest back."""
    readings, taps = len(part.used), len(part.taps)
    # A tap acts only on its own steps, which the latest is one of.
    columns = np.arange(every * (readings + taps)).reshape(every, -1)
    order = np.r_[columns[:, :readings].ravel(), columns[0, readings:], columns.size : jacobians.shape[-1]]
    jacobians, used = pruned(jacobians[..., order] if every > 1 else jacobians, every * readings, part.inputs, taps)
    lags, sensors = np.divmod(used, readings)
    part = replace(part, jacobians=jacobians, used=sensors, reading_sizes=part.reading_sizes[sensors])
    return (
        part if every == 1 else replace(part, plant=part.plant.slower(every, sensors, lags), used=np.arange(len(used)))
    )


def _finite(part: Assembled) -> Assembled:
    """A law whose Jacobians are not finite counts as unstable."""
    broken = ~(np.abs(part.jacobians) < 1e100).all(axis=(1, 2, 3))
    if not broken.any():
        return part
    fault = np.maximum(part.fault, LoopFault.UNSTABLE * broken[part.law_of])
    return replace(part, jacobians=np.where(broken[:, None, None, None], 0, part.jacobians), fault=fault)
