"""The global search: many candidates side by side, and least squares from the best of them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from evocontrol.controllers.genes import Gene
from evocontrol.identify.fitting.experiment import Experiment
from evocontrol.identify.fitting.least_squares import Estimate, across_jumps, best_of, descend
from evocontrol.identify.fitting.priors import Prior
from evocontrol.search.cmaes import CMAES

LOADS = (1.0, 0.1, 0.01)  # that an observer may expect, as shares of each input's range
FOLLOWS = 0.2  # a simulation whose RMS error is below this share of the readings' deviation follows the log
_SAMPLED = 512  # candidates from the priors, in each round
_STRATEGY = CMAES(population=48, sigma=0.15)
_GENERATIONS = 12  # of CMA-ES in a round
_DESCENTS = 2  # from the random sample, besides the one from the evolution strategy
_MOST_ROUNDS = 10  # of evolution and least squares
_ALIKE = 0.02  # the share by which two mean square errors may differ
_BATCH_POINTS = 2**21  # simulated readings that are held at once


def mean_squares(experiment: Experiment, candidates: np.ndarray, load: float | None = None) -> np.ndarray:
    """A cost for each row: the logarithms of the sensors' mean square errors, weighted by their readings."""
    points, costs = experiment.points, []
    for batch in np.array_split(candidates, -(-len(candidates) * points.readings.size // _BATCH_POINTS)):
        with np.errstate(all="ignore"):
            costs.append(
                np.log(points.rms(points.errors(experiment.simulate(batch, load))) + points.floor) @ points.totals
            )
    return np.nan_to_num(np.concatenate(costs), nan=np.inf, posinf=np.inf)


def unexplained(estimate: Estimate) -> float:
    """The worst sensor's RMS error beyond its noise, as a share of the deviation of its readings."""
    if not estimate.is_finite:
        return np.inf
    points = estimate.experiment.points
    excess = np.maximum(points.rms(estimate.errors) ** 2 - estimate.experiment.sensor_noise**2, 0)
    return float(np.max(np.sqrt(excess) / (np.ma.masked_invalid(points.readings).std(axis=1).filled(1) + points.floor)))


class GlobalSearch:
    """Rounds begin afresh until two agree. While no simulation follows the log, every other one has an observer."""

    def __init__(self, experiment: Experiment, priors: Mapping[int, Prior], known: np.ndarray, seed: int) -> None:
        self.experiment, self.priors, self.known = experiment, priors, known
        self.rng = np.random.default_rng(seed)
        self.free = tuple(place for place, prior in priors.items() if not prior.is_choice)

    def run(self) -> tuple[Estimate, Estimate]:
        """The estimate that simulates the records best, and the one that predicts them best."""
        simulating: list[Estimate] = []
        predicting: list[Estimate] = []
        for number in range(_MOST_ROUNDS):
            is_lost = number % 2 and unexplained(best_of(simulating)) > FOLLOWS
            found = self.round(LOADS[number // 2 % 2] if is_lost else None)
            simulating += [] if is_lost else [found]
            predicting.append(descend(found.changed(coloured=True)))
            if self._has_settled(simulating, predicting):
                break
        return best_of(simulating), best_of(predicting)

    def _has_settled(self, simulating: list[Estimate], predicting: list[Estimate]) -> bool:
        follows = unexplained(best_of(simulating)) <= FOLLOWS
        deviances = np.array([each.deviance for each in (simulating if follows else predicting)])
        # Errors that are more than noise blur small differences, and may mean that one wrong minimum was found twice.
        is_noise = best_of(predicting).is_finite and best_of(predicting).noise.is_white
        tolerance = 2 + (0.0 if is_noise else _ALIKE) * self.experiment.points.totals.sum()
        return bool(np.sum(deviances < deviances.min() + tolerance) >= (2 if is_noise else 3))

    def round(self, load: float | None) -> Estimate:
        candidates = np.tile(self.known, (_SAMPLED, 1))
        for place, prior in self.priors.items():
            candidates[:, place] = prior.sample(_SAMPLED, self.rng)
        leaders = candidates[np.argsort(mean_squares(self.experiment, candidates, load), kind="stable")]
        best = self._descended(self._evolved(leaders[0], load), load)
        for values in leaders[:_DESCENTS]:
            best = best_of([best, self._descended(values, load, best.deviance)])
        return self._with_best_choices(across_jumps(best))

    def _descended(self, values: np.ndarray, load: float | None, rival: float = np.inf) -> Estimate:
        found = descend(Estimate(self.experiment, values, self.free, load=load), steps=60, rival=rival)
        return found if load is None else descend(found.changed(), rival=rival)

    def _evolved(self, start: np.ndarray, load: float | None) -> np.ndarray:
        """CMA-ES needs no sensitivities, so it also crosses plateaus and finds the times of jumps."""
        unknowns = self.experiment.unknowns
        places = [place for place in self.priors if unknowns.low[place] < unknowns.high[place]]
        if not places:
            return start
        genes = [Gene(f"unknown {place}", unknowns.low[place], unknowns.high[place]) for place in places]
        first = unknowns.coordinates(start)[places]
        searcher = _STRATEGY.start(genes, int(self.rng.integers(2**31)), start=first)
        best, least = start, np.inf
        for _ in range(_GENERATIONS):
            candidates = unknowns.moved(start, places, searcher.ask() - first)
            for place, prior in self.priors.items():
                if prior.is_choice:
                    candidates[:, place] = prior.nearest_option(candidates[:, place])
            searcher.tell(costs := mean_squares(self.experiment, candidates, load))
            if costs.min() < least:
                best, least = candidates[costs.argmin()], costs.min()
        return best

    def _with_best_choices(self, best: Estimate) -> Estimate:
        """Each unknown that has only a few options walks to its neighbours, for as long as that helps."""
        for place, prior in self.priors.items():
            for direction in (-1, 1) if prior.is_choice else ():
                while (
                    0 <= (number := np.searchsorted(prior.options, best.values[place]) + direction) < len(prior.options)
                ):
                    values = best.values.copy()
                    values[place] = prior.options[number]
                    if not (other := self._descended(values, best.load, best.deviance)).deviance < best.deviance:
                        break
                    best = other
        return best


def with_best_observer(estimate: Estimate) -> Estimate:
    """With the load, or none, under which it predicts best."""
    rivals = [estimate.changed(load=load) for load in (None, *LOADS)]
    return descend(descend(best_of(rivals)).changed())
