"""30 generations of the pendulum study, beside neat-python on a plain Python simulator; and the whole command.

Both sides use 150 networks, one episode each, and the penalised fitness. A side that evolves more balancers has more
steps to simulate, so the steps are printed too. --first compares how soon each finds its first balancer instead.
"""

import argparse
import math
import random
import subprocess
import sys
import tempfile
import time

import neat
import numpy as np
from neat_peer import population

from evocontrol.engine.dispatch import Options
from evocontrol.studies.pendulum.learning import CONDITIONS, GENERATIONS, PENALTY, POPULATION, learned

DT, STEPS = 0.02, 6_000


def episode(network, rng, pushed):
    """The steps survived, and the metres that the cart travelled."""
    x = v = rate = travel = push = 0.0
    angle, most_angle = rng.uniform(-0.01, 0.01), math.radians(12)
    for step in range(STEPS):
        sin, cos = math.sin(angle), math.cos(angle)
        if pushed and step % 100 in (0, 5):
            push = 0.0 if step % 100 else rng.uniform(-10, 10)
        force = 10 * network.activate((v + 0.5 * rate * cos, angle, v, x))[0] + push
        free = (force + 0.05 * rate * rate * sin) / 1.1
        turning = (9.81 * sin - cos * free) / (0.5 * (4 / 3 - 0.1 / 1.1 * cos * cos))
        v += DT * (free - 0.05 / 1.1 * turning * cos)
        rate += DT * turning
        x, angle, travel = x + DT * v, angle + DT * rate, travel + DT * abs(v)
        if abs(angle) > most_angle or abs(x) > 2.4:
            return step + 1, travel
    return STEPS, travel


def peer(condition, seed, stop_at_first=False):
    """The steps simulated, and the generation of the first balancer."""
    peers, rng = population(POPULATION, 4, 1, seed, feed_forward=not condition.recurrent), random.Random(seed)
    kind = neat.nn.RecurrentNetwork if condition.recurrent else neat.nn.FeedForwardNetwork
    lengths = []

    def score(genomes, config):
        lengths.append([])
        for _, genome in genomes:
            steps, travel = episode(kind.create(genome, config), rng, condition.pushed)
            genome.fitness = (steps * DT) ** 2 - condition.penalty * travel
            lengths[-1].append(steps)

    while len(lengths) < GENERATIONS and not (stop_at_first and lengths and max(lengths[-1]) == STEPS):
        peers.run(score, 1)
    first = next((number for number, steps in enumerate(lengths, 1) if max(steps) == STEPS), math.inf)
    return sum(map(sum, lengths)), first


def speed(seeds):
    began = time.perf_counter()
    their_steps = np.mean([peer(PENALTY, seed)[0] for seed in range(seeds)])
    theirs = (time.perf_counter() - began) / seeds
    print(f"{'neat-python':<36}{theirs:>8.3f} s a run {their_steps / 1e6:>6.1f} million steps")
    for label, runs, threads in (
        ("one run, with compiling", 1, 1),
        ("50 runs, one thread", 50, 1),
        ("50 runs", 50, None),
    ):
        began = time.perf_counter()
        steps = learned(PENALTY, runs, 0, Options(threads=threads)).seconds.sum() / DT / runs
        ours = (time.perf_counter() - began) / runs
        print(
            f"{'evocontrol, ' + label:<36}{ours:>8.3f} s a run {steps / 1e6:>6.1f} million steps "
            f"{theirs / ours:>6.0f}x a run {theirs / ours * steps / their_steps:>6.0f}x a step"
        )


def first_balancers(seeds):
    print(f"Runs with a balancer of {seeds}, and median generations to it")
    for condition in CONDITIONS:
        sides = {
            "neat-python": np.array([peer(condition, seed, stop_at_first=True)[1] for seed in range(seeds)]),
            "evocontrol": learned(condition, seeds, 0, Options()).generations,
        }
        cells = (f"{name} {np.isfinite(needed).sum():>3} {np.median(needed):>5.1f}" for name, needed in sides.items())
        print(f"{condition.name:<18}", *cells, sep="   ", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1, help="runs of neat-python")
    parser.add_argument("--first", action="store_true")
    parser.add_argument("--no-command", action="store_true", help="do not time the whole command")
    options = parser.parse_args()
    if options.first:
        return first_balancers(options.seeds)
    speed(options.seeds)
    if not options.no_command:
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            command = [sys.executable, "-m", "evocontrol", "study", "pendulum", "--out", folder]
            subprocess.run(command, check=True, capture_output=True)
            print(f"evocontrol study pendulum: {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    main()
