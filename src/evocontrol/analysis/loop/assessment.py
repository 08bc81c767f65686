"""Stability and margins of laws on scenarios, as a table."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from evocontrol.analysis.loop.assembly import Assembled, Plants, assemble
from evocontrol.analysis.loop.curve.kernel import Sought, follow, work
from evocontrol.analysis.loop.law import Laws
from evocontrol.analysis.loop.operating import can_hold
from evocontrol.engine.blocks.base import Block
from evocontrol.model.margins import DelayMargin, GainMargin, Instability, PeakSensitivity, PhaseMargin
from evocontrol.model.traced import TracedProblem

STABILITY, PEAK = Instability.__name__, PeakSensitivity.__name__
GAIN, PHASE, DELAY = GainMargin.__name__, PhaseMargin.__name__, DelayMargin.__name__
# The fields of `Margins` for an earlier operating point that cannot be held, which is then never the worst.
_IDLE = np.array([1, 0, 0, np.nan, np.inf, np.inf, np.inf])[:, None]
_UNSTABLE = np.array([np.inf, np.nan, 0, 0, 0])[:, None]  # the last five fields, for an unstable loop
_STEPS_FOR_SLOPE = 8  # of a nonlinear law: two for each of the few Newton steps that find where it rests


@dataclass(frozen=True)
class Margins:
    """A value for each scenario: NaN where a nonlinear plant's equilibrium was not `found`; inf for no limit.

    An unstable loop has a peak sensitivity of inf and margins of 0. Frequencies are in rad/s.
    """

    found: np.ndarray
    instability: np.ndarray
    peak_sensitivity: np.ndarray
    peak_frequency: np.ndarray
    gain_margin: np.ndarray
    phase_margin: np.ndarray  # degrees
    delay_margin: np.ndarray  # seconds

    @property
    def stable(self) -> np.ndarray:
        return self.instability == 0

    def take(self, index: Any) -> Margins:
        return Margins(*(values[index] for values in vars(self).values()))

    def worst(self, rows: np.ndarray) -> Margins:
        """Of a table of laws × plants, for each row of plants' numbers: a scenario at each of its operating points."""
        each = self.take(np.s_[:, rows])
        if rows.shape[1] == 1:
            return each.take(np.s_[..., 0])
        highest = each.peak_sensitivity.argmax(axis=2)[..., None]
        peak = (
            np.take_along_axis(values, highest, 2)[..., 0] for values in (each.peak_sensitivity, each.peak_frequency)
        )
        least = (values.min(axis=2) for values in (each.gain_margin, each.phase_margin, each.delay_margin))
        return Margins(each.found.min(axis=2), each.instability.max(axis=2), *peak, *least)


def loop_work(problem: TracedProblem, law: Block) -> float:
    """Roughly how many of a kernel's operations take as long as the margins of one loop."""
    states, inputs, readings = len(problem.states), len(problem.interface.inputs), len(problem.interface.readings)
    entries = (states + readings) * (states + 2 * inputs) + (law.memory_size + inputs) * (law.memory_size + readings)
    return work(inputs, entries) + _STEPS_FOR_SLOPE * (readings + law.memory_size) * law.work


def assess(plants: Plants, laws: Laws, names: Collection[str]) -> Margins:
    """As laws × plants. Margins that are not named may be left NaN."""
    problem, is_linear = plants.target.plant.problem, plants.target.plant.slopes.are_constant
    table = np.full((len(_IDLE), len(laws), len(plants)), np.nan)
    for part in assemble(plants, laws):
        values, own = _of_loops(part, names, problem), table[:, part.laws, part.rows]
        values[0] = found = part.plant.found[part.loops.plant_of]
        values[1:, ~found & (not is_linear)] = np.nan
        own[:] = values.reshape(own.shape)
        if (earlier := plants.quantities[part.rows, -1] < problem.steps - 1).any():
            held = can_hold(problem, part.plant.inputs, part.plant.found)[part.loops.plant_of]
            own[:, earlier & ~held.reshape(own.shape[1:])] = _IDLE
    return Margins(table[0] > 0, *table[1:])


def _of_loops(part: Assembled, names: Collection[str], problem: TracedProblem) -> np.ndarray:
    """A row for each field of `Margins`."""
    values = np.full((len(_IDLE), len(part.loops)), np.nan)
    growth, peak, frequency = follow(part.loops, Sought.PEAK if PEAK in names else Sought.STABILITY)
    values[1] = np.where(part.broken, 1e3, growth) * problem.steps
    stable = values[1] == 0
    if PEAK in names:
        values[2], values[3] = peak, frequency / problem.dt
    if any(name in names for name in (GAIN, PHASE, DELAY)) and stable.any():
        gain, phase, delay = follow(part.loops.take(stable), Sought.CROSSINGS)
        values[4:, stable] = np.exp(gain), np.degrees(phase), delay * problem.dt
    values[2:, ~stable] = _UNSTABLE
    return values
