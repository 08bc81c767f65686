"""Replacing several files of a folder as one.

No file system does that in one step. So the new files are first written to a staging folder inside it, and one empty
file then commits them all. From that moment `current` leads readers to the new files, while `install` moves them into
place. If the process dies, the next one to write in the folder installs the rest.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path

from evocontrol.errors import InputError
from evocontrol.files import FileInUse, once_released, remove_partial_files, write_bytes

_STAGING = ".replacement"
_COMMITTED = ".committed"
_TOMBSTONE = ".obsolete"  # a staged NAME.obsolete says that the folder's NAME is to be removed
LOCK = ".lock"


def staging(folder: Path) -> Path:
    """Where the files that are to replace this folder's are written."""
    return folder / _STAGING


def _is_committed(folder: Path) -> bool:
    return (staging(folder) / _COMMITTED).exists()


def current(path: Path) -> Path:
    """Where to read a file: in place, unless its committed replacement has yet to be moved there."""
    for folder in path.parents[:2]:  # a sweep replaces the run folders within it
        staged = staging(folder) / path.relative_to(folder)
        if _is_committed(folder) and staged.exists():
            return staged
    return path


def discard(folder: Path) -> None:
    """Drop whatever is staged."""
    shutil.rmtree(staging(folder), ignore_errors=True)


def commit(folder: Path, obsolete: Iterable[str | Path] = ()) -> None:
    """Make the staged files the folder's own. Those that are `obsolete` will be removed, unless one is staged."""
    staged = staging(folder)
    remove_partial_files(staged)
    for tombstone in list(staged.glob(f"*{_TOMBSTONE}")):  # of an attempt that died before its commit
        tombstone.unlink()
    for name in obsolete:
        if (folder / name).exists() and not (staged / name).exists():
            write_bytes(staged / f"{name}{_TOMBSTONE}", b"")
    write_bytes(staged / _COMMITTED, b"")


def install(folder: Path, indexes: Collection[str], may_wait: Collection[str]) -> None:
    """Move the committed files into place, if there are any. It can be repeated after a death at any point.

    `indexes` names the files that vouch for those beside them. They are removed first and put in last, so that they
    never stand beside another run's files. If another program holds a file open, the error is `FileInUse` and the
    files stay committed. Only those named in `may_wait` simply stay staged.
    """
    if not _is_committed(folder):
        return
    staged = staging(folder)
    if staged.is_symlink():
        raise InputError(f"{staged} is a link to another folder, which evocontrol never makes. Remove it.")
    found = [path for path in staged.rglob("*") if path.is_file() and path.name != LOCK]
    places = {path: folder / path.relative_to(staged) for path in found if path != staged / _COMMITTED}
    tombstones = [path for path in places if path.suffix == _TOMBSTONE]
    last = sorted((path for path in places if path.name in indexes), key=lambda path: -len(path.parts))
    others = [path for path in places if path not in tombstones and path not in last]

    def remove(path: Path) -> None:
        once_released(partial(path.unlink, missing_ok=True), path)

    def bury(tombstone: Path) -> None:
        remove(places[tombstone].with_suffix(""))
        tombstone.unlink()

    def move(path: Path) -> None:
        places[path].parent.mkdir(parents=True, exist_ok=True)
        once_released(partial(path.replace, places[path]), places[path])

    try:
        for path in reversed(last):
            remove(places[path])
        held = _attempted(bury, tombstones) | _attempted(move, others)
        if needed := [error for path, error in held.items() if path.name not in may_wait]:
            raise needed[0]
        for path in last:
            move(path)
        (staged / _COMMITTED).unlink()
    except OSError as error:
        raise InputError(f"Cannot replace the files in {folder}: {error.strerror} ({error.filename}).") from None
    if not held:
        discard(folder)


def _attempted(action: Callable[[Path], None], paths: Iterable[Path]) -> dict[Path, FileInUse]:
    """Act on each path that can be, and return the errors of those that are in use."""
    held = {}
    for path in paths:
        try:
            action(path)
        except FileInUse as error:
            held[path] = error
    return held
