"""A projected LQR as plain gains on any features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from evocontrol.controllers.linear import Linear, WeightedPowers
from evocontrol.linear.law import feature_jacobians
from evocontrol.model.interface import Interface
from evocontrol.model.traced import TracedProblem
from evocontrol.search.space import Space
from evocontrol.synthesis.model import design_model
from evocontrol.synthesis.projection import ProjectedLQR


class StaticGains:
    """Near the target, gains × features + offsets are the LQR's commands, as far as the features allow."""

    def __init__(
        self, problem: TracedProblem, interface: Interface, used: Sequence[str] | None = None, has_delays: bool = True
    ) -> None:
        """`used` names the features that may have a gain; by default all."""
        self._interface, self._used = interface, used
        model = replace(design_model(problem, is_plain=True), is_bare=True, has_delays=has_delays)
        self.recipe, plant = ProjectedLQR(model, has_extras=False), model.plants
        self.choices, self._inputs, self._local = self.recipe.choices, plant.inputs[0], self.recipe.form
        self._features = np.array(interface.featurize(plant.readings[0], plant.setpoints[0]), float)
        self._sizes = np.r_[self.recipe.reading_sizes, self.recipe.held_sizes]
        jacobians = feature_jacobians(interface.featurize)(np.r_[plant.readings[0], plant.setpoints[0]]) * self._sizes
        # A setpoint that no feature tells apart from the others is left to what the readings need.
        weights = np.r_[np.ones(plant.c.shape[1]), np.full(len(interface.setpoints), 1e-4)]
        norms = np.linalg.norm(jacobians, axis=1, keepdims=True)
        norms = np.where(
            (norms > 1e-9) & np.isin(interface.features, used or interface.features)[:, None], norms, np.inf
        )
        self._to_features = weights[:, None] * np.linalg.pinv(jacobians / norms * weights, 1e-10) / norms.T

    def __call__(self, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row of choices: inputs × features, and an offset for each input."""
        form, rows = self._local, self.recipe.genes(choices)
        genes = dict(zip(form.gene_names, rows.T, strict=True))
        table = [[*back, *forward] for back, forward in zip(form.entries["K"][0], form.entries["N"][0], strict=True)]
        gains = np.array([[genes.get(name, 0 * rows[:, 0]) for name in row] for row in table]).transpose(2, 0, 1)
        gains[..., : len(form.plan.signals)] *= -1
        gains = gains * self._sizes @ self._to_features
        return gains, self._inputs - gains @ self._features

    @cached_property
    def form(self) -> WeightedPowers:
        """A `Linear`, with a bias if it needs one. Assign another form to have `genes` for that."""
        interface = self._interface
        offsets = self(Space(self.choices).guess()[None])[1] - [entry.start for entry in interface.inputs]
        is_centred = (np.abs(offsets) <= 1e-7 * self.recipe.model.input_sizes).all()
        return Linear(self._used, bias=not (is_centred or interface.bias)).bind(interface)

    def genes(self, choices: np.ndarray) -> np.ndarray:
        return np.array([self.form.linear_candidate(*design) for design in zip(*self(choices), strict=True)])
