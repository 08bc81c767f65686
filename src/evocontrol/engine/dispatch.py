"""The one way to run episodes, wherever they then run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evocontrol.engine.backends import cpu, reverse
from evocontrol.engine.backends.threads import thread_count
from evocontrol.engine.blocks.base import Batch
from evocontrol.engine.closed_loop import closed_loop
from evocontrol.engine.jobs import Episodes, Job, Runner
from evocontrol.errors import InputError, unknown_name, whole
from evocontrol.integrate.precision import float32_suffices
from evocontrol.integrate.subsamples import MAX_SUBSAMPLES
from evocontrol.model.scenarios import REFINEMENT, SUBSAMPLING, Scenarios
from evocontrol.model.traced import TracedProblem

MAX_EPISODES = 200_000_000
_DEVICES = ("cpu", "cuda")
_KINDS = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class Options:
    """How to run episodes. Only `precision`, `refinement` and `subsampling` change results.

    `refinement` multiplies the integration steps, and `subsampling` the points within a control step at which the
    metrics look at the plant. `precision` is float32 by default, unless its rounding would show.
    """

    precision: str | None = None
    refinement: int = 1
    threads: int | None = None
    lanes: int | None = None
    runner: Runner | None = None
    subsampling: int = 1

    def __post_init__(self) -> None:
        if self.precision not in (None, *_KINDS):
            raise unknown_name("precision", self.precision, _KINDS)
        thread_count(self.threads)
        if self.lanes is not None and whole(self.lanes, "lanes", most=64).bit_count() != 1:
            raise InputError(f"lanes must be a power of two, but is {self.lanes}.")

    @contextmanager
    def opened(self, device: str, cluster: Any = None) -> Iterator[Options]:
        """These options, with the runner for a user's `device` and `cluster`."""
        if device not in _DEVICES:
            raise unknown_name("device", device, _DEVICES)
        if cluster is not None:
            if device != "cpu":
                raise InputError("A cluster runs on its workers' cores. Give a cluster or a device, not both.")
            from evocontrol.engine.backends.cluster import Cluster, connected

            with connected(cluster) as client:
                yield replace(self, runner=Cluster(client))
        elif device == "cuda":
            from evocontrol.engine.backends.cuda.runner import gpu

            yield replace(self, runner=gpu())
        else:
            yield self

    @classmethod
    def replaying(cls, scenario: Mapping[str, float] | None) -> Options:
        """The options that a verdict's scenario was run with, so that it replays exactly."""
        given = scenario or {}
        refinement = whole(given.get(REFINEMENT, 1), REFINEMENT, most=64)
        subsampling = whole(given.get(SUBSAMPLING, 1), SUBSAMPLING, most=MAX_SUBSAMPLES)
        return cls("float64", refinement, subsampling=subsampling)

    @property
    def for_replay(self) -> dict[str, int]:
        """What a scenario must hold for `replaying`."""
        return {key: n for key, n in ((REFINEMENT, self.refinement), (SUBSAMPLING, self.subsampling)) if n > 1}

    def real(self, problem: TracedProblem) -> str:
        return _KINDS[self.precision or ("float32" if float32_suffices(problem) else "float64")]


def check_episodes(count: int, each: int) -> None:
    if count * each > MAX_EPISODES:
        raise InputError(f"{count:,} candidates × {each:,} scenarios is over the limit of {MAX_EPISODES:,} episodes.")


def run_episodes(
    problem: TracedProblem,
    batch: Batch,
    scenarios: Scenarios,
    options: Options,
    *,
    paired: bool = False,
    horizon: int | None = None,
    record_every: int = 0,
    stride: int = 0,
    like: TracedProblem | None = None,
) -> Episodes:
    """Run each candidate on each scenario; or, if `paired`, each on its own equal part of the scenarios.

    `horizon` runs for that many steps instead of the problem's. `record_every` keeps every so many steps' signals.
    With a `stride`, the plant is integrated as ever, but the metrics look at only one in so many subsamples.
    A variant of a problem is integrated `like` that problem.
    """
    job = _job(problem, batch, scenarios, options, paired, horizon, like)
    episodes = options.runner.run(job) if options.runner and job.work and not (record_every or stride) else None
    if episodes is None:
        episodes = cpu.run(job, options.threads, options.lanes, record_every, stride)
    return episodes if batch.order is None else episodes.taken(np.argsort(batch.order))


def run_backwards(
    problem: TracedProblem,
    batch: Batch,
    scenarios: Scenarios,
    options: Options,
    seeds: np.ndarray,
    *,
    paired: bool = False,
    by_row: bool = True,
    by_scenario: bool = False,
) -> reverse.Derivatives:
    """As `run_episodes`, with the derivatives of each episode's metrics, weighted by `seeds` (metrics × N × S).

    They are taken by the numbers in its candidate's row, and by the columns of its scenario: start states, params,
    setpoints and delays. `scenarios.fixing` makes a column of any of those. It always runs on this machine's cores.
    """
    job = _job(problem, batch, scenarios, options, paired)
    if batch.order is None:
        return reverse.run(job, seeds, options.threads, options.lanes, by_row, by_scenario)
    seeds = np.broadcast_to(seeds, (len(seeds), *job.shape))[:, batch.order]
    episodes, *derivatives = reverse.run(job, seeds, options.threads, options.lanes, by_row, by_scenario)
    back = np.argsort(batch.order)
    return reverse.Derivatives(episodes.taken(back), *(values[back] for values in derivatives))


def _job(
    problem: TracedProblem,
    batch: Batch,
    scenarios: Scenarios,
    options: Options,
    paired: bool,
    horizon: int | None = None,
    like: TracedProblem | None = None,
) -> Job:
    rows = np.ascontiguousarray(batch.rows, float)
    if rows.shape[1] != batch.block.width:
        raise ValueError(f"expected rows of {batch.block.width} numbers, got {rows.shape[1]}")
    if paired and batch.order is not None:
        scenarios = scenarios.take(np.arange(len(scenarios)).reshape(len(rows), -1)[batch.order].ravel())
    loop = closed_loop(problem, scenarios, options.refinement, options.subsampling, like)
    job = Job(loop, batch.block, rows, scenarios, paired, horizon or problem.steps, options.real(like or problem))
    check_episodes(*job.shape)
    return job
