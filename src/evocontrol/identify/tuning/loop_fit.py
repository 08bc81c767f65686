"""All that `tune` learns of one loop from its log."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from evocontrol.identify.fitting.feedback import has_feedback
from evocontrol.identify.fitting.search import unexplained
from evocontrol.identify.fitting.summary import SHOWN_POINTS, fit_percent
from evocontrol.identify.tuning import refusals
from evocontrol.identify.tuning.candidate import Candidate
from evocontrol.identify.tuning.loop_log import LoopLog
from evocontrol.identify.tuning.model_error import model_error
from evocontrol.identify.tuning.notes import notes_on
from evocontrol.identify.tuning.operating_points import (
    POINTS,
    OperatingPoint,
    is_nonlinear,
    levels_reached,
    operating_point,
    resting_input,
)
from evocontrol.identify.tuning.process import ProcessModel
from evocontrol.identify.tuning.structure import best_model
from evocontrol.identify.tuning.uncertainty import LEAST_SPREAD, Doubt, doubt, response_time

Range = tuple[float, float]


@dataclass(frozen=True)
class Spread:
    """Each parameter's range over all operating points. `rate` is gain / lag, or an integrator's gain."""

    gain: Range
    rate: Range
    dead_time: Range
    lag: Range | None
    inner_lag: Range | None


@dataclass(frozen=True)
class Fit:
    model: ProcessModel  # at the middle of the input's range
    points: tuple[OperatingPoint, ...]  # across that range; only one, if the plant is the same throughout
    doubt: Doubt
    rms_error: float
    percent: float  # 100 (1 − ‖error‖ / ‖reading − mean‖)
    is_predicted: bool  # whether those two are of predicting each reading, since no simulation stays on the log
    noise: float  # the deviation of the readings' own scatter, rounding included
    rest_input: float  # an input at which the model is still
    closed_loop: bool
    times: np.ndarray  # these four, thinned, show the fit
    inputs: np.ndarray
    measured: np.ndarray
    fitted: np.ndarray
    notes: tuple[str, ...]

    @property
    def dead_times(self) -> Range:
        return max(self.model.dead_time - self.doubt.dead_time, 0.0), self.model.dead_time + self.doubt.dead_time

    @property
    def spread(self) -> Spread:
        def over_points(name: str, width: Any, divisor: str | None = None) -> Range | None:
            if not getattr(self.model, name):
                return None
            values = [
                getattr(each.model, name) / ((divisor and getattr(each.model, divisor)) or 1) for each in self.points
            ]
            ends = np.array(values) * np.exp(np.outer([-1, 1], width))
            return float(ends.min()), float(ends.max())

        gain = over_points("gain", self.doubt.gains) or (0.0, 0.0)
        rate = (
            over_points("gain", np.array(self.doubt.gains) + LEAST_SPREAD * (not self.model.integrating), "lag") or gain
        )
        return Spread(
            gain, rate, self.dead_times, over_points("lag", LEAST_SPREAD), over_points("inner_lag", LEAST_SPREAD)
        )

    def at(self, held: float) -> float:
        """The output that this input holds."""
        inputs, outputs = zip(*((point.input, point.output) for point in self.points), strict=True)
        if self.model.integrating or self.model.unstable:
            return outputs[0]
        nearest = self.points[0 if held < inputs[0] else -1]
        beyond = held - min(max(held, inputs[0]), inputs[-1])
        return float(np.interp(held, inputs, outputs)) + nearest.model.gain * beyond


def fit_loop(log: LoopLog) -> Fit:
    """The simplest model that explains the log and how far it can be trusted, unless that is too little to be safe."""
    refusals.check_excitation(log)
    model = best_model(log)
    refusals.check_found(model)
    estimate, closed_loop = model.estimate, has_feedback(model.estimate)
    reached = levels_reached(model) if model.is_stable else (-1.0, 1.0)
    inputs = np.linspace(*_working_range(model), POINTS).tolist() if is_nonlinear(model) else [0.0]
    points = tuple(operating_point(model, scaled, reached) for scaled in inputs)
    middle = points[len(points) // 2].model

    predicted, is_predicted = _predictions(model)
    grid = estimate.experiment.points
    errors, is_read = grid.errors(predicted), grid.is_read[0]
    # What is new in a reading includes loads. Only the part that is gone by the next one would shake the input.
    steps = np.diff(estimate.errors[0, is_read]) * np.minimum(
        grid.weights[0, is_read][1:], grid.weights[0, is_read][:-1]
    )
    noise = max(math.sqrt(np.mean(steps**2) / 2) * log.output_half, log.resolution / math.sqrt(12))
    noise = min(noise, max(float(estimate.noise.deviations[0]) * log.output_half, log.resolution / math.sqrt(12)))
    response = response_time(middle, middle.dead_time + 0.5 * log.sample_time, noise / (2 * log.input_halves[0]))
    found = doubt(model, inputs, reached, model_error(model, closed_loop), response)
    refusals.check_trusted(model, middle, found, noise)

    shown = np.flatnonzero(grid.times * grid.weights[0] + is_read)[:: -(-int(is_read.sum()) // SHOWN_POINTS)]
    rows = np.maximum(np.searchsorted(log.times, grid.times[shown], side="right") - 1, 0)
    return Fit(
        model=middle,
        points=points,
        doubt=found,
        rms_error=math.hypot(
            float(grid.rms(errors)[0]) * log.output_half, noise * math.sqrt(1 - is_read.sum() / (grid.weights**2).sum())
        ),
        percent=fit_percent(errors[0, is_read], grid.readings[0, is_read]),
        is_predicted=is_predicted,
        noise=noise,
        rest_input=resting_input(model),
        closed_loop=closed_loop,
        times=grid.times[shown] * log.sample_time,
        inputs=log.inputs[0, rows],
        measured=log.output_middle + log.output_half * grid.readings[0, shown],
        fitted=log.output_middle + log.output_half * predicted[0, shown],
        notes=tuple(notes_on(model, middle, found, closed_loop)),
    )


def _working_range(model: Candidate) -> tuple[float, float]:
    """The scaled inputs that the log held for some time. A spike of a controller's output is no operating point."""
    log = model.log
    low, high = np.quantile(log.scaled_inputs[0, :: -(-len(log.times) // 10_000)], [0.01, 0.99]).tolist()
    return (low, high) if high > low else (-1.0, 1.0)


def _predictions(model: Candidate) -> tuple[np.ndarray, bool]:
    """Simulated, if that stays on the log, and otherwise each from the readings before it."""
    estimate = model.estimate
    points = estimate.experiment.points
    if estimate.load is None and (estimate.plain_weight or unexplained(estimate) < 0.5):
        return points.filled - estimate.errors, False
    news = np.divide(
        estimate.noise.whitened(estimate.errors),
        estimate.noise.scales,
        where=estimate.noise.scales > 0,
        out=np.zeros(points.filled.shape),
    )
    return points.filled - news, True
