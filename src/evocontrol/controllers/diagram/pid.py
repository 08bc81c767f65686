"""The PID law. It stands here once, for diagrams and for the `PI` and `PID` families."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from evocontrol.controllers.diagram.block import DiagramBlock, Values, corner, listed
from evocontrol.controllers.diagram.filters import derivative_filter
from evocontrol.errors import InputError, unknown_name

TERMS = ("p", "i", "pi", "pd", "pid")
ANTI_WINDUP = ("conditioning", "clamping")
_TINY = 1e-30  # keeps a division by gains of 0 finite, in float32 too


class Gains(NamedTuple):
    """One loop in parallel form."""

    kp: Any
    ki: Any = 0.0
    kd: Any = 0.0
    tf: Any = 0.0
    b: Any = 1.0


def usual_filter_time(kp: float, kd: float) -> float:
    """Td / 10: the derivative's filter where gains are given without one."""
    return abs(kd / kp) / 10 if kp else 0.0


def tracking(loops: Collection[Gains], period: float) -> Any:
    """The share of what could not be delivered that comes off the integral at each step.

    This is Hanus's conditioning: the integral takes in the setpoint that the actuator could have followed. The loop
    then leaves a limit as it would have left that setpoint, without the slow tail that a frozen integral gives.
    """
    integrating = sum(abs(gains.ki) * period for gains in loops)
    return integrating / (integrating + sum(abs(gains.b * gains.kp) for gains in loops) + _TINY)


def ideal_form(gains: Gains) -> str:
    """K, Ti, Td and N, as far as the loop has them."""
    kp, ki, kd, tf, _ = map(float, gains)
    ideal = {"K": kp, **({"Ti": kp / ki} if ki else {}), **({"Td": kd / kp} if kd else {})}
    return listed(**ideal, **({"N": abs(kd / kp) / tf} if kd and tf else {}))


