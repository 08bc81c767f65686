"""What was read from a plant, in a line."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from evocontrol.model.traced import TracedProblem
from evocontrol.reading.angles import turning
from evocontrol.reading.loads import Load
from evocontrol.reading.operation import OperatingRange
from evocontrol.reading.rates import hidden_rates
from evocontrol.reading.symmetry import mirror
from evocontrol.reading.waves import wave_frequencies


def findings(problem: TracedProblem, operation: OperatingRange | None, loads: Sequence[Load]) -> list[str]:
    """What was read from the plant, in words. `operation` and `loads` are those of its design model, if any."""
    found = []
    if turns := turning(problem):
        found.append(f"{', '.join(turns)} may turn all the way round")
    if mirror(problem):
        found.append("left mirrors right")
    if rates := hidden_rates(problem):
        found.append(f"no sensor gives the rate of {', '.join(rates)}")
    if loads:
        # They are the fewest that can stand for all loads, and need not be the largest.
        causes = dict.fromkeys(load.name.rpartition(".")[0] for load in loads)
        found.append(f"all steady loads can be put down to {', '.join(causes)}")
    if operation:
        found += [f"a load repeats at {hertz:.4g} Hz" for hertz in wave_frequencies(operation)]
        scheduled = operation.schedule and operation.schedule.feature
        found += [f"the dynamics change with {scheduled}"] * bool(scheduled)
        if outside := [
            name for name in np.array(problem.interface.readings)[operation.is_outside] if name != scheduled
        ]:
            found.append(f"{', '.join(outside)} can be fed forward")
    return found
