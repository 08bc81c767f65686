"""Linear blocks with memory."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evocontrol.controllers.diagram.block import DiagramBlock, Values, corner, listed
from evocontrol.errors import InputError

SHORTEST_FILTER = 0.2  # periods; Tustin's rule makes a quicker one ring
HIGHEST_NOTCH = 0.49  # of the block's sampling frequency
MAX_DELAY = 200  # periods; each is a value of memory


def tustin_lag(time_constant: Any, period: float) -> Any:
    """What Tustin's rule divides by, for 1 / (time_constant s + 1)."""
    return np.maximum(time_constant, SHORTEST_FILTER * period) + period / 2


def derivative_filter(kd: Any, tf: Any, period: float) -> tuple[Any, Any]:
    """The pole and gain of kd s / (tf s + 1) by Tustin's rule, which adds no lag as a backward difference does."""
    lag = tustin_lag(tf, period)
    return 1 - period / lag, kd / lag


class Derivative(DiagramBlock, frozen=True, tag="derivative"):
    """s / (tf s + 1)."""

    parameters = ("tf",)

    def memory_names(self, period: float) -> tuple[str, ...]:
        return "last", "output"

    def domain(self, parameter: str, period: float) -> tuple[float, float]:
        return 0.0, math.inf

    def step(self, x: Sequence[Any], p: Values, m: Values, period: float) -> tuple[Any, dict[str, Any]]:
        pole, slope = derivative_filter(1.0, p["tf"], period)
        output = pole * m["output"] + slope * (x[0] - m["last"])
        return output, {"last": x[0], "output": output}

    def named_parts(self, x: Sequence[Any], p: Values, period: float) -> dict[str, Any]:
        return {"pole": derivative_filter(1.0, p["tf"], period)[0]}

    def at_rest(self, x: Sequence[Any], p: Values) -> Any:
        return 0.0

    def memory_at_rest(self, x: Sequence[Any], p: Values, period: float) -> dict[str, Any]:
        return {"last": x[0], "output": 0.0}

    def partials(self, p: Values, period: float) -> Sequence[Any]:
        return [None]

    def summary(self, p: Mapping[str, float], period: float) -> str:
        return listed(tf=p["tf"]) + corner(p["tf"])


class Lowpass(DiagramBlock, frozen=True, tag="lowpass"):
    """1 / (tau s + 1), with its pole mapped exactly. Of a signal from the step before, it is that lag's exact model."""

    parameters = ("tau",)

    def memory_names(self, period: float) -> tuple[str, ...]:
        return ("output",)

    def domain(self, parameter: str, period: float) -> tuple[float, float]:
        return 0.0, math.inf

    def step(self, x: Sequence[Any], p: Values, m: Values, period: float) -> tuple[Any, dict[str, Any]]:
        output = m["output"] + self.share(p, period) * (x[0] - m["output"])
        return output, {"output": output}

    def share(self, p: Values, period: float) -> Any:
        """Of the way to its signal, that it goes in one step."""
        return -np.expm1(-period / np.maximum(p["tau"], period / 50))

    def named_parts(self, x: Sequence[Any], p: Values, period: float) -> dict[str, Any]:
        return {"share": self.share(p, period)}

    def memory_at_rest(self, x: Sequence[Any], p: Values, period: float) -> dict[str, Any]:
        return {"output": x[0]}

    def summary(self, p: Mapping[str, float], period: float) -> str:
        return listed(tau=p["tau"]) + corner(p["tau"])


