"""What a fit found, as plain data: the estimates, how sure they are, and how the model does on held-out rows."""

from __future__ import annotations

import math
from typing import Literal

import msgspec
import numpy as np

from evocontrol.identify.fitting.experiment import of_record
from evocontrol.identify.fitting.identifiability import undetermined
from evocontrol.identify.fitting.least_squares import MOST_FINENESS, Estimate, descend, solved
from evocontrol.identify.fitting.plant_logs import PlantLogs
from evocontrol.identify.fitting.posterior import Posterior, posterior
from evocontrol.identify.fitting.search import LOADS, unexplained
from evocontrol.model.names import function_name

HELD_OUT = 0.3  # of each log, at its end
SHOWN_POINTS = 1000  # of each log, kept for the report
SHOWN_LOGS = 6  # that the report draws
_LARGEST = 1e100  # of a time
_ASTRAY = 0.7  # a simulation that leaves this share of the readings' deviation unexplained has left the log
_ROUGH = 0.05  # likewise, for one that is plainly more than noise away from it


class Parameter(msgspec.Struct, frozen=True):
    estimate: float
    interval: tuple[float, float]  # holds 95%
    prior: tuple[float, float]  # likewise
    unit: str = ""


class SensorCheck(msgspec.Struct, frozen=True):
    """A *fit* is 100 (1 − ‖error‖ / ‖reading − mean‖). The held-out figures come of fitting only the rows before."""

    rms_error: float
    noise: float  # the deviation of what is new in each reading
    fit: float
    held_out_rms_error: float
    held_out_fit: float


class Traces(msgspec.Struct, frozen=True):
    """One log, thinned, beside the model. A missing reading is NaN."""

    times: list[float]
    inputs: dict[str, list[float]]
    measured: dict[str, list[float]]
    fitted: dict[str, list[float]]
    held_out_from: float

    def __post_init__(self) -> None:
        lengths = {len(row) for signals in (self.inputs, self.measured, self.fitted) for row in signals.values()}
        if not self.times or lengths - {len(self.times)} or self.measured.keys() != self.fitted.keys():
            raise ValueError("a log's signals do not agree with its times or with one another")
        if not (np.abs([*self.times, self.held_out_from]) < _LARGEST).all():
            raise ValueError("a log's times are not finite")


class FitSummary(msgspec.Struct, frozen=True):
    """The content of fit.json."""

    plant: str
    rows: list[int]
    params: dict[str, Parameter]
    starts: list[dict[str, float]]  # for each log: its start states, and whatever else is its own
    sensors: dict[str, SensorCheck]
    errors_of: Literal["simulation", "prediction"]  # one reading ahead, for a plant that no simulation keeps on its log
    observer_load: float | None
    fineness: int
    closed_loop: bool
    undetermined: list[tuple[str, ...]]
    notes: list[str]
    posterior: Posterior
    units: dict[str, str]
    traces: list[Traces]

    def __post_init__(self) -> None:
        if not len(self.traces) <= len(self.starts) == len(self.rows):
            raise ValueError("its rows, starts and traces are not of the same logs")
        if not {*self.posterior.names} <= self.params.keys():
            raise ValueError("its distribution has a param with no estimate")
        if not (1 <= self.fineness <= MOST_FINENESS and self.observer_load in (None, *LOADS)):
            raise ValueError("its fineness or its observer's load is none that a fit gives")

    @property
    def headline(self) -> str:
        unknowns = f"{len(self.params)} unknown{'s' * (len(self.params) != 1)}"
        logs = f"{len(self.rows)} logs" if len(self.rows) > 1 else "a log"
        return f"{unknowns} fitted to {sum(self.rows):,} rows of {logs}{' taken in closed loop' * self.closed_loop}."

    @property
    def param_rows(self) -> list[list[str]]:
        """Of a table, under their headings."""
        rows = [["Param", "Estimate", "95% interval", "95% of the prior", "Unit"]] + [
            [
                name,
                f"{own.estimate:.5g}",
                "{:.5g} to {:.5g}".format(*own.interval),
                "{:.3g} to {:.3g}".format(*own.prior),
                own.unit,
            ]
            for name, own in self.params.items()
        ]
        return rows if any(own.unit for own in self.params.values()) else [row[:-1] for row in rows]

    @property
    def sensor_rows(self) -> list[list[str]]:
        def error(rms: float, fit: float) -> str:
            return "-" if math.isnan(rms) else f"{rms:.3g}" + f" ({fit:.1f}%)" * math.isfinite(fit)

        return [["Sensor", "Noise", "RMS error (fit)", f"On the last {HELD_OUT:.0%}, held out"]] + [
            [name, f"{own.noise:.3g}", error(own.rms_error, own.fit), error(own.held_out_rms_error, own.held_out_fit)]
            for name, own in self.sensors.items()
        ]


