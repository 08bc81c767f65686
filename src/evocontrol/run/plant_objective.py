"""The gradients of a traced plant's cost and requirements, for a search that asks for them."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from evocontrol.engine.backends.reverse import WORK_FACTOR
from evocontrol.engine.blocks.packing import by_genes, pack
from evocontrol.engine.dispatch import Options
from evocontrol.engine.gradient import Given, formula_gradient, weighted_derivatives
from evocontrol.engine.jobs import Episodes
from evocontrol.engine.scores import IN_HAND, NoMargins, Scores, score
from evocontrol.model import scenarios as sets
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import Measure, MeasureFormula
from evocontrol.run.plant_sample import CALL_WORK, LANES, PlantSample, uses_episodes
from evocontrol.run.selection import Selection
from evocontrol.run.task import ScoringOptions
from evocontrol.search.objective import Minibatch

if TYPE_CHECKING:
    from evocontrol.run.plant_task import PlantTask

_STREAM = 5  # of a run's seed
_NEAR = -0.15  # the excess from which a requirement is a constraint
_AROUND_A_QUANTILE = 3  # episodes whose gradients stand for it


class PlantObjective:
    """Made anew for each generation. `count(n)` is told of each n evaluations before they are made."""

    def __init__(
        self, task: PlantTask, selection: Selection, seed: int, batch_work: float, count: Callable[[int], None]
    ) -> None:
        self.task, self.form, self.selection, self.seed = task, selection.form, selection, seed
        self.problem, self.count = task.problem, count
        self.work, self.batch_work, self.matrices = 0.0, batch_work, self.form.gene_matrices
        self.limits = self.problem.scoring.requirements * self.problem.wants_safety

    @cached_property
    def version(self) -> int:
        return zlib.crc32(np.sort(self.selection.hard.table[:, -1]).tobytes()) + self.selection.subsampling

    @cached_property
    def _reverse(self) -> Options:
        return replace(self.task.engine_options(self.selection.options), lanes=LANES)

    def sample(self, size: int, near: np.ndarray) -> PlantSample:
        """The first of selection's own scenarios, so that what meets the limits here does so at its first stages."""
        return PlantSample(
            self, *self._with_hard(self.selection.scenarios.take(slice(sets.whole_rounds(self.problem, size)))), near
        )

    def rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, _STREAM, stream])

    def _with_hard(self, scenarios: Scenarios) -> tuple[Scenarios, ScoringOptions]:
        return self.selection.for_training(scenarios) if self.task.noisy else (scenarios, self.selection.options)

    def derivatives(
        self, candidate: np.ndarray, scenarios: Scenarios, weights: list[Any]
    ) -> tuple[np.ndarray, dict[Given, Episodes]]:
        """Scenarios × genes, of a weighted sum of the measures; and the episodes that were run for it."""
        batch, runs = pack(self.form, candidate[None], LANES), dict[Given, Episodes]()
        by_row = weighted_derivatives(self.problem, batch, scenarios, self._reverse, weights, runs)
        forward_work = sum(run.work * run.total_steps() for run in runs.values())
        self.work += CALL_WORK + WORK_FACTOR * forward_work * max(1, LANES / len(scenarios))
        return by_genes(self.form, candidate[None], LANES, by_row)[0], runs

    def minibatch(self, stream: int, candidate: np.ndarray) -> Minibatch:
        self.count(1)
        problem, objective = self.problem, self.problem.scoring.objective
        rng = self.rng(stream)
        fresh = self.task.draw(sets.whole_rounds(problem, LANES), rng) if self.task.noisy else self.selection.first
        limits, none = [limit for limit in self.limits if uses_episodes(problem, limit)], np.empty((0, len(candidate)))
        if self._cost_weights is not None and not limits:  # the reverse's own forward run gives all that is needed
            gradients, runs = self.derivatives(candidate, fresh, [*self._cost_weights / len(fresh)])
            weighted = zip(problem.scoring.measures, self._cost_weights, strict=True)
            cost = sum(weight * runs[m.given].values(int(m.source)).mean() for m, weight in weighted if weight)
            return Minibatch(float(cost), gradients, np.empty(0), none)
        (scenarios, options), batch = self._with_hard(fresh), pack(self.form, candidate[None], LANES)
        engine = self.task.engine_options(options)
        scores = score(problem, batch, scenarios, engine, NoMargins(1), random_count=options.random_count)
        self.work += scores.work + CALL_WORK
        excesses = zip(problem.scoring.requirements, scores.excesses(IN_HAND * self.task.noisy), strict=True)
        near = [(limit, excess[0]) for limit, excess in excesses if limit in limits and excess[0] > _NEAR]
        normals = [
            self._gradients(limit.formula, scores, candidate, scenarios).sum(axis=0, dtype=float)
            * ((1 if limit.sense == "<=" else -1) / (abs(limit.limit) or 1.0))
            for limit, _ in near
        ]
        gradients = self._gradients(objective, scores, candidate, scenarios) if objective else none
        cost = float(np.ravel(scores.cost)[0])
        return Minibatch(cost, gradients, np.array([excess for _, excess in near]), np.vstack([none, *normals]))

    @cached_property
    def _cost_weights(self) -> np.ndarray | None:
        """Of each measure's mean, if the cost is a weighted sum of such means."""
        scoring = self.problem.scoring
        if not scoring.objective or not scoring.objective.graph.is_linear_in(0):
            return None
        if any(
            used and (m.margin or m.combine != "mean")
            for m, used in zip(scoring.measures, scoring.in_cost, strict=True)
        ):
            return None
        return np.array(formula_gradient(scoring.objective.graph)([0.0] * len(scoring.measures)), float)

    def _gradients(
        self, formula: MeasureFormula, scores: Scores, candidate: np.ndarray, scenarios: Scenarios
    ) -> np.ndarray:
        """Each episode's part in a formula's gradient, for those that have one."""
        with np.errstate(all="ignore"):
            factors = np.nan_to_num(
                formula_gradient(formula.graph)([values[0] for values in scores.combined]), posinf=0, neginf=0
            )
        parts = zip(self.problem.scoring.measures, scores.values, factors, strict=True)
        weights = np.array(
            [factor * self._shares(m, values[0], scores.random_count) * (not m.margin) for m, values, factor in parts]
        )
        if not len(telling := np.flatnonzero(weights.any(axis=0))):
            return np.empty((0, len(candidate)))
        return self.derivatives(candidate, scenarios.take(telling), [*weights[:, telling]])[0]

    def _shares(self, measure: Measure, values: np.ndarray, random_count: int | None) -> np.ndarray:
        """The derivative of a measure by its value in each episode."""
        shares, count = np.zeros(len(values)), random_count or len(values)
        if measure.combine in ("max", "min"):
            shares[np.argmax(values if measure.combine == "max" else -values)] = 1
        elif measure.combine == "quantile":
            nearest = np.argsort(np.abs(np.arange(count) - measure.level * (count - 1)))[:_AROUND_A_QUANTILE]
            shares[np.argsort(values[:count])[nearest]] = 1 / len(nearest)
        else:
            shares[:count] = ((len(self.problem.cases) or 1) if measure.combine == "sum" else 1) / count
        return shares
