"""The kernel's code that moves the plant on through part of a control step."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from evocontrol.codegen.emit import emit_reals, read
from evocontrol.codegen.ir import Code, Value, Variable, get_all, set_all
from evocontrol.codegen.sums import MOST_WRITTEN_OUT
from evocontrol.engine.closed_loop import ClosedLoop
from evocontrol.engine.progress import Progress
from evocontrol.integrate.integrators import STATE
from evocontrol.integrate.matrices import DenseFactors, Matrix, integral
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

_TOLERANCE = 1e-4  # of an adaptive step, as a share of the range that each state has covered in the episode
_MOST_TIGHTENING = 32  # of the subsampling; more would take the tolerance down to rounding
_SHORTEST = 2.0**-36  # of a control step
_MOST_ATTEMPTS = 1000  # of an adaptive integrator in one control step
_LAST_ATTEMPTS = 64  # that then cover the rest of the step, whatever their errors

Attempt = Callable[[Value, Value], list[Value]]  # the state after one integration step, from a time and a length


class Piece(NamedTuple):
    """Part of a control step, in shares of it. `share` is its length, if that is the same in every scenario."""

    begin: Value
    end: Value
    share: float | None

    @property
    def middle(self) -> Value:
        return (self.begin + self.end) * 0.5


class Subinterval(NamedTuple):
    """Part of a piece, which the plant has just been moved through."""

    number: Value
    begin: Value
    end: Value
    active: Value | None  # the lanes that have such an interval; None for all


def cells(code: Code, loop: ClosedLoop) -> Iterator[Value]:
    """The number of each of a control step's cells, as an i32. The code that handles them may be put in a loop."""
    if loop.cells == 1:
        yield code.constant(0, "i32")
        return
    with code.count(loop.cells) as cell:
        yield cell.to("i32")


def pieces(code: Code, loop: ClosedLoop, marks: Sequence[Value | float], cell: Value) -> Iterator[Piece]:
    """The parts of a cell between these shares of the control step. All cells are split alike, to share their code."""
    if loop.cells == 1:
        yield from _between(code, loop, marks)
        return
    scaled, first = [mark * loop.cells for mark in marks], cell.to(code.real)
    within = [mark % 1 if isinstance(mark, float) else mark - code.intrinsic("floor", mark) for mark in scaled]
    for begin, end, share in _between(code, loop, within):
        yield Piece((first + begin) * (1 / loop.cells), (first + end) * (1 / loop.cells), share and share / loop.cells)


def _between(code: Code, loop: ClosedLoop, marks: Sequence[Value | float]) -> Iterator[Piece]:
    """The parts of a whole between these marks. The code that handles them may be put in a loop."""
    unrolled = loop.method.name == "exact"  # each piece keeps its own matrix
    if not marks or (unrolled and loop.fixed_lengths):
        for first, last in pairwise(sorted({0.0, *(mark for mark in marks if isinstance(mark, float)), 1.0})):
            yield Piece(code.constant(first), code.constant(last), last - first)
        return

    def following(begin: Value) -> Piece:
        ahead = [code.select(code.value(mark) > begin, mark, 1) for mark in marks]
        return Piece(begin, reduce(lambda a, b: code.select(a < b, a, b), ahead), None)

    if unrolled:
        piece = Piece(code.constant(0), code.constant(0), None)
        for _ in range(len(marks) + 1):
            yield (piece := following(piece.end))
    else:
        reached = code.variable()
        reached.set(0)
        with code.count(len(marks) + 1):
            yield (piece := following(reached.get()))
            reached.set(piece.end)


