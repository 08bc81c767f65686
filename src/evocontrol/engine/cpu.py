"""Running batches of episodes on this machine's cores."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from evocontrol.engine.blocks.base import Batch, Block
from evocontrol.engine.ir import BITS
from evocontrol.engine.jit import Compiled, address_of, host
from evocontrol.engine.kernel import Kernel, Layout
from evocontrol.engine.loop import ClosedLoop, closed_loop
from evocontrol.engine.precision import float32_suffices
from evocontrol.engine.recording import channels
from evocontrol.engine.threads import run_together, thread_count
from evocontrol.errors import InputError, unknown_name, whole
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import TracedProblem

MAX_EPISODES = 200_000_000
MAX_RECORDED = 250_000_000  # numbers
_KINDS = {"float32": "float", "float64": "double"}
# Amounts of work, in operations on one lane.
_WORTH_A_THREAD, _WORTH_OWN_KERNEL, _LONG = 4e6, 1e9, 5e9
_EMPTY_QUEUE = 1 << 40


@dataclass(frozen=True)
class Options:
    """How to run episodes. Only `precision` and `refinement` change results.

    `refinement` multiplies the integration steps. `precision` is float32 by default, unless its rounding would show.
    """

    precision: str | None = None
    refinement: int = 1
    threads: int | None = None
    lanes: int | None = None

    def __post_init__(self) -> None:
        if self.precision not in (None, *_KINDS):
            raise unknown_name("precision", self.precision, _KINDS)
        thread_count(self.threads)
        if self.lanes is not None and whole(self.lanes, "lanes", most=64).bit_count() != 1:
            raise InputError(f"lanes must be a power of two, but is {self.lanes}.")

    def real(self, problem: TracedProblem) -> str:
        return _KINDS[self.precision or ("float32" if float32_suffices(problem) else "float64")]


class Episodes(NamedTuple):
    """Results by candidate and scenario."""

    metrics: np.ndarray  # metrics × N × S
    steps: np.ndarray  # N × S
    outcome: np.ndarray  # N × S
    records: np.ndarray  # N × S × frames × (1 + channels): the step number, then the signals; NaN after the end
    work: float  # roughly how many operations one step took


@lru_cache(maxsize=64)
def compiled(loop: ClosedLoop, block: Block, layout: Layout) -> Compiled:
    return Compiled(Kernel(loop, block, layout, host()).code, pointers=1)


def run_episodes(
    problem: TracedProblem,
    batch: Batch,
    scenarios: Scenarios,
    options: Options,
    *,
    paired: bool = False,
    horizon: int | None = None,
    record_every: int = 0,
) -> Episodes:
    """Run each candidate on each scenario; or, if `paired`, each on its own equal part of the scenarios.

    `horizon` runs for that many steps instead of the problem's. `record_every` keeps every so many steps' signals.
    """
    loop = closed_loop(problem, scenarios, options.refinement)
    count, horizon = len(batch.rows), horizon or problem.steps
    each = len(scenarios) // count if paired else len(scenarios)
    frames = -(-horizon // record_every) + 1 if record_every else 0
    signals = 1 + sum(map(len, channels(problem).values())) if record_every else 0
    if count * each > MAX_EPISODES or count * each * frames * signals > MAX_RECORDED:
        raise InputError(
            f"{count:,} candidates × {each:,} scenarios is more than one call takes: "
            f"{MAX_EPISODES:,} episodes, or {MAX_RECORDED:,} recorded numbers."
        )
    rows, table = np.ascontiguousarray(batch.rows, float), np.ascontiguousarray(scenarios.table, float)
    if rows.shape[1] != batch.block.width:
        raise ValueError(f"expected rows of {batch.block.width} numbers, got {rows.shape[1]}")
    if paired and batch.order is not None:
        table = table.reshape(count, each, -1)[batch.order]
    step_work = loop.work + batch.block.work
    work = float(step_work) * horizon * count * each
    threads = thread_count(options.threads) if work > _WORTH_A_THREAD else 1
    layout = _layout(loop, batch.block, count, each, work, options, paired, bool(record_every))
    kernel = compiled(loop, batch.block, layout)

    metrics = np.empty((len(problem.scoring.finish.outputs), count, each))
    steps, outcome = np.empty((count, each), np.int32), np.empty((count, each), np.int8)
    records = np.full((count, each, frames, signals), np.nan)
    queue = np.zeros(1, np.int64)
    grain = _grain(layout, count, each, threads, step_work * horizon)
    pointers = map(address_of, (queue, rows, table, metrics, steps, outcome, records))
    job = np.array([*pointers, count, each, each * paired, horizon, grain, record_every, frames], np.int64)
    if count and each:
        run_together(lambda: kernel(address_of(job)), threads, lambda: queue.fill(_EMPTY_QUEUE), long=work > _LONG)
    if batch.order is not None:
        back = np.argsort(batch.order)
        metrics, steps, outcome, records = metrics[:, back], steps[back], outcome[back], records[back]
    return Episodes(metrics, steps, outcome, records, step_work)


def _layout(
    loop: ClosedLoop,
    block: Block,
    count: int,
    each: int,
    work: float,
    options: Options,
    paired: bool,
    recording: bool,
) -> Layout:
    real = options.real(loop.problem)
    register = host().register_bits // BITS[real]
    # Several registers side by side hide the latency of a short step; a long one has enough to overlap.
    registers = 1 if recording else 4 if len(loop.advance.operations) < 500 else 2
    side_by_side = each if block.shared else count * each
    lanes = options.lanes or min(64, register * registers, max(register, 1 << (side_by_side - 1).bit_length()))
    if block.shared:
        return Layout(real, lanes, "candidate", recording)
    # With one scenario in all lanes, its noise, setpoints and delays are worked out once.
    fills_lanes = count % lanes == 0 or count > 8 * lanes
    if not (loop.ends_early or paired or recording) and fills_lanes and work > _WORTH_OWN_KERNEL:
        return Layout(real, lanes, "scenario")
    return Layout(real, lanes, "nothing", recording)


def _grain(layout: Layout, count: int, each: int, threads: int, episode_work: float) -> int:
    """How many episodes a thread takes from the queue at once."""
    lanes = layout.lanes
    if layout.share == "nothing":
        return max(1, min(lanes, count * each // (4 * threads)))
    # Lanes empty at the end of each piece, so pieces are large; yet each thread must get some, and soon be done.
    most = int(min(count * each / (4 * threads), _LONG / 10 / episode_work))
    return lanes * max(1, most // lanes)
