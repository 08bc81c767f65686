"""Whether the metrics look at the plant often enough, between its samples, for one controller.

A few episodes are integrated finely, again and again along the very same path, with the metrics looking at more or
fewer of its points. So any difference is what looking less often misses.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from evocontrol.engine.blocks.base import Batch
from evocontrol.engine.closed_loop import closed_loop
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.integrate.integrators import STATE, TIME
from evocontrol.integrate.probes import same_plant
from evocontrol.integrate.subsamples import MAX_SUBSAMPLES, MIDDLE, fastest_mode
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import Intersample, Measure, TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

_SCENARIOS = 8
_LEAST_FINER, _USUAL_FINER = 4, 16  # times as many subsamples, in the episodes that stand for the truth
_FOR_A_MODE = 8  # subsamples in the time constant of the fastest
_MOST_WORK = 3e8  # operations for one of those episodes
_SMALL = 0.1  # of its limit; the error of a smaller value is taken against that
_NEAR = 0.2  # a signal within this share of a failure's threshold must be followed closely


class Subsampling(NamedTuple):
    """The `Options.subsampling` that the requirements and `fail` need, and that which the cost needs."""

    specs: int
    cost: int
    work: float = 0.0  # of finding them


def needed_subsampling(
    problem: TracedProblem,
    batch: Batch,
    scenarios: Scenarios,
    options: Options,
    tolerance: float,
    cost_tolerance: float,
) -> Subsampling:
    """The tolerances are the shares of a metric that may be missed.

    `batch` is one controller. Only the first few scenarios are tried, so the hardest should lead.
    """
    enough = Subsampling(options.subsampling, options.subsampling)
    if problem.scoring.intersample is None or not _moves(problem.scoring.intersample.graph):
        return enough
    some = scenarios.take(slice(_SCENARIOS))
    for given in sorted({measure.given for measure in problem.scoring.measures if measure.given}):
        some = some.joined(some.take(slice(1)).fixing(dict(given)))
    loop = closed_loop(problem, some, options.refinement, options.subsampling)
    wanted = max(_USUAL_FINER, _FOR_A_MODE * fastest_mode(same_plant(problem))) / loop.subsamples
    finer = max(_LEAST_FINER, min(2 * wanted - 1, _MOST_WORK / (loop.work * problem.steps)))
    finer = 1 << int(min(finer, MAX_SUBSAMPLES // loop.subsamples)).bit_length() >> 1  # a power of two
    if finer < 2:
        return enough
    fine = replace(options, precision="float64", refinement=1, subsampling=options.subsampling * finer)
    work = 0.0

    @cache
    def looked_at(stride: int) -> np.ndarray:
        nonlocal work
        run = run_episodes(_never_failing(problem), batch, some, fine, stride=stride, like=problem)
        work += run.work * run.total_steps()
        return run.metrics[:, 0]

    def needed(agree: Callable[[np.ndarray, np.ndarray, int], bool]) -> int:
        stride = finer
        while stride > 1 and not agree(*_without_failures(problem, looked_at(stride), looked_at(1)), stride):
            stride //= 2
        return options.subsampling * finer // stride

    with np.errstate(all="ignore"):
        specs = needed(
            lambda seen, truth, stride: (
                _measures_agree(problem, seen, truth, tolerance, in_cost=False)
                and _failures_agree(problem, seen, truth, tolerance, stride)
            )
        )
        cost = needed(lambda seen, truth, _: _measures_agree(problem, seen, truth, cost_tolerance, in_cost=True))
    return Subsampling(specs, cost, work)


def _moves(intersample: Graph) -> bool:
    """Whether the metrics read anything that changes within a step."""
    return any(intersample.used(STATE)) or any(intersample.used(MIDDLE)) or intersample.used(0)[TIME]


def _without_failures(problem: TracedProblem, seen: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of metrics × scenarios, as `_never_failing` gives them. What follows a failure that is seen is of no interest."""
    count = len(problem.scoring.finish.outputs)
    sound = (seen[count] == 0) & np.isfinite(truth[:count]).all(axis=0)
    return seen[:, sound], truth[:, sound]


