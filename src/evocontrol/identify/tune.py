"""From a test log to a tuned controller."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from evocontrol.controllers.pid import PI, PID
from evocontrol.engine.dispatch import Options
from evocontrol.errors import InputError
from evocontrol.files import as_path
from evocontrol.identify.corner_task import BriefBudget, CornerTask
from evocontrol.identify.fit import Fit, fit_log
from evocontrol.identify.log_problem import Settings, choose_settings, log_problem
from evocontrol.identify.logs.log import Log, read_log
from evocontrol.identify.process import ProcessModel
from evocontrol.run.budget import Callback
from evocontrol.run.evolve import run_task
from evocontrol.run.result import Result
from evocontrol.search.cmaes import CMAES

SEARCH = CMAES(population=24, sigma=0.12)
MOST_GENERATIONS = 100


@dataclass(frozen=True, repr=False, kw_only=True)
class Tuning(Result):
    """A run, with the fit that its plant came from."""

    fit: Fit
    settings: Settings

    @property
    def model(self) -> ProcessModel:
        return self.fit.model

    def __str__(self) -> str:
        return f"{self.details['fit']['text']}\n\n{super().__str__()}"

    __repr__ = __str__


def tune(
    log: Any = None,
    *,
    time: Any = None,
    input: Any = None,
    output: Any = None,
    time_unit: str | float | None = None,
    input_before: float | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    family: PI | None = None,
    limits: tuple[float, float] | None = None,
    dt: float | None = None,
    ms: float = 2.0,
    seed: int = 0,
    out: str | Path | None = None,
    overwrite: bool = False,
    callback: Callback | None = None,
    threads: int | None = None,
    report: bool = True,
) -> Tuning:
    """Fit a model to a test log, evolve a PID for it, check that, and set it beside the textbook rules.

    `log` is a file, a data frame, a dict of arrays or a 2-D array, in which `time`, `input` and `output` choose
    columns by name or by number, from 1. With no `log`, those three are the arrays themselves. `input_before` is the
    input before the first row. The input's `limits` and the sample time `dt` default from the log. `ms` bounds the
    peak sensitivity over the fit's whole spread. The controller reads `y` and sets `u`, in the log's units.
    """
    budget, family = BriefBudget.of(None, None, MOST_GENERATIONS), PID() if family is None else family
    if not isinstance(family, PI):
        raise InputError(f"tune takes the family ec.PI() or ec.PID(), but got {family!r}.")
    data = read_log(
        log, time=time, input=input, output=output, time_unit=time_unit, input_before=input_before, sheet=sheet,
        decimal=decimal,
    )  # fmt: skip
    fit = fit_log(data)
    settings = choose_settings(data, fit, limits, dt, ms)
    problem = log_problem(data, fit, settings, Path(log).stem if isinstance(log, str | os.PathLike) else "log")
    task = CornerTask(problem.traced, Options(threads=threads))
    run = run_task(
        task, family, SEARCH, budget, seed=seed, out=out, overwrite=overwrite, callback=callback,
        details=_details(data, fit, settings),
    )  # fmt: skip
    result = Tuning(**vars(run), fit=fit, settings=settings)
    if out is not None and report:
        result.add_report(as_path(out))
    return result


def _details(log: Log, fit: Fit, settings: Settings) -> dict[str, Any]:
    model = fit.model
    return {
        "model": {
            **asdict(model),
            "kind": model.kind,
            "time_constants": list(model.time_constants),
            "integrating": model.integrating,
            "damping": model.damping,
            "rms_error": fit.rms_error,
            "noise": fit.noise,
            "spread": asdict(fit.spread),
        },
        "log": {
            "rows": len(log.times),
            **{role: str(getattr(log, role)) for role in ("time", "input", "output")},
            "time_unit": log.time_unit,
            "notes": [*log.notes, *fit.notes],
        },
        "settings": asdict(settings),
        "fit": {
            **{name: getattr(fit, name).tolist() for name in ("times", "inputs", "measured", "fitted")},
            "input": str(log.input),
            "output": str(log.output),
            "text": _text(log, fit, settings),
        },
    }


def _text(log: Log, fit: Fit, settings: Settings) -> str:
    model, spread = fit.model, fit.spread
    ranges = {"gain": spread.gain, "lag": spread.lag, "inner lag": spread.inner_lag, "dead time": spread.dead_time}
    rivals = ", ".join(f"{kind} {error:.3g}" for kind, error in fit.rivals.items() if kind != model.kind)
    described = f"{model.kind}: {model}" + (f", damping {model.damping:.2f}" if model.underdamped else "")
    if model.lag and model.inner_lag:  # the spread is of these two, and not of the time constants
        described += f", which has a lag of {model.lag:.4g} and an inner lag of {model.inner_lag:.4g}"
    rows = [
        ("Log", f"{len(log.times):,} rows over {log.times[-1]:.6g} s; time from {log.time} ({log.time_unit})"),
        ("Signals", f"input u is {log.input}; output y is {log.output}"),
        ("Model", described),
        ("RMS error", f"{fit.rms_error:.3g}, with noise of {fit.noise:.3g} ({rivals})"),
        ("Spread", "; ".join(f"{name} {ends[0]:.3g} to {ends[1]:.3g}" for name, ends in ranges.items() if ends)),
        ("Tuned around", f"u = {settings.input:.6g}, y = {settings.output:.6g}"),
        ("Limits", f"{settings.limits[0]:g} to {settings.limits[1]:g} ({settings.limits_source}; --limits sets them)"),
        *_reach(model, settings),
        (
            "On a fault",
            f"u = {settings.safe:g}" + ", since 0 is outside the limits" * bool(model.lag and settings.safe),
        ),
        ("Sample time", f"{settings.dt:g} s ({settings.dt_source}; --dt sets it)"),
        *(("Note", note) for note in (*log.notes, *fit.notes)),
    ]
    return "\n".join(f"{label:<14}{text}" for label, text in rows)


def _reach(model: ProcessModel, settings: Settings) -> list[tuple[str, str]]:
    if model.integrating:
        return []
    low, high = sorted(settings.output + model.gain * (limit - settings.input) for limit in settings.limits)
    return [("Reach", f"within those limits, y can be held from {low:.4g} to {high:.4g}")]
