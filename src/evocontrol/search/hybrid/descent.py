"""What the ways of following gradients have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from evocontrol.search.gaussian import Gaussian
from evocontrol.search.objective import Objective, Sample, Values
from evocontrol.search.space import Space

TINY = 1e-30  # the cost below which its logarithm turns into a straight line through 0
GENERATION_WORK = 2e10  # operations after which a generation takes no more steps
_STREAMS = 1 << 24  # for each descent, which takes one for each step


def logarithmic(values: np.ndarray, unit: float = 1.0) -> np.ndarray:
    """Unstable loops cost orders of magnitude more than stable ones, and are far nearer to linear on this scale."""
    with np.errstate(all="ignore"):
        return np.where(np.isnan(values), np.inf, np.sign(values) * np.log1p(np.abs(values) / unit))


def ranks_of(values: Values) -> np.ndarray:
    """N × keys: the failures, the largest excess over a limit, and the logarithm of the cost."""
    violations, costs = logarithmic(values.excesses).max(axis=1, initial=0), logarithmic(values.costs, TINY)
    return np.column_stack([values.failures, violations, costs.max(axis=1)])


class Descent(ABC):
    """A local search in the coordinates of a `Space`. It takes a generation's steps at a time."""

    STATE: tuple[str, ...] = ("point", "best", "stream", "size", "steps", "is_sound", "has_converged")
    bears_failures = False  # whether it is worth beginning where episodes fail
    is_leaping = False  # whether its generations change the cost by so much that only the last is worth testing

    def __init__(self, space: Space, noisy: bool) -> None:
        self.space, self.noisy = space, noisy
        self.begin(np.zeros((2, space.size)), None, 0)

    def begin(self, points: np.ndarray, around: Gaussian | None, stream: int) -> None:
        """At the better of two `points`. The distribution `around` them tells which moves have equal effects."""
        self.point, self.best, self.stream, self.steps = points[0], points[0], stream * _STREAMS, 0
        self.size = 0  # of the sample that it is judged on
        self.is_sound = False  # whether it ended at a point that does all that is asked on the sample
        self.has_converged = False  # and at a smooth minimum

    def sample(self, objective: Objective, *near: np.ndarray) -> Sample:
        return objective.sample(self.size, self.space.decode(np.array(near)))

    def is_refuted(self, objective: Objective) -> bool:
        """Whether its best point falls short, now that the sample has other hard scenarios."""
        values = self.sample(objective, self.best).values(self.space.decode(self.best[None]))
        return bool(ranks_of(values)[0, :-1].any())

    @abstractmethod
    def resume(self) -> None:
        """Go on after it has ended."""

    @abstractmethod
    def advance(self, objective: Objective) -> bool:
        """Take a generation's steps. Returns whether more are worth taking."""
