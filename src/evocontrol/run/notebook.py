"""Progress in a notebook: one line that follows the search, and goes when it ends."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from evocontrol.run.history import Generation

_EVERY = 0.25  # seconds


@contextmanager
def notebook_progress() -> Iterator[Callable[[Generation], None]]:
    """A callback for each generation. Outside a notebook it does nothing."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        yield lambda record: None
        return
    from IPython.display import display

    line, due = display({"text/plain": "compiling"}, raw=True, display_id=True), 0.0

    def show(record: Generation) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _EVERY
            line.update({"text/plain": str(record)}, raw=True)

    try:
        yield show
    finally:
        line.update({"text/plain": ""}, raw=True)
