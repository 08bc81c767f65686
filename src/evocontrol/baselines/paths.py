"""The path from one input to one sensor, in the terms that PID tuning rules use."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.linalg

from evocontrol.errors import InputError

_CANCELS = 1e-5  # the relative distance at which a zero hides a pole
_INTEGRATES = 1e4  # durations; a slower lag cannot be told from an integrator
_FAR = 1e7  # the size, in samples or against the fastest pole, beyond which a zero is at infinity


class TimeConstantForm(NamedTuple):
    """gain × Π(lead s + 1) × exp(−delay s) / (s^integrators × Π(lag s + 1)), with complex time constants."""

    gain: float
    integrators: int
    lags: np.ndarray
    leads: np.ndarray
    delay: float

    def check_integrators(self, most: int) -> None:
        if self.integrators > most:
            raise InputError(f"the plant integrates {self.integrators} times, which is too often for this rule")


@dataclass(frozen=True)
class Path:
    """A linear model: continuous, or else `discrete` at the control step `dt`."""

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: float
    delay: float
    dt: float
    discrete: bool
    duration: float

    @property
    def dead_time(self) -> float:
        """Holding an input for a step delays it by half of one."""
        return self.delay + self.dt / 2

    def response(self, s: complex) -> complex:
        """Without the delay. A discrete model is read by Tustin's map."""
        at = (2 + s * self.dt) / (2 - s * self.dt) if self.discrete else s
        return complex(self.c @ np.linalg.solve(at * np.eye(len(self.a)) - self.a, self.b) + self.d)

    def _roots(self) -> tuple[list[complex], list[complex]]:
        """The poles and zeros that do not cancel."""
        n, poles = len(self.a), np.linalg.eigvals(self.a).astype(complex)
        pencil = scipy.linalg.matrix_balance(np.block([[self.a, self.b[:, None]], [self.c, self.d]]), permute=False)[0]
        zeros = scipy.linalg.eigvals(pencil, np.diag([1.0] * n + [0.0]))
        origin, unit = (1.0, 1.0) if self.discrete else (0.0, 1 / self.dt)
        left, kept = list(poles), []
        for zero in zeros[np.abs(zeros) < _FAR * max(unit, np.abs(poles).max())]:
            near = _CANCELS * max(abs(zero - origin), unit * self.dt / self.duration)
            if twins := [pole for pole in left if abs(pole - zero) <= near]:
                left.remove(twins[0])
            else:
                kept.append(zero)
        return left, kept

    @cached_property
    def factors(self) -> TimeConstantForm:
        """Refuses a path that no rule covers."""
        probe = 1j / self.duration
        if not self.response(probe):
            raise InputError("the input has no effect on the controlled signal")
        poles, zeros = self._roots()
        with np.errstate(all="ignore"):
            lags, leads = (
                self.dt / 2 * (1 + roots) / (1 - roots) if self.discrete else -1 / roots
                for roots in (np.array(poles, complex), np.array(zeros, complex))
            )
        finite = np.abs(lags) < _INTEGRATES * self.duration
        if (lags[finite].real <= 1e-6 * np.abs(lags[finite])).any():
            raise InputError(
                "the plant is unstable or undamped, and these rules are for plants that settle or integrate"
            )
        if not (np.abs(leads) < _INTEGRATES * self.duration).all():
            raise InputError("the input has no lasting effect on the controlled signal")
        integrators, lags = int((~finite).sum()), lags[finite]
        gain = self.response(probe) * probe**integrators * np.prod(lags * probe + 1) / np.prod(leads * probe + 1)
        # Under Tustin's map, each pole without a zero leaves half a step of delay.
        delay = self.delay + self.dt / 2 * (len(poles) - len(zeros)) if self.discrete else self.dead_time
        return TimeConstantForm(float(np.copysign(abs(gain), gain.real)), integrators, lags, leads, delay)

    def step_response(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Without the delay, at these times or, if it is discrete, at the nearest steps."""
        n = len(self.a)
        held = np.block([[self.a, self.b[:, None]], [np.zeros(n), float(self.discrete)]])
        if self.discrete:
            steps = np.unique(np.round(times / self.dt).astype(int))
            times, moves = steps * self.dt, np.array([np.linalg.matrix_power(held, step) for step in steps])
        else:
            moves = scipy.linalg.expm(times[:, None, None] * held)
        return times, moves[:, :n, n] @ self.c + self.d


def parallel(gain: float, integral_time: float, derivative_time: float = 0.0, weight: float = 1.0) -> tuple[float, ...]:
    """kp, ki, kd, tf and b of a PID in ideal form, with the usual filter of a tenth of the derivative time."""
    return gain, gain / integral_time, gain * derivative_time, derivative_time / 10, weight
