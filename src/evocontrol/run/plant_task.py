"""A traced plant on the compiled engine, as the evolution loop sees it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.diagram import Diagram
from evocontrol.controllers.family import Family, Form
from evocontrol.engine.blocks.finished import with_features
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.closed_loop import closed_loop
from evocontrol.engine.dispatch import Options
from evocontrol.engine.scores import MarginSource, Scores, score, worst_cases_in_cost
from evocontrol.errors import InputError
from evocontrol.linear.default_margin import with_defaults
from evocontrol.linear.margins import STABILITY, for_candidates
from evocontrol.linear.points import LoopPoint, loop_points
from evocontrol.linear.source import Source
from evocontrol.model import scenarios as sets
from evocontrol.model.interface import Interface
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import MarginKey, TracedProblem
from evocontrol.run.balanced_draws import balanced_draws
from evocontrol.run.fitness_shaping import guided, is_far
from evocontrol.run.plant_objective import PlantObjective
from evocontrol.run.plant_sample import uses_episodes
from evocontrol.run.plant_standings import PlantStandings
from evocontrol.run.rank import Contender
from evocontrol.run.schedule import ScenarioSchedule
from evocontrol.run.selection import Selection
from evocontrol.run.setpoints import following_any_setpoint
from evocontrol.run.stopping import Patience, Wait
from evocontrol.run.survey import PlantSurvey
from evocontrol.run.task import CheckResult, Hurdle, ScoringOptions, Task
from evocontrol.search.objective import Objective
from evocontrol.validation.checks import LONGER, Check, checks_for
from evocontrol.validation.intersample import needed_subsampling
from evocontrol.validation.verdict import Validation, check, verdict_options

_TRAINING_SIZE = 16  # fresh scenarios for each generation, at first
_MOST_DOUBLINGS = 3  # of those
_STAGES = (256, 1024, 4096)  # scenarios; most contenders fall at the first
_CERTAINTY = 10  # times the scenarios in which the pass rate expects one miss; to pass them all is then no luck
_SELECTION_WORK = 3e9  # operations for one contender, at most
_AUDIT = 8  # times the last stage, at most
_MOST_OUTLIERS = 1e-3  # of the scenarios
_INTERSAMPLE_ERROR = 0.003  # half of what a verdict allows, so that it seldom looks more closely than the search did
_COST_ERROR = 0.02  # likewise for the cost, which only has to rank the candidates

_GAIN = 1e-3  # the share of the cost that counts as progress
_NOISY_GAIN = 1e-2  # likewise, where scenarios are drawn
_CHEAP_WAIT = 6e9  # operations; a cheap problem can afford to look for this long, however many generations that is
_EXPENSIVE_WAIT = 3e10  # operations after which a third of the search's usual patience must do
_UNFINISHED = 4  # times as long is waited for a controller that is not yet good enough


class PlantTask(Task):
    selection_share = 0.2

    def __init__(
        self, problem: TracedProblem, options: Options, interface: Interface | None = None, family: Family | None = None
    ) -> None:
        """`interface` holds the features that the `family` is given, if they are not the problem's own.

        A diagram must be given as the family, so that each of its loops gets the default margin, as in its verdict.
        """
        scoring = problem.scoring
        has_aim = scoring.objective or scoring.requirements or scoring.can_fail or scoring.can_succeed
        if not has_aim:
            raise InputError("The problem does not say what is wanted. Give it minimize=, require=, fail= or succeed=.")
        self.stated, self.options = with_defaults(problem, _loops(problem, interface, family)), options
        self.problem = problem = self.stated if interface is None else with_features(self.stated, interface)
        self.interface, self.noisy = problem.interface, problem.is_random
        self.identity = {"value": sets.nominal(problem), "problem": self.stated, "features": self.interface.features}
        self.survey: PlantSurvey = PlantSurvey(problem, self.stated)
        self.stop_at = problem.stop_at
        if self.stop_at is None and (problem.trials or not scoring.objective):
            self.stop_at = np.inf
        some = self.draw(len(problem.cases) or 1, np.random.default_rng(0))
        self._affordable = max(_SELECTION_WORK / (closed_loop(problem, some).work * problem.steps), _STAGES[0])
        self._size_the_stages()
        self._checks = {each.name: each for each in checks_for(self.problem) if each.is_decisive}
        self.hurdles = self._hurdles()

    def _size_the_stages(self) -> None:
        problem = self.problem
        # A champion that only just passes all of n scenarios misses a few in n of unseen ones.
        wanted = _CERTAINTY / max(1 - problem.pass_rate, 5e-4) if problem.wants_safety else _STAGES[-1]
        size = min(wanted, self._affordable)
        sizes = [*(stage for stage in _STAGES if 2 * stage < size), max(int(size), _STAGES[0])]
        self.stages = tuple(sorted({sets.whole_rounds(problem, stage) for stage in sizes}))
        if self.noisy and problem.wants_safety:
            if wanted > 2 * size:
                self.audit_size = sets.whole_rounds(problem, int(min(wanted, _AUDIT * size)))
            elif any(isinstance(m.source, str) and m.source != STABILITY for m in problem.scoring.measures):
                self.audit_size = self.stages[-1]  # the search for the worst margin may have missed it

    def _hurdles(self) -> list[Hurdle]:
        problem, scoring = self.problem, self.problem.scoring
        hurdles = [Hurdle("intersample", "audit", self._between_samples)] if not problem.discrete else []
        # With nothing random, a search ends on its limits to the last digit. Margins have their own slack.
        limits_episodes = any(uses_episodes(problem, limit) for limit in scoring.requirements)
        if (limits_episodes or scoring.can_fail) and problem.wants_safety and not self.noisy:
            hurdles.append(Hurdle("arithmetic", "contender", self._in_the_verdicts_arithmetic))
        if problem.stop_at is not None and not self.noisy:
            hurdles.append(Hurdle("goal in float64", "goal", self._reaches_goal_in_the_verdict))
        for each in self._checks.values():
            is_likely = each.name == "late" and scoring.can_fail
            hurdles.append(Hurdle(each.name, "contender" if is_likely else "audit", partial(self._check, each)))
        return hurdles + [Hurdle("trials", "goal", self._trials)] * bool(problem.trials)

    def draw(self, count: int, rng: np.random.Generator) -> Scenarios:
        return balanced_draws(self.problem, count, rng)

    def schedule(self) -> ScenarioSchedule:
        return ScenarioSchedule(sets.whole_rounds(self.problem, _TRAINING_SIZE), _MOST_DOUBLINGS * self.noisy)

    def patience(self, champion: Contender, search_patience: int, work: float) -> Patience:
        longer = 1 if champion.feasible and self.stop_at is None else _UNFINISHED
        waits = [Wait(longer * search_patience, longer * _CHEAP_WAIT)]
        if champion.rank.only_breaks_limits or (self.noisy and self.stop_at is None and not champion.rank.falls_short):
            longer = _UNFINISHED if champion.rank.falls_short else 1
            waits.append(Wait(longer**0.5 * search_patience / 3, longer * _EXPENSIVE_WAIT, longer * 0.4))
        return Patience(_NOISY_GAIN if self.noisy else _GAIN, tuple(waits))

    def outliers(self, count: int) -> int:
        """Half the share that the pass rate lets go, so that the cost holds at that rate on unseen ones too.

        The very worst of thousands is a matter of luck, and a search that chases it only fits those draws.
        """
        if not (self.noisy and worst_cases_in_cost(self.problem)):
            return 0
        return round(count * min(1 - self.problem.pass_rate, _MOST_OUTLIERS) / 2)

    def engine_options(self, options: ScoringOptions) -> Options:
        if options.precise:
            return verdict_options(self.problem, self.options.threads, options.subsampling)
        return replace(self.options, subsampling=options.subsampling)

    def score(
        self, form: Form, candidates: np.ndarray, scenarios: Scenarios, options: ScoringOptions
    ) -> PlantStandings:
        scores = self._scores(form, candidates, scenarios, options)
        total, miss, work = None, "", 0.0
        for name, some in options.retests.items():
            batch = pack(form, candidates, len(some))
            shortfall, taken = self._checks[name].shortfall(batch, some, self.engine_options(options))
            total, work = shortfall.mean(axis=1) + (0 if total is None else total), work + taken
            miss = self._checks[name].miss if shortfall.any() else miss
        return PlantStandings(scores, total, miss, work)

    def objective(
        self, selection: Selection, seed: int, batch_work: float, count: Callable[[int], None]
    ) -> Objective | None:
        return PlantObjective(self, selection, seed, batch_work, count) if self.problem.scoring.measures else None

    def margins(self, form: Form, candidates: np.ndarray) -> Source:
        """Without the short cuts of a ranking."""
        return for_candidates(self.stated, form, candidates, exact=True)

    def _scores(self, form: Form, candidates: np.ndarray, scenarios: Scenarios, options: ScoringOptions) -> Scores:
        problem, batch = self.problem, pack(form, candidates, len(scenarios))
        margins: MarginSource = for_candidates(self.stated, form, candidates, options.exact_margins)
        margins = _AtFragile(margins, options.fragile) if options.fragile else margins
        scores = score(
            problem,
            batch,
            scenarios,
            self.engine_options(options),
            margins,
            random_count=options.random_count,
            spares_margins=(lambda ideal: is_far(ideal) or guided(ideal) is not None) if options.training else None,
        )
        outliers = self.outliers(len(scenarios)) if options.outliers is None else options.outliers
        return replace(scores, cautious=self.noisy, outliers=outliers)

    def _check(
        self, check: Check, form: Form, candidate: np.ndarray, scenarios: Scenarios, options: ScoringOptions, last: bool
    ) -> CheckResult:
        """The last time, on enough scenarios to vouch for the verdict's, of which a few may miss."""
        count = min(4 * check.most_scenarios, self._affordable / LONGER) if last else 0
        count = sets.whole_rounds(self.problem, int(max(count, min(check.most_scenarios, self.stages[0]))))
        some = scenarios.take(slice(count))
        shortfall, work = check.shortfall(pack(form, candidate[None], len(some)), some, self.engine_options(options))
        failed = np.argsort(-shortfall[0], kind="stable")[: np.count_nonzero(shortfall)]
        allowed = self.noisy * len(some) * (1 - self.problem.pass_rate) / 2
        if len(failed) <= allowed or check.exempts(lambda: form.controller(candidate)):
            return CheckResult(work=work)
        return CheckResult(check.miss, failed[:2].tolist(), work)

    def _between_samples(
        self, form: Form, candidate: np.ndarray, scenarios: Scenarios, options: ScoringOptions, last: bool
    ) -> CheckResult:
        batch, engine = pack(form, candidate[None], len(scenarios)), self.engine_options(options)
        *factors, work = needed_subsampling(self.problem, batch, scenarios, engine, _INTERSAMPLE_ERROR, _COST_ERROR)
        needed = max(factors)
        miss = "it is not yet known between samples" * (needed > options.subsampling)
        return CheckResult(miss, (), work, needed)

    def _in_the_verdicts_arithmetic(
        self, form: Form, candidate: np.ndarray, scenarios: Scenarios, options: ScoringOptions, last: bool
    ) -> CheckResult:
        standings = PlantStandings(self._scores(form, candidate[None], scenarios, replace(options, precise=True)))
        return CheckResult("" if standings.feasible[0] else standings.missed(0), (), standings.work)

    def _reaches_goal_in_the_verdict(
        self, form: Form, candidate: np.ndarray, scenarios: Scenarios, options: ScoringOptions, last: bool
    ) -> CheckResult:
        scores = self._scores(form, candidate[None], scenarios, replace(options, precise=True))
        return CheckResult(
            "" if scores.cost[0] <= self.stop_at else "only rounding brings it to stop_at", (), scores.work
        )

    def _trials(
        self, form: Form, candidate: np.ndarray, scenarios: Scenarios, options: ScoringOptions, last: bool
    ) -> CheckResult:
        exact = replace(self.options, precision="float64")  # as the verdict will judge them
        for trial in self.problem.trials:
            some = sets.seeded(trial, _STAGES[0])
            batch, margins = pack(form, candidate[None], len(some)), for_candidates(trial, form, candidate[None])
            if not score(trial, batch, some, exact, margins).feasible[0]:
                return CheckResult(f"it fails the trial {trial.name}")
        return CheckResult()

    def finished(self, form: Form, candidate: np.ndarray) -> Controller:
        controller = form.controller(candidate)
        return controller if form.family.follows_setpoints else following_any_setpoint(self.stated, controller)

    def validate(self, controller: Controller, seed: int, subsampling: int) -> Validation:
        return check(self.stated, controller, seed, self.options.threads, subsampling=subsampling)


def _loops(problem: TracedProblem, interface: Interface | None, family: Family | None) -> tuple[LoopPoint, ...]:
    """Those of a PID are its inputs' own, so they matter only if a margin is stated at one."""
    if family is None or not (isinstance(family, Diagram) or any(measure.at for measure in problem.scoring.measures)):
        return ()
    wired = problem if interface is None else with_features(problem, interface)
    return loop_points(problem, family.bind(wired.interface, PlantSurvey(wired)))


class _AtFragile:
    """Margins on a few scenarios alone. Each other one repeats the first, which changes no worst case."""

    def __init__(self, source: MarginSource, places: Sequence[int]) -> None:
        self._source, self._places, self.work = source, list(places), 0.0

    def __call__(
        self, margin: MarginKey, scenarios: Scenarios, ranking: Callable[[], np.ndarray] | None = None
    ) -> np.ndarray:
        found = self._source(margin, scenarios.take(self._places), ranking)
        self.work = self._source.work
        values = np.repeat(found[:, :1], len(scenarios), axis=1)
        values[:, self._places] = found
        return values
