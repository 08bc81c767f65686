"""Margins of loops that are broken at named signals, with all others closed."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from evocontrol.linear.assembly import Assembled
from evocontrol.linear.nyquist.kernel import tap_crossings, tap_peaks
from evocontrol.linear.periodic import Periodic, holds
from evocontrol.linear.transfer import Tapped
from evocontrol.model.margins import (
    MARGINS,
    Bandwidth,
    ComplementarySensitivity,
    DelayMargin,
    DiskMargin,
    GainMargin,
    PeakSensitivity,
    PhaseMargin,
)
from evocontrol.model.traced import MarginKey

# What is taken off the sensitivity, before its peak is sought.
_SKEWS = {PeakSensitivity.__name__: 0.0, ComplementarySensitivity.__name__: 1.0, DiskMargin.__name__: 0.5}
_OF_CROSSINGS = GainMargin.field, PhaseMargin.field, DelayMargin.field, Bandwidth.field

Fields = dict[str, np.ndarray]  # of `Margins`, with a value for each loop


def broken(part: Assembled, names: Sequence[str]) -> Iterator[tuple[np.ndarray, Tapped | Periodic, float]]:
    """The loops broken at these signals together, in groups: which they are, the loops, and their sample time.

    Signals that are all held for some steps are broken at that slower rate.
    """
    signals = [part.signal(name) for name in names]
    if part.jacobians.shape[1] == 1:
        yield np.arange(len(part.laws)), part.tapped(signals), part.plant.sample_time
        return
    loops = part.loops
    assert isinstance(loops, Periodic)
    patterns, pattern_of = np.unique(holds(part.changing[..., signals].max(axis=2)), axis=0, return_inverse=True)
    for number, (every, first) in enumerate(patterns.tolist()):
        chosen = np.flatnonzero(pattern_of[part.law_of] == number)
        some = loops if len(patterns) == 1 else loops.take(chosen)
        yield chosen, some.broken_at(signals, every, first), part.plant.sample_time * every


def margins_at(part: Assembled, keys: Collection[MarginKey]) -> dict[tuple[str, ...], Fields]:
    """Of stable loops, by where they are broken. With no place named, that is all the plant's inputs."""
    inputs, found = part.target.plant.problem.interface.input_names, {key.at: Fields() for key in keys}
    for name, skew in _SKEWS.items():
        places = sorted({key.at for key in keys if key.name == name})
        alone = [at for at in places if len(at) == 1 and part.jacobians.shape[1] == 1]
        # At one rate, one walk along the curve serves all single taps.
        each = dict(zip(alone, _peaks(part, [at[0] for at in alone], skew, False), strict=True)) if alone else {}
        for at in places:
            peak, frequency = each[at] if at in each else _peaks(part, at or inputs, skew, True)[0]
            if name == PeakSensitivity.__name__:
                found[at] |= {PeakSensitivity.field: peak, "peak_frequency": frequency}
            else:
                found[at] |= {DiskMargin.field: 1 / peak} if skew < 1 else {ComplementarySensitivity.field: peak}
    known: dict[tuple[str, bool], np.ndarray] = {}
    for at in {key.at for key in keys if MARGINS[key.name].field in _OF_CROSSINGS}:
        with_gain = MarginKey(GainMargin.__name__, at) in keys
        for name in at or inputs:
            if (name, with_gain) not in known:
                known[name, with_gain] = crossings(part, name, with_gain)
        each_alone = np.array([known[name, with_gain] for name in at or inputs])
        found[at] |= dict(zip(_OF_CROSSINGS, each_alone.min(axis=0), strict=True))
        found[at]["highest_bandwidth"] = each_alone[:, -1].max(axis=0)
    return found


def _peaks(part: Assembled, names: Sequence[str], skew: float, together: bool) -> np.ndarray:
    """Curves × (the peak, its frequency) × loops."""
    found = np.empty((1 if together else len(names), 2, len(part.laws)))
    for chosen, loops, sample_time in broken(part, names):
        curves = loops.lifted if isinstance(loops, Periodic) else loops
        found[..., chosen] = tap_peaks(curves, skew, together, structured=0 < skew < 1) / [[1], [sample_time]]
    return found


def crossings(part: Assembled, name: str, with_gain: bool) -> np.ndarray:
    """Rows of the gain, phase and delay margins and the bandwidth. With mixed rates the first takes long to find."""
    found = np.empty((4, len(part.laws)))
    for chosen, loops, sample_time in broken(part, [name]):
        gain, phase, delay, crossover = tap_crossings(loops.lifted if isinstance(loops, Periodic) else loops)
        if isinstance(loops, Periodic) and loops.period > 1:
            gain = loops.gain_margin(gain) if with_gain else gain * np.nan
        found[:, chosen] = np.exp(gain), np.degrees(phase), delay * sample_time, crossover / sample_time
    return found
