"""Ziegler and Nichols's closed-loop rule (1942), from the gain and period at which proportional control oscillates."""

from __future__ import annotations

import math

import numpy as np
import scipy.optimize

from evocontrol.analysis.baselines.paths import Path, parallel
from evocontrol.errors import InputError

_POINTS = 2000


def ultimate(path: Path) -> tuple[float, float]:
    """The ultimate gain and period."""
    gain, integrators, lags, leads, delay = path.factors
    if integrators > 1:
        raise InputError(f"the plant integrates {integrators} times, which is too often for this rule")

    def phase_left(rate: float) -> float:
        turned = np.angle(1 + 1j * rate * leads).sum() - np.angle(1 + 1j * rate * lags).sum()
        return math.pi * (1 - integrators / 2) - rate * delay + turned

    slowest = 0.01 / (delay + np.abs(lags).sum() + np.abs(leads).sum())
    rates = np.geomspace(slowest, math.pi * (2 + len(leads)) / max(delay, path.dt / 2), _POINTS)
    past = next((n for n, rate in enumerate(rates) if phase_left(rate) < 0), None)
    if past is None:
        raise InputError("no proportional gain makes the loop oscillate")
    rate = scipy.optimize.brentq(phase_left, rates[past - 1], rates[past], xtol=1e-12 * slowest)
    size = np.prod(np.abs(1 + 1j * rate * leads)) / np.prod(np.abs(1 + 1j * rate * lags)) / rate**integrators
    return float(1 / (gain * size)), 2 * math.pi / rate


def gains(path: Path, derivative: bool) -> tuple[float, ...]:
    gain, period = ultimate(path)
    return parallel(0.6 * gain, period / 2, period / 8) if derivative else parallel(0.45 * gain, period / 1.2)
