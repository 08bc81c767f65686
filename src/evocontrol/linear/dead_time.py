"""Dead time inside a linearised plant, as further inputs and further states.

A delayed copy of an input is one more column of b, with a delay of its own. A delayed copy of a state closes a loop
within the plant, which then has no finite order. It becomes an all-pass filter, from the continued fraction of tanh:
exp(-2 x) = (1 - tanh x) / (1 + tanh x). A filter of n states has the delay's phase for about n / 4 whole turns.
A longer delay is left to `state_lines` wherever a loop has one rate.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from evocontrol.linear.equations import Equations, Jacobians
from evocontrol.linear.newton import finite_or_zero
from evocontrol.model.scenarios import nominal
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.tracer import trace

MOST_FILTER_STATES = 40  # of the all-pass filter that stands for one delayed state
FILTER_REACH = 65.0  # the radians of the delay's phase that so many states follow
_STATES_A_STEP = 3  # of that filter, for each control step of the delay
_SPARE_STATES = 6  # so that a short delay is right well beyond the Nyquist frequency
NO_DELAY = 1e-6  # steps; a shorter delay is left out
_ROUNDING = 1e-13  # the relative size below which a difference of two derivatives is only rounding


class Copies(NamedTuple):
    """Of the inputs and the states. Arrays have the scenarios first."""

    names: tuple[str, ...]
    sources: tuple[int, ...]  # places among the states and then the inputs
    delays: np.ndarray  # in seconds
    jacobians: np.ndarray  # of the rates and then the readings, by each copy

    @classmethod
    def at(cls, plant: Equations, points: np.ndarray, quantities: np.ndarray) -> Copies | None:
        problem = plant.problem
        if not (copies := [copy for copy in problem.copies if copy.kind != "param"]):
            return None
        sources = tuple(copy.source + plant.states * (copy.kind == "input") for copy in copies)
        delays = quantities[:, [problem.quantities.index(copy.delay) for copy in copies]]
        jacobians = _by_copies(plant, tuple(copy.past for copy in copies))(np.zeros(delays.shape), points, quantities)
        return cls(tuple(copy.name for copy in copies), sources, delays, jacobians)

    def take(self, scenarios: Any) -> Copies:
        return self._replace(delays=self.delays[scenarios], jacobians=self.jacobians[scenarios])

    def with_rows(self, rows: Sequence[int] | np.ndarray) -> Copies:
        """For a plant with these rates and readings. A row of -1 is one that no copy acts on."""
        return self._replace(jacobians=np.pad(self.jacobians, ((0, 0), (0, 1), (0, 0)))[:, rows])


@lru_cache(maxsize=32)
def _by_copies(plant: Equations, pasts: tuple[str, ...]) -> Jacobians:
    def outputs(values: list[Any], point: list[Any], quantities: list[Any]) -> list[Any]:
        known = dict(zip((*plant.problem.quantities, ""), quantities, strict=True))
        return plant.graph(point, list((known | dict(zip(pasts, values, strict=True))).values()))

    return Jacobians(trace(outputs, len(pasts), *plant.graph.arguments))


class Channels(NamedTuple):
    """A plant whose only dead times are before its columns and after its sensors."""

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: np.ndarray
    inputs: np.ndarray  # which of the plant's inputs each column of b takes
    delays: np.ndarray  # scenarios × columns, in seconds
    names: tuple[str, ...]  # of the copies that the filters' states and then the columns stand for; "" for none


def channels(matrix: np.ndarray, states: int, copies: Copies, dt: float, discrete: bool, most_states: int) -> Channels:
    """`matrix` is [[a, b], [c, d]] with every copy taken as its source. Filters' states follow the plant's."""
    matrix, count, size, filtered = matrix.copy(), matrix.shape[2] - states, states, list[str]()
    of_inputs = [n for n, source in enumerate(copies.sources) if source >= states]
    of_states = [
        n for n, source in enumerate(copies.sources) if source < states and copies.delays[:, n].max() > NO_DELAY * dt
    ]
    for n in (*of_inputs, *of_states):
        matrix[:, :, copies.sources[n]] = without_copy(matrix[:, :, copies.sources[n]], copies.jacobians[:, :, n])
    matrix = np.dstack([matrix, copies.jacobians[:, :, of_inputs]])
    delays = np.hstack([np.zeros((len(matrix), count)), copies.delays[:, of_inputs]])
    inputs = [*range(count), *(copies.sources[n] - states for n in of_inputs)]
    columns = [""] * count + [copies.names[n] for n in of_inputs]
    for n in of_states:
        steps = copies.delays[:, n] / dt
        order = _filter_states(steps.max(), discrete, most_states)
        lag = _all_pass(steps, order, dt, discrete)
        matrix = np.insert(np.insert(matrix, [size] * order, 0.0, axis=1), [size] * order, 0.0, axis=2)
        jacobians = np.insert(copies.jacobians[:, :, n], [states] * (size + order - states), 0.0, axis=1)
        taken, own = np.r_[size : size + order, copies.sources[n]], slice(size, size + order)
        matrix[:, own, taken] = lag[:, :-1]
        matrix[:, :, taken] += jacobians[:, :, None] * lag[:, -1:]
        size += order
        filtered += [copies.names[n]] * order
    # An input that acts only through its copies needs no column of its own.
    is_used = np.array(matrix[:, :, size:].any(axis=(0, 1)))
    is_used[np.setdiff1d(inputs, np.array(inputs)[is_used])] = True
    kept = np.flatnonzero(is_used)
    a, b, c, d = (rows[:, :, part] for rows in np.split(matrix, [size], 1) for part in (slice(size), size + kept))
    return Channels(a, b, c, d, np.array(inputs)[kept], delays[:, kept], (*filtered, *(columns[n] for n in kept)))


def without_copy(column: np.ndarray, jacobians: np.ndarray) -> np.ndarray:
    """The derivatives by a source, less those by its copy. They are exactly 0 where only the copy acts."""
    return np.where(np.abs(column - jacobians) > _ROUNDING * np.abs(jacobians), column - jacobians, 0.0)


def longest_exact_filter(discrete: bool) -> float:
    """The steps of delay up to which a filter has all the states that it needs."""
    return MOST_FILTER_STATES + 0.5 if discrete else (MOST_FILTER_STATES - _SPARE_STATES) / _STATES_A_STEP


@lru_cache(maxsize=32)
def added_states(problem: TracedProblem) -> int:
    """Of the nominal plant's filters. Lines in their place have fewer, but take about as long."""
    steps = [nominal(problem)[copy.delay] / problem.dt for copy in problem.copies if copy.kind == "state"]
    return sum(_filter_states(each, problem.discrete, MOST_FILTER_STATES) for each in steps)


