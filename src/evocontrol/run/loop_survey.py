"""What the plant's frequency response says of PID loops: their pairing, their sign and the size of their gains."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from evocontrol.controllers.pid import PI, PID, PIDForm
from evocontrol.controllers.pid_loops import Gains, Loop
from evocontrol.linear.default_margin import USUAL_PEAK
from evocontrol.linear.law import feature_slopes
from evocontrol.linear.margins import PEAK, chosen_scenarios, for_candidates, linearised
from evocontrol.linear.target import target
from evocontrol.model.traced import TracedProblem

# Laws to try at each crossover frequency ω: kp |P|, ω Ti and ω Td. The plant may need little lead, or much.
_PI_SHAPES = ((0.15, 0.25, 0.0), (0.5, 1.0, 0.0), (0.9, 6.0, 0.0))
_PID_SHAPES = ((0.15, 0.25, 0.1), (0.5, 1.0, 0.2), (0.9, 5.0, 0.3), (0.6, 6.0, 1.4), (0.3, 12.0, 3.0))


def _response(problem: TracedProblem, loops: Sequence[Loop], frequencies: np.ndarray) -> np.ndarray:
    """Frequencies (in radians a step) × the loops' readings × inputs, on the nominal plant or the first case."""
    plant, interface = linearised(problem, chosen_scenarios(problem, None).take([0])), problem.interface
    to_features = feature_slopes(interface.featurize)(np.hstack([plant.readings, plant.setpoints]))[0]
    seen = np.array(
        [to_features[interface.features.index(loop.feature)] * (-1 if loop.is_error else 1) for loop in loops]
    )
    return np.einsum("ly,fyi->fli", seen[:, : len(interface.readings)], plant.sampled.response(0, frequencies))


def pairing(problem: TracedProblem, loops: Sequence[Loop], input_sizes: Sequence[float]) -> Sequence[str] | None:
    """By the relative gain array, at a frequency as slow as an episode."""
    from scipy.optimize import linear_sum_assignment

    if target(problem) is None:
        return None
    response = _response(problem, loops, np.array([1 / problem.steps]))[0] * input_sizes
    response /= np.maximum(np.abs(response).max(axis=1, keepdims=True), 1e-300)
    relative = response * np.linalg.pinv(response).T
    # A negative relative gain changes a loop's sign when the others close.
    misfit = np.abs(np.log(np.abs(relative) + 1e-9)) + 100 * (relative.real <= 0)
    return [problem.interface.input_names[index] for index in linear_sum_assignment(misfit)[1]]


def tuning(problem: TracedProblem, loop: Loop, derivative: bool) -> Gains | None:
    """A brisk one of the robust laws among a coarse spread of both signs, or else the least fragile."""
    if target(problem) is None:
        return None
    slowest = min(3 / problem.steps, 0.03)
    frequencies = np.geomspace(slowest, 1.0, int(5 * np.log10(1 / slowest)) + 1)
    sizes = np.abs(_response(problem, [loop], frequencies)[:, 0, problem.interface.input_names.index(loop.input)])
    tried = [
        Gains(kp := sign * share / size, kp * rate / integral, kp * lead / rate, lead / rate / 10)
        for size, rate in zip(sizes, frequencies / problem.dt, strict=True)
        if 1e-100 < size < 1e100
        for share, integral, lead in (_PID_SHAPES if derivative else _PI_SHAPES)
        for sign in (1, -1)
    ]
    if not tried:
        return None
    form = PIDForm(PID() if derivative else PI(), problem.interface, [loop])
    source = for_candidates(problem, form, np.array([form.row([gains]) for gains in tried]))
    peaks = source(PEAK, chosen_scenarios(problem, None)).max(axis=1)
    robust = [gains for gains, peak in zip(tried, peaks, strict=True) if peak <= max(USUAL_PEAK, peaks.min())]
    return sorted(robust, key=lambda gains: abs(gains.ki))[len(robust) * 3 // 4]
