"""Gymnasium's tasks with default settings: the time that a run takes, and its controller's mean return.

    python benchmarks/gym_tasks.py [TASK ...] [--seeds N]

The return is measured by Gymnasium's own loop around `controller.act`, on seeds that the run never used. The share of
time in the environment comes from sampling the workers' stacks (Unix only), over the CPU time of all processes.
"""

import argparse
import os
import signal
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium
import numpy as np

import evocontrol as ec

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


def mean_return(task, controller, episodes):
    total = 0.0
    with gymnasium.make(task) as env:
        for seed in range(2**31, 2**31 + episodes):
            controller.reset()
            (observation, _), ended = env.reset(seed=seed), False
            while not ended:
                observation, reward, terminated, truncated, _ = env.step(controller.act(observation))
                total, ended = total + reward, terminated or truncated
    return total / episodes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", default=list(TASKS), metavar="TASK", help=", ".join(TASKS))
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    print(f"{'Task':27}{'Seed':>5}{'Seconds':>9}{'CPU s':>8}{'In env':>8}{'Evaluations':>13}{'Return':>10}{'Goal':>8}")
    for task in options.tasks:
        goal, episodes = TASKS.get(task, (np.nan, 100))
        for seed in range(options.seeds):
            with TemporaryDirectory() as folder:
                began, cpu = time.perf_counter(), sum(os.times()[:4])
                result = ec.evolve(partial(sampled, task, folder, os.getpid()), seed=seed)
                seconds, cpu = time.perf_counter() - began, sum(os.times()[:4]) - cpu
                inside = INTERVAL * sum(path.read_bytes().count(b"1") for path in Path(folder).iterdir())
            print(
                f"{task:27}{seed:5}{seconds:9.1f}{cpu:8.1f}{inside / cpu:8.0%}{result.evaluations:13,}"
                f"{mean_return(task, result.controller, episodes):10.2f}{goal:8g}",
                flush=True,
            )


if __name__ == "__main__":
    main()
