"""Ways to run evocontrol many times, and to judge what comes of it."""

import json
import runpy
import tempfile
from typing import NamedTuple

import numpy as np

import evocontrol as ec
from benchmarks.table import ROOT
from benchmarks.timing import evocontrol


class Run(NamedTuple):
    summary: dict
    controller: ec.Controller
    seconds: float  # of the whole process


def seeds(quick, count=10):
    return range(1 if quick else count)


def budget(quick):
    """For `ec.evolve`: none, but in a quick check."""
    return {"generations": 2} if quick else {}


def example(name):
    """What a file in examples/ defines."""
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def evolve_command(problem, seed, quick):
    options = [f"--{name}={value}" for name, value in budget(quick).items()]
    with tempfile.TemporaryDirectory() as folder:
        out, seconds = evocontrol("evolve", problem, "--seed", seed, "--out", folder, "--no-report", "--json", *options)
        return Run(json.loads(out), ec.load(folder), seconds)


def on_all_cores(function, jobs):
    """`function(*job)` for each job, in order, with a process for each core. Give each job's run `threads=1`."""
    from loky import ProcessPoolExecutor

    with ProcessPoolExecutor(env={"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}) as pool:
        return [future.result() for future in [pool.submit(function, *job) for job in jobs]]


def by_seed(function, cases, seeds):
    """For each case, the list of `function(case, seed)`. All run on all cores."""
    results = iter(on_all_cores(function, [(case, seed) for case in cases for seed in seeds]))
    return {case: [next(results) for _ in seeds] for case in cases}


def gym_return(task, controller, episodes):
    """The mean return and its standard error, by Gymnasium's own loop, on seeds that no run uses."""
    import gymnasium

    returns = np.zeros(episodes)
    with gymnasium.make(task) as env:
        for episode in range(episodes):
            controller.reset()
            (observation, _), ended = env.reset(seed=2**31 + episode), False
            while not ended:
                observation, reward, terminated, truncated, _ = env.step(controller.act(observation))
                returns[episode] += reward
                ended = terminated or truncated
    return f"{returns.mean():,.2f} ± {returns.std(ddof=1) / np.sqrt(episodes):.2f}"
