"""`arm` with pycma and Numba, and the paper's third-order polynomial."""

import math

from benchmarks.peers.compiled import compiled
from benchmarks.peers.search import np, search

DT, STEPS, PENALTY, MOST = 0.02, 500, 80.0, 13.0
MASSES = np.array([0.1, 3.4, 6.7, 10.0] * 2)
TARGETS = np.array([5.0, 3.366, 1.733, 0.1, 0.1, 1.733, 3.366, 5.0])


@compiled
def run(genes, times, misses):
    """Each candidate's seconds in each case, and how far from rest at the target it ends."""
    for row in range(len(genes)):
        for case in range(8):
            mass, target, g = MASSES[case], TARGETS[case], genes[row]
            gain, speed = 2 * g[0] * math.sqrt(mass * target / 50), math.sqrt(20 * target / mass)
            x, v, past, seconds = 0.0, 0.0, False, STEPS * DT
            for step in range(1, STEPS + 1):
                e, w = 1 - x / target, v / speed
                signal = gain * (e * (1 + e * (g[1] + e * g[2])) + w * (g[3] + w * (g[4] + w * g[5])))
                push = 20 / mass * (1 - 2 / (1 + math.exp(2 * signal)))
                x, v = x + v * DT + push * (DT * DT / 2), v + push * DT
                past |= x > target / 2
                if past and abs(target - x) > target:
                    seconds = PENALTY
                    break
                if abs(target - x) <= 0.01 and abs(v) < 0.01:
                    seconds = step * DT
                    break
            times[row, case], misses[row, case] = seconds, abs(target - x) + abs(v)


def genes_of(rows):
    """0 is the middle of the paper's ranges."""
    return np.column_stack([5 * np.exp(rows[:, 0]), rows[:, 1:] + np.array([0, 0, -2.5, 0, 0])])


def episodes(rows):
    times, misses = np.empty((2, len(rows), 8))
    run(genes_of(rows), times, misses)
    return times, misses


def costs(rows):
    times, misses = episodes(rows)
    return (times + np.minimum(misses, 1)).sum(axis=1)


def check(best, cost, mean):
    if episodes(best[None])[0].sum() <= MOST:
        return genes_of(best[None])[0]


if __name__ == "__main__":
    search(costs, check, start=np.zeros(6), spread=1.0, population=24, patience=40)
