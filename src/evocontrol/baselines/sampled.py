"""The nominal plant at its target, as the model that LQR and LQG are designed on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import msgspec
import numpy as np

from evocontrol.errors import InputError
from evocontrol.linear.margins import linearised
from evocontrol.linear.plant import LinearPlant
from evocontrol.linear.transfer import balancing, held_input_response
from evocontrol.model import scenarios as sets
from evocontrol.model.interface import Interface
from evocontrol.model.traced import TracedProblem
from evocontrol.model.tracing import default_features
from evocontrol.trace.tracer import trace

MAX_STATES = 40
MOST_SECTIONS = 8  # states for one delay; a delay of more steps is spread over as many all-pass sections
_PACE = 20  # a response is expected to take about this part of the duration


@lru_cache(maxsize=16)
def nominal_plant(problem: TracedProblem) -> LinearPlant:
    """For one scenario: the middle of each distribution and of the cases, before any step in a param."""
    values = sets.nominal(problem)
    for name in {name for case in problem.cases for name in case}:
        values[name] = float(np.quantile([case.get(name, values[name]) for case in problem.cases], 0.5, method="lower"))
    # A design that knew of a load to come would not be rejecting it.
    values |= {name: 0.0 for name in problem.params if f"{name}.at" in values}
    plant = linearised(problem, sets.listed(problem, [values], np.random.default_rng(0)))
    if not plant.found[0]:
        raise InputError("the plant has no equilibrium to design for")
    return plant


@lru_cache(maxsize=16)
def plain_interface(interface: Interface) -> Interface:
    """With the default features, which a classical design reads whatever the problem's own are."""
    names: list[str] = []

    def featurize(readings: list[Any], setpoints: list[Any]) -> list[Any]:
        features = default_features(interface.readings, readings, interface.setpoints, setpoints)
        names[:] = features
        return list(features.values())

    graph = trace(featurize, *interface.featurize.arguments)
    return msgspec.structs.replace(interface, features=tuple(names), featurize=graph)


@dataclass(frozen=True, eq=False)
class Sampled:
    """In deviations, x[k+1] = a x[k] + b u[k], readings = c x[k], and the signals with setpoints = held x[k]."""

    problem: TracedProblem
    states: tuple[str, ...]
    own: int  # how many of the states are the plant's; those of delays follow
    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    held: np.ndarray

    @cached_property
    def input_sizes(self) -> np.ndarray:
        rest = nominal_plant(self.problem).inputs[0]
        entries = zip(self.problem.interface.inputs, rest, strict=True)
        return np.array(
            [np.ptp(e.bounds) / 2 if e.is_bounded else max(abs(u), abs(e.start)) or 1.0 for e, u in entries]
        )

    @cached_property
    def sizes(self) -> np.ndarray:
        """How far full inputs move each state within the time of a response. They make the units comparable."""
        pace = max(self.problem.steps / _PACE, 2)
        shrunk = self.a / (max(np.abs(np.linalg.eigvals(self.a)).max(), 1) ** 2 * math.exp(1 / pace))
        pushes = self.b * self.input_sizes
        spread = pushes @ pushes.T
        for _ in range(math.ceil(math.log2(10 * pace))):  # the Gramian, by doubling its horizon
            spread, shrunk = spread + shrunk @ spread @ shrunk.T, shrunk @ shrunk
        sizes = np.sqrt(np.diag(spread) * pace)
        return np.where(sizes > 0, sizes, 1.0)

    def size_of(self, rows: np.ndarray) -> np.ndarray:
        """Of signals that are sums of states."""
        sizes = np.linalg.norm(rows * self.sizes, axis=1)
        return np.where(sizes > 0, sizes, 1.0)

    @cached_property
    def scaled(self) -> tuple[np.ndarray, np.ndarray]:
        """a and b, with states and inputs in their sizes."""
        return self.a * self.sizes / self.sizes[:, None], self.b * self.input_sizes / self.sizes[:, None]

    @cached_property
    def steady(self) -> tuple[np.ndarray, np.ndarray]:
        """The states and inputs that hold a unit of each setpoint."""
        (a, b), n, reach = self.scaled, len(self.a), self.size_of(self.held)
        rest = np.hstack([a - np.eye(n), b])
        rest /= np.maximum(np.abs(rest).max(axis=1, keepdims=True), 1e-300)
        held = np.hstack([self.held * self.sizes / reach[:, None], np.zeros((len(reach), b.shape[1]))])
        found = np.linalg.pinv(np.vstack([rest, held]), 1e-12)[:, n:] / reach
        return found[:n] * self.sizes[:, None], found[n:] * self.input_sizes[:, None]


