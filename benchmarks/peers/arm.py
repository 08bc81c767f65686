"""`arm` and `arm-noisy` with pycma and Numba, and the paper's third-order polynomial."""

import math

from benchmarks.peers.compiled import compiled
from benchmarks.peers.search import PROBLEM, np, rng, search

IS_NOISY = PROBLEM == "arm-noisy"
MOST = 15.7 if IS_NOISY else 13.0
DT, STEPS, PENALTY = 0.02, 500, 80.0
MASSES = np.array([0.1, 3.4, 6.7, 10.0] * 2)
TARGETS = np.array([5.0, 3.366, 1.733, 0.1, 0.1, 1.733, 3.366, 5.0])
NOISE = 0.02 * IS_NOISY * rng.uniform(-1, 1, 2**18) ** 3


@compiled
def run(genes, noise, starts, times, misses):
    """Each candidate's seconds in each episode, and how far from rest at the target it ends if it runs out of time."""
    for row in range(len(genes)):
        for episode in range(len(starts)):
            mass, target, g, n = MASSES[episode % 8], TARGETS[episode % 8], genes[row], starts[episode]
            gain, speed = 2 * g[0] * math.sqrt(mass * target / 50), math.sqrt(20 * target / mass)
            x, v, past, seconds = 0.0, 0.0, False, STEPS * DT
            for step in range(1, STEPS + 1):
                e, w = 1 - (x + noise[n]) / target, (v + noise[n + 1]) / speed
                signal = gain * (e * (1 + e * (g[1] + e * g[2])) + w * (g[3] + w * (g[4] + w * g[5]))) + noise[n + 2]
                push = 20 / mass * (1 - 2 / (1 + math.exp(2 * signal)))
                x, v, n = x + v * DT + push * (DT * DT / 2), v + push * DT, n + 3
                past |= x + noise[n] > target / 2
                if past and abs(target - x - noise[n]) > target:
                    seconds = PENALTY
                    break
                if abs(target - x) <= 0.01 and abs(v) < 0.01:
                    seconds = step * DT
                    break
            times[row, episode], misses[row, episode] = seconds, abs(target - x) + abs(v)


def genes_of(rows):
    """0 is the middle of the paper's ranges."""
    return np.column_stack([5 * np.exp(rows[:, 0]), rows[:, 1:] + np.array([0, 0, -2.5, 0, 0])])


def episodes(rows, repeats):
    times, misses = np.empty((2, len(rows), 8 * repeats))
    run(genes_of(rows), NOISE, rng.integers(len(NOISE) - 4 * STEPS, size=8 * repeats), times, misses)
    return times, misses


def costs(rows):
    times, misses = episodes(rows, 2 if IS_NOISY else 1)
    return 8 * (times + np.minimum(misses, 1)).mean(axis=1)


def check(best, cost, mean):
    if cost > MOST + 0.2:
        return None
    row = (mean if IS_NOISY else best)[None]
    for repeats, most in ((25, MOST), (250, MOST - 0.1), (2000, MOST - 0.1)) if IS_NOISY else ((1, MOST),):
        times = episodes(row, repeats)[0]
        if 8 * times.mean() > most or np.mean(times < STEPS * DT) < 0.96:
            return None
    return genes_of(row)[0]


search(costs, check, start=np.zeros(6), spread=1.0, population=24, patience=40)
