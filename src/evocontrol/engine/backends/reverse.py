"""Running a job forwards and backwards on this machine's cores."""

from __future__ import annotations

import math
import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from evocontrol.codegen.ir import ALIGNMENT, BITS
from evocontrol.codegen.jit import Compiled, address_of, host
from evocontrol.engine.backends.cpu import Launch, threads_for
from evocontrol.engine.blocks.base import Block
from evocontrol.engine.closed_loop import ClosedLoop
from evocontrol.engine.jobs import Episodes, Job
from evocontrol.engine.kernel import Layout
from evocontrol.engine.reverse_kernel import STRETCH, ReverseKernel
from evocontrol.errors import InputError

WORK_FACTOR = 4  # roughly how many times as long as the episodes alone it takes
_USUAL_ARENA = 8 << 20  # bytes of frames for each thread; an episode that needs more is cut into segments
_SEGMENT = 1 << 19  # bytes of one segment, which stay in the cache
_LARGEST_ARENA = 2 << 30  # bytes, beyond which a gradient is refused
_SHORT_STEP = 200  # operations of an integration step, whose latency a second register hides


class Derivatives(NamedTuple):
    """Of each episode's weighted sum of metrics. They are not finite where they overflowed or the episode diverged."""

    episodes: Episodes
    by_row: np.ndarray  # N × S × the block's width
    by_scenario: np.ndarray  # N × S × the quantities that vary


class _Kernel:
    def __init__(self, loop: ClosedLoop, block: Block, layout: Layout, by_row: bool, by_scenario: bool) -> None:
        emitted = ReverseKernel(loop, block, layout, host(), by_row, by_scenario)
        self.function = Compiled(emitted.code, pointers=2)
        self.checkpoint_bytes, self.largest_frame = emitted.checkpoint_bytes, emitted.largest_frame
        self.stretch_bytes = emitted.stretch_bytes  # the least; loops open more frames as they run


_compiled = lru_cache(maxsize=32)(_Kernel)
_kept = threading.local()


def _workspace(size: int) -> np.ndarray:
    """A thread keeps its memory unless that is unusually large, since the first touch of a page is slow."""
    memory = getattr(_kept, "memory", np.empty(0, np.uint8))
    if len(memory) < size:
        memory = np.empty(size, np.uint8)
        if size <= 4 * _USUAL_ARENA:
            _kept.memory = memory
    return memory


def _layout(job: Job, lanes: int | None) -> Layout:
    (count, each), register = job.shape, host().register_bits // BITS[job.real]
    side_by_side = each if job.block.shared else count * each
    registers = 2 if side_by_side > register and job.loop.advance_size <= _SHORT_STEP else 1
    return Layout(job.real, lanes or register * registers, "candidate" if job.block.shared else "nothing")


def run(
    job: Job,
    seeds: np.ndarray,
    threads: int | None = None,
    lanes: int | None = None,
    by_row: bool = True,
    by_scenario: bool = False,
) -> Derivatives:
    """`seeds` are the metrics' weights: anything that broadcasts to metrics × N × S."""
    layout, shape, kind = _layout(job, lanes), job.shape, f"f{BITS[job.real] // 8}"
    kernel = _compiled(job.loop, job.block, layout, by_row, by_scenario)
    seeds = np.ascontiguousarray(np.broadcast_to(seeds, (len(job.loop.problem.scoring.finish.outputs), *shape)), float)
    of_rows = np.empty((*shape, job.block.width * by_row), kind)
    of_scenarios = np.empty((*shape, len(job.loop.varying) * by_scenario), kind)
    while True:
        launch = Launch(job, layout, threads_for(job, threads, WORK_FACTOR))
        if _fits(kernel, launch, [seeds, of_rows, of_scenarios]):
            return Derivatives(launch.episodes, of_rows, of_scenarios)


def _fits(kernel: _Kernel, launch: Launch, arrays: list[np.ndarray]) -> bool:
    """Run the job. If the frames of a segment overflow the arena, correct the guess of their size, and return False."""
    stretches = -(-launch.job.horizon // STRETCH)
    # The longest episodes take the least memory where their checkpoints take as much as one segment's frames.
    balanced = math.isqrt(stretches * kernel.checkpoint_bytes // kernel.stretch_bytes)
    segment = min(stretches, max(_SEGMENT // kernel.stretch_bytes, balanced, 1))
    segment = stretches if stretches * kernel.stretch_bytes <= _USUAL_ARENA else segment
    capacity, needed = max(2 * _USUAL_ARENA, 2 * segment * kernel.stretch_bytes), [0]
    capacity += -capacity % ALIGNMENT
    if capacity > _LARGEST_ARENA:
        raise InputError(
            f"The gradient of this loop needs over {_LARGEST_ARENA >> 30} GB for each thread. "
            "Use fewer states, shorter delays or a shorter control step."
        )

    def call(job: int) -> None:
        arena_bytes = capacity + kernel.largest_frame
        memory = _workspace(arena_bytes + -(-stretches // segment) * kernel.checkpoint_bytes + ALIGNMENT)
        arena = address_of(memory) + -address_of(memory) % ALIGNMENT
        own = np.array([*map(address_of, arrays), arena, arena + arena_bytes, capacity, segment, 0], np.int64)
        kernel.function(job, address_of(own))
        needed.append(int(own[-1]))

    launch(call)
    kernel.stretch_bytes = max(kernel.stretch_bytes, max(needed) // segment)
    return max(needed) <= capacity
