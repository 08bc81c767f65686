"""From episodes to what a search and a verdict need: measures, cost, broken requirements and rank."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from evocontrol.engine.blocks.base import Batch
from evocontrol.engine.cpu import Episodes, Options, run_episodes
from evocontrol.model.metrics import Outcome
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import Limit, Measure, TracedProblem

# In standard deviations: 2.5 standard errors of the difference between two means of thousands of scenarios.
_IN_HAND = 0.05
_MOST_OUTLIERS = 1e-3
_HARD_WITH_OUTLIER = 32  # so many hard scenarios, picked from thousands, are likely to hold one
_LATE = 1e-6  # keeps a failure after the declared duration ahead of those within it
_SELDOM, _MISSES_KEPT = 0.25, 4


class MarginSource(Protocol):
    work: float  # roughly how many operations it has taken

    def __call__(self, name: str, scenarios: Scenarios, hopeful: Callable[[], np.ndarray] | None = None) -> np.ndarray:
        """A margin for each candidate and scenario.

        `hopeful()` lists the candidates that got through some episode, from best to worst if all were stable.
        """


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
    cautious: bool = False  # whether a limit on a mean or a quantile must be met with something in hand
    lost_late: np.ndarray | float = 0.0  # the share of time lost in episodes that ran on past their end

    @cached_property
    def combined(self) -> list[np.ndarray]:
        """Each measure over all scenarios: one number for each candidate."""
        return self._combined(0.0)

    def _combined(self, shift: float) -> list[np.ndarray]:
        """Means and quantiles are moved by `shift` standard deviations of what they are taken over."""
        with np.errstate(all="ignore"):
            pairs = zip(self.problem.scoring.measures, self.values, strict=True)
            return [self._combine(measure, values, shift) for measure, values in pairs]

    def _combine(self, measure: Measure, values: np.ndarray, shift: float) -> np.ndarray:
        if measure.combine in ("max", "min"):
            return values.max(axis=1) if measure.combine == "max" else values.min(axis=1)
        values = values[:, : self.fair]
        if measure.combine == "quantile":
            level = measure.level + shift * math.sqrt(measure.level * (1 - measure.level))
            return np.quantile(values, min(max(level, 0), 1), axis=1)
        scale = (len(self.problem.cases) or 1) if measure.combine == "sum" else 1
        total = values.sum(axis=1) * (scale / values.shape[1])
        return total + scale * shift * values.std(axis=1) if shift else total

    @property
    def _outliers(self) -> int:
        """How many scenarios a search leaves out of a worst-case cost: the share that the pass rate lets go.

        The very worst of thousands is a matter of luck, and a search that chases it only fits those draws.
        """
        count, share = self.steps.shape[1], min(1 - self.problem.pass_rate, _MOST_OUTLIERS) * self.cautious
        if self.fair is None:
            return round(count * share)
        return int(share > 0 and count - self.fair >= _HARD_WITH_OUTLIER)

    @property
    def _aimed_at(self) -> list[np.ndarray]:
        """The measures as the cost takes them."""
        measures, combined = self.problem.scoring.measures, list(self.combined)
        for index in self._worst_cases_in_cost if self._outliers else ():
            ordered = np.sort(self.values[index], axis=1)[:, :: -1 if measures[index].combine == "max" else 1]
            combined[index] = ordered[:, self._outliers]
        return combined

    @property
    def _worst_cases_in_cost(self) -> list[int]:
        scoring = self.problem.scoring
        used = scoring.objective.graph.used(0) if scoring.objective else []
        pairs = enumerate(zip(scoring.measures, used, strict=False))
        return [n for n, (m, in_cost) in pairs if in_cost and m.combine in ("max", "min") and isinstance(m.source, int)]

    @cached_property
    def cost(self) -> np.ndarray:
        objective = self.problem.scoring.objective
        cost = np.zeros(len(self.steps)) + (objective.graph(self._aimed_at)[0] if objective else 0.0)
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
        requirements = self.problem.scoring.requirements
        views = [self._combined(-_IN_HAND), self._combined(_IN_HAND)] if self.cautious and requirements else []
        for requirement in requirements:
            excess = np.max([self.excess(requirement, view) for view in views or [self.combined]], axis=0)
            total += np.log1p(np.clip(excess, 0, 1e300))
        return total

    @cached_property
    def shortfalls(self) -> np.ndarray:
        """N × 3, all zero for a candidate that did all that was asked: time lost to failures, timeouts, violation."""
        lost = time_lost(self.steps, self.outcome, self.problem.steps).mean(axis=1) + _LATE * self.lost_late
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

    def hardest(self, candidate: int) -> np.ndarray:
        """The scenarios that set a candidate's worst cases, and some in which it fails, if it seldom does."""
        scoring, outcome = self.problem.scoring, self.outcome[candidate]
        if self.problem.rank == "cost":
            return np.empty(0, int)
        missed = np.flatnonzero(outcome != (Outcome.SUCCESS if scoring.can_succeed else Outcome.TIMEOUT).value)
        found = missed[:_MISSES_KEPT].tolist() if len(missed) < _SELDOM * len(outcome) else []
        for index, (measure, values) in enumerate(zip(scoring.measures, self.values, strict=True)):
            if measure.combine in ("max", "min") and values[candidate].min() < values[candidate].max():
                worst_first = np.argsort(values[candidate] * (-1 if measure.combine == "max" else 1))
                found += worst_first[self._outliers * (index in self._worst_cases_in_cost) :][:2].tolist()
        return np.array(found, int)


def time_lost(steps: np.ndarray, outcome: np.ndarray, horizon: int) -> np.ndarray:
    """The share of its horizon that each episode lost by failing: above 0 even if it failed in its last step."""
    return np.where(outcome >= Outcome.FAILURE.value, (horizon + 1 - steps) / horizon, 0.0)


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
            return margins(measure.source, scenarios.fixing(dict(measure.given)), hopeful)
        run = episodes(measure.given)
        return np.where(run.outcome == Outcome.DIVERGED.value, np.nan, run.metrics[measure.source])

    def hopeful() -> np.ndarray:
        ideal = [
            np.zeros(main.steps.shape) if isinstance(m.source, str) else values(m) for m in problem.scoring.measures
        ]
        ranked = np.lexsort(Scores(problem, ideal, main.steps, main.outcome, 0, fair).levels.T[::-1])
        return ranked[(main.outcome[ranked] < Outcome.FAILURE.value).any(axis=1)]

    main = episodes(())
    measured = [values(measure) for measure in problem.scoring.measures]
    work = sum(run.work * float(run.steps.sum()) for run in runs.values()) + (margins.work if margins else 0)
    return Scores(problem, measured, main.steps, main.outcome, work, fair)
