"""A run's report: the verdict first, then the evidence, then how to repeat it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from evocontrol.controllers.diagram import Diagram
from evocontrol.errors import InputError
from evocontrol.linear.frequency import loop_response
from evocontrol.linear.margins import PEAK, margins
from evocontrol.model.metrics import Outcome
from evocontrol.model.simulators import SimulatorRecord
from evocontrol.run.account import Account
from evocontrol.validation.verdict import with_tolerances
from evocontrol.view import network, style
from evocontrol.view.clip import Clip, ending_text
from evocontrol.view.diagram import Drawing
from evocontrol.view.fit import add_comparison, add_fit, tuning_of
from evocontrol.view.frequency import plot_gain, plot_nyquist, plot_phase
from evocontrol.view.loops import add_loops
from evocontrol.view.page import Mark, Page, Preformatted
from evocontrol.view.progress import front_of, has_species, plot_front, plot_progress, plot_species
from evocontrol.view.replay import Replay, replay
from evocontrol.view.responses import FEW, draw_response
from evocontrol.view.rivals import Question, least_work, meanwhile
from evocontrol.view.robustness import plot_failure_map, plot_percentiles
from evocontrol.view.signals import inputs, outputs
from evocontrol.view.verdict import THOROUGH, add_tolerances, add_verdict

if TYPE_CHECKING:
    from evocontrol.run.front import FrontPoint
    from evocontrol.run.result import Result

_MOST_OUTPUTS = 6  # that get a plot
_MOST_INPUTS = 4  # likewise
_PLAYING_SECONDS = 20  # of an animation
_HEAVIEST = 2e8  # operations for one cell of the map
_LONGEST_LAW = 20_000  # letters


def report(result: Result, thorough: bool = False) -> Page:
    """If `thorough`, with every baseline on all scenarios and with fine tolerances, however long that takes."""
    problem, controller, validation = result.problem, result.controller, result.validation
    if isinstance(problem, SimulatorRecord):
        return _simulator_report(result)
    page, evidence = Page(problem.name, _subtitle(result)), Page("")
    with meanwhile(Question(problem, controller.design, validation, result.seed, thorough)) as compared:
        shown = replay(result)
        _add_law(evidence, result)
        if "fit" in result.details:
            add_comparison(evidence, result)
            add_fit(evidence, result)
        _add_responses(evidence, result, shown)
        _add_animation(evidence, result, shown)
        with _noting(evidence, "margins"):
            _add_margins(evidence, result)
        with _noting(evidence, "map"):
            _add_robustness(evidence, result, thorough)
        _add_search(evidence, result)
        _add_recipe(evidence, result)
        rivals = None
        with _noting(evidence, "baselines"):
            rivals = compared()
    add_verdict(page, validation, rivals)
    page.extend(evidence)
    return page


def _simulator_report(result: Result) -> Page:
    """From the result alone: a saved run does not hold the simulator."""
    page, objective = Page(result.problem.name, _subtitle(result)), result.validation.objective
    add_verdict(page, result.validation)
    _add_law(page, result)
    if objective and objective.percentiles:
        page.heading("The episodes")
        page.figure(partial(plot_percentiles, objective), "Every fifth percentile of the validation's episodes.")
    _add_search(page, result)
    _add_recipe(page, result)
    return page


@contextmanager
def _noting(page: Page, what: str) -> Iterator[None]:
    """These analyses take a plant beyond what was declared. If it refuses, the run still gets its report."""
    try:
        yield
    except InputError as error:
        page.verdict(None, f"The {what} could not be worked out", str(error))


def brief(result: Result) -> Page:
    """What a notebook shows: only what the result holds, so nothing is simulated."""
    page = Page("", f"{result.problem.name}. {_subtitle(result)}")
    if "fit" in result.details:
        page.code(tuning_of(result).fit.text)
    add_verdict(page, result.validation)
    page.code(str(result.controller))
    return page


def _subtitle(result: Result) -> str:
    name = result.family.split("(")[0]
    name = (
        result.controller.design.family.capitalize().replace("Pid", "PID").replace("Mlp", "MLP")
        if name == "Auto"
        else name
    )
    return f"{name} controller, from {result.evaluations:,} evaluations in {result.seconds:.1f} s."


def _add_law(page: Page, result: Result) -> None:
    controller, problem = result.controller, result.problem
    interface, law = controller.design.interface, str(controller)

    def listed(names: tuple[str, ...]) -> str:
        return ", ".join(f"{name} ({problem.units[name]})" if problem.units.get(name) else name for name in names)

    page.heading("The law")
    page.code(law if len(law) <= _LONGEST_LAW else f"{law[:_LONGEST_LAW]}\n… (the rest is in controller.json)")
    if controller.design.family in network.FAMILIES:
        page.figure(partial(network.plot_network, controller), "The wider a link, the larger its weight.")
    if controller.design.family == Diagram.name:
        drawing, caption = Drawing(controller), "A PID takes a setpoint r and a reading y. The plant's inputs are dark."
        page.figure(drawing.draw, caption, drawing.inches)
    facts = [("Runs every", f"{controller.dt:g} s"), ("Reads", listed(interface.readings))]
    facts += [("Setpoints", listed(interface.setpoints))] if interface.setpoints else []
    for entry in interface.inputs:
        low, high = map(style.number, entry.bounds)
        limits = "no limit" if entry.low is None and entry.high is None else f"{low} to {high}"
        facts.append(("Drives", f"{listed((entry.name,))}: {limits}; {style.number(entry.safe)} on a fault"))
    page.table([], facts)


def _add_responses(page: Page, result: Result, shown: Replay) -> None:
    problem, count = result.problem, len(shown.many)
    watched, driven = outputs(problem), inputs(problem)
    lines = ["True values, not readings."]
    if count > 1:
        which = "fresh scenarios" if problem.is_random else "cases"
        form = "Bands" if count > FEW else "Lines"
        lines.append(f"{form} over {count} {which}, each until it ends, with the worst case of the validation.")
    if shown.worst.outcome >= Outcome.FAILURE:
        lines.append(f"The cross marks where it {ending_text(shown.worst.outcome, shown.worst.t[-1])}.")
    if shown.cut_short:
        first = style.number(shown.until, 3)
        lines.append(f"Shown is the first {first} s of {problem.duration:g} s; after that, nothing new happens.")
    if left_out := [entry.name for entry in (*watched[_MOST_OUTPUTS:], *driven[_MOST_INPUTS:])]:
        lines.append(f"Not shown: {', '.join(left_out)}.")
    page.heading("Responses")
    page.text(" ".join(lines))
    for entry in (*watched[:_MOST_OUTPUTS], *driven[:_MOST_INPUTS]):
        page.figure(partial(draw_response, problem=problem, shown=shown, entry=entry))


def _add_animation(page: Page, result: Result, shown: Replay) -> None:
    runs = {"A typical scenario": shown.typical}
    if shown.worst is not shown.typical:
        runs["The worst scenario"] = shown.worst
    page.heading("In motion")
    page.animation({title: Clip.of(result.problem, run, _PLAYING_SECONDS, shown.until) for title, run in runs.items()})


def _add_margins(page: Page, result: Result) -> None:
    problem, controller = result.problem, result.controller
    judged = any(finding.kind in ("stability", "margin") for finding in result.validation.findings)
    if problem.scoring.can_succeed and not judged:
        return  # an episode ends on arrival, so the loop is never asked to stay there
    peaks = [f.worst for f in result.validation.findings if f.margin == PEAK and not f.at and f.worst]
    first = problem.cases[0] if problem.cases else {}
    named = {"first case" if problem.cases else "nominal": first}
    found = margins(problem, controller, [first, *peaks[:1]])
    if not found.found[0]:
        return
    if peaks and found.found[1] and found.peak_sensitivity[1] != found.peak_sensitivity[0]:
        named["highest Ms"] = peaks[0]
    page.heading("Margins")
    page.text("Of the sampled loop with its exact delays, broken at the plant's input, at its worst operating point.")
    columns = found.stable, found.peak_sensitivity, found.gain_margin, found.phase_margin, found.delay_margin
    page.table(
        ["Scenario", "Loop", "Peak sensitivity, Ms", "Gain margin (factor)", "Phase margin (°)", "Delay margin (s)"],
        [
            [name, Mark(bool(stable), "stable" if stable else "unstable"), *(values if stable else [None] * 4)]
            for name, stable, *values in zip(named, *columns, strict=False)
        ],
    )
    labels = list(named)
    if len(names := problem.interface.input_names) > 1:
        labels, named = list(names), {labels[0]: first}
        page.text("Each curve is the loop that one input sees with the others closed.")
    response = loop_response(problem, controller, list(named.values()))
    if response.gain.any():
        page.figure(partial(plot_gain, response, labels=labels), "Bode plot: gain.")
        page.figure(partial(plot_phase, response, labels=labels), "Bode plot: phase. A dot marks where the gain is 1.")
        room = "with the room left around −1" if found.stable.all() else "in which an unstable loop may be far from −1"
        page.figure(partial(plot_nyquist, response, labels=labels), f"Nyquist plot, {room}.")
    if found.stable[0]:
        add_loops(page, problem, controller, first)


def _add_robustness(page: Page, result: Result, thorough: bool) -> None:
    problem, controller, validation = result.problem, result.controller, result.validation
    page.heading("Where it fails")
    if not validation.failure_map:
        if not thorough and least_work(problem, controller) > _HEAVIEST:
            page.text(f"These episodes are too heavy for a quick map. {THOROUGH} draws it.")
            return
        validation = with_tolerances(problem, controller, validation, result.seed, quick=not thorough)
    if validation.failure_map:
        caption = "In each cell these two are fixed, and all else varies as declared. An unstable loop fails."
        page.figure(partial(plot_failure_map, result.problem, validation), caption)
    add_tolerances(page, validation)


def _add_search(page: Page, result: Result) -> None:
    page.heading("The search")
    page.text(f"It stopped at generation {len(result.history):,}, because {result.stopped}.")
    account = Account.of(result.details)
    if account.found:
        page.text(account.found)
    if account.race:
        page.table(account.rows[0], account.rows[1:])
    if result.history:
        caption = "Each generation on its training scenarios, and the champion on a fixed second set."
        caption += " Meeting the specs comes first, so the cost can rise." * (result.problem.rank != "cost")
        page.figure(partial(plot_progress, result), caption)
    if has_species(result):
        page.figure(partial(plot_species, result), "Each band is one species.")
    if front := front_of(result):
        page.figure(partial(plot_front, result), "Each formula ranks ahead of all that are smaller.")
        page.table(
            ["Formula", "Nodes", "Cost", "On the selection scenarios"],
            [[Preformatted(point.text), point.size, point.cost, _standing(point)] for point in front],
        )


def _standing(point: FrontPoint) -> Mark:
    return Mark(point.feasible, ("feasible" if point.feasible else "not feasible") + ", and chosen" * point.chosen)


def _add_recipe(page: Page, result: Result) -> None:
    page.heading("To repeat the run")
    how = "Give these to evolve, with the problem that the run folder keeps: ec.Result.load(RUN).problem."
    if isinstance(result.problem, SimulatorRecord):
        how = "Give these to evolve, with the same simulator, whose episodes must follow from their seeds."
    if "fit" in result.details:
        how = "Run tune on the same log, with this seed and the columns, limits and sample time of the fit."
    page.text(f"{how} On the same machine and versions, it gives the same controller bit for bit.")
    facts = {
        "Episode": result.problem.steps and f"{result.problem.steps:,} steps of {result.controller.dt:g} s",
        "Family": result.family,
        "Search": result.search,
        "Seed": str(result.seed),
        "Generations": str(len(result.history)),
        "Start": result.start and result.start[:_LONGEST_LAW],
        "Precision": result.precision,
        "Versions": ", ".join(f"{name} {version}" for name, version in result.versions.items()),
    }
    page.table([], [fact for fact in facts.items() if fact[1]])
