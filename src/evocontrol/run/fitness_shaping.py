"""What a search ranks by while its candidates are far from meeting the specs.

The strict order is a trap there: doing nothing never crashes, so it beats a candidate that swings a pendulum up in
fifteen episodes and crashes in one, and a worst case cannot tell that candidate from one that never gets there.
The champion is always chosen by the strict order.
"""

from __future__ import annotations

import numpy as np

from evocontrol.engine.jobs import time_lost
from evocontrol.engine.scores import Scores
from evocontrol.model.metrics import Outcome

_EARLY = 0.1  # what failing at once adds to failing at the very end
_SAME_TIME = 0.05  # the share by which episodes' lengths may differ and count as ending at one deadline
_OPPOSED = -0.25  # the correlation below which a low cost is bought by breaking the specs
_FAR = np.log(2)  # a miss by as much again as the limit
_MISS_WEIGHT = 0.3  # beside the logarithm of the cost, which is the smoother guide


def is_far(scores: Scores) -> bool:
    """Whether every candidate has an episode that fails or misses a spec by far. Margins can then wait."""
    return _may_shape(scores) and bool(_far_misses(scores, _misses(scores)).any(axis=1).all())


def _may_shape(scores: Scores) -> bool:
    return scores.problem.wants_safety and not scores.problem.scoring.limits_failures


def _far_misses(scores: Scores, misses: np.ndarray) -> np.ndarray:
    return np.asarray((time_lost(scores.steps, scores.outcome, scores.problem.steps) > 0) | (misses >= _FAR))


def guided(scores: Scores, urgency: float = 1.0) -> np.ndarray | None:
    """Rank keys that begin with how far each candidate's average episode falls short. None once that is not needed."""
    problem = scores.problem
    if not _may_shape(scores) or scores.feasible.mean() > 0.5:
        return None
    lost, misses = time_lost(scores.steps, scores.outcome, problem.steps), _misses(scores)
    failed, shares = lost > 0, _far_misses(scores, misses)[:, : scores.random_count].mean(axis=1)
    if np.median(shares) <= 0.5 and not shares.all():  # most do fairly well, and one comes near in all its episodes
        return None
    worst = misses.max(initial=0, where=~failed)
    at_a_deadline = np.isclose(scores.steps, np.median(scores.steps), rtol=_SAME_TIME).mean() > 0.5
    if not (worst or at_a_deadline):  # how long episodes last shows the way
        return None
    # An episode that failed counts as a little worse than the worst that did not.
    shortfall = urgency * _MISS_WEIGHT * np.where(failed, worst + _EARLY * lost, misses).mean(axis=1)
    shortfall += (failed | (misses > 0)).any(axis=1) * _hint(scores, lost, misses)
    shortfall[(scores.outcome == Outcome.DIVERGED.value).any(axis=1)] = np.inf
    return np.column_stack([shortfall, scores.rank_keys[:, 1:]])


def _misses(scores: Scores) -> np.ndarray:
    """How far each episode breaks the spec that it breaks most. Margins can wait until the target is reached.

    A sum would reward standing still, which meets every limit on effort and speed.
    """
    scoring = scores.problem.scoring
    values = [
        own if measure.combine in ("max", "min") else combined[:, None]
        for measure, own, combined in zip(scoring.measures, scores.values, scores.combined, strict=True)
    ]
    total = (scores.outcome == Outcome.TIMEOUT.value) * float(scoring.can_succeed)
    for requirement in scoring.requirements:
        used = zip(scoring.measures, requirement.formula.graph.used(0), strict=True)
        if any(uses and isinstance(measure.source, int) for measure, uses in used):
            total = np.maximum(total, np.log1p(np.clip(scores.excess(requirement, values), 0, 1e300)))
    return total


def _hint(scores: Scores, lost: np.ndarray, misses: np.ndarray) -> np.ndarray | float:
    """By what share the cost is above the lowest, since it may show a way where the specs are flat.

    Time lost to a failure is charged at the highest rate of any episode, so that ending early saves nothing.
    """
    objective = scores.problem.scoring.objective
    if objective is None:
        return 0.0
    with np.errstate(all="ignore"):
        costs = objective.graph(scores.values)[0] + np.zeros_like(lost)
        whole = lost == 0
        if whole.sum() > 2 and np.corrcoef(costs[whole], misses[whole])[0, 1] < _OPPOSED:
            return 0.0
        rates = costs * scores.problem.steps / scores.steps
        costs = (costs + lost * rates.max(initial=0, where=np.isfinite(rates))).mean(axis=1)
        known = costs[np.isfinite(costs)]
        if not known.any():
            return 0.0
        shares = np.log(costs / known.min()) if known.min() > 0 else (costs - known.min()) / np.abs(known).mean()
        return np.where(np.isfinite(costs), shares, np.inf)
