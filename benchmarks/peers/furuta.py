"""`furuta` with pycma and Numba: a mirrored 7-3-1 network with filtered rates, and the midpoint rule."""

from benchmarks.peers.compiled import LANES, compiled, f, inlined, sin_cos, tanh, wrapped
from benchmarks.peers.search import np, rng
from benchmarks.peers.swing import DEADLINE, UPRIGHT, swing_up

DT, COUNT = 0.004, 2 * np.pi / 2048
SCALES = np.array([1, 1 / 2, 2, 1, 1 / 5, 1 / 5, 1 / 5, 1] * 3 + [1] * 3)  # by the features' usual sizes


def genes_of(rows):
    return np.column_stack([rows[:, :-1] * SCALES, DT * (1 + np.exp(rows[:, -1] / 2))])


def draw(count):
    nominal = np.array([[8.4], [0.095], [0.085], [0.024], [0.129]])
    resistance, arm_mass, arm, mass, length = rng.uniform(0.9, 1.1, (5, count)) * nominal
    angle = np.pi + rng.uniform(-0.1, 0.1, count)
    reading = np.round(angle / COUNT) * COUNT
    return {
        "angle": angle - 2 * np.pi * (angle > np.pi), "lagged_sin": np.sin(reading), "lagged_cos": np.cos(reading),
        "motor": 0.042 / resistance, "inertia": (arm_mass / 12 + mass) * arm**2, "swing": mass * length**2 / 4,
        "coupling": mass * length * arm / 2, "weight": 9.81 * mass * length / 2,
    }  # fmt: skip


@inlined
def accelerations(turn, sin, cos, rate, volts, motor, inertia, swing, coupling, weight):
    a, b, c = inertia + swing * sin * sin, f(4 / 3) * swing, coupling * cos
    whirl = swing * cos * turn
    on_arm = motor * (volts - f(0.042) * turn) - f(0.00027) * turn - (f(2) * whirl + coupling * rate) * sin * rate
    on_pendulum = (whirl * turn + weight) * sin - f(0.00005) * rate
    inverse = f(1) / (a * b - c * c)
    return (b * on_arm + c * on_pendulum) * inverse, (c * on_arm + a * on_pendulum) * inverse


@compiled
def run(blocks, steps):
    for number in range(len(blocks)):
        b = blocks[number]
        g = b.genes
        quick = f(1) / g[27]
        for step in range(steps):
            late, failures = f(step + 1 >= DEADLINE / DT), f(0)
            for n in range(LANES):
                b.arm[n] = np.floor(b.position[n] * f(1 / COUNT) + f(0.5)) * f(COUNT)
                b.read[n] = np.floor(b.angle[n] * f(1 / COUNT) + f(0.5)) * f(COUNT)
                b.sin[n], b.cos[n] = sin_cos(b.read[n])
                b.arm_rate[n] = (b.arm[n] - b.lagged_arm[n]) * quick
                b.sin_rate[n], b.cos_rate[n] = (
                    (b.sin[n] - b.lagged_sin[n]) * quick,
                    (b.cos[n] - b.lagged_cos[n]) * quick,
                )
                b.lagged_arm[n] += f(DT) * b.arm_rate[n]
                b.lagged_sin[n] += f(DT) * b.sin_rate[n]
                b.lagged_cos[n] += f(DT) * b.cos_rate[n]
                b.sum[n] = 0
            for k in range(3):
                w = g[8 * k], g[8 * k + 1], g[8 * k + 2], g[8 * k + 3], g[8 * k + 4], g[8 * k + 5], g[8 * k + 6]
                bias, output = g[8 * k + 7], g[24 + k]
                for n in range(LANES):
                    odd = w[0] * b.arm[n] + w[1] * b.read[n] + w[2] * b.sin[n]
                    odd += w[4] * b.arm_rate[n] + w[5] * b.sin_rate[n]
                    even = w[3] * b.cos[n] + w[6] * b.cos_rate[n] + bias
                    b.sum[n] += output * (tanh(even + odd) - tanh(even - odd))
            for n in range(LANES):
                volts, turn, rate = f(3) * tanh(b.sum[n]), b.velocity[n], b.rate[n]
                plant = b.motor[n], b.inertia[n], b.swing[n], b.coupling[n], b.weight[n]
                arm, turning = accelerations(turn, b.sin[n], b.cos[n], rate, volts, *plant)
                sin, cos = sin_cos(b.angle[n] + f(DT / 2) * rate)
                mid_turn, mid_rate = turn + f(DT / 2) * arm, rate + f(DT / 2) * turning
                arm, turning = accelerations(mid_turn, sin, cos, mid_rate, volts, *plant)
                x, angle = b.position[n] + f(DT) * mid_turn, wrapped(b.angle[n] + f(DT) * mid_rate)
                b.position[n], b.angle[n], b.velocity[n], b.rate[n] = (
                    x,
                    angle,
                    turn + f(DT) * arm,
                    rate + f(DT) * turning,
                )
                b.failed[n] = f(1) if (abs(x) > f(np.pi / 2)) | (late * abs(angle) > f(UPRIGHT)) else b.failed[n]
                going = f(1) - b.failed[n]
                b.cost[n] += going * (f(1) - cos + x * x * f(1 / 4) + volts * volts * f(1 / 36))
                b.effort[n] += going * late * volts * volts
                b.lasted[n] += going
                failures += b.failed[n]
            if failures == LANES:
                break


FIELDS = ["position", "arm", "read", "sin", "cos", "arm_rate", "sin_rate", "cos_rate", "lagged_arm", "sum"]
swing_up(run, FIELDS, draw, genes_of, 28, DT, trained=6, duration=20, most_missed=0.006)
