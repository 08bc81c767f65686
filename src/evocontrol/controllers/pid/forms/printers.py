"""The heater loops of Klipper and Marlin. In both, an output of 255 is the heater's full power."""

from __future__ import annotations

import math
from typing import Annotated, Any

import msgspec
import numpy as np

from evocontrol.controllers.diagram.flow import where
from evocontrol.controllers.diagram.pid import Gains
from evocontrol.controllers.pid.forms.convention import (
    Convention,
    Memory,
    Numbers,
    Positive,
    Site,
    filtered_rate,
    typed,
)
from evocontrol.errors import InputError

_FULL_SCALE = 255.0  # the output that stands for the heater's full power
_SAME_PERIOD = 0.03  # the share by which dt may miss the firmware's, as 0.16 s does Marlin's
_LEAST_CHANGE = 0.05  # of the most power; Klipper does not send a smaller change before a refresh is due
_HEAT_TIMEOUT = 3.0  # seconds for which Klipper's microcontroller heats without a refresh
_REFRESH_LEAD = 2  # periods before that timeout, at which Klipper refreshes


class Firmware(Convention, frozen=True, kw_only=True):
    """`full_power` is the input's value for a heater that is always on. By default that is its upper limit."""

    can_reverse = False
    needs_limits = True
    period: Positive
    full_power: Positive | None = None

    @property
    def sample_time(self) -> float:
        return self.period

    def check(self, site: Site) -> None:
        super().check(site)
        low, high = site.input.bounds
        if low or high > self._full_power(site):
            raise InputError(
                f"{self.title} drives a heater from 0 to at most its full power, but {site.input.name!r} is limited to "
                f"({low:g}, {high:g}). State the plant with an input that is 0 when the heater is off."
            )
        if not math.isclose(site.dt, self.period, rel_tol=_SAME_PERIOD):
            raise InputError(
                f"{self.title} runs its PID every {self.period:g} s, but dt is {site.dt:g} s. Set dt={self.period:g}, "
                f"or if your machine differs, give the form as '{self.name},period={site.dt:g}'."
            )

    def _full_power(self, site: Site) -> float:
        return self.full_power or site.input.bounds[1]

    def most_power(self, site: Site) -> float:
        """As a share of full power."""
        return site.input.bounds[1] / self._full_power(site)

    def rate_share(self, dt: float) -> float:
        """Of the newest difference quotient in the filtered derivative."""
        raise NotImplementedError

    def gains(self, numbers: Numbers, site: Site) -> Gains:
        kp, ki, kd = (each * (self._full_power(site) / _FULL_SCALE) for each in numbers)
        return Gains(kp, ki, kd, site.dt * (1 / self.rate_share(site.dt) - 1))

    def first_memory(self, setpoint: Any, reading: Any, held: Any, site: Site) -> dict[str, Any]:
        return {"integral": held, "last": reading, "rate": 0.0}

    def step(self, setpoint: Any, reading: Any, numbers: Numbers, m: Memory, site: Site) -> tuple[Any, dict[str, Any]]:
        (kp, ki, kd, *_), error = self.gains(numbers, site), setpoint - reading
        rate = filtered_rate(reading - m["last"], m["rate"], self.rate_share(site.dt), site.dt)
        integral = site.limited(m["integral"] + ki * site.dt * error)
        return kp * error + integral - kd * rate, {"integral": integral, "last": reading, "rate": rate}

    def numbers(self, gains: Gains, site: Site) -> Numbers:
        return [each * (_FULL_SCALE / self._full_power(site)) for each in gains[:3]]

    def assumptions(self, site: Site) -> list[str]:
        return [f"full power is {site.input.name} = {self._full_power(site):g}, and the reading is in degrees"]


class KlipperPid(Firmware, frozen=True, kw_only=True, tag="klipper"):
    """Its output takes effect one period later, and a small change of it only at the next refresh."""

    title = "Klipper"
    period: Positive = 0.3
    smooth_time: Positive = 1.0

    def rate_share(self, dt: float) -> float:
        return min(dt / self.smooth_time, 1.0)

    def first_memory(self, setpoint: Any, reading: Any, held: Any, site: Site) -> dict[str, Any]:
        timer = {} if site.is_linear else {"until_refresh": 0.0}
        return super().first_memory(setpoint, reading, held, site) | {"sent": held, **timer}

    def step(self, setpoint: Any, reading: Any, numbers: Numbers, m: Memory, site: Site) -> tuple[Any, dict[str, Any]]:
        wanted, after = super().step(setpoint, reading, numbers, m, site)
        if site.is_linear:
            return m["sent"], after | {"sent": wanted}
        power, wait = site.limited(wanted), max(math.ceil(_HEAT_TIMEOUT / site.dt - _REFRESH_LEAD - 1e-6) - 1, 0)
        is_slight = abs(power - m["sent"]) < _LEAST_CHANGE * site.input.bounds[1]
        is_skipped = np.logical_and(is_slight, np.logical_or(m["until_refresh"] > 0, m["sent"] == 0))
        return m["sent"], after | {
            "integral": where(power == wanted, after["integral"], m["integral"]),
            "sent": where(is_skipped, m["sent"], power),
            "until_refresh": where(is_skipped, np.maximum(m["until_refresh"] - 1, 0.0), float(wait)),
        }

    def lines(self, numbers: Numbers, site: Site) -> list[str]:
        return [
            "control: pid",
            *(f"pid_K{term}: {typed(value)}" for term, value in zip("pid", numbers, strict=True)),
            f"smooth_time: {typed(self.smooth_time)}",
            f"max_power: {typed(self.most_power(site))}",
        ]

    def assumptions(self, site: Site) -> list[str]:
        return [*super().assumptions(site), "no block of SAVE_CONFIG, at the end of printer.cfg, sets other gains"]


class MarlinPid(Firmware, frozen=True, kw_only=True, tag="marlin"):
    """Further than `functional_range` from its target, it heats fully or not at all, and forgets its integral."""

    title = "Marlin"
    period: Positive = 0.16384
    k1: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.95
    functional_range: Positive = 10.0
    bed: bool = False

    def rate_share(self, dt: float) -> float:
        return 1 - self.k1

    def step(self, setpoint: Any, reading: Any, numbers: Numbers, m: Memory, site: Site) -> tuple[Any, dict[str, Any]]:
        output, after = super().step(setpoint, reading, numbers, m, site)
        if site.is_linear:
            return output, after
        is_far, bang = abs(setpoint - reading) > self.functional_range, where(setpoint > reading, site.input.high, 0.0)
        forgotten = {name: where(is_far, 0.0, after[name]) for name in ("integral", "rate")}
        return where(is_far, bang, output), after | forgotten

    def lines(self, numbers: Numbers, site: Site) -> list[str]:
        gains = " ".join(f"{term}{typed(value)}" for term, value in zip("PID", numbers, strict=True))
        return [f"{'M304' if self.bed else 'M301'} {gains}", "M500"]

    def assumptions(self, site: Site) -> list[str]:
        most = f"{'MAX_BED_POWER' if self.bed else 'PID_MAX'} {round(self.most_power(site) * _FULL_SCALE)}"
        built = f"Configuration.h has {most}, PID_K1 {self.k1:g} and PID_FUNCTIONAL_RANGE {self.functional_range:g}"
        return [*super().assumptions(site), built]
