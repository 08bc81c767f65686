"""The simplest model that explains a log: one that levels off, integrates once or twice, or is unstable."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from evocontrol.identify.fitting.experiment import of_record
from evocontrol.identify.fitting.feedback import has_feedback
from evocontrol.identify.fitting.least_squares import finely_integrated
from evocontrol.identify.fitting.noise import Noise
from evocontrol.identify.fitting.search import FOLLOWS, LOADS, mean_squares, unexplained
from evocontrol.identify.tuning.candidate import PRICE, Candidate, on_same_readings, simplest, surveyed
from evocontrol.identify.tuning.growth import grown
from evocontrol.identify.tuning.loop_log import LoopLog
from evocontrol.identify.tuning.operating_points import operating_point
from evocontrol.identify.tuning.poles import geometric
from evocontrol.identify.tuning.standard import (
    BEFORE,
    DELAY,
    NUMERATOR,
    QUICKEST,
    side,
)

_ASTRAY = 0.35  # of the readings' deviation; a simulation that leaves more unexplained may be of the wrong kind
_WELL_EXPLAINED = 0.1  # likewise; with less left, no integrator is tried
_AS_CLOSE = 0.01  # likewise; a double integrator that leaves so little more is taken for two lags as long as the log
_CLEAR_LEAD = 0.3  # in deviance for each reading
_UNSTABLE_STARTS = 384  # random guesses for an unstable model


def best_model(log: LoopLog) -> Candidate:
    """By simulation if a plant that levels off or integrates can follow the log, and otherwise by prediction alone."""
    resting = _with_sides(Candidate.resting(log))
    ramp = resting.changed({"leak": 0.0, "rate": 10 / log.span})
    model = grown(_from_grid(_with_each_lag(resting)))
    resting, ramp = (each.changed(experiment=model.estimate.experiment) for each in (resting, ramp))
    may_integrate = _slowest(model) > log.span / 4
    if may_integrate or unexplained(model.estimate) > _WELL_EXPLAINED:
        integrating = _from_grid([ramp])
        if may_integrate or unexplained(integrating.estimate) < 0.3 + unexplained(model.estimate):
            model, integrating = on_same_readings(model, grown(integrating))
            # With a zero that hides its ramp, an integrator is a plant that levels off under another name.
            if integrating.estimate.is_finite and not integrating.is_mostly_transient:
                model = simplest([model, integrating]) if _levels_off(model, integrating) else integrating
    if log.is_one_step and log.shows_start and not _is_plain(model):
        # After a lone step, zeros or a start in motion can stand in for a drift, and turn the gain round.
        drifting = grown(_from_grid(_with_each_lag(resting.changed(freeing=["drift"]))))
        if _keeps_the_start(drifting):
            model = simplest(on_same_readings(model, drifting))
    twice = ramp.changed({"inner_leak": 0.0, "inner_rate": 10 / log.span})
    if _slowest(model, 1) > log.span / 4:
        other = grown(_from_grid([twice]))
        if unexplained(other.estimate) < unexplained(model.estimate) + _AS_CLOSE and not other.is_mostly_transient:
            model = other
    is_closed_loop = model.estimate.is_finite and has_feedback(model.estimate)
    is_doubtful = is_closed_loop or _slowest(model) > log.span / 2
    if not model.is_explained and unexplained(model.estimate) > (0.0 if is_doubtful else _ASTRAY):
        model = _or_one_that_runs_away(model, resting, twice)
    return Candidate(log, finely_integrated(model.estimate))


def steady_gains(log: LoopLog) -> tuple[float, float]:
    """Roughly, of the loop's own input and of the next, in the scaled signals."""
    p = _from_grid(_with_each_lag(_with_sides(Candidate.resting(log)))).p
    return p.gain, p.gain * getattr(p, side(1, "load"))


def _is_plain(model: Candidate) -> bool:
    return model.is_explained and not (model.starts_in_motion or any(model[name] for name in NUMERATOR))


def _keeps_the_start(model: Candidate) -> bool:
    """Whether it fits most readings from before the step. Only they tell a drift from an integrator's ramp."""
    times, sizes = model.log.moves
    kept, logged = (
        np.sum(points.is_read[0] & (points.times <= times[np.argmax(np.abs(sizes))]))
        for points in (model.estimate.experiment.points, model.log.experiment.points)
    )
    return bool(kept > logged / 2)


def _with_each_lag(resting: Candidate) -> list[Candidate]:
    return [resting.changed({"rate": 1 / lag}, ["rate"]) for lag in geometric(0.7, resting.log.span, 2.5)]


def _with_sides(resting: Candidate) -> Candidate:
    sides = range(1, resting.log.sides + 1)
    free = ["gain", "offset", DELAY, *(side(number, part) for number in sides for part in ("load", "rate"))]
    return resting.changed({side(number, "rate"): 20 / resting.log.span for number in sides}, free)


def _slowest(model: Candidate, place: int = 0) -> float:
    """Its longest time constant in samples, or one further down. An integrator's is infinite, and a missing one 0."""
    linear = operating_point(model, 0.0, (-1.0, 1.0)).model
    lags = [*[np.inf] * (linear.integrating + linear.twice), *linear.time_constants, 0.0]
    return lags[place] / model.log.sample_time


