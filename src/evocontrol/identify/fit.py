"""The simplest model that explains a log."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from evocontrol.identify.logs.log import Log
from evocontrol.identify.process import ProcessModel
from evocontrol.identify.record import Record, prepare
from evocontrol.identify.regression import Start, Trial, descend, survey, time_grid
from evocontrol.identify.trust import MOST_MISFIT, Spread, check_excitation, trusted_spread

PARAMETER_PRICE = 10.0  # in twice the log-likelihood: noise pays it about once in 600 logs
FINEST_ERROR = 1e-3  # of the output's range; no plant is linear beyond that
SHOWN_POINTS = 1000

_ESTIMATED_BEFORE = "The input seems to have been {:.3g} before the first row; --input-before sets it."


@dataclass(frozen=True)
class Fit:
    model: ProcessModel
    spread: Spread
    rms_error: float
    noise: float  # the deviation of the readings' own scatter, rounding included
    rest_input: float  # an input at which the model is still
    rest_output: float  # and its output there
    rivals: dict[str, float]  # the RMS error of each form of model
    times: np.ndarray  # these four, thinned, show the fit
    inputs: np.ndarray
    measured: np.ndarray
    fitted: np.ndarray
    notes: tuple[str, ...]


def fit_log(log: Log) -> Fit:
    """Fit first-order, second-order and integrating models with dead time, and keep the simplest that will do."""
    check_excitation(log)
    record = prepare(log)
    trials = _best_start(record, known_before=log.input_before is not None)
    trial = _simplest(trials)
    if trial.start == "stepped" and _was_off(trial, log):
        fit = fit_log(replace(log, input_before=0.0))
        return replace(fit, notes=(*fit.notes, _ESTIMATED_BEFORE.format(0)))
    record, model, notes = trial.record, trial.model, list(record.notes)

    spread = trusted_spread(trial, log)
    if trial.start == "stepped":
        notes.append(_ESTIMATED_BEFORE.format(trial.rest_input))
    if trial.start == "moving":
        notes.append("The plant was not at rest where the log starts or resumes, so its state there was fitted too.")
    if model.integrating:
        notes.append("The output does not level off within the log, so the model integrates.")

    shown = slice(None, None, -(-len(record.times) // SHOWN_POINTS))
    return Fit(
        model=model,
        spread=spread,
        rms_error=trial.rms_error,
        noise=max(trial.noise, _resolution(record.readings[1]) / math.sqrt(12)),
        rest_input=trial.rest_input,
        rest_output=float(trial.coefficients[1]),
        rivals={each.shape.kind: each.rms_error for each in trials},
        times=record.times[shown],
        inputs=log.inputs[np.searchsorted(log.times, record.times[shown], side="right") - 1],
        measured=record.outputs[shown],
        fitted=trial.fitted[shown],
        notes=tuple(notes),
    )


def _fit_forms(record: Record, start: Start) -> list[Trial]:
    lags = time_grid(record, 2.5, 1.0).tolist()
    first = descend(survey(record, [ProcessModel(1.0, 0.0, lag) for lag in lags], start))
    ramp = descend(survey(record, [ProcessModel(1.0, 0.0, None)], start))
    lagged_ramp = descend(survey(record, [ProcessModel(1.0, 0.0, None, lag) for lag in lags], start))

    # A second lag hides in the first-order fit's dead time. Ringing needs a search of its own.
    inner = 0.5 * first.shape.dead_time + 0.5 * record.sample_time
    split = Trial(record, replace(first.shape, dead_time=0.5 * first.shape.dead_time, inner_lag=inner), start)
    periods = time_grid(record, 1.7, 0.2).tolist()
    ringing = survey(record, [ProcessModel(1.0, 0.0, 0.6 * period, period / 0.6) for period in periods], start)
    second = min(descend(split), descend(ringing), key=lambda trial: trial.squares)

    def levels_off(trial: Trial) -> bool:
        """A lag that outlasts the log, and fits hardly better for it, is an integrator under another name."""
        lengths = (trial.shape.lag or 0) / np.ptp(record.times)
        return lengths < 1 or (lengths < 5 and 1.25 * trial.squares < min(ramp.squares, lagged_ramp.squares))

    return [*filter(levels_off, (first, second)), ramp, lagged_ramp]


def _best_start(record: Record, known_before: bool) -> list[Trial]:
    """Take the plant to be at rest, unless another start does away with most of the misfit."""
    trials = _fit_forms(record, "rest")
    if _surely_at_rest(record):
        return trials
    starts: list[Start] = ["moving"] if known_before else ["stepped", "moving"]
    for start in starts:
        best = min(trials, key=lambda trial: trial.squares)
        if best.misfit < 3 * FINEST_ERROR * np.ptp(record.outputs) or best.correlation_length < 1.5:
            break
        if best.misfit > 0.5 * MOST_MISFIT * best.swing:
            others = _fit_forms(record, start)
        else:  # near enough to go on from
            others = [descend(replace(trial, start=start)) for trial in trials]
        rival = _simplest([*trials, *others])
        if rival.start == start and rival.misfit < min(0.5 * best.misfit, 0.5 * MOST_MISFIT * rival.swing):
            trials = others
    best = _simplest(trials)
    if best.start == "moving":
        # For one dead time, the output answers to input from before the log.
        later = record.after(best.shape.dead_time + 0.5 * best.time_scale)
        trials = [descend(replace(trial, record=later)) for trial in trials]
    return trials


def _surely_at_rest(record: Record) -> bool:
    """One step is too little to tell an unknown start from the response, unless the output moves before it."""
    sizes = np.abs(record.steps.sizes[1:])
    moves = record.steps.times[1:][sizes > 0.2 * np.ptp(np.cumsum(record.steps.sizes))]
    if len(moves) != 1:
        return not sizes.any()
    before = record.outputs[record.times <= moves[0]]
    if len(before) < 5:
        return True
    drift = np.ptp([part.mean() for part in np.array_split(before, 3)])
    return bool(drift < 0.003 * np.ptp(record.outputs) + 3 * np.diff(before).std() / math.sqrt(len(before) / 3))


def _resolution(readings: np.ndarray) -> float:
    """The step between the levels that readings take, or 0 if they take too many to tell."""
    levels = np.unique(readings)
    return float(np.quantile(np.diff(levels), 0.25)) if 1 < len(levels) < len(readings) / 2 else 0.0


def _was_off(trial: Trial, log: Log) -> bool:
    """An estimate a little below zero, for an input that is never negative, means that it was off."""
    return bool(log.inputs.min() >= 0 and -0.2 * log.inputs[0] < trial.rest_input < 0)


def _simplest(trials: list[Trial]) -> Trial:
    """An information criterion, in which errors that move together count as one."""
    best = min(trials, key=lambda trial: trial.squares)
    independent = len(best.residuals) / best.correlation_length
    floor = best.record.counts.sum() * (FINEST_ERROR * np.ptp(best.record.outputs)) ** 2
    return min(trials, key=lambda t: independent * math.log(t.squares + floor) + PARAMETER_PRICE * t.size)
