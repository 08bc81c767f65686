"""What a run read from its plant and which kinds of law it tried, as its result's details hold and print that."""

from __future__ import annotations

from typing import Any

import msgspec

from evocontrol.errors import InputError
from evocontrol.validation.wording import number, table


class Standing(msgspec.Struct, frozen=True):
    """What became of one kind of law."""

    name: str
    generations: int = 0
    cost: float | None = None  # on the first stage of selection
    feasible: bool = False
    missed: str = ""  # or why it did not apply
    is_winner: bool = False

    @property
    def outcome(self) -> str:
        if not self.generations:
            return f"not tried: {self.missed}"
        return ", ".join(["chosen"] * self.is_winner + ["feasible" if self.feasible else self.missed or "not feasible"])


class Account(msgspec.Struct, frozen=True, omit_defaults=True):
    reading: tuple[str, ...] = ()
    race: tuple[Standing, ...] = ()

    @classmethod
    def of(cls, details: dict[str, Any]) -> Account:
        try:
            return msgspec.convert(details, cls, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"The run's account of what it tried is damaged: {error}.") from None

    @property
    def details(self) -> dict[str, Any]:
        return dict(msgspec.json.decode(msgspec.json.encode(self)))

    @property
    def found(self) -> str:
        return f"Read from the plant: {'; '.join(self.reading)}." if self.reading else ""

    @property
    def rows(self) -> list[list[str]]:
        """Under a row of headings."""
        return [["Tried", "Generations", "Cost", "Outcome"]] + [
            [each.name, f"{each.generations or ''}", "" if each.cost is None else number(each.cost), each.outcome]
            for each in self.race
        ]

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [self.found, table(self.rows) if self.race else ""]))
