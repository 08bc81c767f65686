"""The folder that holds a run."""

from __future__ import annotations

from itertools import count
from pathlib import Path

from evocontrol.controllers.controller import FILE_NAME as CONTROLLER
from evocontrol.errors import InputError

PROBLEM, SUMMARY, HISTORY, REPORT = "problem.json", "summary.json", "history.jsonl", "report.html"
FORMAT_VERSION = 1
_FILES = (CONTROLLER, PROBLEM, SUMMARY, HISTORY, REPORT)


def claim(folder: Path, overwrite: bool) -> None:
    """Make sure, before any work is done, that a run can be saved here without losing another."""
    try:
        if not overwrite and any((folder / name).exists() for name in _FILES):
            raise InputError(
                f"{folder} already holds a run. Choose another folder, "
                "or replace it with --overwrite (in Python, overwrite=True)."
            )
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the run folder {folder}: {error.strerror}.") from None


def unused_folder(name: str) -> Path:
    """runs/NAME, or runs/NAME-2 and so on."""
    safe = "".join(letter if letter.isalnum() or letter in "-_" else "-" for letter in name)[:80] or "run"
    names = (Path("runs", safe if number == 1 else f"{safe}-{number}") for number in count(1))
    return next(path for path in names if not path.exists())
