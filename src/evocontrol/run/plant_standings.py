"""A batch's scores on a traced plant, as the evolution loop reads them."""

from __future__ import annotations

import numpy as np

from evocontrol.engine.scores import Scores
from evocontrol.linear.margins import STABILITY
from evocontrol.run.fitness_shaping import guided
from evocontrol.run.task import Standings
from evocontrol.validation.advice import met_together

_RETEST_WEIGHT = 1e-6  # keeps a failure after the declared duration ahead of any within it


class PlantStandings(Standings):
    """`retests` is how far each candidate falls short of the hurdles that others have failed, and `miss` says which."""

    def __init__(self, scores: Scores, retests: np.ndarray | None = None, miss: str = "", work: float = 0.0) -> None:
        self.scores, self.work, self._retest_miss = scores, scores.work + work, miss
        self.rank_keys, self.feasible = scores.rank_keys, scores.feasible
        if retests is not None:
            self.rank_keys[:, 0] += _RETEST_WEIGHT * retests
            self.feasible &= retests == 0

    def hardest(self, candidate: int) -> np.ndarray:
        return self.scores.hardest(candidate) if self.scores.problem.wants_safety else np.empty(0, int)

    def most_fragile(self, candidate: int) -> list[int]:
        margins = {n: m for n, m in enumerate(self.scores.problem.scoring.measures) if isinstance(m.source, str)}
        # Stability alone does not say which loops are near to losing it.
        if all(m.source == STABILITY for m in margins.values()):
            return []
        if any(m.combine not in ("max", "min") for m in margins.values()):
            return []
        # Only a few are kept, so those of the margins that are nearest to their limits come first.
        limits, combined = self.scores.problem.scoring.requirements, self.scores.combined
        excess = {each.formula.lone_measure: self.scores.excess(each, combined)[candidate] for each in limits}
        tightest = sorted(margins, key=lambda n: -excess.get(n, np.inf))
        found = [(margins[n], self.scores.values[n][candidate]) for n in tightest]
        return [int(np.argmax(v if m.combine == "max" else -v)) for m, v in found if m.source != STABILITY or v.any()]

    def met_together(self) -> set[int]:
        return met_together(self.scores)

    def shaped_rank_keys(self, urgency: float) -> np.ndarray | None:
        return guided(self.scores, urgency)

    def missed(self, candidate: int) -> str:
        scores = self.scores
        lost, timeouts, violation = scores.shortfalls[candidate]
        if not violation or lost or timeouts:
            return "episodes fail" if lost else "episodes run out of time" if timeouts else self._retest_miss

        def of_candidate(values: np.ndarray) -> float:
            return float(np.broadcast_to(values, scores.cost.shape)[candidate])

        limits, combined = scores.problem.scoring.requirements, scores.combined
        limit = max(limits, key=lambda each: of_candidate(scores.excess(each, combined)))
        value = of_candidate(limit.formula.graph(combined)[0])
        place = limit.formula.lone_measure
        if place is not None and scores.problem.scoring.measures[place].grades_instability(value):
            return "its loop is unstable, or has no margin"
        return f"{limit.formula.label} is {value:.4g}, and must be {limit.sense} {limit.limit:.4g}"