class LeadLag(DiagramBlock, frozen=True, tag="lead_lag"):
    """k (lead s + 1) / (lag s + 1), by Tustin's rule."""

    parameters = ("k", "lead", "lag")

    def memory_names(self, period: float) -> tuple[str, ...]:
        return "last", "output"

    def domain(self, parameter: str, period: float) -> tuple[float, float]:
        return 0.0 if parameter == "lag" else -math.inf, math.inf

    def step(self, x: Sequence[Any], p: Values, m: Values, period: float) -> tuple[Any, dict[str, Any]]:
        # As a change of the output, so that float32 keeps the steady gain of a long lag.
        per_lag, k = 1 / tustin_lag(p["lag"], period), p["k"]
        kick, pull = k * (p["lead"] + period / 2) * per_lag, period * per_lag
        output = m["output"] + (kick * (x[0] - m["last"]) + pull * (k * m["last"] - m["output"]))
        return output, {"last": x[0], "output": output}

    def at_rest(self, x: Sequence[Any], p: Values) -> Any:
        return p["k"] * x[0]

    def memory_at_rest(self, x: Sequence[Any], p: Values, period: float) -> dict[str, Any]:
        return {"last": x[0], "output": self.at_rest(x, p)}

    def partials(self, p: Values, period: float) -> Sequence[Any]:
        return [p["k"]]

    def summary(self, p: Mapping[str, float], period: float) -> str:
        return ", ".join(
            [listed(k=p["k"]), *(f"{part} = {p[part]:.6g} s{corner(p[part])}" for part in ("lead", "lag"))]
        )


class Notch(DiagramBlock, frozen=True, tag="notch"):
    """(s² + 2 depth ζ ω s + ω²) / (s² + 2 ζ ω s + ω²), by Tustin's rule with ω kept in its place.

    It is a state-variable filter, which stays accurate in float32 far below the sampling frequency, and stays smooth
    when a schedule moves it.
    """

    parameters = ("hz", "damping", "depth")

    def memory_names(self, period: float) -> tuple[str, ...]:
        return "band", "low"

    def domain(self, parameter: str, period: float) -> tuple[float, float]:
        return 0.0, HIGHEST_NOTCH / period if parameter == "hz" else math.inf

    def step(self, x: Sequence[Any], p: Values, m: Values, period: float) -> tuple[Any, dict[str, Any]]:
        turn, width = self._warped(p, period), 2 * p["damping"]
        band = (m["band"] + turn * (x[0] - m["low"])) * (1 / (1 + turn * (turn + width)))
        after = {"band": 2 * band - m["band"], "low": m["low"] + 2 * turn * band}
        return x[0] - (1 - p["depth"]) * width * band, after

    def _warped(self, p: Values, period: float) -> Any:
        return np.tan(math.pi * period * p["hz"])

    def named_parts(self, x: Sequence[Any], p: Values, period: float) -> dict[str, Any]:
        return {"warped": self._warped(p, period)}

    def memory_at_rest(self, x: Sequence[Any], p: Values, period: float) -> dict[str, Any]:
        return {"band": 0.0, "low": x[0]}

    def summary(self, p: Mapping[str, float], period: float) -> str:
        decibels = f" ({20 * math.log10(p['depth']):.3g} dB)" if p["depth"] > 0 else ""
        return f"{p['hz']:.6g} Hz, {listed(damping=p['damping'], depth=p['depth'])}{decibels}"


class Delay(DiagramBlock, frozen=True, kw_only=True, tag="delay"):
    """Dead time. Between two samples it interpolates."""

    longest: float  # seconds, which sets the length of its memory

    parameters = ("seconds",)

    def memory_names(self, period: float) -> tuple[str, ...]:
        if not 0 <= self.longest <= MAX_DELAY * period * (1 + 1e-9):
            raise InputError(
                f"Block {self.name!r} may delay by at most {MAX_DELAY} of its own steps, which is "
                f"{MAX_DELAY * period:g} s, but is asked for {self.longest:g} s. Run it more slowly, with every=."
            )
        return tuple(f"past{age}" for age in range(1, math.ceil(round(self.longest / period, 9)) + 1))

    def domain(self, parameter: str, period: float) -> tuple[float, float]:
        return 0.0, self.longest

    def step(self, x: Sequence[Any], p: Values, m: Values, period: float) -> tuple[Any, dict[str, Any]]:
        names, age = self.memory_names(period), p["seconds"] / period
        age = round(age, 9) if isinstance(age, float) else age  # so that a whole number of steps reads one sample
        samples = [x[0], *(m[name] for name in names)]
        output = sum(np.maximum(1 - abs(age - own), 0.0) * sample for own, sample in enumerate(samples))
        return output, dict(zip(names, samples, strict=False))

    def memory_at_rest(self, x: Sequence[Any], p: Values, period: float) -> dict[str, Any]:
        return dict.fromkeys(self.memory_names(period), x[0])

    def summary(self, p: Mapping[str, float], period: float) -> str:
        return f"{p['seconds']:.6g} s"
