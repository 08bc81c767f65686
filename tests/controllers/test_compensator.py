import control
import numpy as np
import pytest

import evocontrol as ec

DT = 0.05


def mass(limit=None, start=None, inputs=("u",), **settings):
    plant = ec.Plant(
        lambda t, x, u, p: [x.v, u[0] - (start or 0)],
        states={"x": 1.0, "v": 0.0},
        inputs={name: ec.Actuator(limit=limit, start=start) for name in inputs},
        sensors={"x": ec.Sensor()},
    )
    return ec.Problem(plant, **{"dt": DT, "duration": 10, "minimize": ec.IAE("x"), **settings})


def made(problem, order, genes):
    form = ec.Compensator(order).bind(problem.traced.interface)
    return form.controller(np.array([genes[name] for name in form.gene_names]))


def random_genes(problem, order):
    rng = np.random.default_rng(order)
    return {name: rng.uniform(-0.5, 0.5) for name in ec.gene_names(problem, ec.Compensator(order))} | {"lag": 0.2}


@pytest.mark.parametrize("order", [1, 2, 3])
def test_it_is_the_transfer_function_that_it_states(order):
    problem = mass()
    genes = random_genes(problem, order)
    share = DT / genes["lag"]
    lagged = control.ss(1 - share, share, 1, 0, DT)
    forward = sum(genes["x" + "'" * n] * ((1 - lagged) * (1 / genes["lag"])) ** n for n in range(order + 1))
    back = sum(genes["feedback" + "'" * n] * lagged * (1 - lagged) ** n for n in range(order))
    readings = np.r_[0, np.random.default_rng(0).normal(size=40)]
    expected = control.forced_response(control.feedback(1, back, sign=1) * forward, U=readings).outputs
    controller = made(problem, order, genes)
    np.testing.assert_allclose([controller.step({"x": x})["u"] for x in readings], expected, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("order", [1, 3])
def test_rates_do_not_kick_at_the_start_and_a_handover_does_not_bump(order):
    problem = mass(limit=(0, 20), start=10)
    genes = random_genes(problem, order)
    controller = made(problem, order, genes)
    assert controller.step({"x": 2.0})["u"] == pytest.approx(10 + 2 * genes["x"])
    controller.reset({"x": 2.0}, {"u": 13.0})
    assert controller.step({"x": 2.0})["u"] == pytest.approx(13)


def test_integral_action_does_not_wind_up():
    controller = made(mass(limit=1), 1, {"x": 0.5, "x'": 0, "feedback": 1, "lag": 0.2})
    pushed = [controller.step({"x": 1.0})["u"] for _ in range(500)]
    np.testing.assert_allclose(pushed[:3], [0.5, 0.625, 0.75])
    assert pushed[-1] == 1
    assert controller.step({"x": -0.2})["u"] == pytest.approx(0.9)


def test_several_inputs_have_their_own_genes_and_memory():
    problem = mass(inputs=("a", "b"))
    first, second = random_genes(mass(), 2), random_genes(mass(), 2) | {"x": 3.0, "feedback'": 0.1}
    both = {f"{name}.{k}": v for name, genes in (("a", first), ("b", second)) for k, v in genes.items()}
    controllers = made(problem, 2, both | {"lag": 0.2}), made(mass(), 2, first), made(mass(), 2, second)
    for x in (1.0, -0.5, 0.3):
        pair, a, b = (controller.step({"x": x}) for controller in controllers)
        assert pair == pytest.approx({"a": a["u"], "b": b["u"]})


def test_it_prints_its_law():
    assert str(made(mass(), 1, {"x": -2, "x'": -3, "feedback": 0.5, "lag": 0.2})).splitlines() == [
        "u = -2 x - 3 rate(x) + 0.5 lagged(u)",
        "where rate(s) = (s - lagged(s)) / 0.2,",
        "and after each step of 0.05 s, lagged(s) += 0.25 (s - lagged(s))",
    ]


@pytest.mark.parametrize("dt", [0.05, 0.002])
def test_it_stops_a_mass_from_its_position_alone(dt):
    result = ec.evolve(mass(limit=1, dt=dt), ec.Compensator(), seed=0, generations=60)
    assert result.cost < 1.1  # the fastest possible move gives 1, and no memoryless law settles at all


def test_a_bad_order_is_refused():
    with pytest.raises(ec.InputError, match="order of Compensator"):
        ec.Compensator(0)


def test_its_settings_can_be_told_from_a_controller():
    problem = mass(inputs=("a", "b"))
    assert ec.Compensator.like(made(problem, 3, random_genes(problem, 3))) == ec.Compensator(3, ["x"])
