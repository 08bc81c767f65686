"""What a plant's distributions say of its unknowns before any log is seen."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from evocontrol.identify.fitting.unknowns import Unknown
from evocontrol.model.distributions import Distribution

_TAILS = np.geomspace(1e-6, 0.01, 9)
_SHARES = np.r_[_TAILS, np.linspace(0.025, 0.975, 77), 1 - _TAILS[::-1]]


class Prior:
    """A distribution as a table of quantiles, so that a mapped or a joint one serves as well as any."""

    def __init__(self, distribution: Distribution, least: float = -math.inf) -> None:
        self.quantiles = np.maximum(np.sort([float(distribution.quantile(float(share))) for share in _SHARES]), least)
        self.options = np.unique(self.quantiles)
        # The table stops a millionth short of each end, which must not pass for a range that excludes 0.
        self.is_log = bool(self.quantiles[0] > 2 * (self.quantiles[1] - self.quantiles[0]))

    @property
    def is_choice(self) -> bool:
        """Whether it takes only a few values, between which a fit may not move by degrees."""
        return 2 * len(self.options) < len(self.quantiles)

    @property
    def interval(self) -> tuple[float, float]:
        """It holds 95%."""
        low, high = np.interp([0.025, 0.975], _SHARES, self.quantiles).tolist()
        return low, high

    @cached_property
    def coordinates(self) -> np.ndarray:
        return np.log(self.quantiles) if self.is_log else self.quantiles

    def unknown(self, name: str) -> Unknown:
        """With a normal prior that is nowhere narrower. It only steadies the fit; `log_density` has the last word."""
        low, centre, high = np.interp([0.025, 0.5, 0.975], _SHARES, self.coordinates).tolist()
        width = max(centre - low, high - centre) / 1.96 or float(np.ptp(self.coordinates)) or 1.0
        return Unknown(name, self.quantiles[0], self.quantiles[-1], self.is_log, centre, width)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Values to search from. Half are spread evenly over the coordinate, since priors are often too hopeful."""
        if self.is_choice:
            return rng.choice(self.options, count)
        drawn = np.interp(rng.random(count), _SHARES, self.coordinates)
        low, high = np.interp([1e-3, 1 - 1e-3], _SHARES, self.coordinates)
        spread = rng.uniform(low, high, count)
        coordinates = np.where(rng.random(count) < 0.5, drawn, spread)
        return np.exp(coordinates) if self.is_log else coordinates

    def nearest_option(self, values: np.ndarray) -> np.ndarray:
        return self.options[np.abs(values[:, None] - self.options).argmin(axis=1)]

    def log_density(self, coordinates: np.ndarray) -> np.ndarray:
        edges = self.coordinates
        widths = np.diff(edges)
        middles, densities = (edges[:-1] + widths / 2)[widths > 0], np.diff(_SHARES)[widths > 0] / widths[widths > 0]
        is_inside = (coordinates >= edges[0]) & (coordinates <= edges[-1])
        return np.where(is_inside, np.interp(coordinates, middles, np.log(densities)), -np.inf)
