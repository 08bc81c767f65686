"""The checks beyond the declared horizon: late failures, and oscillations that never die.

A search and a verdict both take them from `checks_for`, so that they ask the same.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.controller import Controller
from evocontrol.engine.blocks.base import Batch
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.engine.jobs import time_lost
from evocontrol.linear.equations import equations
from evocontrol.linear.target import target
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import MAX_STEPS, Scoring, TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace
from evocontrol.validation.confidence import allowed_misses
from evocontrol.validation.findings import Finding
from evocontrol.validation.judging import VerdictSample

LONGER = 3  # times the declared horizon
_LASTING = 0.75  # an oscillation that keeps this much of its size from one window to the next is not dying
_VISIBLE = 1e-4  # of the input's range over the episode
_VIOLENT = 0.25  # root mean square, of the range between the limits; a sine wave from limit to limit has 0.35
_JUMPS = frozenset(["sign", "floor", "ceil", "lt", "le", "eq", "ne", "and", "or", "not"])


@dataclass(frozen=True)
class Check(ABC):
    """Something that is asked of a controller whose episodes last to their end."""

    name: ClassVar[str]
    miss: ClassVar[str]  # what is wrong with a controller that fails it
    problem: TracedProblem
    is_decisive: bool  # if not, it is only reported
    most_scenarios: int

    @abstractmethod
    def shortfall(self, batch: Batch, scenarios: Scenarios, options: Options) -> tuple[np.ndarray, float]:
        """Candidates × scenarios: 0 for a pass, and up to 1 for how far from one. Then the work that it took."""

    @abstractmethod
    def finding(
        self, sample: VerdictSample, batch: Batch, controller: Controller
    ) -> tuple[Finding | None, VerdictSample]:
        """For the verdict, with the scenarios that are left for the next check."""

    def exempts(self, controller: Callable[[], Controller]) -> bool:
        """Whether this kind of law is exempt from the check, as a relay is from that for limit cycles."""
        return False


def checks_for(problem: TracedProblem) -> list[Check]:
    scoring = problem.scoring
    if scoring.can_succeed:  # such episodes end, so nothing comes after them
        return []
    watched = 128  # scenarios; enough to show what only the law and the plant's usual spread decide
    aim = target(problem) if problem.wants_safety else None
    may_swing = (aim and not aim.is_wanted) or not any(u.is_bounded for u in problem.interface.inputs)
    may_swing = may_swing or (problem.wants_safety and equations(problem).is_switched)
    return [
        LateFailures(
            problem, problem.wants_safety and not scoring.limits_failures, 10**9 if scoring.can_fail else watched
        ),
        LimitCycles(problem, problem.wants_safety and not may_swing, watched),
    ]


def horizon(problem: TracedProblem) -> int:
    return min(LONGER * problem.steps, MAX_STEPS)


class LateFailures(Check):
    """Failures after the declared horizon, with noise and pulses going on."""

    name, miss = "late", "episodes fail if they run on"

    def shortfall(self, batch: Batch, scenarios: Scenarios, options: Options) -> tuple[np.ndarray, float]:
        problem, end = self.problem, horizon(self.problem)
        # A plant written in terms of t, such as a tank that drains, need not make sense after the time declared for it.
        timed = any(graph.used(0)[1] for graph in (problem.motion, problem.schedule, problem.sensing))
        run = run_episodes(_held(problem) if timed else problem, batch, scenarios, options, horizon=end, like=problem)
        return time_lost(run.steps, run.outcome, end), run.work * run.total_steps()

    def finding(
        self, sample: VerdictSample, batch: Batch, controller: Controller
    ) -> tuple[Finding | None, VerdictSample]:
        problem, lost = self.problem, self.shortfall(batch, sample.scenarios, sample.options)[0][0]
        end, failed = horizon(problem), lost > 0
        finding = sample.count("late", f"No failure by {end * problem.dt:g} s", failed, lost)
        # Failures that come at the rate that is allowed do not show that the horizon was exploited.
        allowed = allowed_misses((LONGER - 1) * len(failed), problem.pass_rate) if sample.random else 0
        finding = replace(finding, met=bool(failed.sum() <= allowed), decisive=self.is_decisive)
        if failed.any():
            first = (end + 1 - lost.max() * end) * problem.dt
            detail = f"Episodes that last the declared {problem.duration:g} s fail later, as early as {first:g} s."
            finding = replace(finding, duration=end * problem.dt, detail=detail)
        return finding if problem.scoring.can_fail or not finding.met else None, sample.take(~failed)


class _Swings(NamedTuple):
    """The accumulators of one input: its extremes over the episode and two late windows, and more on the last."""

    low: Any = math.inf
    high: Any = -math.inf
    earlier_low: Any = math.inf
    earlier_high: Any = -math.inf
    last_low: Any = math.inf
    last_high: Any = -math.inf
    above: Any = 0.0  # the middle of the earlier window
    crossings: Any = 0.0
    total: Any = 0.0
    squares: Any = 0.0


class _Cycles(NamedTuple):
    """Each is inputs × candidates × scenarios, but for `readings`, which has the range of each reading."""

    sizes: np.ndarray
    crossings: np.ndarray
    shares: np.ndarray  # the root mean square over the input's range; 0 where it does not cycle
    violent: np.ndarray
    readings: np.ndarray
    work: float


class LimitCycles(Check):
    """Oscillations that never die.

    Noise is off and schedules are held at the declared end, so nothing drives the loop but itself.
    """

    name, miss = "cycle", "an input keeps swinging between its limits"

    def _cycles(self, batch: Batch, scenarios: Scenarios, options: Options) -> _Cycles:
        problem, inputs, size = self.problem, self.problem.interface.inputs, len(_Swings._fields)
        run = run_episodes(_watched(problem), batch, scenarios, options, like=problem)
        own = run.metrics[: size * len(inputs)]
        swings = _Swings(*own.reshape(len(inputs), size, *own.shape[1:]).swapaxes(0, 1))
        window, sizes = _window(problem), swings.last_high - swings.last_low
        with np.errstate(all="ignore"):
            floor = np.maximum(_VISIBLE * (swings.high - swings.low), 1e-9 * np.abs(swings.last_high))
            lasting = sizes >= _LASTING * (swings.earlier_high - swings.earlier_low)
            cycling = lasting & (sizes > floor) & (swings.crossings >= 2)
            spread = np.sqrt(np.maximum(swings.squares / window - (swings.total / window) ** 2, 0))
            reach = np.array([[[entry.bounds[1] - entry.bounds[0]]] for entry in inputs])
            shares = spread / np.where(np.isfinite(reach), reach, swings.high - swings.low)
            violent = cycling & (spread >= _VIOLENT * reach)
        shares = np.where(cycling, np.maximum(shares, 1e-300), 0)
        return _Cycles(sizes, swings.crossings, shares, violent, run.metrics[len(own) :], run.work * run.total_steps())

    def shortfall(self, batch: Batch, scenarios: Scenarios, options: Options) -> tuple[np.ndarray, float]:
        cycles = self._cycles(batch, scenarios, options)
        return (cycles.shares * cycles.violent).max(axis=0), cycles.work

    def finding(
        self, sample: VerdictSample, batch: Batch, controller: Controller
    ) -> tuple[Finding | None, VerdictSample]:
        problem, cycles = self.problem, self._cycles(batch, sample.scenarios, sample.options)
        shares = cycles.shares[:, 0]
        finding = sample.count("cycle", "No limit cycle", shares.max(axis=0) > 0, shares.max(axis=0))
        if not shares.any():
            return replace(finding, decisive=problem.wants_safety), sample
        which, worst = np.unravel_index(np.argmax(shares), shares.shape)
        moved = dict(zip(problem.interface.readings, cycles.readings[:, 0, worst], strict=True))
        shown = [name for name in problem.interface.setpoints if name in moved] or list(moved)[:3]
        period = 2 * _window(problem) / cycles.crossings[which, 0, worst] * problem.dt
        detail = (
            f"Limit cycle, with noise off: at worst, {problem.interface.inputs[which].name} keeps swinging over "
            f"{cycles.sizes[which, 0, worst]:.3g} with a period of about {period:.2g} s"
            f"{''.join(f', {name} over {moved[name]:.2g}' for name in shown)}."
        )
        is_violent = cycles.violent.any(axis=0).sum() > sample.allowed
        decisive = bool(self.is_decisive and is_violent and not self.exempts(lambda: controller))
        duration = horizon(problem) * problem.dt
        return replace(finding, met=False, decisive=decisive, duration=duration, detail=detail), sample

    def exempts(self, controller: Callable[[], Controller]) -> bool:
        return _only_switches(controller().unrounded)


def _only_switches(controller: Controller) -> bool:
    """Whether the law is a relay, like a thermostat's, which can hold nothing without cycling."""

    def varies(name: str, *operands: bool) -> bool:
        return name not in _JUMPS and any(operands[1:] if name == "where" else operands)

    step, inputs = controller.design.step, len(controller.design.interface.inputs)
    features, memory = [True] * step.arguments[0], [False] * step.arguments[1]
    for _ in range(len(memory) + 1):
        results = step.walk([features, memory], lambda _: False, varies)
        if any(results[:inputs]) or results[inputs:] == memory:
            break
        memory = results[inputs:]
    return not any(results[:inputs])


