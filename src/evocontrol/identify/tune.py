"""From a test log to a tuned controller."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from evocontrol.blas import one_thread
from evocontrol.controllers.pid import PI, PID
from evocontrol.engine.dispatch import Options
from evocontrol.errors import InputError, finite, positive
from evocontrol.files import as_path
from evocontrol.identify.logs.log import LARGEST_VALUE, read_log
from evocontrol.identify.tuning import rivals, wording
from evocontrol.identify.tuning.corner_task import UNSEEN, BriefBudget, CornerTask
from evocontrol.identify.tuning.log_problem import TunedLoop, coupled, log_problem
from evocontrol.identify.tuning.loop_fit import Fit
from evocontrol.identify.tuning.loop_log import LoopLog
from evocontrol.identify.tuning.pairing import paired_fits
from evocontrol.identify.tuning.process import ProcessModel
from evocontrol.identify.tuning.settings import Settings, checked_limits, choose_settings
from evocontrol.identify.tuning.slow_sensor import at_updates
from evocontrol.linear.default_margin import USUAL_PEAK, default_peak
from evocontrol.linear.source import required_target
from evocontrol.run import folder as files
from evocontrol.run.budget import INTERRUPTED, Callback
from evocontrol.run.evolve import run_task
from evocontrol.run.result import Result
from evocontrol.search.cmaes import CMAES
from evocontrol.validation.verdict import check

SEARCH = CMAES(population=24, sigma=0.12)
MOST_GENERATIONS = 100  # of the search for a PID
NEAR_SEARCH = CMAES(population=24, sigma=0.04)  # from the gains of an earlier search, which are nearly there
STRETCH = 4  # times as long, for the episodes of a second search
SCHEDULE_GENERATIONS = 25  # of the search for a scheduled one
SCHEDULED = "scheduled"  # the folder within the run's


@dataclass(frozen=True, repr=False, kw_only=True)
class Tuning(Result):
    """A run, with the fit that its plant came from. With two loops, `fit`, `settings` and `model` are the first's."""

    loops: tuple[TunedLoop, ...]
    scheduled: Result | None = None  # the run of a scheduled PID, where the plant's gain varies much

    @property
    def fit(self) -> Fit:
        return self.loops[0].fit

    @property
    def settings(self) -> Settings:
        return self.loops[0].settings

    @property
    def model(self) -> ProcessModel:
        return self.fit.model

    def __str__(self) -> str:
        return "\n\n".join(
            filter(None, [self.details["fit"]["text"], super().__str__(), wording.comparison_text(self.details)])
        )

    __repr__ = __str__


