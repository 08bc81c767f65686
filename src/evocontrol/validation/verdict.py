"""The verdict on a controller, from scenarios that it never met."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.pid import in_named_form, is_pid, loop_gains, with_gains
from evocontrol.engine.blocks.finished import installed
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.dispatch import Options
from evocontrol.engine.scores import Scores
from evocontrol.errors import InputError, whole
from evocontrol.linear.default_margin import with_defaults, without_blocks
from evocontrol.linear.points import loops_of
from evocontrol.model import scenarios as sets
from evocontrol.model.metrics import Outcome
from evocontrol.model.problem import traced
from evocontrol.model.scenarios import affordable
from evocontrol.model.simulators import simulator_of
from evocontrol.model.traced import TracedProblem
from evocontrol.validation import judging
from evocontrol.validation.checks import LONGER, checks_for
from evocontrol.validation.confidence import CONFIDENCE
from evocontrol.validation.faults import remarks
from evocontrol.validation.findings import Comparison, Finding, Validation, misses
from evocontrol.validation.intersample import SCENARIOS, VERDICT_REFINEMENT, needed_subsampling
from evocontrol.validation.judging import VerdictSample
from evocontrol.validation.loop_notes import explained_loop
from evocontrol.validation.sensors import blind_spots
from evocontrol.validation.setup import ValidationSetup
from evocontrol.validation.stability import margin_findings, stability_finding, stability_measure

__all__ = ["Validation", "check", "compare", "validate", "with_tolerances"]

MAX_SCENARIOS = 1_000_000
_STREAM = 2  # keeps these scenarios apart from those that a run with the same seed trains and selects on
_USUAL = 5000  # scenarios of a verdict
_ENOUGH = 1000  # heavy episodes get fewer, but fewer than this only if they take `_OVERRUN` times the work
_WATCHED = 128  # scenarios that are looked at for limit cycles and margins
_QUICK = 1e10  # operations that the verdict at the end of a run may take
_THOROUGH = 1e11  # and that `validate` may take
_OVERRUN = 10  # times that work, to reach `_ENOUGH` scenarios
_LATE_SHARE = 0.2  # of that again goes to the longer horizon
_HEAVY = 2e7  # operations for the fewest scenarios that are ever run
_INTERSAMPLE_ERROR = 0.006  # the share of a metric that may be missed between samples
_SPARED = "The classical designs have no blocks, so the margins at those are not asked of them."
_LEAST_WIN = 1e-6  # of the cost


def check(
    problem: TracedProblem,
    controller: Controller,
    seed: int,
    threads: int | None = None,
    scenarios: int | None = None,
    subsampling: int = 1,
) -> Validation:
    """The check that ends every run. `subsampling` is what the search found that it needed."""
    return _verdict(_setup(problem, controller, threads, subsampling), seed, scenarios, _QUICK)


def validate(
    problem: Any,
    controller: Controller,
    seed: int = 0,
    *,
    scenarios: int | None = None,
    baselines: bool = True,
    tolerances: bool = True,
    threads: int | None = None,
) -> Validation:
    """Judge any controller on unseen scenarios, in float64, with a finer step and a longer horizon.

    There are 5,000 `scenarios` by default, fewer if episodes are very heavy, and only the cases if nothing is random.
    `baselines` adds the classical designs, and `tolerances` how far each param and delay can move.
    A simulator that is stepped in Python gets up to 1,000 episodes, and has neither.
    """
    seed = whole(seed, "seed", least=0)
    count = None if scenarios is None else whole(scenarios, "scenarios", most=MAX_SCENARIOS)
    if simulator := simulator_of(problem):
        from evocontrol.external.session import opened
        from evocontrol.validation.simulated import judge

        with opened(simulator, threads) as session:
            return judge(session, controller, seed, count, thorough=True)
    problem = traced(problem)
    validation = _verdict(_setup(problem, controller, threads), seed, count, _THOROUGH)
    if baselines:
        validation = compare(problem, controller, validation, seed, threads)
    return with_tolerances(problem, controller, validation, seed, threads) if tolerances else validation


def verdict_options(problem: TracedProblem, threads: int | None, subsampling: int = 1) -> Options:
    """In float64 with half the integration step, unless the problem's own rules say when it is solved."""
    is_race = not problem.wants_safety and (problem.stop_at is not None or bool(problem.trials))
    return Options(
        "float64", 1 if problem.discrete or is_race else VERDICT_REFINEMENT, threads, subsampling=subsampling
    )


def _setup(
    problem: TracedProblem, controller: Controller, threads: int | None, subsampling: int = 1
) -> ValidationSetup:
    installed(problem, controller)  # refuses what is no controller for this problem
    problem = with_defaults(problem, loops_of(problem, controller))
    return ValidationSetup.of(problem, controller, verdict_options(problem, threads, subsampling))


