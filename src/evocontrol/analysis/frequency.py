"""Frequency responses to look at, and linear controllers as python-control systems."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from evocontrol.analysis.loop.assembly import assemble, distinct
from evocontrol.analysis.loop.crossings import one_input
from evocontrol.analysis.loop.law import Laws, exact_slopes, feature_slopes, is_linear
from evocontrol.analysis.loop.nyquist import Loops, Nyquist
from evocontrol.analysis.margins import Wanted, chosen_scenarios, required_target
from evocontrol.controllers.controller import Controller
from evocontrol.errors import InputError
from evocontrol.model.problem import Problem, traced
from evocontrol.model.traced import TracedProblem

if TYPE_CHECKING:
    from control import StateSpace

_POINTS = 600


@dataclass(frozen=True)
class LoopResponse:
    """The sampled loop, broken at the plant's input, with the sign that makes S = (I + L)⁻¹."""

    frequencies: np.ndarray  # rad/s
    gain: np.ndarray  # L: scenarios × frequencies × inputs × inputs

    @property
    def each_input(self) -> np.ndarray:
        """Scenarios × frequencies × inputs: the loop gain that each input sees with the others closed."""
        gain = np.moveaxis(self.gain, (2, 3), (0, 1))
        return np.stack([one_input(gain, index) for index in range(len(gain))], axis=-1)

    @property
    def sensitivity(self) -> np.ndarray:
        """Scenarios × frequencies: the largest singular value of S."""
        return 1 / np.linalg.svd(self.gain + np.eye(self.gain.shape[-1]), compute_uv=False)[..., -1]


def loop_response(
    problem: Problem | TracedProblem,
    controller: Controller,
    scenarios: Wanted = None,
    frequencies: ArrayLike | None = None,
) -> LoopResponse:
    """By default from well below the episode's own frequency up to Nyquist's, closely wherever the curve bends."""
    problem = traced(problem)
    aim = required_target(problem)
    quantities, rows = distinct(aim, chosen_scenarios(problem, scenarios))
    parts = [part.loops for part in assemble(aim, Laws.of_controller(problem, controller), quantities)]
    with np.errstate(all="ignore"):
        grid = _telling(parts[0]) if frequencies is None else np.ravel(frequencies) * problem.dt
        gain = np.concatenate([loops.gain(np.arange(len(loops)), grid, 0.0) for loops in parts], axis=2)
    return LoopResponse(grid / problem.dt, np.moveaxis(np.nan_to_num(gain), (0, 1), (2, 3))[rows])


def _telling(loops: Loops) -> np.ndarray:
    slowest = min(0.3 / loops.steps, 0.003)
    found = np.concatenate([piece.frequencies[piece.loops == 0].ravel() for piece in Nyquist(loops).pieces])
    return np.union1d(np.geomspace(slowest, np.pi, _POINTS), found[found > slowest])


def to_system(controller: Controller) -> StateSpace:
    """A linear controller as a discrete python-control system, from its readings and setpoints to its commands.

    Signals are departures from an operating point, and limits are left out. Close the loop with `sign=1`.
    """
    import control

    if not isinstance(controller, Controller):
        raise InputError(f"Expected a controller, such as result.controller, but got {controller!r}.")
    faces = controller.design.interface
    slopes, to_features = exact_slopes(controller), feature_slopes(faces.featurize)
    if slopes is None or not is_linear(faces.featurize):
        raise InputError(
            f"This {controller.design.family} controller{' has features that are' if slopes is not None else ' is'} "
            "not linear, so no one system stands for it. ec.loop_response(problem, controller) linearises it."
        )
    features, inputs = len(faces.features), len(faces.inputs)
    from_signals = slopes[0, :, :features] @ to_features(np.zeros(sum(faces.featurize.arguments)))
    from_memory = slopes[0, :, features:]
    names: dict[str, Any] = {
        "inputs": [*faces.readings, *(f"{name}_setpoint" for name in faces.setpoints)],
        "outputs": faces.input_names,
    }
    # python-control keeps the dot for naming a subsystem's signals.
    names = {key: [name.replace(".", "_") for name in group] for key, group in names.items()}
    return control.ss(
        from_memory[inputs:], from_signals[inputs:], from_memory[:inputs], from_signals[:inputs], faces.dt, **names
    )
