"""Stability and margins of laws on scenarios, as a table."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from evocontrol.engine.blocks.base import Block
from evocontrol.linear.assembly import Assembled, Plants, assemble
from evocontrol.linear.faults import LoopFault
from evocontrol.linear.law import Laws
from evocontrol.linear.marginal import signals_adrift
from evocontrol.linear.nyquist.kernel import Sought, follow, work
from evocontrol.linear.operating import can_hold
from evocontrol.linear.periodic import Periodic, changes, holds
from evocontrol.linear.transfer import Loops
from evocontrol.model.margins import DelayMargin, GainMargin, Instability, PeakSensitivity, PhaseMargin
from evocontrol.model.traced import TracedProblem

STABILITY, PEAK = Instability.__name__, PeakSensitivity.__name__
GAIN, PHASE, DELAY = GainMargin.__name__, PhaseMargin.__name__, DelayMargin.__name__
_STEPS_FOR_SLOPE = 8  # of a nonlinear law: two for each of the few Newton steps that find where it rests
_LONG_DELAY = 16  # steps
_WORK_A_CUBED_STATE = 120.0
# Grades of loops that do not grow, as an `Instability`. One that has only just turned unstable has about 1e-3.
_ADRIFT = 1e-3  # for each signal of the task that no feedback holds
_RESTLESS = 1e-2
_OUT_OF_REACH = 1e-6  # no law can mend this, so it must not hide what one can


@dataclass(frozen=True)
class Margins:
    """A value for each scenario: NaN where there is no margin to be `found`, and inf for no limit.

    An unstable loop has a peak sensitivity of inf and margins of 0. Frequencies are in rad/s. A loop whose target is
    beyond its actuators' range is not `stable`, but has the margins that it would have without limits.
    """

    fault: np.ndarray
    growth: np.ndarray  # the part of `instability` that is the linear loop's
    strain: np.ndarray  # how far the steady inputs lie beyond their range, as a share of it; negative within it
    peak_sensitivity: np.ndarray
    peak_frequency: np.ndarray
    gain_margin: np.ndarray
    phase_margin: np.ndarray  # degrees
    delay_margin: np.ndarray  # seconds

    @classmethod
    def unknown(cls, *shape: int) -> Margins:
        return cls(np.full(shape, float(LoopFault.NO_EQUILIBRIUM)), *np.full((7, *shape), np.nan))

    @property
    def found(self) -> np.ndarray:
        return ~np.isin(self.fault, (LoopFault.FLAT, LoopFault.RESTLESS, LoopFault.NO_EQUILIBRIUM))

    @property
    def shortfall(self) -> np.ndarray:
        """The part of `instability` that comes of a target out of reach."""
        return np.asarray(_OUT_OF_REACH * np.log1p(np.maximum(self.strain, 0)))

    @property
    def instability(self) -> np.ndarray:
        return np.asarray(np.nan_to_num(self.growth) + self.shortfall)

    @property
    def stable(self) -> np.ndarray:
        return self.instability == 0

    def put(self, index: Any, **values: Any) -> None:
        for name, value in values.items():
            getattr(self, name)[index] = value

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
        return Margins(*(values.max(axis=2) for values in (each.fault, each.growth, each.strain)), *peak, *least)


_UNSTABLE = {
    "peak_sensitivity": np.inf,
    "peak_frequency": np.nan,
    "gain_margin": 0,
    "phase_margin": 0,
    "delay_margin": 0,
}
# An earlier operating point that cannot be held, which is then never the worst.
_IDLE = Margins(*np.array([LoopFault.NONE, 0, -1, 0, np.nan, np.inf, np.inf, np.inf]))


def loop_work(problem: TracedProblem, law: Block) -> float:
    """Roughly how many of a kernel's operations take as long as the margins of one loop."""
    states, inputs, readings = len(problem.states), len(problem.interface.inputs), len(problem.interface.readings)
    entries = (states + readings) * (states + 2 * inputs) + (law.memory_size + inputs) * (law.memory_size + readings)
    return work(inputs, entries) + _STEPS_FOR_SLOPE * (readings + law.memory_size) * law.work


