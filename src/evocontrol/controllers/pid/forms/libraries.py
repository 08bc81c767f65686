"""The Arduino PID library (1.2.1) and simple-pid (2.0). Neither filters its derivative."""

from __future__ import annotations

import math
from typing import Any, Literal

from evocontrol.controllers.diagram.pid import Gains
from evocontrol.controllers.pid.forms.convention import Convention, Memory, Numbers, Share, Site, differentiated, typed
from evocontrol.errors import InputError

_LONGEST_MILLIS = 32_767  # `SetSampleTime` takes an int, which has 16 bits on an AVR
_NO_LIMIT = "1e30"  # the library always has limits


class Library(Convention, frozen=True, kw_only=True):
    """With `b` at 0, the proportional term is on the measurement."""

    b: Share = 1.0

    def __post_init__(self) -> None:
        if self.b not in (0, 1):
            raise InputError(f"b must be 1, or 0 for a proportional term on the measurement, but is {self.b:g}")

    def gains(self, numbers: Numbers, site: Site) -> Gains:
        return super().gains(numbers, site)._replace(b=self.b)


class ArduinoPid(Library, frozen=True, tag="arduino"):
    title = "The Arduino PID library"

    def check(self, site: Site) -> None:
        millis = site.dt * 1000
        if not (math.isclose(millis, round(millis), rel_tol=1e-6) and millis <= _LONGEST_MILLIS):
            raise InputError(
                f"The Arduino PID library counts its sample time in whole milliseconds, up to {_LONGEST_MILLIS:,}, "
                f"but dt is {site.dt:g} s. Choose such a dt."
            )

    def step(self, setpoint: Any, reading: Any, numbers: Numbers, m: Memory, site: Site) -> tuple[Any, dict[str, Any]]:
        (kp, ki, kd), error, change = numbers, setpoint - reading, reading - m["last"]
        summed = m["integral"] + ki * site.dt * error
        integral = site.limited(summed if self.b else summed - kp * change)
        output = (kp * error + integral if self.b else integral) - kd * (1 / site.dt) * change
        return output, {"integral": integral, "last": reading}

    def lines(self, numbers: Numbers, site: Site) -> list[str]:
        entry, gains = site.input, ", ".join(typed(abs(each)) for each in numbers)
        mode, direction = "P_ON_E" if self.b else "P_ON_M", "REVERSE" if sum(numbers) < 0 else "DIRECT"
        low = f"-{_NO_LIMIT}" if entry.low is None else typed(entry.low)
        high = _NO_LIMIT if entry.high is None else typed(entry.high)
        return [
            f"PID pid(&input, &output, &setpoint, {gains}, {mode}, {direction});",
            "// In setup(), once input holds a reading:",
            f"pid.SetSampleTime({round(site.dt * 1000)});",
            f"pid.SetOutputLimits({low}, {high});",
            f"output = {typed(entry.start)};",
            "pid.SetMode(AUTOMATIC);",
        ]

    def assumptions(self, site: Site) -> list[str]:
        return ["loop() calls pid.Compute() as soon as each sample is due"]


class SimplePid(Library, frozen=True, kw_only=True, tag="simple-pid"):
    title = "simple-pid"
    derivative: Literal["reading", "error"] = "reading"

    def first_memory(self, setpoint: Any, reading: Any, held: Any, site: Site) -> dict[str, Any]:
        first = {} if self.b else {"first": reading}
        return {"integral": held, "last": differentiated(self.derivative, setpoint, reading), **first}

    def step(self, setpoint: Any, reading: Any, numbers: Numbers, m: Memory, site: Site) -> tuple[Any, dict[str, Any]]:
        (kp, ki, kd), last = numbers, differentiated(self.derivative, setpoint, reading)
        integral = site.limited(m["integral"] + ki * site.dt * (setpoint - reading))
        aim = setpoint if self.b else m["first"]  # on the measurement, it sums the changes since the first call
        output = kp * (aim - reading) + integral - kd * (1 / site.dt) * (last - m["last"])
        return output, {"integral": integral, "last": last, "first": aim}

    def lines(self, numbers: Numbers, site: Site) -> list[str]:
        entry = site.input
        limits = ", ".join("None" if end is None else typed(end) for end in (entry.low, entry.high))
        arguments = [
            *map(typed, numbers),
            "setpoint=setpoint",
            "sample_time=None",
            f"output_limits=({limits})",
            *[f"starting_output={typed(entry.start)}"] * bool(entry.start),
            *["proportional_on_measurement=True"] * (not self.b),
            *["differential_on_measurement=False"] * (self.derivative == "error"),
        ]
        return [
            f"pid = PID({', '.join(arguments)})",
            f"output = pid(reading, dt={typed(site.dt)})  # every {site.dt:g} s",
        ]
