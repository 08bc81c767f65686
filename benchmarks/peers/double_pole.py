"""`double-pole` and `double-pole-no-velocity` with pycma and Numba, under the benchmark's published rules."""

import itertools
import math

from benchmarks.peers.compiled import compiled
from benchmarks.peers.search import PROBLEM, np, search

DT, SOLVED, SHORT, FALLEN = 0.02, 100_000, 1_000, math.radians(36)
SCALES = np.array([4.8, 2.0, 0.52, 2.0, 0.52, 2.0])
START = np.array([0, 0, 0.07, 0, 0, 0])
WIDEST = np.array([2.16, 1.35, math.radians(3.6), math.radians(8.6), 0, 0])
STARTS = [WIDEST * (*shares, 0, 0) for shares in itertools.product((-0.9, -0.5, 0, 0.5, 0.9), repeat=4)]


@compiled
def run(gains, rates, feedback, lag, state, work, steps):
    """The steps survived, and the sum that the damping fitness divides by. `work` has three spare rows."""
    lagged = motion = 0.0
    for step in range(steps):
        direct = rated = 0.0
        for n in range(6):
            direct, rated = direct + gains[n] * state[n], rated + rates[n] * state[n] / lag
            work[0, n] = state[n]
        lagged = lagged if step else -rated
        force = direct + rated + lagged
        force = 10.0 if force > 10 else -10.0 if force < -10 else force
        lagged += DT / lag * (feedback * force - rated - lagged)
        for stage in range(8):  # two steps of RK4: the rows are the trial state, its slopes, and their weighted sum
            sin1, cos1, rate1 = math.sin(work[0, 2]), math.cos(work[0, 2]), work[0, 3]
            sin2, cos2, rate2 = math.sin(work[0, 4]), math.cos(work[0, 4]), work[0, 5]
            pull1, pull2 = 4e-5 * rate1 - 9.8 * sin1, 4e-3 * rate2 - 9.8 * sin2
            poles = 0.05 * rate1 * rate1 * sin1 + 0.075 * cos1 * pull1
            poles += 5e-4 * rate2 * rate2 * sin2 + 0.0075 * cos2 * pull2
            cart = (force + poles) / (1.11 - 0.075 * cos1 * cos1 - 0.0075 * cos2 * cos2)
            work[1, 0], work[1, 1], work[1, 2], work[1, 4] = work[0, 1], cart, rate1, rate2
            work[1, 3], work[1, 5] = -1.5 * (cart * cos1 + pull1), -15 * (cart * cos2 + pull2)
            part = stage % 4
            for n in range(6):
                work[2, n] = work[1, n] if part == 0 else work[2, n] + work[1, n] * (1 if part == 3 else 2)
                if part == 3:
                    work[0, n] = state[n] = state[n] + DT / 12 * work[2, n]
                else:
                    work[0, n] = state[n] + work[1, n] * (DT / 2 if part == 2 else DT / 4)
        if abs(state[0]) > 2.4 or abs(state[2]) > FALLEN or abs(state[4]) > FALLEN:
            return step, 0.0
        if step >= steps - 100:
            motion += abs(state[0]) + abs(state[1]) + abs(state[2]) + abs(state[3])
    return steps, motion


def with_velocities():
    def lasts(row, steps):
        return run(10 * row / SCALES, np.zeros(6), 0.0, 1.0, START.copy(), np.zeros((3, 6)), steps)

    def check(best, cost, mean):
        if cost < -SHORT and lasts(best, SOLVED)[0] == SOLVED:
            return 10 * best

    search(lambda rows: damping(lasts, rows), check, np.zeros(6), spread=1.0, population=9, patience=40)


def without_velocities():
    def genes(row):
        return [*10 * row[:3], *2.6 * row[3:6], row[6] / 2, DT * (1 + row[7] ** 2)]

    def lasts(row, steps, start=START):
        *weights, feedback, lag = genes(row)
        gains = np.zeros((2, 6))
        gains[:, ::2] = np.reshape(weights, (2, 3)) / SCALES[::2]
        return run(*gains, feedback, lag, start.copy(), np.zeros((3, 6)), steps)

    def check(best, cost, mean):
        def holds(least, starts):
            return least in itertools.accumulate(lasts(best, SHORT, start)[0] == SHORT for start in starts)

        if cost < -SHORT and holds(11, STARTS[::17]) and holds(200, STARTS) and lasts(best, SOLVED)[0] == SOLVED:
            return genes(best)

    search(lambda rows: damping(lasts, rows), check, np.zeros(8), spread=1.0, population=10, patience=40)


def damping(lasts, rows):
    """Minus the steps survived, and less still for coming to rest."""
    ends = [lasts(row, SHORT) for row in rows]
    return np.array([-steps - (9 * SHORT * 0.75 / motion if motion else 0) for steps, motion in ends])


with_velocities() if PROBLEM == "double-pole" else without_velocities()
