"""The kernel that runs episodes and then runs them backwards, for the derivatives of their metrics."""

from __future__ import annotations

from collections.abc import Sequence

from evocontrol.codegen.ir import ALIGNMENT, BITS, Array, Value, Variable
from evocontrol.codegen.jit import Processor
from evocontrol.codegen.products import MOST_DEFERRED
from evocontrol.codegen.reverse import Backward, Frames, RecordedCode, Scope
from evocontrol.engine.blocks.base import Block
from evocontrol.engine.closed_loop import ClosedLoop
from evocontrol.engine.kernel import Kernel, Layout

STRETCH = MOST_DEFERRED  # steps that are undone together

# Its second argument is each thread's own: an array of these, each 8 bytes. The kernel raises `needed` to the bytes
# of the arena that it needs. If that is more than `capacity`, the derivatives are not valid.
POINTERS = ("seeds", "by_row", "by_scenario", "arena", "checkpoints")
COUNTS = ("capacity", "segment", "needed")


class ReverseKernel(Kernel):
    """Each episode's metrics are weighted by its `seeds`. Their sum is differentiated by its row or its scenario.

    Lanes begin together. An episode is run in segments of so many stretches, and only one segment's frames are kept.
    The others are run again from their checkpoints, when the reverse gets to them.
    """

    code: RecordedCode
    _CODE = RecordedCode

    def __init__(
        self, loop: ClosedLoop, block: Block, layout: Layout, target: Processor, by_row: bool, by_scenario: bool
    ) -> None:
        self._wanted = {"by_row": by_row, "by_scenario": by_scenario}
        self.checkpoint_bytes = self.stretch_bytes = self.largest_frame = 0
        super().__init__(loop, block, layout, target)

    def _run(self, fresh: Value) -> Value:
        code, lanes = self.code, self.busy.get()
        given = code.parameter("ptr")
        own = {name: Array(given, "ptr" if name in POINTERS else "i64")[n] for n, name in enumerate(POINTERS + COUNTS)}
        frames, needed = Frames(code, own["arena"], own["capacity"]), Array(given, "i64").after(len(own) - 1)
        segment, reversing = code.variable("i64", wide=False), code.variable("i1", wide=False)
        sources = {"by_row": (self.row, self.block.width), "by_scenario": (self.scenario, len(self.loop.varying))}
        sources = {name: source for name, source in sources.items() if self._wanted[name]}

        beginning = code.mark()
        segment.set(0)
        reversing.set(0)
        frames.top.set(ALIGNMENT)
        with code.lifting():
            with code.section() as opening:
                self.episode.start(fresh, self.job["horizon"])
            floor = frames.top.get()
            with code.loop() as leave_if:
                checkpointing = code.mark()
                frames.top.set(floor)
                stretch, has_ended = self._segment(segment.get() * own["segment"], own["segment"])
                with code.when(has_ended & ~reversing.get()):
                    with code.section() as closing:
                        results = self.episode.results()
                    self._report(lanes, *results)
                    backward = Backward(code, frames, [array for array, _ in sources.values()], results[0])
                    with code.when(frames.top.get() <= own["capacity"]):
                        backward.reverse(closing, list(zip(results[0], self._seeds(own, lanes), strict=True)))
                    reversing.set(1)
                needed[0] = code.intrinsic("smax", needed[0], frames.top.get())
                leave_if(needed[0] > own["capacity"])
                with code.when(reversing.get()), code.loop() as stop_if:
                    stop_if(frames[stretch].latest.get().equals(0))
                    backward.reverse(stretch)
                with code.when(reversing.get() & segment.get().equals(0)):
                    backward.reverse(opening)
                    backward.reverse_lifted()
                    for name, (array, width) in sources.items():
                        self._write_derivatives(lanes, backward.shadow(array), own[name], width)
                segment.set(segment.get() + code.select(reversing.get(), code.constant(-1, "i64"), 1))
                leave_if(segment.get() < 0)

        frames.finish()
        with code.at(checkpointing):
            self._save_or_restore(stretch, own["checkpoints"], segment.get(), reversing.get())
            frames.forget(stretch)
        with code.at(beginning):
            backward.clear()
            frames.forget(opening)
            frames.forget(closing)
            # What the step keeps from episode to episode, such as a matrix exponential, has no frames in this one.
            for array, length in self._changed_arrays(stretch):
                array.clear(length)
        self.stretch_bytes, self.largest_frame = STRETCH * frames.size(stretch), frames.largest
        self.busy.set(0)
        return lanes

    def _segment(self, first: Value, count: Value) -> tuple[Scope, Value]:
        """Run so many stretches, or as many as are left. Returns their scope, and whether all episodes have ended."""
        code, episode, horizon = self.code, self.episode, self.job["horizon"]
        done, has_ended = code.variable("i64", wide=False), code.variable("i1", wide=False)
        done.set(first)
        with code.loop() as leave_if:
            left = horizon - done.get() * STRETCH
            steps = code.intrinsic("smin", left, STRETCH) if episode.together else STRETCH
            with code.section() as stretch, code.count(steps):
                episode.step()
            done.set(done.get() + 1)
            with code.when((left <= STRETCH) | (done.get() * STRETCH % self.burst).equals(0)):
                episode.check()
            is_over = left <= STRETCH
            has_ended.set(is_over if episode.together else is_over | ~code.any_lane(episode.progress.running))
            leave_if(has_ended.get() | (done.get() >= first + count))
        return stretch, has_ended.get()

    def _seeds(self, own: dict[str, Value], lanes: Value) -> list[Value]:
        code, count = self.code, len(self.loop.problem.scoring.finish.outputs)
        seeds, episodes = code.array(count), self.job["candidates"] * self.job["scenarios"]
        with code.each_bit(lanes) as lane, code.count(count) as metric:
            seeds.lane(metric)[lane] = Array(own["seeds"], "double")[metric * episodes + self.slots[lane]]
        return seeds.first(count)

    def _write_derivatives(self, lanes: Value, shadow: Array | None, target: Value, width: int) -> None:
        assert shadow is not None
        code = self.code
        with code.each_bit(lanes) as lane:
            row = Array(target, code.real).after(self.slots[lane] * width)
            with code.count(width) as index:
                row[index] = shadow.lane(index)[lane]

    def _changed_arrays(self, stretch: Scope) -> list[tuple[Array, int]]:
        return [self.code.arrays[store] for store in self.code.stores(stretch) if isinstance(store, str)]

    def _save_or_restore(self, stretch: Scope, checkpoints: Value, segment: Value, reversing: Value) -> None:
        """All that lasts from step to step: the episode's variables, and any array that a step writes to."""
        code, variables = self.code, self.episode.variables
        layout: Sequence[tuple[Variable | Array, int]] = [*((v, 1) for v in variables), *self._changed_arrays(stretch)]
        sizes = [length * BITS[each.kind] // 8 * (code.lanes if each.wide else 1) for each, length in layout]
        self.checkpoint_bytes = sum(size + -size % ALIGNMENT for size in sizes)
        place, homes = Array(checkpoints, "i8").after(segment * self.checkpoint_bytes), []
        for (each, _), size in zip(layout, sizes, strict=True):
            homes.append(Array(place.pointer, each.kind, each.wide))
            place = place.after(size + -size % ALIGNMENT)
        with code.when(~reversing):
            for (each, length), home in zip(layout, homes, strict=True):
                if isinstance(each, Array):
                    home.copy(each, length)
                else:
                    home[0] = each.get()
        with code.when(reversing):
            for (each, length), home in zip(layout, homes, strict=True):
                each.copy(home, length) if isinstance(each, Array) else each.set(home[0])
