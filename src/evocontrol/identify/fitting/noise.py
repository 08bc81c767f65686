"""What the errors of a fit have in common from one reading to the next, and the filter that takes that out.

Each error is predicted from the means of earlier ones, over spans that double with their age. Ten coefficients then
follow anything from sensor noise with a short memory to a slow drift. Least squares on what is left is the
prediction-error method, which is also right for a log taken in closed loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from evocontrol.identify.fitting.record import Record, running_median

_AGES = (1, 2, 3, 4, 5, 7, 11, 19, 35, 67, 131)  # at which the spans begin, in points
_READINGS_FOR_AN_AGE = 5  # a record must be so many times as long as the oldest error that predicts another
_LONG_GAP = 6  # times the usual step between readings
_SPIKE = 4.5  # deviations


class PaddedRecords:
    """All records in one row, with enough empty points before each that no span reaches into another."""

    def __init__(self, records: Sequence[Record], finest: float) -> None:
        longest = max(len(record.times) for record in records)
        self.ages = [age for age in _AGES if age <= max(3, longest / _READINGS_FOR_AN_AGE)]
        self.pad = pad = self.ages[-1]
        ends = np.cumsum([pad + len(record.times) for record in records])
        self.spans = [slice(end - len(record.times), end) for record, end in zip(records, ends, strict=True)]
        self.readings = np.full((len(records[0].readings), ends[-1]), np.nan)
        counts, self.times, is_inside = np.zeros(self.readings.shape), np.zeros(ends[-1]), np.zeros(ends[-1], bool)
        for record, span in zip(records, self.spans, strict=True):
            self.readings[:, span], counts[:, span] = record.readings, record.counts
            self.times[span], is_inside[span] = record.times, True
        self.is_read, self.weights = counts > 0, np.sqrt(counts)
        self.totals = self.is_read.sum(axis=1)
        self.filled = np.nan_to_num(self.readings)
        known = np.ma.masked_invalid(self.readings)
        self.floor = np.maximum(finest * known.ptp(axis=1).filled(1), 1e-12 * abs(known).max(axis=1).filled(1) + 1e-100)
        # As a predictor, a missing error is the last one before it.
        latest = np.maximum.accumulate(np.where(self.is_read | ~is_inside, np.arange(ends[-1]), 0), axis=1)
        self.predictable = self.weights * ~np.array([_after_gaps(row & is_inside, self.spans) for row in self.is_read])
        self._latest = None if (self.is_read == is_inside).all() else latest

    def errors(self, predicted: np.ndarray) -> np.ndarray:
        """How far each reading is above its prediction; 0 where there is none."""
        return np.where(self.is_read, self.filled - predicted, 0.0)

    def held(self, errors: np.ndarray) -> np.ndarray:
        return errors if self._latest is None else errors[..., np.arange(len(self._latest))[:, None], self._latest]

    def rms(self, errors: np.ndarray) -> np.ndarray:
        """For each sensor, over the rows that the points stand for."""
        counts = self.weights**2
        return np.sqrt((errors**2 * counts).sum(axis=-1) / np.maximum(counts.sum(axis=-1), 1))

    def past(self, errors: np.ndarray, spans: int) -> list[np.ndarray]:
        """For each span, the mean of the errors in it. The first pad is left out."""
        totals, end = np.cumsum(errors, axis=-1), errors.shape[-1]
        until = [totals[..., self.pad - age : end - age] for age in self.ages[: spans + 1]]
        widths = np.diff(self.ages)
        return [
            (later - earlier) * (1 / width) for (later, earlier), width in zip(pairwise(until), widths, strict=False)
        ]


def _after_gaps(is_read: np.ndarray, spans: Sequence[slice]) -> np.ndarray:
    """The first few readings after an unusually long run of missing ones. What came before says little of them."""
    found = np.zeros(len(is_read), bool)
    for span in spans:
        if len(read := span.start + np.flatnonzero(is_read[span])) > 2:
            resumed = 1 + np.flatnonzero(np.diff(read) > _LONG_GAP * np.median(np.diff(read)))
            found[read[np.minimum(resumed[:, None] + np.arange(3), len(read) - 1)]] = True
    return found


@dataclass(frozen=True, eq=False)
class Noise:
    """A sensor's predictors are the present errors of the sensors before it, and then all sensors' past spans."""

    points: PaddedRecords
    coefficients: list[np.ndarray]  # for each sensor; those of its last predictors may be left out
    deviations: np.ndarray  # of what is left, for a point of one row
    scales: np.ndarray  # sensors × points, which turn what is left into deviations
    deviance: float  # twice the negative log-likelihood, with a price for each coefficient

    @classmethod
    def of(cls, points: PaddedRecords, errors: np.ndarray, coloured: bool) -> Noise:
        """With as many spans as pay for themselves, if `coloured`; and otherwise white."""
        sensors, pad, weights = len(errors), points.pad, points.predictable if coloured else points.weights
        held, spans = points.held(errors), (len(points.ages) - 1) * coloured
        past = np.array(points.past(held, spans)).reshape(-1, errors.shape[1] - pad) if spans else held[:0, pad:]
        # As if white noise of the floor's size were added, so that a log with none does not magnify the finest misfit.
        added = (points.floor**2 / np.diff(points.ages)[:spans, None]).ravel()
        coefficients, variances, deviance = [], np.empty(sensors), 0.0
        for sensor, count in enumerate(points.totals):
            earlier = sensor * coloured
            columns = np.vstack([held[:earlier, pad:], past, held[sensor, pad:]]) * weights[sensor, pad:]
            gram = columns @ columns.T
            ridge = np.r_[points.floor[:earlier] ** 2, added, points.floor[sensor] ** 2]
            gram[np.diag_indices_from(gram)] += max(count, 1) * ridge + 1e-13 * gram.diagonal()
            factor = np.linalg.cholesky(gram)
            # The last row of the factor holds what each predictor, in turn, adds to the explanation.
            left = np.cumsum(factor[-1, ::-1] ** 2)[::-1]
            used = np.arange(len(left))
            deviances = count * np.log(left / np.maximum(count, 1)) + np.log(max(count, 3)) * used
            best = int(np.argmin(deviances[: count // 4 + 1]))
            coefficients.append(np.linalg.solve(factor[:best, :best].T, factor[-1, :best]))
            variances[sensor], deviance = left[best] / max(count, 1), deviance + deviances[best]
        scales = weights / np.sqrt(variances)[:, None]
        if coloured:  # nothing predicts a record's first error
            firsts = [span.start for span in points.spans]
            scales[:, firsts] *= np.minimum(np.sqrt(variances) / (points.rms(errors) + points.floor), 1)[:, None]
        return cls(points, coefficients, np.sqrt(variances), scales, float(deviance))

    @property
    def is_white(self) -> bool:
        return not any(len(own) > sensor for sensor, own in enumerate(self.coefficients))

    def _predictors(self, held: np.ndarray) -> list[list[np.ndarray]]:
        sensors = len(self.coefficients)
        spans = max(-(-(len(own) - sensor) // sensors) for sensor, own in enumerate(self.coefficients))
        past = [
            span[..., n, :] for span in (self.points.past(held, spans) if spans > 0 else ()) for n in range(sensors)
        ]
        present = [held[..., n, self.points.pad :] for n in range(sensors)]
        return [[*present[:sensor], *past][: len(own)] for sensor, own in enumerate(self.coefficients)]

    def whitened(self, errors: np.ndarray) -> np.ndarray:
        """What is new in each error, in deviations. There may be further axes in front."""
        if not any(map(len, self.coefficients)):
            return errors * self.scales
        left = errors.copy()
        for sensor, predictors in enumerate(self._predictors(self.points.held(errors))):
            for coefficient, predictor in zip(self.coefficients[sensor], predictors, strict=True):
                left[..., sensor, self.points.pad :] -= coefficient * predictor
        return left * self.scales

    def amplitudes(self, sensor: int, length: int) -> np.ndarray:
        """The square root of a sensor's error spectrum, at the frequencies of a Fourier transform of this length."""
        alone, taps = self.coefficients[sensor][2 * sensor :: len(self.coefficients)], np.zeros(length)
        taps[0] = 1
        for (first, last), coefficient in zip(pairwise(self.points.ages), alone, strict=False):
            taps[first:last] = -coefficient / (last - first)
        return self.deviations[sensor] / np.maximum(np.abs(np.fft.fft(taps)), 1e-6)

    def own_sensitivities(self, errors: np.ndarray) -> np.ndarray:
        """The derivatives of the whitened errors by the coefficients, up to sign."""
        sensitivities = np.zeros((sum(map(len, self.coefficients)), *errors.shape))
        each = ((n, row) for n, rows in enumerate(self._predictors(self.points.held(errors))) for row in rows)
        for slope, (sensor, predictor) in zip(sensitivities, each, strict=True):
            slope[sensor, self.points.pad :] = predictor
        return sensitivities * self.scales


def spikes(points: PaddedRecords, errors: np.ndarray) -> np.ndarray:
    """Which readings, alone or in pairs, stand far out from the errors beside them."""
    found = np.zeros(errors.shape, bool)
    for sensor, row in enumerate(errors):
        for span in points.spans:
            if len(read := span.start + np.flatnonzero(points.is_read[sensor, span])) > 10:
                apart = np.abs(row[read] - running_median(row[read], 5)) * points.weights[sensor, read]
                usual = np.quantile(np.abs(np.diff(row[read])) * points.weights[sensor, read[1:]], 0.8) / 1.81
                found[sensor, read] = apart > _SPIKE * max(usual, 3 * points.floor[sensor])
    return found
