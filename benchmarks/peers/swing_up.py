"""`swing-up` with pycma and Numba: a mirrored 5-3-1 network, and the midpoint rule."""

from benchmarks.peers.compiled import LANES, compiled, f, inlined, sin_cos, tanh, wrapped
from benchmarks.peers.search import np, rng
from benchmarks.peers.swing import DEADLINE, UPRIGHT, swing_up

DT = 0.02
SCALES = np.array([1, 1 / 2, 1, 1, 1 / 5, 1] * 3 + [1] * 3)  # by the features' usual sizes


def genes_of(rows):
    return rows * SCALES


def draw(count):
    cart, rod, half = rng.uniform(0.8, 1.2, (3, count)) * np.array([[1.0], [0.2], [0.3]])
    start = {"position": rng.uniform(-0.1, 0.1, count), "angle": np.pi + rng.uniform(-0.1, 0.1, count)}
    return {**start, "total": cart + rod, "moment": rod * half, "half": half, "delayed": rng.integers(2, size=count)}


@inlined
def accelerations(velocity, sin, cos, rate, force, total, moment, half):
    on_cart, on_rod = force - f(0.1) * velocity + moment * rate * rate * sin, f(9.81) * moment * sin - f(0.001) * rate
    inertia, coupling = f(4 / 3) * moment * half, moment * cos
    inverse = f(1) / (total * inertia - coupling * coupling)
    return (inertia * on_cart - coupling * on_rod) * inverse, (total * on_rod - coupling * on_cart) * inverse


@compiled
def run(blocks, steps):
    for number in range(len(blocks)):
        b = blocks[number]
        g = b.genes
        for step in range(steps):
            late, failures = f(step + 1 >= DEADLINE / DT), f(0)
            for n in range(LANES):
                b.sin[n], b.cos[n] = sin_cos(b.angle[n])
                b.sum[n] = 0
            for k in range(3):
                w = g[6 * k], g[6 * k + 1], g[6 * k + 2], g[6 * k + 3], g[6 * k + 4], g[6 * k + 5], g[18 + k]
                for n in range(LANES):
                    odd = w[0] * b.position[n] + w[1] * b.velocity[n] + w[2] * b.sin[n] + w[4] * b.rate[n]
                    even = w[3] * b.cos[n] + w[5]
                    b.sum[n] += w[6] * (tanh(even + odd) - tanh(even - odd))
            for n in range(LANES):
                command = f(10) * tanh(b.sum[n])
                b.force[n], b.sent[n] = command + b.delayed[n] * (b.sent[n] - command), command
            for n in range(LANES):
                v, rate, force, plant = b.velocity[n], b.rate[n], b.force[n], (b.total[n], b.moment[n], b.half[n])
                cart, turning = accelerations(v, b.sin[n], b.cos[n], rate, force, *plant)
                sin, cos = sin_cos(b.angle[n] + f(DT / 2) * rate)
                mid_v, mid_rate = v + f(DT / 2) * cart, rate + f(DT / 2) * turning
                cart, turning = accelerations(mid_v, sin, cos, mid_rate, force, *plant)
                x, angle = b.position[n] + f(DT) * mid_v, wrapped(b.angle[n] + f(DT) * mid_rate)
                b.position[n], b.angle[n], b.velocity[n], b.rate[n] = x, angle, v + f(DT) * cart, rate + f(DT) * turning
                b.failed[n] = f(1) if (abs(x) > f(1)) | (late * abs(angle) > f(UPRIGHT)) else b.failed[n]
                going = f(1) - b.failed[n]
                b.cost[n] += going * (f(1) - cos + x * x + force * force * f(1 / 400))
                b.effort[n] += going * late * force * force
                b.lasted[n] += going
                failures += b.failed[n]
            if failures == LANES:
                break


FIELDS = ["sin", "cos", "sum", "force", "sent"]
swing_up(run, FIELDS, draw, genes_of, 21, DT, trained=7, duration=30, most_missed=2e-4, most_motion=0.01)
