"""Running jobs on a GPU. Their results stay there until they are asked for."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, cached_property, lru_cache, partial

import numpy as np

from evocontrol.engine.backends.cuda.driver import Driver, Memory
from evocontrol.engine.backends.cuda.programs import ENDINGS, SUMMARY, episode_program, totals_program
from evocontrol.engine.blocks.base import Block
from evocontrol.engine.closed_loop import ClosedLoop
from evocontrol.engine.jobs import NO_RECORDS, Endings, Episodes, Job, Statistics
from evocontrol.errors import InputError


class Gpu:
    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.episodes = lru_cache(maxsize=64)(self._load_episodes)
        self.totals = cache(lambda metrics: driver.load(totals_program(metrics)))

    def _load_episodes(self, loop: ClosedLoop, block: Block, real: str) -> Callable[[int, Memory], None]:
        code = episode_program(loop, block, real)
        if code.scratch_bytes > (most := self.driver.most_local_bytes()):
            raise InputError(
                f"An episode needs {math.ceil(code.scratch_bytes / 2**10)} KB for its delays and its controller, "
                f"but this GPU has {most // 2**10} KB for a thread. Leave out --device cuda."
            )
        return self.driver.load(code)

    def arguments(self, *given: Memory | int) -> Memory:
        return self.driver.upload(np.array([getattr(item, "address", item) for item in given], np.uint64))

    def run(self, job: Job) -> Episodes:
        results, (count, each) = _OnDevice(self, job), job.shape
        with np.errstate(over="ignore"):
            rows = self.driver.upload(job.rows.astype(np.float32 if job.real == "float" else np.float64))
        table = self.driver.upload(job.scenarios.table)
        arguments = self.arguments(rows, table, *results.memory, count, each, each * job.paired, job.horizon)
        self.episodes(job.loop, job.block, job.real)(count * each, arguments)
        return results


class _OnDevice(Episodes):
    def __init__(self, gpu: Gpu, job: Job) -> None:
        self.records, self.work = NO_RECORDS, job.step_work
        self._gpu, self._shape = gpu, (len(job.loop.problem.scoring.finish.outputs), *job.shape)
        self._order: np.ndarray | slice = slice(None)
        self._horizon, self._totals = job.horizon, dict[int, np.ndarray]()
        metrics, count, each = self._shape
        self.memory = [gpu.driver.allocate(size * count * each) for size in (8 * metrics, 4, 1)]

    def taken(self, candidates: np.ndarray) -> Episodes:
        self._order = candidates
        return self

    @cached_property
    def metrics(self) -> np.ndarray:  # type: ignore[override]
        return self._gpu.driver.download(self.memory[0], self._shape, np.float64)[:, self._order]

    @cached_property
    def steps(self) -> np.ndarray:  # type: ignore[override]
        return self._gpu.driver.download(self.memory[1], self._shape[1:], np.int32)[self._order]

    @cached_property
    def outcome(self) -> np.ndarray:  # type: ignore[override]
        return self._gpu.driver.download(self.memory[2], self._shape[1:], np.int8)[self._order]

    def summary(self, metric: int, random_count: int | None) -> Statistics:
        summary = Statistics(partial(self.values, metric), self._shape[2], random_count)
        rows = self._reduced(summary.count)[ENDINGS + len(SUMMARY) * metric :]
        vars(summary).update(zip(SUMMARY, rows, strict=False))
        return summary

    def endings(self, horizon: int) -> Endings:
        return Endings(*self._reduced(None)[: ENDINGS - 1])

    def total_steps(self) -> float:
        return float(self._reduced(None)[ENDINGS - 1].sum())

    def _reduced(self, random_count: int | None) -> np.ndarray:
        """The rows of `totals_program`. With None, those for any number of random scenarios will do."""
        gpu, (metrics, count, each) = self._gpu, self._shape
        random_count = random_count or next(iter(self._totals), each)
        if random_count not in self._totals:
            shape = ENDINGS + len(SUMMARY) * metrics, count
            memory = gpu.driver.allocate(8 * shape[0] * count)
            gpu.totals(metrics)(count, gpu.arguments(*self.memory, memory, count, each, random_count, self._horizon))
            self._totals[random_count] = gpu.driver.download(memory, shape, np.float64)
        return self._totals[random_count][:, self._order]


@cache
def gpu() -> Gpu:
    return Gpu(Driver())
