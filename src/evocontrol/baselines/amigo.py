"""Åström and Hägglund's AMIGO rules (2004), from the tangent and the 63% point of the step response."""

from __future__ import annotations

import math

import numpy as np

from evocontrol.baselines.paths import Path, parallel
from evocontrol.errors import InputError

_POINTS = 600  # of the step response
_MOST_OVERSHOOT = 0.2  # the rule is for responses that are essentially monotone


def tangent_fit(path: Path) -> tuple[float, float]:
    """The apparent dead time and time constant of a path that settles."""
    factors = path.factors
    span = 8 * np.abs(factors.lags).sum() + 2 * (factors.delay - path.delay)
    times, values = path.step_response(np.concatenate([[0], np.geomspace(1e-5 * span, span, _POINTS)]))
    values = values / factors.gain
    if values.max() > 1 + _MOST_OVERSHOOT:
        raise InputError("the plant's step response overshoots, and the rule is for one that rises steadily")
    slopes = np.diff(values) / np.diff(times)
    steepest = int(np.argmax(slopes))
    toe = max(times[steepest] - values[steepest] / slopes[steepest], 0.0) if slopes[steepest] > 0 else 0.0
    risen = np.interp(1 - 1 / math.e, np.maximum.accumulate(values), times)
    return path.dead_time + toe, max(float(risen) - toe, 0.0)


def gains(path: Path, derivative: bool) -> tuple[float, ...]:
    factors = path.factors
    factors.check_integrators(1)
    if factors.integrators:
        delay = factors.delay + max(float((factors.lags.sum() - factors.leads.sum()).real), 0.0)
        gain = 1 / (factors.gain * delay)
        return (
            parallel(0.45 * gain, 8 * delay, delay / 2, 0.0)
            if derivative
            else parallel(0.35 * gain, 13.4 * delay, 0, 0)
        )
    delay, lag = tangent_fit(path)
    weight = float(delay > lag)
    if derivative:
        integral = (0.4 * delay + 0.8 * lag) / (delay + 0.1 * lag) * delay
        return parallel(
            (0.2 + 0.45 * lag / delay) / factors.gain, integral, lag * delay / (0.6 * delay + 2 * lag), weight
        )
    gain = 0.15 + (0.35 - delay * lag / (delay + lag) ** 2) * lag / delay
    integral = 0.35 * delay + 13 * delay * lag**2 / (lag**2 + 12 * delay * lag + 7 * delay**2)
    return parallel(gain / factors.gain, integral, 0.0, weight)
