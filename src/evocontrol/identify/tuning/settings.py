"""What each loop is tuned for: its limits, its operating point and its sample time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evocontrol.errors import InputError, brief, interval, positive
from evocontrol.identify.logs.log import LARGEST_VALUE
from evocontrol.identify.tuning.loop_fit import Fit
from evocontrol.identify.tuning.loop_log import LoopLog
from evocontrol.identify.tuning.uncertainty import response_time

LOAD = 0.2  # of the input's range
PHASE = 12  # response times, for the load and again for the setpoint
USUAL_STEPS = 1000  # of an episode
MOST_STEPS = 50_000  # of an episode


@dataclass(frozen=True)
class Settings:
    """What the controller is tuned for. The operating point is (`input`, `output`)."""

    limits: tuple[float, float]
    dt: float
    ms: float
    input: float
    output: float
    safe: float  # the input on a fault
    limits_source: str
    dt_source: str

    @property
    def span(self) -> float:
        return self.limits[1] - self.limits[0]


def checked_limits(limits: Any, loops: int) -> list[tuple[float, float] | None]:
    """One pair serves every loop."""
    if limits is None:
        return [None] * loops
    is_listed = isinstance(limits, Sequence) and all(isinstance(each, Sequence | np.ndarray) for each in limits)
    pairs = [interval(each, "limits") for each in (limits if is_listed and limits else [limits])]
    if len(pairs) not in (1, loops):
        raise InputError(f"Give one pair of limits, or one for each loop, but not {brief(limits)}.")
    for low, high in pairs:
        if max(-low, high) > LARGEST_VALUE:
            raise InputError(f"The limits must be within ±{LARGEST_VALUE:g}, but are {low:g} and {high:g}.")
    return list(pairs * (loops // len(pairs)))


def loop_response_time(fit: Fit, span: float) -> float:
    return response_time(fit.model, fit.dead_times[1], fit.noise / span)


def choose_settings(
    logs: Sequence[LoopLog],
    fits: Sequence[Fit],
    limits: Sequence[tuple[float, float] | None],
    dt: float | None,
    ms: float,
) -> list[Settings]:
    ranges = [_limits(*loop) for loop in zip(logs, fits, limits, strict=True)]
    responses = [loop_response_time(fit, high - low) for fit, ((low, high), _) in zip(fits, ranges, strict=True)]
    dt, dt_source = _sample_time(logs[0].sample_time, dt, 2 * PHASE * min(responses), 2 * PHASE * max(responses))
    settings = []
    for log, fit, ((low, high), source) in zip(logs, fits, ranges, strict=True):
        room = 1.25 * LOAD * (high - low)
        held = min(max(_usual_input(log, fit), low + room), high - room)
        safe = min(max(fit.rest_input if fit.model.integrating else 0.0, low), high)
        settings.append(Settings((low, high), dt, ms, held, fit.at(held), safe, source, dt_source))
    return settings


def _usual_input(log: LoopLog, fit: Fit) -> float:
    if fit.model.unstable:
        return float(np.median(log.inputs[0]))
    return fit.rest_input if fit.model.integrating else sum(log.input_range) / 2


def _limits(log: LoopLog, fit: Fit, given: tuple[float, float] | None) -> tuple[tuple[float, float], str]:
    low, high = log.input_range
    reach = max(high - fit.rest_input, fit.rest_input - low)
    if given or not fit.model.integrating or min(high - fit.rest_input, fit.rest_input - low) >= 0.5 * reach:
        return given or (low, high), "given" if given else "the log's range"
    low, high = (round(fit.rest_input + side * reach, 3 - math.floor(math.log10(reach))) for side in (-1, 1))
    return (low, high), "the log's range, mirrored so that the output can go both ways"


def _sample_time(logged: float, given: float | None, shortest: float, longest: float) -> tuple[float, str]:
    """For episodes that the quickest loop would need to be `shortest` seconds long, and the slowest `longest`."""
    if given is None:
        every = math.ceil(max(shortest / USUAL_STEPS, longest / MOST_STEPS) / logged)
        if every <= 1:
            return float(f"{logged:.3g}"), "the log's"
        return float(f"{every * logged:.2g}"), f"the log's, {logged:.3g} s, is finer than the loop needs"
    if longest / positive(given, "dt") > MOST_STEPS:
        raise InputError(
            f"A sample time of {given:g} s is far finer than this plant needs, and too slow to simulate. "
            f"Give at least {1.05 * longest / MOST_STEPS:.2g} s; {longest / USUAL_STEPS:.2g} s is plenty."
        )
    return float(given), "given"
