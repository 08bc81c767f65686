"""Scenarios whose moments are matched."""

import numpy as np
import pytest
from scipy import stats

import evocontrol as ec
from evocontrol.run.balanced_draws import balanced_draws


def problem_of(*distributions):
    params = {f"p{n}": each for n, each in enumerate(distributions)}
    plant = ec.Plant(lambda t, x, u, p: [u.push + sum(p)], states=["place"], inputs=["push"], params=params)
    return ec.Problem(plant, dt=0.5, duration=1, minimize=ec.IAE("place")).traced


@pytest.mark.parametrize("count", [64, 256, 1024])
def test_each_sample_from_the_front_has_the_exact_mean_and_covariance(count):
    values = balanced_draws(problem_of(*[ec.Normal(1, 2)] * 20), 5000, np.random.default_rng(0)).table[:count, :-1]
    assert values.mean(axis=0) == pytest.approx(1, abs=1e-4)
    assert np.cov(values.T, bias=True) == pytest.approx(4 * np.eye(20), abs=1e-3)


def test_the_distributions_and_their_tails_are_kept():
    problem, rng = problem_of(ec.Normal(0, 1), ec.Uniform(2, 3)), np.random.default_rng(1)
    values = np.vstack([balanced_draws(problem, 4096, rng).table for _ in range(10)])
    assert stats.kstest(values[:, 0], "norm").pvalue > 0.1 and stats.kstest(values[:, 1] - 2, "uniform").pvalue > 0.1
    assert np.mean(np.abs(values[:, 0]) > 3) == pytest.approx(2 * stats.norm.sf(3), rel=0.25)


def test_a_search_is_not_misled_by_the_mean_of_its_scenarios():
    plant = ec.Plant(lambda t, x, u, p: [0.0], states=["place"], inputs=["push"], params={"luck": ec.Normal(0, 1)})
    cost = ec.Integral(lambda s: 1 + s.u.push**2 + 2 * s.p.luck * s.u.push)
    problem = ec.Problem(plant, dt=0.5, duration=1, minimize=cost, rank="cost")
    result = ec.evolve(problem, ec.Law(lambda f, g, m: [g.push], genes={"push": (-1, 1)}), generations=40)
    assert abs(result.controller.genes["push"]) < 0.01
