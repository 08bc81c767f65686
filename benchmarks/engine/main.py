"""Closed-loop steps a CPU second through ec.evaluate, beside JAX tuned by hand and evosax with gymnax."""

import platform
from functools import partial
from importlib.metadata import version

import numpy as np

import evocontrol as ec
from benchmarks.engine import limit, ours, physics, tuned_jax
from benchmarks.table import Table
from benchmarks.timing import cpu_seconds, keep_to_one_core
from evocontrol.codegen.jit import host

STARTS = 16


def fastest(functions, repeats, clock=cpu_seconds):
    """The least time of each. They take turns, so that a busy moment of the machine hits all alike."""
    times = np.array([[clock(function) for function in functions] for _ in range(repeats + 1)])
    return times[1:].min(axis=0)


def sensor_noise(problem, job):
    """The noise that ec.evaluate's scenarios have, as steps × sensors × starts, so that JAX gets the same."""
    from evocontrol.model.scenarios import draw

    scenarios = draw(problem.traced, STARTS, np.random.default_rng(0))
    controller = ec.Linear().bind(problem.traced.interface).controller(job.gains)
    runs = [ec.simulate(problem, controller, scenarios[index]) for index in range(STARTS)]
    return np.array([np.array(list(run.y)) - np.array(list(run.true)) for run in runs]).T[:-1]


def tables(quick):
    from benchmarks.engine import evosax_gymnax  # after tuned_jax has set XLA's flags

    keep_to_one_core()
    count, repeats = (max(tuned_jax.CHUNKS), 1) if quick else (4096, 7)
    steps, ratios, rows, whole = count * STARTS * physics.STEPS / 1e6, [], [], {}
    for job in physics.JOBS:
        genes, starts = physics.candidates(job, count), physics.start_states(job, STARTS)
        problem, evaluate = ours.rollouts(job, genes, starts)
        noise, evaluate = sensor_noise(problem, job) if job.noise else None, partial(evaluate, threads=1)
        peers = [tuned_jax.rollouts(job, genes, starts, noise, chunk) for chunk in tuned_jax.CHUNKS]
        result, peer = evaluate(), peers[fastest(peers, 2).argmin()]
        # Rounding moves the odd episode's failure by a step, or sends one near instability another way.
        agreeing = np.isclose(result.cost, peer(), rtol=1e-2).mean()
        assert agreeing > 0.99, f"{job.name}: only {agreeing:.1%} of the costs agree"
        mine, theirs = fastest([evaluate, peer], repeats)
        ratios.append(theirs / mine)
        if not job.fails:
            whole[job] = 1e6 * steps / mine, 1e6 * steps / theirs
        library = ""
        if job in physics.JOBS[:2]:
            slow = fastest([evosax_gymnax.rollouts(job, count, STARTS)], 2)[0]
            library = f"{steps / slow:,.0f} ({slow / mine:.0f})"
        rates = round(steps / mine), round(steps / theirs), f"{ratios[-1]:.2f}"
        rows.append([job.name, round(result.steps.mean()), *rates, library])
    note = (
        f"The geometric mean of the first four ratios is {np.exp(np.log(ratios[:4]).mean()):.2f}, "
        f"with JAX {version('jax')} on Python {platform.python_version()} and {host().register_bits}-bit vectors."
    )
    columns = ["Job", "Mean steps", "evocontrol", "JAX, tuned", "Ratio", "evosax + gymnax (ratio)"]
    yield Table("engine", columns, rows, note)
    yield limit.table(whole, quick)
