import math

import numpy as np
import pytest
from verdict_plants import fixed_law, idle, lag, lottery

import evocontrol as ec


def proportional(problem, gain):
    return fixed_law(problem, lambda f, g, m: [gain * f.y_error])


def by_name(validation):
    return {tolerance.name: tolerance for tolerance in validation.tolerances}


@pytest.fixture(scope="module")
def loop():
    """4 exp(-0.1 s) / (s + 1), whose final value of 0.8 must stay from 0.75 to 0.85."""
    require = [ec.Final("y") >= 0.75, ec.Final("y") <= 0.85]
    problem = lag(actuator=ec.Actuator(delay=0.1), require=require, dt=0.004)
    return ec.validate(problem, proportional(problem, 4), baselines=False)


def test_the_edges_of_the_specs_are_the_analytic_ones(loop):
    low, high = by_name(loop)["gain"].specs
    assert 0.75 <= low.value < 0.75 * 1.01 and low.broke == "Final('y')"
    assert 0.85 / 0.15 / 4 / 1.01 < high.value <= 0.85 / 0.15 / 4


def test_the_edge_of_stability_is_the_delay_margin(loop):
    crossover = math.sqrt(15)
    longest = (math.pi - math.atan(crossover)) / crossover - 0.002
    found = by_name(loop)
    assert found["u.delay"].stable[1].value == pytest.approx(longest, rel=0.02)
    assert found["y.sensor_delay"].stable[1].value == pytest.approx(longest - 0.1, rel=0.02)
    assert found["u.delay"].stable[1].broke == "stability"


def test_a_side_that_never_breaks_says_so(loop):
    assert by_name(loop)["gain"].stable[0].broke == "" and "0.1* to" in str(loop)


def test_the_map_shows_where_two_uncertain_params_fail():
    plant = ec.Plant(
        lambda t, x, u, p: [p.a + 2 * p.b + 0 * p.idle + 0 * u.u],
        discrete=True,
        states={"x": 0.0},
        inputs={"u": ec.Actuator()},
        params={"idle": ec.Uniform(1, 2), "a": ec.Uniform(1, 2), "b": ec.Uniform(-1, 1)},
    )
    problem = ec.Problem(plant, dt=1, duration=4, require=ec.Final("x") <= 4.5)
    grid = ec.validate(problem, fixed_law(problem, lambda f, g, m: [0.0]), baselines=False).failure_map
    assert dict(zip(grid.names, grid.declared, strict=True)) == {"a": (1, 2), "b": (-1, 1)}
    at = dict(zip(grid.names, np.meshgrid(*grid.values), strict=True))
    assert (np.array(grid.specs) == (at["a"] + 2 * at["b"] <= 4.5)).all()
    assert 0 < np.mean(grid.specs) < 1 == np.min(grid.stable)


def test_a_stiffer_plant_is_not_mistaken_for_a_broken_one():
    plant = ec.Plant(
        lambda t, x, u, p: [(np.tanh(u.u) - x.y) / p.tau * (1 + x.y**2)],
        states={"y": 0.0},
        inputs={"u": ec.Actuator()},
        params={"tau": 0.1},
    )
    problem = ec.Problem(plant, dt=0.1, duration=3, setpoints={"y": 0.5}, require=ec.Final("y") <= 0.6)
    validation = ec.validate(problem, fixed_law(problem, lambda f, g, m: [0.5]), baselines=False)
    assert by_name(validation)["tau"].specs[0].broke == ""


def test_an_unstable_loop_has_a_map_but_no_tolerance():
    problem = lag(actuator=ec.Actuator(delay=0.5, limit=5), minimize=ec.IAE("y"))
    validation = ec.validate(problem, proportional(problem, 5), baselines=False)
    assert validation.tolerances == () and 0 < np.mean(validation.failure_map.stable) < 1


def test_a_mean_that_is_met_holds_over_the_whole_declared_range():
    problem = lottery(require=ec.Final("x").mean() <= 0.6)
    validation = ec.validate(problem, idle(problem), baselines=False, scenarios=200)
    assert validation.feasible and by_name(validation)["draw"].specs[1].value == pytest.approx(1, abs=0.02)
