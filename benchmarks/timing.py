"""Clocks for calls and for whole processes."""

import os
import subprocess
import sys
import time


def timed(function, /, *arguments, **options):
    """What the call returns, and its seconds on the wall clock."""
    began = time.perf_counter()
    value = function(*arguments, **options)
    return value, time.perf_counter() - began


def cpu_seconds(function):
    """That a call takes, on all threads. Other work on the machine hardly changes them."""
    began = time.process_time()
    function()
    return time.process_time() - began


def keep_to_one_core():
    """For this process and its children, where the system allows it. JAX's idle threads would count against it."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def python(*arguments, statuses=(0,), **options):
    """The output and the seconds of a whole Python process. `options` go to `subprocess.run`."""
    line = [sys.executable, *map(str, arguments)]
    done, seconds = timed(subprocess.run, line, capture_output=True, text=True, **options)
    # A crash has status 1, as has a run that found no feasible controller.
    if done.returncode not in statuses or (done.returncode and "Traceback (most recent call last)" in done.stderr):
        raise RuntimeError(f"{' '.join(line)} ended with status {done.returncode}:\n{done.stderr[-4000:]}")
    return done.stdout, seconds


def evocontrol(*arguments, **options):
    """The output and the seconds of a whole `evocontrol` command."""
    return python("-m", "evocontrol", *arguments, statuses=(0, 1), **options)
