"""What is remembered of each species from one generation to the next."""

from __future__ import annotations

import numpy as np

from evocontrol.search.ranking import better

SMOOTHING = 0.25  # the weight of the latest batch in a species' standing under noise


class Species:
    """Arrays by species, the oldest first. A new species is only in `ids` until it has been scored."""

    STATE = ("founded", "ids", "idle", "records", "standings")

    def __init__(self, founded: int = 0) -> None:
        self.founded = founded
        self.ids = np.empty(0, np.int64)  # kept for life
        self.idle = np.empty(0, np.int64)  # generations since the record was set
        self.records, self.standings = np.empty((0, 0)), np.empty(0)

    def found(self, count: int) -> None:
        self.ids = np.concatenate((self.ids, self.founded + 1 + np.arange(count)))
        self.founded += count

    def keep(self, kept: np.ndarray) -> None:
        self.ids, self.idle = self.ids[kept], self.idle[kept]
        self.records, self.standings = self.records[kept], self.standings[kept]

    def observe(self, champion_costs: np.ndarray, shares: np.ndarray, noisy: bool) -> None:
        """Count the generations since each species last did better than ever."""
        known = len(self.idle)
        scores, standings = champion_costs, shares.copy()
        if noisy:
            # Costs of different batches cannot be compared, and a champion may be lucky. How all the members
            # rank against the other species, over several batches, suffers from neither.
            standings[:known] += (1 - SMOOTHING) * (self.standings - shares[:known])
            scores = -standings[:, None]
        idle = np.zeros(len(shares), np.int64)
        if known:
            stuck = (~better(scores[:known], self.records)).nonzero()[0]
            idle[stuck], scores[stuck] = self.idle[stuck] + 1, self.records[stuck]
        self.records, self.standings, self.idle = scores, standings, idle
