"""State feedback from the readings alone: LQR with integrals, projected onto what the controller can know.

The projection is the least-squares estimate of the LQR's command from the readings and their filtered rates, under the
covariance that the LQR's own loop has (Kosut 1970).
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from evocontrol.controllers.regulators.state_feedback import FeedbackPlan, StateFeedback
from evocontrol.linear.riccati import solve_each
from evocontrol.reading.rates import hidden_rates
from evocontrol.synthesis.recipe import Choices, Recipe, Scaled, diagonal, group, optimal_gain, rows_of

_DOUBLINGS = 24  # of the horizon over which a covariance is summed, at most


def covariance(a: np.ndarray, pushes: np.ndarray) -> np.ndarray:
    """Of x[k+1] = a x[k] + noise, whose own covariance is `pushes`."""
    for _ in range(_DOUBLINGS):
        pushes, a = pushes + a @ pushes @ a.mT, a @ a
        if not (np.abs(a) > 1e-4).any():
            break
    return pushes


class ProjectedLQR(Recipe):
    family = StateFeedback

    @cached_property
    def rated(self) -> list[int]:
        """The readings that get a rate."""
        return [self.interface.readings.index(name) for name in hidden_rates(self.problem) if self.has_extras]

    @cached_property
    def reads_every_state(self) -> bool:
        return bool(np.linalg.matrix_rank(self.scaled(self.middle).c) == (~self.is_load).sum())

    @cached_property
    def integrated(self) -> list[int]:
        """The setpoints whose errors get an integral."""
        interface = self.interface
        measured = [n for n, name in enumerate(interface.setpoints) if name in interface.readings]
        return (
            measured
            if self.has_extras and self.model.needed_loads and len(interface.setpoints) <= len(interface.inputs)
            else []
        )

    @property
    def is_static(self) -> bool:
        """Whether the plant calls for none of the extras, so that a plain weighted sum would do as well."""
        found = self.model.operation
        return not (
            self.rated or self.integrated or self.steps or self.periods or found.schedule or found.is_outside.any()
        )

    def can_shape(self, setpoint: str) -> bool:
        return setpoint in self.interface.readings

    @cached_property
    def names(self) -> tuple[list[str], list[str]]:
        return [self.interface.readings[n] for n in self.rated], [self.interface.setpoints[n] for n in self.integrated]

    @property
    def held_rows(self) -> np.ndarray:
        names = [*self.interface.readings, *[""] * (len(self.rated) + len(self.integrated))]
        return np.array([[name == own for name in names] for own in self.interface.setpoints], float).reshape(
            -1, len(names)
        )

    @property
    def _pace(self) -> float:
        return max(self.problem.steps / 20, 2)

    def signal_sizes(self) -> np.ndarray:
        time = self._pace * self.problem.dt
        return np.r_[self.reading_sizes, self.reading_sizes[self.rated] / time, self.held_sizes[self.integrated] * time]

    def state_sums(self) -> tuple[Sequence[str], np.ndarray]:
        return self.interface.readings, self.model.plants.c[self.model.middle]

    def own_groups(self) -> dict[str, list[tuple[str, float, float]]]:
        rates, integrals = self.names
        outside = self.model.operation.is_outside & ~self.model.is_schedule & self.has_extras
        return {
            "integral": group(integrals, -2.5, 1.5, 99),
            "band": group(integrals, -2.0, 0.5, 99),
            "filter": group(rates, -3.2, -1.7, 99),
            "pushes": [("all", -4.0, 1.0)] * (not self.reads_every_state),
            "forward": group(np.array(self.interface.readings)[outside].tolist(), 0.4, 1.4, 99),
        }

    def constants(self, choices: Choices) -> np.ndarray:
        usual = [
            self.steps.get(name) or self.held_sizes[n] for name, n in zip(self.names[1], self.integrated, strict=True)
        ]
        parts = (self.problem.duration * 10 ** choices["filter"])[:, : len(self.rated)], (usual * 10 ** choices["band"])
        return np.hstack(parts)

    def node_gains(self, node: Scaled, choices: Choices, tilt: np.ndarray) -> dict[str, np.ndarray]:
        (q, r), (n, m), tracked = self.weights(node, choices, tilt), node.b.shape, len(node.held)
        sums, rates, count, pace = len(self.integrated), len(self.rated), len(q), self._pace
        a = np.block([[node.a, np.zeros((n, sums))], [node.held[self.integrated] / pace, np.eye(sums)]])
        b = np.vstack([node.b, np.zeros((sums, m))])
        whole = np.zeros((count, n + sums, n + sums))
        whole[:, :n, :n] = q
        held = choices["held"] + np.zeros(tracked)
        whole[:, n:, n:] = diagonal(
            10 ** (choices["cost"] + tilt + held[:, self.integrated] + choices["integral"][:, :sums])
        )
        gain, cost = optimal_gain(a, b, whole, r)
        gain[..., :n] *= ~self.drifts

        # The loop, with the lags that the rates come from as further states.
        dt = self.problem.dt
        shares = dt / (self.constants(choices)[:, :rates] + dt)
        size, read = n + sums + rates, node.c[self.rated]
        loop, shows = np.zeros((count, size, size)), np.zeros((count, len(node.c) + rates, size))
        loop[:, : n + sums, : n + sums] = a - b @ gain
        loop[:, n + sums :, :n], loop[:, n + sums :, n + sums :] = shares[..., None] * read, diagonal(1 - shares)
        shows[:, : len(node.c), :n] = node.c
        shows[:, len(node.c) :, :n], shows[:, len(node.c) :, n + sums :] = (
            read * (pace * shares[..., None]),
            -diagonal(pace * shares),
        )
        pushes, own = np.zeros_like(loop), np.arange(len(self.own))
        pushes[:, :n, :n] = node.b @ node.b.T
        pushes[:, own, own] += np.linalg.norm(node.b, axis=0).max() ** 2 * 10 ** choices["pushes"]
        spread = covariance(loop, pushes)
        seen = shows @ spread @ shows.mT
        seen += diagonal(1e-9 * np.einsum("sii->si", seen) + 1e-300)
        estimate = solve_each(seen, shows @ spread[..., :n]).mT
        projected = gain[..., :n] @ estimate

        states, inputs = self.rests(node, q, r)
        on_readings = projected[..., : len(node.c)]
        forward = inputs + on_readings @ node.c @ states
        forward[..., tracked:] += on_readings @ node.load_readings
        outside = self.model.operation.is_outside & ~self.model.is_schedule
        if outside.any() and self.has_extras:
            on_readings[..., outside] = (
                -forward[..., tracked:]
                @ np.linalg.pinv(node.load_readings[outside], 1e-6)
                * choices["forward"][:, None]
            )
        input_sizes = self.model.input_sizes[:, None]
        back = np.concatenate([projected, gain[..., n:]], axis=2)
        response = self.response_steps(node, gain[..., :n], states)
        ahead = self.coasting(node, response, states)[..., :n] @ estimate
        at_rest = ahead[..., : len(node.c)] @ node.c @ states[..., :tracked]
        ahead = np.pad(ahead, [(0, 0), (0, 0), (0, sums)]) - at_rest @ self.held_rows
        self.designed(cost[:, :n, :n], gain[..., :n], estimate)
        return {
            "response": response,
            "V": ahead,
            "K": back * input_sizes / self.signal_sizes(),
            "N": forward[..., :tracked] * input_sizes / self.held_sizes,
        }

    def designed(self, cost: np.ndarray, gain: np.ndarray, estimate: np.ndarray) -> None:
        """For a subclass to use the LQR's cost to go and gain, and the scaled states for a unit of each signal."""

    def plan(self, shared: dict[str, Any]) -> FeedbackPlan:
        rates, integrals = self.names
        # Integrals begin at 0, so the law begins where the plant does.
        if integrals and (first := self.model.operation.first_nodes):
            shared |= {name: rows_of(getattr(first, name)) for name in ("inputs", "readings", "setpoints")}
        signals = (*self.interface.readings, *(f"rate({n})" for n in rates), *(f"integral({n})" for n in integrals))
        return FeedbackPlan(signals=signals, rates=tuple(rates), integrals=tuple(integrals), **shared)
