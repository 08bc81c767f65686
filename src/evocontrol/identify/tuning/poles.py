"""Further poles and zeros for a model, each from a survey, since their errors have many minima."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

import numpy as np

from evocontrol.identify.fitting.noise import Noise
from evocontrol.identify.tuning.candidate import Candidate, simplest, surveyed
from evocontrol.identify.tuning.operating_points import operating_point
from evocontrol.identify.tuning.pruning import pruned_of_zeros
from evocontrol.identify.tuning.standard import (
    DELAY,
    RATES,
)

_SLOW = 0.3  # radians in a dead time
_FEW_CYCLES = 4  # in the whole log
_CANCELLING = 0.1  # of a pole's size, within which a zero lies


def geometric(first: float, last: float, ratio: float) -> np.ndarray:
    last = max(last, 2 * first)
    return np.geomspace(first, last, min(int(np.log(last / first) / np.log(ratio)) + 2, 24))


def with_hidden_lag(model: Candidate) -> Iterator[Candidate]:
    """A further lag passes for dead time."""
    if (name := _free_pole(model)) and (model[DELAY] > 0.7 or name == "inner_rate"):
        yield _with_poles(model, {name: 1 / (0.5 * model[DELAY] + 0.5), DELAY: 0.5 * model[DELAY]})


def with_zeros(model: Candidate) -> Iterator[Candidate]:
    """Of second order, with a zero. A quick part or an inverse response passes for dead time in a plainer model."""
    if model.p.second_rate or model.p.lead or model.estimate.load is not None or model.is_explained:
        return
    grid = [model.changed(freeing=["lead"])] if model.p.inner_rate else _with_each_lag(model, "inner_rate")
    yield pruned_of_zeros(_from_survey(model, grid).descended(model), model)


def with_more_poles(model: Candidate) -> Candidate | None:
    """With one more lag or a pair of poles that ring, and zeros, if that beats the model."""
    name, rivals = _free_pole(model), [model]
    if not (name and model.estimate.is_finite) or model.estimate.load is not None or model.is_explained:
        return None
    grids = [_with_each_lag(model, name)] if name != "inner_rate" else []
    if not model.p.second_rate:
        rings = [(frequency / (2 * damping), 2 * damping * frequency) for frequency, damping in _rings(model)]
        for pair in [RATES[:2]] * (model.is_stable and name == "inner_rate") + [RATES[2:]]:
            grids.append([_with_poles(model, dict(zip(pair, ring, strict=True)), zeros=True) for ring in rings])
    for grid in grids:
        found = pruned_of_zeros(_from_survey(model, grid).descended(simplest(rivals)), model)
        rivals += [found] * (found.estimate.is_finite and not _has_slow_dipole(found))
        if simplest(rivals).is_explained:
            break
    return None if (best := simplest(rivals)) is model else best


def _has_slow_dipole(model: Candidate) -> bool:
    """Whether zeros all but cancel a slow resonance. That mimics a ripple at the test's pace, which no loop feels.

    After a lone step, any zeros with a resonance of a few cycles can mimic whatever else moves the reading.
    """
    linear = operating_point(model, 0.0, (-1.0, 1.0)).model
    cycles = np.abs(linear.poles[linear.poles.imag > 0]) * model.log.span * model.log.sample_time / (2 * np.pi)
    if model.log.is_one_step and linear.has_zeros and len(linear.states) > 2 and (cycles < _FEW_CYCLES).any():
        return True
    slow = [
        pole for pole in linear.poles if pole.imag and abs(pole) * (linear.dead_time + model.log.sample_time) < _SLOW
    ]
    return any(abs(zero - pole) < _CANCELLING * abs(pole) for pole in slow for zero in linear.zeros)


def _with_poles(model: Candidate, values: dict[str, float], zeros: bool = False) -> Candidate:
    found = model.changed(values, [name for name in values if name != DELAY]).with_starts(model.starts_in_motion)
    return found.changed(freeing=found.numerator) if zeros else found


def _free_pole(model: Candidate) -> str | None:
    return next((name for name in RATES if not model[name]), None)


def _with_each_lag(model: Candidate, name: str) -> list[Candidate]:
    return [_with_poles(model, {name: 1 / lag}, zeros=True) for lag in geometric(0.7, model.log.span, 3)]


def _from_survey(model: Candidate, grid: list[Candidate]) -> Candidate:
    """A noise model can pass ringing off as noise, so at first the errors are taken as white."""
    points, delays = model.estimate.experiment.points, np.unique(model[DELAY] * np.linspace(0, 1.2, 7))
    slack = model.estimate.linear[[1 + row for row, name in enumerate(model.free) if name in RATES]]
    found = surveyed(grid, delays, Noise.of(points, points.filled, coloured=False), slack)
    return found.changed(coloured=False).descended(steps=3).changed(coloured=True)


def _rings(model: Candidate) -> list[tuple[float, float]]:
    """Natural frequencies and damping ratios to try: a coarse grid, and the sharpest peaks in the errors' spectrum."""
    points, span = model.estimate.experiment.points, model.log.span
    times = points.times[points.is_read[0]]
    grid = np.linspace(times[0], times[-1], min(int(span), 4096))
    errors = np.interp(grid, times, model.estimate.errors[points.is_read])
    frequencies = 2 * np.pi * np.fft.rfftfreq(4 * len(grid), grid[1] - grid[0])
    power = np.abs(np.fft.rfft(errors - errors.mean(), 4 * len(grid))) ** 2
    peaks = [frequencies[1 + np.argmax((power * frequencies**tilt)[1:] * (frequencies[1:] < 2))] for tilt in (0, 1.5)]
    return [*product(geometric(8 / span, 1.2, 2), [0.35]), *product(set(peaks), (0.03, 0.12))]
