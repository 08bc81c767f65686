"""Where a plant can go: episodes without feedback, under inputs from gentle to as violent as the actuators allow."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from evocontrol.integrate.integrators import STATE
from evocontrol.integrate.step_graph import Method, stepper
from evocontrol.model import scenarios
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.trace.rollout import rollout

_STARTS = 120  # scenarios whose start states are looked at
_PROBES = 12  # open-loop episodes
_BUDGET = 1e7  # operations for all probes together
_LEAST_STEPS = 32  # integration steps of each, whatever they cost
_CHUNK = 128  # integration steps between looks for episodes that have failed
_ASTRAY = 3  # a probe ends this many times further from a setpoint than it began


class Points(NamedTuple):
    """The arguments of a plant's equations, each as elements × points. Quantities are those in `varying`."""

    clock: np.ndarray
    quantities: np.ndarray
    draws: np.ndarray
    state: np.ndarray
    inputs: np.ndarray

    def take(self, which: Any) -> Points:
        return Points(*(part[:, which] for part in self))

    def apply(self, graph: Graph, *more: Any) -> np.ndarray:
        """The graph's outputs × points."""
        return np.array(np.broadcast_arrays(self.clock[0], *graph(*self, *more))[1:]).reshape(-1, self.clock.shape[1])


class Probes(NamedTuple):
    """One point for each integration step."""

    points: Points
    after: np.ndarray  # the state at the step's end
    reach: np.ndarray  # how far each state ranges, for the point's probe or a lively one


class Starts(NamedTuple):
    """Scenarios that favour the ends of each distribution, at random times and inputs."""

    varying: tuple[str, ...]
    points: Points
    whole: Points  # the same, with every quantity


@lru_cache(maxsize=64)
def same_plant(problem: TracedProblem) -> TracedProblem:
    """The first problem seen that differs only in its features, limits and margins, which no probe looks at.

    What is found by probing is cached by problem, so this lets all of a run's variants share it.
    """
    interface, scoring = problem.interface, problem.scoring
    plant = (
        problem.dynamics,
        problem.dynamics_with_friction,
        problem.contacts,
        problem.copies,
        problem.sensing,
        problem.schedule,
        problem.draw,
    )
    names = problem.states, problem.quantities, interface.readings, interface.setpoints, interface.inputs
    timing = interface.dt, problem.steps, problem.substeps, problem.discrete, problem.redraw_periods
    cases = tuple(tuple(case.items()) for case in problem.cases), tuple(m.given for m in scoring.measures if m.given)
    seen = _seen((plant, names, timing, cases, scoring.update, scoring.intersample, scoring.can_fail))
    return seen.setdefault("problem", problem)


@lru_cache(maxsize=64)
def _seen(key: Any) -> dict[str, TracedProblem]:
    return {}


@lru_cache(maxsize=64)
def starts(problem: TracedProblem) -> Starts:
    rng, count = np.random.default_rng(0), max(_STARTS, len(problem.cases))
    drawn = scenarios.from_shares(problem, np.clip(rng.beta(0.3, 0.3, (count, len(problem.drawn) + 1)), 1e-5, 1 - 1e-5))
    table, given = drawn.table[:, :-1].T, [measure.given for measure in problem.scoring.measures if measure.given]
    for n, values in enumerate(given):
        for name, value in values:
            table[drawn.names.index(name), n :: 2 * len(given)] = value
    quantities, steps = np.array(drawn.quantities(problem)), rng.integers(problem.steps, size=count)
    draws, inputs = rng.random((len(problem.redraw_periods), count)), _inputs(problem, rng.uniform, count)
    whole = Points(np.array([steps, steps * problem.dt]), quantities, draws, quantities[: len(problem.states)], inputs)
    return Starts(drawn.names, whole._replace(quantities=table), whole)


def _inputs(problem: TracedProblem, draw: Any, count: int) -> np.ndarray:
    """Shares from -1 to 1 of the way from each input's start to its limits."""
    rows = []
    for entry in problem.interface.inputs:
        room = [end - entry.start for end in entry.bounds]
        size = max([abs(entry.start), *(abs(side) for side in room if np.isfinite(side))]) or 1.0
        ends = [side if np.isfinite(side) else np.copysign(size, side) for side in room]
        rows.append(entry.start + np.interp(draw(-1, 1, count), [-1, 0, 1], [ends[0], 0, ends[1]]))
    return np.array(rows)


def errors(problem: TracedProblem, whole: Points) -> tuple[np.ndarray, np.ndarray]:
    """For each setpoint, its signal's true value and how far the setpoint is from it."""
    signals = dict(zip(problem.states, whole.state, strict=True))
    signals |= zip(problem.interface.readings, whole.apply(problem.sensing), strict=True)
    values = np.reshape([signals[name] for name in problem.interface.setpoints], (-1, whole.state.shape[1]))
    wanted = problem.schedule(*whole[:STATE])[len(problem.params) :]
    return values, np.reshape([target - value for target, value in zip(wanted, values, strict=True)], values.shape)