def _hold(plant: LinearPlant, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The state's move, and a held input's push, over a share of the control step."""
    a, b = plant.a[0], plant.b[0]
    if plant.discrete:
        return a, b
    sizes = balancing(a * plant.dt)
    held = sizes[:, None] * held_input_response(a * sizes / sizes[:, None], np.array(plant.dt * share)) / sizes
    return np.eye(len(a)) + a @ held, held @ b


def _held_rows(problem: TracedProblem, states: Sequence[str], c: np.ndarray) -> np.ndarray:
    interface = problem.interface
    places = [(*interface.readings, *states).index(name) for name in interface.setpoints]
    return np.vstack([c, np.eye(c.shape[1])])[places]


def _essential(problem: TracedProblem) -> tuple[tuple[str, ...], LinearPlant]:
    """The plant without its constants, and without states that only add something up unseen, as an odometer does.

    No controller could steady those, and none needs to.
    """
    plant = nominal_plant(problem)
    links = (plant.a[0] - np.eye(len(problem.states)) * plant.discrete) != 0
    with_setpoint = np.isin(problem.states, problem.interface.setpoints)
    matters = plant.c[0].any(axis=0) | with_setpoint
    for _ in problem.states:
        matters |= links[matters].any(axis=0)
    kept = np.flatnonzero(matters & (links.any(axis=1) | plant.b[0].any(axis=1)) | with_setpoint)
    if not 0 < len(kept) <= MAX_STATES:
        raise InputError(
            f"it takes from 1 to {MAX_STATES} states that the sensors depend on, and there are {len(kept)}"
        )
    a, b, c = plant.a[:, kept][:, :, kept], plant.b[:, kept], plant.c[:, :, kept]
    return tuple(problem.states[n] for n in kept), replace(plant, a=a, b=b, c=c)


def without_delays(problem: TracedProblem) -> Sampled:
    states, plant = _essential(problem)
    return Sampled(
        problem, states, len(states), *_hold(plant, 1.0), plant.c[0], _held_rows(problem, states, plant.c[0])
    )


def with_delays(problem: TracedProblem) -> Sampled:
    """With states for the delays. What all sensors are late by is counted at the inputs, which is the same loop."""
    plant, interface, base = _essential(problem)[1], problem.interface, without_delays(problem)
    common = plant.sensor_delays[0].min()
    width = len(base.a) + (MOST_SECTIONS + 1) * (len(interface.inputs) + len(interface.readings))
    units = np.eye(width + len(interface.inputs))  # a signal is a row of weights on the states and then the inputs
    names, rows = list(base.states), list(base.a @ units[: len(base.a)])

    def delayed(signal: np.ndarray, steps: float, name: str, first: int = 1) -> np.ndarray:
        count = min(round(steps), MOST_SECTIONS)
        for section in range(count):
            # An all-pass section with this pole delays by steps / count; with a pole of 0 it is an exact step.
            pole, state = (steps - count) / (steps + count), units[len(rows)]
            names.append(f"{name}[-{(first + section) * steps / count:.4g}]")
            rows.append(pole * state + (1 - pole) * signal)
            signal = (1 + pole) * state - pole * signal
        return signal

    readings = base.c @ units[: len(base.a)]
    for number, name in enumerate(interface.input_names):
        steps = round((plant.input_delays[0, number] + common) / plant.dt, 6)
        fraction = steps % 1 if steps < MOST_SECTIONS else 0.0
        arriving = delayed(units[width + number], steps - fraction, name)
        late = _hold(plant, 1 - fraction)[1][:, number]
        pushes = np.outer(late, arriving)
        if fraction or plant.d[0][:, number].any():
            before = delayed(arriving, 1, name, math.floor(steps) + 1)
            pushes += np.outer(base.b[:, number] - late, before)
            readings = readings + np.outer(plant.d[0][:, number], before)
        rows[: len(pushes)] = list(rows[: len(pushes)] + pushes)
    held = _held_rows(problem, base.states, readings)
    lateness = np.round((plant.sensor_delays[0] - common) / plant.dt)
    readings = np.array([delayed(*each) for each in zip(readings, lateness, interface.readings, strict=True)])
    if len(rows) > MAX_STATES:
        raise InputError(f"with its delays the plant has more than {MAX_STATES} states")
    table, n = np.array(rows), len(rows)
    return replace(base, states=tuple(names), a=table[:, :n], b=table[:, width:], c=readings[:, :n], held=held[:, :n])


def noise_sizes(problem: TracedProblem) -> list[float]:
    """The standard deviation of each sensor's reading of zero."""
    count, shares = len(problem.interface.readings), (np.arange(200) + 0.5) / 200
    return [float(np.std(values)) for values in problem.reading([0.0] * count, [shares] * count)]
