"""Whether a log was taken in closed loop."""

from __future__ import annotations

import numpy as np

from evocontrol.identify.fitting.least_squares import Estimate

_EARLIER_MOVES = 3  # of an input, which may explain its next
_REACTIONS = 3  # points, within which a controller answers a reading
_CERTAIN = 5.0  # deviations


def has_feedback(estimate: Estimate) -> bool:
    """Whether some input answers what was new in a reading. Only the signs count, so setpoint steps do not drown it."""
    experiment = estimate.experiment
    news = np.sign(estimate.noise.whitened(estimate.errors))
    for record, span in zip(experiment.records, experiment.points.spans, strict=True):
        for held in record.inputs if len(record.times) > 10 * _EARLIER_MOVES else ():
            moves = np.diff(held.at(record.times), prepend=held.levels[0])
            # Large moves would set the regression, and they are the setpoint's.
            small = np.clip(moves, *np.quantile(moves, [0.05, 0.95]))
            earlier = np.array([np.roll(small, age) for age in range(1, _EARLIER_MOVES + 1)]).T
            surprises = np.sign(moves - earlier @ np.linalg.lstsq(earlier, small)[0]) * (moves != 0)
            surprises -= surprises.mean()
            for age in range(_REACTIONS):
                agreement = news[:, span] @ np.roll(surprises, -age)
                if np.abs(agreement).max() > _CERTAIN * np.linalg.norm(surprises) > 0:
                    return True
    return False
