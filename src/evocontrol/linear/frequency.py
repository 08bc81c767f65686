"""Frequency responses to look at, and linear controllers as python-control systems."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from evocontrol.controllers.controller import Controller
from evocontrol.errors import InputError
from evocontrol.linear.assembly import assemble, distinct
from evocontrol.linear.assessment import PEAK, assess_at
from evocontrol.linear.breaks import broken
from evocontrol.linear.faults import LoopFault
from evocontrol.linear.law import Laws, exact_jacobians, feature_jacobians, is_linear
from evocontrol.linear.margins import Wanted, chosen_scenarios, required_target
from evocontrol.linear.nyquist.kernel import Sought, follow, tap_peaks
from evocontrol.linear.operating import operating_steps
from evocontrol.linear.periodic import Periodic
from evocontrol.linear.transfer import Loops, Tapped
from evocontrol.model.problem import Problem, traced
from evocontrol.model.specs import break_points
from evocontrol.model.traced import MarginKey, TracedProblem

if TYPE_CHECKING:
    from control import StateSpace

MAX_RESPONSE_VALUES = 20_000_000
_FREQUENCIES_AT_ONCE = 1000  # each takes a matrix of the states while it is solved for
_POINTS = 600  # frequencies of a response's first, even grid
_MOST_POINTS = 20_000  # and of that grid once it is refined
_HALVINGS = 12  # of an interval across which the response jumps
_MOST_MOVE = 0.3  # of L between two points, as a share of its size


@dataclass(frozen=True)
class LoopResponse:
    """The sampled loop, broken at the plant's inputs or at named points, with the sign that makes S = (I + L)⁻¹."""

    frequencies: np.ndarray  # rad/s
    gain: np.ndarray  # L: scenarios × frequencies × inputs × inputs

    @cached_property
    def each_input(self) -> np.ndarray:
        """Scenarios × frequencies × inputs: the loop gain that each input sees with the others closed."""
        if self.gain.shape[-1] == 1:
            return self.gain[..., 0]
        closed = np.linalg.pinv(self.gain + np.eye(self.gain.shape[-1]), 0)
        with np.errstate(all="ignore"):
            return np.nan_to_num(np.einsum("...ij,...ji->...i", self.gain, closed) / np.einsum("...ii->...i", closed))

    @cached_property
    def sensitivity(self) -> np.ndarray:
        """Scenarios × frequencies: the largest singular value of S."""
        return 1 / np.linalg.svd(self.gain + np.eye(self.gain.shape[-1]), compute_uv=False)[..., -1]


