"""Stability and margins of the sampled loop, for any controller on any scenarios."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import Form
from evocontrol.errors import whole
from evocontrol.linear.assembly import distinct
from evocontrol.linear.assessment import PEAK, STABILITY, Margins, Table, assess_at
from evocontrol.linear.law import Laws
from evocontrol.linear.operating import operating_steps
from evocontrol.linear.plant import LinearPlant
from evocontrol.linear.settling import Settled
from evocontrol.linear.source import AuditSource, SearchSource, Source, points_in, required_target
from evocontrol.linear.target import target
from evocontrol.model import scenarios as sets
from evocontrol.model.margins import MARGINS
from evocontrol.model.problem import Problem, traced
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.specs import break_points
from evocontrol.model.traced import MarginKey, TracedProblem

__all__ = ["PEAK", "STABILITY", "Margins", "for_candidates", "for_controller", "linearised", "margins"]

Wanted = Scenarios | Iterable[Mapping[str, float]] | Mapping[str, float] | int | None
_MOST_DRAWN = 100_000  # scenarios; each keeps its linearised plant in memory


def chosen_scenarios(problem: TracedProblem, wanted: Wanted) -> Scenarios:
    if isinstance(wanted, Scenarios):
        return wanted
    if wanted is not None and (isinstance(wanted, str) or not isinstance(wanted, Iterable)):
        return sets.draw(problem, whole(wanted, "scenarios", most=_MOST_DRAWN), np.random.default_rng(0))
    given = problem.cases or [{}] if wanted is None else [wanted] if isinstance(wanted, Mapping) else wanted
    middle = {name: value for name, value in sets.nominal(problem).items() if name in problem.drawn}
    filled = [{**middle, **case} if isinstance(case, Mapping) else case for case in given]
    return sets.listed(problem, filled, np.random.default_rng(0))


def margins(
    problem: Problem | TracedProblem,
    controller: Controller,
    scenarios: Wanted = None,
    at: str | Sequence[str] | None = None,
) -> Margins:
    """A controller's stability and margins, by default on the problem's cases or its nominal plant.

    `scenarios` is a dict of values by name, or a list of them, in which what is left out is nominal; or a number to
    draw. Each margin is the worst of a scenario's operating points. The loop is broken at the plant's inputs, or `at`
    the named block's output or input, or at several of those together.
    """
    points = break_points(at)
    return some_margins(traced(problem), controller, scenarios, {MarginKey(name, points) for name in MARGINS})[points]


def some_margins(
    problem: TracedProblem, controller: Controller, scenarios: Wanted, keys: Collection[MarginKey]
) -> Table:
    """Stability, and only these margins."""
    laws = Laws.of_controller(problem, controller, points_in(keys))
    chosen, aim = chosen_scenarios(problem, scenarios), target(problem)
    if aim is None:
        return {at: Margins.unknown(len(chosen)) for at in {(), *(key.at for key in keys)}}
    plants, rows = distinct(aim, chosen, operating_steps(aim, laws.are_linear(problem)))
    return {at: found.worst(rows).take(0) for at, found in assess_at(plants, laws, keys).items()}


def linearised(
    problem: Problem | TracedProblem, scenarios: Wanted = None, controller: Controller | None = None
) -> LinearPlant:
    """The plant at each scenario's last equilibrium. Where that is left open, a `controller` decides it."""
    problem = traced(problem)
    aim = required_target(problem)
    plants, rows = distinct(aim, chosen_scenarios(problem, scenarios), (problem.steps - 1,))
    if controller is None or not aim.floats:
        return plants.linear.take(rows[:, 0])
    rest = Settled(Laws.of_controller(problem, controller), aim, plants.linear, plants.quantities)
    return LinearPlant.at(aim.plant, rest.points, plants.quantities, plants.linear.found).take(rows[:, 0])


def for_controller(problem: TracedProblem, controller: Controller) -> Source:
    return Source(problem, 1, lambda points: Laws.of_controller(problem, controller, points))


def for_candidates(problem: TracedProblem, form: Form, candidates: np.ndarray, exact: bool = False) -> Source:
    kind = AuditSource if exact else SearchSource
    return kind(problem, len(candidates), lambda points: Laws.of_candidates(form, candidates, points))
