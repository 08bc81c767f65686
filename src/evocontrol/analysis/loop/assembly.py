"""From laws and scenarios to linear loops, with each distinct plant and law worked out once."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from evocontrol.analysis.loop.curve.kernel import LANES
from evocontrol.analysis.loop.law import Laws, as_transfer, linear_slopes, settled
from evocontrol.analysis.loop.operating import at_steps
from evocontrol.analysis.loop.plant import LinearPlant
from evocontrol.analysis.loop.reach import strain
from evocontrol.analysis.loop.target import Target
from evocontrol.analysis.loop.task_signals import task_signals
from evocontrol.analysis.loop.transfer import Loops, Transfer
from evocontrol.model.scenarios import Scenarios

_MOST_NUMBERS = 2**19  # in the matrices of the plants and laws that are worked on at once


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


@lru_cache(maxsize=8)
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


class Assembled(NamedTuple):
    """The loops of some laws on some rows of quantities, law by law."""

    laws: slice
    rows: slice
    plants: Plants  # one for each row
    plant: LinearPlant  # for each row, or for each loop if the laws decide the equilibrium
    loops: Loops
    used: np.ndarray  # the readings that the loops keep
    broken: np.ndarray  # loops whose law has no finite slopes

    def task(self) -> tuple[np.ndarray, Transfer]:
        """The task's signals on each plant, and the loops' plants with those as further outputs."""
        plant, target, quantities = self.plant, self.plants.target, self.plants.quantities
        quantities = np.tile(quantities, (len(plant.found) // len(quantities), 1))
        signals = task_signals(target, np.hstack([plant.state, plant.inputs]), quantities)
        outputs = np.concatenate([self.used, plant.c.shape[1] + np.arange(signals.shape[1])])
        return signals, plant.with_signals(signals).sampled.with_outputs(outputs).in_units(target.plant.input_units)


def assemble(plants: Plants, laws: Laws) -> Iterator[Assembled]:
    target = plants.target
    size = len(target.point) + len(target.plant.problem.interface.readings) + laws.batch.block.memory_size
    most = max(LANES, _MOST_NUMBERS // size**2)
    for first_row in range(0, len(plants), most):
        rows = slice(first_row, first_row + most)
        some = plants.take(np.arange(len(plants))[rows])
        stride = max(1, most // len(some))
        for first in range(0, len(laws), stride):
            chosen = slice(first, first + stride)
            yield Assembled(chosen, rows, some, *_loops(some, laws.take(np.arange(len(laws))[chosen])))


def _loops(plants: Plants, laws: Laws) -> tuple[LinearPlant, Loops, np.ndarray, np.ndarray]:
    target, plant, quantities = plants.target, plants.linear, plants.quantities
    law_of, plant_of = np.divmod(np.arange(len(laws) * len(quantities)), len(quantities))
    if laws.slopes is not None and not target.floats:
        slopes = linear_slopes(laws, plant.readings, plant.setpoints)
    else:
        points, slopes = settled(laws, target, np.hstack([plant.state, plant.inputs]), quantities)
        if target.floats:
            plant = LinearPlant.at(
                target.plant, points.reshape(len(law_of), -1), quantities[plant_of], plant.found[plant_of]
            )
            plant_of = np.arange(len(law_of))
    if slopes.shape[1] > 1:
        law_of = np.arange(len(law_of))
    slopes = slopes.reshape(-1, *slopes.shape[2:])
    broken = ~(np.abs(slopes) < 1e100).all(axis=(1, 2))
    law, used = as_transfer(np.where(broken[:, None, None], 0, slopes), plant.readings.shape[1], plant.inputs.shape[1])
    loops = Loops(plant.sampled.with_outputs(used), law, plant_of, law_of, target.plant.problem.steps)
    loops = loops.in_units(target.plant.input_units)
    return plant, loops, used, broken[law_of]
