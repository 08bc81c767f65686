"""Stability and margins of laws on scenarios, as a table."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from evocontrol.engine.blocks.base import Block
from evocontrol.linear.assembly import Assembled, Plants, assemble, at_every_step, simplified
from evocontrol.linear.breaks import margins_at
from evocontrol.linear.dead_time import added_states
from evocontrol.linear.faults import LoopFault
from evocontrol.linear.law import Laws
from evocontrol.linear.marginal import signals_adrift
from evocontrol.linear.nyquist.kernel import Sought, follow, work
from evocontrol.linear.operating import can_hold
from evocontrol.linear.periodic import Periodic
from evocontrol.linear.transfer import Loops
from evocontrol.model.margins import (
    MARGINS,
    ComplementarySensitivity,
    DelayMargin,
    GainMargin,
    Instability,
    PeakSensitivity,
    PhaseMargin,
)
from evocontrol.model.traced import MarginKey, TracedProblem

STABILITY = Instability.__name__
PEAK = PeakSensitivity.__name__
GAIN = GainMargin.__name__
PHASE = PhaseMargin.__name__
DELAY = DelayMargin.__name__
_CROSSINGS = GAIN, PHASE, DELAY
# The margins that come of the same kernel as stability does. Any other takes a further walk along the curve.
_OF_FIRST_WALK = frozenset(map(MarginKey, (STABILITY, PEAK, *_CROSSINGS)))
_STEPS_FOR_DERIVATIVE = 8  # of a nonlinear law: two for each of the few Newton steps that find where it rests
_LONG_DELAY = 16  # steps
_WORK_A_CUBED_STATE = 120.0  # of a periodic loop, for its poles
_WORK_A_PERIODIC_ENTRY = 4000.0  # of its matrices at each step, which NumPy puts together and multiplies
# The `Instability` given to faults other than growth. A loop that has only just turned unstable has about 1e-3.
_ADRIFT = 1e-3  # for each signal of the task that no feedback holds
_OUT_OF_REACH = 1e-6  # no law can mend this, so it must not hide what one can
# The growth in a step that a loop with no rest is graded at. Were it ahead of unstable loops, a search would flee from
# those into ever steeper laws, whose rest is not found and where no grade shows the way back.
_RESTLESS_GROWTH = 10.0


@dataclass(frozen=True)
class Margins:
    """A value for each scenario: NaN where there is no margin to be `found`, and inf for no limit.

    An unstable loop has peaks of inf, and margins and a bandwidth of 0. Frequencies are in rad/s. A loop whose target
    is beyond its actuators' range is not `stable`, but has the margins that it would have without limits.
    """

    fault: np.ndarray
    growth: np.ndarray  # the part of `instability` that is the linear loop's
    strain: np.ndarray  # how far the steady inputs lie beyond their range, as a share of it; negative within it
    peak_sensitivity: np.ndarray
    peak_frequency: np.ndarray
    gain_margin: np.ndarray
    phase_margin: np.ndarray  # degrees
    delay_margin: np.ndarray  # seconds
    complementary_sensitivity: np.ndarray
    disk_margin: np.ndarray
    bandwidth: np.ndarray  # the lowest, of a scenario's operating points and of the signals that are broken
    highest_bandwidth: np.ndarray

    @classmethod
    def unknown(cls, *shape: int) -> Margins:
        return cls(np.full(shape, float(LoopFault.NO_EQUILIBRIUM)), *np.full((len(fields(cls)) - 1, *shape), np.nan))

    def of(self, key: MarginKey) -> np.ndarray:
        return self.highest_bandwidth if key.is_highest else getattr(self, MARGINS[key.name].field)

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
        """Reduce a table of laws × plants to laws × scenarios, by the worst of each scenario's operating points.

        Each row of the argument holds one scenario's plants, by their numbers.
        """
        each = self.take(np.s_[:, rows])
        if rows.shape[1] == 1:
            return each.take(np.s_[..., 0])
        worst = {
            name: values.min(axis=2) if name in _BETTER_IF_LARGE else values.max(axis=2)
            for name, values in vars(each).items()
        }
        highest = each.peak_sensitivity.argmax(axis=2)[..., None]
        return Margins(**worst | {"peak_frequency": np.take_along_axis(each.peak_frequency, highest, 2)[..., 0]})


Table = dict[tuple[str, ...], Margins]  # by where the loops are broken. They always are at the inputs, which is ().

_BETTER_IF_LARGE = [kind.field for kind in MARGINS.values() if not kind.is_peak]
_PEAKS = PeakSensitivity.field, ComplementarySensitivity.field
_UNSTABLE = (
    {"peak_frequency": np.nan, "highest_bandwidth": 0}
    | dict.fromkeys(_PEAKS, np.inf)
    | dict.fromkeys(_BETTER_IF_LARGE, 0)
)
# An earlier operating point that cannot be held does not count, so it must never come out as the worst.
_IDLE = _UNSTABLE | dict.fromkeys(_PEAKS, 0) | dict.fromkeys(_BETTER_IF_LARGE, np.inf)
_IDLE |= {"fault": LoopFault.NONE, "growth": 0, "strain": -1}


def loop_work(problem: TracedProblem, law: Block) -> float:
    """Roughly how many of a kernel's operations take as long as the margins of one loop."""
    inputs, readings = len(problem.interface.inputs), len(problem.interface.readings)
    states = len(problem.states) + added_states(problem)
    entries = (states + readings) * (states + 2 * inputs) + (law.memory_size + inputs) * (law.memory_size + readings)
    return work(inputs, entries) + _STEPS_FOR_DERIVATIVE * (readings + law.memory_size) * law.work


