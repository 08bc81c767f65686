import pytest

import evocontrol as ec


def tank(load):
    plant = ec.Plant(
        lambda t, x, u, p: [u.flow - load], states=["level"], inputs={"flow": ec.Actuator(limit=5, delay=0.3)}
    )
    return ec.Problem(plant, dt=0.1, duration=10, setpoints={"level": 1.0}, minimize=ec.IAE("level"))


@pytest.mark.parametrize("load", [0.0, 0.3])
def test_an_integral_with_nothing_to_do_ends_at_exactly_zero(load):
    result = ec.evolve(tank(load), ec.PI(b=1), generations=60)
    ki = result.controller.genes["ki"]
    assert ki > 0.05 if load else ki == 0
    assert result.feasible
    assert -2e-3 < result.cost / result.history[-1].champion - 1 < 2e-4  # the last challenge may still gain a little


def test_a_faded_gain_that_matters_is_kept():
    problem = tank(1e-3).replace(minimize=ec.Final(lambda s: abs(s.x.level - 1)))
    faint = ec.pid_controller(problem, kp=1.0, ki=1e-3)
    assert 0 < ec.evolve(problem, ec.PI(b=1), start=faint, generations=1).controller.genes["ki"] < 3e-3


def test_a_run_goes_on_from_a_gain_of_zero():
    start = ec.pid_controller(tank(0.0), kp=1.5)
    assert (
        ec.evolve(tank(0.0), ec.PI(b=1), start=start, generations=1).cost <= ec.simulate(tank(0.0), start).cost * 1.0001
    )
