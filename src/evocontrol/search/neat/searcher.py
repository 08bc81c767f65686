"""NEAT's generations: who breeds with whom, and which species go on."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from evocontrol.controllers.networks.genomes import Genomes, is_node
from evocontrol.controllers.networks.space import NetworkSpace
from evocontrol.search.base import Searcher
from evocontrol.search.neat.breeding import Breeder
from evocontrol.search.neat.speciation import speciate
from evocontrol.search.ranking import better

if TYPE_CHECKING:
    from evocontrol.search.neat.settings import NEAT

THRESHOLD_STEP = 1.1
RESTART_GROWTH = 1.25
SMOOTHING = 0.25  # the weight of the latest batch in a species' standing under noise


class NEATSearcher(Searcher):
    """`species` gives each genome's species. Arrays about species are indexed by it."""

    _STATE = (
        "species", "threshold", "_keys", "_values", "_traits", "_founded", "_ids", "_records", "_standings", "_idle",
        "restarts", "_lowest", "_lowest_at",
    )  # fmt: skip

    def __init__(
        self,
        settings: NEAT,
        space: NetworkSpace,
        seed: int | np.random.SeedSequence,
        start: np.ndarray | None,
        noisy: bool,
    ) -> None:
        super().__init__(seed)
        self.settings, self.space, self.noisy = settings, space, noisy
        self._breeder = Breeder(settings, space, self.rng)
        self._start = None if start is None else Genomes.from_rows(start)
        self.restarts = self._founded = 0
        self._begin()

    def _begin(self) -> None:
        self.threshold = self.settings.threshold
        self._ids = np.empty(0, np.int64)  # a species keeps its id for life
        self._records, self._standings = np.empty((0, 0)), np.empty(0)  # a row for each species
        self._idle = np.empty(0, np.intp)  # generations since each record was set
        self._lowest, self._lowest_at = np.empty(0), self.generation  # the best cost since this beginning
        if self._start is None:
            self._settle(self._breeder.first_genomes(), None)
        else:
            parents = np.zeros(self.settings.population, np.intp)
            self._settle(self._breeder.children(self._start, parents, parents, copies=1), None)

    def _is_trapped(self, lowest: np.ndarray) -> bool:
        """Whether the whole population has stopped improving. Each restart waits longer than the last."""
        if self.noisy or self.settings.restart is None:
            return False
        if not self._lowest.size or lowest.tolist() < self._lowest.tolist():
            self._lowest, self._lowest_at = lowest, self.generation
        return self.generation - self._lowest_at >= self.settings.restart * RESTART_GROWTH**self.restarts

    @property
    def _genomes(self) -> Genomes:
        return Genomes.of(self._keys, self._values, self._traits, len(self.species))

    def _propose(self) -> np.ndarray:
        return self._genomes.rows()

    def _learn(self, candidates: np.ndarray, costs: np.ndarray) -> None:
        settings, count = self.settings, len(costs)
        order = self._order
        if self._is_trapped(costs[order[0]]):
            self.restarts += 1
            return self._begin()
        ranks = _ranks(costs, order)
        sizes = np.bincount(self.species)
        members = order[self.species[order].argsort(kind="stable")]  # by species, the best first
        firsts = sizes.cumsum() - sizes
        champions = members[firsts]
        # Fitness sharing: a species earns the mean of its members' fitness, however many they are.
        shares = np.bincount(self.species, (1 - ranks / count) ** settings.pressure) / sizes

        self._track_progress(costs[champions], shares)
        thriving = self._idle < settings.stagnation
        leading = ranks[champions].argsort(kind="stable")
        thriving[leading[: settings.protected_species]] = True
        quotas = _apportion(shares * thriving, count - 1, self.rng.random())
        quotas[leading[0]] += 1

        elites = np.minimum(np.minimum(sizes, quotas), settings.elitism) * (sizes >= settings.elite_species_size)
        elites[leading[0]] = max(elites[leading[0]], min(1, settings.elitism))
        copied = members[np.arange(count) < (firsts + elites).repeat(sizes)]
        mothers, fathers = self._pairs(members, firsts, sizes, quotas - elites, ranks)
        parents = self._genomes
        children = self._breeder.children(
            parents, np.concatenate((copied, mothers)), np.concatenate((copied, fathers)), len(copied)
        )
        alive = quotas.nonzero()[0]
        self._keep_species(alive)
        self._settle(children, parents.take(champions[alive]))

    def _track_progress(self, champion_costs: np.ndarray, shares: np.ndarray) -> None:
        """Count the generations since each species did better than ever. New species come last."""
        known = len(self._idle)
        scores = champion_costs
        standings = shares.copy()
        if self.noisy:
            # Costs of different batches cannot be compared, and a champion may be lucky. How all the members
            # rank against the other species, over several batches, suffers from neither.
            standings[:known] += (1 - SMOOTHING) * (self._standings - shares[:known])
            scores = -standings[:, None]
        idle = np.zeros(len(shares), np.intp)
        if known:
            stuck = (~better(scores[:known], self._records)).nonzero()[0]
            idle[stuck], scores[stuck] = self._idle[stuck] + 1, self._records[stuck]
        self._records, self._standings, self._idle = scores, standings, idle

    def _keep_species(self, kept: np.ndarray) -> None:
        self._ids, self._idle = self._ids[kept], self._idle[kept]
        self._records, self._standings = self._records[kept], self._standings[kept]

    def _pairs(
        self, members: np.ndarray, firsts: np.ndarray, sizes: np.ndarray, births: np.ndarray, ranks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The fitter and the other parent of each child; the same one twice for a child without crossover."""
        settings = self.settings
        homes = np.arange(len(sizes)).repeat(births)
        breeders = np.ceil(sizes * settings.survival)
        first, second, mating, abroad = self.rng.random((4, len(homes)))
        mates = np.where(
            mating < settings.crossover * settings.interspecies, homes[(abroad * len(homes)).astype(np.intp)], homes
        )
        one = members[firsts[homes] + (first * breeders[homes]).astype(np.intp)]
        other = members[firsts[mates] + (second * breeders[mates]).astype(np.intp)]
        other = np.where(mating < settings.crossover, other, one)
        fitter = np.where(ranks[other] < ranks[one], other, one)
        return fitter, one + other - fitter

    def _settle(self, genomes: Genomes, representatives: Genomes | None) -> None:
        """Make these genomes the population, and divide them into species."""
        target = self.settings.species
        most = min(target or len(genomes), len(genomes) // 2)
        species = speciate(genomes, representatives, self.threshold, most, self.settings)
        peopled = np.bincount(species, minlength=len(self._idle)) > 0
        if not peopled.all():
            self._keep_species(peopled[: len(self._idle)])
            species = (peopled.cumsum() - 1)[species]
        count = int(np.count_nonzero(peopled))
        if founded := count - len(self._ids):
            self._ids = np.append(self._ids, self._founded + 1 + np.arange(founded))
            self._founded += founded
        if target is not None:
            step = THRESHOLD_STEP if count >= most else 1 / THRESHOLD_STEP
            self.threshold = min(max(self.threshold * step, 1e-3), 1e6)
        self.species = species
        self._keys, self._values, self._traits = genomes.keys, genomes.values, genomes.traits

    def statistics(self) -> dict[str, Any]:
        count = len(self.species)
        nodes = is_node(self._keys)
        return {
            "species": dict(zip(map(str, self._ids.tolist()), np.bincount(self.species).tolist(), strict=True)),
            "restarts": self.restarts,
            "hidden_nodes": int(np.count_nonzero(nodes)) / count - self.space.outputs,
            "links": int(np.count_nonzero(self._traits[~nodes])) / count,
        }


def _ranks(costs: np.ndarray, order: np.ndarray) -> np.ndarray:
    """How many candidates are better than each."""
    ordered = costs[order]
    places = np.arange(len(order))
    places[1:] *= (ordered[1:] != ordered[:-1]).any(axis=1)
    ranks = np.empty_like(places)
    ranks[order] = np.maximum.accumulate(places)
    return ranks


def _apportion(shares: np.ndarray, total: int, offset: float) -> np.ndarray:
    """Whole numbers that add up to `total`, each within one of its share and right on average."""
    running = shares.cumsum()
    ends = np.minimum((running / running[-1] * total + offset).astype(np.intp), total)
    ends[1:] -= ends[:-1].copy()
    return ends
