"""The readings that are angles: a whole turn changes nothing in the plant, and nothing in what is asked of it."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from evocontrol.linear.equations import on_arrays
from evocontrol.linear.target import target
from evocontrol.model.traced import TracedProblem
from evocontrol.reading.probe import alike, outputs, probe_points

_TURNS = (2 * math.pi, 360.0, 1.0)  # in radians, degrees and revolutions
_PART = 0.3  # of a turn, which must change something; otherwise the state is only unused
_FAR = 1 / 6  # of a turn: from so far away, the sine of an angle is no longer much like the angle


class Angles(NamedTuple):
    states: dict[str, float]  # each with its period
    readings: dict[str, float]


@lru_cache(maxsize=16)
def angles(problem: TracedProblem) -> Angles:
    points, count = probe_points(problem), len(problem.states)
    usual, found = outputs(problem, points), Angles({}, {})
    for turn in _TURNS:
        shifts = np.eye(count)[:, None] * turn
        whole, part = (outputs(problem, points._replace(state=points.state + shifts * k)) for k in (1, _PART))
        is_same, is_idle = (
            alike(each.rates, usual.rates).all(axis=-1) & alike(each.scores, usual.scores).all(axis=-1)
            for each in (whole, part)
        )
        for place in np.flatnonzero(is_same & ~is_idle):
            with np.errstate(all="ignore"):
                moves = whole.readings[place] - usual.readings
                # A sensor may give the angle in its own unit, or wrap it by itself.
                is_shifted = alike(moves, moves[:1]) & (np.abs(moves[0]) > 1e-6 * turn)
                slip = (part.readings[place] - usual.readings) / turn
                is_wrapped = alike(np.abs(slip - slip.round()), np.full((1, 1), _PART)) & ~is_shifted
            if (
                problem.states[place] not in found.states
                and (is_shifted | alike(whole.readings[place], usual.readings)).all()
            ):
                found.states[problem.states[place]] = turn
                for number in np.flatnonzero(is_shifted | is_wrapped):
                    period = abs(float(moves[0, number])) if is_shifted[number] else turn
                    found.readings[problem.interface.readings[number]] = (
                        min(_TURNS, key=lambda t: abs(t - period))
                        if any(math.isclose(t, period) for t in _TURNS)
                        else period
                    )
    return found


@lru_cache(maxsize=16)
def turning(problem: TracedProblem) -> dict[str, float]:
    """The readings that are angles, if any of them has far to go. Otherwise they are like any other readings."""
    periods, aim = angles(problem).readings, target(problem)
    if not periods or aim is None or not aim.is_wanted:
        return periods
    points = probe_points(problem)
    held, first = np.array([entry.start for entry in problem.interface.inputs]), np.zeros(2)
    draws, start = np.full(problem.situation[2], 0.5), points.quantities[:, : len(problem.states)]
    distances = on_arrays(problem.sensing, first, points.quantities, draws, start, held)
    distances -= aim.plant.outputs(aim.point, aim.quantities)[aim.plant.states :]
    turns = [distances[:, problem.interface.readings.index(name)] / period for name, period in periods.items()]
    return periods if (np.abs(turns - np.round(turns)) > _FAR).any() else {}
