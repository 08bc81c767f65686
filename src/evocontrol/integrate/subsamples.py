"""How often within a control step the metrics must look at the plant, whatever the controller.

It is read off the linearised plant's response to a step at each input. A verdict then checks it on the closed loop.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.integrate.integrators import INPUTS, STATE, TIME
from evocontrol.integrate.method import linearised, visited
from evocontrol.integrate.probes import Points, starts
from evocontrol.integrate.step_graph import folded
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.derivatives import jacobian
from evocontrol.trace.graph import Graph

MAX_SUBSAMPLES = 16_384
_MOST_USUAL = 1024  # subsamples in a control step, unless a verdict finds that it needs more
_TOLERANCE = 0.005  # of how far a signal moves in _RESPONSE_STEPS
_RESPONSE_STEPS = 8  # few loops respond in fewer samples
_SLOW = 0.15  # a mode whose |eigenvalue| × dt is below this is as good as straight within a step
_POINTS = 4  # at which the plant is linearised
_FEWEST_CELLS = 8  # into which a control step is cut where a delayed copy moves within it
_MOST_CELLS = 256  # likewise
_CELLS_A_MODE = 32  # in the time constant of the fastest mode; a copy is then wrong by about 1e-4 of that mode's size
MIDDLE = 7  # the intersample graph's argument that holds the state at which integrands are taken


@lru_cache(maxsize=64)
def fastest_mode(problem: TracedProblem) -> float:
    """The largest |eigenvalue| × dt where the plant goes."""
    return float(np.abs(np.linalg.eigvals(_linearised(problem)[1])).max(initial=0))


@lru_cache(maxsize=64)
def usual_cells(problem: TracedProblem) -> int:
    """The equal parts of a control step in which delayed copies are held: a power of two, and 1 if they are steps."""
    moves = (
        c.kind == "state" or (c.kind == "param" and problem.schedule.used(0, [c.source])[TIME]) for c in problem.copies
    )
    if problem.discrete or not any(moves):
        return 1
    own = np.linalg.eigvals(linearised(problem, starts(problem).varying, _linearised(problem)[0])) * problem.dt
    wanted = _CELLS_A_MODE * max(fastest_mode(problem), np.abs(own).max(initial=0))
    return int(2 ** np.ceil(np.log2(np.clip(wanted, _FEWEST_CELLS, _MOST_CELLS))))


@lru_cache(maxsize=64)
def _linearised(problem: TracedProblem) -> tuple[Points, np.ndarray]:
    """Some points, and dt times the Jacobian at each."""
    points = visited(problem)
    points = points.take(slice(_POINTS if len(problem.states) > 30 else 4 * _POINTS))
    return points, _jacobians(points, folded(problem, starts(problem).varying, problem.dynamics), STATE) * problem.dt


def _jacobians(points: Points, graph: Graph, argument: int, *more: Any) -> np.ndarray:
    """Points × outputs × the argument's elements."""
    found = np.nan_to_num(points.apply(jacobian(graph, argument), *more).T, posinf=0, neginf=0)
    return found.reshape(len(found), len(graph.outputs), graph.arguments[argument])


@lru_cache(maxsize=64)
def usual_subsamples(problem: TracedProblem) -> int:
    """A power of two."""
    if problem.scoring.intersample is None or fastest_mode(problem) < _SLOW:
        return 1
    (points, jacobians), varying = _linearised(problem), starts(problem).varying
    dynamics, scoring = (folded(problem, varying, g) for g in (problem.dynamics, problem.scoring.intersample.graph))
    # A step at each input, and last the plant's own motion from a start that is not at rest.
    own = np.nan_to_num(starts(problem).points.take(slice(len(jacobians))).apply(dynamics).T, posinf=0, neginf=0)
    pushes = np.concatenate([_jacobians(points, dynamics, INPUTS), own[:, :, None]], axis=2)
    fine = int(np.clip(2 ** np.ceil(np.log2(8 * fastest_mode(problem))), 16, 4 * _MOST_USUAL))
    rest = np.zeros(len(problem.interface.readings)), np.zeros(scoring.arguments[6]), *[points.state] * 2, [0.0, 1.0]
    views = [
        (_jacobians(points, signals, argument, *rest), argument == MIDDLE)
        for argument in (STATE, MIDDLE)
        for signals in _watched_signals(scoring, argument)
    ]
    needs = [1]
    with np.errstate(all="ignore"):
        for n in np.argsort(-np.abs(jacobians).sum(axis=(1, 2)))[: 1 if (jacobians == jacobians[0]).all() else _POINTS]:
            early, late = _step_responses(jacobians[n], pushes[n], fine)
            for weights, is_integrand in views:
                chosen = slice(-1 if is_integrand else None)  # a start is one step of many in an integral
                needs.append(_enough((weights[n] @ early)[..., chosen], (weights[n] @ late)[..., chosen], is_integrand))
    return min(max(needs), _MOST_USUAL)


