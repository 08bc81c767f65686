"""Poles of the closed loop on the unit circle, and whether they move a signal of the task.

Such a pole neither grows nor decays, so a count of unstable poles passes it. That is right for a conserved quantity,
or for the angle of a motor whose speed is held. It is wrong for a position that has a setpoint and no feedback.

A push at the plant's input shows the difference. As z nears such a pole from outside, the response of each signal
that the pole moves grows without bound. A pole that no input drives does not show, and no controller could move it.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from evocontrol.linear.assembly import Assembled
from evocontrol.linear.nyquist.winding import AT_ONE
from evocontrol.linear.periodic import Periodic
from evocontrol.linear.transfer import Loops, tolerance

_FURTHER = 16  # the second point's distance from the circle, in tolerances
_UNBOUNDED = 8  # the growth from there to the first point that a pole within one tolerance of the circle gives
_NEGLIGIBLE = 1e-6  # of a signal's response within an episode: a lasting part below this may be rounding
_UNDAMPED = 100  # tolerances from the circle, within which a pole of the plant is looked at
_ROOTLESS = 2  # the most that the characteristic polynomial rises beside z = 1 if it has no root there
_SHARP = 100  # a peak of sensitivity that may come of a pole on the circle

Response = Callable[[np.ndarray, float], np.ndarray]  # of some rows, at this log |z|: rows × signals


def _adrift(response: Response, count: int, steps: int) -> np.ndarray:
    """Rows × signals: whether a pole on the circle moves the signal. `response` gives the size of its response."""
    rows, near = np.arange(count), tolerance(steps)
    nearest = response(rows, near)
    found = nearest > _UNBOUNDED * response(rows, _FURTHER * near)
    if len(rows := np.flatnonzero(found.any(axis=1))):
        found[rows] &= near * nearest[rows] > _NEGLIGIBLE * response(rows, 1 / steps) / steps
    return found


def signals_adrift(part: Assembled, results: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Loops × the task's signals, for loops that are otherwise stable; and each plant's signals as rows of weights.

    `results` are those of `stability_and_peak`.
    """
    loops, stable = part.loops, results[0] == 0
    numbers, frequencies = (
        _on_circle(loops.poles, loops.periods) if isinstance(loops, Periodic) else _suspects(loops, results)
    )
    numbers, frequencies = numbers[stable[numbers]], frequencies[stable[numbers]]
    if not len(numbers):
        return np.zeros((len(loops), 0), bool), np.zeros((len(part.quantities), 0, 0))
    signals, with_task = part.with_task()
    some, turns = with_task.take(numbers), 1j * frequencies if frequencies.any() else frequencies
    found = np.zeros((len(loops), signals.shape[1]), bool)
    adrift = _of_periodic(some, turns) if isinstance(some, Periodic) else _of_loops(some, len(part.used), turns)
    np.logical_or.at(found, numbers, adrift)
    return found, signals


def _suspects(loops: Loops, results: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where a closed-loop pole may lie on the unit circle, in the form that `_on_circle` gives.

    That is at z = 1, at the plant's undamped modes, and at a very high peak of the sensitivity.
    """
    growth, peaks, at, rise, from_circle = results
    swinging = np.flatnonzero((growth == 0) & (from_circle < _UNDAMPED * tolerance(loops.steps)))
    plants, plant_of = np.unique(loops.plant_of[swinging], return_inverse=True)
    numbers, frequencies = _on_circle(loops.plants.take(plants).poles[plant_of], loops.steps)
    still, sharp = np.setdiff1d(np.flatnonzero(~(rise < _ROOTLESS)), swinging), np.flatnonzero(peaks > _SHARP)
    return np.concatenate([swinging[numbers], still, sharp]), np.concatenate([frequencies, 0.0 * still, at[sharp]])


def _on_circle(poles: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """From rows of poles, a row's number and a frequency for each place on the circle that it has one at."""
    at_one = np.abs(poles - 1) < AT_ONE
    swings = (np.abs(np.abs(poles) - 1) < _UNDAMPED * tolerance(steps)) & (poles.imag >= 0) & ~at_one
    numbers, which = np.nonzero(np.column_stack([swings, at_one.any(axis=1)]))
    return numbers, np.abs(np.angle(np.column_stack([poles, np.ones(len(poles))])[numbers, which]))


def _beyond_rounding(signals: np.ndarray, solved: np.ndarray) -> np.ndarray:
    """The size of each signal's response. One that no input reaches gets 0, whatever the solver's rounding left."""
    sizes = np.abs(signals @ solved).max(axis=2)
    rounding = np.finfo(float).eps * np.abs(signals).max(axis=2) * np.abs(solved).max(axis=(1, 2))[:, None]
    return np.where(sizes > rounding, sizes, 0.0)


def _of_periodic(loops: Periodic, turns: np.ndarray) -> np.ndarray:
    change, pushes = loops.monodromy - np.eye(loops.a.shape[2]), loops.over_a_period[0]

    def response(rows: np.ndarray, growth: float) -> np.ndarray:
        matrices = np.expm1(growth + turns[rows])[:, None, None] * np.eye(change.shape[1]) - change[rows]
        return _beyond_rounding(loops.shown[rows], np.linalg.solve(matrices, pushes[rows]))

    return _adrift(response, len(loops), loops.periods)


def _of_loops(loops: Loops, readings: int, turns: np.ndarray) -> np.ndarray:
    """The plants' outputs are the `readings` and then the task's signals. `turns` are i times each loop's frequency."""
    task, inputs, memory = loops.plants.take(loops.plant_of), loops.inputs, loops.laws.states
    plant, law, delays, n = task.matrix, loops.laws.matrix[loops.law_of], task.delays, task.states
    # Each delay is an input's and a sensor's in turn. Those of the inputs are taken as the first sensor sees them.
    sent, seen = delays[:, :1], (delays - delays[:, :1])[:, :, :1]

    def response(rows: np.ndarray, growth: float) -> np.ndarray:
        """By one system of equations in the state, the inputs and the memory. Near a pole, L itself is too large."""
        log_z, own, of_law = (growth + turns[rows])[:, None, None], plant[rows], law[rows]
        pushes = task.driven(rows, log_z[:, 0, 0]) * np.exp(-sent[rows] * log_z)
        moves = np.concatenate([own[..., :n], pushes], axis=2)
        outputs = moves[:, n:] * np.exp(-seen[rows] * log_z)
        through_law = np.concatenate([of_law[..., memory:] @ outputs[:, :readings], of_law[..., :memory]], axis=2)
        of_plant = np.concatenate([moves[:, :n], np.zeros((len(rows), n, memory))], axis=2)
        matrices = -np.concatenate([of_plant, through_law[:, memory:], through_law[:, :memory]], axis=1)
        is_input = np.repeat([False, True, False], [n, inputs, memory])
        matrices += np.eye(len(is_input)) * np.where(is_input, 1, np.expm1(log_z))
        solved = np.linalg.solve(matrices, np.eye(len(is_input))[None, :, is_input])
        return _beyond_rounding(outputs[:, readings:], solved[:, : n + inputs])

    return _adrift(response, len(loops), loops.steps)
