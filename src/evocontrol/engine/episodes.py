"""Batches of episodes: what is to be run, where, and what comes of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from evocontrol.engine.blocks.base import Block
from evocontrol.engine.loop import ClosedLoop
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


class Totals(NamedTuple):
    """All that ranking needs of episodes, for each candidate. The first four are metrics × N, and NaN after a
    divergence."""

    mean: np.ndarray  # over the fair scenarios
    spread: np.ndarray  # their standard deviation
    least: np.ndarray
    most: np.ndarray
    lost: np.ndarray  # the mean share of the horizon that was lost to failures
    timeouts: np.ndarray  # these four are sums
    failures: np.ndarray
    divergences: np.ndarray
    steps: np.ndarray


@dataclass
class Episodes:
    """Results by candidate and scenario."""

    metrics: np.ndarray  # metrics × N × S
    steps: np.ndarray  # N × S
    outcome: np.ndarray  # N × S
    records: np.ndarray  # N × S × frames × (1 + channels): the step number, then the signals; NaN after the end
    work: float  # roughly how many operations one step took

    def taken(self, candidates: np.ndarray) -> Episodes:
        arrays = self.metrics[:, candidates], self.steps[candidates], self.outcome[candidates]
        return Episodes(*arrays, self.records[candidates] if self.records.size else self.records, self.work)

    def totals(self, fair: int | None, horizon: int) -> Totals:
        """Scenarios after the first `fair` count only toward the extremes."""
        outcome, diverged = self.outcome, self.outcome == Outcome.DIVERGED.value
        values = np.where(diverged.any(axis=1)[:, None], np.nan, self.metrics) if diverged.any() else self.metrics
        with np.errstate(all="ignore"):
            spreads = (
                values[..., :fair].mean(axis=2),
                values[..., :fair].std(axis=2),
                values.min(axis=2),
                values.max(axis=2),
            )
        sums = (
            part.sum(axis=1)
            for part in (outcome == Outcome.TIMEOUT.value, outcome >= Outcome.FAILURE.value, diverged, self.steps)
        )
        return Totals(*spreads, time_lost(self.steps, outcome, horizon).mean(axis=1), *sums)


def time_lost(steps: np.ndarray, outcome: np.ndarray, horizon: int) -> np.ndarray:
    """The share of its horizon that each episode lost by failing: above 0 even if it failed in its last step."""
    return np.where(outcome >= Outcome.FAILURE.value, (horizon + 1 - steps) / horizon, 0.0)


NO_RECORDS = np.empty((0, 0, 0, 0))


class Runner(Protocol):
    """A place to run jobs other than this process's cores."""

    def run(self, job: Job) -> Episodes | None:
        """None if the job is better run here."""
