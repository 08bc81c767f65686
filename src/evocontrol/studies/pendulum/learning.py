"""Many runs of NEAT at once, by the paper's rules: each network gets one episode of its own."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

import evocontrol as ec
from evocontrol.controllers.network import Grown
from evocontrol.engine.blocks.base import Batch
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.model import scenarios as sets
from evocontrol.model.traced import TracedProblem
from evocontrol.problems import cartpole
from evocontrol.run.evolution import stacked

POPULATION = 150  # as in the paper
GENERATIONS = 30  # likewise
FRESH_EPISODES = 100  # that each winner is tested on
MIDDLING = 12.0  # seconds; a tenth of the goal
_RUNS_IN_A_BATCH = 25  # whose generations are simulated together


class PendulumCondition(NamedTuple):
    name: str
    penalty: float  # for each metre that the cart travels
    recurrent: bool = False
    pushed: bool = False

    @property
    def slug(self) -> str:
        return self.name.replace(" ", "-")


TIME_ONLY = PendulumCondition("time only", 0.0)
PENALTY = PendulumCondition("distance penalty", 0.1)
RECURRENT = PendulumCondition("recurrent", 0.1, recurrent=True)
PUSHED = PendulumCondition("pushes", 0.1, pushed=True)
CONDITIONS = TIME_ONLY, PENALTY, RECURRENT, PUSHED


def watched(problem: ec.Problem) -> TracedProblem:
    """A problem whose episodes give the cart's travel and the force's chatter, for `episodes`.

    Fitness is put together outside the kernel: in float32, 14,400 would swallow any penalty under a centimetre.
    """
    return problem.replace(minimize=ec.Travel("cart_position").mean() + ec.Chatter().mean(), require=()).traced


@cache
def problem(pushed: bool) -> TracedProblem:
    return watched(cartpole.problem(pushed=pushed))


class TrialResults(NamedTuple):
    """Each is networks × episodes."""

    seconds: np.ndarray
    balanced: np.ndarray
    travel: np.ndarray  # of the cart, in metres
    chatter: np.ndarray  # the force's total variation, in newtons a second

    def typical(self, values: np.ndarray) -> np.ndarray:
        """Each network's mean over its balanced episodes. Networks with none are left out."""
        counts = self.balanced.sum(axis=1)
        return np.where(self.balanced, values, 0).sum(axis=1)[counts > 0] / counts[counts > 0]


def episodes(
    problem: TracedProblem, batch: Batch, scenarios: sets.Scenarios, options: Options, paired: bool = False
) -> TrialResults:
    run = run_episodes(problem, batch, scenarios, options, paired=paired)
    return TrialResults(run.steps * problem.dt, run.outcome == ec.Outcome.TIMEOUT, *run.metrics)


def fresh_scenarios(problem: TracedProblem, count: int, seed: int) -> sets.Scenarios:
    return sets.draw(problem, count, np.random.default_rng([seed, len(CONDITIONS)]))


