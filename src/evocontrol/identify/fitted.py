"""What `fit` returns, and how it is saved and opened again."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from evocontrol.blas import one_thread
from evocontrol.errors import InputError, brief, whole
from evocontrol.files import as_path, read_document, write_document
from evocontrol.identify.fitting.least_squares import Estimate, descend
from evocontrol.identify.fitting.plant_logs import LogOptions, PlantLogs
from evocontrol.identify.fitting.search import GlobalSearch
from evocontrol.identify.fitting.summary import FitSummary, SensorCheck
from evocontrol.model.distributions import Quantity
from evocontrol.model.friction import Friction
from evocontrol.model.plant import Plant
from evocontrol.model.traced import input_delay, sensor_delay
from evocontrol.run.folder import REPORT, SUMMARY, report_path
from evocontrol.validation.wording import table

FILE_NAME = "fit.json"
FORMAT_VERSION = 1

_START_POINTS = 2000  # of a log, on which `predict` fits its start


class Fitted:
    """The estimates of a plant's unknowns. A delay goes by the name `INPUT.delay` or `SENSOR.sensor_delay`."""

    def __init__(self, prior: Plant, summary: FitSummary, reading: LogOptions) -> None:
        self.prior, self.summary, self._reading = prior, summary, reading
        self.params: dict[str, float] = {name: each.estimate for name, each in summary.params.items()}
        self.intervals: dict[str, tuple[float, float]] = {name: each.interval for name, each in summary.params.items()}
        self.starts: list[dict[str, float]] = summary.starts
        self.sensors: dict[str, SensorCheck] = summary.sensors
        self.undetermined: list[tuple[str, ...]] = summary.undetermined
        self.notes: list[str] = summary.notes

    @property
    def findings(self) -> dict[str, Any]:
        """What `evocontrol fit --json` prints."""
        names = "params", "intervals", "starts", "sensors", "undetermined", "notes"
        return {name: getattr(self, name) for name in names} | {"closed_loop": self.summary.closed_loop}

    @cached_property
    def plant(self) -> Plant:
        """The plant with its unknowns drawn from their joint distribution. All else is as it was declared."""
        posterior = self.summary.posterior
        return _with(self.prior, self.params | dict(zip(posterior.names, posterior.joint.members, strict=True)))

    @cached_property
    def nominal(self) -> Plant:
        """The plant with its unknowns at their estimates."""
        return _with(self.prior, self.params)

    def predict(
        self, log: Any, columns: Any = None, sample_time: float | None = None, *, start_rows: int | None = None
    ) -> dict[str, np.ndarray]:
        """Each sensor's simulated readings for the inputs of a log, and "time". It is read as the fitted logs were.

        Start states that are distributions are fitted to its readings, or to those of its first `start_rows`.
        A plant that no simulation keeps on a log, such as an unstable one, predicts each reading from those before.
        """
        known = self._reading.columns
        known = known[0] if isinstance(known, list | tuple) else known
        reading, columns = self._reading, (known or {}) if columns is None else columns
        if sample_time is not None:
            reading = dataclasses.replace(reading, sample_time=sample_time, time_unit=None)
        given = PlantLogs(self.nominal, [reading.log(self.nominal, log, columns, needs_readings=False)])
        times, load = given.logs[0].times, self.summary.observer_load
        with one_thread():
            values = self._with_start(given, len(times) if start_rows is None else whole(start_rows, "start_rows", 2))
            every = dataclasses.replace(given.experiment(None), fineness=self.summary.fineness)
            readings = every.simulate(values[None], load)[0][:, every.points.spans[0]]
        return {"time": times, **dict(zip(self.prior.sensors, readings, strict=True))}

    def _with_start(self, given: PlantLogs, rows: int) -> np.ndarray:
        log = given.logs[0]
        if not (given.priors and np.isfinite(log.outputs[:, :rows]).any()):
            return given.middle
        first = dataclasses.replace(
            log, times=log.times[:rows], inputs=log.inputs[:, :rows], outputs=log.outputs[:, :rows]
        )
        experiment = PlantLogs(self.nominal, [first]).experiment(_START_POINTS)
        search = GlobalSearch(
            dataclasses.replace(experiment, fineness=self.summary.fineness), given.priors, given.middle, 0
        )
        found: Estimate = descend(search.round(self.summary.observer_load))
        return found.values

    def save(self, folder: str | Path, overwrite: bool = False, report: bool = True) -> Path:
        """Write fit.json and, if asked, report.html."""
        check_destination(folder := as_path(folder), overwrite)
        write_document(folder / FILE_NAME, "fit", FORMAT_VERSION, self.summary)
        if report:
            self.report(folder)
        else:
            (folder / REPORT).unlink(missing_ok=True)  # it would be of the fit that was replaced
        return folder

    @classmethod
    def load(cls, folder: str | Path, plant: Plant) -> Fitted:
        """A saved fit. The file holds no code, so it needs the plant that was fitted."""
        if not isinstance(plant, Plant):
            raise InputError(f"A fit is loaded with the ec.Plant that was fitted, but got {brief(plant)}.")
        path = as_path(folder)
        summary = read_document(path / FILE_NAME if path.is_dir() else path, "fit", FORMAT_VERSION, FitSummary)
        names = {*plant.params, *map(input_delay, plant.inputs), *map(sensor_delay, plant.sensors)}
        if foreign := [name for name in (*summary.params, *summary.posterior.names) if name not in names]:
            raise InputError(
                f"{path} is a fit of {foreign[0]!r}, which this plant does not have. Give the plant that was fitted."
            )
        return cls(plant, summary, LogOptions())

    def report(self, path: str | Path) -> Path:
        """Write the report: to this .html file, or as report.html in this folder."""
        from evocontrol.view.fit_report import fit_report

        return fit_report(self.summary).save(report_path(path))

    def _repr_html_(self) -> str:
        from evocontrol.view.fit_report import fit_report

        return fit_report(self.summary, figures=False).html(whole=False)

    def __str__(self) -> str:
        summary = self.summary
        parts = f"{summary.plant}: {summary.headline}", table(summary.param_rows), table(summary.sensor_rows)
        return "\n\n".join(filter(None, [*parts, "\n".join(summary.notes)]))

    __repr__ = __str__


def check_destination(folder: Path, overwrite: bool) -> None:
    if (folder / SUMMARY).exists():
        raise InputError(f"{folder} holds a run, whose report a fit would replace. Choose another folder.")
    if not overwrite and any((folder / name).exists() for name in (FILE_NAME, REPORT)):
        raise InputError(
            f"{folder} already holds a fit. Choose another folder, or replace it with --overwrite "
            "(in Python, overwrite=True)."
        )


def _with(plant: Plant, values: Mapping[str, Quantity]) -> Plant:
    def param(name: str, declared: Any) -> Any:
        if name in values and isinstance(declared, Friction):
            return dataclasses.replace(declared, size=values[name])
        return values.get(name, declared)

    def delayed(devices: Mapping[str, Any], delay_of: Any) -> dict[str, Any]:
        return {
            name: dataclasses.replace(each, delay=values.get(delay_of(name), each.delay))
            for name, each in devices.items()
        }

    return plant.replace(
        params={name: param(name, declared) for name, declared in plant.params.items()},
        inputs=delayed(plant.inputs, input_delay),
        sensors=delayed(plant.sensors, sensor_delay),
    )
