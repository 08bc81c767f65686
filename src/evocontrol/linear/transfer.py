"""Many sampled linear systems at once, and the loops that they make.

NumPy does the matrix exponential here: SciPy takes longer to import than a short run takes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np


def tolerance(steps: int) -> float:
    """The growth or decay in a step that counts as none: 0.1% in an episode, within what rounding allows."""
    return min(max(1e-3 / steps, 1e-8), 1e-6)


def balancing(matrices: np.ndarray) -> np.ndarray:
    """Powers of two to measure the states in, so that no entry is large only because of its units."""
    size = matrices.shape[-1]
    weights, sizes = np.abs(matrices) * (1 - np.eye(size)), np.ones(matrices.shape[:-1])
    for _ in range(8 if weights.max(initial=0) > 10 else 0):
        scaled = weights * sizes[..., None, :] / sizes[..., None]
        sizes *= ((scaled.sum(axis=-1) + 0.1) / (scaled.sum(axis=-2) + 0.1)) ** 0.3
    return np.exp2(np.round(np.log2(sizes)))


def held_input_response(a: np.ndarray, times: np.ndarray) -> np.ndarray:
    """∫ exp(a s) ds from 0 to each time, by a series on a short span that is then doubled."""
    scaled, identity = a * times[..., None, None], np.eye(a.shape[-1])
    doublings = max(0, int(np.ceil(np.log2(np.abs(scaled).sum(axis=-1).max(initial=0) + 1e-300))) + 2)
    scaled = scaled / 2.0**doublings
    mean = identity + scaled / 12
    for order in range(11, 1, -1):
        mean = identity + scaled @ mean / order
    for _ in range(doublings):
        mean, scaled = mean + mean @ (scaled @ mean) / 2, 2 * scaled
    return mean * times[..., None, None]


def stepped_input_response(a: np.ndarray, times: np.ndarray, steps: int) -> np.ndarray:
    """As `held_input_response`, for a discrete plant that takes so many `steps` in a unit of time."""
    identity, counts = np.eye(a.shape[-1]), np.round(times * steps).astype(int)[..., None, None]
    move, total = a / steps, np.zeros(a.shape)
    for bit in reversed(range(steps.bit_length())):  # Σ (1 + move)ᵏ, by doubling the count and adding one
        total = 2 * total + total @ move @ total
        total = np.where(counts >> bit & 1, identity + total + move @ total, total)
    return total / steps


@lru_cache(maxsize=64)
def _driven_first(links: bytes, size: int) -> np.ndarray:
    """An order of states that makes their matrix block triangular, so that rounding cannot mix the blocks' poles."""
    reach = np.frombuffer(links, bool).reshape(size, size) + np.eye(size, dtype=np.float32)
    for _ in range(size.bit_length()):
        reach = np.sign(reach @ reach)
    return np.lexsort([*reach.T, -reach.sum(axis=1)]) if size else np.arange(0)


