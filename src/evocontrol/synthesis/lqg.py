"""Linear-quadratic-Gaussian design: the regulator on a Kalman filter's estimate of the states and the loads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from evocontrol.controllers.regulators.observer import Observer, ObserverPlan
from evocontrol.linear.riccati import solve_dare, solve_each
from evocontrol.synthesis.model import Sampled
from evocontrol.synthesis.recipe import Choices, Recipe, Scaled, diagonal, group, optimal_gain, rows_of

_TRUSTED = 1e6  # the first readings, against the guess that the plant is at rest


def kalman_gain(a: np.ndarray, c: np.ndarray, disturbance: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The L of: estimate = expected + L (y − c expected), from the two covariances."""
    spread = solve_dare(a.T, c.T, disturbance, noise)
    return solve_each(c @ spread @ c.T + noise, c @ spread).mT


class LQG(Recipe):
    family = Observer

    @property
    def held_rows(self) -> np.ndarray:
        return self.middle.held

    def signal_sizes(self) -> np.ndarray:
        return self.model.sizes

    def state_sums(self) -> tuple[Sequence[str], np.ndarray]:
        return self.own, np.eye(len(self.problem.states))[self.model.kept]

    def own_groups(self) -> dict[str, list[tuple[str, float, float]]]:
        loads = np.array(self.middle.states)[self.is_load].tolist()
        return {
            "noise": [("all", -1.0, 8.0)],
            "pushes": [("all", -5.0, 0.0)],
            "push": group(self.own, -1.5, 1.5, 8) * (1 < len(self.own) <= 8),
            "drift": group(loads, -2.5, 2.5),
            "sensor": group(self.interface.readings, -1.5, 1.5) * (len(self.interface.readings) > 1),
        }

    def _whole_model(self, node: Scaled) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """a, b and c with the loads among the states."""
        loads, size = self.is_load, len(self.is_load)
        a, b, c = np.zeros((size, size)), np.zeros((size, node.b.shape[1])), np.zeros((len(node.c), size))
        a[np.ix_(~loads, ~loads)], a[np.ix_(~loads, loads)], b[~loads] = node.a, node.load_pushes, node.b
        a[np.ix_(loads, loads)] = node.load_turns
        c[:, ~loads], c[:, loads] = node.c, node.load_readings
        return a, b, c

    def node_gains(self, node: Scaled, choices: Choices, tilt: np.ndarray) -> dict[str, np.ndarray]:
        (q, r), tracked, loads = self.weights(node, choices, tilt), len(node.held), self.is_load
        gain = optimal_gain(node.a, node.b, q, r)[0] * ~self.drifts
        states, inputs = self.rests(node, q, r)
        forward, back = inputs + gain @ states, np.zeros((len(gain), gain.shape[1], len(loads)))
        back[..., ~loads], back[..., loads] = gain, -forward[..., tracked:]

        a, b, c = self._whole_model(node)
        spread, own = np.tile(b @ b.T, (len(gain), 1, 1)), np.arange(len(self.own))
        pushed = max(np.linalg.norm(b, axis=0).max(), 1e-300) ** 2
        spread[:, own, own] += pushed * 10 ** (choices["pushes"] + choices["push"])
        if loads.any():
            felt = np.linalg.norm(np.vstack([node.load_pushes / np.sqrt(pushed), node.load_readings]), axis=0)
            spread[:, loads, loads] += 10 ** choices["drift"] / felt**2 / (self.problem.steps / 20) ** 2 * 10
        noise = diagonal(self.noise**2 * 10 ** choices["sensor"])
        correction = kalman_gain(a, c, spread * 10 ** choices["noise"][..., None], noise)
        sizes, input_sizes = self.model.sizes, self.model.input_sizes[:, None]
        response = self.response_steps(node, gain, states)
        ahead, coasting = np.zeros((len(gain), tracked, len(loads))), self.coasting(node, response, states)
        ahead[..., ~loads], ahead[..., loads] = np.split(coasting, [len(node.a)], axis=2)
        return {
            "response": response,
            "V": ahead,
            "K": back * input_sizes / sizes,
            "N": forward[..., :tracked] * input_sizes / self.held_sizes,
            "L": sizes[:, None] * correction / self.reading_sizes,
        }

    def _first(self, node: Scaled) -> np.ndarray:
        """The first estimate fits the readings, and is otherwise as near to rest under the held inputs as it can be."""
        a, b, c = self._whole_model(node)
        fits = np.linalg.pinv(np.vstack([_TRUSTED * c, a - np.eye(len(a))]), 1e-13)
        parts = fits[:, : len(c)] * _TRUSTED / self.reading_sizes, -fits[:, len(c) :] @ b / self.model.input_sizes
        return np.asarray(self.model.sizes[:, None] * np.hstack(parts))

    def _shift(self, node: Sampled, number: int) -> np.ndarray:
        """The state at a node's operating point, less that at the middle one."""
        model, delays = self.model, np.arange(len(node.a)) >= node.own + node.loads
        shift, inputs = np.zeros(len(node.a)), model.plants.inputs[number] - model.plants.inputs[model.middle]
        shift[: node.own] = (model.plants.state[number] - model.plants.state[model.middle])[model.kept]
        still = np.eye(delays.sum()) - node.a[np.ix_(delays, delays)]
        shift[delays] = np.linalg.solve(still, (node.a @ shift + node.b @ inputs)[delays])
        return shift

    def plan(self, shared: dict[str, Any]) -> ObserverPlan:
        nodes, unread = self.model.nodes, self.model.is_schedule[:, None]
        return ObserverPlan(
            signals=self.middle.states,
            a=tuple(rows_of(node.a) for node in nodes),
            b=tuple(rows_of(node.b) for node in nodes),
            c=tuple(rows_of(node.c * ~unread) for node in nodes),
            first=tuple(rows_of(self._first(self.scaled(node))) for node in nodes),
            shifts=rows_of(np.array([self._shift(node, n) for n, node in enumerate(nodes)])) if nodes[1:] else (),
            **shared,
        )
