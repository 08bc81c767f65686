"""How many fresh scenarios each generation trains on."""

from __future__ import annotations

_SLOW = 0.25  # the share of the patience after which, and after each further one, the scenarios double
_HEAVY_GENERATION = 1e9  # operations; a generation that takes this many is not made heavier


class ScenarioSchedule:
    """A few scenarios at first. They double when progress slows, since chance may then drown the differences."""

    STATE = ("doublings", "doubled_since_progress")

    def __init__(self, first: int, most_doublings: int, heavy: float = _HEAVY_GENERATION) -> None:
        self.first, self.most_doublings, self.heavy = first, most_doublings, heavy
        self.doublings = self.doubled_since_progress = 0

    @property
    def size(self) -> int:
        return self.first << min(max(self.doublings, 0), self.most_doublings)

    def update(self, idleness: float, generation_work: float) -> None:
        """`idleness` is that of the stopping rule."""
        if idleness < _SLOW:
            self.doubled_since_progress = 0
        is_slow = idleness >= _SLOW * (1 + self.doubled_since_progress)
        if is_slow and self.doublings < self.most_doublings and generation_work < self.heavy:
            self.doublings += 1
            self.doubled_since_progress += 1
        elif self.doublings and generation_work > 3 * self.heavy:  # the population has grown instead
            self.doublings -= 1

    def reset(self) -> None:
        self.doublings = 0
