"""Stability and margins of the sampled loop, broken at the plant's input, for any controller on any scenarios."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.analysis.loop.assembly import assemble, distinct, plant_at_target
from evocontrol.analysis.loop.crossings import crossings
from evocontrol.analysis.loop.law import Laws
from evocontrol.analysis.loop.nyquist import Nyquist
from evocontrol.analysis.loop.plant import LinearPlant
from evocontrol.analysis.loop.target import Target, target
from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import Form
from evocontrol.controllers.pid import PI, PID
from evocontrol.errors import InputError
from evocontrol.model import scenarios as sets
from evocontrol.model.margins import UNSTABLE_PEAK, DelayMargin, GainMargin, Instability, PeakSensitivity, PhaseMargin
from evocontrol.model.problem import Problem, traced
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import Formula, Limit, Measure, TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

DEFAULT_PEAK = 2.0
STABILITY, PEAK = Instability.__name__, PeakSensitivity.__name__
_GAIN, _PHASE, _DELAY = (margin.__name__ for margin in (GainMargin, PhaseMargin, DelayMargin))
_BY_DEFAULT = " by default"  # ends the label of a measure that the user did not state
_CAUTION = 1e-5  # a search ends on its limits, and must not be found beyond them by a verdict's rounding
_LOOP_WORK = 1e5  # roughly how many of a kernel's operations take as long as one loop's margins

Wanted = Scenarios | Iterable[Mapping[str, float]] | Mapping[str, float] | None


@dataclass(frozen=True)
class Margins:
    """A value for each scenario: NaN where no equilibrium was `found`, and inf for a margin that has no end.

    An unstable loop has a peak sensitivity of inf and margins of 0. Frequencies are in rad/s.
    """

    found: np.ndarray
    instability: np.ndarray
    peak_sensitivity: np.ndarray
    peak_frequency: np.ndarray
    gain_margin: np.ndarray
    phase_margin: np.ndarray  # degrees
    delay_margin: np.ndarray  # seconds

    @property
    def stable(self) -> np.ndarray:
        return self.instability == 0


def _assess(aim: Target, laws: Laws, scenarios: Scenarios, names: Iterable[str]) -> tuple[Margins, int]:
    """As laws × scenarios, with only the named margins worked out; and how many loops that took."""
    problem, names = aim.plant.problem, set(names)
    quantities, rows = distinct(aim, scenarios)
    table = np.full((7, len(laws), len(quantities)), np.nan)
    for part in assemble(aim, laws, quantities):
        values = np.full((7, len(part.loops)), np.nan)
        with np.errstate(all="ignore"):
            curve = Nyquist(part.loops)
            values[1] = np.where(part.broken, 1e3, curve.growth) * problem.steps
            if PEAK in names:
                values[2], values[3] = curve.peak[0], curve.peak[1] / problem.dt
            if names & {_GAIN, _PHASE, _DELAY}:
                gain, phase, delay = crossings(part.loops, curve.stable)
                values[4:] = gain, np.degrees(phase), delay * problem.dt
        values[2:, values[1] > 0] = np.array([np.inf, np.nan, 0, 0, 0])[:, None]
        values[0] = found = part.plant.found[part.loops.plant_of]
        values[1:, ~found] = np.nan
        table[:, part.laws, part.rows] = values.reshape(table[:, part.laws, part.rows].shape)
    return Margins(table[0][:, rows] > 0, *table[1:, :, rows]), len(laws) * len(quantities)


def chosen_scenarios(problem: TracedProblem, wanted: Wanted) -> Scenarios:
    if isinstance(wanted, Scenarios):
        return wanted
    given = problem.cases or [{}] if wanted is None else [wanted] if isinstance(wanted, Mapping) else wanted
    middle = {name: value for name, value in sets.nominal(problem).items() if name in problem.drawn}
    filled = [{**middle, **case} if isinstance(case, Mapping) else case for case in given]
    return sets.listed(problem, filled, np.random.default_rng(0))


def _no_equilibrium(problem: TracedProblem, scenario: Mapping[str, float] | None = None) -> InputError:
    setpoints = ", ".join(problem.interface.setpoints)
    values = ", ".join(
        f"{name} = {value:.4g}" for name, value in (scenario or {}).items() if name in problem.quantities
    )
    return InputError(
        "Margins need an equilibrium, but no state and inputs were found that keep the plant at rest"
        f"{f' with {setpoints} at the setpoint' * bool(setpoints)}{f' when {values}' * bool(values)}. "
        "Check the equations and setpoints, or require no margin."
    )


def required_target(problem: TracedProblem) -> Target:
    if (found := target(problem)) is None:
        raise _no_equilibrium(problem)
    return found


def margins(problem: Problem | TracedProblem, controller: Controller, scenarios: Wanted = None) -> Margins:
    """A controller's stability and margins, by default on the problem's cases or its nominal plant.

    `scenarios` is a dict of values by name, or a list of them. What they leave out is nominal.
    """
    problem = traced(problem)
    laws, chosen, aim = Laws.of_controller(problem, controller), chosen_scenarios(problem, scenarios), target(problem)
    if aim is None:
        return Margins(np.zeros(len(chosen), bool), *np.full((6, len(chosen)), np.nan))
    return Margins(*(values[0] for values in vars(_assess(aim, laws, chosen, (PEAK, _GAIN))[0]).values()))


def linearised(
    problem: Problem | TracedProblem, scenarios: Wanted = None, controller: Controller | None = None
) -> LinearPlant:
    """The plant at each scenario's equilibrium. Where the problem leaves that open, a `controller` decides it."""
    problem = traced(problem)
    aim = required_target(problem)
    quantities, rows = distinct(aim, chosen_scenarios(problem, scenarios))
    if controller is None or not aim.floats:
        return plant_at_target(aim, quantities).take(rows)
    parts = assemble(aim, Laws.of_controller(problem, controller), quantities)
    return reduce(LinearPlant.joined, (part.plant for part in parts)).take(rows)


