"""Writing an export into a folder."""

from __future__ import annotations

import keyword
import logging
import re
from pathlib import Path

from evocontrol.controllers.controller import Controller, load
from evocontrol.errors import InputError, brief, unknown_name
from evocontrol.export.c import PRECISIONS, c_files
from evocontrol.export.python import python_files
from evocontrol.export.text import MARK
from evocontrol.files import as_path, read_bytes, write_bytes
from evocontrol.model.traced import TracedProblem
from evocontrol.run.folder import is_finished
from evocontrol.run.result import Result

_LANGUAGES = ("c", "python")
_TAKEN = ("math", "stdio", "arduino")  # a file of such a name would hide one that the export includes


def write_export(
    source: Result | Controller | str | Path,
    folder: str | Path,
    to: str = "c",
    *,
    name: str = "controller",
    precision: str = "float",
    overwrite: bool = False,
) -> list[Path]:
    """Write a controller as "c" or "python", and return the files. `source` may be a run folder or a file.

    `name` is that of the files, and the prefix in C, where `precision` is "float" or "double". An earlier export
    is replaced, but a sketch, or a file that evocontrol did not write, only if `overwrite`.
    """
    to, name = str(to).lower(), str(name)
    if to not in _LANGUAGES:
        raise unknown_name("language", to, _LANGUAGES)
    if precision not in PRECISIONS:
        raise unknown_name("precision", precision, PRECISIONS)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise InputError(f"The name must be a letter and then up to 39 letters, digits or _, but is {name!r}.")
    if name.lower() in _TAKEN or (to == "python" and keyword.iskeyword(name)):
        raise InputError(f"The name {name!r} is needed for something else. Choose another.")
    controller, problem = _controller_and_problem(source)
    texts = c_files(controller, problem, name, precision) if to == "c" else python_files(controller, problem, name)
    files = {as_path(folder) / path: text for path, text in texts.items()}
    if not overwrite:
        files = {path: text for path, text in files.items() if not (path.suffix == ".ino" and path.exists())}
        for path in files:
            if path.exists() and MARK.encode() not in read_bytes(path)[:200]:
                raise InputError(f"{path} was not written by evocontrol. Choose another folder, or use --overwrite.")
    return [write_bytes(path, text.encode()) for path, text in files.items()]


def _controller_and_problem(source: Result | Controller | str | Path) -> tuple[Controller, TracedProblem | None]:
    """The problem, where it is known, gives the units and realistic test vectors."""
    if isinstance(source, str | Path):
        source = Result.load(source) if is_finished(as_path(source)) else load(source)
    if isinstance(source, Controller):
        return source, None
    if not isinstance(source, Result):
        raise InputError(f"Expected a result, a controller or a path to export, but got {brief(source)}.")
    if not source.feasible:
        logging.getLogger(__name__).warning("Note: this controller did not meet its requirements in validation.")
    return source.controller, source.problem if isinstance(source.problem, TracedProblem) else None
