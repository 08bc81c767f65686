"""What a search may ask besides the ranks of its batches, where the problem can be differentiated."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np


class OutOfEvaluations(Exception):
    """Raised by any request that the run's budget does not cover."""


class Values(NamedTuple):
    """How N candidates did, in pieces that are each smooth. A worst case has a piece for each scenario."""

    failures: np.ndarray  # N × keys that rank before all else and have no gradient, such as time lost to crashes
    costs: np.ndarray  # N × pieces; the cost is the largest
    excesses: np.ndarray  # N × pieces, as shares of their limits; a requirement is broken where one is above 0


class Sample(Protocol):
    """Conditions that stay the same from call to call."""

    @property
    def cheap_batch(self) -> int:
        """How many candidates take little longer than one."""

    def values(self, candidates: np.ndarray) -> Values: ...

    def values_near(self, centre: np.ndarray, candidates: np.ndarray) -> Values:
        """As `values`, for candidates so near the centre that they may be extrapolated from its gradient."""

    def margins(self, centre: np.ndarray) -> LocalMargins: ...


class LocalMargins(NamedTuple):
    """The requirements that take no episodes, of which a `Minibatch` has no gradients."""

    excesses: np.ndarray  # of one candidate
    nearby: Callable[[np.ndarray], np.ndarray]  # gives the same for candidates near that one, in less time
    span: Callable[[int], np.ndarray]  # gives, for a stream, a few rows of which their gradients are nearly sums


class Minibatch(NamedTuple):
    """One candidate on a few fresh conditions."""

    cost: float
    gradients: np.ndarray  # conditions × genes; their sum is the gradient of the cost
    excesses: np.ndarray  # of the requirements that are broken, or nearly
    excess_gradients: np.ndarray  # those × genes


class Objective(Protocol):
    """Fresh conditions come from numbered streams, so that a search repeats. Without noise, all are the same."""

    work: float  # roughly how many operations its answers have taken
    batch_work: float  # and how many the search's last batch took
    matrices: list[tuple[int, int]]  # the shapes of the weight matrices that the first genes fill, row by row

    @property
    def version(self) -> int:
        """It changes whenever hard conditions join the samples."""

    def sample(self, size: int, near: np.ndarray) -> Sample:
        """For candidates that are like the rows of `near`."""

    def minibatch(self, stream: int, candidate: np.ndarray) -> Minibatch: ...
