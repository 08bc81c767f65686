"""The graphs that keep the metrics' memories, and the end conditions, up to date through an episode."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, islice, pairwise
from typing import Any

import numpy as np

from evocontrol.errors import InputError
from evocontrol.model.frame import Frame
from evocontrol.model.metrics import Ending, Metric, is_judged_between_samples
from evocontrol.model.snapshot import Interval, Once, Snapshot
from evocontrol.model.specs import Spec
from evocontrol.model.traced import Intersample
from evocontrol.trace.graph import Graph
from evocontrol.trace.named import Named
from evocontrol.trace.tracer import trace

_MAX_LATCH_SEARCHES = 8  # traces, each of which may meet a `Once` that was hidden behind another

Arguments = Sequence[Sequence[Any]]


def accumulator_graphs(
    frame: Frame, sensing: Graph, sources: Sequence[Spec]
) -> tuple[Graph, Graph, Graph, Intersample | None]:
    """`Scoring`'s begin, update, finish and intersample. The outputs of finish are the `sources`."""
    book, sensors, states = _Accumulators(frame, sensing, sources), len(frame.plant.sensors), len(frame.plant.states)
    # Each Once needs an accumulator, but is only met while tracing; so trace again until no new one turns up.
    for _ in range(_MAX_LATCH_SEARCHES):
        known_latches = len(book.latches)
        begin = frame.trace(book.begin, sensors)
        count = len(begin.outputs)
        update = frame.trace(book.update, sensors, count)
        if len(book.latches) == known_latches:
            break
    else:
        raise InputError(
            "An ec.Once is made anew at each step, so it cannot remember. Make it once, outside the function."
        )
    intersample = None
    if book.is_continuous and (book.owned or book.latches or frame.problem.fail):
        intersample = Intersample(frame.trace(book.between_samples, sensors, count, states, states, 2), book.owned)
    return begin, update, trace(book.finish, count, 2), intersample


