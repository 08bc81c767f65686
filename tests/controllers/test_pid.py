"""The PID's law against the textbook's, its safeguards, and how it reads a plant."""

import re

import control
import numpy as np
import pytest
from loop_truth import pid_system, problem_of
from small_simulators import Switched

import evocontrol as ec
from evocontrol.controllers.pid import loop_gains

s = control.tf("s")


def heater(setpoint=350.0, **actuator):
    plant = ec.Plant(
        lambda t, x, u, p: [(300 + 100 * u.power - x.heat) / 50],
        states={"heat": 300.0},
        inputs={"power": ec.Actuator(**{"limit": (0, 1), "delay": 2.0, **actuator})},
    )
    return ec.Problem(plant, dt=0.5, duration=400, setpoints={"heat": setpoint}, minimize=ec.IAE("heat"))


def commands(controller, readings, setpoints):
    name, (output,) = controller.design.interface.readings[0], controller.design.interface.input_names
    return np.array([controller.step({name: y}, {name: r})[output] for y, r in zip(readings, setpoints, strict=True)])


def test_the_law_is_the_textbooks_with_the_derivative_on_the_reading():
    dt, (kp, ki, kd, tf, b) = 0.1, (2.0, 0.7, 0.9, 0.15, 0.4)
    readings, setpoints = np.random.default_rng(0).normal(size=(2, 40))
    readings[0] = 0
    expected = (
        control.forced_response(pid_system(dt, kp * b, ki), inputs=setpoints).outputs
        - control.forced_response(pid_system(dt, kp, ki, kd, tf), inputs=readings).outputs
    )
    controller = ec.pid_controller(problem_of(1 / s, dt), kp, ki, kd, tf, b)
    assert commands(controller, readings, setpoints) == pytest.approx(expected)
    assert list(controller.genes) == ["kp", "ki", "kd", "tf", "b"]


def test_the_printed_difference_equations_are_what_runs():
    controller = ec.pid_controller(heater(), 0.2, 0.01, 0.3, 1.0, 0.5)
    text = str(controller)
    assert "K = 0.2, Ti = 20 s, Td = 1.5 s, N = 1.5" in text
    assert "every 0.5 s" in text
    lines = [line.strip().removeprefix("then ").split(", where")[0] for line in text.splitlines() if "[k]" in line]
    lines = [re.sub(r"(\d) (?=[a-z(])", r"\1 * ", line) for line in lines]
    readings, setpoints = 300 + np.random.default_rng(0).normal(size=30), np.repeat([302.0, 320.0, 299.0], 10)
    run = {name: np.zeros(31) for name in "idu"} | {"v": np.zeros(31)}
    run |= {"y": np.append(readings[0], readings), "r": np.append(readings[0], setpoints)}
    run["e"] = run["r"] - run["y"]
    for k in range(1, 31):
        for line in [*lines[:-1], "v[k] = min(max(u[k], 0), 1)", lines[-1]]:
            exec(line, {**run, "k": k})
    assert commands(controller, readings, setpoints) == pytest.approx(run["v"][1:], abs=1e-4)
    assert {0.0, 1.0} < set(run["v"][1:])


def test_a_start_at_rest_and_a_hand_over_do_not_bump():
    controller = ec.pid_controller(heater(start=0.4), 0.2, 0.01, 0.3, b=0.3)
    assert commands(controller, [340.0] * 3, [340.0] * 3) == pytest.approx(0.4)
    controller.reset({"heat": 335.0}, {"power": 0.7})
    assert commands(controller, [335.0] * 2, [338.0] * 2) == pytest.approx([0.7, 0.7 + 0.01 * 0.5 * 3])


@pytest.mark.parametrize("sign", [1, -1])
def test_the_integral_does_not_wind_up(sign):
    controller = ec.pid_controller(heater(), sign * 0.1, sign * 0.01)
    assert commands(controller, [300.0] * 2000, [300 + sign * 50] * 2000)[-1] == 1
    assert commands(controller, [300.0], [300 - sign * 0.5])[0] < 1


