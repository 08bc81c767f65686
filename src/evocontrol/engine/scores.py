"""From episodes to what a search and a verdict need: measures, cost, broken requirements and rank."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evocontrol.engine.blocks.base import Batch
from evocontrol.engine.cpu import Episodes, Options, run_episodes
from evocontrol.model.metrics import Outcome
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import Limit, Measure, TracedProblem

# (a margin's name, scenarios) -> its value for each candidate and scenario
MarginSource = Callable[[str, Scenarios], np.ndarray]


@dataclass(frozen=True)
class Scores:
    """How N candidates did on S scenarios."""

    problem: TracedProblem
    values: list[np.ndarray]  # N × S for each of the problem's measures; NaN where the episode diverged
    steps: np.ndarray
    outcome: np.ndarray
    work: float  # roughly how many operations it took
    # Scenarios after the first `fair` were picked for being hard, so they count only toward worst cases.
    fair: int | None = None

    @cached_property
    def combined(self) -> list[np.ndarray]:
        """Each measure over all scenarios: one number for each candidate."""
        with np.errstate(all="ignore"):
            pairs = zip(self.problem.scoring.measures, self.values, strict=True)
            return [self._combine(measure, values) for measure, values in pairs]

    def _combine(self, measure: Measure, values: np.ndarray) -> np.ndarray:
        if measure.combine in ("max", "min"):
            return values.max(axis=1) if measure.combine == "max" else values.min(axis=1)
        values = values[:, : self.fair]
        if measure.combine == "quantile":
            return np.quantile(values, measure.level, axis=1)
        cases = len(self.problem.cases) or 1
        return values.sum(axis=1) * ((cases if measure.combine == "sum" else 1) / values.shape[1])

    @cached_property
    def cost(self) -> np.ndarray:
        objective = self.problem.scoring.objective
        cost = np.zeros(len(self.steps)) + (objective.graph(self.combined)[0] if objective else 0.0)
        return np.where(np.isnan(cost) | (self.outcome == Outcome.DIVERGED.value).any(axis=1), np.inf, cost)

    def excess(self, requirement: Limit, values: list[np.ndarray]) -> np.ndarray:
        """By how much measures break a requirement, as a share of its limit; zero or less where they meet it."""
        graph, limit = requirement.formula.graph, requirement.limit
        if not graph.operations and requirement.sense == "<=":
            # A response that never settles meets no limit, however lax.
            limit = min(limit, self.problem.scoring.measures[graph.outputs[0]].ceiling or limit)
        with np.errstate(all="ignore"):
            over = (graph(values)[0] - limit) * (1 if requirement.sense == "<=" else -1) / (abs(limit) or 1.0)
        return np.where(np.isnan(over), np.inf, over)

    @cached_property
    def violation(self) -> np.ndarray:
        """How far each candidate breaks the requirements. The logarithm keeps one from drowning the others."""
        total = np.zeros(len(self.steps))
        for requirement in self.problem.scoring.requirements:
            total += np.log1p(np.clip(self.excess(requirement, self.combined), 0, 1e300))
        return total

    @cached_property
    def shortfalls(self) -> np.ndarray:
        """N × 3, all zero for a candidate that did all that was asked: time lost to failures, timeouts, violation."""
        failed = self.outcome >= Outcome.FAILURE.value
        lost = np.where(failed, self.problem.steps + 1 - self.steps, 0).mean(axis=1) / self.problem.steps
        if self.problem.scoring.limits_failures:
            lost *= (self.violation > 0) | (self.outcome == Outcome.DIVERGED.value).any(axis=1)
        timeouts = (self.outcome == Outcome.TIMEOUT.value).mean(axis=1) * self.problem.scoring.can_succeed
        return np.column_stack([lost, timeouts, self.violation])

    @property
    def feasible(self) -> np.ndarray:
        return self.shortfalls.sum(axis=1) == 0

    @property
    def levels(self) -> np.ndarray:
        """N × levels, for a search to rank by."""
        if self.problem.rank == "cost":
            return self.cost[:, None]
        return np.column_stack([self.shortfalls, self.cost])


def score(
    problem: TracedProblem,
    batch: Batch,
    scenarios: Scenarios,
    options: Options,
    margins: MarginSource | None = None,
    *,
    paired: bool = False,
    fair: int | None = None,
) -> Scores:
    """Run the episodes that the problem's measures need: these scenarios, and again for each `given`."""
    runs: dict[tuple[tuple[str, float], ...], Episodes] = {}

    def episodes(given: tuple[tuple[str, float], ...]) -> Episodes:
        if given not in runs:
            fixed = scenarios.fixing(dict(given)) if given else scenarios
            runs[given] = run_episodes(problem, batch, fixed, options, paired=paired)
        return runs[given]

    def values(measure: Measure) -> np.ndarray:
        if isinstance(measure.source, str):
            assert margins is not None
            return margins(measure.source, scenarios.fixing(dict(measure.given)))
        run = episodes(measure.given)
        return np.where(run.outcome == Outcome.DIVERGED.value, np.nan, run.metrics[measure.source])

    main = episodes(())
    measured = [values(measure) for measure in problem.scoring.measures]
    work = sum(run.work * float(run.steps.sum()) for run in runs.values())
    return Scores(problem, measured, main.steps, main.outcome, work, fair)
