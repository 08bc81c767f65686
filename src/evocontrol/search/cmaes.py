"""CMA-ES: sample a normal distribution, move it towards the better candidates, restart when that stalls."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evocontrol.blas import one_thread
from evocontrol.errors import InputError, positive, whole
from evocontrol.model.fixed import settle
from evocontrol.search.base import Search, Searcher, check_batch
from evocontrol.search.gaussian import Gaussian, rates_for
from evocontrol.search.space import Space
from evocontrol.search.stall import NoisyStall, Stall

DIAGONAL_ABOVE = 200  # genes; beyond this, correlations take too long to learn and to factor
MOST_CORRELATED = 5_000  # genes
LARGEST_GROWN = 4_096  # the population at which doubling ends
_LARGEST_GROWN_BATCH = 2**21  # genes × population, likewise
_WARM_STEP = 0.2  # the share of sigma that is used around a given start
_STUCK_TRIES = 4  # at each population
_FLAT_WIDENING = 1.4  # of the step size, after a generation whose candidates all tie
_WIDEST_BOUNDED = 0.4  # the largest standard deviation of a bounded gene, as a share of its range
_WIDEST_FREE = 1e6  # likewise, of a free gene
_WIDEST_FLAT = 1.0  # up to which ties widen the distribution
_NARROWEST = 1e-12  # below which a descent has ended


@dataclass(frozen=True)
class CMAES(Search):
    """The covariance matrix adaptation evolution strategy, with active updates and restarts.

    Args:
        population: Candidates in a batch. If given, it never changes. By default it starts at 4 + 3 ln n for
            n genes, and doubles at each restart.
        sigma: The first standard deviation, as a share of each gene's range.
        restarts: How often to start again after a stall, before the search is finished.
        diagonal: Learn only a scale for each gene, and no correlations. By default, above 200 genes.
        least_population: Raises the default first population, which still grows.
        tolerance: The relative gain in cost that counts as progress.
    """

    population: int | None = None
    sigma: float = 0.25
    restarts: int = 9
    diagonal: bool | None = None
    least_population: int = 0
    tolerance: float = 1e-4

    def __post_init__(self) -> None:
        if self.diagonal not in (None, True, False):
            raise InputError(f"diagonal must be True, False or None, but is {self.diagonal!r}.")
        settle(
            self,
            population=None if self.population is None else whole(self.population, "population", least=2),
            sigma=positive(self.sigma, "sigma"),
            restarts=whole(self.restarts, "restarts", least=0),
            least_population=whole(self.least_population, "least_population", least=0),
            tolerance=positive(self.tolerance, "tolerance", or_zero=True),
        )

    def start(
        self,
        space: Any,
        seed: int | np.random.SeedSequence = 0,
        *,
        start: np.ndarray | None = None,
        noisy: bool = False,
    ) -> CMAESSearcher:
        return CMAESSearcher(self, Space(space), seed, start, noisy)


class CMAESSearcher(Searcher):
    """A series of descents, each with twice the population of the last."""

    def __init__(
        self,
        settings: CMAES,
        space: Space,
        seed: int | np.random.SeedSequence,
        start: np.ndarray | None,
        noisy: bool,
    ) -> None:
        super().__init__(seed)
        n = space.size
        self.settings, self.space, self.noisy = settings, space, noisy
        self.diagonal = n > DIAGONAL_ABOVE if settings.diagonal is None else bool(settings.diagonal)
        if not self.diagonal and n > MOST_CORRELATED:
            raise InputError(
                f"A full covariance matrix takes at most {MOST_CORRELATED:,} genes, but there are {n:,}. "
                "Leave out diagonal=False."
            )
        self.population = settings.population or max(4 + int(3 * math.log(n)), settings.least_population)
        check_batch(self.population, n)
        self.stalls = 0
        self.longest = 0  # the most generations that a descent has taken
        self.ended = np.empty((0, n))  # where the previous descent ended
        home = space.guess() if start is None else space.nearest(start)
        self._home = space.encode(home)
        # A log scale has no place for a gain of 0, but the start is still scored with it.
        self._start = None if start is None else np.where(~space.bounded & np.equal(start, 0), 0.0, home)
        self._normals = np.empty((0, n))
        self._descend(self._home, settings.sigma * (1 if start is None else _WARM_STEP))
        self.STATE = (
            *("population", "stalls", "longest", "ended", "age", "average"),
            *(f"gaussian.{name}" for name in Gaussian.STATE),
            *(f"stall.{name}" for name in self.stall.STATE),
        )

    def _descend(self, mean: np.ndarray, sigma: float) -> None:
        held = [gene.bounded or gene.saturates for gene in self.space.genes]
        widest = np.where(held, _WIDEST_BOUNDED, _WIDEST_FREE)
        self.gaussian = Gaussian(mean, sigma, widest, self.diagonal)
        self.stall = (NoisyStall if self.noisy else Stall)(self.settings.tolerance)
        self.age = 0
        self.average = mean  # of the recent means

    def ask(self) -> np.ndarray:
        with one_thread():
            return super().ask()

    def tell(self, costs: ArrayLike) -> None:
        with one_thread():
            super().tell(costs)

    def restore(self, state: dict[str, Any]) -> None:
        most = max(self.population, LARGEST_GROWN)
        super().restore(state)
        whole(self.population, "The saved population", least=2, most=most)

    def propose(self) -> np.ndarray:
        self._normals = self.rng.standard_normal((self.population, self.space.size))
        candidates = self.space.decode(self.gaussian.points(self._normals))
        if self._start is not None and not self.generation:
            self._normals[0], candidates[0] = 0, self._start
        return candidates

    def learn(self, candidates: np.ndarray, costs: np.ndarray) -> None:
        ranked, gaussian = costs[self.order], self.gaussian
        differs = (ranked[1:] != ranked[:-1]).any(axis=1)
        if differs.any():
            gaussian.update(self._normals, self._weights(differs))
        elif self._widen():
            return
        self.age += 1
        if not self.finished:
            self.longest = max(self.longest, self.age)
        if self.noisy:
            memory = min(self._window, 1 + self.age / 4)
            self.average = self.average + (gaussian.mean - self.average) / memory
        stalled = self.stall.stalled(ranked, gaussian.mean, self._window)
        if stalled or gaussian.spread < _NARROWEST:
            self._restart(is_stuck=len(ranked[0]) > 1 and ranked[0, 0] > 0)

    def _widen(self) -> bool:
        """A plateau shows no direction, so look further afield. False once there is no further to look."""
        before = self.gaussian.spread
        self.gaussian.widen(min(_FLAT_WIDENING, max(1, _WIDEST_FLAT / before)))
        return self.gaussian.spread > 1.01 * before

    def _weights(self, differs: np.ndarray) -> np.ndarray:
        """The weights of the candidates as they were asked. Those that tie share theirs equally."""
        by_rank = rates_for(self.space.size, self.population).weights
        if not differs.all():
            edges = np.flatnonzero(np.concatenate(([True], differs, [True])))
            sizes = edges[1:] - edges[:-1]
            by_rank = (np.add.reduceat(by_rank, edges[:-1], axis=1) / sizes).repeat(sizes, axis=1)
        weights = np.empty_like(by_rank)
        weights[:, self.order] = by_rank
        return weights

    def _restart(self, is_stuck: bool) -> None:
        """`is_stuck` says that even the best candidate falls short on the first level, which no noise explains."""
        self.stalls += 1
        if self.finished:  # keep the last descent, for its mean and for a caller who goes on
            self.gaussian.widen(max(1, _NARROWEST / self.gaussian.spread))
            return
        self.ended = (self.average if self.noisy else self.gaussian.mean)[None]
        # Half of the descents may end so, and then doubling each time would make the wait endless on average.
        if self.settings.population is None and not (self.noisy and is_stuck and self.stalls % _STUCK_TRIES):
            largest = min(LARGEST_GROWN, _LARGEST_GROWN_BATCH // self.space.size)
            self.population = max(self.population, min(2 * self.population, largest))
        if self.stalls % 2 == 0:
            self._descend(self.rng.random(self.space.size), self.settings.sigma)
        elif (
            self.noisy and not is_stuck
        ):  # the noise may be what stopped it, and more candidates see through more noise
            self._descend(self.average, self.settings.sigma * _WARM_STEP)
        else:
            self._descend(self._home, self.settings.sigma)

    def begin_again(self, share: float) -> bool:
        self._descend(self._home, self.settings.sigma * share)
        return True

    @property
    def _window(self) -> int:
        """How many generations without progress end a descent."""
        return 15 + math.ceil(30 * self.space.size / self.population)

    def favourites(self) -> np.ndarray:
        """The mean; under noise, where that wanders, its recent average; and the previous descent's end."""
        means = [self.gaussian.mean, self.average] if self.noisy else [self.gaussian.mean]
        return self.space.decode(np.vstack([*means, self.ended]))

    @property
    def finished(self) -> str | None:
        if self.stalls <= self.settings.restarts:
            return None
        return "the search converged" + (" and used up its restarts" if self.settings.restarts else "")

    @property
    def patience(self) -> int:
        """Long enough to notice a stall, restart, and descend again."""
        return max(4 * self._window, self.longest + self._window)

    def statistics(self) -> dict[str, Any]:
        restarts = min(self.stalls, self.settings.restarts)
        return {"population": self.population, "sigma": self.gaussian.spread, "restarts": restarts}
