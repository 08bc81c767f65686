"""Running one compiled function on several cores. It releases the GIL, so threads suffice."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from pathlib import Path

from evocontrol.errors import whole

MAX_THREADS = 1024
_CGROUP = Path("/sys/fs/cgroup")
# Where versions 2 and 1 of cgroups keep a container's CPU quota, and the period that it is for.
_QUOTA_FILES = ("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")


@cache
def _cores() -> int:
    """As `loky.cpu_count`, whose import would add 30 ms to every command."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such file, or a quota of "max"
            quota, period = map(int, " ".join((_CGROUP / name).read_text() for name in names).split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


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
