"""Levenberg-Marquardt on exact sensitivities, with the noise fitted anew at each step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evocontrol.identify.fitting.experiment import Experiment, Gains
from evocontrol.identify.fitting.noise import Noise, spikes

_LONGEST_MOVE = 1.5  # of a logarithm, in one step
_RETRIES = 6  # of a step, each with more damping
MOST_FINENESS = 32  # the most by which integration steps are subdivided
_SECANTS = (0.03, 0.01, 0.003)
_PLAIN_FLOOR = 4  # times the finest error that is chased, for the plain errors
_SANE = 1e100  # the size beyond which a simulation has diverged


@dataclass(frozen=True, eq=False)
class Estimate:
    """Values of all unknowns, of which some are `free`, and how well they explain the records.

    With a `load`, an observer corrects the state at each reading. That keeps an unstable plant on its log.
    """

    experiment: Experiment
    values: np.ndarray
    free: tuple[int, ...]
    coloured: bool = False  # whether errors may be predicted from earlier ones
    load: float | None = None
    # Coloured noise can pass for a drift, a bend or a slow pole. So plain errors may count too, as so many readings.
    plain_weight: float = 0.0
    secant: float = (
        0.0  # if not 0, sensitivities are differences over this share of each prior's width, which see jumps too
    )
    held_gains: Gains | None = None  # they stay as they are during a descent, so that the sensitivities are exact

    @cached_property
    def gains(self) -> Gains | None:
        return self.held_gains or (None if self.load is None else self.experiment.gains(self.values, self.load))

    @cached_property
    def linear(self) -> np.ndarray:
        """The errors, and after them the predictions' derivatives. Each is sensors × points."""
        with np.errstate(all="ignore"):
            linear = (
                self._secants() if self.secant else self.experiment.linearise(self.values, list(self.free), self.gains)
            )
            linear[0] = self.experiment.points.errors(linear[0])
        return linear

    def _secants(self) -> np.ndarray:
        unknowns, free = self.experiment.unknowns, list(self.free)
        steps = np.diag(self.secant * unknowns.width[free])
        rows = unknowns.moved(self.values, free, np.vstack([np.zeros(len(free)), steps, -steps]))
        results, ends = self.experiment.simulate(rows, self.load), unknowns.coordinates(rows)[1:, free]
        (above, below), spans = np.split(results[1:], 2), np.subtract(*np.split(ends, 2)).diagonal()
        return np.concatenate([results[:1], (above - below) / (spans[:, None, None] + 1e-300)])

    @property
    def errors(self) -> np.ndarray:
        return self.linear[0]

    @cached_property
    def is_finite(self) -> bool:
        return bool(np.abs(self.linear).max() < _SANE)

    @cached_property
    def noise(self) -> Noise:
        return Noise.of(self.experiment.points, self.errors, self.coloured)

    @cached_property
    def prior_pulls(self) -> np.ndarray:
        """How many deviations each free unknown is from the middle of its prior."""
        unknowns, free = self.experiment.unknowns, list(self.free)
        return (unknowns.coordinates(self.values)[free] - unknowns.centre[free]) / unknowns.width[free]

    @cached_property
    def deviance(self) -> float:
        """Twice the negative logarithm of the posterior, but for a constant."""
        if not self.is_finite:
            return math.inf
        plain = self.plain_weight * float(np.log(self._mean_squares).sum()) if self.plain_weight else 0.0
        return self.noise.deviance + plain + float(self.prior_pulls @ self.prior_pulls)

    @cached_property
    def _mean_squares(self) -> np.ndarray:
        points = self.experiment.points
        return points.rms(self.errors) ** 2 + (_PLAIN_FLOOR * points.floor) ** 2

    @cached_property
    def whitened(self) -> np.ndarray:
        """`linear` in deviations of the noise, with a column for each reading."""
        return self.noise.whitened(self.linear).reshape(len(self.linear), -1)

    @property
    def _plain_scales(self) -> np.ndarray:
        weights = self.experiment.points.weights
        totals = self._mean_squares * np.maximum((weights**2).sum(axis=1), 1)
        return np.asarray(weights * np.sqrt(self.plain_weight / totals)[:, None])

    def weighted(self, rows: np.ndarray) -> np.ndarray:
        """Errors or their derivatives as they count toward the deviance: first whitened, and then plain."""
        return np.array([self.noise.whitened(rows), rows * self._plain_scales])

    @cached_property
    def burstiness(self) -> float:
        """The kurtosis of the whitened errors over a normal distribution's. Errors of the equations come in bursts."""
        squares = self.whitened[0, self.experiment.points.is_read.ravel()] ** 2
        return max(float(np.mean(squares**2) / (3 * np.mean(squares) ** 2 + 1e-300)), 1.0)

    @cached_property
    def gram(self) -> np.ndarray:
        """Of `whitened`, less what the noise's own coefficients can explain as well."""
        rows = self.whitened
        gram = rows @ rows.T
        if len(own := self.noise.own_sensitivities(self.errors).reshape(-1, rows.shape[1])):
            mixed = own @ rows.T
            gram -= mixed.T @ solved(own @ own.T, mixed)
        if self.plain_weight:
            plain = (self.linear * self._plain_scales).reshape(rows.shape)
            gram += plain @ plain.T
        return gram

    @property
    def information(self) -> np.ndarray:
        """The inverse of the covariance that the records alone give the free coordinates."""
        return self.gram[1:, 1:]

    @property
    def prior_information(self) -> np.ndarray:
        return np.diag(self.experiment.unknowns.width[list(self.free)] ** -2.0)

    @property
    def gradient(self) -> np.ndarray:
        """Of minus half the deviance."""
        return self.gram[0, 1:] - self.prior_pulls / self.experiment.unknowns.width[list(self.free)]

    @cached_property
    def covariance(self) -> np.ndarray:
        return solved(self.information + self.prior_information, np.eye(len(self.free)))

    def changed(self, **changes: object) -> Estimate:
        """With an observer of its own."""
        kept = {"linear": self.linear} if changes.keys() <= {"coloured", "plain_weight"} and self.load is None else {}
        other = replace(self, held_gains=None, **changes)  # type: ignore[arg-type]
        vars(other).update(kept)
        return other


