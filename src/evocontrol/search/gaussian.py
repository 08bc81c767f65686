"""The normal distribution that CMA-ES samples, and how a ranked batch reshapes it.

A point is mean + sigma · scales · (root @ z) for a standard normal z, where root is the square root of a
correlation matrix. The scales have few degrees of freedom, so they learn much faster than the correlations
(diagonal decoding, after Akimoto and Hansen). The diagonal form is the same with no correlations.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

_MOST_SHRINKAGE = 0.75  # of the variance along any axis in one update, so that it stays positive
_MOST_CONDITION = 1e14  # of the covariance matrix
_LEAST_DEVIATION = 1e-18  # of any gene, so that none freezes at 0


class Rates:
    """The weight of each rank, and the learning rates, for n genes and a population."""

    def __init__(self, n: int, population: int) -> None:
        raw = math.log((population + 1) / 2) - np.log(np.arange(1, population + 1))
        good, bad = raw.clip(min=0), raw.clip(max=0)
        good, bad = good / good.sum(), bad / -bad.sum()
        mass, bad_mass = 1 / (good @ good), 1 / (bad @ bad)
        self.step_memory = (mass + 2) / (n + mass + 5)
        self.damping = 1 + self.step_memory + 2 * max(0, math.sqrt((mass - 1) / (n + 1)) - 1)
        self.normal_length = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))

        # Each of these has one entry for the scales and one for the correlations.
        # The correlations learn faster than in the paper, and their path is shorter. With its rates, rotated
        # and curved valleys in 2 to 10 genes took up to 1.3 times the evaluations of plain CMA-ES.
        freedom = np.array([n, n * (n + 1) / 2])
        self.rank_one = 1 / ([2, 1.4] * (freedom / n + 1) * (n + 1) ** 0.75 + mass / 2)
        ratio = mass + 1 / mass - 2 + population / (2 * population + 10)
        rank_mu = np.minimum(1 - self.rank_one, ratio * self.rank_one)
        self.path_memory = np.minimum(1, [0.5, 0.9] * np.sqrt(mass * self.rank_one))[:, None]
        self.path_decay = 1 - self.path_memory
        self.path_gain = np.sqrt(1 - self.path_decay**2)
        active = np.minimum(1 + self.rank_one / rank_mu, 1 + 2 * bad_mass / (mass + 2))

        # Rows: the weights for the mean, for the scales and for the correlations.
        self.weights = np.vstack([good, rank_mu[:, None] * (good + active[:, None] * bad)])
        self.totals = self.weights[1:].sum(axis=1)
        self.lag = max(1, int(1 / (2 * n * (self.rank_one[1] + rank_mu[1]))))


rates_for = lru_cache(maxsize=16)(Rates)


class Gaussian:
    """A search distribution. `widest` caps the standard deviation of each coordinate."""

    STATE = (
        *("mean", "sigma", "scales", "root", "inverse_root", "pending", "elongation", "updates"),
        *("step_path", "step_path_variance", "paths", "path_variances"),
    )

    def __init__(self, mean: np.ndarray, sigma: float, widest: np.ndarray, diagonal: bool) -> None:
        n = len(mean)
        self.widest, self.diagonal = widest, diagonal
        self.mean, self.sigma, self.scales = mean, sigma, np.ones(n)
        self.root = np.eye(0 if diagonal else n)
        self.inverse_root = self.root.copy()
        self.pending = np.zeros_like(self.root)  # the change in the correlations since the last factoring
        self.elongation = 1.0  # the longest axis of the correlations over the shortest
        self.updates = 0
        # Fading sums of the mean's steps, and the variances that they would have under random selection.
        self.step_path, self.step_path_variance = np.zeros(n), 0.0
        self.paths, self.path_variances = np.zeros((2, n)), np.zeros(2)
        self._confine()

    @property
    def spread(self) -> float:
        """The largest standard deviation of a coordinate."""
        return self.sigma * float(self.scales.max())

    def points(self, normals: np.ndarray) -> np.ndarray:
        """The points that standard normal rows stand for."""
        deviations = self.sigma * self.scales
        points = normals * deviations if self.diagonal else normals @ (self.root * deviations)
        points += self.mean
        return points

    def widen(self, factor: float) -> None:
        self.sigma *= factor
        self._confine()

    def update(self, normals: np.ndarray, weights: np.ndarray) -> None:
        """Move towards the better rows of `normals`. `weights` is `Rates.weights`, ordered as those rows."""
        population, n = normals.shape
        rates = rates_for(n, population)
        step = weights[0] @ normals
        move = self.scales * (step if self.diagonal else step @ self.root)
        self.mean = self.mean + self.sigma * move
        # Tied candidates share their weights, which shortens the step. That is no reason to shrink sigma.
        to_unit = 1 / math.sqrt(weights[0] @ weights[0])

        steady = self._adapt_sigma(step * to_unit, rates)
        self.paths *= rates.path_decay
        self.path_variances *= rates.path_decay[:, 0] ** 2
        if steady:
            self.paths += rates.path_gain * (move * to_unit)
            self.path_variances += rates.path_gain[:, 0] ** 2
        self._adapt_shape(normals, weights[1:], rates)
        self._confine()

    def _adapt_sigma(self, step: np.ndarray, rates: Rates) -> bool:
        """Lengthen steps that line up and shorten those that cancel. False while sigma is far too small."""
        n, decay = len(step), 1 - rates.step_memory
        self.step_path = decay * self.step_path + math.sqrt(1 - decay**2) * step
        self.step_path_variance = decay**2 * self.step_path_variance + 1 - decay**2
        square = float(self.step_path @ self.step_path)
        excess = math.sqrt(square) / rates.normal_length - math.sqrt(self.step_path_variance)
        self.sigma *= math.exp(min(1, excess * rates.step_memory / rates.damping))
        return square / self.step_path_variance < n * (2 + 4 / (n + 1))

    def _adapt_shape(self, normals: np.ndarray, weights: np.ndarray, rates: Rates) -> None:
        n = normals.shape[1]
        squares = normals * normals
        # A bad point counts as if it had the usual length, so that one far out cannot flatten an axis.
        weights = np.where(weights < 0, weights * (n / (squares.sum(axis=1) + 1e-12)), weights)
        paths = self.paths / self.scales
        if not self.diagonal:
            paths = paths @ self.inverse_root
        expected = rates.totals + rates.rank_one * self.path_variances

        # Under strong correlations a small change of scale turns the narrow axes, so the scales slow down.
        change = weights[0] @ squares + rates.rank_one[0] * paths[0] ** 2 - expected[0]
        self.scales = self.scales * np.exp(change * (0.5 / max(1, self.elongation - 1)))

        self.updates += 1
        if not self.diagonal:
            self.pending += (normals.T * weights[1]) @ normals + (rates.rank_one[1] * paths[1])[:, None] * paths[1]
            self.pending.flat[:: n + 1] -= expected[1]
            if self.updates % rates.lag == 0:
                self._factor()

    def _factor(self) -> None:
        """Apply the pending change to the correlations, and take their square root."""
        change = self.pending
        if np.vdot(change, change) > _MOST_SHRINKAGE**2:  # otherwise no eigenvalue can be that large
            change *= _MOST_SHRINKAGE / max(_MOST_SHRINKAGE, -np.linalg.eigvalsh(change)[0])
        change.flat[:: len(change) + 1] += 1
        covariance = self.root @ change @ self.root
        deviations = np.sqrt(covariance.diagonal())
        self.scales = self.scales * deviations
        variances, axes = np.linalg.eigh(covariance / (deviations[:, None] * deviations))
        lengths = np.sqrt(np.maximum(variances, variances[-1] / _MOST_CONDITION))
        self.root, self.inverse_root = (axes * lengths) @ axes.T, (axes / lengths) @ axes.T
        self.elongation = float(lengths[-1] / lengths[0])
        change.fill(0)

    def _confine(self) -> None:
        deviations = self.sigma * self.scales
        allowed = np.minimum(np.maximum(deviations, _LEAST_DEVIATION), self.widest)
        if (allowed != deviations).any() or not 1e-30 < self.sigma < 1e30:  # sigma and scales can drift apart
            self.sigma = float(allowed.max())
            self.paths *= allowed / (self.sigma * self.scales)
            self.scales = allowed / self.sigma
