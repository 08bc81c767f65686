"""Where a nonlinear law rests, and the laws that have no margin because they do not."""

import math

import control
import numpy as np
import pytest
from loop_truth import problem_of, written

import evocontrol as ec
from evocontrol.linear.margins import for_candidates
from evocontrol.model import scenarios as sets

s = control.tf("s")


def judge(problem, controller):
    return ec.validate(problem, controller, baselines=False, tolerances=False)


def test_a_networks_margins_are_the_same_in_nanometres():
    def peak(length):
        plant = ec.Plant(
            lambda t, x, u, p: [x.speed, u.push * length],
            states={"place": length, "speed": 0.0},
            inputs={"push": ec.Actuator(limit=4)},
        )
        problem = ec.Problem(plant, dt=0.1, duration=4, minimize=ec.IAE("place"))
        law = ec.MLP(()).bind(problem.traced.interface).controller(np.array([-0.3 / length, -0.5 / length, 0.0]))
        return ec.margins(problem, law).peak_sensitivity[0]

    assert 1 < peak(1.0) < 2 and peak(1e-9) == pytest.approx(peak(1.0), rel=1e-6)


@pytest.fixture(scope="module")
def oven():
    plant = ec.Plant(
        lambda t, x, u, p: [(u.u - x.y) / 2],
        states={"y": 280.0},
        inputs={"u": ec.Actuator(limit=(270, 330), delay=0.3)},
    )
    return ec.Problem(plant, dt=0.1, duration=30, setpoints={"y": 300.0}, minimize=ec.IAE("y"))


def pi(error, m):
    return 2 * error + m.i + 0.1 * error, m.i + 0.1 * error


def with_pi(command, other=lambda f, m: 0.0):
    """A PI whose command passes through a function of it, the features and a further memory."""

    def law(f, g, m):
        plain, integral = pi(f.y_error, m)
        return [command(plain, f, m)], [integral, other(f, m)]

    return law


def soft_start(f, g, m):
    command, integral = pi(m.other - f.y, m)
    return [command], [integral, m.other + np.clip(f.y_setpoint - m.other, -2, 2)]


def conditional(f, g, m):
    command, integral = pi(f.y_error, m)
    return [np.clip(300 + command, 270, 330)], [np.where(abs(f.y_error) < 5, integral, m.i), 0.0]


AS_A_PI = {
    "an integral that starts in saturation": with_pi(lambda u, f, m: np.clip(u, 270, 330)),
    "a meter of energy": with_pi(lambda u, f, m: u, lambda f, m: m.other + f.y**2),
    "dither": with_pi(lambda u, f, m: u + np.sin(m.other), lambda f, m: m.other + 1),
    "a toggle that is added": with_pi(lambda u, f, m: u + m.other, lambda f, m: 1 - m.other),
    "a start-up timer": with_pi(
        lambda u, f, m: np.where(m.other < 20, 330, u), lambda f, m: np.minimum(m.other + 0.1, 20)
    ),
    "a gain that fades in": with_pi(lambda u, f, m: u * (1 - np.exp(-m.other / 4)), lambda f, m: m.other + 0.1),
    "a latch": with_pi(lambda u, f, m: np.where(m.other, u, 330), lambda f, m: np.where(f.y > 295, 1.0, m.other)),
    "a soft start": soft_start,
    "conditional integration": conditional,
}


@pytest.mark.parametrize("name", AS_A_PI)
def test_memory_is_taken_where_it_ends_up(oven, name):
    expected = ec.margins(oven, ec.pid_controller(oven, 2.0, 1.0)).peak_sensitivity
    assert ec.margins(oven, written(oven, AS_A_PI[name], i=0, other=0)).peak_sensitivity == pytest.approx(
        expected, 1e-3
    )


def test_a_speed_that_is_taken_from_an_angle_that_runs_on():
    def problem(sensor):
        plant = ec.Plant(
            lambda t, x, u, p: [x.angle + 0.1 * x.speed, 0.9 * x.speed + 0.1 * u.u],
            states=["angle", "speed"],
            inputs={"u": ec.Actuator(limit=12)},
            sensors=sensor,
            discrete=True,
        )
        return ec.Problem(plant, dt=0.1, duration=20, setpoints={"speed": 10.0}, minimize=ec.IAE("speed"))

    def law(f, g, m):
        command, integral = pi(f.speed_setpoint - (f.angle - m.last) / 0.1, m)
        return [np.clip(command, -12, 12)], [np.clip(integral, -12, 12), f.angle]

    encoder, tachometer = problem(["angle"]), problem({"speed": ec.Sensor(delay=0.1)})
    expected = ec.margins(tachometer, ec.pid_controller(tachometer, 2.0, 1.0)).peak_sensitivity
    assert ec.margins(encoder, written(encoder, law, i=0, last=0)).peak_sensitivity == pytest.approx(expected, rel=1e-4)


def thermostat(f, g, m):
    on = np.where(f.y_error > 1, 1.0, np.where(f.y_error < -1, 0.0, m.other))
    return [270 + 60 * on], [0.0, on]


