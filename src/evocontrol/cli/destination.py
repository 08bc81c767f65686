"""The folder that a command saves in when none is named: runs/NAME, or runs/NAME-2 and so on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from evocontrol.errors import InputError

_RUNS = Path("runs")


@contextmanager
def destination(out: Path | None, name: str, resume: bool = False) -> Iterator[Path]:
    """`out`, or else a new folder, or to `resume` the latest. A new one that stays empty is removed."""
    name = re.sub(r"[^\w-]", "-", name)[:80] or "run"
    if known := out or (_latest(name) if resume else None):
        yield known
        return
    folder = _new(name)
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()


def _new(name: str) -> Path:
    """It is made at once, so that commands which start together each get their own."""
    try:
        _RUNS.mkdir(exist_ok=True)
        for number in count(1):
            with suppress(FileExistsError):
                folder = _RUNS / (name if number == 1 else f"{name}-{number}")
                folder.mkdir()
                break
    except OSError as error:
        raise InputError(f"Cannot make a folder in {_RUNS}/: {error.strerror}. Name one with --out.") from None
    return folder


def _latest(name: str) -> Path | None:
    """The one that was last run in. Numbers do not tell, as that of a deleted folder is used again."""
    from evocontrol.run.folder import latest_checkpoint

    def last_run(folder: Path) -> float:
        checkpoint = latest_checkpoint(folder)
        return (checkpoint if checkpoint.exists() else folder).stat().st_mtime

    folders = (path for path in _RUNS.glob(f"{name}*") if re.fullmatch(rf"{name}(-\d+)?", path.name))
    return max(filter(Path.is_dir, folders), key=last_run, default=None)
