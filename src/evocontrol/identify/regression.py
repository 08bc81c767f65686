"""Least squares for one form of model.

The gain, the offset and the state at the start enter linearly and are solved for outright, which leaves at
most three unknowns to search: the dead time and the logarithms of the lags.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from evocontrol.identify.process import ProcessModel, Steps
from evocontrol.identify.record import Record

# At rest; at rest until the input stepped in the first row from an unknown level; in any state, after gaps too.
Start = Literal["rest", "stepped", "moving"]

GRID_POINTS = 250
_UNIT_STEP = Steps(np.zeros(1), np.ones(1))


@dataclass(frozen=True)
class Trial:
    """A model of unit gain, laid over a record."""

    record: Record
    shape: ProcessModel
    start: Start

    @cached_property
    def regressors(self) -> np.ndarray:
        return np.stack(self.columns(self.record.times, self.shape.dead_time), axis=-1)

    def columns(self, times: np.ndarray, dead_time: float | np.ndarray) -> list[np.ndarray]:
        """The response to the input, the offset, and then the responses to what came before the log."""
        shape, resumptions = replace(self.shape, dead_time=0.0), self.record.resumptions
        columns = [shape.response(self.record.steps, times - dead_time), np.ones_like(times)]
        if self.start == "stepped":
            columns.append(shape.response(_UNIT_STEP, times - dead_time - resumptions[0]))
        if self.start == "moving":
            # With a constant, step responses of different ages span the free motion.
            ages = [0.0, min(shape.time_constants)] if shape.inner_lag else [0.0]
            for index, begin in enumerate(resumptions):
                begun = times >= begin
                columns += [shape.response(_UNIT_STEP, times - begin + age) * begun for age in ages]
                columns += [begun * 1.0] * (index > 0)
        return columns

    @cached_property
    def coefficients(self) -> np.ndarray:
        return _solve(self.regressors, self.record.outputs, self.record.counts)

    @cached_property
    def fitted(self) -> np.ndarray:
        return self.regressors @ self.coefficients

    @cached_property
    def residuals(self) -> np.ndarray:
        return (self.record.outputs - self.fitted) * np.sqrt(self.record.counts)

    @cached_property
    def squares(self) -> float:
        return float(self.residuals @ self.residuals)

    @property
    def rms_error(self) -> float:
        times, outputs = self.record.readings
        errors = outputs - self.coefficients @ self.columns(times, self.shape.dead_time)
        return float(np.sqrt(np.mean(errors**2)))

    @cached_property
    def noise(self) -> float:
        """The deviation of the part of the error that is new in each reading."""
        return float(np.sqrt(np.mean(np.diff(self.residuals) ** 2) / 2))

    @property
    def misfit(self) -> float:
        """The RMS error that the noise does not account for."""
        return float(np.sqrt(max(0.0, self.squares - len(self.residuals) * self.noise**2) / self.record.counts.sum()))

    @cached_property
    def correlation_length(self) -> float:
        """How many neighbouring errors are worth one independent error."""
        count = len(self.residuals)
        correlation = np.fft.irfft(np.abs(np.fft.rfft(self.residuals, 2 * count)) ** 2)[:count]
        return max(1.0, 2 * correlation[: np.argmax(correlation <= 0)].sum() / (correlation[0] + 1e-300) - 1)

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.unknowns) + len(self.coefficients)

    @property
    def swing(self) -> float:
        """The range of the output that the input explains."""
        return float(np.ptp(self.regressors[:, 0] * self.coefficients[0]))

    @property
    def model(self) -> ProcessModel:
        return replace(self.shape, gain=float(self.coefficients[0]))

    @property
    def rest_input(self) -> float:
        """An input that holds the model still, at the output of the offset."""
        # The next coefficients weigh unit steps, which stand for input that the log lacks.
        steps = {"rest": 0, "stepped": 1, "moving": 2 if self.shape.inner_lag else 1}[self.start]
        return self.record.first_input - float(self.coefficients[2 : 2 + steps].sum()) / (self.model.gain or np.inf)

    @property
    def time_scale(self) -> float:
        """How long the output takes to get going."""
        bend = min(self.shape.time_constants) if self.shape.inner_lag else 0.0
        return self.shape.dead_time + bend + self.record.sample_time

    @property
    def unknowns(self) -> np.ndarray:
        return np.array([self.shape.dead_time, *(np.log(lag) for lag in (self.shape.lag, self.shape.inner_lag) if lag)])

    def moved(self, change: np.ndarray) -> Trial:
        dead_time, *logarithms = self.unknowns + change
        record = self.record
        lags = np.clip(np.exp(logarithms), 0.02 * record.sample_time, 1e3 * np.ptp(record.times)).tolist()
        lag = lags[0] if self.shape.lag else None
        shape = ProcessModel(1.0, max(float(dead_time), 0.0), lag, lags[-1] if self.shape.inner_lag else 0.0)
        return Trial(record, shape, self.start)

    def neighbours(self, size: float) -> Iterator[tuple[float, Trial]]:
        """A step in each unknown, for finite differences."""
        for index, unit in enumerate(np.eye(len(self.unknowns))):
            step = size * (self.time_scale if index == 0 else 1.0)
            yield step, self.moved(step * unit)

    def covariance(self, variance: float) -> np.ndarray:
        """Of the unknowns and then the gain's logarithm, for independent errors of this variance in the readings."""
        slopes = [(near.regressors @ self.coefficients - self.fitted) / step for step, near in self.neighbours(1e-4)]
        gain = self.regressors[:, 0] * self.coefficients[0]
        jacobian = np.column_stack([*slopes, gain, self.regressors[:, 1:]]) * np.sqrt(self.record.counts)[:, None]
        norms = np.linalg.norm(jacobian, axis=0) + 1e-100
        jacobian /= norms
        inverse = np.linalg.inv(jacobian.T @ jacobian + 1e-13 * np.eye(len(norms)))
        return (variance * inverse / np.outer(norms, norms))[: len(slopes) + 1, : len(slopes) + 1]


