import os
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import psutil
import pytest

from evocontrol.external.workers import Workers


def player():
    """Its pieces are functions. It is a local class, since a worker cannot import this file."""

    class Player:
        def __init__(self, pulse):
            pass

        def run(self, piece):
            return os.getpid(), piece()

        def close(self):
            pass

    return Player


def answers(workers, *pieces):
    return [answer for _, answer in workers.run([np.array([n]) for n in range(len(pieces))], lambda n: pieces[n[0]])]


def ends_soon(pid):
    try:
        process = psutil.Process(pid)
        for _ in range(300):
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
            time.sleep(0.05)
        process.kill()
    except psutil.NoSuchProcess:
        return True
    return False


def test_closing_ends_a_worker_and_its_programs_with_no_tool_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with closing(Workers(player(), 1, timeout=10)) as workers:
        [pids] = answers(workers, lambda: subprocess.Popen([sys.executable, "-c", "import time; time.sleep(99)"]).pid)
    assert all(map(ends_soon, pids))


@pytest.mark.filterwarnings("ignore:A worker")
def test_a_worker_that_is_replaced_for_its_memory_sets_up_again():
    def grow():
        from loky import process_executor

        process_executor._MAX_MEMORY_LEAK_SIZE, process_executor._MEMORY_LEAK_CHECK_DELAY = -1e12, -1

    with closing(Workers(player(), 1, timeout=10)) as workers:
        first, *_, last = answers(workers, grow, int, int, lambda: 7)
    assert last[1] == 7 and last[0] != first[0]


def test_a_worker_ends_with_its_parent_where_getppid_never_changes():
    script = """
import os, numpy as np
from evocontrol.external.workers import Workers
class Player:
    def run(self, parent):
        os.getppid = lambda: parent  # as on Windows
        return os.getpid()
workers = Workers(lambda pulse: Player(), 1, timeout=10)
print(*(pid for _, pid in workers.run([np.arange(1)], lambda _: os.getpid())), flush=True)
input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        worker = int(parent.stdout.readline())
        parent.kill()
        assert ends_soon(worker)
