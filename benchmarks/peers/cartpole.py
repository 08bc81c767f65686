"""`cartpole` and `cartpole-pushed` with pycma and a linear law. NumPy is done before Numba has compiled."""

from benchmarks.peers.search import PROBLEM, np, rng, search

PUSH = 10.0 * (PROBLEM == "cartpole-pushed")
DT, STEPS, TRACK, FALLEN = 0.02, 6000, 2.4, np.radians(12)
SCALES = np.array([10, 10 / FALLEN, 10, 10 / TRACK])  # full force at 1 m/s, and at each limit


def reach(rows, count, steps):
    """How near each candidate's episodes come to a limit, which is at 1; or more, by the share of the time lost."""
    gains = np.repeat(rows * SCALES, count, axis=0).T.copy()
    x, v, rate, nearest, lost = np.zeros((5, len(rows) * count))
    angle, push = np.tile(rng.uniform(-0.01, 0.01, count), len(rows)), 0.0
    for step in range(steps):
        if step % 100 == 0 and step:
            push = np.tile(rng.uniform(-PUSH, PUSH, count), len(rows))
        sin, cos = np.sin(angle), np.cos(angle)
        command = gains[0] * (v + 0.5 * rate * cos) + gains[1] * angle + gains[2] * v + gains[3] * x
        force = np.minimum(np.maximum(command, -10), 10) + push * (step % 100 < 5)
        free = (force + 0.05 * rate * rate * sin) / 1.1
        turning = (9.81 * sin - cos * free) / (2 / 3 - 0.05 / 1.1 * cos * cos)
        v, rate = v + DT * (free - 0.05 / 1.1 * turning * cos), rate + DT * turning
        x, angle = x + DT * v, angle + DT * rate
        nearest = np.maximum(nearest, np.maximum(abs(x) / TRACK, abs(angle) / FALLEN))
        lost += nearest > 1
    return (np.fmin(nearest, 1) + lost / steps).reshape(len(rows), count)


def check(best, cost, mean):
    """No fall in 300 episodes shows a rate of 99% with 95% confidence."""
    if cost < 0.5 and reach(best[None], 100, 1000).max() < 0.8 and reach(best[None], 300, STEPS).max() < 1:
        return best * SCALES


search(lambda rows: reach(rows, 4, 500).mean(axis=1), check, np.zeros(4), spread=1.0, population=48, patience=20)
