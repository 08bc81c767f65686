"""The script that a user of JAX would write: back-propagation through time, with Adam, clipping and a cosine schedule.

python -m benchmarks.gradient.jax_adam RACE STEPS [RATE...]
"""

import json
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.gradient.plants import JUDGED, RACES

BATCH = 32


def mean_cost(race, layers, key, count):
    starts, params, noises = jax.random.split(key, 3)
    spreads, sizes = (np.array([*table.values()])[:, None] for table in (race.spreads, race.sensors))
    read = np.array([[*race.spreads].index(name) for name in race.sensors])
    param = jax.random.uniform(params, (count,), minval=race.param[0], maxval=race.param[1])
    noise = sizes * jax.random.normal(noises, (race.steps, len(read), count)) if race.noise else None

    def step(carry, noise):
        state, memory, pending, total = carry
        values = state if noise is None else state[read] + noise
        for depth, (weights, bias) in enumerate(layers):
            remembers = race.recurrent and depth == 0
            values = jnp.tanh(weights @ (jnp.vstack([values, memory]) if remembers else values) + bias)
            memory = values if remembers else memory
        inputs, *pending = *pending, values
        state = jnp.stack(race.advance(jnp, list(state), list(inputs), param))
        return (state, memory, pending, total + race.dt * race.rate(state, inputs)), None

    start = spreads * jax.random.uniform(starts, (len(spreads), count), minval=-1, maxval=1)
    memory, pending = (
        jnp.zeros((race.hidden[0] * race.recurrent, count)),
        [jnp.zeros((race.inputs, count))] * race.delay,
    )
    return jax.lax.scan(step, (start, memory, pending, jnp.zeros(count)), noise, length=race.steps)[0][-1].mean()


def trainer(race, steps):
    @jax.jit
    def update(layers, mean, square, number, rate):
        key = jax.random.fold_in(jax.random.key(0), number)
        gradient = jax.grad(mean_cost, 1)(race, layers, key, BATCH)
        norm = jnp.maximum(1, jnp.sqrt(sum((each * each).sum() for each in jax.tree.leaves(gradient))))
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g / norm, mean, gradient)
        square = jax.tree.map(lambda s, g: 0.99 * s + 0.01 * (g / norm) ** 2, square, gradient)
        size = rate * (1 + jnp.cos(np.pi * number / steps)) / 2 / (1 - 0.9**number)

        def moved(weights, m, s):
            return weights - size * m / (jnp.sqrt(s / (1 - 0.99**number)) + 1e-8)

        return jax.tree.map(moved, layers, mean, square), mean, square

    def train(rate):
        rng, neurons = np.random.default_rng(0), [*race.hidden, race.inputs]
        fans = [len(race.sensors) + race.hidden[0] * race.recurrent, *race.hidden]
        spreads = [*(0.5 / fan**0.5 for fan in fans[:-1]), 0.01]
        layers = [
            (jnp.array(spread * rng.normal(size=(rows, fan))), jnp.zeros((rows, 1)))
            for rows, fan, spread in zip(neurons, fans, spreads, strict=True)
        ]
        mean = square = jax.tree.map(jnp.zeros_like, layers)
        for number in range(1, steps + 1):
            layers, mean, square = update(layers, mean, square, number, rate)
        return jax.block_until_ready(layers)

    return train


if __name__ == "__main__":
    race = RACES[sys.argv[1]]
    train, judge = trainer(race, int(sys.argv[2])), jax.jit(lambda layers, key: mean_cost(race, layers, key, 1000))
    for rate in [*map(float, sys.argv[3:])] or [race.peer_rate]:
        layers, seconds = train(rate), time.process_time()
        costs = [judge(layers, key) for key in jax.random.split(jax.random.key(9), JUDGED // 1000)]
        print(json.dumps({"cost": float(np.mean(costs)), "seconds": seconds, "rate": rate}))
