"""What counts as rest for a plant, and the nearest point at which it has that."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evocontrol.linear.equations import Equations
from evocontrol.linear.newton import Scales, scales_of, solve

_INSIDE = 1e-5  # the share of its span by which an input is moved inside its range
_SLIDING = 1e-6  # the least speed, in units of its scale, at which a contact slides
_NO_EFFECT = 1e-9  # the singular value of scaled Jacobians below which a direction changes nothing


@dataclass(frozen=True, eq=False)
class Rest:
    """What counts as an equilibrium.

    At its strictest, no state moves and each setpoint is met. A plant that cannot do that gets a `looser` kind.
    """

    plant: Equations
    scales: Scales
    jacobians: np.ndarray  # of `Equations.equilibrium_residual`, at a spread of points
    drifts: np.ndarray | None = None  # orthonormal columns: the directions in which the state may run on
    is_compromise: bool = False  # the setpoints outnumber the inputs, and are met only as nearly as they can be
    within_range: bool = False  # whether the inputs must keep within their range

    @classmethod
    def strict(cls, plant: Equations, jacobians: np.ndarray) -> Rest:
        weights, sizes = scales_of(np.median(np.abs(jacobians), axis=0))
        weights[: plant.states] *= ~plant.unmoved
        sizes[: plant.states] *= ~plant.unmoved
        return cls(plant, Scales(weights, sizes), jacobians)

    @cached_property
    def drifting(self) -> Rest:
        """States may run on, such as the angles of a shaft whose speed is held."""
        if self.drifts is not None:
            return self
        weights = self.scales.weights.copy()
        weights[: self.plant.states] *= ~self.plant.may_drift
        return replace(self, scales=Scales(weights, self.scales.sizes), drifts=self._shifts(weights))

    @cached_property
    def looser(self) -> Rest | None:
        """The next kind to try: first states may drift, and then setpoints are met only by least squares."""
        plant, drifting = self.plant, self.drifting
        if drifting is not self and ((drifting.scales.weights != self.scales.weights).any() or drifting._shifts_any):
            return drifting
        if not self.is_compromise and plant.steered.size > plant.inputs:
            return replace(drifting, is_compromise=True)
        return None

    @cached_property
    def anywhere(self) -> Rest:
        """The kind of rest in which no state moves, whether or not the setpoints are met."""
        weights = self.scales.weights * (np.arange(len(self.scales.weights)) < self.plant.states)
        return replace(self, scales=Scales(weights, self.scales.sizes), is_compromise=False)

    @property
    def for_a_while(self) -> Rest:
        """Integrators that have no setpoint need not stand still, even if the rest of the plant depends on them."""
        weights = self.scales.weights.copy()
        weights[: self.plant.states] *= ~self.plant.free_integrators
        return replace(self, scales=Scales(weights, self.scales.sizes))

    @property
    def _shifts_any(self) -> bool:
        return self.drifts is not None and self.drifts.size > 0

    def _along_shifts(self, rates: np.ndarray) -> np.ndarray | float:
        """The rates (points × states × anything), projected onto the directions in which the state may drift."""
        return 0.0 if self.drifts is None or not self._shifts_any else self.drifts @ (self.drifts.T @ rates)

    def running_on(self, rates: np.ndarray) -> np.ndarray:
        """Of points × states × anything: the part of the rates that this kind of rest allows."""
        is_free = (self.scales.weights[: self.plant.states] == 0) & ~self.plant.unmoved
        return np.where(is_free[:, None], rates, self._along_shifts(rates))

    def free_moves(self, jacobians: np.ndarray) -> np.ndarray:
        """From the Jacobians of the rates at equilibria: as columns, the moves of each point that keep it at rest."""
        weights, sizes = self.scales.weights[: self.plant.states], self.scales.sizes
        scaled = ((jacobians - self._along_shifts(jacobians)) * weights[:, None] * sizes)[..., sizes > 0]
        _, effects, directions = np.linalg.svd(scaled)
        is_free = np.arange(scaled.shape[2]) >= (effects > _NO_EFFECT).sum(axis=1, keepdims=True)
        moves = np.zeros((len(jacobians), len(sizes), is_free.any(axis=0).sum()))
        moves[:, sizes > 0] = (directions * is_free[..., None])[:, is_free.any(axis=0)].mT
        return moves * sizes[:, None]

    def _shifts(self, weights: np.ndarray) -> np.ndarray:
        """The ways in which several states can shift together without changing any rate or held signal."""
        states = np.flatnonzero(~self.plant.may_drift)
        sizes = self.scales.sizes[states]
        scaled = (self.jacobians[..., states] * weights[:, None] * sizes).reshape(
            self.jacobians[..., 0].size, len(states)
        )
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
        if self.is_compromise:
            points = self._solved(points, given)[0]
            return self.anywhere.nearest(points.reshape(*shape, -1), quantities)
        points, found = self._solved(points, given)
        speeds = [contact.state for contact in plant.problem.contacts]
        directions = np.sign(points[:, speeds]) * (np.abs(points[:, speeds]) > _SLIDING * self.scales.sizes[speeds])
        if directions.any():  # friction that slides is a load like any other
            points, found = self._solved(points, given, directions)
        return points.reshape(*shape, -1), found.reshape(shape)

    def _solved(
        self, points: np.ndarray, quantities: np.ndarray, directions: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        plant, n = self.plant, self.plant.states
        low, high = plant.input_range + _INSIDE * plant.input_spans * [[1], [-1]]

        def overrun(some: np.ndarray) -> np.ndarray:
            return np.asarray(some[:, n:] - np.clip(some[:, n:], low, high))

        def residual(some: np.ndarray, rows: np.ndarray) -> np.ndarray:
            errors = plant.equilibrium_residual(some, quantities[rows])
            if directions is not None:
                errors[:, :n] += plant.friction(some, quantities[rows], directions[rows])
            errors[:, :n, None] -= self._along_shifts(errors[:, :n, None])
            return np.hstack([errors, overrun(some)]) if self.within_range else errors

        def jacobians(some: np.ndarray, rows: np.ndarray) -> np.ndarray:
            matrices = plant.residual_jacobians(some, quantities[rows])
            matrices[:, :n] -= self._along_shifts(matrices[:, :n])
            if not self.within_range:
                return matrices
            return np.hstack([matrices, (overrun(some) != 0)[..., None] * np.eye(some.shape[1])[n:]])

        weights, sizes = self.scales
        scales = Scales(np.concatenate([weights, 1 / sizes[n:]]) if self.within_range else weights, sizes)
        return solve(
            residual,
            jacobians,
            points,
            scales,
            sign_keeping=0 if plant.jacobians.are_constant or self.within_range else 2,
        )
