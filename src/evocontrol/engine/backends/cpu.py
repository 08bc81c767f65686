"""Running a job on this machine's cores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from evocontrol.codegen.jit import Compiled, address_of, host
from evocontrol.engine.backends.layouts import layout_for
from evocontrol.engine.backends.threads import run_together, thread_count
from evocontrol.engine.blocks.base import Block
from evocontrol.engine.closed_loop import ClosedLoop
from evocontrol.engine.jobs import NO_RECORDS, Episodes, Job
from evocontrol.engine.kernel import Kernel, Layout
from evocontrol.engine.recording import channels
from evocontrol.errors import InputError

MAX_RECORDED = 250_000_000  # numbers
_WORTH_A_THREAD = 4e6  # operations on one lane, below which a job stays on the calling thread
_LONG = 5e9  # operations, beyond which a job must be open to Ctrl-C
_EMPTY_QUEUE = 1 << 40  # a position past any job's last episode, which makes the threads stop


@lru_cache(maxsize=64)
def compiled(loop: ClosedLoop, block: Block, layout: Layout) -> Compiled:
    return Compiled(Kernel(loop, block, layout, host()).code, pointers=1, unoptimised=layout.unoptimised)


def threads_for(job: Job, threads: int | None, passes: int = 1) -> int:
    return thread_count(threads) if passes * job.work > _WORTH_A_THREAD else 1


class Launch:
    """A job as a kernel takes it, with the arrays that the kernel fills."""

    def __init__(
        self, job: Job, layout: Layout, threads: int, records: np.ndarray = NO_RECORDS, every: int = 0, stride: int = 0
    ) -> None:
        (count, each), self.job, self._threads = job.shape, job, threads
        metrics = np.empty((len(job.loop.problem.scoring.finish.outputs), count, each))
        steps, outcome = np.empty((count, each), np.int32), np.empty((count, each), np.int8)
        self.episodes = Episodes(metrics, steps, outcome, records, job.step_work)
        self._queue, self._table = np.zeros(1, np.int64), np.ascontiguousarray(job.scenarios.table, float)
        pointers = map(address_of, (self._queue, job.rows, self._table, metrics, steps, outcome, records))
        counts = count, each, each * job.paired, job.horizon, _grain(job, layout, threads), every, stride
        self._given = np.array([*pointers, *counts], np.int64)

    def __call__(self, kernel: Callable[[int], None]) -> None:
        """Call the kernel on each thread, with the address of the job."""
        if work := self.job.work:
            run = partial(kernel, address_of(self._given))
            run_together(run, self._threads, lambda: self._queue.fill(_EMPTY_QUEUE), long=work > _LONG)


def run(
    job: Job, threads: int | None = None, lanes: int | None = None, record_every: int = 0, stride: int = 0
) -> Episodes:
    (count, each), records = job.shape, NO_RECORDS
    if record_every:
        frames, signals = -(-job.horizon // record_every) + 1, 1 + sum(map(len, channels(job.loop.problem).values()))
        signals += job.block.recorded_memory
        if count * each * frames * signals > MAX_RECORDED:
            raise InputError(f"{frames:,} steps of {signals} signals are over the {MAX_RECORDED:,} numbers kept.")
        records = np.empty((frames, count, each, signals))  # memory beyond the longest episode is never touched
    layout = layout_for(job, lanes, bool(record_every))
    layout = replace(layout, strided=True) if stride else layout
    launch = Launch(job, layout, threads_for(job, threads), records, record_every, stride)
    launch(compiled(job.loop, job.block, layout))
    episodes = launch.episodes
    if record_every:
        episodes.records = _trimmed(records, -(-episodes.steps // record_every))
    return episodes


def _trimmed(records: np.ndarray, last_frames: np.ndarray) -> np.ndarray:
    records = records[: last_frames.max(initial=0) + 1]
    records[np.arange(len(records))[:, None, None] > last_frames] = np.nan
    return np.moveaxis(records, 0, 2)


def _grain(job: Job, layout: Layout, threads: int) -> int:
    """How many episodes a thread takes from the queue at once."""
    (count, each), lanes = job.shape, layout.lanes
    if layout.share == "nothing":
        return max(1, min(lanes, count * each // (4 * threads)))
    # Lanes empty at the end of each piece, so pieces are large; yet each thread must get some, and soon be done.
    most = int(min(count * each / (4 * threads), _LONG / 10 / (job.step_work * job.horizon)))
    return lanes * max(1, most // lanes)
