"""The plant near an equilibrium, and as the controller sees it through its hold, sampler and exact delays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from evocontrol.linear.dead_time import MOST_FILTER_STATES, Channels, Copies, channels, dead_times
from evocontrol.linear.equations import Equations
from evocontrol.linear.reduction import LARGE, reduced
from evocontrol.linear.state_lines import Lines, long_copies, with_lines
from evocontrol.linear.transfer import Transfer, balancing, held_input_response, stepped_input_response
from evocontrol.model.traced import input_delay, sensor_delay

_WHOLE = 1e-6  # a delay this near to a whole number of steps is one


@dataclass(frozen=True, eq=False)
class LinearPlant:
    """x' = a x + b u and y = c x + d u, in departures from the equilibrium. Arrays have the scenarios first.

    For a `discrete` plant x' is the next state. Delays are in seconds. Where no equilibrium was `found`, the rest
    means nothing. The matrices take each delayed copy as its source, and `channels` has the plant with their dead time.
    """

    found: np.ndarray
    state: np.ndarray
    inputs: np.ndarray
    readings: np.ndarray
    setpoints: np.ndarray
    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: np.ndarray
    input_delays: np.ndarray
    sensor_delays: np.ndarray
    dt: float
    discrete: bool
    every: int = 1  # steps of `dt` from one command to the next
    copies: Copies | None = None

    @classmethod
    def at(cls, plant: Equations, points: np.ndarray, quantities: np.ndarray, found: np.ndarray) -> LinearPlant:
        problem, n = plant.problem, plant.states
        interface, jacobians = problem.interface, plant.jacobians(points, quantities)
        delays = (
            quantities[:, [problem.quantities.index(name) for name in names]]
            for names in (map(input_delay, interface.input_names), map(sensor_delay, interface.readings))
        )
        a = jacobians[:, :n, :n] + np.eye(n) if problem.discrete else jacobians[:, :n, :n]
        return cls(
            found, points[:, :n], points[:, n:], plant.outputs(points, quantities)[:, n:], plant.setpoints(quantities),
            a, jacobians[:, :n, n:], jacobians[:, n:, :n], jacobians[:, n:, n:],
            next(delays), next(delays), problem.dt, problem.discrete, copies=Copies.at(plant, points, quantities),
        )  # fmt: skip

    @property
    def _arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def take(self, scenarios: np.ndarray) -> LinearPlant:
        if np.array_equal(scenarios, np.arange(len(self.found))):
            return self
        arrays = {name: array[scenarios] for name, array in self._arrays.items()}
        taken = replace(self, **arrays, copies=self.copies and self.copies.take(scenarios))
        for name in ("sampled", "lined"):
            if known := vars(self).get(name):
                vars(taken)[name] = known.take(scenarios)
        return taken

    def slower(self, every: int, sensors: np.ndarray, lags: np.ndarray) -> LinearPlant:
        """For a law that holds its commands for so many steps, and takes each of these readings `lags` steps early."""
        delays = self.sensor_delays[:, sensors] + lags * self.dt
        copies = self.copies and self.copies.with_rows(np.r_[: self.a.shape[1], self.a.shape[1] + sensors])
        return replace(
            self, c=self.c[:, sensors], d=self.d[:, sensors], sensor_delays=delays, every=every, copies=copies
        )

    def with_mean_holds(self, slow_sensors: Sequence[tuple[int, int]]) -> LinearPlant:
        """For a design at one rate: each slow sensor is later by the mean age of its reading."""
        delays = self.sensor_delays.copy()
        for place, every in slow_sensors:
            delays[:, place] += (every - 1) / 2 * self.dt
        return replace(self, sensor_delays=delays)

    @property
    def sample_time(self) -> float:
        return self.every * self.dt

    def with_signals(self, rows: np.ndarray) -> LinearPlant:
        """With further sensors, which have no delay. Each is a row of weights on the state and the inputs."""
        c, d = np.split(rows, [self.a.shape[1]], axis=2)
        delays = np.hstack([self.sensor_delays, np.zeros(rows.shape[:2])])
        copies = self.copies and self.copies.with_rows(np.r_[: self.copies.jacobians.shape[1], [-1] * rows.shape[1]])
        return replace(self, c=np.hstack([self.c, c]), d=np.hstack([self.d, d]), sensor_delays=delays, copies=copies)

    @property
    def _matrix(self) -> np.ndarray:
        return np.block([[self.a, self.b], [self.c, self.d]])

    def dead_times(self, frequency: float) -> np.ndarray:
        """Of the first scenario, as readings × inputs. Those within the plant are as a slow sine finds them."""
        point = np.exp(1j * frequency * self.dt) if self.discrete else 1j * frequency
        within = dead_times(self._matrix[0], self.a.shape[1], self.copies, point) if self.copies else 0.0
        return np.asarray(self.sensor_delays[0][:, None] + self.input_delays[0] + within)

    def channels(self, most_filter_states: int = MOST_FILTER_STATES) -> Channels:
        if self.copies is None:
            inputs = self.b.shape[2]
            return Channels(self.a, self.b, self.c, self.d, np.arange(inputs), self.input_delays, ("",) * inputs)
        return self._channels(self._matrix, self.copies, most_filter_states)

    def _channels(self, matrix: np.ndarray, copies: Copies, most_filter_states: int = MOST_FILTER_STATES) -> Channels:
        states = matrix.shape[1] - self.c.shape[1]
        found = channels(matrix, states, copies, self.dt, self.discrete, most_filter_states)
        return found._replace(delays=found.delays + self.input_delays[:, found.inputs])

    def transfer(self, readings: np.ndarray, steps: int) -> Transfer:
        """As `sampled`, to some readings. A large plant keeps only the states that it needs for `steps` of `dt`."""
        if self.a.shape[1] < LARGE:
            return self.sampled.with_outputs(readings)
        if (key := readings.tobytes()) not in self._transfers:
            some, unit = self.slower(self.every, readings, 0 * readings), 1.0 if self.discrete else self.dt
            plant = some.channels()
            rates = plant.a - np.eye(plant.a.shape[1]) if self.discrete else plant.a * unit
            if small := reduced(rates, plant.b, plant.c, steps, self.discrete):
                a = small.rates / unit + np.eye(small.rates.shape[1]) * self.discrete
                plant = plant._replace(a=a, b=small.b, c=small.c)
            self._transfers[key] = some._sampled(plant)
        return self._transfers[key]

    @cached_property
    def _transfers(self) -> dict[bytes, Transfer]:
        return {}

    @cached_property
    def sampled(self) -> Transfer:
        """From commands to readings."""
        return self._sampled(self.channels())

    @cached_property
    def lined(self) -> Transfer | None:
        """As `sampled`, with a last input and output for each line, if the plant delays a state for long."""
        given = self.a.shape[1], self.sample_time, self.discrete
        if self.copies is None or (self.discrete and self.every > 1) or not long_copies(self.copies, *given):
            return None
        matrix, copies, lines = with_lines(self._matrix, self.copies, *given)
        return self._sampled(self._channels(matrix, copies), lines)

    @np.errstate(over="ignore", invalid="ignore")  # a plant that overflows within a step is then found unstable
    def _sampled(self, plant: Channels, lines: Lines | None = None) -> Transfer:
        sent, seen = (_in_steps(delays / self.dt) for delays in (plant.delays, self.sensor_delays))
        sent, seen = (np.floor(sent), np.ceil(seen)) if self.discrete else (sent, seen)
        sent, seen = _in_steps(sent / self.every), _in_steps(seen / self.every)
        # Within a step, an input switches at one moment and a sensor is read at another.
        switch, tap = sent % 1, -seen % 1
        unit = self.every if self.discrete else self.sample_time  # makes the sample time 1
        rates = (plant.a - np.eye(plant.a.shape[1]) * self.discrete) * unit
        sizes = balancing(rates)
        a = rates * sizes[:, None, :] / sizes[:, :, None]
        b, c = plant.b * unit / sizes[:, :, None], plant.c * sizes[:, None, :]
        held = partial(stepped_input_response, steps=self.every) if self.discrete else held_input_response
        whole = held(a, np.ones(len(a)))
        push = whole @ b
        late_push = push.copy()  # what the newer command gives, from its switch to the step's end
        if switch.any():
            rows, inputs = np.nonzero(switch)
            since = held(a[rows], 1 - switch[rows, inputs])
            late_push[rows, :, inputs] = np.einsum("sxy,sy->sx", since, b[rows, :, inputs])
        pushes, has_switched = [late_push, push - late_push], tap[:, :, None] > switch[:, None, :] + _WHOLE / 2
        direct = [plant.d * has_switched, plant.d * ~has_switched]
        if tap.any():
            until_tap, (rows, sensors) = np.zeros(c.shape), np.nonzero(tap)
            until = held(a[rows], tap[rows, sensors])
            until_tap[rows, sensors] = np.einsum("sx,sxy->sy", c[rows, sensors], until)
            late = until_tap @ b * has_switched
            rows, sensors, inputs = np.nonzero(has_switched & (switch[:, None, :] > 0))
            between = held(a[rows], tap[rows, sensors] - switch[rows, inputs])
            late[rows, sensors, inputs] = np.einsum("sx,sxy,sy->s", c[rows, sensors], between, b[rows, :, inputs])
            direct, c = [direct[0] + late, direct[1] + until_tap @ b - late], c + until_tap @ a
        terms = np.stack([np.hstack(term) for term in zip(pushes, direct, strict=True)], axis=2)
        own, taken, sent, seen = np.hstack([a @ whole, c]), plant.inputs, np.floor(sent), np.ceil(seen)
        if lines:
            own, terms = lines.as_signals(own, terms, sizes)
            taken = np.r_[taken, self.b.shape[2] + np.arange(lines.delays.shape[1])]
            sent, seen = np.hstack([sent, 0 * lines.delays]), np.hstack([seen, lines.delays])
        return _transfer(own, terms, taken, sent, seen)


def _transfer(own: np.ndarray, terms: np.ndarray, inputs: np.ndarray, sent: np.ndarray, seen: np.ndarray) -> Transfer:
    """`terms` has a pair of columns for each channel. Those of an input with fewer channels than another are 0."""
    if len(inputs) == inputs.max() + 1:
        order = np.argsort(inputs)
        matrix = np.dstack([own, terms[..., order].reshape(*own.shape[:2], -1)])
        return Transfer.of(matrix, sent[:, None, order] + seen[:, :, None])
    of_input = [np.flatnonzero(inputs == number) for number in range(inputs.max() + 1)]
    pairs = max(map(len, of_input))
    places = np.transpose([np.resize(each, pairs) for each in of_input])
    is_real = np.arange(pairs)[:, None] < np.bincount(inputs)
    columns, earliest = (terms[..., places] * is_real).swapaxes(2, 3), sent[:, places].min(axis=1, keepdims=True)
    matrix = np.dstack([own, columns.reshape(*own.shape[:2], -1)])
    return Transfer.of(matrix, earliest + seen[:, :, None], sent[:, places] - earliest)


def _in_steps(delays: np.ndarray) -> np.ndarray:
    return np.where(np.abs(delays - delays.round()) < _WHOLE, delays.round(), delays)
