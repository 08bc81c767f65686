"""The control problem that a fitted log stands for."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from evocontrol.errors import InputError, finite, interval, positive
from evocontrol.identify.fit import Fit
from evocontrol.identify.logs.log import LARGEST_VALUE, Log
from evocontrol.model.distributions import Uniform
from evocontrol.model.hardware import Actuator, Sensor
from evocontrol.model.margins import PeakSensitivity
from evocontrol.model.metrics import IAE, Chatter
from evocontrol.model.plant import Plant
from evocontrol.model.problem import Problem
from evocontrol.model.response import Overshoot
from evocontrol.model.schedules import Step

LOAD = 0.2  # of the input's range
JITTER = 0.1  # the mean move of the input from one sample to the next, of its range
OVERSHOOT = 0.1
SETPOINT_WEIGHT = 0.3
CLEAR_STEP = 20  # deviations of the noise
PHASE = 12  # response times, for the load and again for the setpoint
USUAL_STEPS, MOST_STEPS = 1000, 50_000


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


def choose_settings(log: Log, fit: Fit, limits: Any, dt: float | None, ms: float) -> Settings:
    model, ms = fit.model, finite(ms, "ms")
    if ms <= 1:
        raise InputError(f"ms, the largest peak sensitivity, must be above 1, but is {ms:g}. Usual is 1.4 to 2.")
    seen = log.inputs if log.input_before is None else np.r_[log.inputs, log.input_before]
    low, high, source = float(seen.min()), float(seen.max()), "the log's range"
    if model.integrating:
        reach = max(high - fit.rest_input, fit.rest_input - low)
        if min(high - fit.rest_input, fit.rest_input - low) < 0.5 * reach:
            low, high = (_rounded(fit.rest_input + side * reach, reach) for side in (-1, 1))
            source = "the log's range, mirrored so that the output can go both ways"
    held = fit.rest_input if model.integrating else (low + high) / 2
    if limits is not None:
        (low, high), source = interval(limits, "limits"), "given"
        if max(-low, high) > LARGEST_VALUE:
            raise InputError(f"The limits must be within ±{LARGEST_VALUE:g}, but are {low:g} and {high:g}.")
    room = 1.25 * LOAD * (high - low)
    held = min(max(held, low + room), high - room)
    level = (
        float(np.median(fit.measured)) if model.integrating else fit.rest_output + model.gain * (held - fit.rest_input)
    )

    duration = 2 * PHASE * _response_time(fit, high - low)
    if dt is None:
        every = math.ceil(duration / USUAL_STEPS / log.sample_time)
        dt = float(f"{every * log.sample_time:.2g}" if every > 1 else f"{log.sample_time:.3g}")
        dt_source = "the log's" if every == 1 else f"the log's, {log.sample_time:.3g} s, is finer than the loop needs"
    else:
        dt, dt_source = positive(dt, "dt"), "given"
        if duration / dt > MOST_STEPS:
            raise InputError(
                f"A sample time of {dt:g} s is far finer than this plant needs, and too slow to simulate. "
                f"Give at least {1.05 * duration / MOST_STEPS:.2g} s; {duration / USUAL_STEPS:.2g} s is plenty."
            )
    safe = min(max(fit.rest_input if model.integrating else 0.0, low), high)
    return Settings((low, high), dt, ms, held, level, safe, source, dt_source)


def _rounded(value: float, scale: float) -> float:
    return round(value, 3 - math.floor(math.log10(scale)))


def _response_time(fit: Fit, span: float) -> float:
    """How fast the loop can be: the plant's own delay or, if that is slower, what the noise allows."""
    model = fit.model
    delay = fit.spread.dead_time[1] + (min(model.time_constants) if model.inner_lag else 0.0)
    noisy = fit.noise / (JITTER * span * abs(model.gain / (model.lag or 1.0)))
    ringing = 0.4 * model.inner_lag  # it decays with twice this lag
    return max(delay, min(noisy, model.lag or math.inf), ringing)


def log_problem(log: Log, fit: Fit, settings: Settings, name: str) -> Problem:
    """A load step at the operating point, and then a setpoint step, on plants drawn from the fit's spread."""
    model, span = fit.model, settings.limits[1] - settings.limits[0]
    response = max(_response_time(fit, span), settings.dt)
    load, phase = LOAD * span, round(PHASE * response / settings.dt) * settings.dt
    # The setpoint moves about as far as the load pushes the output, but clear of the noise and within the input's
    # reach. It goes the load's way, so that the input heads back to the operating point.
    push = load * abs(model.gain) * response / (model.lag + response if model.lag else 1.0)
    step = min(max(push, CLEAR_STEP * fit.noise), 2 * load * abs(model.gain) if model.lag else math.inf)
    return Problem(
        _plant(log, fit, settings, load),
        dt=settings.dt,
        duration=2 * phase,
        setpoints={"y": Step(math.copysign(step, model.gain), at=phase, start=settings.output)},
        minimize=IAE("y", before=phase) + float(f"{SETPOINT_WEIGHT * push / step:.2g}") * IAE("y", after=phase),
        require=[
            PeakSensitivity() <= settings.ms,
            Overshoot("y", after=phase).mean() <= max(OVERSHOOT, round(OVERSHOOT * CLEAR_STEP * fit.noise / step, 2)),
            Chatter("u").mean() <= float(f"{JITTER * span / settings.dt:.3g}"),
        ],
        name=name,
    )


def _plant(log: Log, fit: Fit, settings: Settings, load: float) -> Plant:
    model, spread = fit.model, fit.spread
    # A log that ends early shows gain / lag better than either, and drawing the two apart would lose that.
    by_rate = np.ptp(spread.rate) / abs(np.mean(spread.rate)) < 0.9 * np.ptp(spread.gain) / abs(np.mean(spread.gain))
    ranges = {"rate" if by_rate else "gain": spread.rate if by_rate else spread.gain}
    ranges |= {name: bounds for name, bounds in (("lag", spread.lag), ("inner_lag", spread.inner_lag)) if bounds}

    # The state is the distance from the operating point, so that float32 resolves it beside any offset.
    def process(t: Any, x: Any, u: Any, p: Any) -> list[Any]:
        push = u.u - settings.input + p.load
        if model.integrating:
            slope = p.gain * push
        else:
            slope = (p.rate * push if by_rate else p.gain * push / p.lag) - x.deviation / p.lag
        return [x.slope, (slope - x.slope) / p.inner_lag] if model.inner_lag else [slope]

    actuator = Actuator(
        limit=settings.limits, delay=Uniform(*spread.dead_time), start=settings.input, safe=settings.safe
    )
    return Plant(
        process,
        states=["deviation", "slope"] if model.inner_lag else ["deviation"],
        inputs={"u": actuator},
        sensors={"y": Sensor(lambda t, x, p: settings.output + x.deviation, noise=fit.noise)},
        # A step, and not a constant, so that a model-based baseline cannot know the load beforehand.
        params={**{name: Uniform(*bounds) for name, bounds in ranges.items()}, "load": Step(load)},
        units={name: signal.unit for name, signal in (("u", log.input), ("y", log.output)) if signal.unit},
    )