class Pid(DiagramBlock, frozen=True, kw_only=True, tag="pid"):
    """kp (b r − y) + ki/s (r − y) − kd s / (tf s + 1) y, of a setpoint r and a reading y.

    The setpoint weight acts through the integral, on the setpoint's changes. That is the textbook's law, but the
    integral stays the size of the output, so that float32 keeps its small increments at any operating point.

    With several `loops`, each has its own two signals and its own gains. They add up, and share the integral.
    """

    terms: str = "pid"
    n: float | None = None  # ties the filter to the derivative time: tf = Td / n
    loops: tuple[str, ...] = ()
    weighted: tuple[bool, ...] = (False,)  # for each loop, whether it has a setpoint weight
    anti_windup: str = ANTI_WINDUP[0]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.terms not in TERMS:
            raise InputError(f"The terms of {self.name!r} must be one of {', '.join(TERMS)}, but are {self.terms!r}.")
        if self.anti_windup not in ANTI_WINDUP:
            raise unknown_name(f"anti_windup of {self.name!r}:", self.anti_windup, ANTI_WINDUP)
        if any(self.weighted) and "pi" not in self.terms:
            raise InputError(f"A setpoint weight b needs the terms p and i, but {self.name!r} has {self.terms!r}.")
        if len(self.weighted) != len(self._prefixes) or not (self.n is None or 0 < self.n < math.inf):
            raise InputError(f"The settings of {self.name!r} do not agree.")

    @property
    def _prefixes(self) -> list[str]:
        return [f"{loop}." for loop in self.loops] or [""]

    @property
    def ports(self) -> int:
        return 2 * len(self._prefixes)

    @property
    def integrates(self) -> bool:
        return "i" in self.terms

    def parameter_names(self) -> tuple[str, ...]:
        own = [f"k{term}" for term in self.terms] + ["tf"] * ("d" in self.terms and not self.n)
        loops = zip(self._prefixes, self.weighted, strict=True)
        return tuple(prefix + name for prefix, weighted in loops for name in own + ["b"] * weighted)

    def memory_names(self, period: float) -> tuple[str, ...]:
        return (
            *["integral"] * self.integrates,
            *(f"{prefix}last_setpoint" for prefix, has in zip(self._prefixes, self.weighted, strict=True) if has),
            *(prefix + name for prefix in self._prefixes for name in ("last", "derivative") if "d" in self.terms),
        )

    def domain(self, parameter: str, period: float) -> tuple[float, float]:
        return 0.0 if parameter.endswith("tf") else -math.inf, math.inf

    def gains(self, p: Values) -> list[Gains]:
        """For each loop."""
        found = [
            Gains(*(p.get(prefix + name, absent) for name, absent in Gains(0.0)._asdict().items()))
            for prefix in self._prefixes
        ]
        if self.n and "d" in self.terms:
            return [each._replace(tf=abs(each.kd) / (self.n * np.maximum(abs(each.kp), _TINY))) for each in found]
        return found

    def _each_loop(self, x: Sequence[Any], p: Values) -> Iterator[tuple[str, bool, Gains, Any, Any]]:
        return zip(self._prefixes, self.weighted, self.gains(p), x[::2], x[1::2], strict=True)

    def step(self, x: Sequence[Any], p: Values, m: Values, period: float) -> tuple[Any, dict[str, Any]]:
        direct, integral, after = 0.0, m.get("integral", 0.0), {}
        for loop, weighted, (kp, ki, kd, tf, b), setpoint, reading in self._each_loop(x, p):
            direct, integral = direct + kp * (setpoint - reading), integral + ki * period * (setpoint - reading)
            if weighted:
                integral = integral - kp * (1 - b) * (setpoint - m[f"{loop}last_setpoint"])
                after[f"{loop}last_setpoint"] = setpoint
            if "d" in self.terms:
                pole, slope = derivative_filter(kd, tf, period)
                derivative = pole * m[f"{loop}derivative"] - slope * (reading - m[f"{loop}last"])
                after[f"{loop}last"], after[f"{loop}derivative"] = reading, derivative
                direct = direct + derivative
        return direct + integral, after | {"integral": integral}

    def unwinding(self, x: Sequence[Any], p: Values, period: float, move: Any) -> Any:
        """What is added to the integral, if the output would have had to make this `move` to be delivered.

        Clamping takes back only what the error has just added, so the integral stays where the limit met it.
        """
        if self.anti_windup == "conditioning":
            return tracking(self.gains(p), period) * move
        added = sum(
            gains.ki * period * (setpoint - reading) for _, _, gains, setpoint, reading in self._each_loop(x, p)
        )
        return np.clip(move, np.minimum(-added, 0.0), np.maximum(-added, 0.0))

    def named_parts(self, x: Sequence[Any], p: Values, period: float) -> dict[str, Any]:
        parts = {"tracking": tracking(self.gains(p), period)}
        for loop, _, gains, setpoint, reading in self._each_loop(x, p):
            pole, slope = derivative_filter(gains.kd, gains.tf, period)
            parts |= {f"{loop}error": setpoint - reading, f"{loop}pole": pole, f"{loop}slope": slope}
        return parts

    def at_rest(self, x: Sequence[Any], p: Values) -> Any:
        """Without the integral."""
        return sum(gains.kp * (setpoint - reading) for _, _, gains, setpoint, reading in self._each_loop(x, p))

    def memory_at_start(self, x: Sequence[Any], p: Values, period: float, output: Any, handover: Any) -> dict[str, Any]:
        """A cold start is a setpoint step from rest at this `output`. After a hand-over, its first step gives it."""
        memory = {"integral": output}
        for loop, _, gains, setpoint, reading in self._each_loop(x, p):
            first_move = (gains.kp + gains.ki * period) * (setpoint - reading)
            memory["integral"] = memory["integral"] - np.where(handover, first_move, 0.0)
            memory[f"{loop}last_setpoint"] = np.where(handover, setpoint, reading)
            memory[f"{loop}last"], memory[f"{loop}derivative"] = reading, 0.0
        return memory

    def partials(self, p: Values, period: float) -> Sequence[Any]:
        """Within one step, as Hanus's conditioning asks."""
        return [
            slope
            for kp, ki, _, _, b in self.gains(p)
            for slope in (b * kp + ki * period, -(kp + ki * period))
        ]  # fmt: skip

    def title(self) -> str:
        return self.terms.upper()

    def summary(self, p: Mapping[str, float], period: float) -> str:
        return "; ".join(map(_in_both_forms, self.gains(p)))


def _in_both_forms(gains: Gains) -> str:
    kp, ki, kd, tf, b = map(float, gains)
    parallel = listed(**{name: value for name, value in (("kp", kp), ("ki", ki), ("kd", kd)) if value} or {"kp": 0.0})
    text = parallel if not kp else f"{ideal_form(gains)} ({parallel})" if ki or kd else ideal_form(gains)
    return ", ".join([text, *[listed(tf=tf) + corner(tf)] * bool(kd), *[listed(b=b)] * (b != 1)])
