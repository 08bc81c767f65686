"""Which of a problem's signals to show, and how to thin a long one without hiding its peaks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from evocontrol.errors import unknown_name
from evocontrol.model.traced import TracedProblem

_LARGEST = 1e100  # past this a signal has diverged, and a range around it would overflow


class Channel(NamedTuple):
    """A signal of a trajectory or a stepper. `group` is "true" for a sensor, "x" for a state and "u" for an input."""

    name: str
    group: str
    unit: str
    has_setpoint: bool

    def values(self, signals: Mapping[str, Any]) -> Any:
        return drawable(signals[self.group][self.name])

    def setpoint(self, signals: Mapping[str, Any]) -> Any:
        return drawable(signals["r"][self.name]) if self.has_setpoint else None


def drawable(values: Any) -> np.ndarray:
    """With NaN, which leaves a gap, for what is infinite or nearly so."""
    values = np.asarray(values, dtype=float)
    return np.where(abs(values) < _LARGEST, values, np.nan)


def outputs(problem: TracedProblem) -> list[Channel]:
    """Those with setpoints, the other sensors that depend on the state, then the states that none reads alone."""
    interface = problem.interface
    read = {name: problem.sensing.used(3, [n]) for n, name in enumerate(interface.readings)}
    sensed = {used.index(True) for used in read.values() if sum(used) == 1}
    moving = [name for name, used in read.items() if any(used)]
    unread = [name for n, name in enumerate(problem.states) if n not in sensed]
    return [_output(problem, name) for name in dict.fromkeys((*interface.setpoints, *moving, *unread))]


def _output(problem: TracedProblem, name: str) -> Channel:
    interface = problem.interface
    return Channel(
        name, "true" if name in interface.readings else "x", problem.units.get(name, ""), name in interface.setpoints
    )


def inputs(problem: TracedProblem) -> list[Channel]:
    return [Channel(name, "u", problem.units.get(name, ""), False) for name in problem.interface.input_names]


def channel(problem: TracedProblem, name: str | None) -> Channel:
    """A sensor, a state or an input; by default the first output."""
    if name is None:
        return outputs(problem)[0]
    known = {entry.name: entry for entry in inputs(problem)}
    known |= {other: _output(problem, other) for other in (*problem.interface.readings, *problem.states)}
    if name not in known:
        raise unknown_name("signal", name, known)
    return known[name]


def traced_channels(problem: TracedProblem) -> list[Channel]:
    """The few that run along under a picture, or the several that take its place."""
    most_outputs, most_inputs = (2, 1) if problem.picture else (3, 2)
    return outputs(problem)[:most_outputs] + inputs(problem)[:most_inputs]


def extremes(values: np.ndarray, bins: int) -> np.ndarray:
    """Indices, in order, of both ends and of the least and greatest value in each of so many equal stretches."""
    if len(values) <= 2 * bins:
        return np.arange(len(values))
    length = -(-len(values) // bins)
    rows = np.pad(values, (0, -len(values) % length), mode="edge").reshape(-1, length)
    starts = np.arange(len(rows)) * length
    low, high = (starts + np.where(np.isnan(rows), np.inf, sign * rows).argmin(axis=1) for sign in (1, -1))
    return np.unique(np.concatenate([[0, len(values) - 1], low, high]))


def thinned(t: np.ndarray, values: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
    kept = extremes(values, bins)
    return t[kept], values[kept]


def span(*arrays: Any) -> tuple[float, float]:
    """The range of the finite values, widened if there is only one."""
    values = drawable(np.concatenate([np.ravel(array) for array in arrays if array is not None]))
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    if high - low <= 1e-12 * max(abs(low), abs(high)):
        return low - (abs(low) / 10 or 1.0), high + (abs(high) / 10 or 1.0)
    return low, high
