"""Dry friction, which the integrator handles apart from the plant's smooth equations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evocontrol.errors import InputError, finite, positive
from evocontrol.model.distributions import Distribution, Quantity
from evocontrol.model.schedules import Moment, Schedule


@dataclass(frozen=True)
class Friction(Schedule):
    """A param that stands for `size * sign(speed)` while the state `speed` moves, and holds it at rest when it can.

    The plant's function subtracts it where that term would stand. At rest it resists up to `breakaway` times `size`.
    """

    speed: str
    size: Quantity
    breakaway: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.speed, str):
            raise InputError(f"Friction's first argument must name the state that it slows, but is {self.speed!r}.")
        if not isinstance(self.size, Distribution):
            positive(self.size, "The size of Friction", or_zero=True)
        if finite(self.breakaway, "The breakaway of Friction") < 1:
            raise InputError(
                f"The breakaway of Friction is static over sliding friction, so 1 or more, but is {self.breakaway!r}."
            )

    def quantities(self) -> dict[str, Quantity]:
        return {"": self.size}

    def value(self, now: Moment, drawn: Mapping[str, Any], share: Any) -> Any:
        return drawn[""]
