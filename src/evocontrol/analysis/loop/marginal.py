"""Poles of the closed loop on the unit circle, and whether they move a signal of the task.

Such a pole neither grows nor decays, so a count of unstable poles passes it. That is right for a conserved quantity,
or for the angle of a motor whose speed is held. It is wrong for a position that has a setpoint and no feedback.

A push at the plant's input shows the difference. As z nears such a pole from outside, the response of each signal
that the pole moves grows without bound. A pole that no input drives does not show, and no controller could move it.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from evocontrol.analysis.loop.assembly import Assembled
from evocontrol.analysis.loop.transfer import Loops, Transfer, tolerance

_FURTHER = 16  # the second point's distance from the circle, in tolerances
_UNBOUNDED = 8  # the growth from there to the first point that a pole within one tolerance of the circle gives
_NEGLIGIBLE = 1e-6  # of a signal's response within an episode: a lasting part below this may be rounding
_UNDAMPED = 100  # tolerances from the circle, within which a pole of the plant is looked at
_AT_ONE = 1e-5  # rounding scatters a repeated pole at z = 1 by up to this much
_SHARP = 100  # a peak of sensitivity that may come of a pole on the circle

Response = Callable[[np.ndarray, float], np.ndarray]  # of some rows, at this log |z|: rows × signals


def adrift(response: Response, count: int, steps: int) -> np.ndarray:
    """Rows × signals: whether a pole on the circle moves the signal. `response` gives the size of its response."""
    rows, near = np.arange(count), tolerance(steps)
    nearest = response(rows, near)
    found = nearest > _UNBOUNDED * response(rows, _FURTHER * near)
    if len(rows := np.flatnonzero(found.any(axis=1))):
        found[rows] &= near * nearest[rows] > _NEGLIGIBLE * response(rows, 1 / steps) / steps
    return found


def signals_adrift(
    part: Assembled, stable: np.ndarray, peaks: np.ndarray, at: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Loops × the task's signals, for the loops that are otherwise `stable`; and each plant's signals as rows."""
    plant, loops = part.plant, part.loops
    numbers, frequencies = _suspects(loops, plant.sampled.poles, peaks, at) if stable.any() else np.zeros((2, 0), int)
    numbers, frequencies = numbers[stable[numbers]], frequencies[stable[numbers]]
    if not len(numbers):
        return np.zeros((len(loops), 0), bool), np.zeros((len(plant.found), 0, 0))
    signals, task = part.task()
    found = np.zeros((len(loops), signals.shape[1]), bool)
    np.logical_or.at(found, numbers, _adrift_at(loops.take(numbers), task, frequencies))
    return found, signals


def _suspects(loops: Loops, poles: np.ndarray, peaks: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where closed loops may have a pole on the circle, as a loop's number and a frequency for each such place.

    That is at those of the plants' `poles` that lie on it, and at the frequency of a very high peak of sensitivity.
    """
    at_one = np.abs(poles - 1) < _AT_ONE
    swings = (np.abs(np.abs(poles) - 1) < _UNDAMPED * tolerance(loops.steps)) & (poles.imag >= 0) & ~at_one
    frequencies = np.column_stack([np.zeros(len(poles)), np.abs(np.angle(poles))])
    numbers, which = np.nonzero(np.column_stack([at_one.any(axis=1), swings])[loops.plant_of])
    sharp = np.flatnonzero(peaks > _SHARP)
    return np.concatenate([numbers, sharp]), np.concatenate([frequencies[loops.plant_of[numbers], which], at[sharp]])


def _adrift_at(loops: Loops, task: Transfer, frequencies: np.ndarray) -> np.ndarray:
    """Loops × the task's signals, at one frequency for each loop.

    `task` is the loops' plants with the task's signals as further outputs.
    """
    readings, inputs, n, memory = loops.plants.outputs, loops.laws.outputs, task.states, loops.laws.states
    plant, law, delays = task.matrix[loops.plant_of], loops.laws.matrix[loops.law_of], task.delays[loops.plant_of]
    # Each delay is an input's and a sensor's in turn. Those of the inputs are taken as the first sensor sees them.
    sent, seen = delays[:, :1], (delays - delays[:, :1])[:, :, :1]
    turn = 1j * frequencies if frequencies.any() else frequencies

    def response(rows: np.ndarray, growth: float) -> np.ndarray:
        """By one system of equations in the state, the inputs and the memory. Near a pole, L itself is too large."""
        log_z, own, of_law = (growth + turn[rows])[:, None, None], plant[rows], law[rows]
        pushes = (own[..., n : n + inputs] + own[..., n + inputs :] * np.exp(-log_z)) * np.exp(-sent[rows] * log_z)
        moves = np.concatenate([own[..., :n], pushes], axis=2)
        outputs = moves[:, n:] * np.exp(-seen[rows] * log_z)
        through_law = np.concatenate([of_law[..., memory:] @ outputs[:, :readings], of_law[..., :memory]], axis=2)
        of_plant = np.concatenate([moves[:, :n], np.zeros((len(rows), n, memory))], axis=2)
        matrices = -np.concatenate([of_plant, through_law[:, memory:], through_law[:, :memory]], axis=1)
        is_input = np.repeat([False, True, False], [n, inputs, memory])
        matrices += np.eye(len(is_input)) * np.where(is_input, 1, np.expm1(log_z))
        solved = np.linalg.solve(matrices, np.eye(len(is_input))[None, :, is_input])
        return np.asarray(np.abs(outputs[:, readings:] @ solved[:, : n + inputs]).max(axis=2))

    return adrift(response, len(loops), loops.steps)