def verdict_scenarios(problem: TracedProblem, seed: int, count: int) -> sets.Scenarios:
    """The first scenarios of those that a verdict with this seed uses."""
    return sets.seeded(problem, count, [seed, _STREAM])


def _sample(setup: ValidationSetup, seed: int, count: int | None, work: float) -> VerdictSample:
    problem = setup.problem
    drawn = verdict_scenarios(problem, seed, count or _USUAL)
    if count is None:
        fit = work / (setup.episode_work(drawn) + setup.margin_work)
        drawn = drawn.take(slice(affordable(problem, max(fit, min(_OVERRUN * fit, _ENOUGH)), _USUAL)))
    return VerdictSample(problem, drawn, setup.options)


def _verdict(setup: ValidationSetup, seed: int, count: int | None, work: float, brief: bool = False) -> Validation:
    """If `brief`, only what decides feasibility is looked at, and no further once that is lost."""
    problem, sample = setup.problem, _sample(setup, seed, count, work)
    scores = setup.score(sample.scenarios)
    tried, for_cost = set[int](), 1
    # A closer look may show other scenarios to be the hardest, and those may need a closer one still.
    while (hardest := [n for n in scores.hardest(0).tolist() if n not in tried]) or not tried:
        leading = list(dict.fromkeys([*hardest, *range(min(SCENARIOS, len(sample.scenarios)))]))[:SCENARIOS]
        tried.update(leading)
        needed = needed_subsampling(
            problem, setup.batch, sample.scenarios.take(leading), setup.options, *[_INTERSAMPLE_ERROR] * 2
        )
        for_cost = max(for_cost, needed.cost)
        if needed.specs > setup.options.subsampling:
            setup = setup.subsampled(needed.specs)
            scores = setup.score((sample := _sample(setup, seed, count, work)).scenarios)
    # A search ends on its limits as it saw them, so the specs are not looked at more closely for the cost's sake.
    costed, cost_scores = sample, scores
    if for_cost > setup.options.subsampling:
        costed = VerdictSample(problem, sample.scenarios, (closer := setup.subsampled(for_cost)).options)
        cost_scores = closer.score(sample.scenarios)
    findings = [*judging.outcome_findings(sample, scores), *_requirements(sample, scores)]
    by_cost, thorough = not problem.wants_safety, work > _QUICK and not brief
    if not (brief and misses(tuple(findings))):
        if thorough or not by_cost:
            findings += _beyond_the_horizon(setup, sample.take(scores.outcome[0] == Outcome.TIMEOUT), work)
        findings += _trials(setup, seed, work)
    is_steadied = stability_measure(problem) is not None
    if not brief and (is_steadied or (thorough and by_cost)):
        watched = sample.take(slice(sets.whole_rounds(problem, _ENOUGH if thorough else _WATCHED)))
        findings += margin_findings(watched, setup.controller, with_stability=not is_steadied)
    findings, on_loop = (findings, []) if brief else explained_loop(problem, setup.controller, findings)
    return Validation(
        feasible=not misses(tuple(findings)),
        cost=float(cost_scores.cost[0]),
        scenarios=len(sample.scenarios),
        failures=int((scores.outcome >= Outcome.FAILURE).sum()),
        confidence=CONFIDENCE if sample.random else None,
        pass_rate=problem.pass_rate if sample.random else 1.0,
        objective=judging.objective_finding(costed, cost_scores),
        findings=tuple(findings),
        step_sizes=tuple(name for name in problem.quantities if f"{name}.at" in problem.quantities),
        notes=() if brief else (*on_loop, *blind_spots(problem, sample.scenarios), *remarks(problem, findings)),
    )


def _requirements(sample: VerdictSample, scores: Scores) -> list[Finding]:
    problem, findings = sample.problem, []
    for requirement in problem.scoring.requirements:
        if (measure := stability_measure(problem, requirement)) is None:
            findings.append(judging.requirement_finding(sample, scores, requirement))
        else:
            findings.append(stability_finding(sample, scores.values[measure][0]))
    if not problem.wants_safety and problem.stop_at is not None and problem.scoring.objective:
        cost, goal = float(scores.cost[0]), problem.stop_at
        findings.append(Finding(kind="trial", label="Cost", met=cost <= goal, sense="<=", limit=goal, value=cost))
    return findings


def _beyond_the_horizon(setup: ValidationSetup, lasted: VerdictSample, work: float) -> list[Finding]:
    findings = []
    for each in checks_for(setup.problem):
        if not len(lasted.scenarios):
            break
        fit = _LATE_SHARE * work / (LONGER * setup.episode_work(lasted.scenarios))
        some = lasted.take(slice(affordable(setup.problem, fit, each.most_scenarios)))
        finding, lasted = each.finding(some, setup.batch, setup.controller)
        findings += [finding] if finding else []
    return findings