def _measures_agree(
    problem: TracedProblem, seen: np.ndarray, truth: np.ndarray, tolerance: float, in_cost: bool
) -> bool:
    scoring = problem.scoring
    limits = {limit.formula.lone_measure: abs(limit.limit) for limit in scoring.requirements}
    for place, (measure, is_in_cost) in enumerate(zip(scoring.measures, scoring.in_cost, strict=True)):
        if isinstance(measure.source, int) and is_in_cost == in_cost:
            error, size = _error(measure, seen[measure.source], truth[measure.source], problem)
            if np.any(error > tolerance * np.maximum(size, _SMALL * limits.get(place, 0))):
                return False
    return True


def _failures_agree(problem: TracedProblem, seen: np.ndarray, truth: np.ndarray, tolerance: float, stride: int) -> bool:
    count = len(problem.scoring.finish.outputs)
    # A search leads a signal right up to its threshold, where any closer look finds it just beyond.
    if truth[count].any() and stride > _LEAST_FINER:
        return False
    (above, below, size), (seen_above, seen_below, _) = (np.split(values[count + 1 :], 3) for values in (truth, seen))
    gaps = (above, seen_above), (below, seen_below)
    return not any(((abs(true) < _NEAR * size) & (true - own > tolerance * size)).any() for true, own in gaps)


def _error(measure: Measure, seen: np.ndarray, truth: np.ndarray, problem: TracedProblem) -> tuple[Any, Any]:
    """How far a metric is out, and its size."""
    if measure.ceiling is not None:  # a time, which counts a crest just inside its band as outside, to be safe
        settles = truth <= measure.ceiling
        is_cautious = (seen - truth > problem.dt) & problem.is_random
        truth, seen = truth[settles & ~is_cautious], seen[settles & ~is_cautious]
    if measure.combine in ("mean", "sum"):
        return abs((seen - truth).sum()), abs(truth).sum()
    return abs(seen - truth), np.maximum(abs(truth), abs(truth).max(initial=0) / 2)


@lru_cache(maxsize=8)
def _never_failing(problem: TracedProblem) -> TracedProblem:
    """The problem with episodes that run on through `fail`, and further metrics after its own.

    Those are whether it failed and then, for each comparison a < b in `fail`: the most of a − b, of b − a, and of
    their sizes.
    """
    scoring = problem.scoring
    assert scoring.intersample
    own, sides = len(scoring.begin.outputs), _compared(scoring.intersample.graph)
    added = 1 + 3 * len(sides.outputs) // 2

    def begin(*snapshot: list[Any]) -> list[Any]:
        return [*scoring.begin(*snapshot), 0.0, *[-1e30] * (added - 1)]

    def update(*arguments: list[Any]) -> list[Any]:
        *tallies, _, succeeded = scoring.update(*arguments[:6], arguments[6][:own])
        return [*tallies, *arguments[6][own:], 0.0, succeeded]

    def between(*arguments: list[Any]) -> list[Any]:
        assert scoring.intersample
        given = *arguments[:6], arguments[6][:own], *arguments[7:]
        *tallies, failed = scoring.intersample.graph(*given)
        compared = sides(*given)
        pairs = list(zip(compared[::2], compared[1::2], strict=True))
        now = [failed, *(a - b for a, b in pairs), *(b - a for a, b in pairs)]
        now += [np.maximum(abs(a), abs(b)) for a, b in pairs]
        return [
            *tallies,
            *(np.where(new > old, new, old) for new, old in zip(now, arguments[6][own:], strict=True)),
            0.0,
        ]

    def finish(tallies: list[Any], ending: list[Any]) -> list[Any]:
        return [*scoring.finish(tallies[:own], ending), *tallies[own:]]

    snapshot, sizes = scoring.begin.arguments, scoring.intersample.graph.arguments
    changed = structs.replace(
        scoring,
        begin=trace(begin, *snapshot),
        update=trace(update, *snapshot, own + added),
        finish=trace(finish, own + added, 2),
        intersample=Intersample(trace(between, *snapshot, own + added, *sizes[7:]), scoring.intersample.owned),
    )
    return structs.replace(problem, scoring=changed)


def _compared(intersample: Graph) -> Graph:
    """The two sides of each comparison in `fail` that the state enters."""
    first = sum(intersample.arguments[:STATE])
    wanted = intersample.needed([-1]) & intersample.following(range(first, first + intersample.arguments[STATE]))
    operations = enumerate(intersample.operations, intersample.first_operation)
    sides = [side for n, (name, operands) in operations if n in wanted and name in ("lt", "le") for side in operands]
    return structs.replace(intersample, outputs=tuple(sides))
