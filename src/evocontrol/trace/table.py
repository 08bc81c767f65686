"""Numbers that a graph reads by position, so that a long table costs no more than a short one."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import msgspec
import numpy as np

MOST_ENTRIES = 2**22  # float32 counts them exactly


class Table(msgspec.Struct, frozen=True, cache_hash=True, dict=True):
    """An operation of one operand: the entry at that position, rounded down and kept in range. NaN reads the first."""

    entries: tuple[float, ...]

    def __post_init__(self) -> None:
        if not (0 < len(self.entries) <= MOST_ENTRIES and np.isfinite(self.array).all()):
            raise ValueError(f"a table must hold from 1 to {MOST_ENTRIES:,} finite numbers")

    @classmethod
    def of(cls, entries: Any) -> Table:
        return cls(tuple(np.asarray(entries, float).tolist()))

    @cached_property
    def array(self) -> np.ndarray:
        return np.array(self.entries, float)

    def __call__(self, position: Any) -> Any:
        """On a number, an array or a signal."""
        if hasattr(position, "tape"):
            return position.tape.read(self, position)
        return self.array[np.fmin(np.fmax(position, 0), len(self.entries) - 1).astype(int)]


def table_name(number: int) -> str:
    """What a graph's operations call its table of this number."""
    return f"table{number}"