def _or_one_that_runs_away(model: Candidate, resting: Candidate, twice: Candidate) -> Candidate:
    """No simulation stays on the log of a double integrator or an unstable plant, so all are judged by prediction."""
    twice = _from_grid([twice.changed(plain_weight=0.0)])
    predicting = model.changed(plain_weight=0.0).descended()
    other = simplest([twice, *_unstable(resting.changed(plain_weight=0.0), predicting)])
    follows = unexplained(model.estimate) < FOLLOWS
    count = model.estimate.experiment.points.totals[0]
    if other.estimate.deviance > predicting.estimate.deviance + (0.0 if follows else 0.3 * count) + PRICE * (
        model.size - other.size
    ):
        return model
    predicting, other = on_same_readings(predicting, grown(other))
    # A simulation that follows the log is strong evidence, against which a slightly better prediction is none.
    lead = predicting.estimate.deviance - other.estimate.deviance + PRICE * (model.size - other.size)
    return other if lead > (_CLEAR_LEAD * count if follows and not other.is_explained else 0.0) else model


def _from_grid(shapes: list[Candidate]) -> Candidate:
    """The best of these, over all dead times: first as if the errors were white, and then as they turn out to be."""
    log, points = shapes[0].log, shapes[0].estimate.experiment.points
    shapes = [shape.with_starts(log.may_start_in_motion) for shape in shapes]
    delays = np.r_[0.0, geometric(1, 0.6 * log.span, 1.4)]
    # An integrator's resting input makes a ramp, which the survey can only find as a drift.
    is_open = log.may_start_in_motion and not shapes[0].is_stable
    ramps = [shape.changed(freeing=["drift"] * is_open) for shape in shapes]

    def fitted(noise: Noise) -> Candidate:
        found = surveyed(ramps, delays, noise)
        if is_open:
            shift = found.p.drift / (found.p.gain * found.p.rate or 1.0) * found.p.inner_leak
            found = found.changed({"drift": 0.0, BEFORE: found[BEFORE] - shift}, [BEFORE], ["drift"])
        return found

    first = (
        fitted(Noise.of(points, points.filled, coloured=False)).descended(steps=6).changed(coloured=True).descended()
    )
    if not first.estimate.is_finite or first.estimate.noise.is_white:
        return first
    return simplest([first, fitted(first.estimate.noise).changed(coloured=True).descended(first)])


def _levels_off(stable: Candidate, integrating: Candidate) -> bool:
    """A lag that outlasts the log, and fits hardly better for it, is an integrator under another name."""
    lengths, count = _slowest(stable) / stable.log.span, stable.estimate.experiment.points.totals[0]
    return bool(lengths < 1 or (lengths < 5 and stable.estimate.deviance < integrating.estimate.deviance - 0.2 * count))


def _unstable(resting: Candidate, rival: Candidate) -> Iterator[Candidate]:
    """These run away from any log, so they are searched under an observer, from random starts."""
    log, rng = resting.log, np.random.default_rng(0)
    places, count = log.experiment.unknowns.places, _UNSTABLE_STARTS
    shapes = resting.changed({"leak": -1.0}, ["rate", "inner_rate"], coloured=False).with_starts(in_motion=True)
    rows = np.tile(shapes.estimate.values, (count, 1))
    rows[:, places["rate"]] = np.exp(rng.uniform(np.log(2 / log.span), np.log(0.5), count))
    rows[:, places["inner_rate"]] = rows[:, places["rate"]] * np.exp(rng.uniform(-2, 3, count)).clip(max=QUICKEST)
    rows[:, places[DELAY]] = rng.uniform(0, 0.5, count) ** 2 / rows[:, places["rate"]]
    rows[:, places["gain"]] = rng.choice([-1, 1], count) * np.exp(rng.uniform(-1, 2, count))
    # At rest, the mean input holds the mean reading.
    points = log.experiment.points
    rows[:, places["offset"]] = np.nanmean(points.readings) + rows[:, places["gain"]] * np.mean(log.scaled_inputs[0])
    rows[:, places[of_record("level", 0)]] = (
        points.filled[0, points.is_read[0]][0] - rows[:, places["offset"]]
    ) / rows[:, places["gain"]] + resting[BEFORE]
    for row in rows[np.argsort(mean_squares(log.experiment, rows, LOADS[1]), kind="stable")[:2]]:
        start = shapes.changed(dict(zip(places, row.tolist(), strict=True)), load=LOADS[1]).with_starts(in_motion=True)
        found = start.descended(steps=8).changed(coloured=True).descended(rival).changed().descended(rival)
        yield found
        if found.beats(rival) and found.p.inner_rate > 3 * found.p.rate:
            first_order = {"inner_rate": 0.0, DELAY: found[DELAY] + 1 / found.p.inner_rate}
            yield found.changed(first_order, fixing=["inner_rate"]).with_starts(in_motion=True).descended(found)