def delay_line_work(plants: Plants, laws: Laws) -> float:
    """What adds to `loop_work` if a law has mixed rates, since each step of delay is then a state.

    The first law on the first plant stands for all. It is looked at only if that work could matter.
    """
    problem = plants.target.plant.problem
    longest = plants.quantities[0, :-1][np.char.endswith(problem.quantities, "delay")].max() / problem.dt
    if laws.slopes is not None or not laws.batch.block.memory_size or longest < _LONG_DELAY:
        return 0.0
    (part,) = assemble(plants.take(np.arange(1)), laws.take(np.arange(1)))
    return _WORK_A_CUBED_STATE * part.loops.a.shape[2] ** 3 if isinstance(part.loops, Periodic) else 0.0


def assess(plants: Plants, laws: Laws, names: Collection[str]) -> Margins:
    """As laws × plants. Margins that are not named may be left NaN."""
    problem, is_linear = plants.target.plant.problem, plants.target.plant.slopes.are_constant
    table = Margins.unknown(len(laws), len(plants))
    for part in assemble(plants, laws):
        own, plant = _of_loops(part, names), part.plant
        own.put(
            ~plant.found[part.plant_of],
            **({"fault": LoopFault.NO_EQUILIBRIUM} if is_linear else vars(Margins.unknown())),
        )
        own.put(..., strain=part.strain)
        if (earlier := plants.quantities[part.rows, -1] < problem.steps - 1).any():
            own.put(earlier & ~can_hold(plants.target, plant.inputs, plant.found)[part.plant_of], **vars(_IDLE))
            own.put(earlier, strain=_IDLE.strain)
        table.put((part.laws, part.rows), **vars(own))
    return table


def _of_loops(part: Assembled, names: Collection[str]) -> Margins:
    loops, found, sample_time = part.loops, Margins.unknown(len(part.laws)), part.plant.sample_time
    results = stability_and_peak(loops, PEAK in names)
    growth, peak, frequency = results[:3]
    growth = np.where(part.fault == LoopFault.UNSTABLE, 1e3, growth) * loops.steps
    adrift = signals_adrift(part, results)[0].sum(axis=1)
    fault = np.maximum(
        part.fault, np.select([growth > 0, adrift > 0], [LoopFault.UNSTABLE, LoopFault.ADRIFT], LoopFault.NONE)
    )
    found.put(..., fault=fault, growth=growth + _ADRIFT * adrift + _RESTLESS * (fault == LoopFault.RESTLESS))
    sound = fault == LoopFault.NONE
    if PEAK in names:
        found.put(sound, peak_sensitivity=peak[sound], peak_frequency=frequency[sound] / sample_time)
    if any(name in names for name in (GAIN, PHASE, DELAY)) and sound.any():
        if isinstance(loops, Periodic):
            gain, phase, delay = _periodic_crossings(loops.take(sound), part.slopes[part.law_of[sound]], GAIN in names)
        else:
            gain, phase, delay = follow(loops.take(sound), Sought.CROSSINGS)
        found.put(sound, gain_margin=np.exp(gain), phase_margin=np.degrees(phase), delay_margin=delay * sample_time)
    found.put(np.isin(fault, (LoopFault.ADRIFT, LoopFault.UNSTABLE)), **_UNSTABLE)
    return found


def stability_and_peak(loops: Loops | Periodic, with_peak: bool) -> np.ndarray:
    """As `follow` with poles: the growth in a step, then Ms and its frequency, which are rough unless asked for."""
    if not isinstance(loops, Periodic):
        return follow(loops, Sought.PEAK if with_peak else Sought.STABILITY, with_poles=True)
    results = np.vstack([loops.growth, np.full((2, len(loops)), np.nan)])
    if with_peak and (stable := results[0] == 0).any():
        results[1:, stable] = follow(loops.take(stable).lifted, Sought.PEAK)[1:]
    return results


def _periodic_crossings(loops: Periodic, slopes: np.ndarray, with_gain: bool) -> np.ndarray:
    """As `Sought.CROSSINGS`. Each input is broken in turn, at its own rate."""
    least = np.full((3, len(loops)), np.inf)
    changing = changes(slopes, np.ones(slopes.shape[3] - slopes.shape[2] + loops.inputs))
    for signal in range(loops.inputs):
        patterns, pattern_of = np.unique(holds(changing[..., signal]), axis=0, return_inverse=True)
        for number, (every, first) in enumerate(patterns.tolist()):
            chosen = pattern_of == number
            broken = loops.take(chosen).broken_at(signal, every, first)
            gain, phase, delay = follow(broken.lifted, Sought.CROSSINGS)
            gain = broken.gain_margin(gain) if with_gain else gain * np.nan
            least[:, chosen] = np.minimum(least[:, chosen], [gain, phase, delay * every])
    return least
