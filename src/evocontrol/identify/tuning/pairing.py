"""Which input serves which output, and the fit of each such loop."""

from __future__ import annotations

from evocontrol.errors import InputError
from evocontrol.identify.logs.log import Log
from evocontrol.identify.tuning.loop_fit import Fit, fit_loop
from evocontrol.identify.tuning.loop_log import LoopLog
from evocontrol.identify.tuning.refusals import check_excitation
from evocontrol.identify.tuning.structure import steady_gains


def paired_fits(log: Log, input_before: float | None) -> tuple[list[LoopLog], list[Fit], list[str]]:
    """Each output with the input of its own number, unless the relative gain says that two are better swapped."""
    count = len(log.outputs)
    if count > 1 and input_before is not None:
        raise InputError("With two loops there is no one input before the log. Start logging before either is stepped.")
    if count > 1 and _is_crossed(log):
        logs = [LoopLog(log, number, 1 - number, None) for number in range(count)]
        notes = ["Each output answers more to the other's input, so the inputs were swapped."]
    else:
        logs, notes = [LoopLog(log, number, number, input_before) for number in range(count)], []
    return logs, [fit_loop(each) for each in logs], notes


def _is_crossed(log: Log) -> bool:
    logs = [LoopLog(log, number, number, None) for number in range(2)]
    for each in logs:
        check_excitation(each)
    (own, cross), (other_own, other_cross) = map(steady_gains, logs)
    return bool(abs(cross * other_cross) > abs(own * other_own))
