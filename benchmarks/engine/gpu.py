"""Closed-loop steps a second on an NVIDIA GPU, beside JAX on the same card. Needs the cuda extra and "jax[cuda]"."""

import argparse
import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import numpy as np

from benchmarks.engine import ours, physics, tuned_jax
from benchmarks.engine.main import STARTS, fastest, sensor_noise
from benchmarks.table import Table
from benchmarks.timing import timed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=65536)
    count = parser.parse_args().candidates
    if jax.default_backend() != "gpu":
        raise SystemExit("JAX sees no GPU.")
    steps = count * STARTS * physics.STEPS / 1e6
    rows = []
    for job in physics.JOBS[:4]:
        genes, starts = physics.candidates(job, count), physics.start_states(job, STARTS)
        problem, evaluate = ours.rollouts(job, genes, starts)
        noise = sensor_noise(problem, job) if job.noise else None
        # On a GPU, one chunk fills the card, and unrolling saves trips to its memory.
        peers = [tuned_jax.rollouts(job, genes, starts, noise, chunk=count, unroll=n) for n in (1, 5, 20, 50)]
        cost = evaluate(device="cuda").cost
        assert np.isclose(cost, peers[0](), rtol=1e-2).mean() > 0.99
        mine, *theirs = fastest(
            [lambda evaluate=evaluate: evaluate(device="cuda"), *peers], 5, lambda run: timed(run)[1]
        )
        same = np.array_equal(cost, evaluate().cost)
        rows.append([job.name, round(steps / mine), round(steps / min(theirs)), f"{min(theirs) / mine:.2f}", same])
    print(Table("gpu", ["Job", "evocontrol", "JAX, best unrolling", "Ratio", "Same bits as the CPU"], rows).grid())


if __name__ == "__main__":
    main()
