"""Which input should control which signal, by the relative gain array."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from evocontrol.controllers.excitation import input_sizes
from evocontrol.linear.law import feature_slopes
from evocontrol.linear.margins import chosen_scenarios, linearised
from evocontrol.linear.target import target
from evocontrol.model.traced import TracedProblem


def slow_response(problem: TracedProblem, features: Sequence[str]) -> np.ndarray:
    """These features × inputs, at a frequency as slow as an episode, on the nominal plant or the first case."""
    plant, interface = linearised(problem, chosen_scenarios(problem, None).take([0])), problem.interface
    to_features = feature_slopes(interface.featurize)(np.hstack([plant.readings, plant.setpoints]))[0]
    seen = to_features[[interface.features.index(name) for name in features], : len(interface.readings)]
    return np.asarray(seen @ plant.sampled.response(0, np.array([1 / problem.steps]))[0])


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