@dataclass(frozen=True, eq=False)
class Transfer:
    """G(z) = z^-delays ∘ (c (z - 1 - change)⁻¹ Σ b[k] z^-k + Σ d[k] z^-k), for each system on the first axis.

    `matrix` is [[change, *b], [c, *d]], where `change` is the state's change in one step. `delays` are whole steps,
    outputs × inputs. An input that reaches a plant by several dead times has a pair of terms in each sum for each of
    them. The pairs are later by their `lags`: whole steps, pairs × inputs.
    """

    matrix: np.ndarray
    delays: np.ndarray
    lags: np.ndarray | None = None

    @classmethod
    def of(cls, matrix: np.ndarray, delays: np.ndarray, lags: np.ndarray | None = None) -> Transfer:
        """With the states put in order and in comparable units."""
        states = matrix.shape[1] - delays.shape[1]
        change = matrix[:, :states, :states]
        order, sizes = _driven_first(change.any(axis=0).tobytes(), states), balancing(change)
        matrix = matrix.copy()
        matrix[:, :states] = (matrix[:, :states] / sizes[:, :, None])[:, order]
        matrix[:, :, :states] = (matrix[:, :, :states] * sizes[:, None, :])[:, :, order]
        return cls(matrix, delays, lags)

    @property
    def outputs(self) -> int:
        return self.delays.shape[1]

    @property
    def states(self) -> int:
        return self.matrix.shape[1] - self.outputs

    @cached_property
    def poles(self) -> np.ndarray:
        """Systems × states, in z."""
        return np.asarray(1 + np.linalg.eigvals(self.matrix[:, : self.states, : self.states]))

    @cached_property
    def table(self) -> np.ndarray:
        """A row for each system: its matrix, its delays and any lags."""
        parts = [part for part in (self.matrix, self.delays, self.lags) if part is not None]
        return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)

    @cached_property
    def ages(self) -> np.ndarray:
        """Systems × terms × inputs: the k of each term's z^-k."""
        count, _, inputs = self.delays.shape
        if self.lags is not None:
            return (self.lags[:, :, None] + np.arange(2)[:, None]).reshape(count, -1, inputs).astype(int)
        terms = (self.matrix.shape[2] - self.states) // inputs
        return np.broadcast_to(np.arange(terms)[:, None], (count, terms, inputs))

    def driven(self, systems: np.ndarray, log_z: np.ndarray) -> np.ndarray:
        """[Σ b[k] z^-k, Σ d[k] z^-k] of these systems, each at its own z. Both arguments may have one element."""
        terms = self.matrix[systems, :, self.states :].reshape(len(systems), self.matrix.shape[1], *self.ages.shape[1:])
        return np.asarray((terms * np.exp(-log_z[:, None, None] * self.ages[systems])[:, None]).sum(axis=2))

    def at_longest_lags(self) -> Transfer:
        """As if each input took only the longest of its dead times."""
        if self.lags is None:
            return self
        pairs = self.matrix[:, :, self.states :].reshape(*self.matrix.shape[:2], self.lags.shape[1], -1)
        matrix = np.dstack([self.matrix[:, :, : self.states], pairs.sum(axis=2)])
        return Transfer(matrix, self.delays + self.lags.max(axis=1, keepdims=True))

    def take(self, systems: np.ndarray) -> Transfer:
        return Transfer(self.matrix[systems], self.delays[systems], None if self.lags is None else self.lags[systems])

    def with_outputs(self, kept: np.ndarray) -> Transfer:
        if len(kept) == self.outputs:
            return self
        rows = np.concatenate([np.arange(self.states), self.states + kept])
        return replace(self, matrix=self.matrix[:, rows], delays=self.delays[:, kept])

    def in_units(self, units: np.ndarray) -> Transfer:
        """Of a plant, with each input counted in its own unit."""
        if (units == 1).all():
            return self
        return replace(self, matrix=self.matrix * np.r_[np.ones(self.states), np.tile(units, self.ages.shape[1])])

    def response(self, system: int, frequencies: np.ndarray) -> np.ndarray:
        """Frequencies × outputs × inputs. Frequencies are in radians a step."""
        return self.at(system, 1e-300 + 1j * frequencies)

    def at(self, system: int, points: np.ndarray, delayed: bool = True) -> np.ndarray:
        """As `response`, at any values of log z."""
        matrix, delays, n = self.matrix[system], self.delays[system] * delayed, self.states
        log_z, driven = points[:, None, None], self.driven(np.array([system]), points)
        states = np.linalg.solve(np.expm1(log_z) * np.eye(n) - matrix[:n, :n], driven[:, :n])
        return (matrix[n:, :n] @ states + driven[:, n:]) * np.exp(-delays * log_z)


@dataclass(frozen=True, eq=False)
class Loops:
    """Loop number n is plant `plant_of[n]` under law `law_of[n]`. `steps` is the length of an episode.

    The plants' last outputs feed their own last inputs, if they have any `lines`.
    """

    plants: Transfer  # each with pairs of terms in its sums
    laws: Transfer  # each with one, and no delay
    plant_of: np.ndarray
    law_of: np.ndarray
    steps: int
    lines: int = 0

    def __len__(self) -> int:
        return len(self.plant_of)

    def take(self, chosen: np.ndarray) -> Self:
        return replace(self, plant_of=self.plant_of[chosen], law_of=self.law_of[chosen])

    @property
    def inputs(self) -> int:
        return self.laws.outputs

    def landmarks(self, loop: int) -> tuple[np.ndarray, float]:
        """The frequencies of the poles, near which the curve may bend sharply; and the longest delay."""
        poles = np.concatenate([self.plants.poles[self.plant_of[loop]], self.laws.poles[self.law_of[loop]]])
        plant = self.plant_of[loop]
        return np.abs(np.angle(poles)), self.plants.delays[plant].max() + self.plants.ages[plant].max() - 1

    def gain(self, loop: int, frequencies: np.ndarray) -> np.ndarray:
        """L at the plant's input, as frequencies × inputs × inputs."""
        return -self.laws.response(self.law_of[loop], frequencies) @ self._plant_response(loop, frequencies)

    def _plant_response(self, loop: int, frequencies: np.ndarray) -> np.ndarray:
        whole, n = self.plants.response(self.plant_of[loop], frequencies), self.lines
        if not n:
            return whole
        returning = np.linalg.solve(np.eye(n) - whole[:, -n:, -n:], whole[:, -n:, :-n])
        return np.asarray(whole[:, :-n, :-n] + whole[:, :-n, -n:] @ returning)


class Tapped(Loops):
    """The laws' last inputs are what is injected at some taps, and their last outputs what is then read there."""

    @property
    def inputs(self) -> int:
        return self.plants.delays.shape[2] - self.lines

    @property
    def taps(self) -> int:
        return self.laws.outputs - self.inputs

    def gain(self, loop: int, frequencies: np.ndarray) -> np.ndarray:
        """L at the taps, with all else closed."""
        law, inputs = self.laws.response(self.law_of[loop], frequencies), self.inputs
        plant = self._plant_response(loop, frequencies)
        around = np.concatenate([law[..., : plant.shape[1]] @ plant, law[..., plant.shape[1] :]], axis=2)
        closed = np.linalg.solve(np.eye(inputs) - around[:, :inputs, :inputs], around[:, :inputs, inputs:])
        return np.linalg.pinv(around[:, inputs:, inputs:] + around[:, inputs:, :inputs] @ closed, 0) - np.eye(self.taps)
