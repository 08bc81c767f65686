"""Where a loop is linearised, on the kinds of plant that make that hard."""

import control
import numpy as np
import pytest
from loop_truth import problem_of, written

import evocontrol as ec
from evocontrol.linear.default_margin import with_defaults
from evocontrol.linear.margins import for_candidates
from evocontrol.linear.target import target
from evocontrol.model import scenarios as sets

s = control.tf("s")


def peak(problem, controller, *scenarios):
    return ec.margins(problem, controller, *scenarios).peak_sensitivity


def tank(**settings):
    plant = ec.Plant(
        lambda t, x, u, p: [np.clip(u.flow, 0, 10) - p.hole * np.sqrt(max(x.h, 0))],
        states={"h": 0.0},
        inputs={"flow": ec.Actuator(limit=(0, 1), deadband=0.1, rate=0.01, delay=0.2)},
        sensors={"h": ec.Sensor(resolution=0.5)},
        params={"hole": 1.0},
    )
    return ec.Problem(plant, dt=0.1, duration=40, **settings)


def test_each_scenario_is_linearised_at_its_own_equilibrium_with_hardware_bypassed():
    problem = tank(setpoints={"h": ec.Uniform(0.01, 9)}, minimize=ec.IAE("h"))
    levels = np.array([0.01, 1.0, 9.0])
    scenarios = [{"h_setpoint": level} for level in levels]
    plant = ec.linearised(problem, scenarios)
    assert plant.inputs[:, 0] == pytest.approx(np.sqrt(levels))
    assert plant.a[:, 0, 0] == pytest.approx(-0.5 / np.sqrt(levels))
    for level, found in zip(levels, peak(problem, ec.pid_controller(problem, 2, 1), scenarios), strict=True):
        linear = problem_of(1 / (s + 0.5 / np.sqrt(level)), 0.1, delay=0.2)
        assert found == pytest.approx(peak(linear, ec.pid_controller(linear, 2, 1))[0])


def test_without_a_setpoint_the_controller_decides_among_equilibria():
    problem = tank(minimize=ec.Integral(lambda s: (s.x.h - 0.6) ** 2))
    controller = written(problem, lambda f, g, m: ([m.i + 2 * (0.49 - f.h)], [m.i + 0.1 * (0.49 - f.h)]), i=0.0)
    assert ec.linearised(problem, controller=controller).state[0] == pytest.approx([0.49])
    linear = problem_of(1 / (s + 0.5 / 0.7), 0.1, delay=0.2)
    assert peak(problem, controller) == pytest.approx(peak(linear, ec.pid_controller(linear, 1.9, 1.0)), rel=1e-5)


def test_a_nonlinear_law_is_linearised_where_it_holds_the_load():
    problem = problem_of(1 / (s * (s + 1)), 0.05)
    controller = written(problem, lambda f, g, m: [np.tanh(3 * f.y_error)])
    for load in (0.0, -0.8):
        expected = peak(problem, ec.pid_controller(problem, 3 * (1 - load**2)))
        assert peak(problem, controller, {"load": load}) == pytest.approx(expected, rel=1e-5)


def test_a_relay_that_hunts_is_unstable():
    problem = problem_of(1 / (s * (s + 1)), 0.05)
    assert not ec.margins(problem, written(problem, lambda f, g, m: [np.sign(f.y_error)])).stable[0]


def test_friction_written_with_sign_and_an_angle_that_runs_on():
    plant = ec.Plant(
        lambda t, x, u, p: [x.speed, u.torque - x.speed - 0.2 * np.sign(x.speed)],
        states=["angle", "speed"],
        inputs={"torque": ec.Actuator(delay=0.1)},
    )
    for held, system in (("speed", 1 / (s + 1)), ("angle", 1 / (s * (s + 1)))):
        problem = ec.Problem(plant, dt=0.05, duration=20, setpoints={held: 2.0}, minimize=ec.IAE(held))
        linear = problem_of(system, 0.05, delay=0.1)
        expected = peak(linear, ec.pid_controller(linear, 1, 0.2))
        assert peak(problem, ec.pid_controller(problem, 1, 0.2)) == pytest.approx(expected)
        assert ec.linearised(problem).inputs[0, 0] == pytest.approx(2.2 if held == "speed" else 0)


