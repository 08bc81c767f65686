"""What checkpoints and a cluster cost, and whether killed runs resume exactly. Needs the cluster extra."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import evocontrol as ec
from evocontrol.engine import cluster
from evocontrol.engine.blocks.base import pack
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


def killed(search, kills, folder):
    """Whether a run that is killed at random moments ends as an unbroken one, and how many kills hit it."""
    problem, family, generations = RUNS[search]
    options = f"{problem} --family {family} --search {search} --generations {generations} --no-report --resume --out"
    command = [sys.executable, "-m", "evocontrol", "evolve", *options.split()]
    began = time.perf_counter()
    subprocess.run([*command, folder / "unbroken"], capture_output=True)
    lasts, hits = time.perf_counter() - began, 0
    for _ in range(kills):
        with subprocess.Popen([*command, folder / "killed"], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
            run.stderr.readline()  # its first generation is done
            time.sleep(random.uniform(0, max(0.4, 1.2 * lasts / kills)))
            hits += run.poll() is None
            run.kill()
    subprocess.run([*command, folder / "killed"], capture_output=True)
    first, second = ((folder / name / "controller.json").read_bytes() for name in ("unbroken", "killed"))
    return first == second, hits


def checkpoint_share(search, folder):
    problem, family, generations = RUNS[search]
    spent, save = [], Checkpoints.save

    def timed(self):
        began = time.perf_counter()
        save(self)
        spent.append(time.perf_counter() - began)

    setup = ec.builtin(problem)
    kind = setup.family if family == "polynomial" else ec.Network() if family == "network" else ec.Formula()
    chosen = ec.Microbial() if search == "microbial" else None
    Checkpoints.save = timed
    result = ec.evolve(setup.problem, kind, chosen, generations=generations, out=folder / "timed", report=False)
    Checkpoints.save = save
    return sum(spent) / result.seconds


def resuming(kills):
    print("| Search | Kills | Same controller | Time in checkpoints |\n|---|---|---|---|")
    for search in RUNS:
        with tempfile.TemporaryDirectory() as folder:
            same, hits = killed(search, kills, Path(folder))
            print(f"| {search} | {hits} | {same} | {checkpoint_share(search, Path(folder)):.1%} |", flush=True)


def spreading():
    """Batches of balancing 4-8-1 networks on the pushed cart-pole, 16 episodes of 6,000 steps each."""
    problem = cartpole.problem(pushed=True).traced
    form, drawn = ec.MLP().bind(problem.interface), scenarios.draw(problem, 16, np.random.default_rng(0))
    genes = list(ec.evolve(problem, ec.MLP(), generations=20).controller.genes.values())
    cluster.WORTH_SENDING = 0

    def seconds(count, runner):
        batch, times = pack(form, np.tile(genes, (count, 1)), 16), []
        for _ in range(4):
            began = time.perf_counter()
            episodes = run_episodes(problem, batch, drawn, Options(threads=1, runner=runner))
            times.append(time.perf_counter() - began)
        return min(times[1:]), episodes.work * episodes.steps.sum()

    sizes, rows = (8, 32, 128, 2048), []
    with cluster.connected("local") as client:
        for workers in (2, 1):
            client.cluster.scale(workers)
            while len(client.nthreads()) != workers:
                time.sleep(0.1)
            rows.append([seconds(count, cluster.Cluster(client))[0] for count in sizes])
    print(
        "\n| Candidates | Operations | Here, one thread | One worker | Two workers | Two over one |\n"
        + "|---" * 6
        + "|"
    )
    for count, two, one in zip(sizes, *rows, strict=True):
        here, work = seconds(count, None)
        times = " | ".join(f"{1e3 * value:,.0f} ms" for value in (here, one, two))
        print(f"| {count:,} | {work:.0e} | {times} | {one / two:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20, help="for each search; 0 measures only the cluster")
    if kills := parser.parse_args().kills:
        resuming(kills)
    spreading()
