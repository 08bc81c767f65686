"""Why a PID found no gains that stabilise the plant, as far as its pairing of signals with inputs tells."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.pid.family import loop_gains
from evocontrol.controllers.pid.loops import Loop, chosen_loops
from evocontrol.engine.blocks.finished import installed
from evocontrol.linear.pairing import fixed_poles, paired_inputs, slow_response
from evocontrol.model.traced import TracedProblem
from evocontrol.validation.wording import listing

_OTHER_LAWS = "ec.Diagram builds cascades and mixers, and ec.Auto() tries other kinds of law."


def pairing_note(problem: TracedProblem, controller: Controller) -> str:
    """For a PI or PID of which no candidate was stable at the target."""
    wired = installed(problem, controller)[0]
    loops = chosen_loops(list(loop_gains(controller)), wired.interface, None)
    pairs = listing([f"{loop.signal} by {loop.input}" for loop in loops])
    if reason := _proof(wired, loops):
        found = f"No gains can stabilise the plant with this pairing ({pairs}): {reason}."
    else:
        found = f"No gains that were tried stabilise the plant with this pairing ({pairs})."
    return f"{found} {_other_pairing(wired, loops)}{_OTHER_LAWS}"


def _proof(problem: TracedProblem, loops: Sequence[Loop]) -> str:
    features, inputs = [loop.feature for loop in loops], [loop.input for loop in loops]
    if len(growth := fixed_poles(problem, features, inputs).real) and growth.max() * problem.duration > 1e-3:
        return f"a mode that doubles every {np.log(2) / growth.max():.3g} s is not both seen and moved by these loops"
    held = [number for number, loop in enumerate(loops) if loop.signal in problem.interface.setpoints]
    response = slow_response(problem, features)[:, [problem.interface.input_names.index(name) for name in inputs]]
    if unmoved := [loops[number].signal for number in held if not response[number].any()]:
        return f"none of its inputs moves {listing(unmoved)}"
    return ""


def _other_pairing(problem: TracedProblem, loops: Sequence[Loop]) -> str:
    if len(loops) > len(problem.interface.inputs):
        return ""
    better = paired_inputs(problem, [loop.feature for loop in loops])
    if not better or better == [loop.input for loop in loops]:
        return ""
    return f"The relative gains favour loops={dict(zip((loop.signal for loop in loops), better, strict=True))}. "