def test_nor_behind_a_rate_limit():
    problem = heater(rate=0.01)
    unaware = ec.pid_controller(heater(), 0.1, 0.004, b=0.5)
    aware = ec.pid_controller(problem, 0.1, 0.004, b=0.5)
    assert ec.simulate(problem, aware).x["heat"].max() - 350 < (ec.simulate(problem, unaware).x["heat"].max() - 350) / 2


def test_n_ties_the_filter_and_like_recovers_the_settings():
    problem = heater()
    assert ec.gene_names(problem, ec.PID(n=8, b=0.5)) == ("kp", "ki", "kd")
    controller = ec.PID(n=8, b=0.5).bind(problem.traced.interface).controller(np.array([-2.0, -1.0, -32.0]))
    assert loop_gains(controller) == {("heat", "power"): (-2, -1, -32, 2, 0.5)}
    assert ec.PID.like(controller) == ec.PID(n=8, b=0.5, loops={"heat": "power"})


@pytest.mark.parametrize(("gain", "lag"), [(1.0, 1.0), (-3e4, 2e-5), (2e-6, 4e3)])
def test_sign_and_ranges_come_from_the_plant(gain, lag):
    problem = problem_of(gain / (lag * s + 1), lag / 20, delay=lag / 4, steps=200)
    result = ec.evolve(problem, ec.PI(b=1), generations=25)
    genes = result.controller.genes
    assert result.feasible
    assert ec.margins(problem, result.controller).peak_sensitivity[0] <= 2
    # Near the optimum of the same plant in plain units, which a grid of gains puts at 0.5504.
    assert result.cost / lag == pytest.approx(0.5504, rel=0.015)
    assert 1.5 < genes["kp"] * gain < 3


def test_loops_are_paired_by_the_plants_response():
    plant = ec.Plant(
        lambda t, x, u, p: [0.2 * u.first - 3 * u.second - x.a, u.first + 0.5 * u.second - x.b],
        states=["a", "b"],
        inputs={"first": ec.Actuator(delay=0.2), "second": ec.Actuator(delay=0.2)},
    )
    cost = ec.IAE("a") + ec.IAE("b")
    problem = ec.Problem(plant, dt=0.1, duration=15, setpoints={"a": 1.0, "b": 0.0}, minimize=cost)
    result = ec.evolve(problem, ec.PI(), generations=15)
    gains = loop_gains(result.controller)
    assert list(gains) == [("a", "second"), ("b", "first")]
    assert gains["a", "second"].ki < 0 < gains["b", "first"].ki
    assert gains["b", "first"].b == 1  # its setpoint never steps
    assert result.feasible
    with pytest.raises(ec.InputError, match="Say which input serves each signal"):
        ec.gene_names(problem, ec.PI())


def test_a_feature_that_is_an_error_is_driven_to_zero_with_the_usual_sign():
    problem = heater().replace(features=lambda y, r: {"shortfall": r.heat - y.heat})
    assert ec.pid_controller(problem, 0.1).step({"heat": 347.0}, {"heat": 350.0}) == {"power": pytest.approx(0.3)}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ec.PID(n=0), "above zero"),
        (lambda: ec.PID(loops=3), "must be a dict"),
        (lambda: ec.gene_names(heater(), ec.PI(loops={"power": "heat"})), "Write loops={'heat': 'power'}"),
        (lambda: ec.gene_names(heater(), ec.PI(loops={"haet": "power"})), "Did you mean 'heat'"),
        (lambda: ec.gene_names(ec.builtin("cartpole").problem, ec.PID()), "which of the features"),
        (lambda: ec.pid_controller(heater(), float("nan")), "kp must be a finite number"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ec.InputError, match=re.escape(message)):
        make()


def test_a_pid_that_scores_discrete_actions_can_be_gone_on_from():
    form = ec.PI(loops={"obs": "action_score1"}).bind(interface := ec.Environment(Switched).interface)
    controller = form.controller(np.array([2.0, 0.5, 1.0]))
    assert ec.PI.like(controller.scoring).bind(interface).candidate(controller.scoring).tolist() == [2.0, 0.5, 1.0]
