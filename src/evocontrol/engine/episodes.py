"""Batches of episodes: what is to be run, where, and what comes of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from evocontrol.engine.blocks.base import Block
from evocontrol.engine.loop import ClosedLoop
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


class Totals(NamedTuple):
    """All that ranking needs of episodes, for each candidate.

    The first four are metrics × N, and NaN after a divergence.
    """

    mean: np.ndarray  # over the fair scenarios
    spread: np.ndarray  # their standard deviation
    least: np.ndarray
    most: np.ndarray
    lost: np.ndarray  # the mean share of the horizon that was lost to failures
    timeouts: np.ndarray  # these three are shares of the episodes
    failures: np.ndarray
    divergences: np.ndarray
    steps: np.ndarray  # of all episodes together


@dataclass
class Episodes:
    """Results by candidate and scenario."""

    metrics: np.ndarray  # metrics × N × S
    steps: np.ndarray  # N × S
    outcome: np.ndarray  # N × S
    records: np.ndarray  # N × S × frames of the longest episode × (step number, then channels); NaN after the end
    work: float  # roughly how many operations one step took

    def taken(self, candidates: np.ndarray) -> Episodes:
        arrays = self.metrics[:, candidates], self.steps[candidates], self.outcome[candidates]
        return Episodes(*arrays, self.records[candidates] if self.records.size else self.records, self.work)

    def totals(self, fair: int | None, horizon: int) -> Totals | None:
        """None, unless the arrays lie on a device that can reduce them where they are."""
        return None


NO_RECORDS = np.empty((0, 0, 0, 0))


class Runner(Protocol):
    """A place to run jobs other than this process's cores."""

    def run(self, job: Job) -> Episodes | None:
        """None if the job is better run here."""
