"""Linear models of a large law's margins, which have no reverse and are too dear to difference in every gene."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from evocontrol.search.hybrid.eigenbasis import Eigenbasis
from evocontrol.search.objective import Sample
from evocontrol.search.space import Space

_NEAR = -0.1  # the excess from which a margin is a constraint
_MOST_CUTS = 6
_DIRECTIONS = 31  # along which margins are differenced
_NUDGE = 1e-4  # in coordinates
_FADING = 0.8  # of the caution, from one look to the next


class Bundle:
    """Cutting planes. A margin is the worst of several peaks, and one plane would only trade each for the next."""

    STATE = ("excesses", "normals", "caution")

    def __init__(self, space: Space) -> None:
        self.space = space
        self.clear()

    def clear(self) -> None:
        self.excesses, self.normals = np.empty(0), np.empty((0, self.space.size))
        self.caution = 0.0  # by how much the planes have lately been too hopeful

    def moved(self, move: np.ndarray) -> None:
        self.excesses = self.excesses + self.normals @ move

    def look(
        self,
        sample: Sample,
        point: np.ndarray,
        gradients: Iterable[np.ndarray],
        basis: Eigenbasis,
        sizes: np.ndarray,
    ) -> None:
        """Add a plane for each margin that is near its limit. It is exact for steps along these `gradients`.

        A step is a gradient in the `basis`, divided by `sizes`.
        """
        here, nearby = sample.margins(self.space.decode(point))
        # A stable loop's instability is 0, however far from its limit it is.
        is_near = (here > _NEAR) & (here != 0) & np.isfinite(here)
        worst = here[is_near].max(initial=_NEAR)
        self.excesses = np.minimum(self.excesses, worst)
        self.caution = _FADING * self.caution + (1 - _FADING) * min(2 * max(worst, 0), -_NEAR)
        if not is_near.any():
            return
        roots = np.sqrt(sizes)  # the axes are orthogonal in the metric, so that a correction stays within their span
        likely = [basis.rotated(each) / roots for each in [*self.normals, *gradients][:_DIRECTIONS]]
        units = np.linalg.qr(np.nan_to_num(likely, posinf=0, neginf=0).T)[0].T
        axes = np.array([basis.rotated(unit / roots, back=True) for unit in units])
        duals = np.array([basis.rotated(unit * roots, back=True) for unit in units])
        lengths = np.linalg.norm(axes, axis=1, keepdims=True)
        axes, duals = axes / lengths, duals * lengths
        found = nearby(self.space.decode(np.vstack([point, point + _NUDGE * axes])))[:, is_near]
        with np.errstate(invalid="ignore"):
            normals = np.nan_to_num((found[1:] - found[0]).T / _NUDGE, posinf=0, neginf=0) @ duals
        self.excesses = np.r_[here[is_near], self.excesses][:_MOST_CUTS]
        self.normals = np.vstack([normals, self.normals])[:_MOST_CUTS]
