"""What goes without saying of a loop that is to hold a target: that it is stable there, and has a margin."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.errors import InputError
from evocontrol.linear.assembly import distinct
from evocontrol.linear.assessment import PEAK, STABILITY
from evocontrol.linear.limitations import least_peak
from evocontrol.linear.operating import operating_steps
from evocontrol.linear.points import LoopPoint, own_loops
from evocontrol.linear.source import corners, is_stated, required_target
from evocontrol.linear.target import Target, target
from evocontrol.model import scenarios as sets
from evocontrol.model.margins import MARGINS, Instability
from evocontrol.model.specs import margin_label
from evocontrol.model.traced import Limit, MarginKey, Measure, MeasureFormula, Scoring, TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

USUAL_PEAK = 2.0  # the default limit on Ms, which guarantees a gain margin of 2 and a phase margin of 29°
# The default lies this many times as far above 1 as the least Ms does. A PID that is tuned for margin alone needs up
# to 3, and the rest is left for performance.
_ROOM = 4
_LOOSEST_PEAK = 50.0  # for a plant that can hardly be stabilised at all
_DRAWN = 512  # scenarios, whose corners stand for the declared spread


def with_defaults(problem: TracedProblem, loops: tuple[LoopPoint, ...] = ()) -> TracedProblem:
    """The problem with stability at its target and a limit on Ms, at its inputs and at each of a diagram's `loops`,
    wherever it states no margin of its own.

    A problem that was saved with defaults gets today's in their place.
    """
    # Loops that are the same as an input's matter only if a margin is stated there. Equal problems share their kernels.
    stated = {name for measure in problem.scoring.measures if is_stated(measure) for name in measure.at}
    return _with_all_defaults(problem, tuple(loop for loop in loops if loop.input is None or loop.name in stated))


@lru_cache(maxsize=64)
def _with_all_defaults(problem: TracedProblem, loops: tuple[LoopPoint, ...]) -> TracedProblem:
    scoring = problem.scoring
    stated = _keeping(scoring, [measure.origin != "default" for measure in scoring.measures])
    trials = tuple(replace(trial, scoring=_lifted(trial.scoring, 0.0)) for trial in problem.trials)
    scoring = _with_defaults(problem, stated, loops)
    is_same = scoring == problem.scoring and all(
        new.scoring == old.scoring for new, old in zip(trials, problem.trials, strict=True)
    )
    return problem if is_same else replace(problem, scoring=scoring, trials=trials)


def _with_defaults(problem: TracedProblem, scoring: Scoring, loops: tuple[LoopPoint, ...]) -> Scoring:
    vacuous = _vacuous(scoring)
    asked = [m for place, m in enumerate(scoring.measures) if is_stated(m) and place not in vacuous]
    if not problem.wants_safety and not asked and not vacuous:
        return scoring
    aim = required_target(problem) if asked else target(problem)
    if aim is None:
        return _keeping(scoring, [place not in vacuous for place in range(len(scoring.measures))])
    # A limit above 0 on the instability lets the loop be unstable, and then it has no margin either.
    limits = [(scoring.measures[place], limit.limit) for place, limit in _lone_limits(scoring).items()]
    allowed = [most for m, most in limits if (m.source, m.combine, m.given) == (STABILITY, "max", ())]
    has_margin = any(measure.source != STABILITY for measure in asked)
    is_held = problem.wants_safety and (aim.is_wanted or has_margin) and not any(most > 0 for most in allowed)
    if vacuous or any(measure.origin == "stand-in" for measure in scoring.measures):
        return _lifted(scoring, 0.0 if is_held else math.inf)
    if not is_held:
        return scoring
    scoring = scoring if allowed else _requiring(scoring, MarginKey(STABILITY), 0.0)
    places = [measure.at for measure in asked if MARGINS[str(measure.source)].is_robustness]
    covered = {name for at in places for name in at}
    if () not in places and set(problem.interface.input_names) - _inputs_among(covered, loops):
        scoring = _requiring(scoring, MarginKey(PEAK), default_peak(aim))
    # One who accepts a higher Ms at the inputs accepts it in each loop too.
    accepted = [most for m, most in limits if m.margin == MarginKey(PEAK) and m.combine == "max" and not m.given]
    for name in own_loops(loops):
        if name not in covered:
            scoring = _requiring(scoring, MarginKey(PEAK, (name,)), max([default_peak(aim), *accepted]))
    return scoring


def _inputs_among(names: set[str], loops: tuple[LoopPoint, ...]) -> set[str | None]:
    """The inputs whose own loop is the one at any of these points."""
    return {*(names - {loop.name for loop in loops}), *(loop.input for loop in loops if loop.name in names)}


def as_stated(problem: TracedProblem) -> TracedProblem:
    """The problem with any defaults that it holds made its own, so that their limits can be changed."""
    measures = [
        replace(each, origin="stated") if each.origin == "default" else each for each in problem.scoring.measures
    ]
    return replace(problem, scoring=replace(problem.scoring, measures=tuple(measures)))


@lru_cache(maxsize=16)
def without_blocks(problem: TracedProblem) -> TracedProblem:
    """For a classical design, which has no blocks: the problem without the requirements on margins at those."""
    scoring, inputs = problem.scoring, set(problem.interface.input_names)
    kept = [inputs.issuperset(measure.at) for measure in scoring.measures]
    if lost := [
        m for m, in_cost, keep in zip(scoring.measures, scoring.in_cost, kept, strict=True) if in_cost and not keep
    ]:
        raise InputError(f"the cost holds {lost[0].label}, and only a diagram has that point")
    trials = tuple(map(without_blocks, problem.trials))
    is_same = all(kept) and all(map(operator.is_, trials, problem.trials))
    return problem if is_same else replace(problem, scoring=_keeping(scoring, kept), trials=trials)


def default_peak(aim: Target) -> float:
    """2, or more for a plant on which no controller of a sensible order would meet that. It has two digits."""
    peak = min(max(USUAL_PEAK, 1 + _ROOM * (lowest_peak(aim) - 1)), _LOOSEST_PEAK)
    return math.ceil(round(peak, 6) * 10) / 10 if peak < 10 else float(math.ceil(peak))


@lru_cache(maxsize=32)
def lowest_peak(aim: Target) -> float:
    """About the least Ms that any one controller can have over the declared spread."""
    problem = aim.plant.problem
    scenarios = sets.seeded(problem, _DRAWN)
    plants = distinct(aim, scenarios, operating_steps(aim))[0]
    plant = plants.take(corners(plants)).linear
    if not len(kept := np.flatnonzero(plant.found | aim.plant.jacobians.are_constant)):
        return 1.0
    sampled = (
        plant.take(kept).with_mean_holds(problem.slow_sensors).transfer(np.arange(plant.c.shape[1]), problem.steps)
    )
    return least_peak(sampled.in_units(aim.plant.input_units))


def _lone_limits(scoring: Scoring) -> dict[int, Limit]:
    """The requirements that limit nothing but one measure, by that measure's place."""
    return {place: limit for limit in scoring.requirements if (place := limit.formula.lone_measure) is not None}


