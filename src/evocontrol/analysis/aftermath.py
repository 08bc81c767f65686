"""What happens after the declared horizon: late failures, and oscillations that never die."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from evocontrol.analysis.confidence import allowed_misses
from evocontrol.analysis.findings import Finding
from evocontrol.analysis.judging import Sample
from evocontrol.controllers.controller import Controller
from evocontrol.engine.blocks.base import Batch
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.model.metrics import Outcome
from evocontrol.model.traced import MAX_STEPS, Scoring, TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

LONGER = 3  # times the declared horizon
_LASTING = 0.75  # an oscillation that keeps this much of its size from one window to the next is not dying
_VISIBLE = 1e-4  # of the input's range over the episode
_VIOLENT = 0.25  # root mean square, of the range between the limits; a sine wave from limit to limit has 0.35
_JUMPS = frozenset(["sign", "floor", "ceil", "lt", "le", "eq", "ne", "and", "or", "not"])


class _Swings(NamedTuple):
    """The tallies of one input: its extremes over the episode and two late windows, and more on the last window."""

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


def horizon(problem: TracedProblem) -> int:
    return min(LONGER * problem.steps, MAX_STEPS)


def late_failures(sample: Sample, batch: Batch, options: Options) -> tuple[Finding, Sample]:
    """Run on scenarios that lasted to the declared end. Returns also those that last to the later one."""
    problem = sample.problem
    # A plant written in terms of t, such as a tank that drains, need not make sense after the time declared for it.
    timed = any(graph.used(0)[1] for graph in (problem.motion, problem.schedule, problem.sensing))
    run = run_episodes(_held(problem) if timed else problem, batch, sample.scenarios, options, horizon=horizon(problem))
    failed, steps = run.outcome[0] >= Outcome.FAILURE, run.steps[0]
    finding = sample.count("late", f"No failure by {horizon(problem) * problem.dt:g} s", failed, -steps)
    # Failures that come at the rate that is allowed do not show that the horizon was exploited.
    allowed = allowed_misses((LONGER - 1) * len(failed), problem.pass_rate) if sample.random else 0
    finding = replace(finding, met=bool(failed.sum() <= allowed))
    if failed.any():
        first = steps[failed].min() * problem.dt
        detail = f"It lasts the declared {problem.duration:g} s but fails later, as early as {first:g} s."
        finding = replace(
            finding,
            duration=horizon(problem) * problem.dt,
            detail=detail + ("" if finding.met else " Evolve with a longer duration."),
        )
    return finding, sample.take(~failed)


def limit_cycles(sample: Sample, controller: Controller, batch: Batch, options: Options) -> Finding:
    """With noise off and schedules held at the declared end, nothing drives the loop but itself."""
    problem, inputs = sample.problem, sample.problem.interface.inputs
    run = run_episodes(_watched(problem), batch, sample.scenarios, options)
    tallies, size = run.metrics[:, 0], len(_Swings._fields)
    swings = _Swings(*tallies[: size * len(inputs)].reshape(len(inputs), size, -1).swapaxes(0, 1))
    window, sizes = _window(problem), swings.last_high - swings.last_low
    with np.errstate(all="ignore"):
        floor = np.maximum(_VISIBLE * (swings.high - swings.low), 1e-9 * np.abs(swings.last_high))
        lasting = sizes >= _LASTING * (swings.earlier_high - swings.earlier_low)
        cycling = lasting & (sizes > floor) & (swings.crossings >= 2)
        spread = np.sqrt(np.maximum(swings.squares / window - (swings.total / window) ** 2, 0))
        reach = np.array([[entry.bounds[1] - entry.bounds[0]] for entry in inputs])
        violent = (cycling & (spread >= _VIOLENT * reach)).any(axis=0)
        shares = np.where(cycling, spread / np.where(np.isfinite(reach), reach, swings.high - swings.low), 0)
    finding = sample.count("cycle", "No limit cycle", cycling.any(axis=0), shares.max(axis=0))
    if not cycling.any():
        return finding
    which, worst = np.unravel_index(np.argmax(shares), shares.shape)
    moved = dict(zip(problem.interface.readings, tallies[size * len(inputs) :, worst], strict=True))
    shown = [name for name in problem.interface.setpoints if name in moved] or list(moved)[:3]
    detail = (
        f"Limit cycle, with noise off: at worst, {inputs[which].name} keeps swinging over {sizes[which, worst]:.3g} "
        f"with a period of about {2 * window / swings.crossings[which, worst] * problem.dt:.2g} s"
        f"{''.join(f', {name} over {moved[name]:.2g}' for name in shown)}."
    )
    decisive = bool(violent.sum() > sample.allowed) and not _only_switches(controller)
    return replace(finding, met=False, decisive=decisive, duration=horizon(problem) * problem.dt, detail=detail)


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

    names = "schedule", "dynamics", "rubbing", "sensing"
    graphs = {name: stopped(graph) for name in names if (graph := getattr(problem, name))}
    return replace(problem, **graphs, scoring=replace(problem.scoring, update=stopped(problem.scoring.update)))


def _window(problem: TracedProblem) -> int:
    return max(1, horizon(problem) // 4)


@lru_cache(maxsize=8)
def _watched(problem: TracedProblem) -> TracedProblem:
    """The held problem without noise, scored by the `_Swings` of each input and the last range of each reading."""
    held, size, end = _held(problem), len(_Swings._fields), horizon(problem)
    inputs, readings = len(problem.interface.inputs), len(problem.interface.readings)
    starts = [*_Swings()] * inputs + [math.inf, -math.inf] * readings

    def update(*arguments: Sequence[Any]) -> list[Any]:
        step, values, tallies = arguments[0][0], arguments[4], arguments[-1]
        last, late = step >= end - _window(problem), step >= end - 2 * _window(problem)
        after: list[Any] = []
        for n, value in enumerate(values):
            old = _Swings(*tallies[n * size : (n + 1) * size])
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
            after += _widened(tallies[len(after)], tallies[len(after) + 1], value, last)
        return [*after, 0.0, 0.0]

    def finish(tallies: Sequence[Any], _: Sequence[Any]) -> list[Any]:
        ends = tallies[size * inputs :]
        return [*tallies[: size * inputs], *(high - low for low, high in zip(ends[::2], ends[1::2], strict=True))]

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
