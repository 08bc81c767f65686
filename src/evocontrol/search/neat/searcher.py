"""NEAT's generations: who breeds with whom, and which species go on."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from evocontrol.controllers.networks.genomes import Genomes, is_node
from evocontrol.controllers.networks.space import NetworkSpace
from evocontrol.search.base import Searcher
from evocontrol.search.neat.breeding import GenomeBreeder
from evocontrol.search.neat.speciation import speciate
from evocontrol.search.neat.species import Species

if TYPE_CHECKING:
    from evocontrol.search.neat.settings import NEAT

THRESHOLD_STEP = 1.1  # the factor by which the compatibility threshold moves in a generation
THRESHOLD_RANGE = (1e-3, 1e6)  # that it stays within
RESTART_GROWTH = 1.25  # of the wait for progress, after each restart
MOST_SPECIES = 500  # so that no threshold makes the work grow as the population squared
MOST_DISTANCES = 25_000_000  # between genomes in a generation, likewise
PATIENCE = 20  # generations
# Under noise, a newcomer counts as having ranked this far down the population in the batch before.
NEWCOMER = 0.1
FREE_GENES = 12  # that a genome may have beyond twice the first ones' size
PARSIMONY = 0.02  # the share of the population by which each further gene sets it back


class NEATSearcher(Searcher):
    """With noisy costs, `best` is the genome that has ranked highest of late, not the luckiest ever."""

    STATE = (
        *(f"_genomes.{name}" for name in ("keys", "values", "traits", "bounds")),
        *(f"_species.{name}" for name in Species.STATE),
        *("threshold", "restarts", "_homes", "_past_ranks", "_lowest", "_lowest_at"),
    )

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
        self._breeder = GenomeBreeder(settings, space, self.rng)
        self._start = None if start is None else Genomes.from_rows(start)
        self._species, self.restarts = Species(), 0
        self._past_ranks = np.empty(0)  # of the genomes that were copied, which come first
        self._begin()

    def _begin(self) -> None:
        self.threshold, self._species = self.settings.threshold, Species(self._species.founded)
        self._lowest, self._lowest_at = np.empty(0), self.generation  # the best cost since this beginning
        if self._start is None:
            self._populate(self._breeder.first_genomes(), None)
        else:
            parents = np.zeros(self.settings.population, np.intp)
            self._populate(self._breeder.children(self._start, parents, parents, copies=1), None)

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        # These numbers become the sizes of arrays, and they come from a file.
        genomes, homes, count = self._genomes, self._homes, self.settings.population
        bounds = Genomes.of(genomes.keys, genomes.values, genomes.traits, count).bounds
        if not (np.array_equal(genomes.bounds, bounds) and 0 <= homes.min() <= homes.max() < len(self._species.ids)):
            raise ValueError("its genomes and species do not agree")

    def propose(self) -> np.ndarray:
        return self._genomes.rows()

    def learn(self, candidates: np.ndarray, costs: np.ndarray) -> None:
        settings, count, order = self.settings, len(costs), self.order
        ranks = _ranks(costs, order) / count
        if self.noisy:
            past = np.full(count, NEWCOMER)
            past[: len(self._past_ranks)] = self._past_ranks
            lasting = (ranks + past) / 2
            order = lasting.argsort(kind="stable")
            self.best, self.best_cost = candidates[order[0]].copy(), costs[order[0]].copy()
        elif self._is_trapped(costs[order[0]]):
            self.restarts += 1
            return self._begin()
        order, ranks = self._parsimonious(order, ranks, lasting if self.noisy else ranks)
        sizes = np.bincount(self._homes)
        members = order[self._homes[order].argsort(kind="stable")]  # by species, the best first
        firsts = sizes.cumsum() - sizes
        champions = members[firsts]
        # Fitness sharing: a species earns the mean of its members' fitness, however many they are.
        shares = np.bincount(self._homes, (1 - ranks) ** settings.pressure) / sizes
        self._species.observe(costs[champions], shares, self.noisy)
        quotas, elites = self._quotas(shares, sizes, ranks[champions], self._homes[order[0]])

        copied = members[np.arange(count) < (firsts + elites).repeat(sizes)]
        if self.noisy:
            self._past_ranks = lasting[copied]
        mothers, fathers = self._pairs(members, firsts, sizes, quotas - elites, ranks)
        children = self._breeder.children(
            self._genomes, np.concatenate((copied, mothers)), np.concatenate((copied, fathers)), len(copied)
        )
        alive = quotas.nonzero()[0]
        self._species.keep(alive)
        self._populate(children, self._genomes.take(champions[alive]))

    def _parsimonious(self, order: np.ndarray, ranks: np.ndarray, record: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The order and ranks with large genomes set back, so that genes which do nothing cannot pile up.

        Genes are added more often than removed, and once costs differ only by chance nothing else opposes that.
        """
        settings, space = self.settings, self.space
        first_size = (space.inputs + 1) * space.outputs + settings.initial_hidden * (space.inputs + 1 + space.outputs)
        free = 2 * max(first_size, 0 if self._start is None else int(self._start.sizes[0])) + FREE_GENES
        setbacks = PARSIMONY * np.maximum(self._genomes.sizes - free, 0)
        if not (setbacks.any() and (settings.remove_link or settings.remove_node)):
            return order, ranks
        setbacks -= setbacks.min()
        setbacks[order[0]] = 0
        return order[(record + setbacks)[order].argsort(kind="stable")], np.minimum(ranks + setbacks, 1)

    def _is_trapped(self, lowest: np.ndarray) -> bool:
        """Whether the whole population has stopped improving. Each restart waits longer than the last."""
        if not self._lowest.size or lowest.tolist() < self._lowest.tolist():
            self._lowest, self._lowest_at = lowest.copy(), self.generation
        wait = self.settings.restart
        return wait is not None and self.generation - self._lowest_at >= wait * RESTART_GROWTH**self.restarts

    def _quotas(
        self, shares: np.ndarray, sizes: np.ndarray, champion_ranks: np.ndarray, leader: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each species' places in the next generation, and how many of them go to unchanged copies."""
        settings = self.settings
        thriving = self._species.idle < settings.stagnation
        thriving[champion_ranks.argsort(kind="stable")[: settings.protected_species]] = True
        thriving[leader] = True
        quotas = _apportion(shares * thriving, settings.population - 1, self.rng.random())
        quotas[leader] += 1
        worthy = sizes >= settings.elite_species_size
        worthy[leader] = True
        # Under noise, a proven genome and the newcomer that challenges it both stay.
        most = min(settings.elitism * (1 + self.noisy), settings.population // 2)
        return quotas, np.minimum(np.minimum(sizes, quotas), most) * worthy

    def _pairs(
        self, members: np.ndarray, firsts: np.ndarray, sizes: np.ndarray, births: np.ndarray, ranks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The fitter and the other parent of each child; the same one twice for a child without crossover."""
        settings = self.settings
        homes = np.arange(len(sizes)).repeat(births)
        breeders = np.ceil(sizes * settings.survival)
        first, second, mating, abroad = self.rng.random((4, len(homes)))
        foreign = homes[(abroad * len(homes)).astype(np.intp)]
        mates = np.where(mating < settings.crossover * settings.interspecies, foreign, homes)
        one = members[firsts[homes] + (first * breeders[homes]).astype(np.intp)]
        other = members[firsts[mates] + (second * breeders[mates]).astype(np.intp)]
        other = np.where(mating < settings.crossover, other, one)
        fitter = np.where(ranks[other] < ranks[one], other, one)
        return fitter, one + other - fitter

    def _populate(self, genomes: Genomes, representatives: Genomes | None) -> None:
        """Make these genomes the population, and divide them into species."""
        wanted, known = self.settings.species, len(self._species.ids)
        most = min(wanted or MOST_SPECIES, len(genomes) // 2, MOST_SPECIES, MOST_DISTANCES // len(genomes))
        homes = speciate(genomes, representatives, self.threshold, most, self.settings)
        has_members = np.bincount(homes, minlength=known) > 0
        count = int(np.count_nonzero(has_members))
        if count < len(has_members):
            self._species.keep(has_members[:known])
            homes = (has_members.cumsum() - 1)[homes]
        self._species.found(count - len(self._species.ids))
        if wanted is not None:
            threshold = self.threshold * (THRESHOLD_STEP if count >= most else 1 / THRESHOLD_STEP)
            self.threshold = min(max(threshold, THRESHOLD_RANGE[0]), THRESHOLD_RANGE[1])
        self._genomes, self._homes = genomes, homes

    @property
    def species(self) -> np.ndarray:
        """The id of the species of each genome that `ask` gives."""
        return self._species.ids[self._homes]

    def favourites(self) -> np.ndarray | None:
        return self.best[None] if self.noisy and self.generation else None

    @property
    def patience(self) -> int:
        # A population that began again needs time to catch up.
        return PATIENCE * min(1 + self.restarts, 3)

    def statistics(self) -> dict[str, Any]:
        count, nodes = len(self._homes), is_node(self._genomes.keys)
        return {
            "species": dict(zip(map(str, self._species.ids.tolist()), np.bincount(self._homes).tolist(), strict=True)),
            "hidden_nodes": int(np.count_nonzero(nodes)) / count - self.space.outputs,
            "links": int(np.count_nonzero(self._genomes.traits[~nodes])) / count,
            "restarts": self.restarts,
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
