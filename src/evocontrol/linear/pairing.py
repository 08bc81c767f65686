"""Which input should control which signal, by the relative gain array."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from evocontrol.controllers.excitation import input_sizes
from evocontrol.linear.law import feature_jacobians
from evocontrol.linear.margins import chosen_scenarios, linearised
from evocontrol.linear.plant import LinearPlant
from evocontrol.linear.target import target
from evocontrol.model.traced import TracedProblem

_UNMOVED = 1e-7  # the share by which rounding may move a pole


def _seen(problem: TracedProblem, features: Sequence[str]) -> tuple[LinearPlant, np.ndarray]:
    """The linearised nominal plant (or first case), and the Jacobian of these features by its readings."""
    plant, interface = linearised(problem, chosen_scenarios(problem, None).take([0])), problem.interface
    to_features = feature_jacobians(interface.featurize)(np.hstack([plant.readings, plant.setpoints]))[0]
    return plant, to_features[[interface.features.index(name) for name in features], : len(interface.readings)]


def slow_response(problem: TracedProblem, features: Sequence[str]) -> np.ndarray:
    """These features × inputs, at a frequency as slow as an episode."""
    plant, seen = _seen(problem, features)
    return np.asarray(seen @ plant.sampled.response(0, np.array([1 / problem.steps]))[0])


def fixed_poles(problem: TracedProblem, features: Sequence[str], inputs: Sequence[str]) -> np.ndarray:
    """The nominal plant's poles, in 1/s, that no loops from these features to these inputs can move.

    These are Wang and Davison's fixed modes: what random static gains leave in place, no dynamic law moves either.
    """
    plant, seen = _seen(problem, features)
    if plant.copies:  # dead time inside it has poles of its own, which its matrices do not show
        return np.empty(0, complex)
    a, b, c = plant.a[0], plant.b[0][:, [*map(problem.interface.input_names.index, inputs)]], seen @ plant.c[0]
    poles, rng = np.linalg.eigvals(a).astype(complex), np.random.default_rng(0)
    # Units may differ by far, so gains of many sizes are tried.
    for size in np.geomspace(1e-6, 1e6, 7) * np.linalg.norm(a):
        gains = size * rng.normal(size=len(c)) / (np.linalg.norm(b, axis=0) * np.linalg.norm(c, axis=1) + 1e-100)
        closed = np.linalg.eigvals(a + (b * gains) @ c)
        poles = poles[np.abs(closed[:, None] - poles).min(axis=0) <= _UNMOVED * np.abs(poles)]
    return np.log(poles[poles != 0]) / problem.dt if plant.discrete else poles


def relative_gains(problem: TracedProblem, features: Sequence[str]) -> np.ndarray:
    """These features × inputs: each one's gain with the other loops open, over its gain with them closed."""
    response = slow_response(problem, features) * input_sizes(problem.interface)
    response /= np.maximum(np.abs(response).max(axis=1, keepdims=True), 1e-300)
    return np.asarray(response * np.linalg.pinv(response).T)


def paired_inputs(problem: TracedProblem, features: Sequence[str]) -> list[str] | None:
    """An input for each feature, such that their relative gains are near 1. None if the plant has no equilibrium."""
    from scipy.optimize import linear_sum_assignment

    if target(problem) is None:
        return None
    relative = relative_gains(problem, features)
    # A negative relative gain changes a loop's sign when the others close.
    misfit = np.abs(np.log(np.abs(relative) + 1e-9)) + 100 * (relative.real <= 0)
    return [problem.interface.input_names[index] for index in linear_sum_assignment(misfit)[1]]