def fit_percent(errors: np.ndarray, readings: np.ndarray) -> float:
    spread = float(np.linalg.norm(readings - readings.mean())) if len(readings) else 0.0
    return 100 * (1 - float(np.linalg.norm(errors)) / spread) if spread else math.nan


def held_out(estimate: Estimate) -> np.ndarray:
    """Which readings lie at the end of their record."""
    points = estimate.experiment.points
    is_late = np.zeros(points.readings.shape, bool)
    for span in points.spans:
        rows = np.cumsum((points.weights[:, span] ** 2).max(axis=0))
        is_late[:, span] = rows > (1 - HELD_OUT) * rows[-1]
    return is_late & points.is_read


def summarise(given: PlantLogs, estimate: Estimate, information: np.ndarray, is_closed_loop: bool) -> FitSummary:
    plant, experiment, unknowns = given.plant, estimate.experiment, given.unknowns
    places = [unknowns.places[name] for name in given.shared]
    shown = [place for place in places if place in estimate.free]
    found = posterior(estimate, information, given.priors, shown)
    intervals = (
        dict(zip(found.names, np.quantile(found.joint.sample, [0.025, 0.975], axis=1).T, strict=True)) if shown else {}
    )
    params = {}
    for name, place in zip(given.shared, places, strict=True):
        value = float(estimate.values[place])
        low, high = intervals.get(name, (value, value))
        interval = float(min(low, value)), float(max(high, value))
        params[name] = Parameter(
            value, interval, given.priors[place].interval, plant.units.get(name, "s" * (name in given.delays))
        )

    rows = [estimate.free.index(place) for place in shown]
    covariance = solved(information + estimate.prior_information, np.eye(len(estimate.free)))
    groups = undetermined([unknowns.entries[place] for place in shown], covariance[np.ix_(rows, rows)])
    simulated = estimate.changed(load=None)
    judged = estimate if estimate.load is not None and unexplained(simulated) > _ASTRAY else simulated
    sensors = _checks(given, estimate, judged)
    own = [name for name in given.problem.drawn if name not in given.shared]
    return FitSummary(
        plant=function_name(plant.f).strip("<>()"),
        rows=[len(log.times) for log in given.logs],
        params=params,
        starts=[
            {name: float(estimate.values[unknowns.places[of_record(name, number)]]) for name in own}
            for number in range(len(given.logs))
        ],
        sensors=sensors,
        errors_of="simulation" if judged.load is None else "prediction",
        observer_load=judged.load,
        fineness=experiment.fineness,
        closed_loop=is_closed_loop,
        undetermined=list(groups),
        notes=[*_on_params(given, estimate, groups), *_on_errors(judged, sensors), *_on_logs(given, estimate)],
        posterior=found,
        units=dict(plant.units),
        traces=_traces(given, judged),
    )


def _checks(given: PlantLogs, estimate: Estimate, judged: Estimate) -> dict[str, SensorCheck]:
    experiment, is_late = estimate.experiment, held_out(estimate)
    points, earlier = experiment.points, descend(estimate.changed(experiment=experiment.without(is_late)))
    with np.errstate(all="ignore"):
        late_errors = judged.changed(values=earlier.values, free=()).errors
        noise = estimate.changed(coloured=True).noise.deviations
        return {
            name: SensorCheck(
                float(points.rms(judged.errors)[n]),
                float(noise[n]),
                fit_percent(judged.errors[n, is_read], points.readings[n, is_read]),
                math.sqrt(np.average(late_errors[n, late] ** 2, weights=points.weights[n, late] ** 2))
                if late.any()
                else math.nan,
                fit_percent(late_errors[n, late], points.readings[n, late]),
            )
            for n, (name, is_read, late) in enumerate(zip(given.plant.sensors, points.is_read, is_late, strict=True))
            if is_read.any()
        }


