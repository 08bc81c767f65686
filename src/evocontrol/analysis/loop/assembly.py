"""From laws and scenarios to linear loops, with each distinct plant and law worked out once."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from evocontrol.analysis.loop.law import Laws, as_transfer, linear_slopes, settled
from evocontrol.analysis.loop.nyquist import Loops
from evocontrol.analysis.loop.plant import LinearPlant
from evocontrol.analysis.loop.target import Target
from evocontrol.model.scenarios import Scenarios

_MOST_LOOPS = 1024  # at once, so that their curves stay in the processor's cache
_MOST_SLOPES = 2**21  # likewise for the numbers in nonlinear laws' matrices


def distinct(target: Target, scenarios: Scenarios) -> tuple[np.ndarray, np.ndarray]:
    """The quantities of the scenarios that differ in what matters here, and each scenario's row among them."""
    quantities = np.column_stack(scenarios.quantities(target.plant.problem))
    keys = np.ascontiguousarray(quantities[:, target.plant.relevant])
    _, first, rows = np.unique(keys.view(f"V{keys.shape[1] * keys.itemsize}"), return_index=True, return_inverse=True)
    return quantities[first], rows.ravel()


def plant_at_target(target: Target, quantities: np.ndarray) -> LinearPlant:
    return _plant_at_target(target, (quantities * target.plant.relevant).tobytes(), len(quantities))


@lru_cache(maxsize=8)
def _plant_at_target(target: Target, table: bytes, count: int) -> LinearPlant:
    quantities = np.frombuffer(table).reshape(count, -1)
    points, found = target.equilibria(quantities)
    return LinearPlant.at(target.plant, points, quantities, found)


class Assembled(NamedTuple):
    """The loops of some laws on some rows of quantities, law by law."""

    laws: slice
    rows: slice
    plant: LinearPlant  # for each row, or for each loop if the laws decide the equilibrium
    loops: Loops
    broken: np.ndarray  # loops whose law has no finite slopes


def assemble(target: Target, laws: Laws, quantities: np.ndarray) -> Iterator[Assembled]:
    size = len(target.point) + laws.batch.block.memory_size
    is_direct = laws.slopes is not None and not target.floats
    most = _MOST_LOOPS if is_direct else max(1, min(_MOST_LOOPS, _MOST_SLOPES // size**2))
    for first_row in range(0, len(quantities), most):
        rows = slice(first_row, first_row + most)
        plant = plant_at_target(target, quantities[rows])
        stride = max(1, most // len(plant.found))
        for first in range(0, len(laws), stride):
            chosen = laws.take(np.arange(first, min(first + stride, len(laws))))
            yield Assembled(slice(first, first + stride), rows, *_loops(target, chosen, plant, quantities[rows]))


def _loops(
    target: Target, laws: Laws, plant: LinearPlant, quantities: np.ndarray
) -> tuple[LinearPlant, Loops, np.ndarray]:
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
    loops = Loops(plant.sampled.outputs(used), law, plant_of, law_of, target.plant.problem.steps)
    return plant, loops, broken[law_of]