@lru_cache(maxsize=8)
def explore(problem: TracedProblem, method: Method) -> Probes:
    """Probes that last the episode, or as long as the budget allows. One ends where it fails or goes astray."""
    begin, rng, substeps = starts(problem), np.random.default_rng(0), method.substeps
    step = stepper(problem, begin.varying, method, problem.dt / substeps)
    affordable = int(_BUDGET / (_PROBES * substeps * (len(step.operations) + 20)))
    steps = min(problem.steps, max(affordable, -(-_LEAST_STEPS // substeps)))
    chunk = min(steps, -(-_CHUNK // substeps)) if problem.scoring.can_fail else steps
    run = rollout(step, STATE, chunk * substeps)
    which = np.linspace(0, begin.points.state.shape[1] - 1, _PROBES).astype(int)
    leeway = _ASTRAY * np.abs(errors(problem, begin.whole)[1]).max(axis=1, keepdims=True, initial=0)
    length = np.full((1, chunk * substeps), problem.dt / substeps)
    inputs = _drives(problem, steps, chunk, bool(leeway.any()), rng)
    state, going = _first_states(problem, begin.whole.take(which), rng), np.ones(_PROBES, bool)
    found: list[tuple[np.ndarray, Points, np.ndarray]] = []
    for first in range(0, steps, chunk):
        probes, moments = np.flatnonzero(going), first + np.arange(chunk * substeps) / substeps
        # A probe that is shorter than the episode skips through the clock, to meet every scheduled change.
        number = np.floor(np.floor(moments) * problem.steps / steps)
        clock = np.array([number, (number + moments % 1) * problem.dt])
        paths = []
        for n in probes.tolist():
            point = begin.points.take(np.full(len(moments), which[n]))
            applied = inputs[:, n, moments.astype(int)]
            after = run(state[:, n], [clock, point.quantities, point.draws, applied, length])
            paths.append((clock, point.quantities, point.draws, np.c_[state[:, n], after[:, :-1]], applied, after))
            state[:, n] = after[:, -1]
        *parts, after = map(np.hstack, zip(*paths, strict=True))
        points, probe = Points(*parts), np.repeat(probes, len(moments))
        ends = _ends(problem, points._replace(quantities=begin.whole.quantities[:, which[probe]], state=after), leeway)
        ends = ends.reshape(len(probes), -1)
        kept = (np.cumsum(ends, axis=1) == ends).ravel()
        found.append((probe[kept], points.take(kept), after[:, kept]))
        going[probes] = ~ends.any(axis=1)
        if not going.any():
            break
    numbers, pieces, afters = zip(*found, strict=True)
    points, after = Points(*map(np.hstack, zip(*pieces, strict=True))), np.hstack(afters)
    return Probes(points, after, _reach(points.state, after, np.concatenate(numbers)))


def _reach(before: np.ndarray, after: np.ndarray, probe: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        ranges = np.array([np.ptp(np.c_[before[:, probe == n], after[:, probe == n]], 1) for n in range(_PROBES)])
        return np.maximum(ranges, np.sort(ranges, axis=0)[3 * _PROBES // 4 - 1])[probe].T


def _first_states(problem: TracedProblem, whole: Points, rng: np.random.Generator) -> np.ndarray:
    """Every third probe starts near the setpoints, which no blind input may reach."""
    state = whole.state.copy()
    for name, error in zip(problem.interface.setpoints, errors(problem, whole)[1], strict=True):
        if name in problem.states:
            state[problem.states.index(name), 2::3] += error[2::3] * rng.uniform(0.8, 1.2, _PROBES // 3)
    return state


def _drives(problem: TracedProblem, steps: int, spare: int, can_stray: bool, rng: np.random.Generator) -> np.ndarray:
    """Inputs × probes × (steps + spare)."""
    inputs = np.stack([_drive(problem, n, steps + spare, rng) for n in range(_PROBES)], axis=1)
    # Nothing tells the size of an input without a limit, so it grows: far, if overshooting a setpoint will end that.
    growth = np.pad(np.geomspace(1e-2, 1e9 if can_stray else 1e2, steps), (0, spare), "edge")
    for n, entry in enumerate(problem.interface.inputs):
        for side in np.flatnonzero(np.isinf(entry.bounds)):
            inputs[n, side] = entry.start + (inputs[n, side] - entry.start) * growth
    return inputs


def _drive(problem: TracedProblem, probe: int, steps: int, rng: np.random.Generator) -> np.ndarray:
    """Two probes hold the limits. The rest switch ever more slowly, by turns between the limits and gently."""

    def draw(low: float, high: float, count: int) -> np.ndarray:
        if probe < 2:
            return np.full(count, (low, high)[probe])
        hold = steps ** ((probe - 2) / _PROBES)
        shares = rng.uniform(low, high, count)[(np.arange(count) / hold).astype(int)]
        return np.sign(shares) if probe % 2 else shares * 10 ** -rng.uniform(0, 2)

    return _inputs(problem, draw, steps)


def _ends(problem: TracedProblem, whole: Points, leeway: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        astray = ((np.abs(errors(problem, whole)[1]) > leeway) & (leeway > 0)).any(axis=0)
    ends = astray | ~np.isfinite(whole.state).all(axis=0)
    if problem.scoring.can_fail:
        accumulators = [0.0] * len(problem.scoring.begin.outputs)
        ends |= problem.scoring.update(*whole, whole.apply(problem.sensing), accumulators)[-2] != 0
    return ends
