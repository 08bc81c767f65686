"""Specs that ask for more than the sensors can see.

A made-up response is put through the problem's own metrics: first on target from the first step, then off by one
count or by the noise. A spec that passes the first and not the second is finer than that sensor.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from evocontrol.engine.scores import Scores
from evocontrol.model.metrics import Outcome
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import TracedProblem
from evocontrol.reading.probe import noise_sizes
from evocontrol.validation.wording import limit_text

_SCENARIOS = 32  # in which the made-up responses are scored
_STEPS = 24  # of each
_NUDGE = 1e-6  # of a state, for the readings' finite differences


def blind_spots(problem: TracedProblem, scenarios: Scenarios) -> list[str]:
    blurs = _blurs(problem)
    if not blurs:
        return []
    offsets = np.zeros((1 + 2 * len(blurs), len(problem.interface.readings)))
    for n, (sensor, (size, _)) in enumerate(blurs.items()):
        offsets[[1 + 2 * n, 2 + 2 * n], sensor] = size, -size
    with np.errstate(all="ignore"):
        scores, scoring = _scores(problem, scenarios.take(slice(_SCENARIOS)), offsets), problem.scoring
    broken: dict[str, Any] = {
        limit_text(limit.formula.label, limit.sense, limit.limit): scores.excess(limit, scores.combined) > 0
        for limit in scoring.requirements
    }
    for measure, values in zip(scoring.measures, scores.values, strict=True):
        if measure.ceiling is not None and not any(measure.label in name for name in broken):
            broken[f"The band of {measure.label}"] = (values > measure.ceiling).any(axis=1)
    texts = [text for _, text in blurs.values()]
    return [
        f"{name} is finer than {texts[(np.argmax(misses) - 1) // 2]}."
        for name, misses in broken.items()
        if misses.any() and not misses[0]
    ]


def _blurs(problem: TracedProblem) -> dict[int, tuple[float, str]]:
    """For each sensor with noise or a resolution, the largest error that it cannot see, and that in words."""
    names, found = problem.interface.readings, {}
    for n, (name, resolution, noise) in enumerate(zip(names, problem.resolutions, noise_sizes(problem), strict=True)):
        if size := max(resolution, noise):
            found[n] = size, f"the {'resolution' if resolution >= noise else 'noise'} of sensor {name} ({size:.3g})"
    return found


def _scores(problem: TracedProblem, scenarios: Scenarios, offsets: np.ndarray) -> Scores:
    """One candidate for each row of `offsets`, whose true readings stay that far from their setpoints or from 0."""
    interface, scoring, shape = problem.interface, problem.scoring, (len(offsets), len(scenarios))
    quantities, draws = scenarios.quantities(problem), [0.5] * len(problem.redraw_periods)
    start, inputs = np.array(quantities[: len(problem.states)]), [entry.start for entry in interface.inputs]

    def true(state: Any) -> np.ndarray:
        values = problem.sensing([0, 0.0], quantities, draws, state, inputs)
        return np.array([np.broadcast_to(value, len(scenarios)) for value in values], dtype=float)

    first = true(start)
    jacobians = np.array([(true(start + _NUDGE * unit[:, None]) - first) / _NUDGE for unit in np.eye(len(start))])
    inverse = np.linalg.pinv(np.nan_to_num(jacobians, posinf=0, neginf=0).T)  # scenarios × states × readings
    accumulators = scoring.begin([0, 0.0], quantities, draws, start, inputs, first)
    for step in sorted(set(problem.spread_steps(_STEPS).tolist())):
        situation = [step, (step + 1) * problem.dt], quantities, draws
        setpoints = dict(zip(interface.setpoints, problem.schedule(*situation)[len(problem.params) :], strict=True))
        targets = np.array([np.broadcast_to(setpoints.get(name, 0.0), len(scenarios)) for name in interface.readings])
        readings = targets[:, None, :] + offsets.T[:, :, None]
        state = start[:, None, :] + np.einsum("sxy,yns->xns", inverse, readings - first[:, None, :])
        accumulators = scoring.update(*situation, state, inputs, readings, accumulators)[:-2]
    metrics = scoring.finish(accumulators, [problem.steps, int(Outcome.TIMEOUT)])
    values = [
        np.broadcast_to(np.nan if isinstance(m.source, str) else metrics[m.source], shape) for m in scoring.measures
    ]
    return Scores.of(problem, values, np.full(shape, problem.steps), np.zeros(shape, np.int8))