@lru_cache(maxsize=8)
def _held(problem: TracedProblem) -> TracedProblem:
    """The problem with its clock, and so its schedules, stopped at the declared end."""

    def stopped(graph: Graph) -> Graph:
        if not any(graph.used(0) + graph.used(2)):
            return graph

        def call(clock: list[Any], quantities: list[Any], draws: list[Any], *rest: list[Any]) -> list[Any]:
            step, t = np.minimum(clock[0], problem.steps - 1), np.minimum(clock[1], problem.duration)
            return graph([step, t], quantities, [np.where(clock[0] < problem.steps, d, 0.5) for d in draws], *rest)

        return trace(call, *graph.arguments)

    names = "schedule", "dynamics", "dynamics_with_friction", "sensing"
    graphs = {name: stopped(graph) for name in names if (graph := getattr(problem, name))}
    scoring = problem.scoring
    intersample = scoring.intersample and replace(scoring.intersample, graph=stopped(scoring.intersample.graph))
    return replace(problem, **graphs, scoring=replace(scoring, update=stopped(scoring.update), intersample=intersample))


def _window(problem: TracedProblem) -> int:
    return max(1, horizon(problem) // 4)


@lru_cache(maxsize=8)
def _watched(problem: TracedProblem) -> TracedProblem:
    """The held problem without noise, scored by the `_Swings` of each input and the last range of each reading."""
    held, size, end = _held(problem), len(_Swings._fields), horizon(problem)
    inputs, readings = len(problem.interface.inputs), len(problem.interface.readings)
    starts = [*_Swings()] * inputs + [math.inf, -math.inf] * readings

    def update(*arguments: Sequence[Any]) -> list[Any]:
        step, values, accumulators = arguments[0][0], arguments[4], arguments[-1]
        last, late = step >= end - _window(problem), step >= end - 2 * _window(problem)
        after: list[Any] = []
        for n, value in enumerate(values):
            old = _Swings(*accumulators[n * size : (n + 1) * size])
            above = (2 * value > old.earlier_low + old.earlier_high) * 1.0
            after += [
                *_widened(old.low, old.high, value, True),
                *_widened(old.earlier_low, old.earlier_high, value, np.logical_and(late, np.logical_not(last))),
                *_widened(old.last_low, old.last_high, value, last),
                above,
                old.crossings + last * abs(above - old.above),
                old.total + last * value,
                old.squares + last * value * value,
            ]
        for value in held.sensing(*arguments[:5]):
            after += _widened(accumulators[len(after)], accumulators[len(after) + 1], value, last)
        return [*after, 0.0, 0.0]

    def finish(accumulators: Sequence[Any], _: Sequence[Any]) -> list[Any]:
        ends = accumulators[size * inputs :]
        return [*accumulators[: size * inputs], *(high - low for low, high in zip(ends[::2], ends[1::2], strict=True))]

    def without_noise(graph: Graph) -> Graph:
        if not any(graph.used(1)):
            return graph
        return trace(lambda values, draws: graph(values, [0.5] * len(draws)), *graph.arguments)

    snapshot = problem.scoring.begin.arguments
    graphs = trace(lambda *_: starts, *snapshot), trace(update, *snapshot, len(starts)), trace(finish, len(starts), 2)
    return replace(
        held,
        steps=end,
        reading=without_noise(problem.reading),
        disturbing=without_noise(problem.disturbing),
        scoring=Scoring(*graphs, can_fail=False, can_succeed=False, measures=(), objective=None, requirements=()),
    )


def _widened(low: Any, high: Any, value: Any, active: Any) -> list[Any]:
    return [np.where(active, np.minimum(low, value), low), np.where(active, np.maximum(high, value), high)]
