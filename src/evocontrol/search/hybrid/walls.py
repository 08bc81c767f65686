"""Limits that have no gradient on the side where they are met, such as the edge of stability."""

from __future__ import annotations

import numpy as np

_MOST = 8  # walls that are remembered
_LIFE = 16  # steps; a wall is flat only near where it was met
_STIFFNESS = 100.0  # of a wall beside the other limits, so that no step crosses it to save cost


class Walls:
    """Planes in a search's coordinates, the newest first."""

    STATE = ("normals", "offsets", "met_at")

    def __init__(self, size: int) -> None:
        self.normals, self.offsets, self.met_at = np.empty((0, size)), np.empty(0), np.empty(0, int)

    def add(self, normal: np.ndarray, through: np.ndarray, step: int) -> None:
        self.normals = np.vstack([normal, self.normals])[:_MOST]
        self.offsets, self.met_at = np.r_[normal @ through, self.offsets][:_MOST], np.r_[step, self.met_at][:_MOST]

    def forget_old(self, step: int) -> None:
        is_new = self.met_at > step - _LIFE
        self.normals, self.offsets, self.met_at = self.normals[is_new], self.offsets[is_new], self.met_at[is_new]

    def as_limits(self, point: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their excesses at a point, and the Jacobian of those along the axes."""
        jacobian = self.normals @ axes
        scales = _STIFFNESS / np.maximum(np.linalg.norm(jacobian, axis=1), np.finfo(np.float32).tiny)
        return np.minimum(self.normals @ point - self.offsets, 0) * scales, jacobian * scales[:, None]
