"""Metrics and `fail` between samples, against SciPy's dense solution of the same loop."""

import numpy as np
import pytest
from scipy.linalg import expm

import evocontrol as ec
from evocontrol.integrate.subsamples import usual_subsamples

R, L, K, J = 2.0, 5e-4, 0.05, 6.5e-6
MOTOR = np.array([[0, K / J, 0], [-K / L, -R / L, 1 / L], [0, 0, 0]])
MASS = np.array([[0, 1, 0], [0, 0, 1.0], [0, 0, 0]])
CURRENT = ec.Peak(lambda s: abs(s.x.b))
HEAT = ec.Integral(lambda s: R * s.x.b**2)


def linear(matrix, limit, sensors=("a",), start=0.0, **settings):
    plant = ec.Plant(
        lambda t, x, u, p: matrix[:2] @ np.array([x.a, x.b, u.u]), states={"a": 0.0, "b": start},
        inputs={"u": ec.Actuator(limit=limit)}, sensors=list(sensors),
    )  # fmt: skip
    return ec.Problem(plant, **settings)


def dense(matrix, problem, controller, setpoint, start=0.0, points=2000):
    """Times × (a, b)."""
    step, state, path = expm(matrix * problem.dt / points), np.array([0, start, 0.0]), []
    controller.reset()
    for _ in range(problem.steps):
        state[2] = controller.step({"a": state[0], "b": state[1]}, {"a": setpoint})["u"]
        for _ in range(points):
            path.append(state := step @ state)
    return np.array(path)[:, :2]


def motor(**specs):
    return linear(MOTOR, 24, dt=0.01, duration=0.3, setpoints={"a": 300.0}, **specs)


def test_every_metric_is_that_of_the_continuous_signal():
    metrics = [CURRENT, HEAT, ec.IAE("a"), ec.ITAE("a"), ec.Overshoot("a"), ec.SettlingTime("a"), ec.Travel("b")]
    problem = motor(require=[metric <= 1e-9 for metric in metrics])
    controller = ec.pid_controller(problem, kp=0.01, ki=5.5)
    (speed, current), width = dense(MOTOR, problem, controller, 300).T, 0.01 / 2000
    error, times = abs(speed - 300), width * np.arange(1, len(speed) + 1)
    truth = [
        abs(current).max(), R * (current**2).sum() * width, error.sum() * width, times @ error * width,
        speed.max() / 300 - 1, times[error > 6][-1], abs(np.diff(current)).sum(),
    ]  # fmt: skip
    found = ec.validate(problem, controller, baselines=False, tolerances=False).findings
    assert [finding.value for finding in found[: len(truth)]] == pytest.approx(truth, rel=0.01)
    assert ec.simulate(motor(minimize=CURRENT), controller).cost == pytest.approx(truth[0], rel=0.02)


@pytest.mark.parametrize(
    "specs", [{"require": [CURRENT <= 1]}, {"fail": lambda s: abs(s.x.b) > 1}], ids=["require", "fail"]
)
def test_a_search_cannot_hide_a_peak_between_samples(specs):
    problem = motor(minimize=ec.IAE("a"), **specs)
    result = ec.evolve(problem, ec.PI(), generations=40)
    assert result.feasible
    assert 0.9 < abs(dense(MOTOR, problem, result.controller, 300)[:, 1]).max() < 1.01


@pytest.mark.parametrize(
    "specs", [{"require": [ec.Peak("a") <= 0.2]}, {"fail": lambda s: s.x.a > 0.2}], ids=["require", "fail"]
)
def test_ripple_that_only_the_loop_makes_is_found(specs):
    """The mass is back at 0 at every sample. No mode of the plant is fast, so only the closed loop shows it."""
    problem = linear(MASS, 5, ("a", "b"), start=1.0, dt=1, duration=6, setpoints={"a": 0.0}, **specs)
    assert usual_subsamples(problem.traced) == 1
    law = ec.Law(lambda f, g, m: [-g.k * f.b], genes={"k": (0, 3)})
    bouncing = law.bind(problem.traced.interface).controller(np.array([2.0]))
    verdict = ec.validate(problem, bouncing, baselines=False, tolerances=False)
    assert not verdict.findings[0].met and verdict.findings[0].value in (None, pytest.approx(0.25))
    replayed = ec.simulate(problem, bouncing, verdict.findings[0].worst)
    assert (replayed.outcome == ec.Outcome.FAILURE) == ("fail" in specs)


def test_a_fast_mode_that_no_metric_sees_costs_nothing():
    assert usual_subsamples(ec.builtin("servo").problem.traced) == 1
    assert usual_subsamples(motor(minimize=CURRENT).traced) > 16
