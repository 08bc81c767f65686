"""The forms of PLCs and panel controllers: parallel, ideal and series, and proportional band with repeats a minute."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from evocontrol.controllers.diagram.flow import where
from evocontrol.controllers.diagram.pid import Gains
from evocontrol.controllers.pid.forms.convention import (
    Convention,
    Memory,
    Numbers,
    Positive,
    Share,
    Site,
    differentiated,
    filtered_rate,
    typed,
)

_MINUTE = 60.0  # seconds
_LONGEST = 1e9  # seconds; an integral time that stands for no integral
_TINY = 1e-30  # keeps a division by a gain of 0 finite, in float32 too
_ANTI_WINDUP = {
    "conditional": "the integral stops while it would drive the output further past a limit",
    "clamp": "the integral is clamped to the output's limits",
    "none": "there is no anti-windup",
}


class Textbook(Convention, frozen=True, kw_only=True):
    """Backward differences throughout, with the derivative filtered by Td / `n` and the setpoint weighted by `b`."""

    starts_at_rest = True
    n: Positive = 10.0
    b: Share = 1.0
    derivative: Literal["reading", "error"] = "reading"
    anti_windup: Literal["conditional", "clamp", "none"] = "conditional"

    @property
    def is_series(self) -> bool:
        return False

    def own_gains(self, numbers: Numbers, site: Site) -> tuple[Any, Any, Any]:
        """The factors of the error and of its integral, and Td. In series, a lead stands before the first two."""
        raise NotImplementedError

    def gains(self, numbers: Numbers, site: Site) -> Gains:
        kp, ki, td = self.own_gains(numbers, site)
        return Gains(kp + ki * td * self.is_series, ki, kp * td, td / self.n, self.b)

    def times(self, gains: Gains) -> tuple[float, float, float]:
        """K, Ti and Td. A series form has real zeros, so it can only come near gains with Ti < 4 Td."""
        kp = gains.kp or _TINY * np.sign(gains.ki)
        ti, td = min(abs(kp / gains.ki), _LONGEST) if gains.ki else _LONGEST, abs(gains.kd / kp) if gains.kd else 0.0
        share = (1 + np.sqrt(max(1 - 4 * td / ti, 0.0))) / 2 if self.is_series else 1.0
        return kp * share, ti * share, td / share

    def first_memory(self, setpoint: Any, reading: Any, held: Any, site: Site) -> dict[str, Any]:
        weighted = {"last_setpoint": setpoint} if self.b != 1 else {}
        return {"integral": held, "last": differentiated(self.derivative, setpoint, reading), "rate": 0.0, **weighted}

    def step(self, setpoint: Any, reading: Any, numbers: Numbers, m: Memory, site: Site) -> tuple[Any, dict[str, Any]]:
        (kp, ki, td), dt, error = self.own_gains(numbers, site), site.dt, setpoint - reading
        last = differentiated(self.derivative, setpoint, reading)
        rate = filtered_rate(last - m["last"], m["rate"], dt / (td / self.n + dt), dt)
        if self.is_series:  # (Td s + 1) / (Td s / n + 1) is 1 plus this much of the filtered rate
            error = error - td * (1 - 1 / self.n) * rate
        direct = kp * error if self.is_series else kp * (error - td * rate)
        # The weight acts on the setpoint's changes, so that the integral stays the size of the output.
        before = m["integral"] - kp * (1 - self.b) * (setpoint - m["last_setpoint"]) if self.b != 1 else m["integral"]
        increment = ki * dt * error
        integral = site.limited(before + increment) if self.anti_windup == "clamp" else before + increment
        output = direct + integral
        if self.anti_windup == "conditional" and not site.is_linear:
            integral = where((output - site.limited(output)) * increment > 0, before, integral)
        return output, {"integral": integral, "last": last, "rate": rate, "last_setpoint": setpoint}

    def assumptions(self, site: Site) -> list[str]:
        return [
            f"the derivative is of the {self.derivative}, with a filter of Td / {self.n:g}",
            f"the setpoint weight is {self.b:g}",
            _ANTI_WINDUP[self.anti_windup],
        ]


class ParallelPid(Textbook, frozen=True, tag="parallel"):
    title = "A PID in parallel form, kp + ki/s + kd s"

    def own_gains(self, numbers: Numbers, site: Site) -> tuple[Any, Any, Any]:
        kp, ki, kd = numbers
        size = np.maximum(abs(kp), _TINY)
        return where(kp + ki + kd < 0, -size, size), ki, abs(kd) / size

    def lines(self, numbers: Numbers, site: Site) -> list[str]:
        kp, ki, kd = map(abs, numbers)
        return [
            f"Kp = {typed(kp)}",
            f"Ki = {typed(ki)} per second ({typed(ki * _MINUTE)} per minute)",
            f"Kd = {_time(kd)}",
            _direction(sum(numbers)),
        ]


class IdealPid(Textbook, frozen=True, tag="ideal"):
    title = "A PID in ideal form, K (1 + 1/(Ti s) + Td s)"
    terms = ("k", "ti", "td")
    has_signed_terms = False

    def own_gains(self, numbers: Numbers, site: Site) -> tuple[Any, Any, Any]:
        k, ti, td = numbers
        return k, k / np.maximum(ti, _TINY), td

    def numbers(self, gains: Gains, site: Site) -> Numbers:
        return self.times(gains)

    def lines(self, numbers: Numbers, site: Site) -> list[str]:
        k, ti, td = numbers
        return [f"K  = {typed(abs(k))}", f"Ti = {_time(ti)}", f"Td = {_time(td)}", _direction(k)]


class SeriesPid(IdealPid, frozen=True, tag="series"):
    title = "A PID in series form, K (1 + 1/(Ti s)) (1 + Td s)"

    @property
    def is_series(self) -> bool:
        return True


class BandPid(Textbook, frozen=True, kw_only=True, tag="band"):
    """The band is the error that moves the output over its whole range: in per cent of `span`, or else as it is."""

    title = "A PID with a proportional band and repeats a minute"
    terms = ("band", "repeats", "rate")
    has_signed_terms = False
    needs_limits = True
    span: Positive | None = None  # of the reading's transmitter
    series: bool = False

    @property
    def is_series(self) -> bool:
        return self.series

    def _band_times_gain(self, site: Site) -> float:
        low, high = site.input.bounds
        return (high - low) * (100 / self.span if self.span else 1.0)

    def own_gains(self, numbers: Numbers, site: Site) -> tuple[Any, Any, Any]:
        band, repeats, rate = numbers
        k = self._band_times_gain(site) / where(band == 0, _TINY, band)
        return k, k * repeats * (1 / _MINUTE), rate * _MINUTE

    def numbers(self, gains: Gains, site: Site) -> Numbers:
        k, ti, td = self.times(gains)
        return self._band_times_gain(site) / (k or _TINY), _MINUTE / ti, td / _MINUTE

    def lines(self, numbers: Numbers, site: Site) -> list[str]:
        band, repeats, rate = numbers
        unit = f"% of a span of {self.span:g}" if self.span else "in the reading's units"
        return [
            f"Proportional band = {typed(abs(band))} {unit}",
            f"Reset = {typed(repeats)} repeats a minute",
            f"Rate = {typed(rate)} min",
            _direction(band),
        ]

    def assumptions(self, site: Site) -> list[str]:
        output = "0 to 100% of the output is {:g} to {:g}".format(*site.input.bounds)
        return [output, f"the terms are in {'series' if self.series else 'ideal'} form", *super().assumptions(site)]


def _time(seconds: float) -> str:
    return f"{typed(seconds)} s ({typed(seconds / _MINUTE)} min)"


def _direction(gain: float) -> str:
    """Vendors disagree on which of the two is called reverse, so it is spelt out."""
    return f"Action: the output {'falls' if gain >= 0 else 'rises'} when the reading rises"
