"""A Python process under caps on time and memory, and what it used. POSIX only."""

import os
import resource
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

_PATIENCE = 10  # seconds on the clock for each of CPU time, after which a process counts as hung


class Usage(NamedTuple):
    seconds: float  # of CPU time, on all threads
    megabytes: float  # resident, at the peak
    output: str
    fault: str  # why it did not end well, or nothing


def capped(*arguments, seconds, gigabytes, cwd):
    """A child's peak memory counts from its parent's, so the caller should not import NumPy."""

    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
        resource.setrlimit(resource.RLIMIT_DATA, (gigabytes * 2**30,) * 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.alarm(_PATIENCE * seconds)

    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        line = [sys.executable, *map(str, arguments)]
        child = subprocess.Popen(line, stdout=output, stderr=errors, cwd=cwd, preexec_fn=cap)
        _, status, used = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        megabytes = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Usage(used.ru_utime + used.ru_stime, megabytes, output.read(), _fault(child.returncode, errors.read()))


def side_by_side(function, arguments):
    """`function` of each tuple of arguments, two at a time, which leaves CPU times as they are."""
    with ProcessPoolExecutor(2) as pool:  # not threads, which `preexec_fn` does not allow
        return list(pool.map(function, *zip(*arguments, strict=True)))


def _fault(status, errors):
    if -status in (signal.SIGXCPU, signal.SIGALRM):
        return "timed out"
    # A crash has status 1, as has a run that found no feasible controller.
    if status == 0 or (status == 1 and "Traceback (most recent call last)" not in errors):
        return ""
    print(errors[-2000:], file=sys.stderr)
    return "out of memory" if "MemoryError" in errors else f"status {status}"
