"""A search leaves a few outliers out of a worst-case cost; limits and verdicts take the very worst."""

from dataclasses import replace

import numpy as np

import evocontrol as ec
from evocontrol.engine.scores import Scores


def test_only_a_searchs_cost_leaves_outliers_out():
    plant = ec.Plant(lambda t, x, u, p: [u.u], states={"y": ec.Uniform(0, 1)}, inputs=["u"])
    problem = ec.Problem(plant, dt=1, duration=2, minimize=ec.IAE("y").worst(), require=[ec.Effort() <= 3998])
    values, outcome = np.arange(4000.0)[None], np.zeros((1, 4000), int)
    verdict = Scores.of(problem.traced, [values, values], outcome + 2, outcome)
    search = replace(verdict, cautious=True, outliers=4)
    assert (verdict.cost[0], search.cost[0]) == (3999, 3995)
    assert not search.feasible[0]
    assert search.hardest(0).tolist() == [*range(3999, 3985, -1), 3999, 3998]
