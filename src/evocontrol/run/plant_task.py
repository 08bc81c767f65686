"""A traced plant on the compiled engine, as the evolution loop sees it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from evocontrol.analysis.advice import met_together
from evocontrol.analysis.aftermath import limit_cycles
from evocontrol.analysis.defaults import with_defaults
from evocontrol.analysis.judging import Sample
from evocontrol.analysis.loop.assessment import loop_work
from evocontrol.analysis.margins import STABILITY, for_candidates
from evocontrol.analysis.validation import Validation, check
from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import Form, Survey
from evocontrol.engine.blocks.base import Batch, pack
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.engine.episodes import time_lost
from evocontrol.engine.loop import closed_loop
from evocontrol.engine.scores import MarginSource, Scores, score, worst_cases_in_cost
from evocontrol.errors import InputError
from evocontrol.model import scenarios as sets
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import MAX_STEPS, Measure, TracedProblem
from evocontrol.run.survey import PlantSurvey
from evocontrol.run.task import Lessons, Task

_TRAINING_SIZE = 16
_STAGES = (256, 1024, 4096)
_MARGIN = 10
_SELECTION_WORK = 3e9  # operations, for one contender
_AUDIT = 8  # times the last stage, at most
_MOST_OUTLIERS = 1e-3
_WATCHED = 8  # one in so many selection scenarios is looked at for limit cycles
_RUN_ON = 3  # times the declared duration


class PlantTask(Task):
    keeps_hard_apart = True

    def __init__(self, problem: TracedProblem, options: Options, family: str) -> None:
        scoring = problem.scoring
        has_aim = scoring.objective or scoring.requirements or scoring.can_fail or scoring.can_succeed
        if not has_aim:
            raise InputError("The problem does not say what is wanted. Give it minimize=, require=, fail= or succeed=.")
        self.problem, self.options = with_defaults(problem), options
        self.interface, self.noisy = problem.interface, problem.is_random
        self.identity = {"value": sets.nominal(problem), "problem": self.problem}
        self.survey: Survey = PlantSurvey(problem)
        self.stop_at = problem.stop_at
        if self.stop_at is None and (problem.trials or not scoring.objective):
            self.stop_at = np.inf
        self.training_size = sets.whole_rounds(problem, _TRAINING_SIZE)
        episode_work = closed_loop(problem, self.draw(len(problem.cases) or 1, np.random.default_rng(0))).work
        affordable = max(_SELECTION_WORK / (episode_work * problem.steps), _STAGES[0])
        # A champion that only just passes all of n scenarios misses a few in n of unseen ones.
        wanted = _MARGIN / max(1 - problem.pass_rate, 5e-4) if problem.rank != "cost" else _STAGES[-1]
        size = min(wanted, affordable)
        sizes = [*(stage for stage in _STAGES if 2 * stage < size), max(int(size), _STAGES[0])]
        self.stages = tuple(sorted({sets.whole_rounds(problem, stage) for stage in sizes}))
        if self.noisy and problem.rank != "cost":
            if wanted > 2 * size:
                self.audit_size = sets.whole_rounds(problem, int(min(wanted, _AUDIT * size)))
            elif any(isinstance(m.source, str) and m.source != STABILITY for m in self.problem.scoring.measures):
                self.audit_size = self.stages[-1]  # the search for the worst margin may have missed it

    def draw(self, count: int, rng: np.random.Generator) -> Scenarios:
        return sets.draw(self.problem, count, rng)

    def outliers(self, count: int) -> int:
        """Half the share that the pass rate lets go, so that the cost holds at that rate on unseen ones too.

        The very worst of thousands is a matter of luck, and a search that chases it only fits those draws.
        """
        if not (self.noisy and worst_cases_in_cost(self.problem)):
            return 0
        return round(count * min(1 - self.problem.pass_rate, _MOST_OUTLIERS) / 2)

    def score(
        self,
        form: Form,
        candidates: np.ndarray,
        scenarios: Scenarios,
        fair: int | None = None,
        lessons: Lessons | None = None,
    ) -> Scores:
        late, outliers, fragile, exact = lessons or Lessons()
        batch = pack(form, candidates, len(scenarios))
        exact = exact and loop_work(self.problem, batch.block) * len(scenarios) <= _AUDIT * _SELECTION_WORK
        margins = for_candidates(self.problem, form, candidates, exact)
        outliers = self.outliers(len(scenarios)) if outliers is None else outliers
        source = _AtFragile(margins, fragile) if fragile else margins
        scores = score(self.problem, batch, scenarios, self.options, source, fair=fair)
        scores = replace(scores, cautious=self.noisy, outliers=outliers)
        if late is None or not len(late):
            return scores
        lost, work = self._run_on(batch, late)
        return replace(scores, lost_late=lost.mean(axis=1), work=scores.work + work)

    def most_fragile(self, standings: Scores, candidate: int) -> list[int]:
        return self._worst_margins(lambda number, _: standings.values[number][candidate])

    def scout(self, form: Form, candidate: np.ndarray, scenarios: Scenarios) -> tuple[list[int], float]:
        source = for_candidates(self.problem, form, candidate[None])
        found = self._worst_margins(lambda _, m: source(str(m.source), scenarios.fixing(dict(m.given)))[0])
        return found, source.work

    def _worst_margins(self, values_of: Callable[[int, Measure], np.ndarray]) -> list[int]:
        margins = {n: m for n, m in enumerate(self.problem.scoring.measures) if isinstance(m.source, str)}
        # Stability alone does not say which loops are near to losing it.
        if all(m.source == STABILITY for m in margins.values()):
            return []
        if any(m.combine not in ("max", "min") for m in margins.values()):
            return []
        found = [(m, values_of(n, m)) for n, m in margins.items()]
        return [int(np.argmax(v if m.combine == "max" else -v)) for m, v in found if m.source != STABILITY or v.any()]

    def late_failures(self, form: Form, candidate: np.ndarray, scenarios: Scenarios) -> tuple[np.ndarray, float]:
        if self.problem.rank == "cost" or self.problem.scoring.limits_failures or not self.problem.scoring.can_fail:
            return np.empty(0, int), 0.0
        lost, work = self._run_on(pack(form, candidate[None], len(scenarios)), scenarios)
        return np.flatnonzero(lost[0]), work

    def _run_on(self, batch: Batch, scenarios: Scenarios) -> tuple[np.ndarray, float]:
        horizon = min(_RUN_ON * self.problem.steps, MAX_STEPS)
        run = run_episodes(self.problem, batch, scenarios, self.options, horizon=horizon)
        return time_lost(run.steps, run.outcome, horizon), run.work * float(run.steps.sum())

    def confirms(self, form: Form, candidate: np.ndarray) -> bool:
        # With nothing random, a search ends on its limits to the last digit. Margins have their own slack.
        measures, limits = self.problem.scoring.measures, self.problem.scoring.requirements
        used = (m for limit in limits for m, uses in zip(measures, limit.formula.graph.used(0), strict=True) if uses)
        if self.noisy or self.problem.rank == "cost" or all(isinstance(m.source, str) for m in used):
            return True
        cases = self.draw(self.stages[0], np.random.default_rng(0))
        return bool(self.precise().score(form, candidate[None], cases).feasible[0])

    def passes_trials(self, form: Form, candidate: np.ndarray) -> bool:
        exact = replace(self.options, precision="float64")  # as the verdict will judge them

        def passes(trial: TracedProblem) -> bool:
            scenarios = sets.draw(trial, sets.whole_rounds(trial, 256), np.random.default_rng(0))
            batch, margins = pack(form, candidate[None], len(scenarios)), for_candidates(trial, form, candidate[None])
            return bool(score(trial, batch, scenarios, exact, margins).feasible[0])

        return all(map(passes, self.problem.trials)) and not self._hunts(form, candidate, exact)

    def _hunts(self, form: Form, candidate: np.ndarray, options: Options) -> bool:
        """Whether the verdict would refuse it for a limit cycle, so that the problem is not yet solved."""
        if self.problem.rank == "cost" or self.problem.scoring.can_succeed:
            return False
        scenarios = self.draw(sets.whole_rounds(self.problem, self.stages[-1] // _WATCHED), np.random.default_rng(0))
        sample, batch = Sample(self.problem, scenarios, options.refinement), pack(form, candidate[None], len(scenarios))
        found = limit_cycles(sample, form.controller(candidate), batch, options)
        return found.decisive and not found.met

    def precise(self) -> PlantTask:
        task = copy(self)
        task.options = Options("float64", refinement=2, threads=self.options.threads)
        return task

    def met_together(self, standings: Scores) -> set[int]:
        return met_together(standings)

    def missed(self, standings: Scores, candidate: int) -> str:
        lost, timeouts, violation = standings.shortfalls[candidate]
        if lost or timeouts or not violation:
            return "episodes fail" if lost else "episodes run out of time"

        def of_candidate(values: np.ndarray) -> float:
            return float(np.broadcast_to(values, standings.cost.shape)[candidate])

        limits, combined = standings.problem.scoring.requirements, standings.combined
        limit = max(limits, key=lambda each: of_candidate(standings.excess(each, combined)))
        value = of_candidate(limit.formula.graph(combined)[0])
        return f"{limit.formula.label} is {value:.4g}, and must be {limit.sense} {limit.limit:.4g}"

    def validate(self, controller: Controller, seed: int) -> Validation:
        return check(self.problem, controller, seed, self.options.threads)


class _AtFragile:
    """Margins on a few scenarios alone. Each other one repeats the first, which changes no worst case."""

    def __init__(self, source: MarginSource, places: Sequence[int]) -> None:
        self._source, self._places, self.work = source, list(places), 0.0

    def __call__(self, name: str, scenarios: Scenarios, hopeful: Callable[[], np.ndarray] | None = None) -> np.ndarray:
        found = self._source(name, scenarios.take(self._places))
        self.work = self._source.work
        values = np.repeat(found[:, :1], len(scenarios), axis=1)
        values[:, self._places] = found
        return values
