"""Linear models of a large law's margins, which have no reverse and are too expensive to difference in every gene."""

from __future__ import annotations

import numpy as np

from evocontrol.search.objective import Sample
from evocontrol.search.space import Space

_NEAR = -0.25  # the excess from which a margin is a constraint
_MOST_CUTS = 6  # linear models that are kept
_NUDGE = 1e-4  # in coordinates
_FADING = 0.8  # of the caution, from one look to the next


class Bundle:
    """Cutting planes. A margin is the worst of several peaks, and one plane would only trade each for the next."""

    STATE = ("excesses", "normals", "caution", "is_broken")

    def __init__(self, space: Space) -> None:
        self.space = space
        self.clear()

    def clear(self) -> None:
        self.excesses, self.normals = np.empty(0), np.empty((0, self.space.size))
        self.is_broken = False  # at the last look
        self.caution = 0.0  # by how much the planes have lately been too hopeful

    def moved(self, move: np.ndarray) -> None:
        self.excesses = self.excesses + self.normals @ move

    def look(self, sample: Sample, point: np.ndarray, stream: int, scales: np.ndarray) -> None:
        """Add a plane for each margin near its limit. `scales` are the genes' derivatives by the coordinates."""
        here, nearby, span = sample.margins(self.space.decode(point))
        # A stable loop's instability is 0, however far from its limit it is.
        is_near = (here > _NEAR) & (here != 0) & np.isfinite(here)
        worst = here[is_near].max(initial=_NEAR)
        self.excesses, self.is_broken = np.minimum(self.excesses, worst), bool(worst > 0)
        self.caution = _FADING * self.caution + (1 - _FADING) * float(min(2 * max(worst, 0), -_NEAR))
        if not is_near.any():
            return
        likely = np.nan_to_num(np.vstack([span(stream) * scales, self.normals[:2]]), posinf=0, neginf=0)
        axes = np.linalg.qr(likely.T)[0].T
        found = nearby(self.space.decode(np.vstack([point, point + _NUDGE * axes])))[:, is_near]
        with np.errstate(invalid="ignore"):
            normals = np.nan_to_num((found[1:] - found[0]).T / _NUDGE, posinf=0, neginf=0) @ axes
        self.excesses = np.r_[here[is_near], self.excesses][:_MOST_CUTS]
        self.normals = np.vstack([normals, self.normals])[:_MOST_CUTS]