class Integrator:
    """Moves `state`. `situation(step, t)` gives the first arguments of the plant's equations."""

    def __init__(
        self, loop: ClosedLoop, state: Sequence[Variable], progress: Progress, situation: Callable[..., Any]
    ) -> None:
        self.code = code = state[0].code
        self.loop, self.state, self.progress, self.situation = loop, state, progress, situation
        self.adaptive = loop.method.name == "adaptive"
        # The least and the most of each state so far.
        self.variables = [code.variable() for _ in range(2 * len(state) * self.adaptive)]

    def start(self, fresh: Value) -> None:
        for bound, state in zip(self.variables, [*self.state, *self.state], strict=False):
            bound.set(self.code.select(fresh, state.get(), bound.get()))

    def advance(self, step: Value, piece: Piece, inputs: Sequence[Value]) -> Iterator[Subinterval]:
        """Move through a piece, and pause after each of its subintervals. The caller's code may be put in a loop."""
        code, loop, dt = self.code, self.loop, self.loop.problem.dt
        share = piece.end - piece.begin if piece.share is None else piece.share
        count: Any = loop.subsamples
        if loop.forcing:
            count = read(loop.forcing.counts, step.to(code.real) * (1 / loop.forcing.block)) * loop.subsamples
        width = share / count
        length = code.value(width * (dt / loop.substeps))
        t = self._time(step, piece.begin)
        matrix = self._matrix(step, t, inputs, length) if loop.method.keeps_matrix else None

        def attempt(t: Value, length: Value) -> list[Value]:
            return self._stepped(piece, matrix, [*self.situation(step, t), get_all(self.state), inputs], length)

        if loop.subsamples == 1 and not loop.forcing:
            self._cross(attempt, step, t, length, None)
            yield Subinterval(code.constant(0, "i64"), piece.begin, piece.end, None)
            return
        self.situation(step, t)  # so that its random draws are made once, outside the loop
        count, counter = code.value(count), code.variable("i64", wide=False)
        counter.set(0)
        with code.loop() as leave_if:
            number = counter.get()
            done = number.to(code.real)
            # Lanes at other steps need other counts, and wait unchanged for one another.
            active = (done < count) & self.progress.running if count.wide else None
            begin = code.fma(done, width, piece.begin)
            self._cross(attempt, step, self._time(step, begin), length, active)
            is_last = done + 1 >= count
            yield Subinterval(number, begin, code.select(is_last, piece.end, begin + width), active)
            counter.set(number + 1)
            leave_if(is_last if active is None else ~code.any_lane(active & ~is_last))

    def _time(self, step: Value, share: Value) -> Value:
        number = step.to(self.code.real)
        return (number if share.number == 0 else number + share) * self.loop.problem.dt

    def _cross(self, attempt: Attempt, step: Value, t: Value, length: Value, active: Value | None) -> None:
        """One subinterval, in the loop's `substeps` of this length."""
        code, substeps = self.code, self.loop.substeps
        if substeps == 1 and not self.adaptive:
            set_all(self.state, attempt(t, length), active)
            return
        self.situation(step, t)  # so that its random draws are made once, outside the loop
        if self.adaptive:
            self._adapt(attempt, t, code.select(self.progress.running if active is None else active, length, 0))
        else:
            with code.count(substeps) as index:
                set_all(self.state, attempt(code.fma(index.to(code.real), length, t), length), active)

    def _stepped(self, piece: Piece, matrix: Matrix | None, point: list[Any], length: Value) -> list[Value]:
        """One integration step: a graph, unless it has a large dense matrix."""
        loop, run = self.loop, partial(emit_reals, self.code)
        if loop.dense_implicit:
            return loop.dense_implicit.step(run, DenseFactors, *point, [length])
        if matrix:
            parts = loop.exponential
            if not loop.problem.contacts and parts.full.sum() > max(MOST_WRITTEN_OUT, parts.size**2 / 4):
                return list(map(Value.__add__, point[STATE], matrix.times(run(parts.dynamics, *point))))
            clock, quantities, *rest = point
            point = [clock, quantities + [matrix.entries[place] for place in matrix.places(parts.full)], *rest]
        return run(loop.stepper(piece.share), *point, [length])

    def _matrix(self, step: Value, t: Value, inputs: Sequence[Value], length: Value) -> Matrix:
        loop, zero = self.loop, self.code.constant(0)
        point = *self.situation(step, t), [zero] * len(self.state), [*inputs, *[zero] * len(loop.problem.contacts)]
        return integral(self.code, loop.exponential, loop.method.doublings, point, length)

    def _adapt(self, attempt: Attempt, t: Value, span: Value) -> None:
        """Each lane takes its own steps, and waits unchanged for the others, so its result is its own."""
        code, loop = self.code, self.loop
        rounding = 1e-6 if code.real == "float" else 1e-12
        longest = loop.problem.dt / loop.method.substeps
        # Its steps then grow more slowly than the subsamples do.
        tolerance = _TOLERANCE / (loop.refinement**3 * min(loop.subsampling, _MOST_TIGHTENING) ** 2)
        judge = _judge(len(self.state), loop.problem.dt, longest, tolerance, rounding)
        left, length, attempts = (code.variable() for _ in range(3))
        set_all([left, length, attempts], [span, code.select(span < longest, span, longest), code.constant(0)])
        changing = [*self.state, *self.variables, left, length, attempts]
        with code.loop() as leave_if:
            busy = left.get() > 0
            leave_if(~code.any_lane(busy))
            now = get_all(changing)
            after = emit_reals(code, judge, now, attempt(t + (span - left.get()), length.get()))
            set_all(changing, after, busy)


@lru_cache(maxsize=64)
def _judge(size: int, dt: float, longest: float, tolerance: float, rounding: float) -> Graph:
    """((state, least, most, time left, length, attempts), (tried state, its errors)) -> the first, moved on."""

    def judge(now: list[Any], attempt: list[Any]) -> list[Any]:
        left, length, attempts = now[-3:]
        tried, errors = attempt[:size], attempt[size:]
        least = [np.minimum(a, b) for a, b in zip(now[size : 2 * size], tried, strict=True)]
        most = [np.maximum(a, b) for a, b in zip(now[2 * size : 3 * size], tried, strict=True)]
        allowed = [tolerance * (b - a) + rounding * abs(x) + 1e-37 for a, b, x in zip(least, most, tried, strict=True)]
        excess = reduce(np.maximum, [abs(error) / bound for error, bound in zip(errors, allowed, strict=True)])
        excess = np.where(np.logical_and(excess < 1e6, abs(sum(tried)) < np.inf), excess, 1e6)  # NaN too
        # The steps that a transient takes grow as the cube root of the accuracy.
        patience = _MOST_ATTEMPTS * max(1, (_TOLERANCE / tolerance) ** (1 / 3) / 2) + 4 * dt / longest
        shortest = np.where(attempts < patience, _SHORTEST * dt, min(longest, dt / _LAST_ATTEMPTS))
        kept = np.logical_or(excess <= 1, length <= shortest)
        # A lane that has diverged would otherwise creep through the rest.
        left = np.where(abs(sum(now[:size])) < np.inf, np.where(kept, left - length, left), 0.0)
        length = np.clip(length * np.clip(0.9 * (excess + 1e-3) ** (-1 / 3), 0.1, 6), shortest, longest)
        moved = [np.where(kept, new, old) for new, old in zip([*tried, *least, *most], now, strict=False)]
        return [*moved, left, np.minimum(length, left), attempts + 1]

    return trace(judge, 3 * size + 3, 2 * size)
