"""Stability and margins of the sampled loop, broken at the plant's input, for any controller on any scenarios."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache, reduce

import numpy as np
from msgspec.structs import replace

from evocontrol.analysis.loop.assembly import assemble, distinct
from evocontrol.analysis.loop.assessment import GAIN, PEAK, STABILITY, Margins, assess
from evocontrol.analysis.loop.law import Laws
from evocontrol.analysis.loop.operating import operating_steps
from evocontrol.analysis.loop.plant import LinearPlant
from evocontrol.analysis.loop.source import BY_DEFAULT, SearchSource, Source, required_target
from evocontrol.analysis.loop.target import target
from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import Form
from evocontrol.controllers.pid import PI, PID
from evocontrol.model import scenarios as sets
from evocontrol.model.problem import Problem, traced
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import Formula, Limit, Measure, TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

DEFAULT_PEAK = 2.0

Wanted = Scenarios | Iterable[Mapping[str, float]] | Mapping[str, float] | None


def chosen_scenarios(problem: TracedProblem, wanted: Wanted) -> Scenarios:
    if isinstance(wanted, Scenarios):
        return wanted
    given = problem.cases or [{}] if wanted is None else [wanted] if isinstance(wanted, Mapping) else wanted
    middle = {name: value for name, value in sets.nominal(problem).items() if name in problem.drawn}
    filled = [{**middle, **case} if isinstance(case, Mapping) else case for case in given]
    return sets.listed(problem, filled, np.random.default_rng(0))


def margins(problem: Problem | TracedProblem, controller: Controller, scenarios: Wanted = None) -> Margins:
    """A controller's stability and margins, by default on the problem's cases or its nominal plant.

    `scenarios` is a dict of values by name, or a list of them. What they leave out is nominal.
    Each margin is the worst of a scenario's operating points.
    """
    return some_margins(traced(problem), controller, scenarios, (PEAK, GAIN))


def some_margins(problem: TracedProblem, controller: Controller, scenarios: Wanted, names: Collection[str]) -> Margins:
    """Stability, and only the named margins."""
    laws, chosen, aim = Laws.of_controller(problem, controller), chosen_scenarios(problem, scenarios), target(problem)
    if aim is None:
        return Margins(np.zeros(len(chosen), bool), *np.full((6, len(chosen)), np.nan))
    plants, rows = distinct(aim, chosen, operating_steps(aim))
    return assess(plants, laws, names).worst(rows).take(0)


def linearised(
    problem: Problem | TracedProblem, scenarios: Wanted = None, controller: Controller | None = None
) -> LinearPlant:
    """The plant at each scenario's last equilibrium. Where that is left open, a `controller` decides it."""
    problem = traced(problem)
    aim = required_target(problem)
    plants, rows = distinct(aim, chosen_scenarios(problem, scenarios), (problem.steps - 1,))
    if controller is None or not aim.floats:
        return plants.linear.take(rows[:, 0])
    parts = assemble(plants, Laws.of_controller(problem, controller))
    return reduce(LinearPlant.joined, (part.plant for part in parts)).take(rows[:, 0])


def for_controller(problem: TracedProblem, controller: Controller) -> Source:
    return Source(problem, 1, lambda: Laws.of_controller(problem, controller))


def for_candidates(problem: TracedProblem, form: Form, candidates: np.ndarray, exact: bool = False) -> Source:
    return (Source if exact else SearchSource)(problem, len(candidates), lambda: Laws.of_candidates(form, candidates))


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
        measures=(*scoring.measures, Measure(f"{margin}(){BY_DEFAULT}", margin, "max")),
        objective=scoring.objective and widened(scoring.objective),
        requirements=(*(replace(entry, formula=widened(entry.formula)) for entry in scoring.requirements), added),
    )
    return replace(problem, scoring=scoring)