class Source:
    """The margins that a problem's measures ask for, with each unstable loop graded so that a search can mend it."""

    def __init__(self, problem: TracedProblem, laws: Callable[[], Laws], caution: float = 0.0) -> None:
        self.problem, self._make_laws, self._caution = problem, laws, caution
        self._measures = [measure for measure in problem.scoring.measures if isinstance(measure.source, str)]
        self._known: dict[tuple[Any, ...], Margins] = {}
        self.work = 0.0

    @cached_property
    def _laws(self) -> Laws:
        return self._make_laws()

    def __call__(self, name: str, scenarios: Scenarios, hopeful: np.ndarray | None = None) -> np.ndarray:
        """Candidates × scenarios. A search needs no stability of those that are not `hopeful`, so they get 0."""
        names = {str(measure.source) for measure in self._measures} | {name}
        if not (self._caution and names == {STABILITY}) or hopeful is None or hopeful.all():
            return self._graded(name, self._assessed(self._laws, scenarios, names), scenarios)
        values = np.zeros((len(hopeful), len(scenarios)))
        if hopeful.any():
            found = self._assessed(self._laws.take(np.flatnonzero(hopeful)), scenarios, names)
            values[hopeful] = self._graded(name, found, scenarios)
        return values

    def _assessed(self, laws: Laws, scenarios: Scenarios, names: set[str]) -> Margins:
        key = (len(laws), frozenset(names), scenarios.names, scenarios.table.tobytes())
        if key not in self._known:
            self._known[key], loops = _assess(required_target(self.problem), laws, scenarios, names)
            self.work += _LOOP_WORK * loops
        return self._known[key]

    def _graded(self, name: str, found: Margins, scenarios: Scenarios) -> np.ndarray:
        is_stated = any(m.source == name and not m.label.endswith(_BY_DEFAULT) for m in self._measures)
        if is_stated and not found.found.all():
            raise _no_equilibrium(self.problem, scenarios[int(found.found.all(axis=0).argmin())])
        growth, slack = np.nan_to_num(found.instability), 1 + self._caution
        stable, unstable = {
            STABILITY: (0.0, growth),
            PEAK: (np.fmax(np.minimum(found.peak_sensitivity * slack, UNSTABLE_PEAK), 0), UNSTABLE_PEAK * (2 + growth)),
            _GAIN: (found.gain_margin / slack, -growth),
            _PHASE: (found.phase_margin / slack, -growth),
            _DELAY: (found.delay_margin / slack, -growth * self.problem.dt),
        }[name]
        return np.where(growth > 0, unstable, stable)


def for_controller(problem: TracedProblem, controller: Controller) -> Source:
    return Source(problem, lambda: Laws.of_controller(problem, controller))


def for_candidates(problem: TracedProblem, form: Form, candidates: np.ndarray) -> Source:
    return Source(problem, lambda: Laws.of_candidates(form, candidates), _CAUTION)


def with_defaults(problem: TracedProblem, family: str) -> TracedProblem:
    """The problem with what goes without saying: stability at its target, and for a PID a peak sensitivity of 2."""
    return _with_defaults(problem, family in (PI.name, PID.name))


@lru_cache(maxsize=64)
def _with_defaults(problem: TracedProblem, is_pid: bool) -> TracedProblem:
    measures = [measure for measure in problem.scoring.measures if isinstance(measure.source, str)]
    has_margin = any(measure.source != STABILITY for measure in measures)
    has_stability = any(m.source == STABILITY and m.combine == "max" and not m.given for m in measures)
    needs_peak, needs_stability = is_pid and not has_margin, problem.rank != "cost" and not has_stability
    if not (measures or needs_peak or needs_stability):
        return problem
    aim = required_target(problem) if measures else target(problem)
    if aim and needs_stability and (aim.is_wanted or has_margin or is_pid):
        problem = _requiring(problem, STABILITY, 0.0)
    return _requiring(problem, PEAK, DEFAULT_PEAK) if aim and needs_peak else problem


def _requiring(problem: TracedProblem, margin: str, limit: float) -> TracedProblem:
    scoring, count = problem.scoring, len(problem.scoring.measures)

    def widened(formula: Formula) -> Formula:
        return replace(formula, graph=trace(lambda values: formula.graph(values[:count]), count + 1))

    added = Limit(Formula(f"{margin}()", Graph((count + 1,), (), (), (count,))), "<=", limit)
    scoring = replace(
        scoring,
        measures=(*scoring.measures, Measure(f"{margin}(){_BY_DEFAULT}", margin, "max")),
        objective=scoring.objective and widened(scoring.objective),
        requirements=(*(replace(entry, formula=widened(entry.formula)) for entry in scoring.requirements), added),
    )
    return replace(problem, scoring=scoring)
