"""Where a problem without setpoints wants its plant to rest, and whether it wants that at all."""

import numpy as np
import pytest

import evocontrol as ec
from evocontrol.linear.target import target


def cart(**settings):
    plant = ec.Plant(lambda t, x, u, p: [x.v, u.push - x.v], states=["x", "v"], inputs={"push": ec.Actuator(limit=50)})
    return ec.Problem(plant, dt=0.1, duration=20, **settings)


@pytest.mark.parametrize("place", [5.0, -120.0, 0.03])
def test_the_cost_alone_says_where_on_a_line_of_equilibria(place):
    aim = target(cart(minimize=ec.Integral(lambda s: (s.x.x - place) ** 2)).traced)
    assert aim.is_wanted and aim.point[:2] == pytest.approx([place, 0], rel=2e-3, abs=1e-3)


def test_a_requirement_alone_says_so_too():
    aim = target(cart(require=[ec.Peak(lambda s: abs(s.x.x - 30), last=2) <= 0.5]).traced)
    assert aim.is_wanted and abs(aim.point[0] - 30) <= 0.5


def test_a_race_has_no_target_and_is_won_flat_out():
    problem = cart(minimize=-ec.Final("x"))
    assert not target(problem.traced).is_wanted
    result = ec.evolve(problem, ec.Linear(bias=True), generations=30)
    assert result.feasible and result.cost == pytest.approx(-50 * 19, rel=0.01)


def test_a_swing_that_is_to_go_on_is_no_limit_cycle_to_be_refused():
    plant = ec.Plant(
        lambda t, x, u, p: [x.v, u.push - x.x - 0.1 * x.v],
        states={"x": 0.5, "v": 0.0},
        inputs={"push": ec.Actuator(limit=1)},
    )
    on_the_circle = ec.Peak(lambda s: abs(np.hypot(s.x.x, s.x.v) - 2), last=10) <= 0.2
    problem = ec.Problem(plant, dt=0.05, duration=40, minimize=ec.Effort(), require=[on_the_circle])
    pump = ec.Law(lambda f, g, m: [f.v * (0.1 + g.gain * (4 - f.x**2 - f.v**2))], genes={"gain": (0.0, 1.0)})
    verdict = ec.validate(problem, ec.make_controller(problem, pump, {"gain": 0.3}), baselines=False)
    assert not target(problem.traced).is_wanted and verdict.feasible


def test_no_margin_is_asked_where_the_inputs_have_lost_their_hold():
    def epidemic(t, x, u, p):
        infections = 0.3 * (1 - u.distancing) * x.healthy * x.ill
        return [-infections, infections - 0.1 * x.ill]

    plant = ec.Plant(epidemic, states={"healthy": 0.99, "ill": 0.005}, inputs={"distancing": ec.Actuator(limit=(0, 1))})
    problem = ec.Problem(
        plant, dt=1, duration=200, minimize=ec.Integral("distancing"), require=[ec.Peak("ill") <= 0.05]
    )
    law = ec.make_controller(problem, ec.Linear(["ill"]), {"ill": 30})
    assert not target(problem.traced).is_wanted
    assert ec.validate(problem, law, baselines=False, tolerances=False).feasible


def test_a_target_is_found_beyond_a_hill_that_the_actuator_cannot_hold_on():
    plant = ec.Plant(
        lambda t, x, u, p: [x.v, x.x - x.x**3 - 0.1 * x.v + u.push],
        states={"x": -1.0, "v": 0.0},
        inputs={"push": ec.Actuator(limit=0.15)},
    )
    aim = target(ec.Problem(plant, dt=0.05, duration=40, minimize=ec.Integral(lambda s: (s.x.x - 1) ** 2)).traced)
    assert aim.is_wanted and aim.point == pytest.approx([1, 0, 0], abs=2e-3)


def test_a_tangent_to_a_circle_is_no_target():
    plant = ec.Plant(
        lambda t, x, u, p: [np.cos(x.heading), np.sin(x.heading), u.steer],
        states={"east": 5.0, "north": 0.0, "heading": 1.5},
        inputs={"steer": ec.Actuator(limit=1)},
    )
    off = ec.Integral(lambda s: abs(np.hypot(s.x.east, s.x.north) - 5))
    assert not target(ec.Problem(plant, dt=0.1, duration=30, minimize=off).traced).is_wanted


def test_a_relay_that_keeps_its_band_is_feasible_and_its_cycle_is_told():
    plant = ec.Plant(
        lambda t, x, u, p: [np.where(u.on > 0.5, 1.0, 0.0) - x.heat],
        states=["heat"],
        inputs={"on": ec.Actuator(limit=(0, 1))},
    )
    band = ec.Peak(lambda s: abs(s.x.heat - 0.6), after=2) <= 0.05
    problem = ec.Problem(plant, dt=0.05, duration=10, setpoints={"heat": 0.6}, require=[band])
    verdict = ec.validate(problem, ec.pid_controller(problem, kp=100.0), baselines=False, tolerances=False)
    assert verdict.feasible and "Limit cycle" in str(verdict)
