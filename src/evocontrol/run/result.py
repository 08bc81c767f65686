"""What a run returns, and how it is saved and opened again."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from evocontrol.analysis.validation import Validation
from evocontrol.controllers.controller import Controller, load
from evocontrol.errors import InputError
from evocontrol.files import encode, read_document, read_lines, write_bytes, write_document
from evocontrol.model.traced import TracedProblem
from evocontrol.run import folder as files
from evocontrol.run.evolution import Generation


class Summary(msgspec.Struct, frozen=True):
    """The content of summary.json."""

    problem: str
    feasible: bool
    cost: float
    evaluations: int
    generations: int
    seconds: float
    stopped: str
    seed: int
    family: str
    search: str
    law: str
    validation: Validation
    details: dict[str, Any] = {}


@dataclass(frozen=True, repr=False)
class Result:
    """`details` holds what only some runs have, as plain data: the front of formulas, or the model fitted to a log."""

    problem: TracedProblem
    controller: Controller
    validation: Validation
    history: list[Generation]
    evaluations: int
    stopped: str  # why
    seconds: float
    seed: int
    family: str
    search: str
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def feasible(self) -> bool:
        return self.validation.feasible

    @property
    def cost(self) -> float:
        """On scenarios that took no part in training or selection."""
        return self.validation.cost

    @property
    def summary(self) -> Summary:
        return Summary(
            self.problem.name, self.feasible, self.cost, self.evaluations, len(self.history), self.seconds,
            self.stopped, self.seed, self.family, self.search, str(self.controller), self.validation, self.details,
        )  # fmt: skip

    def save(self, folder: str | Path, overwrite: bool = False) -> Path:
        """Write the run folder. One that already holds a run is replaced only if `overwrite`."""
        folder = Path(folder)
        files.claim(folder, overwrite)
        self.controller.save(folder / files.CONTROLLER)
        write_document(folder / files.PROBLEM, "problem", files.FORMAT_VERSION, self.problem)
        write_bytes(folder / files.HISTORY, b"".join(encode(line) + b"\n" for line in self.history))
        write_document(folder / files.SUMMARY, "summary", files.FORMAT_VERSION, self.summary)
        return folder

    @classmethod
    def load(cls, folder: str | Path) -> Result:
        """A saved run. It needs none of the user's code."""
        folder = Path(folder)
        if not (folder / files.SUMMARY).exists():
            raise InputError(f"{folder} is not the folder of a finished run: it has no {files.SUMMARY}.")
        summary = read_document(folder / files.SUMMARY, "summary", files.FORMAT_VERSION, Summary)
        return cls(
            read_document(folder / files.PROBLEM, "problem", files.FORMAT_VERSION, TracedProblem),
            load(folder), summary.validation, read_lines(folder / files.HISTORY, Generation), summary.evaluations,
            summary.stopped, summary.seconds, summary.seed, summary.family, summary.search, summary.details,
        )  # fmt: skip

    def __str__(self) -> str:
        return (
            f"{self.problem.name}: {len(self.history):,} generations and {self.evaluations:,} evaluations in "
            f"{self.seconds:.1f} s. Stopped because {self.stopped}.\n\n{self.controller}\n\n{self.validation}"
        )

    __repr__ = __str__
