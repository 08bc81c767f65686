"""Gain, phase and delay margins: where the Nyquist curve crosses the unit circle and the negative real axis.

With several inputs, each is broken in turn while the others stay closed, and the least margin counts.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from evocontrol.analysis.loop.nyquist import MOST_SWEEP, Loops, Piece, depths, either_end, split

_FAINT = 1e-4  # a crossing at a gain below this, or above its inverse, is none
_SECANTS = 4

Evaluate = Callable[..., np.ndarray]


class Crossings(NamedTuple):
    """For each loop; inf where nothing crosses."""

    gain: np.ndarray
    phase: np.ndarray  # radians
    delay: np.ndarray  # steps


def one_input(gain: np.ndarray, index: int) -> np.ndarray:
    """The loop gain that one input sees, with the others closed."""
    if len(gain) == 1:
        return gain[0, 0]
    matrix, others = np.nan_to_num(np.moveaxis(gain, (0, 1), (2, 3))), np.delete(np.arange(len(gain)), index)
    closed = matrix[..., others[:, None], others] + np.eye(len(others))
    through = matrix[..., [index], :][..., others] @ np.linalg.pinv(closed, 0) @ matrix[..., others, :][..., [index]]
    return matrix[..., index, index] - through[..., 0, 0]


def crossings(loops: Loops, stable: np.ndarray) -> Crossings:
    def evaluate(index: int, which: np.ndarray, frequencies: np.ndarray, growth: float | None = None) -> np.ndarray:
        return one_input(loops.gain(which, frequencies, growth), index)

    coarse = Piece(*(part[..., stable, :] if part.ndim > 1 else part[stable] for part in loops.coarse))
    each = [
        _of_curve(loops, coarse._replace(values=one_input(coarse.values, index)), partial(evaluate, index))
        for index in range(len(coarse.values))
    ]
    return Crossings(*np.min(each, axis=0))


def _of_curve(loops: Loops, piece: Piece, evaluate: Evaluate) -> Crossings:
    gain, phase, delay = np.full((3, len(loops)), np.inf)
    for end in (0, -1):  # at 0 and π the curve is on the real axis
        value = piece.values[:, end].real
        np.minimum.at(gain, piece.loops, np.where(value < 0, np.abs(np.log(-value)), np.inf))
    # No crossing further from |L| = 1 than this can be the one that counts.
    reach = np.minimum(gain, -np.log(_FAINT))
    on_circle: list[tuple[np.ndarray, ...]] = []
    on_axis: list[tuple[np.ndarray, ...]] = []
    for may_split in depths():
        logs, angles = np.log(np.abs(piece.values) + 1e-300), np.angle(-piece.values)
        sweep = np.diff(piece.frequencies) * loops.longest_delay[piece.loops, None]
        turns = np.abs((np.diff(angles) + np.pi) % (2 * np.pi) - np.pi)
        circle = either_end(np.not_equal, logs > 0)
        axis = either_end(np.not_equal, angles > 0) & (np.abs(np.diff(angles)) < np.pi)
        # A curve that runs close beside the axis or the circle may cross it and come back.
        stride, clearance = np.hypot(np.diff(logs), turns), np.abs([angles, logs])
        grazes = [
            (either_end(np.minimum, off) < stride / 4) & ~met
            for off, met in zip(clearance, (axis, circle), strict=True)
        ]
        unresolved = (sweep > MOST_SWEEP) | (stride > np.where(grazes[0] | grazes[1], 0.15, 0.8))
        shortest = loops.plants.delays.min(axis=(0, 1))[loops.plant_of[piece.loops], None]
        certain = (axis & ~unresolved) | (np.diff(piece.frequencies) * shortest > 4 * np.pi)
        furthest = np.where(certain, either_end(np.maximum, np.abs(logs)), np.inf)
        np.minimum.at(reach, piece.loops, furthest.min(axis=1, initial=np.inf))
        matters = circle | (either_end(np.minimum, np.abs(logs)) <= reach[piece.loops, None])
        chosen = matters & unresolved & may_split
        for found, where in ((on_circle, circle & ~chosen), (on_axis, axis & matters & ~chosen)):
            rows, left = np.nonzero(where)
            ends = rows[:, None], left[:, None] + np.arange(2)
            found.append((piece.loops[rows], piece.frequencies[ends], piece.values[ends]))
        if not chosen.any():
            break
        piece = split(piece, chosen, evaluate)

    which, _, values = _roots(on_axis, np.imag, evaluate)
    np.fmin.at(gain, which, np.abs(values.real))
    which, frequencies, values = _roots(on_circle, np.real, evaluate)
    np.fmin.at(phase, which, np.abs(values.imag))
    np.fmin.at(delay, which, values.imag % (2 * np.pi) / frequencies)
    return Crossings(np.where(gain < -np.log(_FAINT), np.exp(gain), np.inf), phase, delay)


def _roots(
    brackets: list[tuple[np.ndarray, ...]], part: Callable[[np.ndarray], np.ndarray], evaluate: Evaluate
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The loops, frequencies and values of log(-L) where one part of it is zero, by the secant method."""
    loops, ends, values = map(np.concatenate, zip(*brackets, strict=True))
    (before, latest), (old, new) = ends.T, np.log(-values).T
    for _ in range(_SECANTS if len(loops) else 0):
        step = np.nan_to_num(part(new) * (latest - before) / part(new - old), posinf=0, neginf=0)
        slack = np.diff(ends)[:, 0] / 10
        before, latest = (
            latest,
            (latest - step).clip(np.maximum(ends[:, 0] - slack, ends[:, 1] / 2), ends[:, 1] + slack),
        )
        old, new = new, np.log(-evaluate(loops, latest[:, None], growth=0.0)[:, 0])
    return loops, latest, new
