"""The quadratic program of one step, in coordinates in which the curvature is 1."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import casadi
import numpy as np

_ADDED = 8  # pieces that join the program in each round
_ROUNDS = 6  # in which further pieces join the active set


def multipliers(values: np.ndarray, jacobian: np.ndarray, costs: int, most_penalty: float) -> np.ndarray:
    """The weight of each piece's gradient in the step, which is minus their weighted sum.

    The first `costs` pieces are the cost's, and their weights add up to 1. The others must end at 0 or below, unless
    that takes more than `most_penalty` in all. Pieces join the program only once a step would break them.
    """
    found = np.eye(1, len(values), int(values[:costs].argmax()))[0]
    chosen, is_cost = found > 0, np.arange(len(values)) < costs
    for _ in range(_ROUNDS):
        expected = values - jacobian @ (found @ jacobian)
        levels = np.where(is_cost, expected[chosen & is_cost].max(), expected[chosen & ~is_cost].max(initial=0))
        beyond = np.where(chosen | ~jacobian.any(axis=1), 0, expected - levels)
        if not (beyond > 0).any():
            break
        worst = np.argsort(-beyond, kind="stable")[:_ADDED]
        chosen[worst[beyond[worst] > 0]] = True
        solution = _dual(values[chosen], jacobian[chosen], is_cost[chosen], most_penalty)
        if not abs(solution[is_cost[chosen]].sum() - 1) < 0.01:  # the solver has failed
            break
        found[chosen] = solution
    return found


def _dual(values: np.ndarray, jacobian: np.ndarray, is_cost: np.ndarray, most_penalty: float) -> np.ndarray:
    sizes = np.linalg.norm(jacobian, axis=1)
    sizes = np.maximum(sizes, 1e-4 * sizes.max())
    unit = jacobian / sizes[:, None]
    found = _solver(len(values))(
        h=unit @ unit.T + 1e-6 * np.eye(len(values)), g=-values / sizes, a=np.array([is_cost, ~is_cost]) / sizes,
        lba=[1, 0], uba=[1, most_penalty], lbx=0,
    )  # fmt: skip
    return np.asarray(found["x"].full().ravel().clip(min=0) / sizes)


@lru_cache(maxsize=64)
def _solver(count: int) -> Any:
    shapes = {"h": casadi.Sparsity.dense(count, count), "a": casadi.Sparsity.dense(2, count)}
    return casadi.conic("step", "daqp", shapes, {"error_on_fail": False})
