from dataclasses import replace

import control
import numpy as np
import pytest
from verdict_plants import fixed_law, lag

import evocontrol as ec
from evocontrol.controllers.pid import pid_controller
from evocontrol.synthesis import lqg
from evocontrol.synthesis.model import design_model
from evocontrol.synthesis.recipe import optimal_gain
from evocontrol.synthesis.static import StaticGains
from evocontrol.validation.verdict import check, compare


def spring(actuator, sensors=None, load=0.0, **settings):
    plant = ec.Plant(
        lambda t, x, u, p: [x.v, u.force + p.load - 4 * (x.x - 10) - 0.5 * x.v],
        states={"x": 10.0, "v": 0.0},
        inputs={"force": actuator},
        sensors=sensors,
        params={"load": load},
    )
    return ec.Problem(plant, **{"dt": 0.05, "duration": 10, "setpoints": {"x": 11.0}, **settings})


@pytest.fixture(scope="module")
def hidden():
    """Only the position is read, late; an unknown load comes halfway."""
    actuator, load = ec.Actuator(limit=10, rate=100, delay=0.08), ec.Step(ec.Uniform(-2, 2), at=5)
    sensors = {"x": ec.Sensor(delay=0.1)}
    return spring(actuator, sensors, load, minimize=ec.IAE("x"), require=ec.PeakSensitivity() <= 2)


def test_the_regulators_gain_is_python_controls_for_the_same_weights():
    problem = spring(ec.Actuator(limit=10)).traced
    static = StaticGains(problem, problem.interface, ["x", "v", "x_setpoint"])
    sampled = control.c2d(control.ss([[0, 1], [-4, -0.5]], [[0], [1]], np.eye(2), 0), 0.05)
    weights = np.diag([10 + 10**-1, 10**0.5] / static.recipe.model.sizes**2)
    expected = control.dlqr(sampled.A, sampled.B, weights, 1 / 10**2)[0]
    gains = static(np.array([[1.0, -2.0, -0.5]]))[0][0]
    back, forward = -gains[:, :2], gains[:, [2]]
    assert back == pytest.approx(expected, rel=1e-6)
    assert control.ss(sampled.A - sampled.B @ back, sampled.B @ forward, [[1, 0]], 0, 0.05).dcgain() == pytest.approx(1)


def test_the_kalman_gain_is_python_controls():
    rng = np.random.default_rng(0)
    a, c, spread, noise = rng.normal(size=(3, 3)), rng.normal(size=(2, 3)), np.diag([1, 2, 3.0]), np.diag([0.1, 0.5])
    # python-control's is the predictor's gain, one step on.
    assert a @ lqg.kalman_gain(a, c, spread, noise) == pytest.approx(control.dlqe(a, np.eye(3), c, spread, noise)[0])


@pytest.mark.parametrize(("late", "seen", "tolerance"), [(0.0, 0.0, 1e-6), (0.12, 0.15, 1e-6), (1.53, 0.1, 0.03)])
def test_the_model_with_delays_follows_the_simulated_plant(late, seen, tolerance):
    sensors = {"x": ec.Sensor(delay=0.05), "v": ec.Sensor(delay=0.05 + seen)}
    problem = spring(ec.Actuator(delay=late), sensors, substeps=8)
    wave = fixed_law(problem, lambda f, g, m: ([1 - np.cos(m.k / 30)], [m.k + 1]), memory={"k": 0})
    run, model = ec.simulate(problem, wave), replace(design_model(problem.traced), is_bare=True).nodes[0]
    inputs = 1 - np.cos(np.arange(len(run.t)) / 30)
    predicted = control.forced_response(control.ss(model.a, model.b, model.c, 0, 0.05), U=inputs).outputs
    assert predicted == pytest.approx(np.array([run.y.x - 10, run.y.v]), abs=tolerance)


def test_lqr_holds_any_setpoint_away_from_the_origin_and_starts_a_linear_search():
    setpoints, features = {"x": ec.Uniform(10.5, 12)}, lambda y, r: {"odd": np.sin(y.x)}
    problem = spring(ec.Actuator(limit=20), setpoints=setpoints, features=features, minimize=ec.IAE("x"), duration=5)
    controller = ec.baseline(problem, "lqr")
    assert ec.simulate(problem, controller, {"x_setpoint": 11.9}).x.x[-1] == pytest.approx(11.9, abs=1e-4)
    result = ec.evolve(problem, start="lqr", generations=3)
    assert result.controller.design.family == "linear"
    assert result.cost <= 1.02 * check(problem.traced, controller, 0).cost


