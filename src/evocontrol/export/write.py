"""Writing an export into a folder."""

from __future__ import annotations

import keyword
import logging
import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from evocontrol.controllers.controller import Controller, load
from evocontrol.errors import InputError, brief, unknown_name
from evocontrol.export.arithmetic import FIXED, PRECISIONS, Precision, as_exported
from evocontrol.export.c import c_files
from evocontrol.export.fixed.files import fixed_files
from evocontrol.export.fixed.widening import chosen_law
from evocontrol.export.precision import ChosenPrecision, Judge, choose
from evocontrol.export.python import PYTHON_PRECISIONS, python_files
from evocontrol.export.sketch import Revision, revised, stamped
from evocontrol.export.structured_text import ST_PRECISIONS, as_structured_text, st_files
from evocontrol.export.text import MARK
from evocontrol.files import as_path, read_bytes, replacing
from evocontrol.model.problem import traced
from evocontrol.model.simulators import simulator_of
from evocontrol.model.traced import TracedProblem
from evocontrol.run.folder import CONTROLLER, is_finished
from evocontrol.run.result import Result


class _Target(NamedTuple):
    precisions: dict[str, Precision]  # from the cheapest
    files: Callable[[Controller, TracedProblem | None, str, ChosenPrecision], dict[str, str]]
    version: Callable[[Controller, Precision], Controller] = as_exported


_TARGETS = {
    "c": _Target(PRECISIONS, c_files),
    "python": _Target(PYTHON_PRECISIONS, python_files),
    "st": _Target(ST_PRECISIONS, st_files, as_structured_text),
}
_GIVE_PROBLEM = "give the problem (--problem, or problem= in Python)"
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
    ranges: Mapping[str, float] | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write a controller as "c", "python" or "st" (structured text), and return the files.

    `source` may be a run folder or a file. `name` is that of the files, and the prefix in C.
    The exported arithmetic is judged in closed loop, on `problem` or
    else on the run's own. By default `precision` is the first of "float", "mixed" and "double" that loses nothing
    there; one that you give is refused if it misses a spec. An earlier export is replaced, but an edited sketch that
    still suits, or a file that evocontrol did not write, only if `overwrite`.

    C also has the precision "fixed", on integers alone. `ranges` then gives readings their largest sizes, by name;
    by default each has room for a few times what it reached in closed loop.
    """
    files, choice = export(
        source, folder, to, name=name, precision=precision, problem=problem, ranges=ranges, overwrite=overwrite
    )
    if not choice.is_expected and str(to).lower() != "python":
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
    ranges: Mapping[str, float] | None,
    overwrite: bool,
) -> Export:
    """`write_export`, for a caller that tells the user of the precision itself."""
    to, name, folder = str(to).lower(), str(name), as_path(folder)
    if to not in _TARGETS:
        raise unknown_name("language", to, _TARGETS)
    target, is_fixed = _TARGETS[to], str(precision) == FIXED.name
    if precision is not None and str(precision) not in (offered := [*target.precisions, *[FIXED.name] * (to == "c")]):
        raise unknown_name("precision", precision, offered)
    if ranges is not None and not is_fixed:
        raise InputError("Only fixed point has ranges. Leave them out, or ask for the precision fixed.")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise InputError(f"The name must be a letter and then up to 39 letters, digits or _, but is {name!r}.")
    if name.lower() in _TAKEN or (to == "python" and keyword.iskeyword(name)):
        raise InputError(f"The name {name!r} is needed for something else. Choose another.")
    controller, result = _opened(source)
    if problem is not None:
        problem = simulator_of(problem) or traced(problem)
    judge = _judge(controller, result, problem)
    # The problem gives the units and realistic test vectors.
    plant = problem or (result and result.problem)
    plant = plant if isinstance(plant, TracedProblem) else None
    if is_fixed:
        if isinstance(judge, str):
            raise InputError(f"Fixed point takes its scales from the closed loop. {judge} Please {_GIVE_PROBLEM}.")
        law, choice = chosen_law(judge, ranges)
        texts = fixed_files(law, plant, name, choice)
    else:
        choice = _choice(judge, target, target.precisions.get(str(precision)))
        texts = target.files(controller, plant, name, choice)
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


def _judge(controller: Controller, result: Result | None, problem: Any) -> Judge | str:
    """A string tells why there is nothing to judge the arithmetic on."""
    if problem is not None:
        return Judge(problem, controller, result.seed if result else 0, None)
    if result is None:
        return "The controller came without its run."
    try:
        simulator_of(result.problem)
    except InputError:  # it takes the user's code, or a package that is not here
        return "Its simulator cannot be opened from the run."
    return Judge(result.problem, controller, result.seed, result.validation)


def _choice(judge: Judge | str, target: _Target, asked: Precision | None) -> ChosenPrecision:
    offered = list(target.precisions.values())
    if asked and asked.signals == "double":
        return ChosenPrecision(asked, "It was asked for, and is the arithmetic that evocontrol itself uses.", True)
    if isinstance(judge, Judge):
        return choose(judge, offered, asked, target.version)
    reason = f"NOT JUDGED in closed loop. {judge} To have the arithmetic judged, {_GIVE_PROBLEM}."
    return ChosenPrecision(asked or offered[0], reason, False)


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