class _Accumulators:
    """Each metric's memory in turn, and then one number for each `Once`."""

    def __init__(self, frame: Frame, sensing: Graph, sources: Sequence[Spec]) -> None:
        self.frame, self.problem, self.sensing, self.sources = frame, frame.problem, sensing, sources
        self.metrics = list(dict.fromkeys(p for source in sources for p in source.parts() if isinstance(p, Metric)))
        self.sizes: list[int] = []
        self.latches: list[Once] = []
        self.is_continuous = is_judged_between_samples(self.problem)
        self.followed = {metric for metric in self.metrics if metric.continuous or metric.cuts(self.problem)}
        self._can_jump: dict[Callable[[Snapshot], Any], bool] = {}

    @property
    def owned(self) -> tuple[int, ...]:
        spans = zip(self.metrics, self.sizes, accumulate(self.sizes), strict=True)
        return tuple(n for metric, size, stop in spans if metric in self.followed for n in range(stop - size, stop))

    def _snapshot(self, arguments: Arguments, latched: Sequence[Any], interval: Interval, sampled: bool) -> Snapshot:
        t, x, u, p, r = self.frame.view(*arguments[:5])
        sensors, readings, true = self.frame.plant.sensors, arguments[5], self.sensing(*arguments[:5])
        if not sampled:  # an imperfect sensor's reading is held until its next sample
            pairs = zip(sensors.values(), readings, true, strict=True)
            readings = [now if each.is_perfect else held for each, held, now in pairs]
        y, exact = (Named("sensor", list(sensors), list(values)) for values in (readings, true))
        return Snapshot(t, x, y, u, r, p, exact, arguments[0][0], interval, self.latches, latched)

    def _at_sample(self, arguments: Arguments, latched: Sequence[Any] = ()) -> Snapshot:
        """The snapshot at a step's end, which stands for the whole step."""
        step = arguments[0][0]
        interval = Interval(
            0.0,
            1.0,
            lambda: self._snapshot([[step, step * self.problem.dt], *arguments[1:]], latched, interval, sampled=True),
            lambda: now,
            self.can_jump if self.is_continuous else None,
        )
        now = self._snapshot(arguments, latched, interval, sampled=True)
        return now

    def can_jump(self, function: Callable[[Snapshot], Any]) -> bool:
        if function not in self._can_jump:
            graph = self.frame.trace(lambda *a: [function(self._at_sample(a))], len(self.frame.plant.sensors))
            self._can_jump[function] = graph.used(0)[0] or any(graph.used(2)) or any(graph.used(4))
        return self._can_jump[function]

    def _memories(self, accumulators: Sequence[Any]) -> Iterator[tuple[Metric, list[Any]]]:
        rest = iter(accumulators)
        return ((metric, list(islice(rest, size))) for metric, size in zip(self.metrics, self.sizes, strict=True))

    def _latched(self, s: Snapshot) -> list[Any]:
        return [latch(s) for latch in self.latches[: len(s.latched)]]

    def _fails(self, s: Snapshot) -> Any:
        return 0.0 if self.problem.fail is None else s.of(self.problem.fail)

    def begin(self, *arguments: Sequence[Any]) -> list[Any]:
        s = self._at_sample(arguments)
        starts = [metric.start(s, self.problem) for metric in self.metrics]
        self.sizes = list(map(len, starts))
        return [value for start in starts for value in start] + [0.0] * len(self.latches)

    def update(self, *arguments: Sequence[Any]) -> list[Any]:
        problem, s = self.problem, self._at_sample(arguments, arguments[6][sum(self.sizes) :])
        accumulators = [value for m, memory in self._memories(arguments[6]) for value in m.update(s, memory, problem)]
        ends = self._fails(s), 0.0 if problem.succeed is None else s.of(problem.succeed)
        return [*accumulators, *self._latched(s), *ends]

    def between_samples(self, *arguments: Sequence[Any]) -> list[Any]:
        (step, _), quantities, draws, last, inputs, readings, accumulators, middle, first, (begin, end) = arguments
        latched = accumulators[sum(self.sizes) :]

        def at(share: Any, state: Sequence[Any], interval: Interval) -> Snapshot:
            clock = [step, (step + share) * self.problem.dt]
            return self._snapshot([clock, quantities, draws, state, inputs, readings], latched, interval, sampled=False)

        def on_chord(share: Any, to: Sequence[Any], length: Any) -> list[Any]:
            """The state at this share of the step, on the line that reaches `to` so long after the interval began."""
            along = (share - begin) / np.maximum(length, 1e-30)
            return [a + along * (b - a) for a, b in zip(first, to, strict=True)]

        def part(opens: Any, closes: Any) -> Snapshot:
            halfway = (opens + closes) / 2
            interval: Interval = Interval(
                opens,
                closes,
                lambda: at(opens, on_chord(opens, last, end - begin), interval),
                lambda: at(halfway, on_chord(halfway, middle, (end - begin) / 2), interval),
                self.can_jump,
            )
            return at(closes, on_chord(closes, last, end - begin), interval)

        def updated(metric: Metric, memory: list[Any]) -> list[Any]:
            cuts = [np.clip(cut - step, begin, end) for cut in metric.cuts(self.problem)]
            for snapshot in [part(*ends) for ends in pairwise([begin, *cuts, end])] if cuts else [s]:
                memory = metric.update(snapshot, memory, self.problem)
            return memory

        whole: Interval = Interval(
            begin, end, lambda: at(begin, first, whole), lambda: at((begin + end) / 2, middle, whole), self.can_jump
        )
        s = self._snapshot(arguments, latched, whole, sampled=False)
        memories = [updated(m, old) if m in self.followed else old for m, old in self._memories(accumulators)]
        failed = s.extreme(self._fails, np.logical_or)
        return [*(value for memory in memories for value in memory), *self._latched(s), failed]

    def finish(self, accumulators: Sequence[Any], ending: Sequence[Any]) -> list[Any]:
        values = {m: m.value(memory, Ending(*ending), self.problem) for m, memory in self._memories(accumulators)}
        known: dict[Spec, Any] = dict(values.items())
        return [source.value_from(known) for source in self.sources]