def _vacuous(scoring: Scoring) -> set[int]:
    """The places of the margins whose limit every stable loop meets."""

    def is_vacuous(measure: Measure, limit: Limit) -> bool:
        kind = MARGINS.get(str(measure.source))
        if not kind or measure.at or not (kind.is_robustness or kind is Instability):
            return False
        return limit.limit == math.inf if limit.sense == "<=" else not kind.is_peak and limit.limit <= kind.least

    return {place for place, limit in _lone_limits(scoring).items() if is_vacuous(scoring.measures[place], limit)}


def _lifted(scoring: Scoring, most: float) -> Scoring:
    """With each vacuous margin turned into a limit on the instability, which takes far less time to find."""
    measures, requirements = list(scoring.measures), list(scoring.requirements)
    for place in _vacuous(scoring):
        if measures[place].source != STABILITY:
            measures[place] = Measure(f"{STABILITY}()", STABILITY, "max", origin="stand-in")
            number = [limit.formula.lone_measure for limit in requirements].index(place)
            requirements[number] = _limit(measures[place], place, len(measures), most)
    return replace(scoring, measures=tuple(measures), requirements=tuple(requirements))


def _limit(measure: Measure, place: int, measures: int, most: float) -> Limit:
    return Limit(MeasureFormula(measure.label, Graph((measures,), (), (), (place,))), "<=", most)


def _requiring(scoring: Scoring, margin: MarginKey, most: float) -> Scoring:
    count = len(scoring.measures)
    added = Measure(margin_label(margin.name, margin.at), margin.name, "max", at=margin.at, origin="default")
    wider = _rewired(scoring, (*scoring.measures, added), range(count))
    return replace(wider, requirements=(*wider.requirements, _limit(added, count, count + 1, most)))


def _keeping(scoring: Scoring, kept: Sequence[bool]) -> Scoring:
    """The scoring with only these measures, and only the requirements that need no other."""
    if all(kept):
        return scoring
    requirements = [limit for limit in scoring.requirements if all(compress(kept, limit.formula.graph.used(0)))]
    measures = tuple(measure for measure, keep in zip(scoring.measures, kept, strict=True) if keep)
    places = [sum(kept[:place]) if keep else None for place, keep in enumerate(kept)]
    return _rewired(replace(scoring, requirements=tuple(requirements)), measures, places)


def _rewired(scoring: Scoring, measures: tuple[Measure, ...], places: Sequence[int | None]) -> Scoring:
    """With other measures. `places` gives each old measure's place among them."""

    def rewired(formula: MeasureFormula) -> MeasureFormula:
        def of_new(values: Sequence[Any]) -> list[Any]:
            return formula.graph([0.0 if place is None else values[place] for place in places])

        return replace(formula, graph=trace(of_new, len(measures)))

    return replace(
        scoring,
        measures=measures,
        objective=scoring.objective and rewired(scoring.objective),
        requirements=tuple(replace(limit, formula=rewired(limit.formula)) for limit in scoring.requirements),
    )
