"""Dead time inside a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evocontrol.errors import InputError, brief, positive
from evocontrol.model.distributions import Distribution, Quantity
from evocontrol.model.schedules import Moment, Schedule
from evocontrol.model.traced import DELAY, PAST, PRESENT


@dataclass(frozen=True)
class Delayed(Schedule):
    """A param that has the value which the input, state or param named `source` had `delay` seconds before.

    Until that time has passed, it has the value from before time 0: an input's or a state's start, or that of a
    schedule before its first change.
    """

    source: str
    delay: Quantity

    def __post_init__(self) -> None:
        if not isinstance(self.source, str):
            raise InputError(
                f"Delayed's first argument must name an input, a state or a param, but is {brief(self.source)}."
            )
        if not isinstance(self.delay, Distribution):
            positive(self.delay, "The delay of Delayed", or_zero=True)

    def quantities(self) -> dict[str, Quantity]:
        return {DELAY: self.delay, PAST: 0.0, PRESENT: 1.0}

    def value(self, now: Moment, drawn: Mapping[str, Any], share: Any) -> Any:
        return drawn[PAST]
