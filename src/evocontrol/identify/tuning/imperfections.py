"""What a real rig adds to a plant: a dead band, unmeasured loads, a sensor that clips, spikes, and a past."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evocontrol.identify.fitting.feedback import has_feedback
from evocontrol.identify.fitting.noise import spikes
from evocontrol.identify.fitting.record import running_median
from evocontrol.identify.fitting.search import unexplained
from evocontrol.identify.tuning.candidate import PRICE, Candidate
from evocontrol.identify.tuning.loop_log import LARGE_MOVE
from evocontrol.identify.tuning.standard import (
    BEFORE,
    DELAY,
    LOAD_STEPS,
    UNCLIPPED,
)
from evocontrol.model.traced import input_delay

_WORTH_A_LOAD = 0.04  # of the readings' deviation; with less unexplained, no load is sought
_LOAD_GAIN = 3.0  # the factor by which loads must cut the errors
_UNDISTURBED = 0.2  # of the log, after a lone step has taken effect
_OPENING = 1.2  # dead times, since the estimate may yet grow
_CLIPPED_BY = 0.06  # the model must reach this far past a plateau, of half the readings' range, for that to be clipping


def with_dead_band(model: Candidate) -> Iterator[Candidate]:
    """Around an input of 0, if the log comes near to that. Its edges must be guessed, as they give no slope."""
    log = model.log
    sizes = np.abs(np.concatenate([record.inputs[0].levels for record in log.experiment.records]) - model.p.band_centre)
    if (
        not ("band" in model.free or log.is_one_step or model.is_explained)
        and sizes.min() < 0.2 * sizes.max()
        and len(np.unique(sizes)) > 2
    ):
        yield model.changed({"band": max(0.15 * sizes.max(), 1.2 * sizes.min())}, ["band"])


def with_smooth_input(model: Candidate) -> Iterator[Candidate]:
    """An input that was measured, and moved between its rows, comes half a sample earlier than one that was held."""
    experiment = model.estimate.experiment
    held = experiment.records[0].inputs[0]
    is_lively = (
        len(held.times) > 0.9 * len(experiment.records[0].times) and held.times[-1] in experiment.records[0].times
    )
    if model[DELAY] < 0.01 and is_lively and not has_feedback(model.estimate):
        records = [
            replace(record, inputs=(record.inputs[0].centred(), *record.inputs[1:])) for record in experiment.records
        ]
        yield model.changed({DELAY: 0.1}, experiment=experiment.with_records(records))


def with_loads(model: Candidate) -> Iterator[Candidate]:
    """With an unmeasured step at the input, and then with another, since a load that comes often goes again."""
    if model.log.shows_start and len(model.log.experiment.records) == 1 and unexplained(model.estimate) > _WORTH_A_LOAD:
        found = _with_load(model)
        if found and not _cuts_errors(found, model, _LOAD_GAIN) and _cuts_errors(found, model, 1.1):
            found = _with_load(found)
        # A few steps at free times can mimic almost anything slow, so they must do away with most of the errors.
        if found and _cuts_errors(found, model, _LOAD_GAIN):
            yield found


def _cuts_errors(model: Candidate, other: Candidate, factor: float) -> bool:
    """Whether its errors beyond the noise are smaller by this factor."""
    return factor * unexplained(model.estimate) < unexplained(other.estimate)


def _with_load(model: Candidate) -> Candidate | None:
    """At the time where its response best explains what the free params cannot."""
    log, estimate = model.log, model.estimate
    name = next((name for name in LOAD_STEPS if input_delay(name) not in model.free), None)
    if name is None or not estimate.is_finite:
        return None
    points, size = estimate.experiment.points, f"{name}_size"
    response = estimate.experiment.linearise(estimate.values, [log.experiment.unknowns.places[size]], estimate.gains)[
        1:
    ]
    # On an even grid, each later load is a shifted copy of this one at the start.
    times = points.times[points.spans[0]]
    grid = np.linspace(times[0], times[-1], len(times))
    nearest = points.spans[0].start + np.minimum(np.searchsorted(times, grid - 0.01), len(times) - 1)
    rows = estimate.weighted(np.concatenate([response, estimate.linear]))[:, :, 0, nearest]
    spectra = np.fft.rfft(rows, 2 * len(grid))
    overlaps = np.fft.irfft((spectra[:, 1:] * spectra[:, :1].conj()).sum(axis=0))[:, : len(grid)]
    energies = np.cumsum((rows[:, 0] ** 2).sum(axis=0))[::-1]
    energies = (
        np.maximum(energies - (overlaps[1:] * (estimate.covariance @ overlaps[1:])).sum(axis=0), 0.02 * energies) + 1e-9
    )
    worths = overlaps[0] ** 2 / energies * _is_clear_of_moves(model, grid)
    if worths[best := int(worths.argmax())] < model.price:
        return None
    values = {size: overlaps[0, best] / energies[best], input_delay(name): grid[best] - grid[0]}
    found = model.changed(values, list(values)).descended(steps=8)
    return None if has_load_at_a_move(found) else found


def _is_clear_of_moves(model: Candidate, times: np.ndarray) -> np.ndarray:
    """Just after a move of the input, a load could stand in for a change of gain, and hide it.

    A lone step has no other to check its response against, so that must have longer to itself.
    """
    log, (moves, sizes) = model.log, model.log.moves
    jumps = np.r_[log.experiment.records[0].times[0], moves[np.abs(sizes) > LARGE_MOVE]]
    wait = model[DELAY] + (_UNDISTURBED * log.span if log.is_one_step else min(0.3 / model.p.rate, 0.02 * log.span))
    return np.asarray(np.searchsorted(jumps, times + 3, side="right") == np.searchsorted(jumps, times - wait))


def has_load_at_a_move(model: Candidate) -> bool:
    """Any descent may take a load there."""
    times = np.array([model[input_delay(name)] for name in LOAD_STEPS if model[f"{name}_size"]])
    return not _is_clear_of_moves(model, model.log.experiment.records[0].times[0] + times).all()


def with_clipping(model: Candidate) -> Candidate | None:
    """With a sensor that tops or bottoms out, if the readings have a plateau that the plant seems to have passed."""
    points = model.estimate.experiment.points
    for name, sign in (("ceiling", 1), ("floor", -1)):
        is_level = np.abs(points.filled - sign) < 1e-9
        if abs(model[name]) < UNCLIPPED or (points.weights**2)[is_level].sum() < max(
            8, 0.01 * (points.weights**2).sum()
        ):
            continue
        # Without the plateau, the model shows where the plant was heading.
        without = model.changed(experiment=model.estimate.experiment.without(is_level))
        if without.estimate.experiment.points.totals[0] < 20 or not (without := without.descended()).estimate.is_finite:
            continue
        beyond = -sign * without.changed(experiment=model.estimate.experiment).estimate.errors[is_level]
        clipped = without.changed({name: sign}, experiment=model.estimate.experiment)
        if (
            np.quantile(beyond, 0.8) > _CLIPPED_BY
            and clipped.descended(steps=5).estimate.deviance < model.estimate.deviance - 2 * PRICE
        ):
            return without.changed({name: sign})
    return None


def with_unknown_past(model: Candidate) -> Candidate | None:
    """For one dead time, a record answers to input from before it. If the errors show that, it is fitted as one level.

    Where that will not do, those readings are left out.
    """
    if not model.estimate.is_finite:
        return None
    log, experiment = model.log, model.estimate.experiment
    points = experiment.points
    is_early, reach = np.zeros(points.is_read.shape, bool), min(_OPENING * model[DELAY] + 2, 0.1 * log.span)
    if log.is_one_step:  # what follows it is all the evidence, which a dead time that is far too long must not hide
        times, sizes = log.moves
        reach = min(reach, times[np.argmax(np.abs(sizes))] - experiment.records[0].start)
    for record, span in list(zip(experiment.records, points.spans, strict=True))[not log.may_start_in_motion :]:
        is_early[0, span] = points.is_read[0, span] & (points.times[span] < record.start + reach)

    def errs_early(trial: Candidate) -> bool:
        squares = trial.estimate.whitened[0] ** 2
        usual = squares[(points.is_read & ~is_early)[0]].mean()
        return not squares[is_early[0]].sum() < usual * (2 * is_early.sum() + 2 * PRICE)

    if not (is_early.any() and errs_early(model)):
        return None
    if model.is_stable and not (log.is_sure_of_before or BEFORE in model.free):
        stepped = model.changed(freeing=[BEFORE]).descended(model)
        if stepped.beats(model) and not errs_early(stepped):
            return stepped
    return model.changed(experiment=experiment.without(is_early)).with_starts(log.may_start_in_motion).descended()


def without_lone_spikes(model: Candidate) -> Candidate:
    """Only those that stand out among the readings too. An error alone may be quick motion that the model lacks."""
    if not model.estimate.is_finite:
        return model
    experiment, errors = model.estimate.experiment, model.estimate.errors
    points, apart = experiment.points, np.zeros(errors.shape)
    apart[points.is_read] = points.readings[points.is_read] - running_median(points.readings[points.is_read], 5)
    found = spikes(points, errors) & (np.abs(apart) > 2 * experiment.sensor_noise[0])
    return model.changed(experiment=experiment.without(found)).descended() if found.any() else model
