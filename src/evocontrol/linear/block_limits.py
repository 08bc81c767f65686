"""Whether the limits of a diagram's blocks let it hold the plant at its target. Margins bypass those limits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from evocontrol.controllers.diagram.form import DiagramForm
from evocontrol.linear.equations import on_arrays
from evocontrol.linear.plant import LinearPlant
from evocontrol.linear.reach import held_goal, is_forced
from evocontrol.linear.target import Target

_ON_LIMIT = 1e-6  # the share of its range by which a block may pass its limit, for rounding


class BlockLimits(NamedTuple):
    form: DiagramForm
    candidates: np.ndarray

    def strain(self, target: Target, plant: LinearPlant, quantities: np.ndarray) -> np.ndarray:
        """Candidates × plants: how far a block's steady output lies beyond its range, as a share of that."""
        # With spare inputs, the diagram may rest at another equilibrium than the one that was found.
        if len(target.plant.problem.interface.setpoints) != target.plant.inputs:
            return np.full((len(self.candidates), len(quantities)), -1.0)
        strain = np.where(plant.found, self._excess(self._outputs(plant)).max(axis=2), -1.0)
        if len(beyond := np.flatnonzero((strain > 0).any(axis=0))):
            points = np.hstack([plant.state, plant.inputs])[beyond]
            strain[:, beyond[is_forced(target, points, quantities[beyond])]] = -1.0
        return strain

    def why_out_of_reach(self, target: Target, plant: LinearPlant) -> str:
        """For one candidate and one plant, with a `strain` above 0."""
        outputs = self._outputs(plant)[0, 0]
        block, needed = self.form.held_blocks[worst := self._excess(outputs).argmax()], outputs[worst]
        return (
            f"Holding {held_goal(target, plant)} needs {needed:.4g} from the block {block.name}, "
            f"but its limit is {np.clip(needed, *block.bounds):.4g}."
        )

    def _outputs(self, plant: LinearPlant) -> np.ndarray:
        """Candidates × plants × blocks."""
        features = on_arrays(self.form.interface.featurize, plant.readings, plant.setpoints)
        return on_arrays(self.form.steady_outputs, features, plant.inputs, self.candidates[:, None])

    def _excess(self, outputs: np.ndarray) -> np.ndarray:
        low, high = np.transpose([block.bounds for block in self.form.held_blocks])
        with np.errstate(all="ignore"):
            # A limit on one side has no range, so the sizes of that limit and of the output stand for it.
            spans = np.where(np.isfinite(high - low), high - low, np.minimum(abs(low), abs(high)) + abs(outputs))
            excess = np.maximum(low - outputs, outputs - high) / spans - _ON_LIMIT
        return np.where(np.isfinite(excess), excess, -1.0)