def _on_params(given: PlantLogs, estimate: Estimate, groups: dict[tuple[str, ...], list[str]]) -> list[str]:
    notes = []
    for names, products in groups.items():
        if len(names) == 1:
            notes.append(f"The logs tell little of {names[0]}: its interval is much as its prior.")
        else:
            known = f", only {' and '.join(products)}" if products else ""
            notes.append(
                f"The logs cannot tell {', '.join(names[:-1])} and {names[-1]} apart{known}. "
                "Measure one of them, or log another signal."
            )
    unknowns = given.unknowns
    coordinates = unknowns.coordinates(estimate.values)
    for place, pull, variance in zip(estimate.free, estimate.gradient, estimate.covariance.diagonal(), strict=True):
        room = unknowns.high[place] - coordinates[place] if pull > 0 else coordinates[place] - unknowns.low[place]
        if room < 1e-6 * unknowns.width[place] and abs(pull) * math.sqrt(abs(variance)) > 2:
            name, _, record = unknowns.names[place].partition("@")
            if name in given.quantities:
                where = f" in log {int(record) + 1}" if record and len(given.logs) > 1 else ""
                notes.append(
                    f"{name}{where} is at the {'upper' if pull > 0 else 'lower'} end of its prior, and the logs press "
                    "it further. Widen the prior, or check the equations."
                )
    return notes


def _on_errors(judged: Estimate, sensors: dict[str, SensorCheck]) -> list[str]:
    notes = []
    if judged.load is not None:
        notes.append(
            "No simulation stays on the log, as with an unstable plant, so the errors are of predicting each reading."
        )
    for name, check in sensors.items():
        if check.rms_error > 3 * check.noise and not check.fit > 100 * (1 - _ROUGH):
            notes.append(
                f"The model misses {name} by {check.rms_error / check.noise:.0f} times its noise. Something disturbed "
                "the plant, or the equations lack something; the intervals hold only as far as they are right."
            )
        if check.held_out_rms_error > 3 * check.rms_error:
            notes.append(
                f"Fitted without the end of the log, the model misses {name} there by "
                f"{check.held_out_rms_error / check.rms_error:.0f} times as much. The end shows something that the "
                "rest does not, so check the model on another log."
            )
    return notes


def _on_logs(given: PlantLogs, estimate: Estimate) -> list[str]:
    notes = []
    for number, (log, record) in enumerate(zip(given.logs, estimate.experiment.records, strict=True), 1):
        new = given.new_readings[number - 1]
        own, used = list(log.notes), log.times <= record.times[-1] + (record.times[-1] - record.times[-2])
        if not used.all():
            own.append(f"The log is long and lively, so its first {record.times[-1]:.6g} s were fitted.")
        elif outliers := int(np.isfinite(new).sum() - record.counts.sum()):
            own.append(f"Readings left out as outliers: {outliers:,}.")
        notes += [f"Log {number}: {note}" if len(given.logs) > 1 else note for note in own]
    if unread := [
        name for name, count in zip(given.plant.sensors, estimate.experiment.points.totals, strict=True) if not count
    ]:
        notes.append(f"No log has a column for {', '.join(unread)}.")
    return notes


def _traces(given: PlantLogs, judged: Estimate) -> list[Traces]:
    points, is_late, traces = judged.experiment.points, held_out(judged), []
    predicted = judged.experiment.linearise(judged.values, [], judged.gains)[0]
    for log, span in list(zip(given.logs, points.spans, strict=True))[:SHOWN_LOGS]:
        # Each sensor's readings are thinned apart, or one that is seldom read might lose them all.
        kept = [np.arange(span.stop - span.start), *map(np.flatnonzero, points.is_read[:, span])]
        shown = span.start + np.unique(np.concatenate([each[:: len(each) // SHOWN_POINTS + 1] for each in kept]))
        times, read = (
            points.times[shown],
            [(n, name) for n, name in enumerate(given.plant.sensors) if points.is_read[n, span].any()],
        )
        commands = log.inputs[:, np.maximum(np.searchsorted(log.times, times, side="right") - 1, 0)]
        measured, fitted = (
            {name: each[n, shown].tolist() for n, name in read} for each in (points.readings, predicted)
        )
        traces.append(
            Traces(
                times.tolist(),
                dict(zip(given.plant.inputs, commands.tolist(), strict=True)),
                measured,
                fitted,
                float(points.times[span][is_late[:, span].any(axis=0).argmax()]),
            )
        )
    return traces