def test_lqg_meets_the_specs_and_leaves_no_offset_under_a_load(hidden):
    controller = ec.baseline(hidden, "lqg")
    assert check(hidden.traced, controller, 0, scenarios=100).feasible
    assert ec.simulate(hidden, controller, {"load": 2.0}, duration=40).x.x[-1] == pytest.approx(11, abs=1e-6)


def test_a_constant_and_an_odometer_do_not_stand_in_the_way():
    plant = ec.Plant(
        lambda t, x, u, p: [x.speed, 0 * x.slope, u.u - x.speed - x.slope],
        states={"distance": 0.0, "slope": 0.5, "speed": 0.0},
        inputs={"u": ec.Actuator(limit=5)},
        sensors={"speed": ec.Sensor()},
    )
    problem = ec.Problem(plant, dt=0.1, duration=5, setpoints={"speed": 2.0}, require=ec.IAE("speed", last=1) <= 1e-3)
    for name in ("lqr", "lqg"):
        assert check(problem.traced, ec.baseline(problem, name), 0).feasible


def test_lqg_takes_over_without_a_bump(hidden):
    controller = ec.baseline(hidden, "lqg")
    controller.reset({"x": 10.4}, {"force": 3.0})
    assert controller.step({"x": 10.4}, {"x": 11.0}) == pytest.approx({"force": 3.0})


def test_a_saved_lqg_starts_a_search(hidden, tmp_path):
    controller = ec.baseline(hidden, "lqg")
    assert ec.load(controller.save(tmp_path / "lqg.json")) == controller
    result = ec.evolve(hidden, start=tmp_path / "lqg.json", generations=4)
    assert result.controller.design.family == "observer"
    assert result.feasible and result.cost <= 1.02 * check(hidden.traced, controller, 0).cost


def test_a_baseline_wins_only_if_it_meets_the_same_requirements():
    problem = lag(actuator=ec.Actuator(delay=0.5), minimize=ec.IAE("y"), require=ec.Overshoot("y") <= 0.1, duration=20)
    timid = pid_controller(problem, 0.2, 0.3)
    validation = compare(problem.traced, timid, check(problem.traced, timid, 0), names=["simc-pi", "ziegler-nichols"])
    sound, reckless = validation.baselines
    assert validation.feasible and reckless.objective.value < validation.cost
    assert (sound.wins, reckless.feasible, reckless.wins) == (True, False, False)
    assert sound.objective.value == pytest.approx(check(problem.traced, ec.baseline(problem, "simc-pi"), 0).cost)
    assert "SIMC PI wins" in str(validation) and "start='simc-pi'" in str(validation)


def test_tuned_simc_is_detuned_until_it_meets_the_margin():
    problem = lag(actuator=ec.Actuator(delay=0.5), minimize=ec.IAE("y"), require=ec.PeakSensitivity() <= 1.3)
    plain, tuned = (check(problem.traced, ec.baseline(problem, name), 0) for name in ("simc", "simc-tuned"))
    assert not plain.feasible and tuned.feasible and tuned.findings[0].value > 1.29


def test_a_stack_of_riccati_equations_agrees_with_scipy_over_many_decades():
    rng = np.random.default_rng(0)
    a, b = np.eye(6) + 0.02 * rng.normal(size=(6, 6)), 0.02 * rng.normal(size=(6, 2))
    weights = 10 ** (np.linspace(-6, 8, 15)[:, None] + rng.uniform(-3, 3, (15, 6)))
    stack = weights[:, None] * np.eye(6)
    for gain, q in zip(optimal_gain(a, b, stack, np.eye(2))[0], stack, strict=True):
        expected = control.dlqr(a, b, q, np.eye(2))[0]
        assert gain == pytest.approx(expected, abs=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("pole", [1.0, 1.2])
def test_a_mode_that_no_input_steadies_has_no_optimal_gain(pole):
    stack = np.array([np.eye(2), np.diag([1.0, 0.0])])
    gains = optimal_gain(np.diag([0.5, pole]), np.array([[1.0], [0.0]]), stack, np.eye(1))[0]
    assert np.isnan(gains[0]).all()
    assert np.isfinite(gains[1]).all()


def test_a_design_that_rounding_makes_singular_does_not_stop_the_others():
    twice, noise = np.ones((2, 1)), np.eye(2)  # two sensors of one state
    gains = lqg.kalman_gain(np.zeros((1, 1)), twice, np.array([[[1.0]], [[2.0**100]]]), noise)
    assert gains[0] == pytest.approx(np.full((1, 2), 1 / 3))
    assert np.isnan(gains[1]).all()