def solved(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For a matrix of normal equations in any units, which may be singular."""
    sizes = np.sqrt(np.abs(matrix.diagonal())) + 1e-100
    balanced = matrix / sizes / sizes[:, None] + 1e-12 * np.eye(len(sizes))
    return (np.linalg.solve(balanced, (right.T / sizes).T).T / sizes).T


def descend(estimate: Estimate, steps: int = 40, tolerance: float = 0.05, rival: float = math.inf) -> Estimate:
    """Until a step gains less deviance than `tolerance`, or it is plain that a `rival`'s is out of reach."""
    unknowns, free, damping = estimate.experiment.unknowns, list(estimate.free), 1e-4
    if not (free and estimate.is_finite):
        return estimate
    for left in range(steps, 0, -1):
        normal, gradient = estimate.information + estimate.prior_information, estimate.gradient
        here = unknowns.coordinates(estimate.values)[free]
        movable = np.where(
            gradient > 0, here < unknowns.high[free] - 1e-12 * abs(here), here > unknowns.low[free] + 1e-12 * abs(here)
        )
        normal, gradient = normal[np.ix_(movable, movable)], gradient[movable]
        for _ in range(_RETRIES):
            change = np.zeros(len(free))
            change[movable] = solved(normal + np.diag(damping * normal.diagonal()), gradient)
            if change[movable] @ gradient < tolerance:
                return estimate
            if (longest := np.abs(change * unknowns.is_log[free]).max()) > _LONGEST_MOVE:
                change *= _LONGEST_MOVE / longest
            trial = replace(estimate, values=unknowns.moved(estimate.values, free, change), held_gains=estimate.gains)
            if trial.deviance < estimate.deviance:
                break
            damping = max(10 * damping, 1e-3)
        else:
            break
        gained, estimate, damping = estimate.deviance - trial.deviance, trial, damping / 20
        if gained < tolerance or estimate.deviance - gained * left > rival:
            break
    return estimate


def best_of(estimates: Sequence[Estimate]) -> Estimate:
    return min(estimates, key=lambda estimate: estimate.deviance)


def without_spikes(estimate: Estimate) -> Estimate:
    """Fitted again without the readings that stand far out."""
    for _ in range(3):
        experiment = estimate.experiment
        if not (found := spikes(experiment.points, estimate.errors)).any():
            break
        estimate = descend(estimate.changed(experiment=experiment.without(found)))
    return estimate


def finely_integrated(estimate: Estimate) -> Estimate:
    """Fitted again with ever shorter integration steps, until they would move it by under half a deviation."""
    while not estimate.experiment.equations.problem.discrete and estimate.experiment.fineness < MOST_FINENESS:
        finer = replace(
            estimate,
            experiment=replace(estimate.experiment, fineness=2 * estimate.experiment.fineness),
            held_gains=estimate.gains,
        )
        if not finer.is_finite:
            break
        pull = estimate.whitened[1:] @ estimate.noise.whitened(finer.errors - estimate.errors).ravel()
        if pull @ estimate.covariance @ pull < 0.25 * estimate.burstiness**2:
            break
        estimate = descend(finer)
    return estimate


def across_jumps(estimate: Estimate) -> Estimate:
    """A descent. If the equations jump, as with a switch or a step at an unknown time, it goes on by differences.

    Exact sensitivities do not see that a jump moves.
    """
    estimate = descend(estimate)
    fine = estimate.changed(secant=_SECANTS[-1])
    if not (estimate.free and estimate.is_finite and fine.is_finite):
        return estimate
    exact, missed = (
        np.linalg.norm(each * estimate.noise.scales, axis=(1, 2))
        for each in (estimate.linear[1:], fine.linear[1:] - estimate.linear[1:])
    )
    widths = estimate.experiment.unknowns.width[list(estimate.free)]
    if np.all(missed <= 0.2 * exact + 1 / widths):
        return estimate
    for secant in _SECANTS:
        estimate = best_of([descend(estimate.changed(secant=secant), steps=15), estimate])
    return estimate
