"""The folder that holds a run: one finished run, and at most one unfinished run that is to replace it."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from evocontrol.controllers.controller import FILE_NAME as CONTROLLER
from evocontrol.errors import InputError
from evocontrol.files import FileInUse, as_path, remove_partial_files
from evocontrol.staging import LOCK, commit, current, discard, install, staging

PROBLEM, SUMMARY, HISTORY, REPORT = "problem.json", "summary.json", "history.jsonl", "report.html"
CHECKPOINT, SWEEP = "checkpoint.npz", "sweep.json"
FORMAT_VERSION = 2
RUN_FILES = (SUMMARY, CONTROLLER, PROBLEM, HISTORY, REPORT, CHECKPOINT)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder against other processes, and finish what one that died in it had committed."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / LOCK, timeout=0)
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
        remove_partial_files(folder)
        _install(folder)
        yield
    finally:
        lock.release()


@contextmanager
def claimed(folder: Path, overwrite: bool = False, resume: bool = False) -> Iterator[Path]:
    """Hold a folder for a run, and give the path of its checkpoint.

    A run that is already there must be resumed or overwritten, by request. One that is overwritten stays as it is
    until `publish`, so the new run keeps its checkpoint among the staged files.
    """
    folder = as_path(folder)
    with locked(folder):
        checkpoint = latest_checkpoint(folder)
        holds_run = checkpoint.exists() or any((folder / name).exists() for name in RUN_FILES)
        if resume and holds_run and not checkpoint.exists():
            raise InputError(f"{folder} has no checkpoint to resume from. To go on from its controller, use --start.")
        if holds_run and not (overwrite or resume):
            raise InputError(
                f"{folder} already holds a run. Choose another folder, or replace it with --overwrite; evolve can also "
                "go on with --resume (in Python, overwrite=True or resume=True)."
            )
        if not (resume and holds_run):
            discard(folder)
            checkpoint = (staging(folder) if holds_run else folder) / CHECKPOINT
        yield checkpoint


def latest_checkpoint(folder: Path) -> Path:
    """The one to resume from: that of an unfinished replacement, or else the folder's own. It may not exist."""
    staged = staging(folder) / CHECKPOINT
    return staged if staged.exists() else folder / CHECKPOINT


def is_finished(folder: Path) -> bool:
    return current(folder / SUMMARY).is_file()


def publish(folder: Path, obsolete: Iterable[str | Path] = RUN_FILES) -> None:
    """Let the staged files replace those of a locked folder, all at once, and remove the rest of the `obsolete`."""
    commit(folder, obsolete)
    try:
        _install(folder)
    except FileInUse as error:
        logging.getLogger(__name__).warning(
            "%s The new files are safe in %s, where evocontrol reads them until it next writes in that folder.",
            error,
            staging(folder),
        )


def report_path(path: str | Path) -> Path:
    """This .html file, or report.html in this folder."""
    path = as_path(path)
    return path if path.suffix.lower() in (".html", ".htm") else path / REPORT


def add_report(write: Callable[[Path], Path], folder: Path) -> Path | None:
    """Write the report of what has just been saved, unless another program holds the old one open."""
    try:
        return write(folder / REPORT)
    except FileInUse as error:
        logging.getLogger(__name__).warning("%s Write the report later, with `evocontrol report`.", error)
        return None


def _install(folder: Path) -> None:
    install(folder, indexes=(SUMMARY, SWEEP), may_wait=(CHECKPOINT,))