def _solve(regressors: np.ndarray, outputs: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Weighted least squares, over any leading axes of `regressors`."""
    weighted = np.swapaxes(regressors, -1, -2) * counts
    normal = weighted @ regressors
    norms = np.sqrt(np.einsum("...ii->...i", normal)) + 1e-100
    normal = normal / (norms[..., None] * norms[..., None, :]) + 1e-12 * np.eye(norms.shape[-1])
    level = outputs.mean()
    solution = np.linalg.solve(normal, (weighted @ (outputs - level) / norms)[..., None])[..., 0] / norms
    solution[..., 1] += level
    return solution


def survey(record: Record, shapes: list[ProcessModel], start: Start) -> Trial:
    """The best of `shapes`, each tried at every dead time of a grid, on a few of the points."""
    stride = max(1, len(record.times) // GRID_POINTS)
    times, outputs, counts = record.times[::stride], record.outputs[::stride], record.counts[::stride]
    dead_times = np.r_[0.0, time_grid(record, 1.5, 0.6)]
    trials = []
    for shape in shapes:
        columns = Trial(record, shape, start).columns(times, dead_times[:, None])
        regressors = np.stack(np.broadcast_arrays(*columns), axis=-1)
        errors = outputs - (regressors @ _solve(regressors, outputs, counts)[..., None])[..., 0]
        squares = errors**2 @ counts
        trials.append((squares.min(), replace(shape, dead_time=float(dead_times[squares.argmin()]))))
    return Trial(record, min(trials, key=lambda trial: trial[0])[1], start)


def time_grid(record: Record, ratio: float, share: float) -> np.ndarray:
    """From one sample to `share` of the record, each about `ratio` times the last."""
    longest = max(share * np.ptp(record.times), 2 * record.sample_time)
    count = np.log(longest / record.sample_time) / np.log(ratio)
    return np.geomspace(record.sample_time, longest, min(int(count) + 2, 40))


def descend(trial: Trial) -> Trial:
    """Levenberg-Marquardt. Importing SciPy's would take longer than all of the fit."""
    damping = 1e-3
    for _ in range(40):
        jacobian = np.array([(trial.residuals - near.residuals) / step for step, near in trial.neighbours(1e-4)])
        if trial.shape.dead_time == 0 and jacobian[0] @ trial.residuals < 0:
            jacobian[0] = 0.0  # it rests on its bound
        normal, gradient = jacobian @ jacobian.T, jacobian @ trial.residuals
        for _ in range(8):
            change = np.linalg.solve(normal + np.diag(damping * np.diag(normal) + 1e-200), gradient)
            change[1:] = np.clip(change[1:], -1.5, 1.5)
            better = trial.moved(change)
            if better.squares < trial.squares:
                break
            damping *= 8
        else:
            break
        gained = 1 - better.squares / trial.squares
        trial, damping = better, max(damping / 10, 1e-9)
        if gained < 0.02 / len(trial.residuals):  # far below what the noise lets one tell apart
            break
    return trial