def periodic_work(plants: Plants, laws: Laws) -> float:
    """What a loop with mixed rates adds to `loop_work`, since each step of delay is then a state.

    It is estimated from the first law on the first plant, and only if it could be large enough to matter.
    """
    problem = plants.target.plant.problem
    longest = plants.quantities[0, :-1][np.char.endswith(problem.quantities, "delay")].max() / problem.dt
    has_one_rate = laws.jacobians is not None or not laws.batch.block.memory_size
    if not problem.slow_sensors and (has_one_rate or (longest < _LONG_DELAY and not laws.rates)):
        return 0.0
    (part,) = assemble(plants.take(np.arange(1)), laws.take(np.arange(1)))
    if not isinstance(loops := part.loops, Periodic):
        return 0.0
    return _WORK_A_CUBED_STATE * loops.a.shape[2] ** 3 + _WORK_A_PERIODIC_ENTRY * loops.a.size


def assess(plants: Plants, laws: Laws, names: Collection[str]) -> Margins:
    """At the plant's inputs, as laws × plants. Margins that are not named may be left NaN."""
    return assess_at(plants, laws, {MarginKey(name) for name in names})[()]


def assess_at(plants: Plants, laws: Laws, keys: Collection[MarginKey]) -> Table:
    """As `assess`, wherever the keys say. The laws must have been given those points."""
    table = {at: Margins.unknown(len(laws), len(plants)) for at in {(), *(key.at for key in keys)}}
    of_first_walk = {key for key in keys if key in _OF_FIRST_WALK}
    at_inputs = {key for key in keys if set(key.at).isdisjoint(laws.taps)} - of_first_walk
    at_blocks = set(keys) - of_first_walk - at_inputs

    def add(part: Assembled, wanted: Collection[MarginKey]) -> None:
        if wanted and len(sound := np.flatnonzero(table[()].fault[part.laws, part.rows] == LoopFault.NONE)):
            part = part if len(sound) == len(part.laws) else part.take(sound)
            for at, found in margins_at(part, wanted).items():
                table[at].put((part.laws, part.rows), **found)

    for whole in at_every_step(plants, laws):
        for part in simplified(whole, ()):
            own = _of_loops(part, {key.name for key in of_first_walk})
            table[()].put((part.laws, part.rows), **vars(own))
            is_periodic = isinstance(part.loops, Periodic)  # each input is then broken at its own rate
            add(part, at_inputs | {key for key in of_first_walk if is_periodic and key.name in _CROSSINGS})
        for part in simplified(whole, whole.taps) if at_blocks else ():
            add(part, at_blocks)
        _complete(table, whole, plants)
    return table


def _complete(table: Table, part: Assembled, plants: Plants) -> None:
    """Give the margins at each point what is known of these loops as a whole."""
    equations, plant, index = plants.target.plant, part.plant, (part.laws, part.rows)
    whole = table[()].take(index)
    is_earlier = plants.quantities[part.rows, -1] < equations.problem.steps - 1
    no_equilibrium = (
        {"fault": LoopFault.NO_EQUILIBRIUM} if equations.jacobians.are_constant else vars(Margins.unknown())
    )
    for margins in table.values():
        own = margins.take(index)
        own.put(..., fault=whole.fault, growth=whole.growth)
        own.put(np.isin(own.fault, (LoopFault.ADRIFT, LoopFault.UNSTABLE)), **_UNSTABLE)
        own.put(~plant.found[part.plant_of], **no_equilibrium)
        own.put(..., strain=part.strain)
        if is_earlier.any():
            own.put(is_earlier & ~can_hold(plants.target, plant.inputs, plant.found)[part.plant_of], **_IDLE)
            own.put(is_earlier, strain=_IDLE["strain"])
        margins.put(index, **vars(own))


def _of_loops(part: Assembled, names: Collection[str]) -> Margins:
    loops, found, sample_time = part.loops, Margins.unknown(len(part.laws)), part.plant.sample_time
    results = stability_and_peak(loops, PEAK in names)
    growth, peak, frequency = results[:3]
    growth = np.where(part.fault == LoopFault.UNSTABLE, 1e3, growth) * loops.steps
    adrift = signals_adrift(part, results)[0].sum(axis=1)
    fault = np.maximum(
        part.fault, np.select([growth > 0, adrift > 0], [LoopFault.UNSTABLE, LoopFault.ADRIFT], LoopFault.NONE)
    )
    growth += _ADRIFT * adrift + _RESTLESS_GROWTH * loops.steps * (fault == LoopFault.RESTLESS)
    found.put(..., fault=fault, growth=growth)
    sound = fault == LoopFault.NONE
    if PEAK in names:
        found.put(sound, peak_sensitivity=peak[sound], peak_frequency=frequency[sound] / sample_time)
    if any(name in names for name in _CROSSINGS) and sound.any() and not isinstance(loops, Periodic):
        gain, phase, delay = follow(loops.take(sound), Sought.CROSSINGS)
        found.put(sound, gain_margin=np.exp(gain), phase_margin=np.degrees(phase), delay_margin=delay * sample_time)
    return found


def stability_and_peak(loops: Loops | Periodic, with_peak: bool) -> np.ndarray:
    """As `follow` with poles: the growth in a step, then Ms and its frequency, which are rough unless asked for."""
    if not isinstance(loops, Periodic):
        return follow(loops, Sought.PEAK if with_peak else Sought.STABILITY, with_poles=True)
    results = np.vstack([loops.growth, np.full((2, len(loops)), np.nan)])
    if with_peak and (stable := results[0] == 0).any():
        results[1:, stable] = follow(loops.take(stable).lifted, Sought.PEAK)[1:]
    return results
