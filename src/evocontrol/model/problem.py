"""A plant, with what is wanted of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from evocontrol.errors import InputError, brief, finite, positive, unknown_name, whole
from evocontrol.model.distributions import Quantity, quantity
from evocontrol.model.fixed import Fixed, FixedDict
from evocontrol.model.names import by_name
from evocontrol.model.plant import Plant
from evocontrol.model.schedules import FunctionOfTime, Schedule
from evocontrol.model.snapshot import Snapshot
from evocontrol.model.specs import Requirement, Spec
from evocontrol.model.traced import MAX_STEPS, MAX_SUBSTEPS, TracedProblem
from evocontrol.model.tracing import trace_problem


class Problem(Fixed):
    """What to control, for how long, and what counts as good. It is traced, and so checked, when it is made.

    - `minimize` is a metric, and `require` a list of limits on metrics; give either or both.
    - `setpoints` are numbers, distributions, schedules or functions of time.
    - `features(y, r)` turns readings and setpoints into a dict of signals for the controller.
    - `fail(s)` and `succeed(s)` end an episode.
    - `cases` are fixed scenarios: dicts of start states, params and `NAME_setpoint`s.
    - `rank="cost"` ranks candidates by cost alone, however their episodes ended.
    - `substeps` fixes the integration steps in each control step; by default they are chosen from the plant.
    - `pass_rate` is the share of unseen scenarios on which each worst-case requirement must hold.
    - A run stops at the first feasible controller whose cost is at most `stop_at` and that passes each of
      `trials`: further problems with the same sensors and inputs, which take no part in training.
    """

    def __init__(
        self,
        plant: Plant,
        *,
        dt: float,
        duration: float,
        minimize: Spec | None = None,
        require: Iterable[Requirement] | Requirement | None = (),
        setpoints: Mapping[str, Any] | None = None,
        features: Callable[..., Mapping[str, Any]] | None = None,
        fail: Callable[[Snapshot], Any] | None = None,
        succeed: Callable[[Snapshot], Any] | None = None,
        cases: Iterable[Mapping[str, float]] | None = None,
        rank: Literal["safety", "cost"] = "safety",
        name: str | None = None,
        substeps: int | None = None,
        pass_rate: float = 0.999,
        stop_at: float | None = None,
        trials: Iterable[Problem] = (),
    ) -> None:
        if not isinstance(plant, Plant):
            raise InputError(f"A problem's first argument must be an ec.Plant, but is {plant!r}.")
        self.plant = plant
        self.dt, self.duration = positive(dt, "dt"), positive(duration, "duration")
        if not 1 - 1e-9 <= self.duration / self.dt <= MAX_STEPS:
            raise InputError(
                f"A duration of {self.duration:g} s is {self.duration / self.dt:.3g} steps of {self.dt:g} s. "
                f"An episode must have from 1 to {MAX_STEPS:,} steps."
            )
        self.steps = round(self.duration / self.dt)
        self.minimize = minimize
        self.require = tuple(require) if isinstance(require, Iterable) else () if require is None else (require,)
        self.setpoints = {
            key: _setpoint(key, value)
            for key, value in by_name({} if setpoints is None else setpoints, "setpoints").items()
        }
        self.features, self.fail, self.succeed = features, fail, succeed
        self.cases = None if cases is None else _cases(cases)
        self.rank = rank
        self.name = str(name or getattr(plant.f, "__name__", "plant").strip("<>"))
        self.substeps = None if substeps is None else whole(substeps, "substeps", most=MAX_SUBSTEPS)
        self.pass_rate = positive(pass_rate, "pass_rate")
        self.stop_at = None if stop_at is None else finite(stop_at, "stop_at")
        self.trials = tuple(trials) if isinstance(trials, Iterable) else (trials,)
        self._check()
        self.traced = trace_problem(self)
        self._fix("problem")

    def _check(self) -> None:
        if self.minimize is not None and not isinstance(self.minimize, Spec):
            raise InputError(
                f"minimize must be a metric such as ec.IAE('name') or ec.Integral(fn), but is {self.minimize!r}."
            )
        for requirement in self.require:
            if not isinstance(requirement, Requirement):
                raise InputError(f"Each requirement is a metric with a limit, as in m <= 0.05, not {requirement!r}.")
        for key in ("features", "fail", "succeed"):
            if not (getattr(self, key) is None or callable(getattr(self, key))):
                raise InputError(f"{key} must be a function, but is {getattr(self, key)!r}.")
        if self.rank not in ("safety", "cost"):
            raise unknown_name("rank", self.rank, ("safety", "cost"))
        if self.pass_rate > 1:
            raise InputError(f"pass_rate is a share of at most 1, such as 0.99, but is {self.pass_rate:g}.")
        if self.cases == ():
            raise InputError("cases is empty. List at least one, or leave it out.")
        signals = {**self.plant.sensors, **self.plant.states}
        if unknown := [key for key in self.setpoints if key not in signals]:
            raise unknown_name("sensor or state in setpoints", unknown[0], signals)
        if not all(isinstance(trial, Problem) for trial in self.trials):
            raise InputError("Each of trials must be an ec.Problem.")

    def __repr__(self) -> str:
        return f"<Problem {self.name!r}: {self.steps} steps of {self.dt:g} s>"


def _setpoint(name: str, value: Any) -> Schedule | Quantity:
    if isinstance(value, Schedule):
        return value
    return FunctionOfTime(value) if callable(value) else quantity(value, f"Setpoint {name!r}")


def _cases(cases: Any) -> tuple[FixedDict, ...]:
    if isinstance(cases, Mapping) or not isinstance(cases, Iterable):
        raise InputError(f"cases must be a list with a dict for each scenario, but is {brief(cases)}.")
    return tuple(FixedDict(by_name(case, "Each case"), "problem", "cases") for case in cases)


def traced(problem: Problem | TracedProblem) -> TracedProblem:
    if isinstance(problem, Problem):
        return problem.traced
    if not isinstance(problem, TracedProblem):
        hint = " Give its .problem." if hasattr(problem, "problem") else ""
        hint += " A simulator can only be evolved for, validated and exported." * hasattr(problem, "interface")
        raise InputError(f"Expected an ec.Problem, but got {brief(problem)}.{hint}")
    return problem
