"""What the pendulum study finds, and its runs beside neat-python's on a plain Python simulator.

Both sides use 150 networks, one episode each, and the penalised fitness. A side that evolves more balancers has more
steps to simulate, so the steps are given too.
"""

import math
import random

import neat
import numpy as np

from benchmarks.neat_peer import population
from benchmarks.runs import by_seed, seeds
from benchmarks.study import Study
from benchmarks.table import Table, count
from benchmarks.timing import timed
from evocontrol.engine.dispatch import Options
from evocontrol.studies.pendulum.learning import GENERATIONS, PENALTY, POPULATION, RECURRENT, learned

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


def peer(condition, seed, quick, stop_at_first=False):
    """The steps simulated, and the generation of the first balancer."""
    peers, rng = population(POPULATION, 4, 1, seed, feed_forward=not condition.recurrent), random.Random(seed)
    kind = neat.nn.RecurrentNetwork if condition.recurrent else neat.nn.FeedForwardNetwork
    lengths, most = [], 1 if quick else GENERATIONS

    def score(genomes, config):
        lengths.append([])
        for _, genome in genomes:
            steps, travel = episode(kind.create(genome, config), rng, condition.pushed)
            genome.fitness = (steps * DT) ** 2 - condition.penalty * travel
            lengths[-1].append(steps)

    while len(lengths) < most and not (stop_at_first and lengths and max(lengths[-1]) == STEPS):
        peers.run(score, 1)
    first = next((number for number, steps in enumerate(lengths, 1) if max(steps) == STEPS), math.inf)
    return sum(map(sum, lengths)), first


def speed(quick):
    (their_steps, _), theirs = timed(peer, PENALTY, 0, quick)
    rows = [["neat-python", f"{theirs:.1f}", f"{their_steps / 1e6:.1f}", "", ""]]
    for label, runs, threads in (
        ("one thread, with compiling", 1, 1),
        ("50 runs to a batch", 2 if quick else 50, None),
    ):
        found, seconds = timed(learned, PENALTY, runs, 0, Options(threads=threads))
        steps, ours = found.seconds.sum() / DT / runs, seconds / runs
        ratios = round(theirs / ours), round(theirs / ours * steps / their_steps)
        rows.append([f"evocontrol, {label}", f"{ours:.2f}", f"{steps / 1e6:.1f}", *ratios])
    return Table("pendulum-speed", ["", "Seconds a run", "Million steps", "Ratio a run", "Ratio a step"], rows)


def first_balancers(quick):
    def needed(condition, seed):
        return peer(condition, seed, quick, stop_at_first=True)[1]

    rows = []
    for condition, theirs in by_seed(needed, [PENALTY, RECURRENT], seeds(quick, 20)).items():
        ours = learned(condition, len(theirs), 0, Options()).generations
        cells = (f"{count(np.isfinite(side))}, at {np.median(side):g}" for side in (theirs, ours))
        rows.append(["Recurrent" if condition.recurrent else "Feed-forward", *cells])
    return Table("pendulum-first", ["Networks", "neat-python", "evocontrol"], rows)


def tables(quick):
    yield speed(quick)
    yield first_balancers(quick)
    study = Study("pendulum", quick)
    yield study.claims()
    yield study.table("classical")
