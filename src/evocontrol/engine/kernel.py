"""The CPU kernel: it takes episodes from a queue, steps them side by side, and refills lanes that finish."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, Literal

from evocontrol.codegen.ir import Array, Code, Value
from evocontrol.codegen.jit import Processor
from evocontrol.engine.blocks.base import Block
from evocontrol.engine.closed_loop import ClosedLoop
from evocontrol.engine.episode import Episode
from evocontrol.engine.noise import noise_keys
from evocontrol.engine.recording import record

# The kernel's one argument is an array of these, each 8 bytes.
POINTERS = ("queue", "rows", "table", "metrics", "steps", "outcomes", "records")
COUNTS = ("candidates", "scenarios", "stride", "horizon", "grain", "every", "look_every")

_SHORT_BURST = 8  # steps between looks for lanes that have finished or diverged, if episodes can end early
_LONG_BURST = 32  # and if they cannot
_LONGEST_UNROLLED_COPY = 16  # values; more are copied by a loop
_FLUSH_SUBNORMALS = 0x8040  # the FTZ and DAZ bits of x86's MXCSR


def burst_length(loop: ClosedLoop) -> int:
    return _SHORT_BURST if loop.ends_early else _LONG_BURST


@dataclass(frozen=True)
class Layout:
    """How episodes lie across the lanes. `share` is what all lanes have in common at any one time."""

    real: str
    lanes: int
    share: Literal["nothing", "candidate", "scenario"]
    recording: bool = False
    unoptimised: bool = False  # see `Compiled`
    strided: bool = False  # see `Episode`


class Kernel:
    """Candidate i meets row `i * stride + j` of the table in its episode j, whose results go to `i * scenarios + j`."""

    _CODE: ClassVar[Callable[..., Code]] = Code

    def __init__(self, loop: ClosedLoop, block: Block, layout: Layout, target: Processor) -> None:
        self.code = code = type(self)._CODE(layout.real, layout.lanes, mask_registers=target.register_bits == 512)
        self.loop, self.block, self.layout = loop, block, layout
        self.burst = burst_length(loop)
        job = code.parameter("ptr")
        self.job = {
            name: Array(job, "ptr" if name in POINTERS else "i64")[index]
            for index, name in enumerate(POINTERS + COUNTS)
        }
        self.row = code.array(block.width, wide=layout.share != "candidate")
        self.scenario = code.array(len(loop.varying), wide=layout.share != "scenario")
        self.keys = code.array(2, "i32", wide=layout.share != "scenario")
        self.episode = Episode(
            code, loop, block, self.row.as_steady(), self.scenario.as_steady(), self.keys.as_steady(),
            together=not loop.ends_early and not layout.recording,
            stride=self.job["look_every"] if layout.strided else None,
        )  # fmt: skip
        self.slots = code.array(layout.lanes, "i64", wide=False)  # where each lane's results go
        # Episodes are queued by (major, minor): (candidate, scenario), or the reverse if a scenario is shared.
        self.major, self.minor, self.left, self.busy = (code.variable("i64", wide=False) for _ in range(4))
        by_scenario = layout.share == "scenario"
        self.majors, self.minors = (self.job["candidates"], self.job["scenarios"])[:: -1 if by_scenario else 1]
        with self._flushing(target.is_x86), code.loop() as leave_if:
            self._claim()
            leave_if(self.left.get().equals(0))
            if layout.share == "candidate":
                self._load_candidate(self.major.get(), None)
            elif by_scenario:
                self._load_scenario(self.major.get(), None)
            self._drain()

    @contextmanager
    def _flushing(self, wanted: bool) -> Iterator[None]:
        """A loop that settles fills its lanes with subnormal numbers, on which x86 can be 100 times slower."""
        code = self.code
        if wanted:
            modes = code.array(2, "i32", wide=False)
            code.declarations.update(f"declare void @llvm.x86.sse.{verb}mxcsr(ptr)" for verb in ("st", "ld"))
            code.line(f"call void @llvm.x86.sse.stmxcsr({modes.address(0)})")
            modes[1] = modes[0] | _FLUSH_SUBNORMALS
            code.line(f"call void @llvm.x86.sse.ldmxcsr({modes.address(1)})")
        yield
        if wanted:
            code.line(f"call void @llvm.x86.sse.ldmxcsr({modes.address(0)})")

    def _claim(self) -> None:
        """Take the next `grain` episodes from the queue that all threads share; none if it is empty."""
        code, grain = self.code, self.job["grain"]
        ticket = code.effect("i64", False, f"atomicrmw add {self.job['queue']}, i64 1 monotonic")
        if self.layout.share == "nothing":
            first = ticket * grain
            major, minor, left = first // self.minors, first % self.minors, self.majors * self.minors - first
        else:
            pieces = (self.minors + grain - 1) // grain
            major, minor = ticket // pieces, ticket % pieces * grain
            left = self.minors - minor
        self.major.set(major)
        self.minor.set(minor)
        self.left.set(code.select(major < self.majors, code.intrinsic("smin", left, grain), 0))

    def _drain(self) -> None:
        code = self.code
        ended = code.variable("i64", wide=False)
        ended.set(-1 if code.lanes == 64 else (1 << code.lanes) - 1)
        with code.loop() as leave_if:
            fresh = self._refill(ended.get())
            leave_if(self.busy.get().equals(0))
            ended.set(self._run(fresh))

    def _run(self, fresh: Value) -> Value:
        """Start the fresh lanes, and go on until some have ended. Reports those, and returns them as bits."""
        ended = self.code.variable("i64", wide=False)
        with self.code.lifting():
            self.episode.start(fresh, self.job["horizon"])
            self._record(fresh)
            ended.set(self._run_to_the_end() if self.episode.together else self._run_until_some_end())
        self._report(ended.get(), *self.episode.results())
        self.busy.set(self.busy.get() & ~ended.get())
        return ended.get()

    def _run_to_the_end(self) -> Value:
        code, episode, horizon = self.code, self.episode, self.job["horizon"]
        with code.count((horizon + (self.burst - 1)) // self.burst) as index:
            episode.look_ahead(self.burst)
            with code.count(code.intrinsic("smin", horizon - index * self.burst, self.burst)):
                episode.step()
            episode.check()
        return self.busy.get()

    def _run_until_some_end(self) -> Value:
        code, episode = self.code, self.episode
        # Where new episodes are expensive to start, lanes that have ended wait for others to join them.
        patience, bursts = self.loop.start_work // (self.loop.work * self.burst), code.variable("i64", wide=False)
        bursts.set(0)
        with code.loop() as leave_if:
            with code.count(self.burst):
                running = episode.progress.running
                episode.step()
                self._record(running)
            episode.check()
            ended = self.busy.get() & ~code.lane_bits(episode.progress.running)
            bursts.set(bursts.get() + 1)
            leave_if(ended.equals(self.busy.get()) | (ended.differs(0) & (bursts.get() > patience)))
        return ended

    def _record(self, lanes: Value) -> None:
        if self.layout.recording:
            record(self.episode, self.job, self.slots, self.code.lane_bits(lanes) & self.busy.get())

    def _report(self, lanes: Value, metrics: list[Value], steps: Value, outcome: Value) -> None:
        code, job = self.code, self.job
        counts, values = code.array(2, "i32"), code.array(len(metrics))
        counts[0], counts[1] = steps, outcome
        for index, value in enumerate(metrics):
            values[index] = value
        episodes = job["candidates"] * job["scenarios"]
        with code.each_bit(lanes) as lane:
            slot = self.slots[lane]
            Array(job["steps"], "i32")[slot] = counts.lane(0)[lane]
            Array(job["outcomes"], "i8")[slot] = counts.lane(1)[lane]
            for index in range(len(metrics)):
                Array(job["metrics"], "double")[episodes * index + slot] = values.lane(index)[lane]

    def _refill(self, lanes: Value) -> Value:
        """Give each of these lanes a new episode while there are any. Returns which got one."""
        code, job, share = self.code, self.job, self.layout.share
        busy_before = self.busy.get()
        with code.each_bit(lanes) as lane:
            if share == "nothing":
                with code.when(self.left.get().equals(0)):
                    self._claim()
            with code.when(self.left.get() > 0):
                major, minor = self.major.get(), self.minor.get()
                candidate, scenario = (minor, major) if share == "scenario" else (major, minor)
                if share != "candidate":
                    self._load_candidate(candidate, lane)
                if share != "scenario":
                    self._load_scenario(candidate * job["stride"] + scenario, lane)
                self.slots[lane] = candidate * job["scenarios"] + scenario
                self.busy.set(self.busy.get() | (code.constant(1, "i64") << lane))
                wraps = (minor + 1).equals(self.minors)
                self.major.set(major + wraps.to("i64"))
                self.minor.set(code.select(wraps, 0, minor + 1))
                self.left.set(self.left.get() - 1)
        return code.bit_lanes(self.busy.get() & ~busy_before)

    def _load_candidate(self, index: Value, lane: Value | None) -> None:
        width = self.block.width
        self._copy(Array(self.job["rows"], "double").after(index * width), self.row, width, lane)

    def _load_scenario(self, index: Value, lane: Value | None) -> None:
        width = len(self.loop.varying)
        source = Array(self.job["table"], "double").after(index * (width + 1))
        self._copy(source, self.scenario, width, lane)
        if self.loop.problem.has_noise:
            for n, key in enumerate(noise_keys(source[width])):
                _put(self.keys, n, lane, key)

    def _copy(self, source: Array, target: Array, count: int, lane: Value | None) -> None:
        if count <= _LONGEST_UNROLLED_COPY:
            for position in range(count):
                _put(target, position, lane, source[position])
        else:
            with self.code.count(count) as index:
                _put(target, index, lane, source[index])


def _put(target: Array, index: Value | int, lane: Value | None, value: Value) -> None:
    if lane is None:
        target[index] = value
    else:
        target.lane(index)[lane] = value
