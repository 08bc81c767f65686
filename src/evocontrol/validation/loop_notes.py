"""Notes on the linearised loop: why it is not stable at its target, and where its default margin comes from."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.controller import Controller
from evocontrol.linear.assembly import Plants, assemble, distinct
from evocontrol.linear.assessment import PEAK, assess, stability_and_peak
from evocontrol.linear.dead_time import FILTER_REACH
from evocontrol.linear.default_margin import USUAL_PEAK, default_peak, lowest_peak
from evocontrol.linear.faults import LoopFault
from evocontrol.linear.law import Laws
from evocontrol.linear.marginal import signals_adrift
from evocontrol.linear.margins import chosen_scenarios
from evocontrol.linear.operating import operating_steps
from evocontrol.linear.periodic import Periodic
from evocontrol.linear.reach import why_out_of_reach
from evocontrol.linear.state_lines import long_copies
from evocontrol.linear.target import Target, target
from evocontrol.model.traced import MAX_PERIOD, TracedProblem
from evocontrol.validation.findings import Finding, Scenario, misses
from evocontrol.validation.wording import listing

_MOST_NAMED = 4  # signals
_NO_REST_NEEDED = "If the plant need not come to rest, require ec.Instability() <= math.inf."
_NO_MARGIN = {
    LoopFault.RESTLESS: "There is no margin, and stability is not shown: the loop has no equilibrium near the target, "
    f"or the law's memory neither settles nor repeats within {MAX_PERIOD:,} steps. {_NO_REST_NEEDED}",
    LoopFault.FLAT: "There is no margin: the feedback has zero gain at the equilibrium, as in a dead zone or after "
    "rounding. State those as Actuator(deadband=) or Sensor(resolution=), which margins bypass, or lift the margin "
    f"with ec.{PEAK}() <= math.inf.",
}


def explained_loop(
    problem: TracedProblem, controller: Controller, findings: list[Finding]
) -> tuple[list[Finding], list[str]]:
    """The findings, with each margin marked that was missed because the loop has none; and notes on why."""
    has_margins = any(isinstance(measure.source, str) for measure in problem.scoring.measures)
    if not has_margins and not (problem.interface.setpoints and problem.wants_safety):
        return findings, []
    if (aim := target(problem)) is None:
        held = listing(problem.interface.setpoints)
        return findings, [
            f"No equilibrium was found with {held} at the setpoint, so stability and margins were not checked."
        ]
    missed, notes = misses(tuple(findings)), []
    if worst := [
        each.worst for each in missed if (each.kind == "stability" or each.unstable) and each.worst is not None
    ]:
        notes = _what_is_wrong(aim, controller, worst[0])
    notes += _on_filtered_delays(aim, controller) if has_margins else []
    if any(note in _NO_MARGIN.values() for note in notes):
        findings = [replace(each, no_margin=each.unstable) for each in findings]
    elif defaults := [each for each in findings if each.is_default and each.margin == PEAK]:
        notes += _on_default_peaks(aim, defaults, missed)
    return findings, notes


def is_out_of_reach(problem: TracedProblem, missed: Sequence[Finding]) -> bool:
    """Whether stability is missed at a target that no controller could hold."""
    scenarios = [each.worst for each in missed if each.kind == "stability" and each.worst is not None]
    if not scenarios or (aim := target(problem)) is None:
        return False
    return bool(distinct(aim, chosen_scenarios(problem, scenarios), (problem.steps - 1,))[0].strain.max() > 0)


def _on_filtered_delays(aim: Target, controller: Controller) -> list[str]:
    """A note if a long delay of a state is followed only up to some frequency."""
    problem = aim.plant.problem
    if not any(copy.kind == "state" for copy in problem.copies):
        return []
    (part,) = assemble(Plants(aim, aim.quantities[None]), Laws.of_controller(problem, controller))
    if (copies := part.plant.copies) is None or (not isinstance(part.loops, Periodic) and part.loops.lines):
        return []
    step = problem.dt if problem.discrete else part.plant.sample_time
    return [
        f"With several rates, margins follow the delay of {copies.names[n]} only up to "
        f"{FILTER_REACH / copies.delays[0, n]:.3g} rad/s. If the loop acts or rings above that, trust the simulation."
        for n in long_copies(copies, len(problem.states), step, problem.discrete)
    ]


def _on_default_peaks(aim: Target, defaults: Sequence[Finding], missed: Sequence[Finding]) -> list[str]:
    notes, limit = [], default_peak(aim)
    if limit != USUAL_PEAK and any(each.limit == limit for each in defaults):
        least = lowest_peak(aim)
        bound = f"gets below about {least:.3g}" if least < np.inf else "is likely to keep all its variants stable"
        notes.append(
            f"The default limit on {PEAK}() is {limit:g} here, not {USUAL_PEAK:g}: the plant is unstable, "
            f"and with its delays, zeros and spread no controller {bound}."
        )
    if missed and all(each in defaults for each in missed):
        peak = missed[0]
        notes.append(
            f"Only the default margin is missed. To accept less, state your own, such as "
            f"require=[ec.{peak.label} <= {2 * (peak.limit or 0):g}]; ec.{peak.label} <= math.inf lifts it."
        )
    return notes


def _what_is_wrong(aim: Target, controller: Controller, scenario: Scenario) -> list[str]:
    """A loop that is plainly unstable needs no words."""
    problem = aim.plant.problem
    laws = Laws.of_controller(problem, controller)
    plants = distinct(aim, chosen_scenarios(problem, scenario), operating_steps(aim, laws.are_linear(problem)))[0]
    found, notes = assess(plants, laws, ()).take(0), []
    if found.strain.max() > 0:
        plant = plants.linear.take(np.array([worst := found.strain.argmax()]))
        blocks = laws.block_limits if plants.strain[worst] <= 0 else None
        why = blocks.why_out_of_reach if blocks else why_out_of_reach
        notes.append(why(aim, plant) + ("" if plant.found[0] else f" {_NO_REST_NEEDED}"))
    notes += [text for fault, text in _NO_MARGIN.items() if (found.fault == fault).any()]
    if (found.fault == LoopFault.ADRIFT).any():
        names = _names_adrift(plants.take(np.array([found.growth.argmax()])), laws)
        named = listing(names[:_MOST_NAMED] + ["more"] * (len(names) > _MOST_NAMED))
        notes.append(
            f"No feedback brings {named} back after a push: the loop has a pole on the unit circle. {_NO_REST_NEEDED}"
        )
    return notes


def _names_adrift(plant: Plants, laws: Laws) -> list[str]:
    """The signals with a setpoint if there are any, and else the states that the scoring reads."""
    (part,), problem = assemble(plant, laws), plant.target.plant.problem
    (adrift,), (signals,) = signals_adrift(part, stability_and_peak(part.loops, False))
    held = [name for name, drifts in zip(problem.interface.setpoints, adrift, strict=False) if drifts]
    read = zip((*problem.states, *problem.interface.input_names), signals[adrift].any(axis=0), strict=True)
    return held or [name for name, drifts in read if drifts]
