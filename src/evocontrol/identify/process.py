"""Low-order process models, and their exact response to a held input."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Steps:
    """An input that is zero at first, and changes by each of `sizes` at `times`."""

    times: np.ndarray
    sizes: np.ndarray


@dataclass(frozen=True)
class ProcessModel:
    """gain · exp(−dead_time · s) / (lag · inner_lag · s² + lag · s + 1).

    `lag` is the sum of the time constants, and `inner_lag` is near the shorter one if they differ much. Unlike
    the time constants, these two stay real and well determined as the poles meet and turn complex.
    With no `lag` the model integrates: gain · exp(−dead_time · s) / (s · (inner_lag · s + 1)).
    """

    gain: float
    dead_time: float
    lag: float | None
    inner_lag: float = 0.0

    @property
    def integrating(self) -> bool:
        return self.lag is None

    @property
    def damping(self) -> float | None:
        """The damping ratio of a second-order model."""
        return 0.5 * math.sqrt(self.lag / self.inner_lag) if self.lag and self.inner_lag else None

    @property
    def underdamped(self) -> bool:
        return self.damping is not None and self.damping < 1

    @property
    def time_constants(self) -> tuple[float, ...]:
        """Longest first. An underdamped model has the inverse of its natural frequency, twice."""
        return tuple(float(1 / abs(pole)) for pole in self._poles())

    @property
    def kind(self) -> str:
        if self.integrating:
            return "integrating with a lag" if self.inner_lag else "integrating"
        return "underdamped second order" if self.underdamped else "second order" if self.inner_lag else "first order"

    def __str__(self) -> str:
        lags = [f"({constant:.4g} s + 1)" for constant in self.time_constants]
        if self.lag and self.underdamped:
            lags = [f"({self.lag * self.inner_lag:.4g} s^2 + {self.lag:.4g} s + 1)"]
        factors = ["s"] * self.integrating + lags
        below = factors[0] if len(factors) == 1 else f"({' '.join(factors)})"
        return f"{self.gain:.4g} exp(-{self.dead_time:.4g} s) / {below}"

    def _poles(self) -> list[complex]:
        if not (self.lag and self.inner_lag):
            return [-1 / constant for constant in (self.lag, self.inner_lag) if constant]
        square = 1 - 4 * self.inner_lag / self.lag
        root = (square if abs(square) > 1e-10 else 1e-10) ** 0.5  # a double pole is split by a hair
        return [-2 / (self.lag * (1 + root)), -(1 + root) / (2 * self.inner_lag)]

    def response(self, steps: Steps, times: np.ndarray) -> np.ndarray:
        """The output at `times`, of any shape, from rest."""
        times = times - self.dead_time
        last = np.searchsorted(steps.times, times, side="right") - 1
        started = last >= 0
        since = np.maximum(times - steps.times[last], 0.0)
        levels = np.cumsum(steps.sizes)
        poles = self._poles()
        if self.lag is None:
            areas = np.r_[0.0, np.cumsum(levels[:-1] * np.diff(steps.times))]
            output = areas[last] + levels[last] * (since - self.inner_lag)
            modes: list[tuple[complex, complex]] = [(pole, self.inner_lag) for pole in poles]
        elif len(poles) == 1:
            output, modes = levels[last], [(poles[0], -1.0)]
        else:
            slow, fast = poles
            output, modes = levels[last], [(slow, fast / (slow - fast)), (fast, slow / (fast - slow))]
            if isinstance(slow, complex):  # the second mode is the first one's conjugate
                modes = [(slow, 2 * modes[0][1])]
        for pole, weight in modes:
            output = output + (weight * _decayed_sums(pole, steps)[last] * _decay(pole, since)).real
        return self.gain * output * started


def _decay(pole: complex, times: np.ndarray) -> np.ndarray:
    # Past exp(−50) nothing is left, and subnormal numbers are slow.
    return np.exp(pole * np.minimum(times, -50 / pole.real))


def _decayed_sums(pole: complex, steps: Steps) -> np.ndarray:
    """At each step, the sum of all steps so far, each decayed by its age. A prefix scan: log₂ n passes."""
    factors = _decay(pole, np.diff(steps.times, prepend=steps.times[0]))
    sums = steps.sizes.astype(factors.dtype)
    reach = 1
    while reach < len(sums) and np.abs(factors[reach:]).max() > 1e-17:
        sums[reach:] += factors[reach:] * sums[:-reach]
        factors[reach:] = factors[reach:] * factors[:-reach]
        reach *= 2
    return sums
