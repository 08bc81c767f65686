"""The logs that hold too little to be safe with, and what to record in their place."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np

from evocontrol.errors import InputError
from evocontrol.identify.fitting.least_squares import descend
from evocontrol.identify.fitting.record import Held, running_median
from evocontrol.identify.tuning.candidate import PRICE, Candidate
from evocontrol.identify.tuning.loop_log import LARGE_MOVE, LoopLog
from evocontrol.identify.tuning.process import ProcessModel
from evocontrol.identify.tuning.uncertainty import UNTRUSTED, Doubt

_STEP_TEST = (
    "Start from rest, step the input well clear of the noise, and log until the output levels off or climbs steadily."
)
_NEW_SHARE = 1e-3  # of a signal's variance; with less that is its own, it is a copy
_FAR = 0.4  # of the range of the readings after a step
_SMOOTHED = 5  # readings
_LONG_HOLD = 0.1  # of the log
_SETTLED = 0.05  # of the readings' change between two holds, by which they may still move in the last third of each


def check_excitation(log: LoopLog) -> None:
    level = log.inputs[0, 0]
    if np.ptp(log.inputs[0]) == 0 and log.input_before is None:
        raise InputError(
            f"The input, {log.input}, never changes: it is {level:g} in every row. If it was stepped just before "
            "the first row, give its earlier value with --input-before. If not, log a test in which it moves."
        )
    if np.ptp(log.inputs[0]) == 0 and log.input_before == level:
        raise InputError(
            f"The input, {log.input}, is {level:g} before and during the log. Log a test in which it moves."
        )
    if np.nanmin(log.readings) == np.nanmax(log.readings):
        raise InputError(f"The output, {log.output}, never changes. Check the sensor, or step the input further.")
    if np.abs(log.moves[1]).sum() < LARGE_MOVE:
        row = int(np.argmax(np.abs(np.diff(log.inputs[0]))))
        raise InputError(
            f"The input moved during a gap in the log, between {log.log.times[row]:.6g} s and "
            f"{log.log.times[row + 1]:.6g} s, so the dead time cannot be told. Log the test without that gap."
        )
    if log.sides and np.ptp(log.inputs[0]):
        some = log.scaled_inputs[:, :: -(-len(log.times) // 10_000)]
        others = np.vstack([some[1:], np.ones(some.shape[1])]).T
        if np.var(some[0] - others @ np.linalg.lstsq(others, some[0])[0]) < _NEW_SHARE * np.var(some[0]):
            raise InputError(
                f"The input, {log.input}, only moves together with another, so their effects cannot be told apart. "
                "Log a test that steps one at a time."
            )


def check_found(model: Candidate) -> None:
    if not (model.estimate.is_finite and model.p.gain):
        raise InputError(f"No model follows {model.log.output}. Check the columns. {_STEP_TEST}")


def check_trusted(model: Candidate, linear: ProcessModel, doubt: Doubt, noise: float) -> None:
    log, seconds = model.log, model.log.sample_time
    times, sizes = log.moves
    moved = times[np.argmax(np.abs(np.cumsum(sizes)) >= 0.2 * np.abs(np.cumsum(sizes)).max())]
    watched = (model.estimate.experiment.records[-1].times[-1] - moved) * seconds
    if doubt.bound.min() > UNTRUSTED or not _needs_the_input(model):
        raise InputError(
            f"The output, {log.output}, shows no response to the input, {log.input}, that stands out from its noise "
            f"({noise:.3g} RMS) and its other motion. Check the columns. {_STEP_TEST}"
        )
    lesser = linear.time_constants[not (linear.integrating or linear.unstable) :]
    if watched < (needed := 1.5 * linear.dead_time + (max(lesser, default=0.0) if log.is_one_step else 0.0)):
        raise InputError(
            f"The log is too short: it ends {watched:.3g} s after the input moves, while the response is still "
            f"taking shape. Log for {5 * needed:.3g} s or more, until the output levels off or climbs steadily."
        )
    _check_variety(model)
    _check_sign(model)
    _check_direction(model)


def _needs_the_input(model: Candidate) -> bool:
    """Whether the fit is clearly worse with the input held at its mean. A free start or load can mimic a response."""
    experiment, mean = model.estimate.experiment, model.log.scaled_inputs[0].mean(keepdims=True)
    if model.log.is_one_step:  # the step from the earlier input to that mean would stand in for it
        return True
    records = [
        replace(each, inputs=(Held(np.array([each.start]), mean), *each.inputs[1:])) for each in experiment.records
    ]
    still = model.changed(experiment=experiment.with_records(records))
    goal = model.estimate.deviance + 2 * PRICE
    return descend(still.estimate, steps=15, tolerance=0.3, rival=goal).deviance > goal


def _check_variety(model: Candidate) -> None:
    """Refuse a log in which the input is one steady wave: any model passes through that."""
    log, points = model.log, model.estimate.experiment.points
    if log.is_one_step or len(log.moves[0]) < 0.2 * points.totals[0]:
        return
    is_read = points.is_read[0] & (points.times > 1)
    inputs = [np.interp(points.times[is_read] + shift, log.times, log.scaled_inputs[0]) for shift in (-1, 0)]
    regressors = np.array([*inputs, np.ones(is_read.sum())]).T
    errors = points.readings[0, is_read] - regressors @ np.linalg.lstsq(regressors, points.readings[0, is_read])[0]
    is_wave = np.var(np.diff(inputs[1], 2)) < 0.5 * np.var(np.diff(inputs[1]))
    if is_wave and errors @ errors < 1.2 * np.sum(model.estimate.errors[0, is_read] ** 2):
        raise InputError(
            f"The input, {log.input}, varies too slowly or at one frequency only, so the log cannot tell lag "
            f"from dead time. {_STEP_TEST}"
        )


def _check_sign(model: Candidate) -> None:
    """Integral action runs away if the steady gain has the other sign. With zeros, quick motion cannot tell it."""
    if not model.is_mostly_transient or _shows_steady_gain(model):
        return
    estimate, row, swing = model.estimate, model.free.index("gain"), model.swing_through(["gain"])
    plain = estimate.changed(plain_weight=0.0)
    deviation = float(np.sqrt(abs(plain.covariance[row, row]) * plain.burstiness))
    if abs(model.p.gain) < 3 * deviation or swing < 4 * float(estimate.experiment.points.rms(estimate.errors)[0]):
        raise InputError(
            f"The output, {model.log.output}, answers to quick changes of {model.log.input}, but the log does not show "
            "which way a steady input moves it, and integral action needs that. Hold each step of the input until the "
            "output settles. If it always comes back, no PID can hold it at a setpoint."
        )


def _check_direction(model: Candidate) -> None:
    """Refuse a lone step after which the reading first goes far against the model's gain."""
    log, (times, sizes) = model.log, model.log.moves
    if not log.is_one_step:
        return
    points, step = model.estimate.experiment.points, int(np.argmax(np.abs(sizes)))
    read = points.times[points.is_read[0]]
    readings = points.readings[0, points.is_read[0]]
    is_before = read <= times[step]
    readings = readings - read * _ongoing_slope(model, read[is_before], readings[is_before])
    since = readings[np.searchsorted(read, times[step]) :]
    if len(since) > 2 * _SMOOTHED:
        moved = running_median(since, _SMOOTHED) - np.median(since[:_SMOOTHED])
        if moved[np.argmax(np.abs(moved) > _FAR * np.ptp(moved))] * sizes[step] * model.p.gain < 0:
            raise InputError(
                f"After the step of {log.input}, the output, {log.output}, goes far one way and then the other. One "
                "step cannot tell an inverse response from a disturbance, so log a test that also steps back."
            )