def _watched_signals(scoring: Graph, argument: int) -> list[Graph]:
    """For each of the graph's outputs, the weighted sums of this argument's states that it is a function of."""
    first = sum(scoring.arguments[:argument])
    sums = set(range(first, first + scoring.arguments[argument]))
    following, readers = scoring.following(sums), {}
    for number, (name, operands) in enumerate(scoring.operations, scoring.first_operation):
        moving = [operand for operand in operands if operand in following]
        is_linear = name in ("add", "sub", "neg") or (name in ("mul", "div") and moving == list(operands[:1]))
        if moving and sums.issuperset(moving) and (is_linear or (name == "mul" and len(moving) == 1)):
            sums.add(number)
        elif moving:
            readers[number] = sums.intersection(moving)
    found = set()
    for place, output in enumerate(scoring.outputs):
        read = [readers.get(number, ()) for number in scoring.needed([place])]
        found.add(tuple(sorted(set().union(*read, sums.intersection([output])))))
    return [replace(scoring, outputs=signals) for signals in sorted(found) if signals]


def _step_responses(jacobians: np.ndarray, pushes: np.ndarray, fine: int) -> tuple[np.ndarray, np.ndarray]:
    """Times × states × pushes: at `fine` points in each of the first two steps, and at the ends of later steps."""
    halvings = max(0, int(np.ceil(np.log2(np.abs(jacobians).sum(axis=1).max() / fine + 1e-300))) + 10)
    tiny = 2.0**-halvings / fine
    change = jacobians * tiny + jacobians @ jacobians * (tiny * tiny / 2)  # exp(J × tiny), less the identity
    moved = pushes * tiny + jacobians @ pushes * (tiny * tiny / 2)
    for _ in range(halvings):
        moved, change = 2 * moved + change @ moved, 2 * change + change @ change
    early = np.zeros((1, *moved.shape))
    while len(early) < 2 * fine:
        early = np.concatenate([early, moved + early + change @ early])
        moved, change = 2 * moved + change @ moved, 2 * change + change @ change
    late = [moved]
    while 2 ** len(late) < _RESPONSE_STEPS:
        late.append(2 * late[-1] + change @ late[-1])
        change = 2 * change + change @ change
    return np.concatenate([early, moved[None]]), np.array(late)


def _enough(early: np.ndarray, late: np.ndarray, is_integrand: bool) -> int:
    """The fewest subsamples that miss little of these responses, which are times × signals × pushes."""
    fine = (len(early) - 1) // 2
    allowed = _TOLERANCE * np.abs(np.concatenate([early, late])).max(axis=(0, 1))
    step, after_pulse = early[: fine + 1], early[fine:] - early[: fine + 1]
    count = 1
    while count < fine:
        errors = [_missed(response, count, is_integrand).max(axis=0) for response in (step, after_pulse)]
        if not (np.maximum(*errors) > allowed).any():
            break
        count *= 2
    return count


def _missed(response: np.ndarray, count: int, is_integrand: bool) -> np.ndarray:
    """By how much so many subsamples of one step miss each signal's mean over a response, or else its extremes."""
    width = (len(response) - 1) // count
    seen = response[::width]
    if is_integrand:
        chords = seen[:-1, None] + np.diff(seen, axis=0)[:, None] * (np.arange(width) / width)[:, None, None]
        return np.abs(chords.reshape(response[1:].shape) - response[:-1]).mean(axis=0) / _RESPONSE_STEPS
    return np.maximum(response.max(axis=0) - seen.max(axis=0), seen.min(axis=0) - response.min(axis=0))
