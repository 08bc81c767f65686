"""The rule that tells when a run has stopped making progress. It counts generations and work, never seconds."""

from __future__ import annotations

from typing import NamedTuple

from evocontrol.run.rank import Rank

_VIOLATION_GAIN = 0.03  # a broken limit that closes more slowly than this would stay broken for hours


class Wait(NamedTuple):
    """A time without progress. It is over once both this many generations and this much work have gone by."""

    generations: float
    work: float
    work_share: float = 0.0  # or this share of the work up to the last progress, if that is more


class Patience(NamedTuple):
    """What a task counts as progress, and how long it waits for more: until any of `waits` is over."""

    gain: float  # the share by which the champion's cost must fall
    waits: tuple[Wait, ...]
    reason: str = "there was no progress in the last {} generations"


class StoppingRule:
    """Remembers the champion's last progress."""

    STATE = ("mark", "generation", "work")

    def __init__(self) -> None:
        self.mark: tuple[float, ...] = Rank()
        self.generation, self.work = 0, 0.0

    def observe(self, rank: Rank, generation: int, work: float, patience: Patience) -> bool:
        """Take in the champion's rank after so many generations and so much work. Returns whether it is progress."""
        mark, gain = Rank(*self.mark), patience.gain
        if rank.only_breaks_limits:  # so its cost is of no interest yet
            mark, gain = mark._replace(cost=rank.cost), _VIOLATION_GAIN
        if has_gained := rank.gains_on(mark, gain):
            self.renew(rank, generation, work)
        return has_gained

    def renew(self, rank: Rank, generation: int, work: float) -> None:
        self.mark, self.generation, self.work = rank, generation, work

    def idleness(self, generation: int, work: float, patience: Patience) -> float:
        """The share of the patience that is used up. At 1 the run has stalled."""
        return max(
            min(
                (generation - self.generation) / wait.generations,
                (work - self.work) / max(wait.work, wait.work_share * self.work, 1.0),
            )
            for wait in patience.waits
        )
