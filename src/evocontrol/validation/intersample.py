"""Whether the plant is followed closely enough, between its samples, for one controller.

A few episodes are integrated finely, again and again along the very same path, with the metrics looking at more or
fewer of its points. So any difference is what looking less often misses. Where the integration itself may be
too coarse, for a small signal or a quick forcing, the same episodes are also run as a verdict would run them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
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

VERDICT_REFINEMENT = 2  # times the usual integration steps
_CONVERGING = 8  # times the tolerance; an error that stays above this with the shortest steps is not going away
SCENARIOS = 8  # that are tried at once
_LEAST_FINER = 4  # times as many subsamples, at least, in the episodes that stand for the truth
_USUAL_FINER = 16  # and where that can be afforded
_FOR_A_MODE = 8  # subsamples in the time constant of the fastest
_MOST_WORK = 3e8  # operations for one of those episodes
_MOST_WORK_AGAIN = 1e10  # likewise, where a first reference has turned out too coarse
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
    some = scenarios.take(slice(SCENARIOS))
    for given in sorted({measure.given for measure in problem.scoring.measures if measure.given}):
        some = some.joined(some.take(slice(1)).fixing(dict(given)))
    found = Subsampling(options.subsampling, options.subsampling)
    while True:
        is_again = found.work > 0
        reference = _Reference(problem, batch, some, replace(options, subsampling=found.specs), is_again)
        if reference.finer < 2:
            return found
        with np.errstate(all="ignore"):
            specs = reference.for_integration(reference.for_specs(tolerance), tolerance)
            cost = reference.for_cost(cost_tolerance)
        found = Subsampling(found.specs * specs, max(found.cost, found.specs * cost), found.work + reference.work)
        # A reference that is hardly finer than what it was compared with may itself be too coarse.
        if specs == 1 or _LEAST_FINER * specs <= reference.finer:
            return found


class _Reference:
    """Episodes with `finer` times the subsamples. Its methods give a factor on the subsampling of the options."""

    def __init__(
        self, problem: TracedProblem, batch: Batch, scenarios: Scenarios, options: Options, is_again: bool
    ) -> None:
        self.problem, self.batch, self.scenarios, self.options = problem, batch, scenarios, options
        loop = closed_loop(problem, scenarios, options.refinement, options.subsampling)
        self.moves = problem.scoring.intersample is not None and _moves(problem.scoring.intersample.graph)
        # The other methods' errors are far smaller. And with rounded readings, any tiny change gives another episode.
        is_approximate = loop.forcing is not None or loop.method.name == "adaptive"
        self.doubts_integration = is_approximate and not any(problem.resolutions)
        self.refinement = VERDICT_REFINEMENT if self.doubts_integration else 1
        self.finer, self.work, self._runs = 1, 0.0, dict[tuple[int, int, int], np.ndarray]()
        if not (self.moves or self.doubts_integration) or (is_again and self._work(_LEAST_FINER) > _MOST_WORK_AGAIN):
            return
        self._for_plant = max(_USUAL_FINER, _FOR_A_MODE * fastest_mode(same_plant(problem))) / loop.subsamples
        wanted = max(self._for_plant, _USUAL_FINER * (self.doubts_integration or is_again))
        while 2 * self.finer * loop.subsamples <= MAX_SUBSAMPLES and (
            self.finer < _LEAST_FINER or (self.finer < wanted and self._work(2 * self.finer) <= _MOST_WORK)
        ):
            self.finer *= 2

    def _work(self, factor: int) -> float:
        loop = closed_loop(self.problem, self.scenarios, self.refinement, self.options.subsampling * factor)
        return loop.work * self.problem.steps

    def _metrics(self, factor: int, refinement: int, stride: int = 1) -> np.ndarray:
        """Metrics × scenarios, as `_never_failing` gives them."""
        if (key := (factor, refinement, stride)) not in self._runs:
            subsampling = self.options.subsampling * factor
            options = replace(self.options, precision="float64", refinement=refinement, subsampling=subsampling)
            variant = _never_failing(self.problem)
            run = run_episodes(variant, self.batch, self.scenarios, options, stride=stride, like=self.problem)
            self.work += run.work * run.total_steps()
            self._runs[key] = run.metrics[:, 0]
        return self._runs[key]

    def _beside_truth(self, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These metrics and the reference's. What follows a failure that is seen is of no interest."""
        count, truth = len(self.problem.scoring.finish.outputs), self._metrics(self.finer, self.refinement)
        sound = (seen[count] == 0) & np.isfinite(truth[:count]).all(axis=0)
        return seen[:, sound], truth[:, sound]

    def _specs_agree(self, seen: np.ndarray, tolerance: float, stride: int) -> bool:
        given = self.problem, *self._beside_truth(seen), tolerance
        is_coarse = stride * min(1, self._for_plant / self.finer) > _LEAST_FINER
        return _measures_agree(*given, in_cost=False) and _failures_agree(*given, is_coarse)

    def _fewest_looks(self, agree: Callable[[np.ndarray, int], bool]) -> int:
        stride = self.finer
        while self.moves and stride > 1 and not agree(self._metrics(self.finer, self.refinement, stride), stride):
            stride //= 2
        return self.finer // stride

    def for_specs(self, tolerance: float) -> int:
        return self._fewest_looks(lambda seen, stride: self._specs_agree(seen, tolerance, stride))

    def for_cost(self, tolerance: float) -> int:
        return self._fewest_looks(
            lambda seen, _: _measures_agree(self.problem, *self._beside_truth(seen), tolerance, in_cost=True)
        )

    def for_integration(self, factor: int, tolerance: float) -> int:
        """`factor`, or more if a verdict's own integration steps are then still too long for the specs."""

        def suffices(factor: int, tolerance: float) -> bool:
            return self._specs_agree(self._metrics(factor, VERDICT_REFINEMENT), tolerance, self.finer // factor)

        has_specs = self.problem.scoring.can_fail or any(_judged(self.problem, in_cost=False))
        if not (self.doubts_integration and has_specs) or factor == self.finer or suffices(factor, tolerance):
            return factor
        if not suffices(self.finer // 2, _CONVERGING * tolerance):
            return factor  # the loop is chaotic, and no step is short enough
        factor *= 2
        while factor < self.finer and not suffices(factor, tolerance):
            factor *= 2
        return factor


def _moves(intersample: Graph) -> bool:
    """Whether the metrics read anything that changes within a step."""
    return any(intersample.used(STATE)) or any(intersample.used(MIDDLE)) or intersample.used(0)[TIME]


def _judged(problem: TracedProblem, in_cost: bool) -> list[tuple[int, Measure]]:
    """The measures of episodes that are in the cost, or else in requirements, with their places."""
    pairs = enumerate(zip(problem.scoring.measures, problem.scoring.in_cost, strict=True))
    return [(place, m) for place, (m, is_in_cost) in pairs if isinstance(m.source, int) and is_in_cost == in_cost]


def _measures_agree(
    problem: TracedProblem, seen: np.ndarray, truth: np.ndarray, tolerance: float, in_cost: bool
) -> bool:
    limits = {limit.formula.lone_measure: abs(limit.limit) for limit in problem.scoring.requirements}
    for place, measure in _judged(problem, in_cost):
        error, size = _error(measure, seen[int(measure.source)], truth[int(measure.source)], problem)
        if np.any(error > tolerance * np.maximum(size, _SMALL * limits.get(place, 0))):
            return False
    return True


def _failures_agree(
    problem: TracedProblem, seen: np.ndarray, truth: np.ndarray, tolerance: float, is_coarse: bool
) -> bool:
    count = len(problem.scoring.finish.outputs)
    # A search leads a signal right up to its threshold, where any closer look finds it just beyond.
    if truth[count].any() and is_coarse:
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
    if scoring.intersample is None:  # then it has no `fail`, or is scored at its samples and not checked here
        finish_only = trace(lambda *arguments: [*scoring.finish(*arguments), 0.0], *scoring.finish.arguments)
        return structs.replace(problem, scoring=structs.replace(scoring, finish=finish_only))
    own, sides = len(scoring.begin.outputs), _compared(scoring.intersample.graph)
    added = 1 + 3 * len(sides.outputs) // 2

    def begin(*snapshot: list[Any]) -> list[Any]:
        return [*scoring.begin(*snapshot), 0.0, *[-1e30] * (added - 1)]

    def update(*arguments: list[Any]) -> list[Any]:
        *accumulators, _, succeeded = scoring.update(*arguments[:6], arguments[6][:own])
        return [*accumulators, *arguments[6][own:], 0.0, succeeded]

    def between(*arguments: list[Any]) -> list[Any]:
        assert scoring.intersample
        given = *arguments[:6], arguments[6][:own], *arguments[7:]
        *accumulators, failed = scoring.intersample.graph(*given)
        compared = sides(*given)
        pairs = list(zip(compared[::2], compared[1::2], strict=True))
        now = [failed, *(a - b for a, b in pairs), *(b - a for a, b in pairs)]
        now += [np.maximum(abs(a), abs(b)) for a, b in pairs]
        return [
            *accumulators,
            *(np.where(new > old, new, old) for new, old in zip(now, arguments[6][own:], strict=True)),
            0.0,
        ]

    def finish(accumulators: list[Any], ending: list[Any]) -> list[Any]:
        return [*scoring.finish(accumulators[:own], ending), *accumulators[own:]]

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
