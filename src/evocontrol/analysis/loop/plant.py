"""The plant near an equilibrium, and as the controller sees it through its hold, sampler and exact delays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from evocontrol.analysis.loop.equations import Equations
from evocontrol.analysis.loop.transfer import Transfer, balancing, held_input_response
from evocontrol.model.traced import input_delay, sensor_delay

_WHOLE = 1e-6  # a delay this near to a whole number of steps is one


@dataclass(frozen=True, eq=False)
class LinearPlant:
    """x' = a x + b u and y = c x + d u, in departures from the equilibrium. Arrays have the scenarios first.

    For a `discrete` plant x' is the next state. Delays are in seconds. Where no equilibrium was `found`, the rest
    means nothing.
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

    @classmethod
    def at(cls, plant: Equations, points: np.ndarray, quantities: np.ndarray, found: np.ndarray) -> LinearPlant:
        problem, n = plant.problem, plant.states
        faces, slopes = problem.interface, plant.slopes(points, quantities)
        delays = (
            quantities[:, [problem.quantities.index(name) for name in names]]
            for names in (map(input_delay, faces.input_names), map(sensor_delay, faces.readings))
        )
        return cls(
            found, points[:, :n], points[:, n:], plant.outputs(points, quantities)[:, n:], plant.setpoints(quantities),
            slopes[:, :n, :n] + np.eye(n) * problem.discrete, slopes[:, :n, n:], slopes[:, n:, :n], slopes[:, n:, n:],
            next(delays), next(delays), problem.dt, problem.discrete,
        )  # fmt: skip

    @property
    def _arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def take(self, scenarios: np.ndarray) -> LinearPlant:
        taken = replace(self, **{name: array[scenarios] for name, array in self._arrays.items()})
        if "sampled" in vars(self):
            vars(taken)["sampled"] = Transfer(self.sampled.matrix[scenarios], self.sampled.delays[scenarios])
        return taken

    def joined(self, other: LinearPlant) -> LinearPlant:
        both: dict[str, Any] = {name: np.concatenate([own, other._arrays[name]]) for name, own in self._arrays.items()}
        return replace(self, **both)

    def with_signals(self, rows: np.ndarray) -> LinearPlant:
        """With further sensors, which have no delay. Each is a row of weights on the state and the inputs."""
        c, d = np.split(rows, [self.a.shape[1]], axis=2)
        delays = np.hstack([self.sensor_delays, np.zeros(rows.shape[:2])])
        return replace(self, c=np.hstack([self.c, c]), d=np.hstack([self.d, d]), sensor_delays=delays)

    @cached_property
    def sampled(self) -> Transfer:
        """From commands to readings."""
        sent, seen = (_in_steps(delays / self.dt) for delays in (self.input_delays, self.sensor_delays))
        delays = np.floor(sent)[:, None, :] + np.ceil(seen)[:, :, None]
        # Within a step, an input switches at one moment and a sensor is read at another.
        switch, tap = sent % 1, -seen % 1
        if self.discrete:
            change = self.a - np.eye(self.a.shape[1])
            return _transfer([change, self.b, 0 * self.b], [self.c, 0 * self.d, self.d], delays)
        sizes = balancing(self.a * self.dt)
        a = self.a * self.dt * sizes[:, None, :] / sizes[:, :, None]
        b, c = self.b * self.dt / sizes[:, :, None], self.c * sizes[:, None, :]
        whole = held_input_response(a, np.ones(len(a)))
        push = whole @ b
        late_push = push.copy()  # what the newer command gives, from its switch to the step's end
        if switch.any():
            rows, inputs = np.nonzero(switch)
            since = held_input_response(a[rows], 1 - switch[rows, inputs])
            late_push[rows, :, inputs] = np.einsum("sxy,sy->sx", since, b[rows, :, inputs])
        pushes, has_switched = [late_push, push - late_push], tap[:, :, None] > switch[:, None, :]
        direct = [self.d * has_switched, self.d * ~has_switched]
        if tap.any():
            until_tap, (rows, sensors) = np.zeros(c.shape), np.nonzero(tap)
            until = held_input_response(a[rows], tap[rows, sensors])
            until_tap[rows, sensors] = np.einsum("sx,sxy->sy", c[rows, sensors], until)
            late = until_tap @ b * has_switched
            rows, sensors, inputs = np.nonzero(has_switched & (switch[:, None, :] > 0))
            between = held_input_response(a[rows], tap[rows, sensors] - switch[rows, inputs])
            late[rows, sensors, inputs] = np.einsum("sx,sxy,sy->s", c[rows, sensors], between, b[rows, :, inputs])
            direct, c = [direct[0] + late, direct[1] + until_tap @ b - late], c + until_tap @ a
        return _transfer([a @ whole, *pushes], [c, *direct], delays)


def _transfer(moves: list[np.ndarray], shows: list[np.ndarray], delays: np.ndarray) -> Transfer:
    return Transfer.of(np.concatenate([np.concatenate(row, axis=2) for row in (moves, shows)], axis=1), delays)


def _in_steps(delays: np.ndarray) -> np.ndarray:
    return np.where(np.abs(delays - delays.round()) < _WHOLE, delays.round(), delays)
