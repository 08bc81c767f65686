"""The genes of a hand-over: a network's own weights, an LQR's choices, and the level at which that takes over."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evocontrol.controllers.genes import Gene
from evocontrol.controllers.regulators.hand_over import HandOver, HandOverPlan
from evocontrol.controllers.regulators.state_feedback import FeedbackPlan
from evocontrol.linear.riccati import solve_each
from evocontrol.synthesis.model import DesignModel
from evocontrol.synthesis.projection import ProjectedLQR

_LEVELS = Gene("level", 0.0, 3.0)  # powers of ten, times the level within which no input saturates
_GENTLE = {"cost all": (-3.0, 2.5)}  # low gains have the widest basins


class _Local(ProjectedLQR):
    is_trimmed = False

    def can_shape(self, setpoint: str) -> bool:
        return False

    def state_sums(self) -> tuple[Sequence[str], np.ndarray]:
        """None gets a reach, since the network covers what is far."""
        return (), np.empty((0, len(self.problem.states)))

    def designed(self, cost: np.ndarray, gain: np.ndarray, estimate: np.ndarray) -> None:
        sizes = self.signal_sizes()[: estimate.shape[2]]
        largest_command = np.einsum("sii->s", gain @ solve_each(cost, gain.mT))  # squared, where x'Px is 1
        self.gate = estimate.mT @ cost @ estimate * largest_command[:, None, None] / np.outer(sizes, sizes)


class HandOverRecipe:
    """`sizes` and `times` say how far each reading is from the target on the way there, and how fast it changes."""

    def __init__(
        self, model: DesignModel, hidden: int, mirrored: Sequence[str], sizes: np.ndarray, times: np.ndarray
    ) -> None:
        self._local = local = _Local(model)
        assert isinstance(local.form.plan, FeedbackPlan)
        signal_sizes = tuple(np.r_[sizes, (sizes / times)[local.rated]].tolist())
        self.form = HandOver(HandOverPlan(local.form.plan, hidden, tuple(mirrored), signal_sizes)).bind(local.interface)
        self._weights = self.form.network_space(model.input_sizes.tolist())
        self.choices = [*self._weights, _LEVELS, *map(_narrowed, local.choices)]

    def genes(self, rows: np.ndarray) -> np.ndarray:
        weights, level, choices = np.split(rows, [len(self._weights), len(self._weights) + 1], axis=1)
        gains, gate = self._local.genes(choices), self._local.gate
        row, column = np.tril_indices(gate.shape[1])
        return np.hstack([weights, gains, gate[:, row, column] * (1 + (row != column)) / 10**level])


def _narrowed(choice: Gene) -> Gene:
    """A design choice with a narrow, bounded range.

    It has no effect on the cost until the network reaches the target, and must not drift away meanwhile.
    """
    middle, half = (choice.low + choice.high) / 2, (choice.high - choice.low) / 2
    half /= 2 if choice.name.startswith("state") else 1
    low, high = _GENTLE.get(choice.name, (middle - half, middle + half))
    return replace(choice, low=low, high=high, bounded=True)
