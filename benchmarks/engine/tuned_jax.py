"""The same jobs in JAX, tuned by hand.

One array for each state variable, shaped starts × candidates; chunks of candidates that stay in cache, of the best
of several sizes; 512-bit vectors where there are any; short polynomials for sine and cosine, with no range
reduction; noise drawn before the clock starts, and shared by all candidates; float32.
"""

import os
import sys

os.environ["XLA_FLAGS"] = "--xla_cpu_prefer_vector_width=512"

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.engine.physics import STEPS

if jax.__version_info__ < (0, 12, 2):
    sys.exit(f"JAX {jax.__version__} is much slower at this job than 0.12.2, so beating it would show nothing.")

CHUNKS = 32, 64, 128


class Polynomials:
    @staticmethod
    def sin(x):
        square = x * x
        return x + x * square * (-1 / 6 + square * (1 / 120 - square * (1 / 5040)))

    @staticmethod
    def cos(x):
        square = x * x
        return 1 + square * (-1 / 2 + square * (1 / 24 - square * (1 / 720)))


def _command(job, genes, readings):
    if job.gains is not None:
        return jnp.clip(sum(gain * value for gain, value in zip(genes, readings, strict=True)), -job.limit, job.limit)
    hidden = [jnp.tanh(sum((genes[5 * n + k] * readings[k] for k in range(4)), genes[5 * n + 4])) for n in range(8)]
    return job.limit * jnp.tanh(sum((genes[40 + n] * value for n, value in enumerate(hidden)), genes[48]))


def advance(job, state, force):
    def moved(by, rates):
        return [value + by * rate for value, rate in zip(state, rates, strict=True)]

    if not job.rk4_steps:
        return moved(job.dt, job.rates(Polynomials, state, force))
    h = job.dt / job.rk4_steps
    for _ in range(job.rk4_steps):
        stages = [job.rates(Polynomials, state, force)]
        for share in (0.5, 0.5, 1):
            stages.append(job.rates(Polynomials, moved(share * h, stages[-1]), force))
        state = moved(h / 6, [a + d + 2 * (b + c) for a, b, c, d in zip(*stages, strict=True)])
    return state


def rollouts(job, genes, starts, noise, chunk, unroll=1):
    """A function that returns the costs, as candidates × starts. `noise` is steps × sensors × starts, or None."""
    shape = len(starts), chunk

    def episodes(genes, starts, noise):
        def step(carry, noise):
            state, cost, alive = carry
            readings = state if noise is None else [value + z[:, None] for value, z in zip(state, noise, strict=True)]
            state = advance(job, state, _command(job, list(genes), readings))
            if job.fails is None:
                return (state, cost + job.cost(state), None), None
            return (state, cost + jnp.where(alive, job.cost(state), 0), alive & ~job.fails(state)), None

        state = [jnp.broadcast_to(column[:, None], shape) for column in starts.T]
        first = state, jnp.zeros(shape), None if job.fails is None else jnp.ones(shape, bool)
        return jax.lax.scan(step, first, noise, length=STEPS, unroll=unroll)[0][1].T * job.dt

    @jax.jit
    def run(chunks, starts, noise):
        return jax.lax.map(lambda genes: episodes(genes, starts, noise), chunks)

    chunks = np.float32(genes).reshape(-1, chunk, genes.shape[1]).swapaxes(1, 2)
    given = jax.device_put((chunks, np.float32(starts), None if noise is None else np.float32(noise)))
    return lambda: np.asarray(run(*given)).reshape(len(genes), len(starts))
