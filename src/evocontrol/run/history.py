"""What a run records of each generation."""

from __future__ import annotations

from typing import Any

import msgspec

from evocontrol.files import encode
from evocontrol.tables import Tabular


class Generation(msgspec.Struct, frozen=True):
    """One line of a run's history."""

    generation: int
    evaluations: int
    best: float  # the cost of this generation's leader, on its training scenarios
    median: float
    champion: float  # the cost of the best so far, on the selection scenarios
    feasible: bool  # whether that one met everything there
    search: dict[str, Any]
    missed: str = ""  # what that one was furthest from

    def __str__(self) -> str:
        verdict = "feasible" if self.feasible else "not yet feasible" + (self.missed and f": {self.missed}")
        return f"generation {self.generation:,}: {self.evaluations:,} evaluations, cost {self.champion:.6g}, {verdict}"


class History(list[Generation], Tabular):
    """One record for each generation."""

    def columns(self) -> dict[str, list[Any]]:
        """The records' numbers, then the search's statistics. Of a collection, such as the species, its size."""
        numbers = [key for key in Generation.__struct_fields__ if key not in ("search", "missed")]
        found = {key: [getattr(record, key) for record in self] for key in numbers}
        for key in dict.fromkeys(key for record in self for key in record.search):
            values = (record.search.get(key) for record in self)
            found[f"search.{key}"] = [len(value) if isinstance(value, dict | list) else value for value in values]
        return found

    def encoded(self) -> bytes:
        """The content of its file."""
        return b"".join(encode(record) + b"\n" for record in self)

    def __repr__(self) -> str:
        return f"<History of {len(self):,} generations>"
