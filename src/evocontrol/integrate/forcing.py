"""Which control steps must be subdivided because the plant's equations change with `t` within them, and how finely.

Sampling the equations would miss a short pulse, and alias a fast wave. So the values that they are computed from are
watched: a pulse needs something to change sign, and a wave needs a phase that advances. Only the steps in which that
happens are sampled densely.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from evocontrol.errors import InputError
from evocontrol.integrate.integrators import TIME
from evocontrol.integrate.method import unusual_rows, visited
from evocontrol.integrate.probes import Points, starts
from evocontrol.integrate.step_graph import folded
from evocontrol.integrate.subsamples import MAX_SUBSAMPLES
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.trace.table import Table

_TOLERANCE = 0.005  # of what the forcing does to a state
_HOPELESS = 10  # times the tolerance, at the most subdivisions
_LASTING = 10  # the steps for which a lasting change counts; a loop has answered it by then
_POINTS = 4  # states and scenarios that are tried, besides the extremes of whatever sets the forcing's timing
_SAMPLES = 2**17  # times, shared among the steps that are suspect
_CLOSE_LOOKS = 4  # steps that are also sampled at four times the most subdivisions
_CHUNK = 2**14  # steps that are scanned at once
_MOST_ENTRIES = 2**16  # of the table of subdivisions; longer episodes share an entry among several steps
_QUICK_PHASE = 0.25  # radians in a step, beyond which a wave is forcing within it
_QUICK_CHANGE = 0.05  # likewise, the share of a value's range

_Timings = tuple[tuple[float, ...], ...]  # for each of some scenarios, the quantities that time the forcing


class Forcing(NamedTuple):
    """Each subsample of step k is cut into `counts(k / block)` intervals. The last entry is for steps past the end."""

    counts: Table
    block: int
    least: int
    mean: float


def forcing_for(problem: TracedProblem, scenarios: Scenarios, subsamples: int, stops: bool) -> Forcing | None:
    """None if no step needs more than one interval. `stops` says that the clock stops at the problem's end."""
    if problem.discrete or problem.substeps or not problem.motion.used(0)[TIME]:
        return None
    timing = _timing_quantities(problem.motion)
    unusual = unusual_rows(problem, scenarios) if timing.any() else []
    rows = np.array(scenarios.take(unusual).quantities(problem))[timing].T
    return _forcing(problem, tuple(map(tuple, np.unique(rows, axis=0))) if unusual else (), subsamples, stops)


