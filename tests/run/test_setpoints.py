"""A law follows any setpoint, though it was trained on one."""

import numpy as np
import pytest

import evocontrol as ec
from evocontrol.model.features import useful_interface
from evocontrol.run.setpoints import as_trained

OVEN = ec.Plant(
    lambda t, x, u, p: [(20 + 2 * u.power - x.wall) / 3, (x.wall - x.air) / 5],
    states={"wall": 20.0, "air": 20.0},
    inputs={"power": ec.Actuator(limit=(0, 100), delay=0.5)},
)


def oven(setpoint, **settings):
    return ec.Problem(OVEN, dt=0.5, duration=60, setpoints={"air": setpoint}, minimize=ec.IAE("air"), **settings)


def last_error(setpoint, controller):
    return ec.simulate(oven(setpoint), controller, duration=300).x.air[-1] - setpoint


@pytest.mark.parametrize(
    "family", [ec.Linear(), ec.Compensator(), ec.MLP(2), ec.Network(), ec.Formula(), ec.Polynomial(2)], ids=repr
)
def test_each_family_is_as_near_to_another_setpoint_as_to_its_own(family, tmp_path):
    result = ec.evolve(oven(60.0), family, generations=30)
    controller = ec.load(result.controller.save(tmp_path / "c.json"))
    assert abs(last_error(60.0, controller)) < 10
    assert last_error(70.0, controller) == pytest.approx(last_error(60.0, controller), abs=0.05)
    assert "power gains 0.5 air_offset" in str(controller)
    again = ec.evolve(oven(60.0), start=controller, generations=1)
    assert again.cost <= result.cost * 1.001
    assert as_trained(again.controller).design.interface == as_trained(controller).design.interface


def test_setpoints_that_only_moved_together_are_followed_apart():
    plant = ec.Plant(
        lambda t, x, u, p: [u.one - x.a + 0.5 * x.b, u.two - x.b],
        states=["a", "b"],
        inputs={name: ec.Actuator(limit=10, delay=0.2) for name in ("one", "two")},
    )
    settings = {"dt": 0.1, "duration": 10, "minimize": ec.IAE("a") + ec.IAE("b")}
    together = ec.Problem(plant, setpoints={"a": ec.Step(1, at=1), "b": ec.Step(2, at=1)}, **settings)
    apart = ec.Problem(plant, setpoints={"a": 1.0, "b": -1.0}, **settings)
    end = ec.simulate(apart, ec.evolve(together, ec.Linear(), generations=80).controller).x
    assert [end.a[-1], end.b[-1]] == pytest.approx([1, -1], abs=0.02)


@pytest.mark.parametrize(
    ("setpoint", "has_bias", "expected"),
    [
        (ec.Uniform(50, 70), False, ("wall", "air_setpoint", "air_error")),
        (ec.Step(40, at=5, start=20), False, ("wall", "air_setpoint", "air_error")),
        (0.0, False, ("wall", "air_error")),
        (ec.Step(60), True, ("wall", "air_error")),
        (60.0, False, ("wall", "air_error", "bias")),
    ],
)
def test_features_that_add_nothing_are_dropped(setpoint, has_bias, expected):
    assert useful_interface(oven(setpoint).traced, has_bias).features == expected


def test_a_constant_reading_is_dropped_and_nonlinear_features_stay():
    plant = OVEN.replace(params={"size": 3.0}, sensors={"air": ec.Sensor(), "size": ec.Sensor(lambda t, x, p: p.size)})

    def features(y, r):
        return {"e": r.air - y.air, "clipped": np.clip(y.air, -1e4, 1e4), "root": np.sqrt(r.air), "size": y.size}

    problem = oven(60.0).replace(plant=plant, features=features).traced
    assert useful_interface(problem, True).features == ("e", "clipped")


def test_named_features_and_a_results_genes_still_serve():
    problem = oven(60.0)
    assert "air" in ec.evolve(problem, ec.Linear(ranges={"air": (-1, 1)}), generations=2).controller.genes
    result = ec.evolve(problem, ec.Linear(), generations=5)
    assert ec.evaluate(problem, ec.Linear(), result.controller.genes).cost[0, 0] == pytest.approx(result.cost, 0.01)
    assert result.problem.interface == problem.traced.interface
