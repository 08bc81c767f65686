"""Ending a run with gains of exactly 0, which a search on a log scale can only creep towards."""

from __future__ import annotations

from typing import Any

import numpy as np

from evocontrol.controllers.genes import Gene
from evocontrol.run.evolution import Evolution

_FADED = 0.1  # of the end of its range that is nearer to 0
_NEGLIGIBLE = 1e-4  # of the cost


def prune_gains(evolution: Evolution, space: Any, winner: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
    """The winner, with each gain that has faded away set to 0 if that is no worse."""
    for number, gene in enumerate(space if isinstance(space, list) else ()):
        if not (isinstance(gene, Gene) and gene.log and not gene.bounded):
            continue
        if 0 < abs(winner[number]) < _FADED * min(abs(gene.low), abs(gene.high)):
            simpler = winner.copy()
            simpler[number] = 0.0
            winner = simpler if _is_no_worse(evolution, simpler) else winner
    return winner, {}


def _is_no_worse(evolution: Evolution, candidate: np.ndarray) -> bool:
    selection = evolution.selection
    both = np.array([candidate, selection.champion.candidate])
    own, known = selection.score(both, selection.scenarios, selection.options).rank_keys
    costs_no_more = own[-1] <= known[-1] + _NEGLIGIBLE * abs(known[-1])
    return bool((own[:-1] <= known[:-1]).all() and costs_no_more and selection.accepts(candidate))
