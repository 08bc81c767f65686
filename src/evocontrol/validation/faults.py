"""Causes of a poor verdict that lie in the problem as it was stated, in words."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from evocontrol.integrate.probes import starts
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.derivatives import jacobian
from evocontrol.validation.findings import Finding, misses
from evocontrol.validation.wording import listing

_TAIL = 1e-5  # a draw this rare turns up among a run's scenarios
_RARE = 0.1  # a param that has the other sign more often than this is meant to


def remarks(problem: TracedProblem, findings: Sequence[Finding]) -> list[str]:
    missed = {finding.kind for finding in misses(tuple(findings))}
    notes = sign_changes(problem)
    if "late" in missed and "failure" not in missed:
        notes.append("It is good only for as long as it was judged. Evolve with a longer duration.")
    if problem.scoring.is_sampled_only and not problem.discrete and problem.wants_safety:
        notes.append(
            "This problem was saved by evocontrol 0.2 or earlier, which looked at the plant only at its samples. "
            "To judge it between them too, validate with the problem's own file."
        )
    return notes


def sign_changes(problem: TracedProblem) -> list[str]:
    """A note for each param, such as a mass, whose distribution has a tail that turns the plant's response round."""
    shares = np.r_[np.geomspace(_TAIL, 0.5, 200), 1 - np.geomspace(0.5, _TAIL, 200)]
    values = np.array(np.broadcast_arrays(shares, *problem.draw([shares] * len(problem.quantities)))[1:])
    flipped = values * values[:, [199]] < 0
    rates = (flipped * np.abs(np.gradient(shares))).sum(axis=1)
    suspects = [n for n in np.flatnonzero((rates > 0) & (rates < _RARE)) if problem.quantities[n] in problem.params]
    if not suspects:
        return []
    matters = np.any([jacobian(problem.dynamics, argument).used(1) for argument in (3, 4)], axis=0)
    return [
        f"{problem.quantities[n]} is {'negative' if values[n, 199] > 0 else 'positive'} in 1 of {1 / rates[n]:,.0f} "
        "scenarios, and as near to 0 as can be in others. The controller must cope with those plants too, which can "
        "leave it doing next to nothing. If they cannot exist, use Uniform or LogUniform, or clip it by .map()."
        for n in suspects
        if matters[n]
    ]


def idle_inputs(problem: TracedProblem) -> list[str]:
    """A note if an input stands neither in the equations nor in a sensor."""
    uses = zip(problem.interface.input_names, problem.dynamics.used(4), problem.sensing.used(4), strict=True)
    idle = [f"u.{name}" for name, moves, shows in uses if not (moves or shows)]
    return [f"The plant's equations do not use {listing(idle)}, so no command has any effect there."] if idle else []


def undefined_at_start(problem: TracedProblem) -> list[str]:
    """A note if an equation is not finite at any start that was tried, each with another input."""
    points = starts(problem).whole
    finite = np.isfinite(points._replace(clock=0 * points.clock).apply(problem.dynamics)).any(axis=1)
    if finite.all():
        return []
    names = [name for name, is_finite in zip(problem.states, finite, strict=True) if not is_finite]
    return [
        f"At the start, the plant's function gives no finite value for {listing(names)}, whatever the input. "
        "Look for a division by a state that starts at 0, or a root or logarithm outside its domain."
    ]