def _ongoing_slope(model: Candidate, times: np.ndarray, readings: np.ndarray) -> float:
    """How the reading would have gone on without the step, from these readings before it."""
    if len(times) < _SMOOTHED:
        return 0.0
    (slope, _), covariance = np.polyfit(times, readings, 1, cov=True)
    if not model.is_stable:
        return float(slope) * model.log.may_start_in_motion
    # A free start can make up for any drift, and one that began only with the step is the response.
    drift, slack = 0.0 if model.starts_in_motion else model.p.drift, 3 * np.sqrt(covariance[0, 0])
    return float(np.clip(drift, min(slope - slack, 0), max(slope + slack, 0)))


def _shows_steady_gain(model: Candidate) -> bool:
    """Whether the readings settle after two long holds of the input in turn, and as far apart as to leave no doubt."""
    log, (times, sizes) = model.log, model.log.moves
    starts, inputs = np.r_[0.0, times], np.r_[0.0, np.cumsum(sizes)]
    ends, holds = np.r_[times, log.times[-1]], []
    for hold in np.flatnonzero(ends - starts > _LONG_HOLD * log.span):
        first, last = np.searchsorted(log.times, [(starts[hold] + 2 * ends[hold]) / 3, ends[hold]])
        late = log.scaled_readings[first:last]
        if len(late := late[np.isfinite(late)]) >= 4:
            earlier, later = map(np.mean, np.array_split(late, 2))
            holds.append((inputs[hold], later, abs(later - earlier)))
    changes = [
        ((later - earlier) * np.sign((after - before) * model.p.gain), max(creep, next_creep))
        for (before, earlier, creep), (after, later, next_creep) in pairwise(holds)
        if abs(after - before) > LARGE_MOVE
    ]
    # The scaled readings span 2, so a change of 1 is half of all their motion.
    is_clear = any(change > 1 and creep < _SETTLED * change for change, creep in changes)
    return is_clear and all(change > 0 for change, _ in changes)
