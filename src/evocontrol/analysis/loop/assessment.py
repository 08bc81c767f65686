"""Stability and margins of laws on scenarios, as a table."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from evocontrol.analysis.loop.assembly import Plants, assemble
from evocontrol.analysis.loop.curve.kernel import Sought, follow, work
from evocontrol.analysis.loop.law import Laws
from evocontrol.model.margins import DelayMargin, GainMargin, Instability, PeakSensitivity, PhaseMargin
from evocontrol.model.traced import TracedProblem

STABILITY, PEAK = Instability.__name__, PeakSensitivity.__name__
GAIN, PHASE, DELAY = GainMargin.__name__, PhaseMargin.__name__, DelayMargin.__name__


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


def loop_work(problem: TracedProblem, memory: int) -> float:
    """Roughly how many of a kernel's operations take as long as the margins of one loop."""
    states, inputs, readings = len(problem.states), len(problem.interface.inputs), len(problem.interface.readings)
    return work(inputs, (states + readings) * (states + 2 * inputs) + (memory + inputs) * (memory + readings))


def assess(plants: Plants, laws: Laws, names: Collection[str]) -> Margins:
    """As laws × plants. Margins that are not named may be left NaN."""
    aim, problem = plants.target, plants.target.plant.problem
    table = np.full((7, len(laws), len(plants)), np.nan)
    for part in assemble(plants, laws):
        values = np.full((7, len(part.loops)), np.nan)
        growth, peak, frequency = follow(part.loops, Sought.PEAK if PEAK in names else Sought.STABILITY)
        values[1] = np.where(part.broken, 1e3, growth) * problem.steps
        if PEAK in names:
            values[2], values[3] = peak, frequency / problem.dt
        if any(name in names for name in (GAIN, PHASE, DELAY)) and (stable := values[1] == 0).any():
            gain, phase, delay = follow(part.loops.take(stable), Sought.CROSSINGS)
            values[4:, stable] = np.exp(gain), np.degrees(phase), delay * problem.dt
        values[2:, values[1] > 0] = np.array([np.inf, np.nan, 0, 0, 0])[:, None]
        values[0] = found = part.plant.found[part.loops.plant_of]
        values[1:, ~found & (not aim.plant.slopes.are_constant)] = np.nan
        table[:, part.laws, part.rows] = values.reshape(table[:, part.laws, part.rows].shape)
    return Margins(table[0] > 0, *table[1:])
