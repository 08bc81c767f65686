"""Faults of a model that no controller can mend, in words."""

from __future__ import annotations

import numpy as np

from evocontrol.analysis.wording import listing
from evocontrol.engine.probes import starts
from evocontrol.model.traced import TracedProblem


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
