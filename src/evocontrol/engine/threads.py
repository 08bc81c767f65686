"""Running one compiled function on several cores. It releases the GIL, so threads suffice."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

from evocontrol.errors import whole

MAX_THREADS = 1024


@cache
def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count(wanted: int | None) -> int:
    return _cores() if wanted is None else whole(wanted, "threads", most=MAX_THREADS)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="evocontrol")


if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def run_together(work: Callable[[], None], threads: int, cancel: Callable[[], None], long: bool) -> None:
    """Call `work` once on each thread. During `long` work this thread only waits, so that Ctrl-C gets through."""
    helpers = []
    try:
        for _ in range(threads if long else threads - 1):
            helpers.append(_pool().submit(work))
        if not long:
            work()
        for helper in helpers:
            # A helper that has not begun by now would find nothing left to do.
            if long or not helper.cancel():
                helper.result()
    except BaseException:
        cancel()
        wait(helpers)
        raise
