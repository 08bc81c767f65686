"""The standard plant near one operating point: a linear model in the log's own units."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from evocontrol.identify.tuning import standard

LAGS = ("lag", "inner_lag", "second_lag", "second_inner_lag")
_ORDERS = ("first", "second", "third", "fourth")


@dataclass(frozen=True)
class SidePath:
    """From a further input: a dead time and a lag, after which it acts as a `load` on the main input and `direct`ly."""

    name: str
    dead_time: float
    lag: float
    load: float
    direct: float


@dataclass(frozen=True)
class ProcessModel:
    """At its plainest, gain · exp(−dead_time · s) / (lag · inner_lag · s² + lag · s + 1).

    `lag` is the sum of the time constants, and `inner_lag` is near the shorter one if they differ much. An `unstable`
    model has −1 for the last term. With no `lag` the model integrates: gain · exp(−dead_time · s) / (s · (inner_lag · s
    + 1)), or gain · exp(−dead_time · s) / s² if it does so `twice`. The second lags make a further section of the first
    form, and the three after them the numerator; `poles` and `zeros` give the whole.
    """

    gain: float
    dead_time: float
    lag: float | None
    inner_lag: float = 0.0
    second_lag: float = 0.0
    second_inner_lag: float = 0.0
    lead: float = 0.0
    bypass: float = 0.0
    second_lead: float = 0.0
    twice: bool = False
    unstable: bool = False
    sides: tuple[SidePath, ...] = ()

    @property
    def integrating(self) -> bool:
        return self.lag is None

    @property
    def has_zeros(self) -> bool:
        return bool(self.lead or self.bypass or self.second_lead)

    @property
    def states(self) -> list[str]:
        used = [True, self.inner_lag or self.twice, self.second_lag, self.second_inner_lag]
        return [name for name, is_used in zip(standard.STATES, used, strict=True) if is_used]

    def motion(self, x: Sequence[Any], drive: Any, load: Any, values: Any = None) -> tuple[list[Any], Any]:
        """The derivatives of `states`, and the output. `values` may hold other numbers, or signals, for its fields."""
        values = {**vars(self), **(values or {})}
        leak = 0.0 if self.integrating else -1.0 if self.unstable else 1.0
        p = SimpleNamespace(
            leak=leak, inner_leak=1.0 - self.twice, **{name: values[name] for name in standard.NUMERATOR}
        )
        usual = (1.0, float(self.twice), 0.0, 0.0)  # an integrator's rate is in its gain
        rates = [1 / values[name] if getattr(self, name) else rate for name, rate in zip(LAGS, usual, strict=True)]
        known = dict(zip(self.states, x, strict=True))
        every = [known.get(name, 0.0) for name in standard.STATES]
        has = [name in known for name in standard.STATES]
        derivatives = standard.sections(drive, load, every, p, rates, has[1:])
        output = values["gain"] * (every[0] + standard.transient(every, p))
        return [rate for rate, is_used in zip(derivatives, has, strict=True) if is_used], output

    @cached_property
    def matrices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A, B and C."""
        *x, drive = np.eye(len(self.states) + 1)
        derivatives, output = self.motion(x, drive, 0.0)
        return np.array(derivatives)[:, :-1], np.array(derivatives)[:, -1], output[:-1]

    def response(self, frequencies: np.ndarray) -> np.ndarray:
        """At these rad/s, without the dead time."""
        a, b, c = self.matrices
        return np.asarray(np.linalg.solve(1j * frequencies[:, None, None] * np.eye(len(a)) - a, b[:, None])[..., 0] @ c)

    @cached_property
    def poles(self) -> np.ndarray:
        """Slowest first, and without those of an integrator."""
        found = sorted(np.linalg.eigvals(self.matrices[0]), key=abs)
        return np.array(found[self.integrating + self.twice :], complex)

    @cached_property
    def zeros(self) -> np.ndarray:
        """By Faddeev and LeVerrier's recursion for the numerator, which keeps the coefficients that are 0 exact."""
        (a, b, c), coefficients, vector = self.matrices, [], np.zeros(len(self.states))
        for coefficient in np.poly(a)[:-1].real:
            vector = a @ vector + coefficient * b
            coefficients.append(c @ vector)
        return np.array(sorted(np.roots(coefficients), key=abs), complex)

    @property
    def time_constants(self) -> tuple[float, ...]:
        """Longest first. A pair of poles that ring has the inverse of its natural frequency, twice."""
        return tuple((1 / np.abs(self.poles)).tolist())

    @property
    def damping(self) -> float | None:
        """The damping ratio of a second-order section; of two, the lower."""
        pairs = [(self.second_lag, self.second_inner_lag), *[(self.lag, self.inner_lag)] * (not self.unstable)]
        return min((0.5 * math.sqrt(lag / inner) for lag, inner in pairs if lag and inner), default=None)

    @property
    def underdamped(self) -> bool:
        return self.damping is not None and self.damping < 1

    @property
    def kind(self) -> str:
        count = len(self.poles)
        if self.integrating:
            lags = f" with {'a lag' if count == 1 else 'a resonance' if self.underdamped else 'lags'}" * bool(count)
            name = "integrating twice" + lags if self.twice else "integrating" + lags
        else:
            name = f"{'unstable ' if self.unstable else 'underdamped ' * self.underdamped}{_ORDERS[count - 1]} order"
        is_inverse = np.prod(-self.zeros).real < 0
        return (
            name
            + (", with an inverse response" if is_inverse else f", with {'zeros' if self.zeros[1:].size else 'a zero'}")
            * self.has_zeros
        )

    def __str__(self) -> str:
        factors = ["s^2" if self.twice else "s"] * self.integrating + _factors(self.poles, "- 1")
        below = factors[0] if len(factors) == 1 else f"({' '.join(factors)})"
        above = [
            f"{self.gain:.4g}",
            *_factors(self.zeros, "+ 1"),
            *[f"exp(-{self.dead_time:.4g} s)"] * bool(self.dead_time),
        ]
        return f"{' '.join(above)} / {below}"


def _factors(roots: np.ndarray, right_half: str) -> list[str]:
    """A pole in the right half-plane is written (T s − 1), and such a zero (−T s + 1)."""
    factors = []
    for root in roots[roots.imag >= 0]:
        if root.imag > 0:
            middle = -2 * root.real / abs(root) ** 2
            factors.append(f"({1 / abs(root) ** 2:.4g} s^2 {'-' if middle < 0 else '+'} {abs(middle):.4g} s + 1)")
        elif root.real > 0 and right_half == "- 1":
            factors.append(f"({1 / root.real:.4g} s - 1)")
        else:
            factors.append(f"({-1 / (root.real or 1e-300):.4g} s + 1)")
    return factors