@dataclass
class Balancers:
    """One network from each run that found a balancer."""

    form: Grown
    pushed: bool
    runs: np.ndarray  # their numbers
    genomes: np.ndarray
    seed: int
    options: Options

    def tried(self, pushed: bool) -> TrialResults:
        """On episodes that no run met."""
        if not len(self.runs):
            return TrialResults(*(np.empty((0, FRESH_EPISODES), kind) for kind in (float, bool, float, float)))
        scenarios = fresh_scenarios(problem(pushed), FRESH_EPISODES, self.seed)
        return episodes(problem(pushed), pack(self.form, self.genomes, FRESH_EPISODES), scenarios, self.options)

    @cached_property
    def fresh(self) -> TrialResults:
        return self.tried(self.pushed)

    @cached_property
    def sizes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each one's hidden nodes and links, without those that cannot affect the force."""
        programs = [self.form.program(genome) for genome in self.genomes]
        return np.array([len(p.biases) - 1 for p in programs], int), np.array([len(p.weights) for p in programs], int)

    @cached_property
    def typical(self) -> ec.Controller | None:
        """The middle one, by how many fresh episodes it balances and then by how far it travels."""
        if not len(self.runs):
            return None
        ranked = np.lexsort((self.fresh.travel.mean(axis=1), -self.fresh.balanced.sum(axis=1)))
        return self.form.controller(self.genomes[ranked[len(ranked) // 2]])


@dataclass(frozen=True)
class Runs:
    """Arrays are runs × generations. The paper stops a run at its first balancer; these all go on to the end."""

    best: np.ndarray  # fitness
    mean: np.ndarray
    seconds: np.ndarray  # of all episodes together
    balancers: np.ndarray  # how many networks lasted the whole episode
    middling: np.ndarray  # how many fell, but after more than MIDDLING seconds
    first: Balancers  # the fittest of the first generation with a balancer
    last: Balancers  # the fittest of the last generation, if it balanced

    @property
    def solved(self) -> np.ndarray:
        return self.balancers.sum(axis=1) > 0

    @property
    def generations(self) -> np.ndarray:
        """To the first balancer, counting from 1; inf if there was none."""
        return np.where(self.solved, (self.balancers > 0).argmax(axis=1) + 1, np.inf)


def learned(condition: PendulumCondition, runs: int, seed: int, options: Options) -> Runs:
    """A run's course depends on the seed and its own number, and not on how many runs there are."""
    task = problem(condition.pushed)
    form = ec.Network(recurrent=condition.recurrent, scaled=False).bind(task.interface)
    curves = np.zeros((5, runs, GENERATIONS))
    first, last = dict[int, np.ndarray](), dict[int, np.ndarray]()
    for numbers in np.array_split(np.arange(runs), -(-runs // _RUNS_IN_A_BATCH)):
        streams = [np.random.SeedSequence([seed, CONDITIONS.index(condition), run]).spawn(2) for run in numbers]
        searchers = [ec.NEAT(POPULATION).start(form.space(), stream, noisy=True) for stream, _ in streams]
        rngs = [np.random.default_rng(stream) for _, stream in streams]
        for generation in range(GENERATIONS):
            genomes = _joined([searcher.ask() for searcher in searchers])
            shares = np.vstack([rng.random((POPULATION, len(task.drawn) + 1)) for rng in rngs])
            scored = episodes(task, pack(form, genomes, 1), sets.from_shares(task, shares), options, paired=True)
            seconds, balanced, travel, _ = (values.reshape(-1, POPULATION) for values in scored)
            fitness = seconds**2 - condition.penalty * travel
            middling = (seconds > MIDDLING) & ~balanced
            totals = (values.sum(axis=1) for values in (seconds, balanced, middling))
            curves[:, numbers, generation] = fitness.max(axis=1), fitness.mean(axis=1), *totals
            for place in np.flatnonzero(balanced.any(axis=1)):
                fittest = genomes[place * POPULATION + np.where(balanced[place], fitness[place], -np.inf).argmax()]
                first.setdefault(numbers[place], fittest.copy())
                if generation == GENERATIONS - 1:
                    last[numbers[place]] = fittest.copy()
            for searcher, values in zip(searchers, fitness, strict=True):
                searcher.tell(-values)

    def winners(found: dict[int, np.ndarray]) -> Balancers:
        genomes = stacked([found[run] for run in sorted(found)]) if found else np.empty((0, 0))
        return Balancers(form, condition.pushed, np.array(sorted(found), int), genomes, seed, options)

    best, mean, lasted, balancers, middling = curves
    return Runs(best, mean, lasted, balancers.astype(int), middling.astype(int), winners(first), winners(last))


def _joined(populations: list[np.ndarray]) -> np.ndarray:
    """One batch, with zeros after the shorter genomes."""
    batch = np.zeros((len(populations), POPULATION, max(rows.shape[1] for rows in populations)))
    for target, rows in zip(batch, populations, strict=True):
        target[:, : rows.shape[1]] = rows
    return batch.reshape(-1, batch.shape[2])
