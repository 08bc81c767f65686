"""The frequencies of loads that repeat, such as an unbalance, a swell or the mains."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from evocontrol.reading.operation import OperatingRange

MOST_WAVES = 3
_SCENARIOS = 8
_MOST_STEPS = 600  # at the end of an episode, over which the forcing is looked at
_ROUNDING = 1e-8  # of the largest singular value
_LEAST_CYCLES = 2  # in an episode; anything slower is only a drift
_AGREEING = 0.1  # the share by which a frequency may differ between scenarios


@lru_cache(maxsize=16)
def wave_frequencies(operation: OperatingRange) -> tuple[float, ...]:
    """In Hz. None, unless the forcing of the plant's rates ends as a sum of a few sines, alike in all scenarios."""
    target, problem = operation.target, operation.target.plant.problem
    plant, steps = target.plant, np.arange(problem.steps)[-min(problem.steps // 2, _MOST_STEPS) :]
    if not plant.graph.used(1, range(plant.states))[-1]:
        return ()
    found = []
    for row in operation.rows[:_SCENARIOS]:
        rates = plant.outputs(target.point, np.c_[np.tile(row[:-1], (len(steps), 1)), steps])[:, : plant.states]
        found.append(turns_in_a_step(np.diff(rates, axis=0)))
    if len({len(each) for each in found}) > 1:
        return ()
    turns = np.median(found, axis=0)
    counts = (np.ptp(found, axis=0) <= _AGREEING * turns) & (turns * problem.steps >= _LEAST_CYCLES)
    return tuple((turns[counts] / problem.dt).tolist())


def turns_in_a_step(signals: np.ndarray) -> np.ndarray:
    """Of the sines that all columns are sums of, if those are few. This is ESPRIT (Roy and Kailath 1989)."""
    if len(signals) < 8 * MOST_WAVES or not np.isfinite(signals).all() or not signals.any():
        return np.empty(0)
    signals = signals[:, signals.any(axis=0)]
    mixed = signals / np.abs(signals).max(axis=0) @ np.random.default_rng(0).uniform(1, 2, signals.shape[1])
    left, sizes, _ = np.linalg.svd(np.lib.stride_tricks.sliding_window_view(mixed, len(mixed) // 4), False)
    basis = left[:, sizes > _ROUNDING * sizes[0]]
    if basis.shape[1] > 2 * MOST_WAVES + 1:
        return np.empty(0)
    poles = np.linalg.eigvals(np.linalg.lstsq(basis[:-1], basis[1:])[0])
    return np.sort(np.angle(poles[(poles.imag > 0) & np.isclose(np.abs(poles), 1, 1e-4)])) / (2 * np.pi)
