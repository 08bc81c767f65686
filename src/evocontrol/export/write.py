"""Writing an export into a folder."""

from __future__ import annotations

import keyword
import logging
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from evocontrol.controllers.controller import Controller, load
from evocontrol.errors import InputError, brief, unknown_name
from evocontrol.export.arithmetic import PRECISIONS, Precision
from evocontrol.export.c import c_files
from evocontrol.export.precision import ChosenPrecision, Judge, choose
from evocontrol.export.python import PYTHON_PRECISIONS, python_files
from evocontrol.export.sketch import Revision, revised, stamped
from evocontrol.export.text import MARK
from evocontrol.files import as_path, read_bytes, replacing
from evocontrol.model.problem import traced
from evocontrol.model.simulators import simulator_of
from evocontrol.model.traced import TracedProblem
from evocontrol.run.folder import CONTROLLER, is_finished
from evocontrol.run.result import Result

_OFFERED = {"c": PRECISIONS, "python": PYTHON_PRECISIONS}
_TAKEN = ("math", "stdio", "stdint", "float", "arduino")  # a file of such a name would hide one that is included
_log = logging.getLogger(__name__)


class Export(NamedTuple):
    files: list[Path]
    choice: ChosenPrecision


def write_export(
    source: Result | Controller | str | Path,
    folder: str | Path,
    to: str = "c",
    *,
    name: str = "controller",
    precision: str | None = None,
    problem: Any = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write a controller as "c" or "python", and return the files. `source` may be a run folder or a file.

    `name` is that of the files, and the prefix in C. The exported arithmetic is judged in closed loop, on `problem` or
    else on the run's own. By default `precision` is the first of "float", "mixed" and "double" that loses nothing
    there; one that you give is refused if it misses a spec. An earlier export is replaced, but an edited sketch that
    still suits, or a file that evocontrol did not write, only if `overwrite`.
    """
    files, choice = export(source, folder, to, name=name, precision=precision, problem=problem, overwrite=overwrite)
    if not choice.is_expected and str(to).lower() == "c":
        _log.warning("%s", choice)
    return files


def export(
    source: Result | Controller | str | Path,
    folder: str | Path,
    to: str,
    *,
    name: str,
    precision: str | None,
    problem: Any,
    overwrite: bool,
) -> Export:
    """`write_export`, for a caller that tells the user of the precision itself."""
    to, name, folder = str(to).lower(), str(name), as_path(folder)
    if to not in _OFFERED:
        raise unknown_name("language", to, _OFFERED)
    if precision is not None and str(precision) not in _OFFERED[to]:
        raise unknown_name("precision", precision, _OFFERED[to])
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise InputError(f"The name must be a letter and then up to 39 letters, digits or _, but is {name!r}.")
    if name.lower() in _TAKEN or (to == "python" and keyword.iskeyword(name)):
        raise InputError(f"The name {name!r} is needed for something else. Choose another.")
    controller, result = _opened(source)
    if problem is not None:
        problem = simulator_of(problem) or traced(problem)
    choice = _choice(controller, result, problem, list(_OFFERED[to].values()), _OFFERED[to].get(str(precision)))
    # The problem gives the units and realistic test vectors.
    plant = problem or (result and result.problem)
    texts = (c_files if to == "c" else python_files)(
        controller, plant if isinstance(plant, TracedProblem) else None, name, choice
    )
    return Export(_write({folder / path: text.encode() for path, text in texts.items()}, name, overwrite), choice)


def _opened(source: Result | Controller | str | Path) -> tuple[Controller, Result | None]:
    """The controller, and its run if that is known."""
    if isinstance(source, str | Path):
        path = as_path(source)
        run = path.parent if path.name == CONTROLLER else path
        source = Result.load(run) if is_finished(run) else load(path)
    if isinstance(source, Controller):
        return source, None
    if not isinstance(source, Result):
        raise InputError(f"Expected a result, a controller or a path to export, but got {brief(source)}.")
    if not source.feasible:
        _log.warning("Note: this controller did not meet its requirements in validation.")
    return source.controller, source


def _choice(
    controller: Controller, result: Result | None, problem: Any, offered: list[Precision], asked: Precision | None
) -> ChosenPrecision:
    if asked and asked.signals == "double":
        return ChosenPrecision(asked, "It was asked for, and is the arithmetic that evocontrol itself uses.", True)
    if problem is not None:
        return choose(Judge(problem, controller, result.seed if result else 0, None), offered, asked)
    cause = "The controller came without its run."
    if result:
        judge = Judge(result.problem, controller, result.seed, result.validation)
        try:
            simulator_of(result.problem)
        except InputError:  # it takes the user's code, or a package that is not here
            cause = "Its simulator cannot be opened from the run."
        else:
            return choose(judge, offered, asked)
    way_out = "To have the arithmetic judged, give the problem (--problem, or problem= in Python)."
    return ChosenPrecision(asked or offered[0], f"NOT JUDGED in closed loop. {cause} {way_out}", False)


def _write(files: dict[Path, bytes], name: str, overwrite: bool) -> list[Path]:
    revision = Revision({})
    if sketch := next((path for path in files if path.suffix == ".ino"), None):
        header = sketch.with_name(f"{name}.h")
        revision = revised(sketch, stamped(files.pop(sketch)), header, files[header], overwrite)
    for path in files:
        if not overwrite and path.exists() and MARK.encode() not in read_bytes(path)[:200]:
            raise InputError(f"{path} was not written by evocontrol. Choose another folder, or use --overwrite.")
    # All are written before any is replaced, so a full disk leaves the earlier export whole. They are replaced in
    # reverse order: first the copy of the user's sketch, and then the sketch, before the header that it is judged by.
    with ExitStack() as stack:
        for path, content in [*files.items(), *reversed(revision.files.items())]:
            file = stack.enter_context(replacing(path))
            file.write(content)
            file.flush()
    if revision.note:
        _log.warning("Note: %s", revision.note)
    return [*files, *revision.files]
