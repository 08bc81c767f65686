"""Gymnasium's tasks with default settings: the time that a run takes, and its controller's mean return.

The share of time in the environment comes from sampling the workers' stacks (Unix only), over the CPU time of all
processes.
"""

import os
import signal
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium

import evocontrol as ec
from benchmarks.runs import budget, gym_return, on_all_cores
from benchmarks.table import Table
from benchmarks.timing import timed

TASKS = {  # the least mean return, and over how many episodes
    "CartPole-v1": (500, 1000),
    "MountainCarContinuous-v0": (96.7, 1000),
    "Acrobot-v1": (-80, 1000),
    "Pendulum-v1": (-160, 1000),
    "InvertedDoublePendulum-v5": (9100, 100),
}
INTERVAL = 0.01  # seconds of CPU time between samples


def sampled(task, folder, parent):
    """The environment itself. In a worker, each sample adds a byte to a file: 1 if Gymnasium is on the stack."""
    if os.getpid() != parent and not signal.getitimer(signal.ITIMER_PROF)[1]:
        file = os.open(Path(folder, str(os.getpid())), os.O_WRONLY | os.O_CREAT)

        def sample(number, frame):
            while frame and not frame.f_globals.get("__name__", "").startswith("gymnasium"):
                frame = frame.f_back
            os.write(file, b"1" if frame else b"0")

        signal.signal(signal.SIGPROF, sample)
        signal.setitimer(signal.ITIMER_PROF, INTERVAL, INTERVAL)
    return gymnasium.make(task)


def evolved(task, quick):
    """The controller, the run's seconds, and the share of its CPU time that the environment took."""
    with TemporaryDirectory() as folder:
        make, before = partial(sampled, task, folder, os.getpid()), sum(os.times()[:4])
        result, seconds = timed(ec.evolve, ec.Environment(make, steps=5) if quick else make, **budget(quick))
        inside = INTERVAL * sum(path.read_bytes().count(b"1") for path in Path(folder).iterdir())
    return result.controller, seconds, inside / (sum(os.times()[:4]) - before)


def tables(quick):
    runs = {task: evolved(task, quick) for task in TASKS}
    returns = on_all_cores(gym_return, [(task, runs[task][0], 2 if quick else TASKS[task][1]) for task in TASKS])
    rows = [
        [task, round(seconds), f"{share:.0%}", mean, *TASKS[task]]
        for (task, (_, seconds, share)), mean in zip(runs.items(), returns, strict=True)
    ]
    yield Table("gymnasium", ["Task", "Seconds", "In the environment", "Mean return", "Goal", "Episodes"], rows)
