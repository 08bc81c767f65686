"""`process`, `servo` and `two-mass-spring` with default search settings, each checked by other code than the engine.

python benchmarks/specs.py [--seeds 10] [process] [servo] [servo-95] [two-mass-spring]

`servo-95` is the servo with the 95th percentile of its settling time as the cost, in place of the worst case.
"""

import argparse
import time

import control
import numpy as np

import evocontrol as ec

BEST_IAE = {"pi": 3.070, "pid": 1.438}  # in continuous time
COUNT, DRAWS = 2 * np.pi / 1024, 5000


def timed(problem, family, seed):
    began = time.perf_counter()
    result = ec.evolve(problem, family, seed=seed)
    return result, time.perf_counter() - began


def law_of(genes, z, dt):
    """From the error to the command, as docs/pid.md gives it."""
    law = genes["kp"] + genes["ki"] * dt * z / (z - 1)
    if "kd" not in genes:
        return law
    s = 2 / dt * (z - 1) / (z + 1)
    return law + genes["kd"] * s / (genes.get("tf", genes["kd"] / genes["kp"] / 10) * s + 1)


def process(seed):
    problem = ec.builtin("process").problem
    plant = control.c2d(control.ss(control.tf(1, [5, 6, 1])), problem.dt)
    z = np.exp(1j * np.geomspace(0.01, 100, 20_000) * problem.dt)
    for family in (ec.PI(), ec.PID(n=10)):
        result, seconds = timed(problem, family, seed)
        peak = 1 / np.abs(1 + plant(z) * z**-200 * law_of(result.controller.genes, z, problem.dt)).min()
        state, sent, error = np.zeros(2), [0.0] * 200, 0.0
        for step in range(12_000):
            sent.append(result.controller.step({"y": plant.C[0] @ state}, {"y": 0})["u"])
            state = plant.A @ state + plant.B[:, 0] * (sent[step] + 1)
            error += abs(plant.C[0] @ state) * problem.dt
        over = error / BEST_IAE[family.name] - 1
        text = f"IAE {error:.4f} ({over:+.2%} from the optimum), Ms {peak:.5f}"
        yield f"process {family.name}", text, seconds, over <= 0.01 and peak <= 1.6 and seconds < 3


def servo_episodes(controller, resistance, inertia, friction, load, target):
    """Angles and volts at each step, from 20 small steps within each, with the current solved exactly."""
    design, h = controller.design, 0.005 / 20
    angle, speed, current = np.zeros((3, len(target)))
    fade = np.exp(-h * resistance / 0.5e-3)
    memory = design.start(design.interface.featurize([angle], [target]), [0.0], [0.0])
    angles, volts = [], [0 * angle, 0 * angle]
    for step in range(600):
        reading = np.floor(angle / COUNT + 0.5) * COUNT
        command, *memory = design.step(design.interface.featurize([reading], [target]), memory)
        volts.append(np.clip(command, -12, 12))
        for _ in range(20):
            steady = (volts[step] - 0.4 * speed) / resistance
            mean = steady + (current - steady) * (1 - fade) * 0.5e-3 / (h * resistance)
            current = steady + (current - steady) * fade
            free = speed + h * (0.4 * mean - 2e-3 * speed - load * (step >= 300)) / inertia
            after = free - np.clip(free, -h * friction / inertia, h * friction / inertia)
            angle, speed = angle + h * (speed + after) / 2, after
        angles.append(angle)
    return np.array(angles), np.array(volts[:600])


def servo_peaks(genes, resistance, inertia):
    """Ms for each motor: its three poles, each sampled by hand, behind two steps of delay."""
    cubic = np.zeros((len(inertia), 3, 3))
    cubic[:, 0, 1], cubic[:, 1, 1], cubic[:, 1, 2] = 1, -2e-3 / inertia, 0.4 / inertia
    cubic[:, 2, 1], cubic[:, 2, 2] = -0.4 / 0.5e-3, -resistance / 0.5e-3
    poles, vectors = np.linalg.eig(cubic)
    held = np.where(poles == 0, 0.005, np.expm1(poles * 0.005) / np.where(poles == 0, 1, poles))
    residues, z = vectors[:, 0] * np.linalg.inv(vectors)[:, :, 2] / 0.5e-3, np.exp(0.005j * np.geomspace(3, 300, 400))
    plant = sum((residues * held)[:, n, None] / (z - np.exp(poles[:, n, None] * 0.005)) for n in range(3))
    return 1 / np.abs(1 + plant * z**-2 * law_of(genes, z, 0.005)).min(axis=1)


