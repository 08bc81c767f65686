"""A bound, over frequency, on how far the true plant may be from its model.

The errors and the model's response are split into bands. In each, the plant may differ from the model by what the
errors show while the response is under way, and by whatever the noise would have hidden. A band that the test did not
excite hides anything.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from evocontrol.identify.tuning.candidate import Candidate
from evocontrol.identify.tuning.standard import NUMERATOR

_BAND_RATIO = 1.6  # of each band's highest frequency to its lowest
_HIGHEST_BAND = 2.2  # radians a step
_BAND_WIDTH = 0.55  # the damping of each pole of a band's filter, as a share of its frequency
_MOST_STEPS = 2**15  # of the even grid on which spectra are taken
_WORST_OVER_MEAN = 1.3  # the errors show the mean misfit over all moves, and some operating point has more


@dataclass(frozen=True)
class ModelError:
    """Each is |true − model| / |model| at each of the `frequencies`, in rad/s."""

    frequencies: np.ndarray
    misfit: np.ndarray  # what the errors show
    hidden: np.ndarray  # what the noise would hide

    @property
    def bound(self) -> np.ndarray:
        return np.asarray(np.hypot(self.misfit, self.hidden))


def model_error(model: Candidate, is_closed_loop: bool) -> ModelError:
    log = model.log
    step = max(1.0, log.span / _MOST_STEPS)
    lowest = min(6 * step / log.span, _HIGHEST_BAND / 4)
    bands = np.geomspace(lowest, _HIGHEST_BAND, math.ceil(math.log(_HIGHEST_BAND / lowest, _BAND_RATIO)) + 1)
    pieces = _on_even_steps(model, step)
    length = 1 << (2 * max(piece.shape[1] for piece in pieces)).bit_length()
    delay = np.exp(-2j * np.pi * np.arange(length) / length)
    spectra = [np.fft.fft(np.diff(piece, prepend=piece[:, :1]), length) for piece in pieces]
    # Rounding is not white where the reading creeps, so a band may hold more than its share of that.
    least_noise = (
        3 * (log.resolution / log.output_half) ** 2 / 12 + model.estimate.experiment.points.floor[0] ** 2
    ) / step
    found = []
    for band in bands:
        # Causal, so that the end of a record does not pass for a move; and steep, since a response falls off steeply.
        gains = (1 - delay) ** 2 / (1 - np.exp((1j - _BAND_WIDTH) * band) * delay) ** 5
        passed = np.hstack(
            [np.fft.ifft(each * gains)[:, : piece.shape[1]] for each, piece in zip(spectra, pieces, strict=True)]
        )
        power = np.abs(gains * (1 - delay)) ** 2
        found.append(
            _in_band(passed[0], passed[1], least_noise * power.mean(), power.max() / power.mean(), is_closed_loop)
        )
    return ModelError(bands / (step * log.sample_time), *np.transpose(found))


def _in_band(
    errors: np.ndarray, response: np.ndarray, least_noise: float, memory: float, is_closed_loop: bool
) -> tuple[float, float]:
    """The misfit, and what noise would hide. In a band, so many steps as `memory` count as one."""
    weights, squares = np.abs(response) ** 2 + 1e-300, np.abs(errors) ** 2
    noise = max(float(np.median(squares)) / math.log(2), least_noise)
    hidden = math.sqrt(noise * memory / weights.sum())
    weights /= (scale := weights.max())
    independent = max(weights.sum() ** 2 / (weights @ weights) / memory, 1.0)
    bursts = (
        (weights @ squares - noise * weights.sum() * (1 + 3 / math.sqrt(independent))) / (weights @ weights) / scale
    )
    # In closed loop the input answers the errors, so that they go together even for a perfect model.
    steady = 0.0 if is_closed_loop else abs(np.vdot(response, errors)) / (weights.sum() * scale) - 2 * hidden
    return _WORST_OVER_MEAN * max(math.sqrt(max(bursts, 0.0)), steady), hidden


def _on_even_steps(model: Candidate, step: float) -> list[np.ndarray]:
    """For each record: the errors of its rows, and the part of the readings that the model owes to the input."""
    log, estimate = model.log, model.estimate
    points = estimate.experiment.points
    response = model.response_through(["gain", *NUMERATOR])
    pieces = []
    for record, span in zip(estimate.experiment.records, points.spans, strict=True):
        read = span.start + np.flatnonzero(points.is_read[0, span])
        if len(read) < 2:
            continue
        times, errors = points.times[read], estimate.errors[0, read]
        if record.counts.max() > 1:  # averaged points have less noise than rows, and not all of them as much
            rows = np.flatnonzero((log.times >= times[0]) & (log.times <= times[-1]) & np.isfinite(log.scaled_readings))
            rows = rows[
                points.is_read[0, span][
                    np.minimum(np.searchsorted(record.times, log.times[rows]), len(record.times) - 1)
                ]
            ]
            rows = rows[: len(rows) // int(step) * int(step)]
            errors = log.scaled_readings[rows] - np.interp(log.times[rows], times, points.readings[0, read] - errors)
            times, errors = (each.reshape(-1, int(step)).mean(axis=1) for each in (log.times[rows], errors))
        grid = np.arange(times[0], times[-1] + step / 2, step)
        pieces.append(np.array([np.interp(grid, times, errors), np.interp(grid, points.times[span], response[span])]))
    return pieces
