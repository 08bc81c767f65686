"""What counts as rest for a plant, and the nearest point at which it has that."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evocontrol.analysis.loop.equations import Equations
from evocontrol.analysis.loop.newton import Scales, scales_of, solve

_INSIDE = 1e-5  # the share of its span by which an input is moved inside its range
_SLIDING = 1e-6  # the least speed, in units of its scale, at which a contact slides
_NO_EFFECT = 1e-9  # the singular value of scaled slopes below which a direction changes nothing


@dataclass(frozen=True, eq=False)
class Rest:
    """At its strictest, no state moves and each setpoint is met. A plant that cannot do that gets a `looser` kind."""

    plant: Equations
    scales: Scales
    slopes: np.ndarray  # of `Equations.unrest`, at a spread of points
    drifts: np.ndarray | None = None  # orthonormal columns: the directions in which the state may run on
    is_compromise: bool = False  # the setpoints outnumber the inputs, and are met only as nearly as they can be
    within_range: bool = False  # whether the inputs must keep within their range

    @classmethod
    def strict(cls, plant: Equations, slopes: np.ndarray) -> Rest:
        weights, sizes = scales_of(np.median(np.abs(slopes), axis=0))
        weights[: plant.states] *= ~plant.unmoved
        sizes[: plant.states] *= ~plant.unmoved
        return cls(plant, Scales(weights, sizes), slopes)

    @cached_property
    def looser(self) -> Rest | None:
        """First states may run on, such as the angles of a shaft whose speed is held. Then comes a compromise."""
        plant = self.plant
        if self.drifts is None:
            weights = self.scales.weights.copy()
            weights[: plant.states] *= ~plant.may_drift
            shifts = self._shifts(weights)
            drifting = replace(self, scales=Scales(weights, self.scales.sizes), drifts=shifts)
            is_looser = (weights != self.scales.weights).any() or shifts.size
            return drifting if is_looser else drifting.looser
        if not self.is_compromise and plant.steered.size > plant.inputs:
            return replace(self, is_compromise=True)
        return None

    def _shifts(self, weights: np.ndarray) -> np.ndarray:
        """The ways in which several states can shift together without changing any rate or held signal."""
        states = np.flatnonzero(~self.plant.may_drift)
        sizes = self.scales.sizes[states]
        scaled = (self.slopes[..., states] * weights[:, None] * sizes).reshape(self.slopes[..., 0].size, len(states))
        _, effects, directions = np.linalg.svd(scaled, full_matrices=False)
        shifts = np.zeros((self.plant.states, (effects < _NO_EFFECT).sum()))
        shifts[states] = (directions[effects < _NO_EFFECT] * sizes).T
        return np.linalg.qr(shifts).Q

    def nearest(self, guess: np.ndarray, quantities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For guesses and quantities that broadcast together: the points, and whether each is at rest."""
        plant, shape = self.plant, np.broadcast_shapes(guess.shape[:-1], quantities.shape[:-1])
        points, given = ((part + np.zeros((*shape, 1))).reshape(-1, part.shape[-1]) for part in (guess, quantities))
        constant = np.flatnonzero(plant.unmoved)
        points[:, constant] = given[:, constant]
        weights = self.scales.weights
        if self.is_compromise:
            points = self._solved(points, given, weights)[0]
            weights = weights * (np.arange(len(weights)) < plant.states)
        points, found = self._solved(points, given, weights)
        speeds = [contact.state for contact in plant.problem.contacts]
        directions = np.sign(points[:, speeds]) * (np.abs(points[:, speeds]) > _SLIDING * self.scales.sizes[speeds])
        if directions.any():  # friction that slides is a load like any other
            points, found = self._solved(points, given, weights, directions)
        return points.reshape(*shape, -1), found.reshape(shape)

    def _solved(
        self, points: np.ndarray, quantities: np.ndarray, weights: np.ndarray, directions: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        plant, n = self.plant, self.plant.states
        low, high = plant.input_range + _INSIDE * plant.input_spans * [[1], [-1]]

        def overrun(some: np.ndarray) -> np.ndarray:
            return np.asarray(some[:, n:] - np.clip(some[:, n:], low, high))

        def without_drift(values: np.ndarray) -> np.ndarray:
            """Of points × equations × anything."""
            if self.drifts is not None and self.drifts.size:
                values[:, :n] -= self.drifts @ (self.drifts.T @ values[:, :n])
            return values

        def residual(some: np.ndarray, rows: np.ndarray) -> np.ndarray:
            errors = plant.unrest(some, quantities[rows])
            if directions is not None:
                errors[:, :n] += plant.friction(some, quantities[rows], directions[rows])
            errors = without_drift(errors[..., None])[..., 0]
            return np.hstack([errors, overrun(some)]) if self.within_range else errors

        def slopes(some: np.ndarray, rows: np.ndarray) -> np.ndarray:
            matrices = without_drift(plant.unrest_slopes(some, quantities[rows]))
            if not self.within_range:
                return matrices
            return np.hstack([matrices, (overrun(some) != 0)[..., None] * np.eye(some.shape[1])[n:]])

        sizes = self.scales.sizes
        scales = Scales(np.concatenate([weights, 1 / sizes[n:]]) if self.within_range else weights, sizes)
        return solve(residual, slopes, points, scales, wary=0 if plant.slopes.are_constant or self.within_range else 2)