def _trials(setup: ValidationSetup, seed: int, work: float) -> list[Finding]:
    """Each trial's own outcomes and requirements. Their scenarios are not the problem's, so none is kept to replay."""
    findings = []
    for trial in setup.problem.trials:
        other = ValidationSetup.of(trial, setup.controller, setup.options)
        sample = _sample(other, seed, None, work)
        scores = other.score(sample.scenarios)
        for finding in (*judging.outcome_findings(sample, scores), *_requirements(sample, scores)):
            findings.append(replace(finding, kind="trial", label=f"{trial.name}: {finding.label}", worst=None))
    return findings


def compare(
    problem: TracedProblem,
    controller: Controller,
    validation: Validation,
    seed: int = 0,
    threads: int | None = None,
    names: Sequence[str] | None = None,
    scenarios: int | None = None,
) -> Validation:
    """The validation with each baseline, or those in `names`, judged on the same scenarios and requirements.

    With fewer `scenarios` than the validation's, the controller too is judged again on those alone.
    """
    from evocontrol.baselines import NAMES, attempt

    if scenarios is not None and scenarios < validation.scenarios:
        validation = _verdict(_setup(problem, controller, threads), seed, scenarios, _QUICK, brief=True)
    problem, comparisons = with_defaults(problem), []
    named_form = controller.design.structure.get("form") if is_pid(controller) else None
    for name in NAMES if names is None else names:
        title = NAMES[name]
        if isinstance(design := attempt(problem, name), str):
            comparisons.append(Comparison(name=name, title=title, reason=design))
            continue
        rival, batch = Controller(design), None
        if is_pid(rival):  # with their gains as data, the PIDs share a kernel
            form, row = with_gains(design.interface, loop_gains(rival))
            if named_form:  # a rule's gains would have to run in the user's block too
                try:
                    form, row = in_named_form(rival, named_form)
                except InputError as error:
                    comparisons.append(Comparison(name=name, title=title, reason=str(error)))
                    continue
                rival = form.controller(row)
            batch = pack(form, row[None], 1)
        setup = _setup(without_blocks(problem), rival, threads)
        setup = dataclasses.replace(setup, batch=batch or setup.batch)
        theirs = _verdict(setup, seed, validation.scenarios, _QUICK, brief=True)
        cheaper = _is_cheaper(theirs, validation)
        comparisons.append(
            Comparison(
                name=name, title=title, law=str(rival), feasible=theirs.feasible, objective=theirs.objective,
                findings=theirs.findings, wins=theirs.feasible and (cheaper or not validation.feasible),
            )
        )  # fmt: skip
    is_spared = any(not each.reason for each in comparisons) and without_blocks(problem) is not problem
    notes = dict.fromkeys([*validation.notes, *[_SPARED] * is_spared])
    return replace(validation, baselines=tuple(comparisons), notes=tuple(notes))


def _is_cheaper(rival: Validation, own: Validation) -> bool:
    """By the cost that a search aims at, so that a few outliers do not decide."""
    theirs, ours = ((each.objective and each.objective.aimed_at) or 0.0 for each in (rival, own))
    return theirs < ours and not math.isclose(theirs, ours, rel_tol=_LEAST_WIN)


def with_tolerances(
    problem: TracedProblem,
    controller: Controller,
    validation: Validation,
    seed: int = 0,
    threads: int | None = None,
    *,
    quick: bool = False,
) -> Validation:
    """The validation with how far each param and delay can move, and the map of where it fails; coarser if `quick`."""
    from evocontrol.validation.tolerances import FULL, QUICK, ROUGH, tolerances

    setup = _setup(problem, controller, threads)
    if quick:
        setup = dataclasses.replace(setup, options=Options(threads=threads))
    held = [finding for finding in validation.findings if finding.kind == "requirement" and finding.met]
    hardest = [finding.worst for finding in held if finding.worst and finding.passed == finding.tried]
    missed = {
        n for n, finding in enumerate(validation.requirements) if finding.kind == "requirement" and not finding.met
    }
    scenarios = _sample(setup, seed, _USUAL, 0).scenarios
    is_rough = quick and setup.episode_work(scenarios) * affordable(problem, 0, _WATCHED) > _HEAVY
    found, grid = tolerances(setup, scenarios, hardest, missed, ROUGH if is_rough else QUICK if quick else FULL)
    # What is already broken has no tolerance; the map shows where.
    is_broken = any(finding.kind in ("stability", "failure", "success") for finding in validation.missed)
    return replace(validation, tolerances=() if is_broken or is_rough else found, failure_map=grid)
