"""`two-mass-spring` with pycma. The loop is linear, so NumPy's matrices answer sooner than Numba compiles."""

import math

from benchmarks.peers.search import np, search

DT, SETTLED = 0.05, 300


def sampled(springs):
    """For each spring, the matrix that takes x1, v1, x2, v2 and the held force one step on."""
    slopes = np.zeros((len(springs), 5, 5))
    slopes[:, 0, 1] = slopes[:, 2, 3] = slopes[:, 1, 4] = 1
    slopes[:, 1, 2] = slopes[:, 3, 0] = springs
    slopes[:, 1, 0] = slopes[:, 3, 2] = -springs
    return sum(np.linalg.matrix_power(slopes * DT, n) / math.factorial(n) for n in range(9))[:, :4]


FEW, MANY = sampled(np.array([1, 0.5, 2])), sampled(np.append(1, np.linspace(0.5, 2, 151)))


def law(rows):
    """A transfer function in δ = (z − 1) / dt, lowest power first: a free numerator over two stable quadratics."""
    a0, a1, b0, b1 = np.exp(rows[:, 5:]).T
    below = np.stack([a0 * b0, a0 * b1 + a1 * b0, a0 + a1 * b1 + b0, a1 + b1, np.ones(len(rows))], axis=1)
    return rows[:, :5] * below[:, :1] / 4, below


def measures(rows, plants):
    """The fastest growth over the springs; and at the first, the late |x2| and the force, as shares of their limits."""
    above, below = law(rows)
    force = np.zeros((len(rows), 8))
    force[:, 2], force[:, 4:] = above[:, 4], above[:, :4] - above[:, 4:] * below[:, :4]
    loops = np.zeros((len(rows), len(plants), 8, 8))
    loops[..., :4, :4], loops[..., 4:, 4:], loops[..., 7, 2] = plants[..., :4], np.eye(4) + DT * np.eye(4, k=1), DT
    loops[..., 7, 4:] -= DT * below[:, None, :4]
    loops[..., :4, :] += plants[..., 4:] * force[:, None, None]
    growth = np.log(np.abs(np.linalg.eigvals(loops)).max(axis=(1, 2))) / DT
    states, leap = np.zeros((len(rows), 8, 1)) + np.eye(8)[:, 3:4], loops[:, 0]
    for _ in range(10):  # each pass doubles the steps known
        states, leap = np.concatenate([states, leap @ states], axis=2), leap @ leap
    return growth, np.abs(states[:, 2, SETTLED:]).max(axis=1) / 0.1, np.abs(force[:, None] @ states).max(axis=(1, 2))


def costs(rows, plants=FEW):
    growth, late, force = measures(rows, plants)
    excess = 30 * np.maximum(growth + 1e-3, 0) + np.log(np.maximum(late, 1)) + 2 * np.log(np.maximum(force, 1))
    return np.nan_to_num(excess, nan=1e9, posinf=1e9)


def check(best, cost, mean):
    if cost == 0 and costs(best[None], MANY) == 0:
        return np.ravel(law(best[None]))


search(costs, check, start=np.zeros(9), spread=0.5, population=16, patience=40)
