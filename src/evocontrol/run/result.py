"""What a run returns, and how it is saved and opened again."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from evocontrol.controllers.controller import Controller, load
from evocontrol.errors import InputError
from evocontrol.files import (
    as_path,
    decode_document,
    document_version,
    read_bytes,
    read_lines,
    write_bytes,
    write_document,
)
from evocontrol.model.simulators import SimulatorRecord
from evocontrol.model.traced import TracedProblem
from evocontrol.run import folder as files
from evocontrol.run.account import Account
from evocontrol.run.history import Generation, History
from evocontrol.run.migration import problem_from_version_1, verdict_from_version_1
from evocontrol.staging import current, staging
from evocontrol.validation.verdict import Validation

if TYPE_CHECKING:
    from evocontrol.run.front import Front


class RunSummary(msgspec.Struct, frozen=True):
    """The content of summary.json: a result's fields, less those that have files of their own."""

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
    start: str | None = None
    precision: str | None = None
    versions: dict[str, str] = {}
    details: dict[str, Any] = {}


@dataclass(frozen=True, repr=False)
class Result:
    """`details` holds what only some runs have, as plain data: what was tried, a front of formulas, a fitted model."""

    problem: Any  # a TracedProblem, or the SimulatorRecord of one that is stepped in Python
    controller: Controller
    validation: Validation
    history: History
    evaluations: int
    stopped: str  # why
    seconds: float
    seed: int
    family: str
    search: str
    start: str | None = None  # the law that it began from
    precision: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def feasible(self) -> bool:
        return self.validation.feasible

    @property
    def cost(self) -> float:
        """On scenarios that took no part in training or selection."""
        return self.validation.cost

    @property
    def front(self) -> Front:
        """The best formula of each size, each with its `.controller`. Empty for other families."""
        from evocontrol.run.front import Front

        return Front.of(self.details, self.controller, self.problem)

    @property
    def summary(self) -> RunSummary:
        return RunSummary(
            problem=self.problem.name,
            feasible=self.feasible,
            cost=self.cost,
            generations=len(self.history),
            law=str(self.controller),
            **{name: getattr(self, name) for name in _SHARED},
        )

    def save(self, folder: str | Path, overwrite: bool = False, report: bool = True) -> Path:
        """Write the run folder. One that already holds another run is replaced only if `overwrite`."""
        folder = as_path(folder)
        if self._is_in(folder):  # it keeps its checkpoint and report
            with files.locked(folder):
                self.write(folder)
        else:
            with files.claimed(folder, overwrite):
                self.write(staging(folder))
                files.publish(folder)
        if report:
            self.add_report(folder)
        return folder

    def _is_in(self, folder: Path) -> bool:
        marks = {files.CONTROLLER: self.controller.encoded(), files.HISTORY: self.history.encoded()}
        paths = {current(folder / name): content for name, content in marks.items()}
        return all(path.is_file() and read_bytes(path) == content for path, content in paths.items())

    def write(self, folder: Path) -> None:
        """The run's files, one by one, into a folder that the caller holds."""
        self.controller.save(folder / files.CONTROLLER)
        kind = "simulator" if isinstance(self.problem, SimulatorRecord) else "problem"
        write_document(folder / files.PROBLEM, kind, files.FORMAT_VERSION, self.problem)
        write_bytes(folder / files.HISTORY, self.history.encoded())
        write_document(folder / files.SUMMARY, "summary", files.FORMAT_VERSION, self.summary)

    def add_report(self, folder: Path) -> Path | None:
        return files.add_report(self.report, folder)

    @classmethod
    def load(cls, folder: str | Path) -> Result:
        """A saved run. It needs none of the user's code."""
        folder = as_path(folder)
        if not files.is_finished(folder):
            raise InputError(f"{folder} is not the folder of a finished run: it has no {files.SUMMARY}.")
        summary = _read_summary(current(folder / files.SUMMARY))
        return cls(
            problem=_read_problem(current(folder / files.PROBLEM)),
            controller=load(folder),
            history=History(read_lines(current(folder / files.HISTORY), Generation)),
            **{name: getattr(summary, name) for name in _SHARED},
        )

    def __str__(self) -> str:
        parts = Account.of(self.details), self.front if "front" in self.details else ""
        front = "".join(f"{part}\n\n" for part in parts if str(part))
        return (
            f"{self.problem.name}: {len(self.history):,} generations and {self.evaluations:,} evaluations in "
            f"{self.seconds:.1f} s. Stopped because {self.stopped}.\n\n{front}{self.controller}\n\n{self.validation}"
        )

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from evocontrol.view.report import brief

        return brief(self).html(whole=False)

    def export(self, folder: str | Path, to: str = "c", **options: Any) -> list[Path]:
        """Write the controller as "c", "python" or "st". The options are those of `write_export`."""
        from evocontrol.export.write import write_export

        return write_export(self, folder, to, **options)

    def report(self, path: str | Path, thorough: bool = False) -> Path:
        """Write the report: to this .html file, or as report.html in this folder.

        If `thorough`, it takes the time for every baseline and for fine tolerances.
        """
        from evocontrol.view.report import report

        return report(self, thorough).save(files.report_path(path))


def _read_problem(path: Path) -> Any:
    content = read_bytes(path)
    if b'"evocontrol.simulator"' in content and b'"evocontrol.problem"' not in content:
        return decode_document(content, path, "simulator", files.FORMAT_VERSION, SimulatorRecord)
    problem = decode_document(content, path, "problem", files.FORMAT_VERSION, TracedProblem)
    return problem_from_version_1(problem) if document_version(content) == 1 else problem


def _read_summary(path: Path) -> RunSummary:
    summary = decode_document(content := read_bytes(path), path, "summary", files.FORMAT_VERSION, RunSummary)
    if document_version(content) == 1:
        return msgspec.structs.replace(summary, validation=verdict_from_version_1(summary.validation))
    return summary


_SHARED = [
    entry.name for entry in fields(Result) if entry.name in RunSummary.__struct_fields__ and entry.name != "problem"
]
