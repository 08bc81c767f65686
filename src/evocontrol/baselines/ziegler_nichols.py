"""Ziegler and Nichols's closed-loop rule (1942), from the gain and period at which proportional control oscillates."""

from __future__ import annotations

import math

import numpy as np

from evocontrol.baselines.paths import Path, parallel
from evocontrol.errors import InputError

_POINTS = 2000  # frequencies in each pass
_PASSES = 3  # of the search for the ultimate frequency


def ultimate(path: Path) -> tuple[float, float]:
    """The ultimate gain and period."""
    gain, integrators, lags, leads, delay = path.factors
    path.factors.check_integrators(1)
    low = 0.01 / (delay + np.abs(lags).sum() + np.abs(leads).sum())
    high = math.pi * (2 + len(leads)) / max(delay, path.dt / 2)
    for _ in range(_PASSES):  # each closes in on the first frequency at which the phase is −180°
        rates = np.geomspace(low, high, _POINTS)
        turned = [np.angle(1 + 1j * np.outer(rates, times)).sum(axis=1) for times in (leads, lags)]
        past = int(np.argmax(math.pi * (1 - integrators / 2) - rates * delay + turned[0] - turned[1] < 0))
        if not past:
            raise InputError("no proportional gain makes the loop oscillate")
        low, high = rates[past - 1], rates[past]
    rate = float(high)
    size = np.prod(np.abs(1 + 1j * rate * leads)) / np.prod(np.abs(1 + 1j * rate * lags)) / rate**integrators
    return float(1 / (gain * size)), 2 * math.pi / rate


def gains(path: Path, derivative: bool) -> tuple[float, ...]:
    gain, period = ultimate(path)
    return parallel(0.6 * gain, period / 2, period / 8) if derivative else parallel(0.45 * gain, period / 1.2)