def test_constant_and_conserved_states_do_not_count_as_unstable():
    plant = ec.Plant(
        lambda t, x, u, p: [x.gain * u.pump - x.a + x.b, x.a - x.b - x.gain * u.pump, 0.0, 1.0],
        states={"a": 1.0, "b": 1.0, "gain": ec.Uniform(1, 3), "clock": 0.0},
        inputs={"pump": ec.Actuator(delay=0.1)},
    )
    problem = ec.Problem(plant, dt=0.05, duration=20, setpoints={"a": 1.5}, minimize=ec.IAE("a"))
    linear = problem_of(2.5 / (s + 2), 0.05, delay=0.1)
    expected = peak(linear, ec.pid_controller(linear, 1, 2))
    assert peak(problem, ec.pid_controller(problem, 1, 2), {"gain": 2.5}) == pytest.approx(expected, rel=1e-4)


def test_states_whose_units_are_far_apart():
    def converter(t, x, u, p):
        return [(u.u - x.y * 1e-6) / 1e-5 * 1e-9, (x.current * 1e9 - x.y * 1e-6) / 1e-5 * 1e6]

    plant = ec.Plant(converter, states=["current", "y"], inputs=["u"], sensors=["y"])
    problem = ec.Problem(plant, dt=1e-6, duration=4e-4, setpoints={"y": 5e6}, minimize=ec.IAE("y"))
    linear = problem_of(1 / (s**2 + s + 1), 0.1)
    expected = peak(linear, ec.pid_controller(linear, 0.5, 0.4))
    assert peak(problem, ec.pid_controller(problem, 0.5e-6, 0.4e-1)) == pytest.approx(expected)


def pendulum(**settings):
    """The angle is 0 when it hangs."""
    plant = ec.Plant(lambda t, x, u, p: [x.rate, u.u - np.sin(x.angle)], states=["angle", "rate"], inputs=["u"])
    return ec.Problem(plant, dt=0.05, duration=20, **settings)


def test_the_target_is_the_equilibrium_that_the_cost_prefers_and_angles_may_wrap():
    problem = pendulum(
        minimize=ec.Integral(lambda s: 1 + np.cos(s.x.angle)),
        features=lambda y, r: {"tilt": y.angle % (2 * np.pi) - np.pi, "rate": y.rate},
    )
    for gain, stable in ((3.0, True), (0.5, False)):
        controller = written(problem, lambda f, g, m, gain=gain: [-gain * f.tilt - 2 * f.rate])
        assert ec.margins(problem, controller).stable[0] == stable
        assert ec.linearised(problem, controller=controller).a[0, 1, 0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({"minimize": ec.IAE("angle")}, True),
        ({"fail": lambda s: abs(s.x.angle) > 0.2}, True),
        ({"minimize": -ec.Travel("angle")}, False),
        ({"minimize": -ec.Integral(lambda s: s.x.rate**2)}, False),
        ({"succeed": lambda s: s.x.angle > 1, "minimize": ec.Duration()}, False),
        ({"succeed": lambda s: (s.x.angle > 3) & (abs(s.x.rate) < 0.1), "minimize": ec.Duration()}, False),
        ({"succeed": lambda s: abs(s.x.angle) < 0.05, "minimize": ec.Duration()}, False),
        ({"succeed": lambda s: (abs(s.x.angle) < 0.05) & (abs(s.x.rate) < 0.1), "minimize": ec.Duration()}, True),
    ],
)
def test_stability_is_asked_only_of_problems_that_want_rest(settings, wanted):
    assert target(pendulum(**settings).traced).is_wanted == wanted


def test_a_margin_without_an_equilibrium_is_an_error():
    plant = ec.Plant(lambda t, x, u, p: [1 + u.u**2], states=["y"], inputs=["u"])
    problem = ec.Problem(plant, dt=0.1, duration=1, setpoints={"y": 1.0}, minimize=ec.IAE("y"))
    assert not ec.margins(problem, ec.pid_controller(problem, 1)).found.any()
    assert not ec.evolve(problem, ec.PI(), generations=2).problem.scoring.requirements
    with pytest.raises(ec.InputError, match="Margins need an equilibrium"):
        ec.evolve(problem.replace(require=[ec.GainMargin() >= 2]), ec.PI())


def test_the_scenario_without_an_equilibrium_is_named():
    problem = tank(setpoints={"h": 4.0}, cases=[{"hole": 1}, {"hole": 6}], require=[ec.PhaseMargin() >= 30])
    with pytest.raises(ec.InputError, match="when hole = 6"):
        ec.evolve(problem, ec.Linear())


