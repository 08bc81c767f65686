"""From the bounds on a model's error to the family of plants that a controller is tuned on.

An error in gain near the loop's crossover widens the gain. An error in phase there, or any above it, widens the dead
time. And where the plant may have far more gain at high frequencies than the model, a shelf stands for that.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from evocontrol.identify.tuning.candidate import Candidate
from evocontrol.identify.tuning.model_error import ModelError
from evocontrol.identify.tuning.operating_points import operating_point
from evocontrol.identify.tuning.process import ProcessModel

DEVIATIONS = 2.5  # standard errors that the family of plants covers
LEAST_SPREAD = 0.1  # the share by which gain and dead time vary, however good the fit
UNTRUSTED = 0.6  # a relative error from which the model says next to nothing
JITTER = 0.1  # the mean move of the input from one sample to the next, of its range
_CROSSOVER = 0.5  # radians in a response time
_LATE = math.pi / 2 + 1  # the phase lag of an integrator with a dead time, at the inverse of that
_MOST_GAIN_SPREAD = 0.5  # and the most by which the gain does
_HIDDEN_SHARE = 0.4  # of what noise could hide, which counts toward gain and dead time if only white noise is left
_MOST_SHELF = 10.0  # the most by which the plant's gain at high frequencies may exceed the model's
_UNDER_A_PEAK = 2.0  # radians of a resonance in a response time, for each unit of its peak

Cause = Literal["", "misfit", "noise"]


@dataclass(frozen=True)
class Doubt:
    """How far the true plant may be from the model, at any operating point."""

    gains: tuple[float, ...]  # the logarithm of a factor, either way, at evenly spaced operating points
    dead_time: float  # seconds, either way
    shelf: float  # above `shelf_frequency`, the gain may be up to 1 + this times the model's
    shelf_frequency: float
    cause: Cause  # of its being wider than for a clean log, if it is
    frequencies: np.ndarray
    bound: np.ndarray  # on |true − model| / |model| at each of them


def response_time(model: ProcessModel, dead_time: float, noise_share: float) -> float:
    """About how fast a loop can be. `noise_share` is the readings' noise over the range of the input.

    Dead time, lesser lags, inverse response and ringing hold it back, and so does noise that must not shake the input.
    """
    poles, zeros = model.poles, model.zeros
    stable = poles[poles.real < 0]
    lesser = stable if model.integrating or model.unstable else stable[1:]
    times = 1 / np.abs(zeros)
    lesser_lags = max(float(np.sum(1 / np.abs(lesser)) - np.sum(times[zeros.real < 0])), 0.0)
    delay = dead_time + lesser_lags + float(np.sum(times[zeros.real > 0]))
    # Zeros need not cancel the poles that they were set against, so the phase has its say too.
    frequencies = np.geomspace(0.01 / max(delay, *model.time_constants, 1e-100), 1 / max(dead_time, 1e-100), 200)
    phases = np.unwrap(np.angle(model.response(frequencies) / model.gain)) - frequencies * dead_time
    if not (model.twice or model.unstable) and (is_late := phases < -_LATE).any():
        delay = max(delay, 1 / frequencies[is_late.argmax()])
    ringing = max((0.2 / -pole.real for pole in stable if pole.imag), default=0.0)
    slowest = math.inf if model.integrating else float(model.lag or 0) + (0 if model.unstable else model.second_lag)
    noisy = noise_share / (JITTER * abs(model.gain)) * (1.0 if model.integrating else slowest)
    if model.twice:  # it needs a derivative, and room for its lead
        return max(3 * delay, 3 * math.sqrt(noisy), ringing)
    return max(delay * (2 if model.unstable else 1), min(noisy, slowest), ringing)


def resonance_time(model: ProcessModel) -> float:
    """The response time of a loop whose gain is so low that it stays under 1 at each resonance above the main lag.

    In episodes much shorter than that allows, a loop would pass for having no overshoot by putting it off.
    """
    poles = model.poles[0 if model.integrating else 2 if model.poles[0].imag else 1 :]
    frequencies = np.abs(poles[poles.imag > 0])
    # Each peak is set against the slope of an integrator, drawn from an octave below it.
    peaks = 2 * np.abs(model.response(frequencies) / model.response(frequencies / 2))
    return float(np.max(_UNDER_A_PEAK * peaks / frequencies, initial=0))


def doubt(
    model: Candidate, inputs: Sequence[float], reached: tuple[float, float], error: ModelError, response: float
) -> Doubt:
    """At these scaled `inputs`, for a loop that would answer in `response` seconds if the model were exact."""
    log, frequencies, crossover = model.log, error.frequencies, _CROSSOVER / response
    in_gains, in_phases, liveliest = _of_params(model, inputs, reached, frequencies, crossover)
    in_gain, in_phase = in_gains[liveliest], in_phases[liveliest]
    bound = np.maximum(error.bound, np.hypot(in_gain, in_phase))
    # Below the band that is best known, errors are the slow drift of the log, which feedback takes care of.
    counts = frequencies >= min(frequencies[bound.argmin()], crossover / 2)
    trusted = frequencies[bound.argmin() :][np.cumsum(bound[bound.argmin() :] > UNTRUSTED) == 0]
    edge = float(trusted[-1] if len(trusted) else frequencies[bound.argmin()])
    crossover = min(crossover, edge)

    def near(values: np.ndarray, low: float, high: float) -> float:
        return float(np.interp(np.log(np.geomspace(low, high, 5) * crossover), np.log(frequencies), values).max())

    # A further gain or delay that noise hides is much what the params' own uncertainty holds already.
    beyond = np.hypot(error.misfit, error.hidden * (_HIDDEN_SHARE if model.estimate.noise.is_white else 1.0))
    highest = 1.0 if edge < 2 * crossover else 2.0
    gains = np.clip(
        [near(np.maximum(beyond, each), 0.7, highest) for each in in_gains], LEAST_SPREAD, _MOST_GAIN_SPREAD
    )
    phases = np.minimum(np.maximum(beyond, in_phase), 1.0)
    # Below the crossover, a loop has phase to spare.
    late = np.where(frequencies >= crossover, phases, 2 * phases - 1) / frequencies
    dead_time = model["u.delay"] * log.sample_time
    least = max(LEAST_SPREAD * dead_time, 0.5 * log.sample_time)
    spread = max(float(late[counts].max(initial=0)), least) + log.unseen_delay * log.sample_time

    above = frequencies > crossover
    shown = np.where(above & (error.misfit > error.hidden), error.misfit, 0.0)
    shelf, corner = (1.0, edge * 2) if edge < 2 * crossover and edge < frequencies[-1] else (0.0, 0.0)
    if shown.max() > UNTRUSTED:
        shelf = max(shelf, min(float(shown.max()), _MOST_SHELF))
        corner = min(
            corner or math.inf,
            float(np.min(frequencies[shown > UNTRUSTED] * np.maximum(shelf / shown[shown > UNTRUSTED], 1))),
        )
    cause: Cause = ""
    if gains[liveliest] > 2 * LEAST_SPREAD or spread > max(2 * least, 0.3 * response) or shelf:
        cause = (
            "misfit"
            if near(error.misfit, 1, 4) > near(np.maximum(error.hidden, np.hypot(in_gain, in_phase)), 1, 4)
            else "noise"
        )
    return Doubt(tuple(gains.tolist()), spread, shelf, corner, cause, frequencies, bound)


def _of_params(
    model: Candidate, inputs: Sequence[float], reached: tuple[float, float], frequencies: np.ndarray, crossover: float
) -> tuple[np.ndarray, np.ndarray, int]:
    """How far the params' own uncertainty moves the logarithm of the gain, and the phase, as points × frequencies.

    With the point that may have the most gain at the crossover, since that one sets the margins.
    """
    estimate = model.estimate
    unknowns, free = estimate.experiment.unknowns, list(estimate.free)
    rows = [
        row
        for row, name in enumerate(model.free)
        if not ("@" in name or name.startswith(("load", "side", "offset", "drift")))
    ]
    covariance = estimate.covariance[np.ix_(rows, rows)] * estimate.burstiness
    steps = 1e-4 * np.sqrt(np.abs(covariance.diagonal())) + 1e-12
    moved = []
    for row, step in zip(rows, steps, strict=True):
        coordinates = unknowns.coordinates(estimate.values)
        coordinates[free[row]] += step
        moved.append(Candidate(model.log, estimate.changed(values=unknowns.values(coordinates))))
    spreads, sizes = [], []
    for scaled in inputs:
        here, *others = (operating_point(each, scaled, reached).model for each in (model, *moved))
        response = here.response(frequencies)
        sizes.append(np.log(np.abs(response) + 1e-300))
        sensitivities = (
            np.array(
                [
                    other.response(frequencies) / response - 1 - 1j * frequencies * (other.dead_time - here.dead_time)
                    for other in others
                ]
            )
            / steps[:, None]
        )
        spreads.append(
            [
                np.sqrt(np.abs(np.einsum("if,ij,jf->f", part, covariance, part)))
                for part in (sensitivities.real, sensitivities.imag)
            ]
        )
    in_gains, in_phases = DEVIATIONS * np.nan_to_num(np.swapaxes(spreads, 0, 1), nan=1e3)
    most = [np.interp(crossover, frequencies, row) for row in sizes + np.minimum(in_gains, _MOST_GAIN_SPREAD)]
    return in_gains, in_phases, int(np.argmax(most))