@lru_cache(maxsize=64)
def _forcing(problem: TracedProblem, unusual_timings: _Timings, subsamples: int, stops: bool) -> Forcing | None:
    if (counts := _counts(problem, unusual_timings)).max() == 1:
        return None
    block = 1 << (-(-problem.steps // _MOST_ENTRIES) - 1).bit_length()
    entries = np.ceil(np.maximum.reduceat(counts, np.arange(0, problem.steps, block)) / subsamples)
    beyond = entries.min() if stops else entries.max()
    return Forcing(Table.of([*entries, beyond]), block, int(entries.min()), float(entries.mean()))


@lru_cache(maxsize=64)
def _timing_quantities(motion: Graph) -> np.ndarray:
    """Which quantities may say when or how fast something happens, and not just how hard."""
    timed, operands = motion.following([TIME]), list[int]()
    for number, (name, given) in enumerate(motion.operations, motion.first_operation):
        if number in timed and name not in ("add", "sub", "neg", "mul", "div", "where"):
            operands += given
    return np.array(replace(motion, outputs=tuple(operands)).used(1), bool)


@lru_cache(maxsize=64)
def _counts(problem: TracedProblem, unusual_timings: _Timings) -> np.ndarray:
    """The intervals that each step needs: a power of two."""
    equations = problem.dynamics if unusual_timings else folded(problem, starts(problem).varying, problem.dynamics)
    timed = equations.following([TIME])
    equations = replace(equations, outputs=tuple(output for output in equations.outputs if output in timed))
    scan = _Scan(equations, _points(problem, unusual_timings), problem)
    counts = np.ones(problem.steps + 1)
    if equations.outputs and (suspects := scan.suspects()).size:
        found = scan.counts(suspects)
        busy = found > 1
        counts[suspects] = found.max(axis=1)
        if (busy != busy.any(axis=1, keepdims=True))[:, busy.any(axis=0)].any():
            # It happens at other times in other scenarios, and so may at any time between.
            counts[suspects[busy.any(axis=1)].min() : suspects[busy.any(axis=1)].max()] = found.max()
    # Rounding may put a corner on the other side of a step's end.
    return np.max([counts, np.r_[1, counts[:-1]], np.r_[counts[1:], 1]], axis=0)[:-1]


def _points(problem: TracedProblem, unusual_timings: _Timings) -> Points:
    begin, timing = starts(problem), _timing_quantities(problem.motion)
    drawn = begin.whole.quantities[timing & (np.ptp(begin.whole.quantities, axis=1) > 0)]
    chosen = np.union1d(np.arange(_POINTS), np.r_[drawn.argmin(axis=1), drawn.argmax(axis=1)].astype(int))
    quantities = (begin.whole if unusual_timings else begin.points).quantities[:, chosen]
    if unusual_timings:
        others = np.repeat(quantities[:, :1], len(unusual_timings), axis=1)
        others[timing] = np.transpose(unusual_timings)
        quantities = np.hstack([quantities, others])
    points = visited(problem).take(np.arange(quantities.shape[1]) % 64)
    # Forcing that multiplies a state would not show at a start of 0.
    state = points.state + 1e-3 * np.random.default_rng(0).uniform(0.5, 1, points.state.shape)
    return points._replace(quantities=quantities, state=state)


class _Scan:
    """The equations over time, at fixed points. Arrays are steps × times × points."""

    def __init__(self, equations: Graph, points: Points, problem: TracedProblem) -> None:
        self.equations, self.points, self.problem = equations, points, problem
        self._timed, self._needed = equations.following([TIME]), equations.needed()

    def _values(self, steps: np.ndarray, shares: np.ndarray, points: Points) -> list[Any]:
        """Every value of the graph that the outputs need."""
        graph, number = self.equations, steps[:, None, None].astype(float)
        values = [number, (number + shares[:, None]) * self.problem.dt, *(row for part in points[1:] for row in part)]
        values += graph.constants
        functions = graph.functions
        with np.errstate(all="ignore"):
            for index, (name, operands) in enumerate(graph.operations, graph.first_operation):
                values.append(functions[name](*(values[n] for n in operands)) if index in self._needed else None)
        return values

    def _rates(self, steps: np.ndarray, shares: np.ndarray, points: Points) -> Iterator[np.ndarray]:
        values = self._values(steps, shares, points)
        return (np.nan_to_num(values[output], posinf=0, neginf=0) for output in self.equations.outputs)

    def suspects(self) -> np.ndarray:
        """The steps in which the equations may not be slow and smooth."""
        graph, found = self.equations, []
        for first in range(0, self.problem.steps, _CHUNK):
            steps = np.arange(first, min(first + _CHUNK, self.problem.steps))
            values, suspect = self._values(steps, np.array([0.0, 1.0]), self.points), np.zeros(len(steps), bool)
            for number, (name, operands) in enumerate(graph.operations, graph.first_operation):
                if number in self._timed and number in self._needed:
                    name = "table" if name in graph.tables_by_name else name
                    suspect |= _may_be_quick(name, values[number], [values[n] for n in operands]).any(axis=1)
            found.append(steps[suspect])
        return np.concatenate(found)

    def counts(self, steps: np.ndarray) -> np.ndarray:
        """Steps × points: the intervals that each needs."""
        samples = _SAMPLES + 4 * max((len(table.entries) for table in self.equations.tables), default=0)
        fine = int(np.clip(2 ** np.floor(np.log2(samples / len(steps))), 8, 4096))
        crowd = np.searchsorted(steps, steps + _LASTING) - np.searchsorted(steps, steps - _LASTING)
        parts = np.array_split(np.arange(len(steps)), -(-len(steps) * fine // _SAMPLES))
        found = np.concatenate([self._enough(steps[part], crowd[part], fine, self.points) for part in parts])
        # What a close look finds in a few of the steps may be hidden in any of them.
        hardest = np.argsort(-found.max(axis=1), kind="stable")
        some = hardest[np.unique(np.linspace(0, len(steps) - 1, _CLOSE_LOOKS).astype(int))]
        point = int(found[hardest[0]].argmax())
        close = self._enough(steps[some], crowd[some], 4 * MAX_SUBSAMPLES, self.points.take([point]))[:, 0]
        if close.max() > MAX_SUBSAMPLES:
            when = steps[some][close.argmax()] * self.problem.dt
            raise InputError(
                f"The plant's equations change so quickly with t, near {when:g} "
                f"s, that a control step needs over {MAX_SUBSAMPLES:,} integration steps. Use the mean of that term, "
                "widen it, or shorten dt."
            )
        hidden = close[close > found[some, point]].max(initial=1)
        unresolved = 4 * found >= fine
        return np.maximum(found, np.where(unresolved, hidden, 1)) if unresolved.any() else np.maximum(found, hidden)

    def _enough(self, steps: np.ndarray, crowd: np.ndarray, fine: int, points: Points) -> np.ndarray:
        """An integration step takes the forcing as a parabola through its ends and middle. How many fit it well?"""
        near = np.clip(steps[:, None] + np.arange(-_LASTING, _LASTING + 1), 0, self.problem.steps - 1)
        counts = np.ones((len(steps), points.state.shape[1]))
        # Off the grid, where no wave can pass for a slower one.
        shares = (np.arange(fine) + np.random.default_rng(0).random(fine)) / fine
        beside = near[:, [_LASTING - 1, _LASTING + 1]].ravel()
        grids = (steps, np.linspace(0, 1, fine + 1)), (steps, shares), (beside, shares), (near.ravel(), np.array([0.5]))
        found = (self._rates(at, within, points) for at, within in grids)
        for nodes, rates, sides, around in zip(*found, strict=True):
            before, after = (np.median(side, axis=1) for side in np.array_split(around.reshape(*near.shape, -1), 2, 1))
            # A jump at a step's very end shows in that step's last node, but does its work in the next step.
            own = np.maximum(_spread(rates), _spread(np.hstack([rates, sides.reshape(len(steps), 2 * fine, -1)])))
            # Errors add up over neighbouring steps, so those share what a lasting change allows.
            effect = np.maximum(own, _LASTING * abs(after - before) / np.maximum(crowd[:, None] / 1.5, 2))
            allowed, count = _TOLERANCE * effect + 1e-9 * np.abs(rates).max(axis=1), 1
            busy = np.arange(len(steps))
            while busy.size and 4 * count <= fine:
                slack = _HOPELESS if count == MAX_SUBSAMPLES else 1
                poor = _parabola_error(nodes[busy], shares, rates[busy], count) > slack * allowed[busy]
                count *= 2
                counts[busy] = np.maximum(counts[busy], np.where(poor, count, 1))
                busy = busy[poor.any(axis=1)]
        return counts


def _may_be_quick(name: str, value: np.ndarray, operands: list[Any]) -> np.ndarray:
    """Steps × points, from an operation's result and operands at both ends of each step."""

    def change(values: Any) -> np.ndarray:
        return np.abs(np.diff(np.broadcast_to(values, value.shape), axis=1))[:, 0]

    with np.errstate(all="ignore"):
        if name in ("sin", "cos", "tan"):
            return change(operands[0]) > _QUICK_PHASE
        if name in ("floor", "ceil", "table"):
            return change(value if name == "ceil" else np.floor(operands[0])) > 0
        if name == "fmod":
            return change(np.trunc(operands[0] / operands[1])) > 0
        if name in ("lt", "le", "eq", "ne", "min", "max"):
            return change(np.sign(operands[0] - operands[1])) > 0
        reach = np.ptp(np.nan_to_num(value, posinf=0, neginf=0), axis=(0, 1))
        return (change(np.sign(value)) > 0) | (change(value) > _QUICK_CHANGE * reach)


def _spread(rates: np.ndarray) -> np.ndarray:
    """The mean distance from the median, over the times."""
    return np.abs(rates - np.median(rates[:, :: max(1, rates.shape[1] // 64)], axis=1, keepdims=True)).mean(axis=1)


def _parabola_error(nodes: np.ndarray, shares: np.ndarray, rates: np.ndarray, count: int) -> np.ndarray:
    """The mean distance of `rates`, taken at these shares of a step, from so many parabolas through its `nodes`."""
    width = len(shares) // count
    first, middle, last = (nodes[:, place::width][:, :count, None] for place in (0, width // 2, width))
    share = (shares.reshape(count, width) * count - np.arange(count)[:, None])[..., None]
    fitted = first + share * (4 * middle - 3 * first - last + 2 * share * (first - 2 * middle + last))
    return np.abs(fitted.reshape(rates.shape) - rates).mean(axis=1)
