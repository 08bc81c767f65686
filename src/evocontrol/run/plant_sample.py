"""A traced plant's cost and requirements on fixed scenarios, in pieces that are each smooth."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from evocontrol.engine.backends.reverse import WORK_FACTOR
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.closed_loop import closed_loop
from evocontrol.engine.scores import IN_HAND, NoMargins, Scores, score
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import Limit, MeasureFormula, TracedProblem
from evocontrol.run.law_probes import features_at_rest, response_gradients
from evocontrol.run.task import ScoringOptions
from evocontrol.search.objective import LocalMargins, Values

if TYPE_CHECKING:
    from evocontrol.run.plant_objective import PlantObjective

CALL_WORK = 1.5e7  # operations that take as long as the Python around a call
LANES = 16  # of the reverse; with one width for all jobs, it is compiled once
_WORTH_A_REVERSE = 1.5e8  # operations saved on each gradient, which pay for its compile within a descent
_MARGIN_CALL_WORK = 6e7  # operations that take as long as setting out to find margins
_WATCHED_WORK = 1e7  # for one candidate's margins,
_LEAST_WATCHED = 6  # scenarios whose margins a descent follows, where they are expensive
_MOST_WATCHED = 32  # and where they are cheap
_SCANNED = 64  # scenarios among which those are sought; the hard ones come last
_DIFFERENCED_SHARE = 0.25  # of those, the worst, on which margins are differenced
_FAR_INSIDE = -0.3  # the excess below which a requirement's gradient is not taken
_STANDARD_ERRORS = 1.5  # by which a mean on a sample must be inside its limit, to be so on other scenarios too

Margins = dict[int, np.ndarray]  # candidates × scenarios, by the measure's place


def uses_episodes(problem: TracedProblem, limit: Limit) -> bool:
    used = zip(problem.scoring.measures, limit.formula.graph.used(0), strict=True)
    return any(uses and not measure.margin for measure, uses in used)


def unfailing(problem: TracedProblem, values: list[np.ndarray], random_count: int | None) -> Scores:
    """The scores of episodes that have these values, and all last to their end."""
    zeros = np.zeros(values[0].shape, int)
    return Scores.of(problem, values, zeros, zeros, random_count)


class PlantSample:
    """Scores candidates on one fixed sample.

    If only the worst margins count, they are computed only on the few scenarios that are worst for the candidates
    `near`.
    """

    def __init__(
        self, objective: PlantObjective, scenarios: Scenarios, options: ScoringOptions, near: np.ndarray
    ) -> None:
        self.objective, self.scenarios, self.options = objective, scenarios, options
        self.task, self.problem, self.form = objective.task, objective.problem, objective.form
        self.measures = self.problem.scoring.measures
        self._margin_measures = {place: measure for place, measure in enumerate(self.measures) if measure.margin}
        self._only_worst_count = all(m.combine in ("max", "min") for m in self._margin_measures.values())
        loop, block = closed_loop(self.problem, scenarios, 1, options.subsampling), pack(self.form, near, LANES).block
        self._episodes_work = (loop.work + block.work) * self.problem.steps * len(scenarios)
        self._loop_work = self.task.margins(self.form, near).loop_work if self._margin_measures else 0.0
        self._watched = list(range(len(scenarios)))
        count = int(np.clip(_WATCHED_WORK / max(self._loop_work, 1), _LEAST_WATCHED, _MOST_WATCHED))
        if self._margin_measures and self._only_worst_count and len(scenarios) > count:
            scanned = self._watched[-_SCANNED:]  # selection has looked at the others
            self._watched = self._worst(self._margins(near, scanned), scanned, count)

    def _margins(self, candidates: np.ndarray, places: Sequence[int], others: Margins | None = None) -> Margins:
        """On the scenarios at these places. The rest have the values of `others`, or else repeat the first."""
        found: Margins = {}
        if not self._margin_measures:
            return found
        source, some = self.task.margins(self.form, candidates), self.scenarios.take(list(places))
        for place, measure in self._margin_measures.items():
            assert measure.margin
            own = source(measure.margin, some.fixing(dict(measure.given)) if measure.given else some)
            found[place] = np.empty((len(candidates), len(self.scenarios)))
            found[place][:] = others[place] if others else own[:, :1]
            found[place][:, list(places)] = own
        self.objective.work += source.work
        return found

    def _worst(self, margins: Margins, among: list[int], count: int) -> list[int]:
        """So many of these places: each candidate's worst for each margin, then their second worst, and so on."""
        signed = [v[:, among] * (-1 if self.measures[place].combine == "max" else 1) for place, v in margins.items()]
        varying = [row for rows in signed for row in rows if row.min() < row.max()]
        if not varying:  # the hard scenarios come last
            return among[-count:]
        in_turn = np.argsort(varying, axis=1, kind="stable").T.ravel().tolist()
        return [among[index] for index in dict.fromkeys(in_turn)][:count]

    def _margins_near(self, centre: np.ndarray, count: int) -> tuple[Margins, Callable[[np.ndarray], Margins]]:
        """The centre's, and a function for candidates near it, whose margins differ on `count` scenarios only."""
        here, places = self._margins(centre[None], self._watched), self._watched
        if not self._have_a_say(here):
            return here, lambda candidates: {n: np.repeat(row, len(candidates), axis=0) for n, row in here.items()}
        if self._only_worst_count:
            places = self._worst(here, places, count)
        return here, lambda candidates: self._margins(candidates, places, here)

    def _have_a_say(self, margins: Margins) -> bool:
        """Whether the gradient of any of a candidate's margins may bear on its next step."""
        return bool(margins) and bool(self._matter(self._alone(margins))[list(margins)].any())

    def _matter(self, scores: Scores) -> np.ndarray:
        """For each measure, whether it is in the cost or near a limit. A stable loop's instability has no gradient."""
        excesses = ((limit, scores.excess(limit, scores.combined)[0]) for limit in self.objective.limits)
        near = (limit.formula.graph.used(0) for limit, excess in excesses if excess > _FAR_INSIDE and excess != 0)
        return np.asarray(np.any([self.problem.scoring.in_cost, *near], axis=0))

    def _alone(self, margins: Margins) -> Scores:
        unused = np.zeros_like(next(iter(margins.values())))
        values = [margins.get(place, unused) for place in range(len(self.measures))]
        return unfailing(self.problem, values, self.options.random_count)

    @cached_property
    def cheap_batch(self) -> int:
        overhead = CALL_WORK + _MARGIN_CALL_WORK * bool(self._margin_measures)
        return int(overhead / (self._episodes_work + self._loop_work * len(self._watched)))

    def values(self, candidates: np.ndarray) -> Values:
        return self._pieces(self._episodes(candidates), self._margins(candidates, self._watched))

    def values_near(self, centre: np.ndarray, candidates: np.ndarray) -> Values:
        each = self._episodes_work * len({m.given for m in self.measures if not m.margin})
        metrics = len(self.measures) - len(self._margin_measures)
        reverse_work = WORK_FACTOR * metrics * self._episodes_work * max(1, LANES / len(self.scenarios))
        if len(candidates) * each - reverse_work < _WORTH_A_REVERSE or self.problem.scoring.can_succeed:
            scores = self._episodes(candidates)
        else:
            scores = self._extrapolated(centre, candidates)
        differenced = max(2, round(_DIFFERENCED_SHARE * len(self._watched)))
        return self._pieces(scores, self._margins_near(centre, differenced)[1](candidates))

    def margins(self, centre: np.ndarray) -> LocalMargins:
        limits = [limit for limit in self.objective.limits if not uses_episodes(self.problem, limit)]

        def excesses(margins: Margins) -> np.ndarray:
            scores = self._alone(margins)
            return np.column_stack([scores.excess(limit, scores.combined) for limit in limits])

        def span(stream: int) -> np.ndarray:
            worst = self.scenarios.take(self._worst(here, self._watched, 1))
            features = features_at_rest(self.task.stated, self.form, centre, worst)
            self.objective.work += 2 * _MARGIN_CALL_WORK
            sizes, rng = np.array(self.task.survey.feature_sizes), self.objective.rng(stream)
            return response_gradients(self.form, centre, features, sizes, rng, LANES)

        here, nearby = self._margins_near(centre, max(1, len(limits) - 1)) if limits else ({}, lambda _: {})
        return LocalMargins(excesses(here)[0] if limits else np.empty(0), lambda rows: excesses(nearby(rows)), span)

    def _episodes(self, candidates: np.ndarray) -> Scores:
        self.objective.count(len(candidates))
        batch, engine = pack(self.form, candidates, len(self.scenarios)), self.task.engine_options(self.options)
        margins, random_count = NoMargins(len(candidates)), self.options.random_count
        scores = score(self.problem, batch, self.scenarios, engine, margins, random_count=random_count)
        self.objective.work += scores.work + CALL_WORK
        return scores

    def _extrapolated(self, centre: np.ndarray, candidates: np.ndarray) -> Scores:
        """Only the episodes that may bear on the next step are run backwards. The others keep the centre's values."""
        here = self._episodes(centre[None])
        values = [np.repeat(own, len(candidates), axis=0) for own in here.values]
        for measure, own, uses in zip(self.measures, values, self._matter(here), strict=True):
            if measure.margin or not uses:
                continue
            places = np.arange(self.options.random_count or len(self.scenarios))
            if measure.combine in ("max", "min"):
                worst_first = np.argsort(own[0] * (-1 if measure.combine == "max" else 1), kind="stable")
                places = worst_first[: LANES + (self.options.outliers or 0)]
            weights = [float(each is measure) for each in self.measures]
            gradients = self.objective.derivatives(centre, self.scenarios.take(places), weights)[0]
            with np.errstate(all="ignore"):
                own[:, places] += (candidates - centre) @ gradients.T
        return unfailing(self.problem, values, self.options.random_count)

    def _pieces(self, episodes: Scores, margins: Margins) -> Values:
        sources = [margins.get(place, source) for place, source in enumerate(episodes.sources)]
        scores = replace(episodes, sources=sources, outliers=self.options.outliers or 0)
        scoring, count = self.problem.scoring, len(scores.steps)
        costs, none = np.broadcast_to(scores.cost, count)[:, None], np.empty((count, 0))
        if scoring.objective and self._is_worst_case(scoring.objective, "max") and not scores.outliers:
            costs = self._telling(scoring.objective, scoring.cost(scores.values))
        if not self.problem.wants_safety:
            return Values(none, costs, none)
        in_hand = self.task.noisy * (IN_HAND + _STANDARD_ERRORS / np.sqrt(self.options.random_count or 1))
        excesses = [
            self._telling(limit.formula, scores.excess(limit, scores.values))
            if self._is_worst_case(limit.formula, "max" if limit.sense == "<=" else "min")
            else np.broadcast_to(combined, count)[:, None]
            for limit, combined in zip(scoring.requirements, scores.excesses(in_hand), strict=True)
        ]
        if (self.options.random_count or 0) > (first := self.task.stages[0]):  # its means must hold at that stage too
            stage = replace(scores, random_count=first).excesses(IN_HAND)
            means = (not self._is_worst_case(limit.formula, "max", "min") for limit in scoring.requirements)
            excesses += [np.broadcast_to(each, count)[:, None] for each in compress(stage, means)]
        return Values(scores.shortfalls[:, :2], costs, np.hstack([none, *excesses]))

    def _is_worst_case(self, formula: MeasureFormula, *combines: str) -> bool:
        return (place := formula.lone_measure) is not None and self.measures[place].combine in combines

    def _telling(self, formula: MeasureFormula, values: np.ndarray) -> np.ndarray:
        """Without the scenarios on which a margin was not taken."""
        return values[:, self._watched] if formula.lone_measure in self._margin_measures else values
