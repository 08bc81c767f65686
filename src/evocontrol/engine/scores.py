"""From episodes to what a search and a verdict need: measures, cost, broken requirements and rank."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Protocol

import numpy as np

from evocontrol.engine.blocks.base import Batch
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.engine.jobs import NO_RECORDS, Endings, Episodes, Statistics
from evocontrol.model.metrics import Outcome
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import Limit, MarginKey, TracedProblem

# In standard deviations: 2.5 standard errors of the difference between two means of thousands of scenarios.
IN_HAND = 0.05
_SELDOM = 0.25  # the share of scenarios below which those that a candidate misses are worth training on
_MISSES_KEPT = 4  # of those
_WORST_KEPT = 2  # scenarios, for each worst-case measure
_KEPT_AN_OUTLIER = 3  # further ones for each outlier that the pass rate allows


class MarginSource(Protocol):
    work: float  # roughly how many operations it has taken

    def __call__(
        self, margin: MarginKey, scenarios: Scenarios, ranking: Callable[[], np.ndarray] | None = None
    ) -> np.ndarray:
        """A margin for each candidate and scenario.

        `ranking()` lists the candidates that got through some episode, from best to worst if all were stable.
        """


class NoMargins:
    """A source of margins for scores that take only episodes."""

    work = 0.0

    def __init__(self, candidates: int) -> None:
        self._candidates = candidates

    def __call__(self, margin: object, scenarios: Scenarios, ranking: object = None) -> np.ndarray:
        return np.zeros((self._candidates, len(scenarios)))


@dataclass(frozen=True)
class Scores:
    """How N candidates did on S scenarios. Ranking them fetches only totals from a device, where that will do."""

    problem: TracedProblem
    episodes: Episodes
    sources: Sequence[Episodes | np.ndarray]  # for each measure: the episodes that hold it, or its N × S values
    work: float  # roughly how many operations it took
    # Scenarios after the first `random_count` were picked for being hard, so they count only toward worst cases.
    random_count: int | None = None
    cautious: bool = False  # whether a limit on a mean or a quantile must be met with something in hand
    outliers: int = 0  # how many of its very worst scenarios a worst-case cost leaves out
    # For each required measure whose window opens late, the episodes that had already succeeded by then.
    unmeasured: Mapping[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        problem: TracedProblem,
        values: list[np.ndarray],
        steps: np.ndarray,
        outcome: np.ndarray,
        random_count: int | None = None,
    ) -> Scores:
        """From arrays that are at hand."""
        return cls(problem, Episodes(np.empty(0), steps, outcome, NO_RECORDS, 0.0), values, 0.0, random_count)

    @property
    def steps(self) -> np.ndarray:
        return self.episodes.steps

    @property
    def outcome(self) -> np.ndarray:
        return self.episodes.outcome

    @cached_property
    def _summaries(self) -> list[Statistics]:
        return [
            source.summary(int(measure.source), self.random_count)
            if isinstance(source, Episodes)
            else Statistics(source.view, source.shape[1], self.random_count)
            for measure, source in zip(self.problem.scoring.measures, self.sources, strict=True)
        ]

    @property
    def values(self) -> list[np.ndarray]:
        """N × S for each of the problem's measures; NaN where the episode diverged."""
        return [summary.values for summary in self._summaries]

    @cached_property
    def endings(self) -> Endings:
        return self.episodes.endings(self.problem.steps)

    @cached_property
    def combined(self) -> list[np.ndarray]:
        """Each measure over all scenarios: one number for each candidate."""
        return self._combined(0.0)

    def _combined(self, shift: float) -> list[np.ndarray]:
        """Means and quantiles are moved by `shift` standard deviations of what they are taken over."""
        with np.errstate(all="ignore"):
            return [self._combine(index, shift) for index in range(len(self.sources))]

    def _combine(self, index: int, shift: float) -> np.ndarray:
        measure, summary = self.problem.scoring.measures[index], self._summaries[index]
        if measure.combine in ("max", "min"):
            return summary.most if measure.combine == "max" else summary.least
        if measure.combine == "quantile":
            level = measure.level + shift * math.sqrt(measure.level * (1 - measure.level))
            return summary.quantile(min(max(level, 0), 1))
        scale = (len(self.problem.cases) or 1) if measure.combine == "sum" else 1
        total = summary.total * (scale / summary.count)
        return total + scale * shift * summary.spread if shift else total

    @property
    def _aimed_at(self) -> list[np.ndarray]:
        """The combined measures that the cost is computed from."""
        measures, combined = self.problem.scoring.measures, list(self.combined)
        for index in worst_cases_in_cost(self.problem) if self.outliers else ():
            ordered = np.sort(self._summaries[index].values, axis=1)[
                :, :: -1 if measures[index].combine == "max" else 1
            ]
            combined[index] = ordered[:, self.outliers]
        return combined

    @cached_property
    def cost(self) -> np.ndarray:
        cost = self.problem.scoring.cost(self._aimed_at)
        return np.where(np.isnan(cost) | (self.endings.divergences > 0), np.inf, cost)

    def excess(self, requirement: Limit, values: list[np.ndarray]) -> np.ndarray:
        """By how much measures break a requirement, as a share of its limit; zero or less where they meet it."""
        graph, limit = requirement.formula.graph, requirement.limit
        if (place := requirement.formula.lone_measure) is not None and requirement.sense == "<=":
            # A response that never settles meets no limit, however lax.
            limit = min(limit, self.problem.scoring.measures[place].ceiling or limit)
        with np.errstate(all="ignore"):
            over = (graph(values)[0] - limit) * (1 if requirement.sense == "<=" else -1) / (abs(limit) or 1.0)
        return np.where(np.isnan(over), -1.0 if math.isinf(limit) else np.inf, over)

    def excesses(self, in_hand: float) -> list[np.ndarray]:
        """For each requirement, with means and quantiles so many standard deviations worse than they were."""
        requirements = self.problem.scoring.requirements
        views = [self._combined(-in_hand), self._combined(in_hand)] if in_hand and requirements else [self.combined]
        return [np.max([self.excess(requirement, view) for view in views], axis=0) for requirement in requirements]

    @cached_property
    def violation(self) -> np.ndarray:
        """How far each candidate breaks the requirements. The logarithm keeps one from drowning the others."""
        total = np.zeros(len(self.endings.lost))
        for excess in self.excesses(IN_HAND * self.cautious):
            total += np.log1p(np.clip(excess, 0, 1e300))
        return total

    @cached_property
    def shortfalls(self) -> np.ndarray:
        """N × 3, all zero for a candidate that did all that was asked: time lost to failures, timeouts, violation."""
        lost, timeouts, _, divergences = self.endings
        if self.problem.scoring.limits_failures:
            lost = lost * ((self.violation > 0) | (divergences > 0))
        return np.column_stack([lost, timeouts * self.problem.scoring.can_succeed, self.violation])

    @property
    def feasible(self) -> np.ndarray:
        return self.shortfalls.sum(axis=1) == 0

    @property
    def rank_keys(self) -> np.ndarray:
        """N × keys, for a search to rank by."""
        return np.column_stack([self.shortfalls, self.cost] if self.problem.wants_safety else [self.cost])

    def hardest(self, candidate: int) -> np.ndarray:
        """The scenarios that set a candidate's worst cases, and some in which it fails, if it seldom does."""
        scoring, outcome = self.problem.scoring, self.outcome[candidate]
        missed = np.flatnonzero(outcome != (Outcome.SUCCESS if scoring.can_succeed else Outcome.TIMEOUT).value)
        found = missed[:_MISSES_KEPT].tolist() if len(missed) < _SELDOM * len(outcome) else []
        for index, (measure, values) in enumerate(zip(scoring.measures, self.values, strict=True)):
            if measure.combine in ("max", "min") and values[candidate].min() < values[candidate].max():
                worst_first = np.argsort(values[candidate] * (-1 if measure.combine == "max" else 1))
                outliers = self.outliers * (index in worst_cases_in_cost(self.problem))
                found += worst_first[: _WORST_KEPT + _KEPT_AN_OUTLIER * outliers].tolist()
        return np.array(found, int)


