"""The search for a log's problem, on the corners of its spread."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, product, repeat

import numpy as np
from msgspec import structs

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import Form
from evocontrol.engine.dispatch import Options
from evocontrol.engine.scores import Scores
from evocontrol.identify.tuning.operating_points import POINTS
from evocontrol.linear.margins import PEAK, for_candidates
from evocontrol.model import scenarios as sets
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import TracedProblem, input_delay
from evocontrol.run.budget import Budget
from evocontrol.run.plant_task import PlantTask
from evocontrol.run.race import Race
from evocontrol.run.task import CheckResult, Hurdle, ScoringOptions
from evocontrol.validation.verdict import Validation, check, compare

UNSEEN = 300  # scenarios
RULES = {"pi": ("simc-pi", "amigo-pi", "ziegler-nichols-pi"), "pid": ("simc-pi", "simc", "amigo", "ziegler-nichols")}
_TRAINED = 16  # scenarios
_POOL = 384  # plants, on which each champion's margin is checked
_ADDED = 2  # of those join the training, when it fails
_LEAST_GENERATIONS = 25  # before the search may stop early
_PATIENCE = 10  # generations
_PROGRESS = 0.02  # of the cost, within those


class CornerTask(PlantTask):
    """A few fixed scenarios stand for the thousands that selection would draw. The verdict is still on random ones.

    A plain plant is at its worst where each parameter is at one end of its range. One that rings may not be, so a
    champion's margin must also hold on a pool of plants, and those that break it join the training.
    """

    STATE = ("watched",)

    def __init__(self, problem: TracedProblem, in_hand: Sequence[float], options: Options) -> None:
        """`in_hand` is the share of each requirement's limit that the search leaves unused. The first is on Ms."""
        super().__init__(problem, options)
        rng = np.random.default_rng(0)
        self._corners, self._pool = _corners(self.problem, rng), _pool(self.problem, rng)
        self.noisy, self.stages, self.audit_size = False, (len(self._corners),), 0
        self.watched = np.empty(0, int)
        # With no noise, the verdict's arithmetic would matter. Here the limits have more in hand than it can change.
        kept = [hurdle for hurdle in self.hurdles if hurdle.when != "contender"]
        self.hurdles = [Hurdle("pool", "contender", self._on_the_pool), *kept]
        scoring = self.problem.scoring
        pairs = zip(scoring.requirements, chain(in_hand, repeat(0.0)), strict=False)
        tightened = tuple(structs.replace(each, limit=each.limit * (1 - share)) for each, share in pairs)
        self._strict = structs.replace(self.problem, scoring=structs.replace(scoring, requirements=tightened))

    def draw(self, count: int, rng: np.random.Generator) -> Scenarios:
        return self._corners.take(slice(count)) if hasattr(self, "_corners") else super().draw(count, rng)

    def _scores(self, form: Form, candidates: np.ndarray, scenarios: Scenarios, options: ScoringOptions) -> Scores:
        options, scenarios = (
            replace(options, random_count=len(scenarios)),
            scenarios.joined(self._pool.take(self.watched)),
        )
        return replace(super()._scores(form, candidates, scenarios, options), problem=self._strict)

    def _on_the_pool(
        self, form: Form, candidate: np.ndarray, scenarios: Scenarios, options: ScoringOptions, last: bool
    ) -> CheckResult:
        source = for_candidates(self.problem, form, candidate[None], exact=True)
        peaks = source(PEAK, self._pool)[0]
        # Half of what is in hand may be used, so that plants hardly worse than the watched ones stop no champion.
        limit = (self._strict.scoring.requirements[0].limit + self.problem.scoring.requirements[0].limit) / 2
        if peaks.max() <= limit:
            return CheckResult(work=source.work)
        self.watched = np.union1d(self.watched, np.argsort(-peaks, kind="stable")[:_ADDED])
        return CheckResult("its margin fails on some plant of the spread", work=source.work)

    def validate(self, controller: Controller, seed: int, subsampling: int) -> Validation:
        verdict = check(self.problem, controller, seed, self.options.threads, UNSEEN, subsampling)
        rules = RULES.get(controller.design.family)
        return compare(self.problem, controller, verdict, seed, self.options.threads, rules) if rules else verdict


class BriefBudget(Budget):
    """A model from a log is good to a tenth, so the last per cent of its cost is not worth waiting for."""

    def reason_to_stop(self, race: Race) -> str | None:
        history = race.history
        if len(history) >= _LEAST_GENERATIONS:
            then, now = history[-1 - _PATIENCE], history[-1]
            if then.feasible and now.champion > (1 - _PROGRESS) * then.champion:
                return f"the cost fell by under {_PROGRESS:.0%} in {_PATIENCE} generations"
        return super().reason_to_stop(race)


def _scenarios(problem: TracedProblem, shares: np.ndarray, rng: np.random.Generator) -> Scenarios:
    return sets.from_shares(problem, np.column_stack([shares, rng.random(len(shares))]))


def _corners(problem: TracedProblem, rng: np.random.Generator) -> Scenarios:
    """All of them if they are few. Otherwise some, with each operating point as often as the others."""
    size = len(problem.drawn)
    if 2**size <= _TRAINED:
        return _scenarios(problem, np.array(list(product((0.0, 1.0), repeat=size))), rng)
    ranks = rng.permuted(np.tile(np.arange(_TRAINED), (size, 1)), axis=1).T
    return _scenarios(problem, _at_each_point(problem, ranks % 2, ranks), rng)


def _at_each_point(problem: TracedProblem, shares: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """With the operating points taken in turn. The plant is interpolated between them, so its gain peaks at one."""
    is_point = [name.startswith("operating_point") for name in problem.drawn]
    return np.where(is_point, ranks % POINTS / (POINTS - 1), shares)


def _pool(problem: TracedProblem, rng: np.random.Generator) -> Scenarios:
    """Each quantity is at an end of its range three times in four."""
    shares = np.clip(rng.uniform(-1.5, 2.5, (_POOL, len(problem.drawn))), 0, 1)
    pool = _scenarios(problem, _at_each_point(problem, shares, rng.integers(POINTS, size=shares.shape)), rng)
    # A delay between samples smooths, and so hides, a derivative that rings from sample to sample.
    for name in map(input_delay, problem.interface.input_names):
        delays = pool.column(name)
        whole = np.floor(delays / problem.dt + 1e-9) * problem.dt
        pool = pool.fixing({name: np.where((whole >= delays.min()) & (np.arange(_POOL) % 3 == 0), whole, delays)})
    return pool
