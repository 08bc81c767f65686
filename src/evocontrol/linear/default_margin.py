"""What goes without saying of a loop that is to hold a target: that it is stable there, and has a margin."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.linear.assembly import distinct
from evocontrol.linear.assessment import DELAY, GAIN, PEAK, PHASE, STABILITY
from evocontrol.linear.limitations import least_peak
from evocontrol.linear.operating import operating_steps
from evocontrol.linear.source import BY_DEFAULT, IN_PLACE, corners, is_stated, required_target
from evocontrol.linear.target import Target, target
from evocontrol.model import scenarios as sets
from evocontrol.model.traced import Limit, Measure, MeasureFormula, Scoring, TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

USUAL_PEAK = 2.0
# The default lies this many times as far above 1 as the least Ms does. A PID that is tuned for margin alone needs up
# to 3, and the rest is left for performance.
_ROOM = 4
_LOOSEST_PEAK = 50.0  # for a plant that can hardly be stabilised at all
_DRAWN = 512  # scenarios, whose corners stand for the declared spread
_OF_ANY_STABLE_LOOP = {GAIN: 1.0, PHASE: 0.0, DELAY: 0.0}


@lru_cache(maxsize=64)
def with_defaults(problem: TracedProblem) -> TracedProblem:
    """The problem with stability at its target and a limit on Ms, unless it states its own.

    A problem that was saved with defaults gets today's in their place.
    """
    scoring = problem.scoring
    stated = _keeping(scoring, [not measure.label.endswith(BY_DEFAULT) for measure in scoring.measures])
    trials = tuple(replace(trial, scoring=_lifted(trial.scoring, 0.0)) for trial in problem.trials)
    scoring = _with_defaults(problem, stated)
    is_same = scoring == problem.scoring and all(
        new.scoring == old.scoring for new, old in zip(trials, problem.trials, strict=True)
    )
    return problem if is_same else replace(problem, scoring=scoring, trials=trials)


def _with_defaults(problem: TracedProblem, scoring: Scoring) -> Scoring:
    vacuous = _vacuous(scoring)
    asked = [m for place, m in enumerate(scoring.measures) if is_stated(m) and place not in vacuous]
    if problem.rank == "cost" and not asked and not vacuous:
        return scoring
    aim = required_target(problem) if asked else target(problem)
    if aim is None:
        return _keeping(scoring, [place not in vacuous for place in range(len(scoring.measures))])
    # A limit above 0 on the instability lets the loop be unstable, and then it has no margin either.
    limits = [(scoring.measures[place], limit.limit) for place, limit in _lone_limits(scoring).items()]
    allowed = [most for m, most in limits if (m.source, m.combine, m.given) == (STABILITY, "max", ())]
    has_margin = any(measure.source != STABILITY for measure in asked)
    is_held = problem.rank != "cost" and (aim.is_wanted or has_margin) and not any(most > 0 for most in allowed)
    if vacuous or any(measure.label.endswith(IN_PLACE) for measure in scoring.measures):
        return _lifted(scoring, 0.0 if is_held else math.inf)
    if is_held and not allowed:
        scoring = _requiring(scoring, STABILITY, 0.0)
    return _requiring(scoring, PEAK, default_peak(aim)) if is_held and not has_margin else scoring


def as_stated(problem: TracedProblem) -> TracedProblem:
    """The problem with any defaults that it holds made its own, so that their limits can be changed."""
    measures = tuple(replace(each, label=each.label.removesuffix(BY_DEFAULT)) for each in problem.scoring.measures)
    return replace(problem, scoring=replace(problem.scoring, measures=measures))


def default_peak(aim: Target) -> float:
    """2, or more for a plant on which no controller of a sensible order would meet that. It has two digits."""
    peak = min(max(USUAL_PEAK, 1 + _ROOM * (lowest_peak(aim) - 1)), _LOOSEST_PEAK)
    return math.ceil(round(peak, 6) * 10) / 10 if peak < 10 else float(math.ceil(peak))


@lru_cache(maxsize=32)
def lowest_peak(aim: Target) -> float:
    """About the least Ms that any one controller can have over the declared spread."""
    problem = aim.plant.problem
    scenarios = sets.draw(problem, sets.whole_rounds(problem, _DRAWN), np.random.default_rng(0))
    plants = distinct(aim, scenarios, operating_steps(aim))[0]
    plant = plants.take(corners(plants)).linear
    if not len(kept := np.flatnonzero(plant.found | aim.plant.slopes.are_constant)):
        return 1.0
    sampled = plant.take(kept).transfer(np.arange(plant.c.shape[1]), problem.steps)
    return least_peak(sampled.in_units(aim.plant.input_units))


def _lone_limits(scoring: Scoring) -> dict[int, Limit]:
    """The requirements that limit nothing but one measure, by that measure's place."""
    return {place: limit for limit in scoring.requirements if (place := limit.formula.lone_measure) is not None}


def _vacuous(scoring: Scoring) -> set[int]:
    """The places of the margins whose limit every stable loop meets."""

    def is_vacuous(source: int | str, limit: Limit) -> bool:
        if limit.sense == ">=":
            return source in _OF_ANY_STABLE_LOOP and limit.limit <= _OF_ANY_STABLE_LOOP[str(source)]
        return isinstance(source, str) and limit.limit == math.inf

    return {
        place for place, limit in _lone_limits(scoring).items() if is_vacuous(scoring.measures[place].source, limit)
    }


def _lifted(scoring: Scoring, most: float) -> Scoring:
    """With each vacuous margin turned into a limit on the instability, which takes far less time to find."""
    measures, requirements = list(scoring.measures), list(scoring.requirements)
    for place in _vacuous(scoring):
        if measures[place].source != STABILITY:
            measures[place] = Measure(f"{STABILITY}(){IN_PLACE}", STABILITY, "max")
            number = [limit.formula.lone_measure for limit in requirements].index(place)
            requirements[number] = _limit(STABILITY, place, len(measures), most)
    return replace(scoring, measures=tuple(measures), requirements=tuple(requirements))


def _limit(margin: str, place: int, measures: int, most: float) -> Limit:
    return Limit(MeasureFormula(f"{margin}()", Graph((measures,), (), (), (place,))), "<=", most)


def _requiring(scoring: Scoring, margin: str, most: float) -> Scoring:
    count = len(scoring.measures)
    wider = _rewired(scoring, (*scoring.measures, Measure(f"{margin}(){BY_DEFAULT}", margin, "max")), range(count))
    return replace(wider, requirements=(*wider.requirements, _limit(margin, count, count + 1, most)))


def _keeping(scoring: Scoring, kept: Sequence[bool]) -> Scoring:
    """Without the other measures, and without the requirements on those alone."""
    if all(kept):
        return scoring
    requirements = [
        limit for limit in scoring.requirements if (place := limit.formula.lone_measure) is None or kept[place]
    ]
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
