"""The unknown params of a plant, from logs of it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from evocontrol.blas import one_thread
from evocontrol.errors import InputError, brief, whole
from evocontrol.files import as_path
from evocontrol.identify.fitted import Fitted, check_destination
from evocontrol.identify.fitting.feedback import has_feedback
from evocontrol.identify.fitting.least_squares import Estimate, across_jumps, descend, finely_integrated, without_spikes
from evocontrol.identify.fitting.plant_logs import LogOptions, PlantLogs
from evocontrol.identify.fitting.posterior import information_despite_colour
from evocontrol.identify.fitting.search import FOLLOWS, GlobalSearch, unexplained, with_best_observer
from evocontrol.identify.fitting.summary import summarise
from evocontrol.model.plant import Plant

SEARCHED_POINTS = 2000  # to which longer logs are averaged down for the global search
FITTED_POINTS = 10_000  # and for the last least squares
_MISFIT = 1.6  # the burstiness from which errors are the equations', and not noise


def fit(
    plant: Plant,
    logs: Any,
    columns: Any = None,
    sample_time: float | None = None,
    *,
    time_unit: str | float | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    overwrite: bool = False,
    report: bool = True,
) -> Fitted:
    """Estimate the params and delays of `plant` that are distributions, each of which is its own prior.

    `logs` is a file, a data frame, a dict of arrays or a 2-D array, or a list of them. Start states that are
    distributions are fitted for each log. Columns match the inputs and sensors by name, unless `columns` maps those
    names, or "time", to others or to numbers from 1; it may be a list, with a dict for each log. `sample_time` stands
    for a column of times. `out` is a folder to save to.
    """
    if not isinstance(plant, Plant):
        hint = " Give its .plant." * hasattr(plant, "plant")
        raise InputError(f"fit's first argument must be an ec.Plant, but is {brief(plant)}.{hint}")
    seed, reading = whole(seed, "seed", least=0), LogOptions(columns, sample_time, time_unit, sheet, decimal)
    if out is not None:
        check_destination(as_path(out), overwrite)
    given = PlantLogs(plant, reading.logs(plant, logs))
    if not given.shared:
        raise InputError(
            "The plant has nothing to fit. Give each unknown param or delay a distribution that surely holds it, such "
            "as ec.LogUniform(0.01, 10)."
        )
    with one_thread():
        estimate, information, is_closed_loop = _estimate(given, seed)
        fitted = Fitted(plant, summarise(given, estimate, information, is_closed_loop), reading)
    if out is not None:
        fitted.save(out, overwrite, report)
    return fitted


def _estimate(given: PlantLogs, seed: int) -> tuple[Estimate, np.ndarray, bool]:
    """With what the logs tell of its free coordinates, and whether they show feedback."""
    simulating, predicting = GlobalSearch(given.experiment(SEARCHED_POINTS), given.priors, given.middle, seed).run()
    if not predicting.is_finite:
        raise InputError(
            "The plant's equations gave no finite readings for any params that were tried. Check them, the start "
            "states and the units of the log; guard roots, logarithms and divisions; or narrow the priors."
        )
    if sum(len(log.times) for log in given.logs) > SEARCHED_POINTS:
        predicting = descend(predicting.changed(experiment=given.experiment(FITTED_POINTS)))
    follows = unexplained(simulating) <= FOLLOWS
    predicting = across_jumps(
        finely_integrated(without_spikes(predicting if follows else with_best_observer(predicting)))
    )
    is_closed_loop = has_feedback(predicting)
    if follows and not is_closed_loop and predicting.burstiness > _MISFIT:
        # Predicting one reading ahead weighs quick motion most. A model that is not quite right pays for that in its
        # slow response, and then the plain simulation error is the better guide. In open loop, that too is unbiased.
        simulating = across_jumps(replace(simulating, experiment=predicting.experiment))
        return simulating, information_despite_colour(simulating, predicting), False
    return predicting, predicting.information, is_closed_loop