def loop_response(
    problem: Problem | TracedProblem,
    controller: Controller,
    scenarios: Wanted = None,
    frequencies: ArrayLike | None = None,
    at: str | Sequence[str] | None = None,
) -> LoopResponse:
    """By default from well below the episode's own frequency up to Nyquist's, closely wherever the curve bends.

    A scenario with several operating points is taken at that of its highest Ms. `at` is as `margins` takes it.
    """
    problem, points = traced(problem), break_points(at)
    aim, laws = required_target(problem), Laws.of_controller(problem, controller, points)
    chosen, inputs = chosen_scenarios(problem, scenarios), len(points or problem.interface.inputs)
    _check_size(len(chosen), _POINTS if frequencies is None else np.size(frequencies), inputs)
    plants, rows = distinct(aim, chosen, operating_steps(aim, laws.are_linear(problem)))
    highest: Any = 0
    if rows.shape[1] > 1:
        highest = assess_at(plants, laws, [MarginKey(PEAK, points)])[points].peak_sensitivity[0, rows].argmax(axis=1)
    shown, rows = np.unique(rows[np.arange(len(rows)), highest], return_inverse=True)
    parts = list(assemble(plants.take(shown), laws))
    if any(np.isin(part.fault, (LoopFault.FLAT, LoopFault.RESTLESS)).any() for part in parts):
        raise InputError(
            "This loop has no frequency response: it has no equilibrium, or no gain there. ec.validate says why."
        )
    curves = [
        (part.rows[some], loops.lifted if isinstance(loops, Periodic) else loops, sample_time)
        for part in parts
        for some, loops, sample_time in (
            broken(part, points) if points else [(..., part.loops, part.plant.sample_time)]
        )
    ]
    with np.errstate(all="ignore"):
        grid = _telling(curves[0][1]) / curves[0][2] if frequencies is None else np.ravel(frequencies) * 1.0
        _check_size(len(chosen), len(grid), inputs)
        bands = np.array_split(grid, len(grid) // _FREQUENCIES_AT_ONCE + 1)
        gain = np.empty((len(shown), len(grid), inputs, inputs), complex)
        for own_rows, loops, sample_time in curves:
            for loop, row in enumerate(own_rows):
                gain[row] = np.concatenate([loops.gain(loop, band * sample_time) for band in bands])
    return LoopResponse(grid, np.nan_to_num(gain)[rows])


def _check_size(scenarios: int, frequencies: int, inputs: int) -> None:
    if scenarios * frequencies * inputs**2 > MAX_RESPONSE_VALUES:
        raise InputError(
            f"{scenarios:,} scenarios × {frequencies:,} frequencies × {inputs}² inputs is over the limit of "
            f"{MAX_RESPONSE_VALUES:,} values. Ask for fewer scenarios or frequencies at a time."
        )


def _telling(loops: Loops) -> np.ndarray:
    """A frequency grid that includes the first loop's poles and peak, and is refined wherever its curve jumps."""
    loops, slowest = loops.take(np.arange(1)), min(0.3 / loops.steps, 0.003)
    poles, delay = loops.landmarks(0)
    beside = poles[:, None] * (1 + np.array([-1e-6, 1e-6]))  # on an undamped pole, L is inf
    marks = np.append(
        beside, tap_peaks(loops, 0.0, True)[0, 1] if isinstance(loops, Tapped) else follow(loops, Sought.PEAK)[2]
    )
    grid = np.union1d(np.geomspace(slowest, np.pi, _POINTS), marks[(marks > slowest) & (marks < np.pi)])
    gain = loops.gain(0, grid)
    for _ in range(_HALVINGS):
        sizes, moves = (np.linalg.norm(values, axis=(1, 2)) for values in (gain, np.diff(gain, axis=0)))
        sizes = np.maximum(sizes[1:], sizes[:-1])
        jumps = ((moves > _MOST_MOVE * sizes) | (np.diff(grid) * delay > 1)) & (sizes > 0.02) & (sizes < 1e3)
        places = np.flatnonzero(jumps)[: _MOST_POINTS - len(grid)] + 1
        if not len(places):
            break
        middles = (grid[places - 1] + grid[places]) / 2
        grid, gain = np.insert(grid, places, middles), np.insert(gain, places, loops.gain(0, middles), axis=0)
    return grid


def to_system(controller: Controller) -> StateSpace:
    """A linear controller as a discrete python-control system, from its readings and setpoints to its commands.

    Signals are departures from an operating point, and limits are left out. Close the loop with `sign=1`.
    """
    import control

    if not isinstance(controller, Controller):
        raise InputError(f"Expected a controller, such as result.controller, but got {controller!r}.")
    interface = controller.design.interface
    jacobians, to_features = exact_jacobians(controller), feature_jacobians(interface.featurize)
    if jacobians is None or not is_linear(interface.featurize):
        raise InputError(
            f"This {controller.design.family} controller{' has features that are' if jacobians is not None else ' is'} "
            "not linear, so no one system stands for it. ec.loop_response(problem, controller) linearises it."
        )
    features, inputs = len(interface.features), len(interface.inputs)
    from_signals = jacobians[0, :, :features] @ to_features(np.zeros(sum(interface.featurize.arguments)))
    from_memory = jacobians[0, :, features:]
    names: dict[str, Any] = {
        "inputs": [*interface.readings, *(f"{name}_setpoint" for name in interface.setpoints)],
        "outputs": interface.input_names,
    }
    # python-control keeps the dot for naming a subsystem's signals.
    names = {key: [name.replace(".", "_") for name in group] for key, group in names.items()}
    return control.ss(
        from_memory[inputs:], from_signals[inputs:], from_memory[:inputs], from_signals[:inputs], interface.dt, **names
    )
