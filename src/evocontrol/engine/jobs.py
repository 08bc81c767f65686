"""Batches of episodes: what is to be run, where, and what comes of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from evocontrol.engine.blocks.base import Block
from evocontrol.engine.closed_loop import ClosedLoop
from evocontrol.model.metrics import Outcome
from evocontrol.model.scenarios import Scenarios


class Job(NamedTuple):
    """Each row of `rows` meets every scenario or, if `paired`, its own equal part of them."""

    loop: ClosedLoop
    block: Block
    rows: np.ndarray
    scenarios: Scenarios
    paired: bool
    horizon: int
    real: str

    @property
    def shape(self) -> tuple[int, int]:
        count = len(self.rows)
        return count, len(self.scenarios) // max(count, 1) if self.paired else len(self.scenarios)

    @property
    def step_work(self) -> int:
        return self.loop.work + self.block.work

    @property
    def work(self) -> float:
        """Roughly how many operations it takes if no episode ends early."""
        count, each = self.shape
        return float(self.step_work) * self.horizon * count * each


class Statistics:
    """What ranking needs of N × S values, for each candidate. Averages are over the first `random_count` only."""

    def __init__(self, fetch: Callable[[], np.ndarray], each: int, random_count: int | None) -> None:
        self._fetch, self.count = fetch, min(each, random_count or each)

    @cached_property
    def values(self) -> np.ndarray:
        return self._fetch()

    @cached_property
    def total(self) -> np.ndarray:
        return self.values[:, : self.count].sum(axis=1)

    @cached_property
    def spread(self) -> np.ndarray:
        return self.values[:, : self.count].std(axis=1)

    @cached_property
    def least(self) -> np.ndarray:
        return self.values.min(axis=1)

    @cached_property
    def most(self) -> np.ndarray:
        return self.values.max(axis=1)

    def quantile(self, level: float) -> np.ndarray:
        return np.quantile(self.values[:, : self.count], level, axis=1)


class Endings(NamedTuple):
    """How each candidate's episodes ended."""

    lost: np.ndarray  # the mean share of the horizon that was lost to failures
    timeouts: np.ndarray  # these three are shares of the episodes
    failures: np.ndarray
    divergences: np.ndarray


def time_lost(steps: np.ndarray, outcome: np.ndarray, horizon: int) -> np.ndarray:
    """The share of its horizon that each episode lost by failing: above 0 even if it failed in its last step."""
    return np.where(outcome >= Outcome.FAILURE.value, (horizon + 1 - steps) / horizon, 0.0)


@dataclass
class Episodes:
    """Results by candidate and scenario."""

    metrics: np.ndarray  # metrics × N × S
    steps: np.ndarray  # N × S
    outcome: np.ndarray  # N × S
    records: np.ndarray  # N × S × frames of the longest episode × (step number, then channels); NaN after the end
    work: float  # roughly how many operations one step took

    def values(self, metric: int) -> np.ndarray:
        """N × S, with NaN where the episode diverged."""
        return np.where(self.outcome == Outcome.DIVERGED.value, np.nan, self.metrics[metric])

    def taken(self, candidates: np.ndarray) -> Episodes:
        arrays = self.metrics[:, candidates], self.steps[candidates], self.outcome[candidates]
        return Episodes(*arrays, self.records[candidates] if self.records.size else self.records, self.work)

    # A device works out these three where the arrays lie, and fetches them only if it must.

    def summary(self, metric: int, random_count: int | None) -> Statistics:
        return Statistics(partial(self.values, metric), self.steps.shape[1], random_count)

    def endings(self, horizon: int) -> Endings:
        """`horizon` is the steps that the episodes were given."""
        outcome, each = self.outcome, self.outcome.shape[1]
        kinds = outcome == Outcome.TIMEOUT.value, outcome >= Outcome.FAILURE.value, outcome == Outcome.DIVERGED.value
        return Endings(*(part.sum(axis=1) / each for part in (time_lost(self.steps, outcome, horizon), *kinds)))

    def total_steps(self) -> float:
        return float(self.steps.sum())


NO_RECORDS = np.empty((0, 0, 0, 0))


class Runner(Protocol):
    """A place to run jobs other than this process's cores."""

    def run(self, job: Job) -> Episodes | None:
        """None if the job is better run here."""
