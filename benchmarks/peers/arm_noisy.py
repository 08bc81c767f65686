"""`arm-noisy` with pycma and Numba. Noise calls for many episodes, so vector lanes repay their longer compile."""

from benchmarks.peers.arm import DT, MASSES, PENALTY, STEPS, TARGETS, genes_of
from benchmarks.peers.compiled import LANES, compiled, f, in_lanes, tanh
from benchmarks.peers.search import np, rng, search

MOST = 15.6  # the bar, less twice the standard error of the last check
NOISE = f(0.02) * (2 * rng.random(2**20, f) - 1) ** 3
FIELDS = ["x", "v", "past", "ended", "failed", "seconds", "miss"]


def draw(count):
    mass, target = np.resize(MASSES, count), np.resize(TARGETS, count)
    return {
        "target": target,
        "most": 20 / mass,
        "factor": np.sqrt(mass * target / 50),
        "slowness": np.sqrt(mass / 20 / target),
        "noise": rng.integers(len(NOISE) - 3 * LANES * (STEPS + 1), size=count),
    }


@compiled
def run(blocks, steps, noise):
    for number in range(len(blocks)):
        b = blocks[number]
        k, a2, a3, b1, b2, b3 = b.genes[0], b.genes[1], b.genes[2], b.genes[3], b.genes[4], b.genes[5]
        for step in range(steps):
            now, ended = noise[int(b.noise[0]) + 3 * LANES * step :], f(0)
            for n in range(LANES):
                x, v, target = b.x[n], b.v[n], b.target[n]
                e, w = f(1) - (x + now[n]) / target, (v + now[LANES + n]) * b.slowness[n]
                signal = k * b.factor[n] * (e * (f(1) + e * (a2 + e * a3)) + w * (b1 + w * (b2 + w * b3)))
                going = f(1) - b.ended[n]
                push = b.most[n] * tanh(f(2) * signal + now[2 * LANES + n])
                x, v = x + going * f(DT) * (v + push * f(DT / 2)), v + going * f(DT) * push
                reading = x + now[3 * LANES + n]
                past = f(1) if reading > f(0.5) * target else b.past[n]
                fails = going * past if abs(target - reading) > target else f(0)
                arrives = (abs(target - x) <= f(0.01)) & (abs(v) < f(0.01))
                b.x[n], b.v[n], b.past[n], b.miss[n] = x, v, past, abs(target - x) + abs(v)
                b.failed[n] += fails
                b.seconds[n] += going * f(DT)
                b.ended[n] = f(1) if arrives else b.ended[n] + fails
                ended += b.ended[n]
            if ended == LANES:
                break


def episodes(rows, count, steps):
    end = in_lanes(run, FIELDS, genes_of(rows), draw(count), steps, NOISE)
    return np.where(end["failed"], PENALTY, np.where(end["ended"], end["seconds"], STEPS * DT)), end["miss"]


def costs(rows):
    times, misses = episodes(rows, 64, STEPS // 2)
    return 8 * (np.minimum(times, 20) + np.minimum(misses, 1)).mean(axis=1)


def check(best, cost, mean):
    if cost > MOST + 0.2:
        return None
    for count, most in ((512, MOST + 0.1), (4096, MOST), (32_768, MOST)):
        times = episodes(mean[None], count, STEPS)[0]
        if 8 * times.mean() > most or np.mean(times < STEPS * DT) < 0.96:
            return None
    return genes_of(mean[None])[0]


search(costs, check, start=np.zeros(6), spread=1.0, population=48, patience=50)
