"""The folder that holds a run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evocontrol.controllers.controller import FILE_NAME as CONTROLLER
from evocontrol.errors import InputError
from evocontrol.files import as_path, remove_partial_files

PROBLEM, SUMMARY, HISTORY, REPORT = "problem.json", "summary.json", "history.jsonl", "report.html"
CHECKPOINT = "checkpoint.npz"
FORMAT_VERSION = 1
_FILES = (SUMMARY, CONTROLLER, PROBLEM, HISTORY, REPORT, CHECKPOINT)


@contextmanager
def claimed(folder: Path, overwrite: bool = False, resume: bool = False) -> Iterator[None]:
    """Hold a folder against other processes. A run that is in it must be resumed or overwritten, by request."""
    from filelock import FileLock, Timeout

    folder = as_path(folder)
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another process is using {folder}. Wait for it, or choose another folder.") from None
    except FileExistsError:
        raise InputError(f"Cannot use {folder} as the run folder: a file has that name.") from None
    except OSError as error:
        raise InputError(f"Cannot use {folder} as the run folder: {error.strerror}.") from None
    try:
        holds_run = any((folder / name).exists() for name in _FILES)
        if resume and holds_run and not (folder / CHECKPOINT).exists():
            raise InputError(f"{folder} has no checkpoint to resume from. To go on from its controller, use --start.")
        if holds_run and not (overwrite or resume):
            raise InputError(
                f"{folder} already holds a run. Choose another folder, or replace it with --overwrite; evolve can also "
                "go on with --resume (in Python, overwrite=True or resume=True)."
            )
        remove_partial_files(folder)
        yield
    finally:
        lock.release()


def clear(folder: Path, *names: str) -> None:
    """Remove these files, or else all of a run's, so that no two runs' files stand together."""
    try:
        for name in names or _FILES:
            (as_path(folder) / name).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot replace {error.filename}: {error.strerror}.") from None
