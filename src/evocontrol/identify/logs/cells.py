"""A column of a log, and its cells as numbers."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evocontrol.errors import InputError

MOST_UNREADABLE = 0.05  # the share of a column's cells that may be no number
MISSING = re.compile(r"|[-?]+|[-+]?(nan|nat|inf\w*)|<?n/?a>?|null|none|ovf|#.*", re.IGNORECASE)
DATE = re.compile(
    r"(?:[a-z]{3,9},? )?(?:\d{1,4}([-/.]) ?\d\d?\1 ?\d{1,4}|\d{4}年\d\d?月\d\d?日"
    r"|(?:\d\d?\.?[-/ ]?[^\W\d]{3,9}\.?|[a-z]{3,9} \d\d?,?)[-/ ]\d{2,4})",
    re.IGNORECASE,
)
SWITCH = {"on": "1", "true": "1", "high": "1", "off": "0", "false": "0", "low": "0"}

# A number, perhaps between a label and a unit: "temp: 21.5 °C".
_CELL = re.compile(
    r"(?:([^\W\d][\w ]{0,30}?) ?[:=] ?)?([-+]?[.,]?\d[\d.,' ]{0,60}?(?:[eE][-+]?\d+)?)"
    r" ?([^\d\s.,:'+-][^\d:]{0,12})?"
)
_THOUSANDS = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+") for mark in ".,"}
_SPACED = re.compile(r"(?<![\d.,])\d{1,3}([ ']\d{3})+(?!\d)")
_TYPOGRAPHIC = str.maketrans("−’", "-'", "\ufeff\u200b\u200e\u200f")  # the last four are invisible


def plain(text: str) -> str:
    """Without padding, full-width forms or typographic signs."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHIC).strip()


def is_number(cell: str) -> bool:
    return bool(_CELL.fullmatch(cell)) or cell.lower() in SWITCH


def sample(cells: Any, size: int = 200) -> Any:
    return cells[:: max(1, len(cells) // size)]


def usual_step(times: np.ndarray) -> float:
    steps = np.abs(np.diff(times))
    return float(np.median(steps[steps > 0])) if steps.any() else 0.0


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The decimal mark that most of these cells prove. 1,234 proves none."""
    votes: Counter[str] = Counter()
    for cell in cells:
        match = _CELL.fullmatch(plain(cell))
        marks = re.findall("[.,]", match[2]) if match else []
        if match and marks and marks.count(marks[-1]) == 1 and not _THOUSANDS[marks[-1]].fullmatch(match[2]):
            votes[marks[-1]] += 1
    return votes.most_common(1)[0][0] if votes else None


@dataclass(eq=False)
class Column:
    """`cells` is a list of text, or an array of numbers or of NumPy times."""

    number: int  # from 1
    name: str
    cells: Any
    lines: Any  # where each cell is in the file
    unit: str = ""
    decimal: str | None = None  # what the rest of the file suggests
    remarks: str = ""  # the file's text that belongs to no column of numbers

    def __post_init__(self) -> None:
        label, unit = self._affixes
        self.name = " ".join(self.name.split()) or label
        bracket = re.search(r"[(\[]([^()\[\]]*)[)\]]\W*$", self.name)
        self.unit = unit or self.unit or (bracket[1].strip() if bracket else "")

    def __str__(self) -> str:
        return f"column {self.number} ({self.name[:60]!r})" if self.name else f"column {self.number}"

    @cached_property
    def words(self) -> list[str]:
        """The name in lower case, split at signs, digits and inner capitals."""
        return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", self.name).lower())

    @property
    def is_text(self) -> bool:
        return isinstance(self.cells, list)

    @cached_property
    def filled(self) -> list[str]:
        """A sample of the text cells that hold something."""
        cells = sample([cell for cell in self.cells if cell]) if self.is_text else []
        return [cell for cell in map(plain, cells) if not MISSING.fullmatch(cell)]

    @cached_property
    def is_numeric(self) -> bool:
        if not self.is_text:
            return self.cells.dtype.kind == "f" and bool(np.isfinite(self.cells).any())
        numbers = [cell for cell in self.filled if is_number(cell) and not DATE.fullmatch(cell)]
        return 2 * len(numbers) > len(self.filled)

    @cached_property
    def _affixes(self) -> tuple[str, str]:
        """The label and the unit that most cells carry."""
        found = Counter((m[1] or "", m[3] or "") for m in map(_CELL.fullmatch, self.filled) if m)
        return found.most_common(1)[0][0] if found and self.is_numeric else ("", "")

    @cached_property
    def values(self) -> np.ndarray:
        """The cells as numbers, with NaN where there is none."""
        if not self.is_text and self.cells.dtype.kind != "f":
            raise InputError(f"The log's {self} holds times, not numbers. Choose another column.")
        values = self._parse() if self.is_text else self.cells
        return np.where(np.isfinite(values), values, np.nan)

    def _parse(self) -> np.ndarray:
        decimal = decimal_mark(self.filled) or self._unproven_mark()
        cells = self.cells
        if decimal == ",":
            swap = str.maketrans(".,", ",.")
            cells = [cell.translate(swap) for cell in cells]
        try:
            return np.array(cells, dtype=float)
        except ValueError:
            values = [self._number(cell) for cell in cells]
        self.check_readable([i for i, value in enumerate(values) if value is None], "a number")
        return np.array(values, dtype=float)

    def _number(self, cell: str) -> float | None:
        try:
            return float(cell)
        except ValueError:
            cell = plain(cell)
        if MISSING.fullmatch(cell):
            return np.nan
        match = _CELL.fullmatch(SWITCH.get(cell.lower(), cell))
        if not match or (match[1] or "", match[3] or "") != self._affixes:
            return None
        digits = _SPACED.sub(lambda group: re.sub("[ ']", "", group[0]), match[2])
        if _THOUSANDS[","].fullmatch(digits.partition(".")[0]):
            digits = digits.replace(",", "")
        try:
            return float(digits)
        except ValueError:
            return None

    def _unproven_mark(self) -> str:
        """The decimal mark of a column with nothing but the likes of 200 and 1,600."""
        numbers = [match[2] for match in map(_CELL.fullmatch, self.filled) if match]
        marked = [number for number in numbers if "." in number or "," in number]
        if self.decimal or not marked:
            return self.decimal or "."
        mark = "." if "." in marked[0] else ","
        if any(number.count(mark) > 1 for number in marked):
            return "," if mark == "." else "."
        # Nothing that writes decimals gives both 200 and 1.600.
        grouped = len(marked) < len(numbers) and any(number.endswith("0") for number in marked)
        if mark == "." and not grouped:
            return "."
        raise InputError(
            f"In the log's {self}, the {mark!r} of {marked[0]!r} may mark decimals or thousands. "
            "Say which with --decimal point or --decimal comma."
        )

    def check_readable(self, unreadable: Sequence[int], expected: str) -> None:
        """A few stray cells are skipped. More mean that the column is misunderstood."""
        if len(unreadable) > max(2, MOST_UNREADABLE * len(self.cells)):
            first = unreadable[0]
            raise InputError(
                f"Row {self.lines[first]} of the log has {self.cells[first][:40]!r} in {self}, where {expected} "
                f"belongs, and {len(unreadable) - 1:,} more rows are like it. Correct them, or choose another column."
            )
