"""What a study found, and the folder that it is written to."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.errors import InputError
from evocontrol.files import as_path, write_bytes, write_document
from evocontrol.run import folder as files
from evocontrol.staging import discard, staging
from evocontrol.studies.statistics import IntervalEstimate
from evocontrol.view.page import Page

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FORMAT_VERSION = 1
MOST_RUNS = 1_000  # for each condition
_PLACES = (*files.RUN_FILES, "tables", "figures", "controllers")
_READING = (
    "Brackets hold 95% intervals. A claim that one thing beats another holds only if the runs show it at p < 0.05, "
    "by Mann and Whitney's test or, for counts, Fisher's."
)


@contextmanager
def claimed(folder: Path, overwrite: bool) -> Iterator[None]:
    """Hold a folder in which a study would replace nothing, unless that is asked for."""
    with files.locked(folder):
        if not overwrite and (taken := [name for name in _PLACES if (folder / name).exists()]):
            raise InputError(
                f"{folder} already holds {taken[0]}. Choose another folder, "
                "or replace it with --overwrite (in Python, overwrite=True)."
            )
        yield


class Claim(msgspec.Struct, frozen=True):
    claim: str
    held: bool
    evidence: str

    def __str__(self) -> str:
        return f"{'Held' if self.held else 'Did not hold'}: {self.claim}"


class StudyTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def records(self) -> list[dict[str, Any]]:
        """Each row as plain values by name, with an estimate's ends in columns of their own."""
        records: list[dict[str, Any]] = []
        for row in self.rows:
            records.append({})
            for name, cell in zip(self.header, row, strict=True):
                if isinstance(cell, IntervalEstimate):
                    records[-1] |= {name: cell.value, f"{name}, low": cell.low, f"{name}, high": cell.high}
                else:
                    records[-1][name] = cell.item() if isinstance(cell, np.generic) else cell
        return records

    def shown(self) -> list[list[Any]]:
        return [[str(cell) if isinstance(cell, IntervalEstimate) else cell for cell in row] for row in self.rows]

    def csv(self) -> bytes:
        records, text = self.records(), io.StringIO()
        writer = csv.DictWriter(text, list(dict.fromkeys(name for record in records for name in record)))
        writer.writeheader()
        writer.writerows(records)
        return text.getvalue().encode()


class StudySummary(msgspec.Struct):
    """The content of a study's summary.json."""

    study: str
    runs: int
    seed: int
    claims: list[Claim]
    tables: dict[str, list[dict[str, Any]]]


class _Figure(NamedTuple):
    name: str
    draw: Callable[[Axes], Any]
    caption: str


class Study:
    """`claims`, and `tables`, `data` and `controllers` by name. Experiments add to it in the order of its page."""

    def __init__(self, name: str, title: str, runs: int, seed: int) -> None:
        self.name, self.title, self.runs, self.seed = name, title, runs, seed
        self.claims: list[Claim] = []
        self.tables: dict[str, StudyTable] = {}
        self.data: dict[str, StudyTable] = {}  # too long to show: a row for each run
        self.controllers: dict[str, Controller] = {}
        self._blocks: list[tuple[str, str] | StudyTable | _Figure] = []

    def section(self, heading: str, text: str) -> None:
        self._blocks.append((heading, text))

    def table(self, name: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        self.tables[name] = StudyTable(header, list(rows))
        self._blocks.append(self.tables[name])

    def figure(self, name: str, draw: Callable[[Axes], Any], caption: str) -> None:
        self._blocks.append(_Figure(name, draw, caption))

    def claim(self, claim: str, held: Any, evidence: str) -> None:
        self.claims.append(Claim(claim, bool(held), evidence))

    @property
    def summary(self) -> StudySummary:
        tables = {name: table.records() for name, table in self.tables.items()}
        return StudySummary(self.name, self.runs, self.seed, self.claims, tables)

    @property
    def subtitle(self) -> str:
        held = sum(claim.held for claim in self.claims)
        return f"{held} of the paper's {len(self.claims)} claims held. {self.runs} runs a condition, seed {self.seed}."

    def save(self, folder: str | Path, overwrite: bool = False) -> Path:
        """Write report.html and summary.json, with each table, figure and best controller in a file of its own."""
        folder = as_path(folder)
        with claimed(folder, overwrite):
            self.write(folder)
        return folder

    def write(self, folder: Path) -> None:
        """Into a folder that the caller has claimed. What it holds stays until the new files are all written."""
        discard(folder)
        self._write_files(staging(folder))
        files.publish(folder)

    def _write_files(self, folder: Path) -> None:
        page = Page(self.title, self.subtitle)
        page.heading("The paper's claims")
        page.text(_READING)
        for claim in self.claims:
            page.verdict(claim.held, str(claim), claim.evidence)
        for block in self._blocks:
            if isinstance(block, StudyTable):
                page.table(block.header, block.shown())
            elif isinstance(block, _Figure):
                write_bytes(folder / "figures" / f"{block.name}.svg", page.figure(block.draw, block.caption).encode())
            else:
                page.heading(block[0])
                page.text(block[1])
        for name, table in (self.tables | self.data).items():
            write_bytes(folder / "tables" / f"{name}.csv", table.csv())
        for name, controller in self.controllers.items():
            controller.save(folder / "controllers" / f"{name}.json")
        page.save(folder / files.REPORT)
        write_document(folder / files.SUMMARY, "study", _FORMAT_VERSION, self.summary)

    def __str__(self) -> str:
        claims = (f"{claim}\n    {claim.evidence}" for claim in self.claims)
        return "\n".join([f"{self.title}. {self.subtitle}", "", *claims])

    __repr__ = __str__