RESTLESS = {
    "a chaotic gain": with_pi(lambda u, f, m: u + m.other * f.y_error, lambda f, m: 3.9 * m.other * (1 - m.other)),
    "a gain that waves at an irrational rate": with_pi(
        lambda u, f, m: u + np.sin(m.other) * f.y_error, lambda f, m: m.other + 1
    ),
    "a gain that grows": with_pi(lambda u, f, m: u + m.other * f.y_error, lambda f, m: m.other + 0.001),
    "a gain that adapts": with_pi(lambda u, f, m: u + m.other * f.y_error, lambda f, m: m.other + f.y_error**2),
    "a rounded command": with_pi(lambda u, f, m: 7 * np.floor(u / 7)),
    "a thermostat": thermostat,
    "a relay beside the target": lambda f, g, m: ([300 + 30 * np.sign(f.y_error + 0.01)], [0.0, 0.0]),
    "a rest beyond the limit": lambda f, g, m: ([400 + np.tanh(f.y_error)], [0.0, 0.0]),
}


@pytest.mark.parametrize("name", RESTLESS)
def test_a_law_that_neither_rests_nor_repeats_has_no_margin(oven, name):
    controller = written(oven, RESTLESS[name], i=300, other=0.3)
    found, verdict = ec.margins(oven, controller), judge(oven, controller)
    assert not (found.found[0] or found.stable[0]) and np.isnan([found.peak_sensitivity, found.gain_margin]).all()
    assert not verdict.feasible and verdict.notes[0].startswith("There is no margin")
    assert "Margins" not in str(verdict) and "no margin" in str(verdict).split("PeakSensitivity()")[2].splitlines()[0]
    with pytest.raises(ec.InputError, match="no frequency response"):
        ec.loop_response(oven, controller)


def test_a_law_too_steep_for_its_rest_to_be_found_does_not_rank_before_a_milder_unstable_one():
    plant = ec.Plant(lambda t, x, u, p: [u.speed], states={"place": 1.0}, inputs={"speed": ec.Actuator(limit=3)})
    problem = ec.Problem(plant, dt=0.1, duration=20, minimize=ec.IAE("place"))

    def instability(gain):
        law = written(problem, lambda f, g, m: ([-2 * np.tanh(gain * (f.place + 0.2))], [0.0]), spare=0.0)
        return ec.margins(problem, law).instability[0]

    stable, unstable, steep = map(instability, (1, 12, 500))
    assert stable == 0 < unstable < steep


def test_a_thermostat_is_feasible_once_it_need_not_rest(oven):
    lifted = oven.replace(require=[ec.Instability() <= math.inf])
    assert judge(lifted, written(lifted, thermostat, i=0, other=0)).feasible


def test_feedback_with_no_slope_at_its_rest_is_stable_but_has_no_margin():
    plain = problem_of(1 / (s + 1), 0.1, delay=0.5, setpoints={"y": 0.0})
    counted = plain.replace(features=lambda y, r: {"y_error": np.round(r.y - y.y)})
    plant = ec.Plant(lambda t, x, u, p: [u.u - np.clip(u.u, -1, 1) - x.y], states=["y"], inputs=["u"])
    for problem, law in (
        (plain, lambda f, g, m: [50 * (f.y_error - np.clip(f.y_error, -0.1, 0.1))]),
        (counted, lambda f, g, m: [50 * f.y_error]),
        (plain.replace(plant=plant), lambda f, g, m: [50 * f.y_error]),
    ):
        controller = written(problem, law)
        verdict = judge(problem, controller)
        assert [each.label for each in verdict.missed] == ["PeakSensitivity()"] and "zero gain" in verdict.notes[0]
        lifted = judge(problem.replace(require=[ec.PeakSensitivity() <= math.inf]), controller)
        assert lifted.feasible and "Margins" not in str(lifted)
        assert not judge(problem.replace(require=[ec.PhaseMargin() >= 1]), controller).feasible


def test_a_recurrent_network_has_a_margin_only_if_its_slopes_rest_or_repeat():
    """Two neurons that read nothing turn each other, and the first shifts where the third one works."""
    problem = problem_of(1 / (s + 1), 0.1, delay=0.2, setpoints={"y": 0.0}).traced
    form = ec.MLP(3, recurrent=True, features=["y_error"]).bind(problem.interface)

    def network(radius):
        cos, sin = radius * np.cos(0.7), radius * np.sin(0.7)
        return [0, cos, -sin, 0, 0.01, 0, sin, cos, 0, 0, 1, 1, 0, 0, 0, 0, 0, 1, 0]

    rows, scenario = np.array([network(0.5), network(1.2)]), sets.draw(problem, 1, np.random.default_rng(0))
    resting, turning = (ec.margins(problem, form.controller(row)) for row in rows)
    assert resting.stable[0] and not turning.found[0]
    searched = for_candidates(problem, form, rows)("PeakSensitivity", scenario)[:, 0]
    assert searched[0] == pytest.approx(resting.peak_sensitivity[0], rel=1e-4) and searched[1] > 1e6