def test_a_linear_plant_that_cannot_hold_its_setpoint_keeps_the_defaults():
    problem = problem_of(s / (s + 1) ** 2, 0.05, delay=0.2)
    result = ec.evolve(problem, ec.PI(), generations=10)
    assert 1.5 < ec.loop_response(problem, result.controller).sensitivity.max() <= 2
    with pytest.raises(ec.InputError, match="Margins need an equilibrium"):
        ec.evolve(problem.replace(require=[ec.GainMargin() >= 2]), ec.PI())


def square_law(setpoint):
    """y' = u² - y, whose gain at a setpoint r is 2 √r."""
    actuator = ec.Actuator(limit=(0, 4), delay=0.3, start=1.0)
    plant = ec.Plant(lambda t, x, u, p: [u.u**2 - x.y], states={"y": 1.0}, inputs={"u": actuator})
    return ec.Problem(plant, dt=0.1, duration=60, setpoints={"y": setpoint}, minimize=ec.IAE("y"))


def margins_of(problem):
    found = ec.margins(problem, ec.pid_controller(problem, 0.5, 0.4))
    return found.peak_sensitivity[0], found.gain_margin[0], found.phase_margin[0], found.delay_margin[0]


@pytest.mark.parametrize(
    ("setpoint", "hardest"),
    [
        (ec.Step(-3.0, at=30, start=4.0), 4.0),
        (ec.Step(3.0, at=30, start=1.0), 4.0),
        (ec.Profile([0, 10, 15, 30, 30, 45, 50], [2, 2, 6, 6, 3, 3, 1]), 6.0),
        (ec.Profile([0, 20, 21, 22], [1, 1, 9, 1]), 1.0),  # a peak in passing is no operating point
        (ec.Step(-24.0, at=30, start=25.0), 1.0),  # nor is one beyond the input's limit
        (ec.Step(2.0, at=30, start=-1.0), 1.0),  # or one without an equilibrium
    ],
)
def test_margins_are_the_worst_of_the_operating_points_in_an_episode(setpoint, hardest):
    assert margins_of(square_law(setpoint)) == pytest.approx(margins_of(square_law(hardest)), rel=1e-6)


def test_a_loop_that_is_unstable_only_at_an_earlier_load_is_not_feasible():
    def problem(gain):
        plant = ec.Plant(
            lambda t, x, u, p: [p.gain * u.u - x.y],
            states=["y"],
            inputs={"u": ec.Actuator(limit=5, delay=0.3)},
            params={"gain": gain},
        )
        return ec.Problem(plant, dt=0.1, duration=60, setpoints={"y": 1.0}, minimize=ec.IAE("y"))

    dropping, steady = problem(ec.Step(-9.0, at=20, start=10.0)), problem(1.0)
    controller = ec.pid_controller(steady, 0.8, 0.4)
    assert ec.validate(steady, controller, baselines=False, tolerances=False).feasible
    assert "stability" in [f.kind for f in ec.validate(dropping, controller, baselines=False, tolerances=False).missed]
    curves = (ec.loop_response(each, controller, frequencies=[1.0]).gain for each in (dropping, steady))
    assert next(curves) == pytest.approx(10 * next(curves))


def test_a_nonlinear_law_is_judged_at_each_setpoint_even_on_a_linear_plant():
    problem = problem_of(1 / (s + 1), 0.1, delay=0.3, setpoints={"y": ec.Step(-2.0, at=20, start=3.0)})
    scheduled = written(problem, lambda f, g, m: [f.y_setpoint * f.y_error])
    assert peak(problem, scheduled) == pytest.approx(peak(problem, ec.pid_controller(problem, 3.0)), rel=1e-5)


def test_a_search_finds_the_worst_scenario_of_an_earlier_operating_point():
    setpoint = ec.Step(ec.Uniform(-3, -2), at=30, start=ec.Uniform(3.5, 5))
    problem = with_defaults(square_law(setpoint).traced)
    form, rows = ec.PI().bind(problem.interface), np.array([[kp, 0.3, 1.0] for kp in (0.3, 0.4, 0.5)])
    scenarios = sets.draw(problem, 600, np.random.default_rng(0))
    screened = for_candidates(problem, form, rows)("PeakSensitivity", scenarios).max(axis=1)
    highest = square_law(scenarios.column("y_setpoint.start").max())
    exact = [ec.margins(highest, form.controller(row)).peak_sensitivity[0] for row in rows]
    assert screened == pytest.approx(exact, rel=1e-4)