def servo(seed, quantile=None):
    problem, family, _ = ec.builtin("servo")
    if quantile:
        problem = problem.replace(minimize=problem.minimize.metric.quantile(quantile))
    result, seconds = timed(problem, family, seed)
    ranges = (1.8, 2.2), (2.8e-3, 6.8e-3), (0.025, 0.075), (-0.3, 0.3), np.log([0.2, 3])
    rng = np.random.default_rng([seed, 77])
    resistance, inertia, friction, load, target = (rng.uniform(*ends, DRAWS) for ends in ranges)
    target = np.exp(target)
    angles, volts = servo_episodes(result.controller, resistance, inertia, friction, load, target)
    errors = angles - target
    beyond = np.abs(errors[:300]) - np.maximum(0.02 * target, 1.5 * COUNT)
    last = np.minimum(299 - (beyond[::-1] > 0).argmax(axis=0), 298)
    out, within = (beyond[last + n, np.arange(DRAWS)] for n in (0, 1))
    settling = 0.005 * (last + 1 + np.where(within > 0, 1, out / (out - within)))
    rates = {
        "overshoot": np.mean(errors[:300].max(axis=0) <= 0.05 * target),
        "Ms": np.mean(servo_peaks(result.controller.genes, resistance, inertia) <= 2),
        "load": np.mean(np.abs(errors[460:]).max(axis=0) <= 2 * COUNT),
    }
    chatter, typical = np.abs(np.diff(volts[-101:], axis=0)).sum(axis=0).mean() / 0.5, np.quantile(settling, 0.95)
    text = (
        f"95% settle by {typical:.4f} s, {', '.join(f'{k} {v:.2%}' for k, v in rates.items())}, chatter {chatter:.2f}"
    )
    is_met = min(rates.values()) >= 0.999 and chatter <= 2 and typical <= 0.29 and seconds < 5
    yield "servo-95" if quantile else "servo", text, seconds, is_met


def two_mass_spring(seed):
    result, seconds = timed(*ec.builtin("two-mass-spring")[:2], seed)
    law = ec.to_system(result.controller)

    def closed(k):
        a = [[0, 1, 0, 0], [-k, 0, k, 0], [0, 0, 0, 1], [k, 0, -k, 0]]
        return control.feedback(control.c2d(control.ss(a, [[0], [1], [0], [0]], [[0, 0, 1, 0]], 0), 0.05), law, sign=1)

    radius = max(np.abs(closed(k).poles()).max() for k in np.linspace(0.5, 2, 301))
    times = np.arange(4000) * 0.05
    position = control.initial_response(closed(1), times, np.eye(4 + law.nstates)[3]).outputs
    late, force = (
        np.abs(position[300:]).max(),
        np.abs(control.forced_response(law, times, position).outputs).max(),
    )
    text = f"largest pole {radius:.6f}, |x2| after 15 s {late:.4f}, |force| {force:.4f}"
    yield "two-mass-spring", text, seconds, radius < 1 and late < 0.1 and force <= 1


def main():
    checks = {
        "process": process,
        "servo": servo,
        "servo-95": lambda seed: servo(seed, 0.95),
        "two-mass-spring": two_mass_spring,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(checks))
    parser.add_argument("--seeds", type=int, default=10)
    arguments, outcomes = parser.parse_args(), {}
    for check in [checks[name] for name in arguments.problems]:
        for seed in range(arguments.seeds):
            for name, text, seconds, is_met in check(seed):
                print(f"{name}, seed {seed}: {text}, in {seconds:.1f} s{'' if is_met else '  MISSED'}", flush=True)
                outcomes.setdefault(name, []).append((is_met, seconds))
    for name, rows in outcomes.items():
        met, seconds = np.transpose(rows)
        print(f"{name}: all met on {met.sum():.0f} of {len(met)} seeds; median {np.median(seconds):.1f} s")


if __name__ == "__main__":
    main()
