"""The numbers that a search tunes."""

from __future__ import annotations

from dataclasses import dataclass

from evocontrol.errors import InputError, interval


@dataclass(frozen=True)
class Gene:
    """One tunable number, in natural units.

    A search starts between `low` and `high`, and stays there only if `bounded`. With `log`, it works on the
    logarithm of the magnitude, so both ends must have the same sign. `start` is the best first guess, if
    there is one. Genes with the same `group` are inherited together.
    """

    name: str
    low: float
    high: float
    log: bool = False
    bounded: bool = True
    start: float | None = None
    group: int | None = None

    def __post_init__(self) -> None:
        low, high = interval((self.low, self.high), f"gene {self.name!r}")
        if self.log and low <= 0 <= high:
            raise InputError(
                f"Gene {self.name!r} has a log scale, but its range ({low:g}, {high:g}) holds 0."
            )
