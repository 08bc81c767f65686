"""Which way to integrate a plant, and in how many steps. Every test here is free of the states' units."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.codegen.work import work
from evocontrol.errors import InputError
from evocontrol.integrate.exponential import SERIES_REACH, exponential
from evocontrol.integrate.integrators import INPUTS, STATE, TIME
from evocontrol.integrate.probes import Points, Probes, explore, starts
from evocontrol.integrate.step_graph import Method, folded, motion, stepper, with_pasts
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import MAX_SUBSTEPS, PAST, PRESENT, TracedProblem
from evocontrol.trace.derivatives import jacobian
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

_STABLE = 1.8  # the largest |eigenvalue| × step; RK4 is unstable from about 2.8
_DRIFT = 5e-3  # the error that a mode may gather over its life
_USUAL_ERROR = 1e-4  # that a typical step may make, as a share of the state's range
_WORST_ERROR = 2e-2  # and that the worst step may make
_MOST_EXPLICIT = 16  # beyond these RK4 steps for stability's sake, the adaptive method is quicker
_FOR_JUMPS = 128  # substeps for equations that jump, on which no method reaches its order
_SAMPLES = 128  # points at which a step's error is measured
_FEWEST_MODES = 8  # points at which eigenvalues are taken, however large the plant
_MODES_WORK = 20_000_000  # the sum of their matrices' cubed sizes, beyond which points are left out
_FEW_STATES = 8  # up to which even an easy linear plant is integrated exactly
_SOME_STATES = 12  # up to which the exact method is worth any cost
_MOST_FIXED_STATES = 200  # for the exact method, if its matrix is the same in all scenarios
_MOST_KEPT_STATES = 100  # and if each lane must keep its own


def choose(problem: TracedProblem, scenarios: Scenarios, fixed_lengths: bool) -> Method:
    """`fixed_lengths` says that no drawn delay splits the control step."""
    if problem.discrete or problem.substeps:
        return Method("discrete") if problem.discrete else Method("rk4", problem.substeps or 1)
    usual = _usual(problem, scenarios.names, fixed_lengths)
    if usual.name == "adaptive" or not (unusual := unusual_rows(problem, scenarios)):
        return usual
    # A sweep, or a scenario written by hand, may be faster than any that the problem draws.
    points = _sample(starts(problem).points if usual.name == "exact" else visited(problem))
    values = np.array(scenarios.take(unusual).quantities(problem))[:, np.arange(points.state.shape[1]) % len(unusual)]
    points, size = points._replace(quantities=values), len(problem.states)
    found = np.vstack([_modes(problem, problem.quantities, p) for p in (points, points._replace(state=values[:size]))])
    if is_linear(problem.motion):
        wanted = _for_linear(problem, scenarios.names, fixed_lengths, found)
        if wanted.name == usual.name:
            more = math.ceil(max(wanted.doublings - usual.doublings, 0) / 4) * 4  # so that few kernels serve a sweep
            return usual._replace(substeps=max(usual.substeps, wanted.substeps), doublings=usual.doublings + more)
        return usual if wanted == Method("rk4") else wanted
    stable, lasting = _needs(found, problem.steps, 0.98)
    wanted = _explicit_if_quick(max(stable, lasting), lasting)
    return usual if wanted.name == "rk4" and wanted.substeps <= usual.substeps else wanted


@lru_cache(maxsize=64)
def is_linear(dynamics: Graph) -> bool:
    """Whether the equations are linear in the state, with no term that changes within a control step."""
    return not dynamics.used(0)[TIME] and dynamics.is_linear_in(STATE)


@lru_cache(maxsize=64)
def _start_modes(problem: TracedProblem) -> np.ndarray:
    begin = starts(problem)
    return _modes(problem, begin.varying, begin.points)


@lru_cache(maxsize=256)
def _usual(problem: TracedProblem, varying: tuple[str, ...], fixed_lengths: bool) -> Method:
    if is_linear(problem.motion):
        return _for_linear(problem, varying, fixed_lengths, _start_modes(problem))
    return _for_nonlinear(_time_held(problem))


def _for_linear(problem: TracedProblem, varying: tuple[str, ...], fixed_lengths: bool, modes: np.ndarray) -> Method:
    stable, lasting = _needs(modes, problem.steps)
    parts, count = exponential(motion(problem, with_pasts(problem, varying))), max(stable, lasting)
    doublings = max(0, math.frexp(np.abs(modes).max(initial=2.0**-SERIES_REACH))[1] + SERIES_REACH)
    keeps_matrix, easy = bool(parts.changing.any()) or not fixed_lengths, count == 1
    if keeps_matrix and any(used := parts.jacobian_graph.used(INPUTS)):  # then the matrix is new at every step
        by_friction = any(used[len(problem.interface.inputs) :])
        exact = count > _MOST_EXPLICIT and parts.size <= _FEW_STATES // 2 and not by_friction
    elif easy:
        exact = not keeps_matrix and parts.size <= _FEW_STATES
    else:
        extra = 2 * parts.size**2 + keeps_matrix * parts.matrix_work(doublings) / problem.steps
        pays = parts.size <= _SOME_STATES or count > _MOST_EXPLICIT or extra < 4 * count * work(parts.dynamics)
        exact = pays and parts.size <= (_MOST_KEPT_STATES if keeps_matrix else _MOST_FIXED_STATES)
    return Method("exact", 1, doublings, keeps_matrix) if exact else _explicit_if_quick(count, lasting)


@lru_cache(maxsize=64)
def _for_nonlinear(problem: TracedProblem) -> Method:
    """Try ever more RK4 steps on the probes, until they are stable and accurate wherever those go."""
    stable, lasting = _needs(_start_modes(problem), problem.steps)
    count = max(stable, lasting)
    while (method := _explicit_if_quick(count, lasting)).name == "rk4":
        probes = explore(problem, method)
        usual, worst = _step_errors(problem, probes, method)
        if not worst <= _WORST_ERROR:
            count *= 2
            continue
        modes = _modes(problem, starts(problem).varying, _sample(probes.points))
        stable, lasting = _needs(modes, problem.steps, 0.98)[0], max(lasting, _needs(modes, problem.steps, 0.9)[1])
        if usual <= _USUAL_ERROR and max(stable, lasting) <= count:
            return method
        if usual > _USUAL_ERROR and count >= _MOST_EXPLICIT and stable <= count:
            # Not stiffness, then, but a jump within most steps, such as a switch in the model.
            return Method("rk4", max(2 * count, _FOR_JUMPS))
        count = max(stable, lasting, count if usual <= _USUAL_ERROR else 2 * count)
    return method


def _explicit_if_quick(count: int, lasting: int) -> Method:
    if lasting > MAX_SUBSTEPS:
        raise InputError(
            f"The plant rings or grows so fast that each control step needs {lasting:,} integration steps, and the "
            f"limit is {MAX_SUBSTEPS:,}. Shorten dt, check the params' units, or damp that mode."
        )
    quick = count <= min(max(_MOST_EXPLICIT, 2 * lasting), MAX_SUBSTEPS)
    return Method("rk4", count) if quick else Method("adaptive", max(1, lasting // 4))


def _needs(modes: np.ndarray, steps: int, share: float = 1.0) -> tuple[int, int]:
    """The RK4 steps for stability, and for the accuracy of modes that outlast a step, at this share of the points."""
    size = np.minimum(np.abs(modes), 1e30)
    life = 1 / np.maximum(np.abs(modes.real), 1 / steps)
    # Each of n steps is wrong by (size / n)⁵ / 120, and a mode that dies takes its error with it.
    lasting = (size**5 * life * np.exp(np.minimum(modes.real, 0) / 2) / (120 * _DRIFT)) ** 0.25
    stable, accurate = (np.r_[need.max(axis=1, initial=0), 1] for need in (size / _STABLE, lasting))
    return max(1, math.ceil(np.quantile(stable, share))), max(1, math.ceil(np.quantile(accurate, share)))


@lru_cache(maxsize=64)
def _state_jacobian(problem: TracedProblem, varying: tuple[str, ...]) -> Graph:
    """The Jacobian by the present state alone. To an integrator, a delayed copy of a state is an outside input."""
    copies = [copy for copy in problem.copies if copy.kind == "state"]
    given = *(name for name in varying if not name.endswith((PAST, PRESENT))), *(copy.past for copy in copies)
    jacobians = jacobian(folded(problem, given, problem.dynamics), STATE)
    if not problem.copies:
        return jacobians

    def at_rest(clock: list[Any], values: list[Any], draws: list[Any], state: list[Any], inputs: list[Any]) -> Any:
        known = dict(zip(varying, values, strict=True)) | {copy.past: state[copy.source] for copy in copies}
        return jacobians(clock, [known[name] for name in given], draws, state, inputs)

    return trace(at_rest, 2, len(varying), *jacobians.arguments[2:])


def linearised(problem: TracedProblem, varying: tuple[str, ...], points: Points) -> np.ndarray:
    """The Jacobian at each point that has one; only once if it is constant. A jump has no slope, so is no mode."""
    size, jacobians = len(problem.states), points.apply(_state_jacobian(problem, varying)).T
    jacobians = jacobians[:1] if (jacobians == jacobians[0]).all() else jacobians
    return jacobians[np.isfinite(jacobians).all(axis=1)].reshape(-1, size, size)


def _modes(problem: TracedProblem, varying: tuple[str, ...], points: Points) -> np.ndarray:
    jacobians = linearised(problem, varying, points)
    # Eigenvalues cost the cube of the states, so a large plant gets only some points, from its mildest to its steepest.
    if len(jacobians) > (most := max(_FEWEST_MODES, _MODES_WORK // len(problem.states) ** 3)):
        by_size = np.argsort(np.einsum("pij,pij->p", jacobians, jacobians))
        jacobians = jacobians[by_size[np.linspace(0, len(jacobians) - 1, most).round().astype(int)]]
    return np.linalg.eigvals(jacobians) * problem.dt


def _sample(points: Points) -> Points:
    return points.take(np.random.default_rng(0).integers(points.state.shape[1], size=_SAMPLES))


@lru_cache(maxsize=64)
def visited(problem: TracedProblem) -> Points:
    """A sample of the states and inputs that the open-loop probes reach."""
    if not (problem.substeps or problem.motion.is_linear_in(STATE)):
        unforced = _time_held(problem)
        if (method := _for_nonlinear(unforced)).name == "rk4":  # probes cannot run the adaptive method
            return _sample(explore(unforced, method).points)
    return _sample(starts(problem).points)


@lru_cache(maxsize=64)
def _time_held(problem: TracedProblem) -> TracedProblem:
    """With `t` held through each control step. Forcing within a step gets its own subdivision, in `forcing.py`."""

    def held(graph: Graph) -> Graph:
        return trace(lambda clock, *rest: graph([clock[0], clock[0] * problem.dt], *rest), *graph.arguments)

    if not problem.motion.used(0)[TIME]:
        return problem
    return replace(
        problem,
        dynamics=held(problem.dynamics),
        dynamics_with_friction=problem.dynamics_with_friction and held(problem.dynamics_with_friction),
    )


def _step_errors(problem: TracedProblem, probes: Probes, method: Method) -> tuple[float, float]:
    """The median error of a control step and the largest of any step, from taking each again in two unequal parts."""
    step, length = stepper(problem, starts(problem).varying, method), problem.dt / method.substeps
    points = probes.points
    part = points._replace(
        clock=points.clock + np.array([[0], [0.4 * length]]), state=points.apply(step, [0.4 * length])
    )
    with np.errstate(all="ignore"):
        gaps = np.abs(part.apply(step, [0.6 * length]) - probes.after)
        shares = (gaps / (probes.reach + 1e-9 * np.abs(probes.after) + 1e-300)).max(axis=0)
    whole_steps = np.add.reduceat(shares, np.arange(0, len(shares), method.substeps))
    return float(np.median(whole_steps)), float(shares.max())


@lru_cache(maxsize=256)
def _probed_range(problem: TracedProblem, varying: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """For each column of a table of scenarios, the values that the usual choice holds for."""
    count, seen = len(problem.quantities), starts(problem).whole.quantities
    seen = np.column_stack([seen, *(problem.draw([share] * count) for share in (2.0**-41, 1 - 2.0**-41))])
    matters = np.array(problem.motion.used(1))
    matters[: len(problem.states)] = not is_linear(problem.motion)
    rows = [problem.quantities.index(name) for name in varying]
    slack = np.where(matters, 1e-9 * np.ptp(seen, axis=1), np.inf)  # no draw quite reaches the ends of its range
    low, high = seen.min(axis=1) - slack, seen.max(axis=1) + slack
    return np.r_[low[rows], -np.inf], np.r_[high[rows], np.inf]


def unusual_rows(problem: TracedProblem, scenarios: Scenarios) -> list[int]:
    """The scenarios that lie furthest outside what the problem draws."""
    low, high = _probed_range(problem, scenarios.names)
    table = scenarios.table
    outside = (table < low) | (table > high)
    if not outside.any():
        return []
    columns = table[:, outside.any(axis=0)]
    return sorted({*columns.argmin(axis=0).tolist(), *columns.argmax(axis=0).tolist()})