def dead_times(plant_matrix: np.ndarray, states: int, copies: Copies, point: complex) -> np.ndarray:
    """Readings × inputs: the one dead time that delays each path as the copies do, at this small value of s or z.

    It is exact for a path that passes its copies in turn. A copy that feeds its own source is a recycle, which holds
    nothing up, and does not count. `plant_matrix` is that of the first scenario.
    """
    resolvent = np.linalg.inv(point * np.eye(states) - plant_matrix[:states, :states])
    to_point = np.vstack([resolvent @ plant_matrix[:states, states:], np.eye(plant_matrix.shape[1] - states)])
    from_copies = (
        plant_matrix[states:, :states] @ resolvent @ copies.jacobians[0, :states] + copies.jacobians[0, states:]
    )
    returns = np.pad(resolvent @ copies.jacobians[0, :states], ((0, len(to_point) - states), (0, 0)))
    is_recycle = np.abs(returns[list(copies.sources)].diagonal()) > _ROUNDING * np.abs(returns).max(axis=0)
    with np.errstate(all="ignore"):
        shares = (
            from_copies
            * (copies.delays[0] * ~is_recycle)
            @ to_point[list(copies.sources)]
            / (plant_matrix[states:] @ to_point)
        )
    return np.maximum(finite_or_zero(shares.real), 0.0)


def _filter_states(steps: float, discrete: bool, most: int) -> int:
    """For a state that is delayed by so many steps. In a discrete plant, one for each step is exact."""
    return min(max(round(steps), 1) if discrete else math.ceil(_STATES_A_STEP * steps) + _SPARE_STATES, most)


def _all_pass(steps: np.ndarray, order: int, dt: float, discrete: bool) -> np.ndarray:
    """[[a, b], [c, d]] for each delay. In continuous time it is Padé's approximant, in a form that is well conditioned.

    A discrete delay of n steps is exp(-2 n artanh w), with w = (z - 1) / (z + 1). Its fraction ends after n terms.
    """
    is_none, identity, terms = steps < NO_DELAY, np.eye(order), np.arange(1, order)
    steps = np.where(is_none, 1.0, steps.round() if discrete else steps)[:, None]
    links = np.sqrt(np.maximum(1 - discrete * (terms / steps) ** 2, 0) / (4 * terms**2 - 1))
    inertia = np.tile(np.diag(identity[0]), (len(steps), 1, 1))
    inertia[:, terms - 1, terms], inertia[:, terms, terms - 1] = links, -links
    inertia[:, terms, terms] = discrete * (terms >= steps) / steps  # spare states, which are at 0 after one step
    inverse = np.linalg.inv(inertia)
    rates = inverse * (1 if discrete else 2 / dt) / steps[..., None]
    a, b, c, d = -rates, rates[:, :, :1], 2 * inverse[:, :1], 1 - 2 * inverse[:, :1, :1]
    if discrete:
        ahead = np.linalg.inv(identity - a)
        a, b, c, d = ahead @ (identity + a), 2 * ahead @ b, c @ ahead, d + c @ ahead @ b
    matrix = np.block([[a, b], [c, d]])
    matrix[is_none, -1] = np.eye(order + 1)[-1]
    return matrix
