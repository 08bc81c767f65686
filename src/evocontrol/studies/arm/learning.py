"""Many runs of the paper's algorithm at once: one batch holds a tournament from each."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

import evocontrol as ec
from evocontrol.controllers.family import Family, FixedForm
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.engine.evaluate import fixed_form
from evocontrol.engine.recording import channels
from evocontrol.engine.scores import Scores, score
from evocontrol.model import scenarios as sets
from evocontrol.model.traced import TracedProblem
from evocontrol.problems import arm
from evocontrol.run.survey import PlantSurvey
from evocontrol.studies.statistics import difference, median, percent

NOISE = 0.02  # the paper's level
TOURNAMENTS = 400  # in one of the paper's runs
SUMMARY = ["Best (s)", "Median (s)", "Solve all 8 (%)"]
FRESH_DRAWS = 100  # of the noise, for each case


@cache
def problem(noisy: bool = False, **settings: Any) -> TracedProblem:
    return arm.problem(noise=NOISE * noisy, **settings).traced


class ArmCondition(NamedTuple):
    order: int
    normalised: bool
    noisy: bool

    @property
    def law(self) -> str:
        return f"order {self.order}, {'Cn' if self.normalised else 'no Cn'}"

    def __str__(self) -> str:
        return f"{self.law}, {'noise' if self.noisy else 'no noise'}"

    @property
    def slug(self) -> str:
        return str(self).lower().replace(",", "").replace(" ", "-")


CONDITIONS = [ArmCondition(order, cn, noisy) for noisy, order, cn in product((False, True), (1, 3), (False, True))]


@dataclass(frozen=True)
class ArmWinners:
    """The best performer of each run."""

    problem: TracedProblem
    family: Family
    genes: np.ndarray
    total: np.ndarray  # seconds over the 8 cases, in the one evaluation that chose it
    solved: np.ndarray  # whether all 8 succeeded there
    fresh: np.ndarray  # its mean total on fresh noise

    @property
    def form(self) -> FixedForm:
        return fixed_form(self.family, self.problem)

    @property
    def best(self) -> int:
        return int(self.total.argmin())

    @property
    def controller(self) -> ec.Controller:
        return self.form.controller(self.genes[self.best])

    def row(self) -> list[Any]:
        """For a table with the columns of SUMMARY."""
        return [self.total.min(), median(self.total), percent(self.solved)]

    def take(self, runs: slice) -> ArmWinners:
        return replace(self, **{name: getattr(self, name)[runs] for name in ("genes", "total", "solved", "fresh")})


class ArmExperiments:
    """Holds what experiments share. Each has a random stream of its own, so none depends on those before it."""

    def __init__(self, runs: int, seed: int, threads: int | None) -> None:
        self.runs, self.seed, self.options = runs, seed, Options(threads=threads)

    def rng(self, *names: object) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(repr(names).encode())])

    def learned(
        self, name: str, problem: TracedProblem, family: Family, precision: str | None = None, **settings: Any
    ) -> ArmWinners:
        """The winners after the paper's number of tournaments. `settings` change those of its algorithm."""
        search, options = ec.Microbial(runs=self.runs, **settings), replace(self.options, precision=precision)
        learning = Learning(problem, family, search, self.rng(name), options)
        learning.advance()
        return learning.winners()

    @cached_property
    def learnings(self) -> dict[tuple[bool, bool], Learning]:
        """By Cn and noise. Both orders share one: the first is the third with genes of 0, which mutation keeps."""
        learnings = {}
        for normalised, noisy in product((False, True), repeat=2):
            search, rng = ec.Microbial(runs=2 * self.runs), self.rng(normalised, noisy)
            learning = Learning(problem(noisy), arm.polynomial(3, normalised), search, rng, self.options)
            higher = [name not in ("K", "B1") for name in learning.form.gene_names]
            learning.searcher.populations[: self.runs, :, higher] = 0
            learning.advance()
            learnings[normalised, noisy] = learning
        return learnings

    def by_order(self, normalised: bool, noisy: bool) -> dict[ArmCondition, ArmWinners]:
        both = self.learnings[normalised, noisy].winners()
        first, third = both.take(slice(self.runs)), both.take(slice(self.runs, None))
        return {ArmCondition(1, normalised, noisy): first, ArmCondition(3, normalised, noisy): third}

    @cached_property
    def primary(self) -> dict[ArmCondition, ArmWinners]:
        """The paper's 8 conditions after 20 generations."""
        found = {key: winners for pair in self.learnings for key, winners in self.by_order(*pair).items()}
        return {condition: found[condition] for condition in CONDITIONS}

    def record(
        self, problem: TracedProblem, family: Family, genes: np.ndarray, cases: Sequence[Mapping[str, float]]
    ) -> Motion:
        scenarios = sets.listed(problem, cases, self.rng("motion"))
        batch = pack(fixed_form(family, problem), genes, len(scenarios))
        episodes = run_episodes(problem, batch, scenarios, self.options, record_every=1)
        names = [(group, name) for group, names in channels(problem).items() for name in names]
        signals = dict(zip(names, np.moveaxis(episodes.records[..., 1:, 1:], -1, 0), strict=True))
        return Motion(
            force=signals["p", "max_force"] * np.tanh(arm.SLOPE * signals["u", "signal"]),
            seconds=episodes.steps * problem.dt,
            succeeded=episodes.outcome == ec.Outcome.SUCCESS,
        )


