"""The inner search: small evolution strategies, side by side, each on the constants of one formula.

Each is the matrix adaptation strategy of Beyer and Sendhoff, which learns like CMA-ES but factors no matrix. It
works on the logarithms of the constants, so their sizes do not matter.
"""

from __future__ import annotations

import numpy as np

from evocontrol.controllers.formula.trees import Trees
from evocontrol.search.gp.breeding import rounded
from evocontrol.search.ranking import better

SAMPLES = 12  # in each generation, besides the mean
_RAW = np.log((SAMPLES + 1) / 2 / np.arange(1, SAMPLES + 1)).clip(min=0)
_WEIGHTS = _RAW / _RAW.sum()
_MASS = 1 / (_WEIGHTS**2).sum()
_WIDEST_STEP = 1.5  # in a constant's logarithm
_FARTHEST = 20.0  # that this logarithm may move in all
_MOST_TUNED = 16  # constants at once; of more, a random choice
_PATIENCE = 6  # generations without a record, and one more for each constant
_PROGRESS = 1e-3  # the relative gain in cost that counts


def gains(costs: np.ndarray, records: np.ndarray) -> np.ndarray:
    """Row by row, whether the costs beat the record by enough to go on for."""
    return better(np.where(np.isclose(costs, records, rtol=_PROGRESS, atol=0), records, costs), records)


class Tuners:
    STATE = ("codes", "values", "columns", "active", "mean", "shape", "path", "record", "idle", "busy")

    def __init__(self, count: int, length: int) -> None:
        n = min(length, _MOST_TUNED)
        self.codes, self.values = np.zeros((count, length), np.int8), np.zeros((count, length))
        self.columns = np.zeros((count, n), int)  # the nodes that are tuned, where `active`
        self.active = np.zeros((count, n), bool)
        self.mean, self.path = np.zeros((count, n)), np.zeros((count, n))
        self.shape = np.zeros((count, n, n))  # turns standard normal draws into steps
        self.record, self.idle = np.zeros((count, 0)), np.zeros(count, int)
        self.busy = np.zeros(count, bool)
        self._normals = np.empty(0)

    def begin(self, slots: np.ndarray, trees: Trees, rng: np.random.Generator) -> None:
        tunable, n = trees.tunable(), self.mean.shape[1]
        self.codes[slots], self.values[slots] = trees
        self.columns[slots] = columns = np.argsort(rng.random(tunable.shape) - tunable, axis=1)[:, :n]
        self.active[slots] = active = np.take_along_axis(tunable, columns, axis=1)
        steps = 0.03 * 15 ** rng.random(len(slots))
        self.shape[slots] = np.eye(n) * (steps[:, None] * active)[:, None]
        self.mean[slots] = self.path[slots] = self.idle[slots] = 0
        self.record[slots], self.busy[slots] = np.inf, active.any(axis=1)

    def propose(self, rng: np.random.Generator) -> Trees:
        """For each busy tuner, its mean and then its samples."""
        busy = np.flatnonzero(self.busy)
        self._normals = rng.standard_normal((len(busy), SAMPLES, self.mean.shape[1])) * self.active[busy, None]
        steps = self._normals @ self.shape[busy].mT
        logs = self.mean[busy, None] + np.concatenate([np.zeros_like(steps[:, :1]), steps], axis=1)
        slots = busy.repeat(SAMPLES + 1)
        values, factors = self.values[slots], np.exp(logs.clip(-_FARTHEST, _FARTHEST))
        values[np.arange(len(slots))[:, None], self.columns[slots]] *= factors.reshape(len(slots), logs.shape[2])
        return rounded(Trees(self.codes[slots], values))

    def learn(self, costs: np.ndarray) -> None:
        """From the rank keys of what was proposed."""
        busy, key_count = np.flatnonzero(self.busy), costs.shape[1]
        if not self.record.size:
            self.record = np.full((len(self.busy), key_count), np.inf)
        sampled = costs.reshape(len(busy), SAMPLES + 1, key_count)[:, 1:]
        order, rows = np.lexsort(sampled.transpose(2, 0, 1)[::-1]), np.arange(len(busy))
        normals, shape, active = self._normals[rows[:, None], order], self.shape[busy], self.active[busy]
        n = active.sum(axis=1)[:, None]
        step = _WEIGHTS @ normals
        self.mean[busy] += (shape @ step[..., None])[..., 0]

        memory = (_MASS + 2) / (_MASS + n + 5)
        path = self.path[busy] = (1 - memory) * self.path[busy] + np.sqrt(_MASS * memory * (2 - memory)) * step
        rank_one = (2 / ((n + 1.3) ** 2 + _MASS))[..., None]
        rank_mu = (2 * (_MASS - 2 + 1 / _MASS) / ((n + 2) ** 2 + _MASS))[..., None]
        unit = np.eye(active.shape[1])
        change = rank_one * (path[..., None] * path[:, None] - unit)
        change += rank_mu * ((normals.mT * _WEIGHTS) @ normals - unit)
        shape = shape + shape @ change / 2
        growth = np.exp((memory / 2 * ((path**2).sum(axis=1, keepdims=True) / n - 1)).clip(max=1))
        self.shape[busy] = shape * np.minimum(growth[..., None], _WIDEST_STEP / abs(shape).max((1, 2), keepdims=True))

        typical = sampled[rows, order[:, SAMPLES // 4]]
        gained = gains(typical, self.record[busy])
        self.record[busy[gained]] = typical[gained]
        self.idle[busy] = np.where(gained, 0, self.idle[busy] + 1)
        self.busy[busy] = self.idle[busy] < _PATIENCE + n[:, 0]
