"""Equations that change with t within a control step, against their exact integrals."""

import numpy as np
import pytest

import evocontrol as ec
from evocontrol.engine.closed_loop import closed_loop
from evocontrol.model import scenarios

IDLE = ec.Law(lambda f, g, m: [0.0], genes={"unused": (0, 1)})


def summing(force, dt, duration, params=None, stiff=False, **settings):
    """`total` is the integral of the force."""

    def equations(t, x, u, p):
        return [force(t, p) + u.u, -1e7 * np.sinh(x.fast - 1e-3 * x.total) * stiff]

    plant = ec.Plant(equations, states=["total", "fast"], inputs={"u": ec.Actuator(limit=1)}, params=params or {})
    return ec.Problem(plant, dt=dt, duration=duration, minimize=ec.Final("total"), **settings)


def total(problem, count=1, **options):
    return ec.evaluate(problem, IDLE, [[0.0]], count, **options).cost[0]


def square_impacts(starts):
    return ec.Profile(np.add.outer(starts, [0, 0, 0.003, 0.003]).ravel(), [0, 500, 500, 0] * len(starts))


NOISE = np.random.default_rng(0).normal(size=4001)
CASES = {
    "impact": (lambda t, p: p.hit, 0.02, 4, {"hit": ec.Profile([1.011, 1.0125, 1.014], [0, 1000, 0])}, 1.5),
    "square impact": (lambda t, p: p.hit, 0.02, 2, {"hit": square_impacts([1.003])}, 1.5),
    "sawtooth": (lambda t, p: p.hit, 0.02, 2, {"hit": ec.Profile([1.013, 1.013, 1.016], [0, 1000, 0])}, 1.5),
    "train of them": (lambda t, p: p.hit, 0.02, 2, {"hit": square_impacts(np.arange(18) * 0.1 + 0.013)}, 27),
    "edges on samples": (lambda t, p: 1.0 * (t % 0.4 < 0.08), 0.1, 40, None, 8.0),
    "box": (lambda t, p: 500.0 if 1.003 < t < 1.005 else 0.0, 0.02, 2, None, 1.0),
    "box by abs": (lambda t, p: 1e4 * (abs(t - 0.507) < 1e-4), 0.02, 1, None, 2.0),
    "bell": (lambda t, p: np.exp(-(((t - 0.713) / 2e-4) ** 2)), 0.05, 1, None, 2e-4 * np.pi**0.5),
    "decay": (lambda t, p: np.exp(-t / 1e-3), 0.1, 1, None, 1e-3),
    "mains": (lambda t, p: np.sin(2 * np.pi * 50 * t) ** 2, 1, 20, None, 10.0),
    "in step with a dyadic grid": (lambda t, p: np.cos(2 * np.pi * 256 * t) ** 2, 1, 3, None, 1.5),
    "pwm": (lambda t, p: 1.0 * (t * 100 % 1 < 0.3), 0.1, 2, None, 0.6),
    "spike in a long table": (
        lambda t, p: p.log, 0.1, 40,
        {"log": ec.Profile(np.arange(4001) * 0.01, np.where(np.arange(4001) == 2345, 100.0, 0.0))}, 1.0,
    ),
    "rough table": (
        lambda t, p: p.log, 0.1, 40, {"log": ec.Profile(np.arange(4001) * 0.01, NOISE + 1)},
        np.trapezoid(NOISE + 1, dx=0.01),
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_forcing_within_a_step_is_integrated(name):
    *given, expected = CASES[name]
    assert total(summing(*given)) == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("name", ["impact", "box"])
def test_the_implicit_method_sees_it_too(name):
    *given, expected = CASES[name]
    assert total(summing(*given, stiff=True)) == pytest.approx(expected, rel=0.005)


def test_an_impact_at_a_drawn_time_is_met_in_every_lane_alike():
    problem = summing(
        lambda t, p: 500 * (abs(t - p.when) < 1e-3), 0.02, 2, {"when": ec.Uniform(0.5, 0.8)},
        succeed=lambda s: s.t > s.p.when + 0.1,
    )  # fmt: skip
    found = total(problem, 40, lanes=8)
    assert found == pytest.approx(np.ones(40), rel=0.01)
    assert total(problem, 40, lanes=1).tolist() == found.tolist()
    assert total(problem, [{"when": 1.505}]) == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize(
    ("force", "params"),
    [
        (lambda t, p: np.sin(2 * t), None),
        (lambda t, p: p.ramp, {"ramp": ec.Profile([0.513, 1.777], [0, 3])}),
        (lambda t, p: p.load, {"load": ec.Step(1.0, at=0.333)}),
    ],
)
def test_slow_forcing_costs_nothing(force, params):
    problem = summing(force, 0.02, 4, params).traced
    assert closed_loop(problem, scenarios.draw(problem, 1, np.random.default_rng(0))).forcing is None


def test_forcing_that_is_too_quick_to_follow_is_refused():
    with pytest.raises(ec.InputError, match="Use the mean of that term"):
        total(summing(lambda t, p: np.sin(2e5 * t) ** 2, 1, 10))
