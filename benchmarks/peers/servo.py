"""`servo` with pycma and Numba: a PID with a setpoint weight, a filter and anti-windup."""

from benchmarks.peers.compiled import LANES, compiled, f, in_lanes
from benchmarks.peers.search import Training, np, rng, search

DT, COUNT, SUBSTEPS, MOST_SETTLING = 0.005, 2 * np.pi / 1024, 2, 0.29
H = DT / SUBSTEPS
FIELDS = ["angle", "speed", "current", "integral", "last", "derivative", "sent", "older", "volts"]
FIELDS += ["beyond", "settling", "overshoot", "error", "chatter"]


def draw(count):
    resistance, target = rng.uniform(1.8, 2.2, count), np.exp(rng.uniform(np.log(0.2), np.log(3), count))
    return {
        "conductance": 1 / resistance,
        "lag": 0.5e-3 / resistance / H,  # of the current, in substeps; by the end of one it has settled
        "gain": H / rng.uniform(2.8e-3, 6.8e-3, count),
        "friction": rng.uniform(0.025, 0.075, count),
        "load": rng.uniform(-0.3, 0.3, count),
        "target": target,
        "setpoint": np.round(target / COUNT) * COUNT,
        "band": np.maximum(0.02 * target, 1.5 * COUNT),
    }


@compiled
def run(blocks, steps):
    for number in range(len(blocks)):
        b = blocks[number]
        kp, ki, weight = b.genes[0], b.genes[1] * f(DT), b.genes[4]
        lag = b.genes[3] + f(DT / 2)
        pole, slope, tracking = f(1) - f(DT) / lag, b.genes[2] / lag, ki / (ki + weight * kp)
        for step in range(steps):
            loaded, late, ending = f(step >= 300), f(step >= 459), f(step >= 500)
            for n in range(LANES):
                angle, speed, current, setpoint = b.angle[n], b.speed[n], b.current[n], b.setpoint[n]
                reading = np.floor(angle * f(1 / COUNT) + f(0.5)) * f(COUNT)
                integral = b.integral[n] + ki * (setpoint - reading)
                b.derivative[n], b.last[n] = pole * b.derivative[n] - slope * (reading - b.last[n]), reading
                command = kp * (weight * setpoint - reading) + integral + b.derivative[n]
                limited = min(max(command, f(-12)), f(12))
                b.integral[n] = integral + tracking * (limited - command)
                b.chatter[n] += ending * abs(b.older[n] - b.volts[n])
                b.volts[n], b.older[n], b.sent[n] = b.older[n], b.sent[n], limited
                grip = b.gain[n] * b.friction[n]
                for _ in range(SUBSTEPS):
                    steady = (b.volts[n] - f(0.4) * speed) * b.conductance[n]
                    torque = f(0.4) * (steady + (current - steady) * b.lag[n]) - f(2e-3) * speed - loaded * b.load[n]
                    free = speed + b.gain[n] * torque
                    after = free - min(max(free, -grip), grip)
                    angle, speed, current = angle + f(H / 2) * (speed + after), after, steady
                b.angle[n], b.speed[n], b.current[n] = angle, speed, current
                error, was = angle - b.target[n], b.beyond[n]
                b.beyond[n] = beyond = abs(error) - b.band[n]
                entered = (f(step) + (f(1) if beyond > f(0) else was / (was - beyond))) * f(DT)
                b.settling[n] = entered if (was > f(0)) & (step < 300) else b.settling[n]
                b.overshoot[n] = max(b.overshoot[n], error * (f(1) - loaded))
                b.error[n] = max(b.error[n], abs(error) * late)


def corner_plants(z):
    """The sampled motor and its delay, at the corners of resistance and inertia."""
    for resistance, inertia in ((1.8, 2.8e-3), (2.2, 2.8e-3), (1.8, 6.8e-3), (2.2, 6.8e-3)):
        below = np.polyadd(np.polymul([0.5e-3, resistance], [inertia, 2e-3]), [0.16])
        poles = np.roots(below)[:, None]
        residues = 0.4 / (poles * np.polyval(np.polyder(below), poles))
        lags = residues * np.expm1(poles * DT) / poles / (z - np.exp(poles * DT))
        yield (0.4 / below[-1] * DT / (z - 1) + sum(lags)) / z**2


Z = np.exp(1j * DT * np.geomspace(3, 300, 200))
S, PLANTS = 2 / DT * (Z - 1) / (Z + 1), np.array([*corner_plants(Z)])


def genes_of(rows):
    """Gains start at 1, the filter at one sample, and the weight at a half."""
    filter_time, weight = DT * (0.2 + 0.8 * np.exp(rows[:, 3])), 0.5 + 0.499 * np.sin(rows[:, 4] / 2)
    return np.column_stack([np.exp(rows[:, :3]), filter_time, weight])


def measures(rows, scenarios):
    """The settling times; each episode's nearest limit, at 1; and Ms and the mean chatter as shares of theirs."""
    genes = genes_of(rows)
    end = in_lanes(run, FIELDS, genes, scenarios, 600)
    kp, ki, kd, tf, _ = genes.T[:, :, None, None]
    peak = 1 / np.abs(1 + PLANTS * (kp + ki * DT * Z / (Z - 1) + kd * S / (tf * S + 1))).min(axis=(1, 2))
    nearest = np.maximum(end["overshoot"] / (0.05 * end["target"]), end["error"] / (2 * COUNT))
    return end["settling"], nearest, peak / 1.995, end["chatter"].mean(axis=1) / 0.5 / 1.9


training = Training(draw, fresh=128)


def costs(rows):
    settling, nearest, peak, chatter = measures(rows, training.scenarios())
    slowest = np.sort(settling[:, :128])[:, -13:].mean(axis=1)  # a steadier figure than the 95th percentile
    return slowest + np.log(np.maximum([nearest.max(axis=1), peak**4, chatter**0.2], 1)).sum(axis=0) / 2


def check(best, cost, mean):
    if cost > 1.05 * MOST_SETTLING:
        return None
    for count in (512, 5120):
        scenarios = draw(count)
        (settling,), (nearest,), (peak,), (chatter,) = measures(best[None], scenarios)
        training.keep(scenarios, nearest > 1)
        is_slow = np.quantile(settling, 0.95) > 0.99 * MOST_SETTLING
        if is_slow or nearest.max() > 1 or peak > 1 or chatter > 1:
            return None
    return genes_of(best[None])[0]


search(costs, check, start=np.zeros(5), spread=1.5, population=16, patience=30, training=training)
