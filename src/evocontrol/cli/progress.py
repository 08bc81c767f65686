"""Live progress on standard error."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from evocontrol.run.history import Generation

_LOG_EVERY = 2.0  # seconds between lines, when standard error is not a terminal


@contextmanager
def progress() -> Iterator[Callable[[Generation], None]]:
    """A callback for `evolve` that shows each generation."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("compiling") as status:
            yield lambda record: status.update(Text(str(record)))
        return
    due = 0.0

    def log(record: Generation) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _LOG_EVERY
            print(record, file=sys.stderr, flush=True)

    yield log
