"""Whether float32, which is twice as quick, would score a problem's episodes truly."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from evocontrol.integrate.method import choose, linearised
from evocontrol.integrate.probes import Points, errors, explore, same_plant, starts
from evocontrol.integrate.step_graph import Method
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.graph import Graph

# Each step rounds by 6e-8 of a value, and at worst always the same way. So many steps may come to 0.1% of it.
_MOST_ROUNDINGS = 20_000
_SAFE_SIZES = 1e-15, 1e15  # float32 holds their squares
_JACOBIANS = 16  # points at which the growth of rounding errors is estimated
_FINEST_COUNT = 1e-5  # of a sensor, as a share of its reading


@lru_cache(maxsize=64)
def float32_suffices(problem: TracedProblem) -> bool:
    plant = same_plant(problem)
    begin = starts(plant)
    method = choose(plant, Scenarios(begin.varying, np.empty((0, len(begin.varying) + 1))), fixed_lengths=True)
    if method.name == "adaptive" or problem.steps > _MOST_ROUNDINGS or not _sizes_are_safe(problem, begin.whole):
        return False
    if _conditioning(plant) > 2 * _MOST_ROUNDINGS:
        return False
    values, distances = errors(problem, begin.whole)
    readings = dict(zip(problem.interface.readings, begin.whole.apply(problem.sensing), strict=True))
    readings |= zip(problem.interface.setpoints, np.maximum(abs(values), abs(values + distances)), strict=True)
    for name, count in zip(problem.interface.readings, problem.resolutions, strict=True):
        if 0 < count < _FINEST_COUNT * np.abs(readings[name]).max():
            return False
    offset = max(1.0, _offset(values, np.abs(distances)), _state_offset(plant, method, begin.whole))
    return offset * problem.steps * method.substeps <= _MOST_ROUNDINGS


def _conditioning(problem: TracedProblem) -> float:
    """How much the slow response magnifies rounding in the equations, whatever the states' units (Bauer's measure).

    It is large where a slow rate is the small difference of fast ones, or a discrete plant has several poles near 1.
    """
    begin = starts(problem)
    jacobians = linearised(problem, begin.varying, begin.points)[:_JACOBIANS]
    slow = 1 + 1j / problem.steps if problem.discrete else 1j / problem.duration
    try:
        response = np.abs(np.linalg.inv(slow * np.eye(len(problem.states)) - jacobians))
        return float(np.abs(np.linalg.eigvals(response @ np.abs(jacobians))).max(initial=0))
    except np.linalg.LinAlgError:
        return np.inf


def _offset(values: np.ndarray, moves: np.ndarray) -> float:
    """The most that a signal's size exceeds its usual move by: 350 K that changes by 1 K gives 350."""
    sizes, moves = np.median(np.abs(values), axis=1), np.quantile(moves, 0.75, axis=1)
    with np.errstate(all="ignore"):
        return float(np.where(sizes > 0, sizes / moves, 0).max(initial=0))


def _state_offset(problem: TracedProblem, method: Method, whole: Points) -> float:
    """The same for states that start far from zero, whose moves only the probes show."""
    far = np.median(np.abs(whole.state), axis=1) > np.ptp(whole.state, axis=1)
    far &= ~np.isin(problem.states, problem.interface.setpoints)
    if not far.any() or method.keeps_matrix:  # probes cannot run that method
        return np.inf if far.any() else 0.0
    reach = np.nan_to_num(explore(problem, method).reach[far], posinf=0)
    return _offset(whole.state[far], reach)


def _sizes_are_safe(problem: TracedProblem, whole: Points) -> bool:
    """Whether every value that a step computes is far from underflow and overflow, at the start and the setpoints."""
    sizes: list[np.ndarray] = [whole.quantities]

    def run(graph: Graph, *arguments: Any) -> list[Any]:
        def noted(name: str, *operands: Any) -> Any:
            sizes.extend(operands)
            return functions[name](*operands)

        functions = graph.functions
        outputs = graph.walk(arguments, float, noted)
        sizes.extend(outputs)
        return outputs

    state = whole.state.copy()
    for name, error in zip(problem.interface.setpoints, errors(problem, whole)[1], strict=True):
        if name in problem.states:
            state[problem.states.index(name), ::2] += error[::2] / 2
    whole, scoring = whole._replace(state=state), problem.scoring
    with np.errstate(all="ignore"):
        run(problem.dynamics, *whole)
        readings = run(problem.sensing, *whole)
        run(problem.interface.featurize, readings, problem.schedule(*whole[:3])[len(problem.params) :])
        run(scoring.update, *whole, readings, scoring.begin(*whole, readings))
    # A value's largest size tells: one that is tiny only here and there is passing through zero.
    largest = np.array([np.abs(row).max() for value in sizes for row in np.atleast_2d(value)])
    largest = largest[np.isfinite(largest) & (largest > 0)]
    return bool(np.all((largest > _SAFE_SIZES[0]) & (largest < _SAFE_SIZES[1])))
