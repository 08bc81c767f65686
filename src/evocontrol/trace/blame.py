"""Errors in users' code, reduced to their file, their line and the cause."""

from __future__ import annotations

import functools
import inspect
import linecache
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from types import FrameType
from typing import Any

from evocontrol.errors import InputError


class Untraceable(InputError):
    """The code does something that a graph cannot hold. The message gives the replacement."""


class Located(InputError):
    """An error whose message already holds the user's line."""


@functools.cache
def is_users(filename: str) -> bool:
    """Whether a file is neither ours, nor Python's, nor an installed library's."""
    if filename.startswith("<"):
        return not filename.startswith("<frozen")
    path = Path(filename)
    # Compiled extensions report sources that are not on this machine.
    if path.suffix in (".pyx", ".pxi") or {"site-packages", "dist-packages"} & set(path.parts):
        return False
    folders = [Path(__file__).parents[1], *map(Path, map(sysconfig.get_path, ["stdlib", "scripts"]))]
    # These two may also be on PYTHONPATH, and their code must never be taken for the user's.
    specs = filter(None, map(find_spec, ["numpy", "scipy"]))
    folders += [Path(spec.origin).parent for spec in specs if spec.origin]
    return not any(map(path.is_relative_to, folders))


def is_users_class(kind: type) -> bool:
    # A file that is run rather than imported leaves no module behind, and a notebook has no file.
    module = sys.modules.get(kind.__module__)
    file = getattr(module, "__file__", None)
    return is_users(file) if file else module is None or kind.__module__ == "__main__"


def name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    name = getattr(function, "__name__", type(function).__name__)
    return "the lambda" if name == "<lambda>" else f"{name}()"


def place_of(filename: str, line: int, source: str | None = None) -> str:
    source = (source or linecache.getline(filename, line)).strip()
    return f"{filename}, line {line}" + (f":\n    {source[:200]}" if source else ":")


def _first_place(frames: Iterable[tuple[FrameType, int]]) -> str:
    for frame, line in frames:
        code = frame.f_code
        # Dataclasses generate their methods from a string.
        generated = code.co_filename == "<string>" and code.co_name.startswith("__")
        if is_users(code.co_filename) and not generated:
            return place_of(code.co_filename, line)
    return ""


def current_place() -> str:
    """The user's line that is running now, or nothing."""
    return _first_place(traceback.walk_stack(sys._getframe()))


def definition_place(function: Any) -> str:
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    return place_of(code.co_filename, code.co_firstlineno) if code else ""


def error_place(error: BaseException) -> str:
    return _first_place(reversed(list(traceback.walk_tb(error.__traceback__))))


def cause_of(error: BaseException) -> str:
    # NumPy wraps a refusal to become a float in an error of its own.
    if isinstance(error.__cause__, Untraceable):
        error = error.__cause__
    text = str(error).strip()
    if isinstance(error, InputError):
        return text
    return f"{type(error).__name__}: {text[:500]}" if text else type(error).__name__


def located(function: Any, place: str, cause: str) -> Located:
    place = place or definition_place(function)
    return Located(f"In {name_of(function)}, {place}\n{cause}" if place else f"In {name_of(function)}: {cause}")


def describe_error(error: BaseException) -> str:
    """The user's file, line and source line, then the cause. Frames of libraries are skipped."""
    if isinstance(error, Located):
        return str(error)
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        return f"{place_of(error.filename, error.lineno, error.text)}\n{type(error).__name__}: {error.msg}"
    return f"{error_place(error)}\n{cause_of(error)}".lstrip()
