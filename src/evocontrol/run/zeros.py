"""Ending a run with gains of exactly 0, which a search on a log scale can only creep towards."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from evocontrol.controllers.genes import Gene
from evocontrol.run.evolution import Evolution
from evocontrol.run.task import Lessons

_FADED = 0.1  # of the end of its range that is nearer to 0
_NEGLIGIBLE = 1e-4  # of the cost


def choose(evolution: Evolution, space: Sequence[Gene]) -> tuple[np.ndarray, dict[str, Any]]:
    """The champion, with each gain that has faded away set to 0 if that is no worse."""
    winner = evolution.selection.champion
    for number, gene in enumerate(space):
        if gene.log and not gene.bounded and 0 < abs(winner[number]) < _FADED * min(abs(gene.low), abs(gene.high)):
            simpler = winner.copy()
            simpler[number] = 0.0
            winner = simpler if _is_no_worse(evolution, simpler) else winner
    return winner, {}


def _is_no_worse(evolution: Evolution, candidate: np.ndarray) -> bool:
    """Than the champion, on all that the champion has passed."""
    task, form, selection = evolution.task, evolution.form, evolution.selection
    standings = task.score(
        form, np.array([candidate, selection.champion]), selection.scenarios, lessons=Lessons(selection.late)
    )
    (own, known), cost = standings.levels, standings.levels[0, -1]
    if not ((own[:-1] <= known[:-1]).all() and cost <= known[-1] + _NEGLIGIBLE * abs(known[-1])):
        return False
    if not selection.feasible:
        return True
    if not task.confirms(form, candidate) or task.late_failures(form, candidate, selection.first)[0].size:
        return False
    return not selection.solved or (selection.reaches_goal(cost, True) and task.passes_trials(form, candidate))
