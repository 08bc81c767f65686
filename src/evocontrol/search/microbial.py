"""The microbial genetic algorithm: tournaments between neighbours on a ring, whose loser takes on genes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from evocontrol.errors import InputError, positive, whole
from evocontrol.model.fixed import settle
from evocontrol.search.base import Search, Searcher, check_batch
from evocontrol.search.ranking import better
from evocontrol.search.space import Space

_LEAST_ARC = 250  # members of the ring for each tournament of a round


@dataclass(frozen=True)
class Microbial(Search):
    """Harvey's microbial GA. One round of `ask` and `tell` is one tournament in each run.

    A population of 500 or more holds one for every 250 members at once, too far apart to share any.

    Genes start uniform in their ranges (in the logarithm, on a log scale). Mutation multiplies them, so it
    never changes a sign or a zero. A bounded gene then stops at its bounds; the paper's are not bounded.

    Args:
        population: Members on the ring. That many tournaments are one generation.
        deme: The second contestant is one of this many members after the first (at most, all the others).
        recombination: The chance that the loser takes each gene, or group of genes, from the winner.
        mutation: Each of the loser's genes is then multiplied by 1 + U(−mutation, mutation).
        runs: Independent populations that share each batch.
    """

    population: int = 20
    deme: int = 5
    recombination: float = 0.5
    mutation: float = 0.01
    runs: int = 1

    def __post_init__(self) -> None:
        settle(
            self,
            population=whole(self.population, "population", least=2),
            deme=whole(self.deme, "deme"),
            recombination=_share(self.recombination, "recombination"),
            mutation=_share(self.mutation, "mutation"),
            runs=whole(self.runs, "runs"),
        )

    def start(
        self,
        space: Any,
        seed: int | np.random.SeedSequence = 0,
        *,
        start: np.ndarray | None = None,
        noisy: bool = False,
    ) -> MicrobialSearcher:
        """`start` is one candidate, which joins every run, or whole populations: [runs ×] population × n."""
        return MicrobialSearcher(self, Space(space), seed, start)


class MicrobialSearcher(Searcher):
    """`populations` is runs × population × n. A batch is pairs of contestants, run by run."""

    STATE = ("populations",)

    def __init__(
        self, settings: Microbial, space: Space, seed: int | np.random.SeedSequence, start: np.ndarray | None
    ) -> None:
        super().__init__(seed)
        self.settings, self.space = settings, space
        shape = (settings.runs, settings.population, space.size)
        check_batch(settings.runs * settings.population, space.size)
        self.populations = space.unscale(self.rng.random(shape))
        given = None if start is None else space.check(start, "start", shape[2:], shape[1:], shape)
        self._has_start = given is not None and given.ndim == 1
        if self._has_start:
            self.populations[:, 0] = given
        elif given is not None:
            self.populations[:] = given
        labels = [index if gene.group is None else (gene.group,) for index, gene in enumerate(space.genes)]
        numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
        self._groups, self._group_count = np.array([numbers[label] for label in labels]), len(numbers)
        self._at_once = max(1, settings.population // max(_LEAST_ARC, settings.deme + 1))
        # For each tournament of a round: its run, how far round the ring it is from that run's first, and its pair.
        self._runs, arcs = np.divmod(np.arange(settings.runs * self._at_once), self._at_once)
        self._offsets = arcs * settings.population // self._at_once
        self._pairs = np.zeros((len(self._runs), 2), dtype=int)

    def propose(self) -> np.ndarray:
        runs, population, n = self.populations.shape
        first = self.rng.integers(population, size=(runs,))
        if self._has_start and not self.generation:
            first[:] = 0
        first = first[self._runs] + self._offsets
        ahead = self.rng.integers(1, min(self.settings.deme, population - 1), size=len(first), endpoint=True)
        self._pairs[:, 0], self._pairs[:, 1] = first % population, (first + ahead) % population
        return self.populations[self._runs[:, None], self._pairs].reshape(-1, n)

    def learn(self, candidates: np.ndarray, costs: np.ndarray) -> None:
        runs, mutation = self._runs, self.settings.mutation
        second_wins = better(costs[1::2], costs[::2]).astype(int)
        tournaments = np.arange(len(runs))
        winners, losers = self._pairs[tournaments, second_wins], self._pairs[tournaments, 1 - second_wins]
        taken = self.rng.random((len(runs), self._group_count)) < self.settings.recombination
        genes = np.where(taken[:, self._groups], self.populations[runs, winners], self.populations[runs, losers])
        mutated = genes * (1 + self.rng.uniform(-mutation, mutation, genes.shape))
        self.populations[runs, losers] = self.space.confined(mutated)

    def favourites(self) -> np.ndarray:
        """Every member, run by run: a tournament leaves no score behind to choose by."""
        return self.populations.reshape(-1, self.space.size).copy()

    @property
    def rounds(self) -> int:
        return round(self.settings.population / self._at_once)

    def statistics(self) -> dict[str, Any]:
        return {"tournaments": self.generation * len(self._runs)}


def _share(value: Any, what: str) -> float:
    number = positive(value, what, or_zero=True)
    if number > 1:
        raise InputError(f"{what} must be from 0 to 1, but is {value!r}. Write 1% as 0.01.")
    return number