def worst_cases_in_cost(problem: TracedProblem) -> list[int]:
    """The places of the measures that enter the cost as their worst episode."""
    pairs = enumerate(zip(problem.scoring.measures, problem.scoring.in_cost, strict=True))
    return [n for n, (m, in_cost) in pairs if in_cost and m.combine in ("max", "min") and isinstance(m.source, int)]


def score(
    problem: TracedProblem,
    batch: Batch,
    scenarios: Scenarios,
    options: Options,
    margins: MarginSource | None = None,
    *,
    paired: bool = False,
    random_count: int | None = None,
    spares_margins: Callable[[Scores], bool] | None = None,
) -> Scores:
    """Run the episodes that the problem's measures need: these scenarios, and again for each `given`.

    `spares_margins` says from the episodes alone that the margins will not count.
    """
    runs: dict[tuple[tuple[str, float], ...], Episodes] = {}

    @cache
    def fixed(given: tuple[tuple[str, float], ...]) -> Scenarios:
        return scenarios.fixing(dict(given)) if given else scenarios

    def episodes(given: tuple[tuple[str, float], ...]) -> Episodes:
        if given not in runs:
            runs[given] = run_episodes(problem, batch, fixed(given), options, paired=paired)
        return runs[given]

    def source(place: int) -> Episodes | np.ndarray:
        measure = problem.scoring.measures[place]
        if place in unmeasured:
            return _filled(episodes(measure.given).values(int(measure.source)), unmeasured[place])
        if isinstance(measure.source, int):
            return episodes(measure.given)
        assert margins is not None and measure.margin
        return margins(measure.margin, fixed(measure.given), ranking)

    def ranking() -> np.ndarray:
        perfect = np.broadcast_to(0.0, (len(batch.rows), len(scenarios) // (len(batch.rows) if paired else 1)))
        ideal = [perfect if isinstance(m.source, str) else source(n) for n, m in enumerate(problem.scoring.measures)]
        scores = Scores(problem, main, ideal, 0, random_count)
        if spares_margins and spares_margins(scores):
            return np.arange(0)
        ranked = np.lexsort(scores.rank_keys.T[::-1])
        return ranked[scores.endings.failures[ranked] < 1]

    main = episodes(())
    unmeasured = {
        place: (episodes(m.given).outcome == Outcome.SUCCESS.value) & (episodes(m.given).steps <= m.opens)
        for place, (m, in_cost) in enumerate(zip(problem.scoring.measures, problem.scoring.in_cost, strict=True))
        if m.opens and problem.scoring.can_succeed and not in_cost
    }
    sources = [source(place) for place in range(len(problem.scoring.measures))]
    work = sum(run.work * run.total_steps() for run in runs.values())
    return Scores(problem, main, sources, work + (margins.work if margins else 0), random_count, unmeasured=unmeasured)


def _filled(values: np.ndarray, unmeasured: np.ndarray) -> np.ndarray:
    """Each candidate's mean in place of what was not measured, so that it counts for nothing. NaN if nothing was."""
    with np.errstate(all="ignore"):
        means = np.where(unmeasured, 0, values).sum(axis=1) / (~unmeasured).sum(axis=1)
    return np.where(unmeasured, means[:, None], values)
