"""How far a fitted model can be trusted, and the reasons to refuse it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from evocontrol.errors import InputError
from evocontrol.identify.logs.log import Log
from evocontrol.identify.process import Steps
from evocontrol.identify.regression import Trial, descend

DEVIATIONS = 2.5
LEAST_SPREAD = 0.1
MOST_SPREAD = 0.5
MOST_MISFIT = 0.05  # RMS, of the fitted range
MOST_PEAK_MISFIT = 0.15

Range = tuple[float, float]


@dataclass(frozen=True)
class Spread:
    """The range of each of the model's parameters. `rate` is gain / lag, or an integrator's gain."""

    gain: Range
    rate: Range
    dead_time: Range
    lag: Range | None
    inner_lag: Range | None


def trusted_spread(trial: Trial, log: Log) -> Spread:
    """The ranges that the true plant should lie in, unless the log cannot support this model."""
    record, model = trial.record, trial.model
    variance = trial.squares / max(1, len(record.times) - trial.size) * trial.correlation_length
    covariance = trial.covariance(variance)
    if model.integrating:  # a slight leak would pass for less dead time
        leaky = replace(trial, shape=replace(trial.shape, lag=20 * float(np.ptp(record.times))))
        covariance[0, 0] = max(covariance[0, 0], leaky.covariance(variance)[0, 0])
    misfit = _check_fit(trial, covariance, log)
    spread = _spread(trial, covariance, max(LEAST_SPREAD, 2 * misfit))
    _check_length(trial, spread)
    _check_variety(trial, log)
    return _allow_for_gaps(trial, spread)


def check_excitation(log: Log) -> None:
    level = log.inputs[0]
    if np.ptp(log.inputs) == 0 and log.input_before is None:
        raise InputError(
            f"The input, {log.input}, never changes: it is {level:g} in every row. If it was stepped just before "
            "the first row, give its earlier value with --input-before. If not, log a test in which it moves."
        )
    if np.ptp(log.inputs) == 0 and log.input_before == level:
        raise InputError(
            f"The input, {log.input}, is {level:g} before and during the log. Log a test in which it moves."
        )
    if np.nanmin(log.outputs) == np.nanmax(log.outputs):
        raise InputError(f"The output, {log.output}, never changes. Check the sensor, or step the input further.")


def _check_fit(trial: Trial, covariance: np.ndarray, log: Log) -> float:
    """Refuse a model that misses the log. Returns its largest lasting error, as a share of the fitted range."""
    record, model, swing = trial.record, trial.model, trial.swing
    window = np.ones(int(np.clip(trial.time_scale / record.sample_time / 4, 1, len(record.times) / 20 + 1)))
    counts = np.convolve(record.counts, window, "valid")
    lasting = np.abs(np.convolve(trial.residuals * np.sqrt(record.counts), window, "valid")) / counts
    peak = max(0.0, float(np.max(lasting - 4 * trial.noise / np.sqrt(counts))))
    if not swing or (swing < 2 * trial.noise and DEVIATIONS**2 * covariance[-1, -1] > 0.2**2):
        raise InputError(
            f"The output, {log.output}, shows no response to the input, {log.input}, beyond its noise "
            f"({trial.noise:.3g} RMS). Check the columns, or step the input further and log for longer."
        )
    if trial.misfit > MOST_MISFIT * swing or peak > MOST_PEAK_MISFIT * swing:
        raise InputError(
            f"The fit is poor: the best model ({model.kind}) misses {log.output} by {trial.misfit:.3g} RMS and by "
            f"up to {peak:.3g}, where {log.input} explains a range of {swing:.3g}. The plant may be nonlinear or "
            "disturbed, or the columns may be the wrong ones. Try smaller steps around one operating point."
        )
    return float(peak / swing)


def _spread(trial: Trial, covariance: np.ndarray, floor: float) -> Spread:
    model = trial.model

    def share(*weights: tuple[int, int]) -> float:
        """Of a product of powers of the parameters, each given as (index, power)."""
        vector = np.zeros(len(covariance))
        for index, power in weights:
            vector[index] = power
        return min(DEVIATIONS * math.sqrt(abs(vector @ covariance @ vector)), 1e3)

    def around(value: float, doubt: float) -> Range:
        width = max(floor, doubt)
        low, high = sorted([value * max(1 - width, 0.5 / (1 + width)), value * (1 + width)])
        return low, high

    late = max(floor * model.dead_time, DEVIATIONS * math.sqrt(abs(covariance[0, 0])), 0.5 * trial.record.sample_time)
    gain = around(model.gain, share((-1, 1)))
    return Spread(
        gain=gain,
        rate=around(model.gain / model.lag, share((-1, 1), (1, -1))) if model.lag else gain,
        dead_time=(max(0.0, model.dead_time - late), model.dead_time + late),
        lag=around(model.lag, share((1, 1))) if model.lag else None,
        inner_lag=around(model.inner_lag, share((-2, 1))) if model.inner_lag else None,
    )


def _check_length(trial: Trial, spread: Spread) -> None:
    """Refuse a log that is too short, too coarse or too weak to pin the model down."""
    record, model = trial.record, trial.model
    sizes = np.abs(np.cumsum(record.steps.sizes))
    watched = record.times[-1] - record.steps.times[np.argmax(sizes >= 0.2 * sizes.max())]
    slowest = max(model.lag or 0.0, 2 * min(model.time_constants, default=0.0) * bool(model.inner_lag))
    needed = model.dead_time + (slowest or 0.5 * model.dead_time)
    if watched < needed:
        raise InputError(
            f"The log is too short: it ends {watched:.3g} s after the input moves, while the response is still "
            f"taking shape. Log for {3 * needed:.3g} s or more, until the output levels off or climbs steadily."
        )
    if model.lag and max(model.time_constants) < 0.7 * record.sample_time:
        raise InputError(
            f"The output follows the input within one sample ({record.sample_time:.3g} s), so the log does not "
            "show the plant's lag. Log at least ten times as often."
        )
    for name, value, bounds in (("gain", model.gain, spread.gain), ("lag", model.lag, spread.lag)):
        if value and bounds and (doubt := max(map(abs, bounds)) / abs(value) - 1) > MOST_SPREAD:
            raise InputError(
                f"The log leaves the plant's {name} too uncertain: {value:.3g}, give or take {doubt:.0%}. Start from "
                "rest, step the input further, and log until the output levels off or climbs steadily."
            )
    if spread.dead_time[1] - model.dead_time > max(3 * trial.time_scale, 0.2 * (model.lag or 0), 0.05 * watched):
        raise InputError(
            f"The log leaves the plant's dead time too uncertain: anything up to {spread.dead_time[1]:.3g} s. "
            "Start from rest, and move the input in steps."
        )


def _check_variety(trial: Trial, log: Log) -> None:
    """Refuse a log in which the output is just the input, scaled and shifted: any model passes through that."""
    record = trial.record
    weights = np.sqrt(record.counts)
    inputs = [np.interp(record.times + k * record.sample_time, log.times, log.inputs) for k in (-1, 0)]
    inside = record.times > record.sample_time
    regressors = (np.array([*inputs, np.ones_like(weights)]) * weights).T[inside]
    outputs = (record.outputs * weights)[inside]
    errors = outputs - regressors @ np.linalg.lstsq(regressors, outputs)[0]
    if errors @ errors < trial.squares:
        raise InputError(
            f"The input, {log.input}, varies too slowly or at one frequency only, so the log cannot tell lag "
            "from dead time. Start from rest, and move the input in steps."
        )


def _allow_for_gaps(trial: Trial, spread: Spread) -> Spread:
    """Widen the dead time by what it would be had the input moved at the start of each gap, not at its end."""
    record = trial.record
    unseen = record.steps.times - record.earliest_steps
    if not unseen.any():
        return spread
    early = replace(record, steps=Steps(record.earliest_steps, record.steps.sizes))
    worst = int(np.argmax(unseen * np.abs(record.steps.sizes)))
    shifted = replace(trial.shape, dead_time=trial.shape.dead_time + unseen[worst])
    other = min(
        (descend(Trial(early, shape, trial.start)) for shape in (trial.shape, shifted)),
        key=lambda t: t.squares,
    )
    if other.squares > 1.5 * trial.squares:
        return spread
    extra = max(0.0, other.shape.dead_time - trial.shape.dead_time)
    if extra > trial.time_scale:
        raise InputError(
            f"The input moved during a gap in the log, between {record.earliest_steps[worst]:.6g} s and "
            f"{record.steps.times[worst]:.6g} s, so the dead time cannot be told. Log the test without that gap."
        )
    return replace(spread, dead_time=(spread.dead_time[0], spread.dead_time[1] + extra))
