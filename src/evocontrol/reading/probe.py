"""All that a problem computes at some random points, to see which changes leave it as it is."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from evocontrol.linear.equations import on_arrays
from evocontrol.model import scenarios as sets
from evocontrol.model.traced import TracedProblem

_POINTS = 24  # random points at which the problem's graphs are compared


class ProbePoints(NamedTuple):
    """Each array is ... × points × elements."""

    quantities: np.ndarray
    state: np.ndarray
    inputs: np.ndarray


class Outputs(NamedTuple):
    rates: np.ndarray  # for a discrete plant, the change of the state
    readings: np.ndarray
    setpoints: np.ndarray
    scores: np.ndarray  # what the metrics take in, and whether the episode ends


@lru_cache(maxsize=16)
def probe_points(problem: TracedProblem) -> ProbePoints:
    """Around the start, at distances from a hundredth to a few times its size, so that each `fail` shows."""
    rng = np.random.default_rng(0)
    quantities = np.column_stack(sets.draw(problem, _POINTS, rng).quantities(problem))
    start, spans = quantities[:, : len(problem.states)], np.geomspace(0.01, 3, _POINTS)[:, None]
    state = start + spans * rng.uniform(-1, 1, start.shape) * np.maximum(np.abs(start) / 4, 1)
    ranges = [e.bounds if e.is_bounded else (e.start - 1, e.start + 1) for e in problem.interface.inputs]
    low, high = np.transpose(ranges)
    return ProbePoints(quantities, state, rng.uniform(low, high, (_POINTS, len(ranges))))


def outputs(problem: TracedProblem, points: ProbePoints) -> Outputs:
    scoring, state = problem.scoring, points.state
    steps = problem.spread_steps(_POINTS)[np.argsort(np.arange(_POINTS) * 7 % _POINTS)]
    situation = np.c_[steps, (steps + 1) * problem.dt], points.quantities, np.full(problem.situation[2], 0.5)
    readings = on_arrays(problem.sensing, *situation, state, points.inputs)
    snapshot = *situation, state, points.inputs, readings
    first = on_arrays(scoring.begin, *snapshot)
    after = [on_arrays(scoring.update, *snapshot, first)]
    if scoring.intersample:
        after.append(on_arrays(scoring.intersample.graph, *snapshot, first, state, state, np.array([0.0, 1.0])))
    # What the accumulators hold may change sign where the metrics do not.
    ending = np.array([problem.steps, 0.0])
    scores = [
        part
        for each in after
        for part in (on_arrays(scoring.finish, each[..., : first.shape[-1]], ending), each[..., first.shape[-1] :])
    ]
    return Outputs(
        on_arrays(problem.dynamics, *situation, state, points.inputs) - state * problem.discrete,
        readings,
        on_arrays(problem.schedule, *situation)[..., len(problem.params) :],
        np.concatenate(scores, axis=-1),
    )


def alike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each element, whether the values agree at all points."""
    with np.errstate(all="ignore"):
        size = np.abs(np.nan_to_num(second, posinf=0, neginf=0)).max(axis=-2, keepdims=True)
        is_same = (first == second) | (np.abs(first - second) <= 1e-8 * size + 1e-12) | np.isnan(first + second)
    return np.asarray(is_same.all(axis=-2))


def noise_sizes(problem: TracedProblem) -> list[float]:
    """The standard deviation of each sensor's reading of zero."""
    count, shares = len(problem.interface.readings), (np.arange(200) + 0.5) / 200
    return [float(np.std(values)) for values in problem.reading([0.0] * count, [shares] * count)]