def tune(
    log: Any = None,
    *,
    time: Any = None,
    input: Any = None,
    output: Any = None,
    disturbance: Any = None,
    time_unit: str | float | None = None,
    sample_time: float | None = None,
    input_before: float | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    family: PI | None = None,
    limits: Any = None,
    dt: float | None = None,
    ms: float | None = None,
    overshoot: float | None = None,
    present: Any = None,
    schedule: bool = True,
    seed: int = 0,
    out: str | Path | None = None,
    overwrite: bool = False,
    resume: bool = False,
    callback: Callback | None = None,
    threads: int | None = None,
    report: bool = True,
) -> Tuning:
    """Fit a model to a test log, evolve a PID for it, check that, and set it beside the textbook rules.

    `log` is a file, a data frame, a dict of arrays or a 2-D array, in which `time`, `input`, `output` and any measured
    `disturbance` choose columns by name or by number, from 1. With no `log`, those are the arrays themselves. Lists of
    two inputs and two outputs make two loops. `sample_time` stands for a column of times, and `input_before` is the
    input before the first row. The input's `limits` and the controller's sample time `dt` default from the log. `ms`
    bounds the peak sensitivity over the fit's whole spread: by default 2, or what an unstable plant allows. `present`
    is the gains that run today, as in {"kp": 3, "ki": 0.04}. The controller reads `y` and sets `u`, in the log's units.
    `overshoot` bounds that of a setpoint step: by default 0.1, or 0.3 for a PID with no setpoint weight.
    """
    budget, family = BriefBudget.of(None, None, MOST_GENERATIONS), PID() if family is None else family
    if not isinstance(family, PI):
        raise InputError(f"tune takes the family ec.PI() or ec.PID(), but got {family!r}.")
    if overshoot is not None and (overshoot := positive(overshoot, "overshoot")) > 1:
        raise InputError(f"overshoot is a share of the step, such as 0.1 for 10%, but is {overshoot:g}.")
    if ms is not None and (ms := finite(ms, "ms")) <= 1:
        raise InputError(f"ms, the largest peak sensitivity, must be above 1, but is {ms:g}. Usual is 1.4 to 2.")
    if (
        input_before is not None
        and abs(input_before := finite(input_before, "The input before the log")) > LARGEST_VALUE
    ):
        raise InputError(f"The input before the log must be within ±{LARGEST_VALUE:g}, but is {input_before:g}.")
    data = read_log(
        log, time=time, input=input, output=output, disturbance=disturbance, time_unit=time_unit,
        sample_time=sample_time, input_before=input_before, sheet=sheet, decimal=decimal,
    )  # fmt: skip
    limits, present = checked_limits(limits, len(data.outputs)), rivals.listed_gains(present, len(data.outputs))
    if family.form:
        dt = family.form.sample_time if dt is None else dt
        if family.form.needs_limits and None in limits:
            raise InputError(
                f"The form {family.form.name!r} counts in shares of the actuator's whole range, which a log need not "
                "show. Give it with --limits."
            )
    with one_thread():
        logs, fits, notes = paired_fits(at_updates(data), input_before)
    limits = [limits[each.order[0]] for each in logs]
    loops = coupled(fits, choose_settings(logs, fits, limits, dt, ms or USUAL_PEAK))
    sources = [
        (loop.named(name), source)
        for each, loop in zip(logs, loops, strict=True)
        for name, source in (("u", each.input), ("y", each.output))
    ]
    stated = partial(
        log_problem,
        name=Path(log).stem if isinstance(log, str | os.PathLike) else "log",
        units={name: source.unit for name, source in sources if source.unit},
        is_unweighted=bool(getattr(family.form, "b", 1) if family.form else family.b),
        overshoot=overshoot,
    )
    problem, in_hand = stated(loops)
    if ms is None and any(fit.model.unstable for fit in fits):
        allowed = default_peak(required_target(problem.traced))
        loops = [replace(loop, settings=replace(loop.settings, ms=allowed)) for loop in loops]
        problem, in_hand = stated(loops)
    if len(loops) > 1:
        family = replace(family, loops={loop.named("y"): loop.named("u") for loop in loops})
    running = None if present is None else rivals.present_controller(present, loops, problem.traced, family)

    def task() -> CornerTask:
        return CornerTask(problem.traced, in_hand, Options(threads=threads))

    def on_trial() -> dict[str, dict[str, Any]]:
        if not running:
            return {}
        verdict = check(problem.traced, running, seed, threads, UNSEEN)
        return {"Present": rivals.standing(problem.traced, running, verdict)}

    standings = on_trial()  # before the search, so that a controller that does not suit the plant is refused at once
    details = wording.details(logs, loops, [*notes, *_on_limits(logs, loops)])
    run = run_task(
        task(), family, SEARCH, budget, seed=seed, out=out, overwrite=overwrite, resume=resume, callback=callback,
        details=details,
    )  # fmt: skip
    if not run.feasible and run.stopped != INTERRUPTED:
        # Where the loop must be slower than its model suggests, what is left of the load passes for overshoot.
        problem, in_hand = stated(loops, stretch=STRETCH)
        budget = BriefBudget.of(None, None, MOST_GENERATIONS)
        again = run_task(
            task(), family, NEAR_SEARCH, budget, seed=seed, start=run.controller, callback=callback, details=details
        )
        if again.feasible:
            run, standings = again, on_trial()
            if out is not None:
                run.save(out, overwrite=True, report=False)
    result = Tuning(**vars(run), loops=tuple(loops))
    wanted = schedule and len(loops) == 1 and not family.form and run.feasible and run.stopped != INTERRUPTED
    if start := rivals.scheduled_start(problem.traced, loops[0], run.controller) if wanted else None:
        brief = BriefBudget.of(None, None, SCHEDULE_GENERATIONS)
        scheduled = run_task(task(), start[0], NEAR_SEARCH, brief, seed=seed, start=start[1], details=details)
        result = replace(result, scheduled=scheduled if scheduled.feasible and scheduled.cost < run.cost else None)
    result = _compared(result, standings)
    if out is not None:
        _save_rivals(result, as_path(out))
        if report:
            result.add_report(as_path(out))
    return result


def _on_limits(logs: Sequence[LoopLog], loops: Sequence[TunedLoop]) -> list[str]:
    notes = []
    for log, loop in zip(logs, loops, strict=True):
        (low, high), (least, most) = log.input_range, loop.settings.limits
        if loop.settings.limits_source == "given" and max(low - least, most - high) > 0.5 * (high - low):
            notes.append(
                f"The log shows {loop.named('u')} only from {low:g} to {high:g}. Far outside that the plant may have "
                "another gain, so step through all of its range before you work there."
            )
    return notes


def _compared(result: Tuning, standings: dict[str, dict[str, Any]]) -> Tuning:
    """With the figures of the present, the tuned and the scheduled controller, if there are two to compare."""
    if not (standings or result.scheduled):
        return result
    details = dict(result.details)
    standings = standings | {"Tuned": rivals.standing(result.problem, result.controller, result.validation)}
    if scheduled := result.scheduled:
        standings["Scheduled"] = rivals.standing(result.problem, scheduled.controller, scheduled.validation)
        ratio = np.ptp(np.log(rivals.loop_gains_at(result.loops[0])))
        text = (
            f"The plant's gain varies {np.exp(ratio):.1f}-fold, and the fixed gains must suit its liveliest point. "
            f"Scheduled on the reading, they cost {1 - scheduled.cost / result.cost:.0%} less. "
            f"That controller is a run of its own, in the folder {SCHEDULED} within this one's."
        )
        details["scheduled"] = {"text": text, "law": str(scheduled.controller), "genes": scheduled.controller.genes}
    details["standings"] = {name.lower(): own for name, own in standings.items()}
    return replace(result, details=details | {"comparison": wording.comparison(standings)})


def _save_rivals(result: Tuning, folder: Path) -> None:
    if "comparison" in result.details:
        result.save(folder, report=False)
    if result.scheduled:
        result.scheduled.save(folder / SCHEDULED, overwrite=True, report=False)
    elif files.is_finished(folder / SCHEDULED):  # it is of the run that was replaced
        with files.claimed(folder / SCHEDULED, overwrite=True):
            files.publish(folder / SCHEDULED)