class Motion(NamedTuple):
    """Laws × cases, and for the force × steps, with NaN after the end."""

    force: np.ndarray
    seconds: np.ndarray
    succeeded: np.ndarray

    @property
    def swings(self) -> np.ndarray:
        """How often the force changed sign from one step to the next, by as much as its limit."""
        before, after = self.force[..., :-1], self.force[..., 1:]
        return ((before * after < 0) & (abs(after - before) >= arm.MAX_FORCE)).sum(axis=-1)


class Learning:
    def __init__(
        self, problem: TracedProblem, family: Family, search: ec.Microbial, rng: np.random.Generator, options: Options
    ) -> None:
        self.problem, self.family, self.rng, self.options = problem, family, rng, options
        self.form = fixed_form(family, problem)
        self.searcher = search.start(self.form.space(_survey(problem)), int(rng.integers(2**63)))

    def _cases(self, rounds: int) -> sets.Scenarios:
        return sets.draw(self.problem, rounds * len(self.problem.cases), self.rng)

    def _score(self, candidates: np.ndarray, scenarios: sets.Scenarios, paired: bool = True) -> Scores:
        batch = pack(self.form, candidates, len(self.problem.cases))
        return score(self.problem, batch, scenarios, self.options, paired=paired)

    def advance(self, tournaments: int = TOURNAMENTS) -> None:
        scenarios, noisy = self._cases(2 * self.searcher.settings.runs), self.problem.is_random
        seeds, known = scenarios.table[:, -1], dict[bytes, float]()
        for _ in range(tournaments):
            contestants = self.searcher.ask()
            if noisy:
                seeds[:] = self.rng.integers(2**52, size=len(seeds))  # every contestant meets its own fresh noise
                self.searcher.tell(_totals(self._score(contestants, scenarios)))
                continue
            # Only a loser changes, so about half of the contestants have been scored before.
            keys = [row.tobytes() for row in contestants]
            if new := [number for number, key in enumerate(keys) if key not in known]:
                scores = self._score(contestants[new], scenarios.take(slice(len(self.problem.cases))), paired=False)
                known.update(zip((keys[number] for number in new), _totals(scores).tolist(), strict=True))
            self.searcher.tell([known[key] for key in keys])

    def winners(self) -> ArmWinners:
        """Each run's lowest score in one last evaluation."""
        runs, members = self.searcher.settings.runs, self.searcher.favourites()
        last = self._score(members, self._cases(len(members)))
        totals = _totals(last)
        chosen = totals.reshape(runs, -1).argmin(axis=1) + np.arange(runs) * (len(members) // runs)
        fresh = totals[chosen]
        if self.problem.is_random:
            fresh = self._score(members[chosen], self._cases(runs * FRESH_DRAWS)).cost
        solved = (last.outcome[chosen] == ec.Outcome.SUCCESS).all(axis=1)
        return ArmWinners(self.problem, self.family, members[chosen], totals[chosen], solved, fresh)


_survey = cache(PlantSurvey)


def _totals(scores: Scores) -> np.ndarray:
    """Rounded, so that equal numbers of steps tie."""
    return scores.cost.round(3)


def medians(first: np.ndarray, second: np.ndarray) -> str:
    return f"{np.median(first):.1f} s against {np.median(second):.1f} s ({difference(first, second)})"
