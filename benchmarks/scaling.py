"""What checkpoints and a cluster cost, and whether killed runs resume exactly. Needs the cluster extra."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

import evocontrol as ec
from benchmarks.runs import on_all_cores
from benchmarks.table import Table
from benchmarks.timing import evocontrol, timed
from evocontrol.engine.backends import cluster
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.model import scenarios
from evocontrol.problems import cartpole
from evocontrol.run.checkpoint import Checkpoints

# Problem, family and generations: enough that a run lasts through its kills.
RUNS = {
    "cmaes": ("arm-noisy", "polynomial", 700),
    "microbial": ("arm-noisy", "polynomial", 300),
    "neat": ("arm-noisy", "network", 300),
    "gp": ("arm-noisy", "formula", 100),
}


def killed(search, quick):
    """How many kills at random moments hit a run, and whether it ends as an unbroken one."""
    (problem, family, generations), kills = RUNS[search], 1 if quick else 20
    line = f"evolve {problem} --family {family} --search {search} --generations {2 if quick else generations}"
    options, rng, hits = [*line.split(), "--threads", "1", "--no-report", "--resume", "--out"], random.Random(0), 0
    with tempfile.TemporaryDirectory() as folder:
        unbroken, broken = Path(folder, "unbroken"), Path(folder, "killed")
        lasts, command = evocontrol(*options, unbroken)[1], [sys.executable, "-m", "evocontrol", *options, broken]
        for _ in range(kills):
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
                run.stderr.readline()  # its first generation is done
                time.sleep(rng.uniform(0, max(0.4, 1.2 * lasts / kills)))
                hits += run.poll() is None
                run.kill()
        evocontrol(*options, broken)
        return hits, (unbroken / "controller.json").read_bytes() == (broken / "controller.json").read_bytes()


def checkpoint_share(search, quick):
    problem, family, generations = RUNS[search]
    spent, save, setup = [], Checkpoints.save, ec.builtin(problem)
    kind = setup.family if family == "polynomial" else ec.Network() if family == "network" else ec.Formula()
    chosen = ec.Microbial() if search == "microbial" else None
    clocked = mock.patch.object(Checkpoints, "save", lambda self: spent.append(timed(save, self)[1]))
    with tempfile.TemporaryDirectory() as folder, clocked:
        result = ec.evolve(
            setup.problem, kind, chosen, generations=2 if quick else generations, out=folder, report=False
        )
    return sum(spent) / result.seconds


def resuming(quick):
    outcomes = on_all_cores(killed, [(search, quick) for search in RUNS])
    rows = [
        [f"`{search}`", hits, "yes" if is_same else "no", f"{checkpoint_share(search, quick):.1%}"]
        for search, (hits, is_same) in zip(RUNS, outcomes, strict=True)
    ]
    return Table("checkpoints", ["Search", "Kills", "Same controller", "Time in checkpoints"], rows)


def spreading(quick):
    """Batches of balancing 4-8-1 networks on the pushed cart-pole, 16 episodes of 6,000 steps each."""
    problem = cartpole.problem(pushed=True).traced
    form, drawn = ec.MLP().bind(problem.interface), scenarios.draw(problem, 16, np.random.default_rng(0))
    genes = list(ec.evolve(problem, ec.MLP(), generations=2 if quick else 20).controller.genes.values())
    cluster.WORTH_SENDING = 0

    def seconds(count, runner):
        batch, options = pack(form, np.tile(genes, (count, 1)), 16), Options(threads=1, runner=runner)
        episodes = run_episodes(problem, batch, drawn, options)
        return min(
            timed(run_episodes, problem, batch, drawn, options)[1] for _ in range(3)
        ), episodes.work * episodes.steps.sum()

    sizes, spread, rows = (8,) if quick else (8, 32, 128, 2048), [], []
    with cluster.connected("local") as client:
        for workers in (2, 1):
            client.cluster.scale(workers)
            while len(client.nthreads()) != workers:
                time.sleep(0.1)
            spread.append([seconds(count, cluster.Cluster(client))[0] for count in sizes])
    for count, two, one in zip(sizes, *spread, strict=True):
        here, work = seconds(count, None)
        rows.append(
            [count, f"{work / 1e9:.1f}", *(round(1e3 * value) for value in (here, one, two)), f"{one / two:.2f}"]
        )
    columns = ["Candidates", "10⁹ operations", "Here, one thread", "One worker", "Two workers", "One over two"]
    return Table("cluster", columns, rows)


def tables(quick):
    yield spreading(quick)
    yield resuming(quick)
