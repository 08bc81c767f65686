import control
import numpy as np
import pytest
from textbook import ball_and_beam, tank

import evocontrol as ec
from evocontrol.search.space import Space
from evocontrol.synthesis.lqg import LQG, kalman_gain
from evocontrol.synthesis.model import design_model
from evocontrol.synthesis.projection import ProjectedLQR
from evocontrol.synthesis.recipe import optimal_gain


def designs(recipe, count=4, between=(0.4, 0.6)):
    space = Space(recipe.choices)
    choices = space.unscale(np.random.default_rng(0).uniform(*between, (count, space.size)))
    return [recipe.form.controller(genes) for genes in recipe.genes(choices)]


@pytest.mark.parametrize("seed", range(4))
def test_gains_agree_with_python_control(seed):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(4, 4)), rng.normal(size=(4, 2)), rng.normal(size=(2, 4))
    q, r = np.diag(rng.uniform(0.1, 10, 4)), np.diag(rng.uniform(0.1, 10, 2))
    assert optimal_gain(a, b, q[None], r[None])[0][0] == pytest.approx(control.dlqr(a, b, q, r)[0], rel=1e-6)
    # python-control gives the gain of the predictor, which is a times that of the corrector.
    assert a @ kalman_gain(a, c, q[None], r[None])[0] == pytest.approx(control.dlqe(a, np.eye(4), c, q, r)[0], rel=1e-6)


@pytest.mark.parametrize(
    ("recipe", "sensors"), [(LQG, ("position",)), (ProjectedLQR, ("position", "speed", "tilt", "rate"))]
)
def test_any_choice_steadies_the_nominal_plant(recipe, sensors):
    problem = ball_and_beam(sensors)
    for controller in designs(recipe(design_model(problem.traced))):
        assert ec.margins(problem, controller, {"slope": 7.0}).stable


@pytest.mark.parametrize("recipe", [LQG, ProjectedLQR])
def test_a_design_leaves_no_offset_under_a_load(recipe):
    problem = tank(leak=ec.Uniform(-0.5, 0.5))
    # Gentle ones, since state feedback cannot see the commands that are still on their way.
    for controller in designs(recipe(design_model(problem.traced)), 2, (0.2, 0.35)):
        run = ec.simulate(problem, controller, {"leak": -0.5, "level_setpoint": 0.6}, duration=600)
        assert run.x.level[-1] == pytest.approx(0.6, abs=1e-3)


@pytest.mark.parametrize("recipe", [LQG, ProjectedLQR])
def test_a_far_target_is_approached_in_a_straight_line_at_the_speed_that_the_reach_sets(recipe):
    plant = ec.Plant(
        lambda t, x, u, p: [x.vx, x.vy, u.ax, u.ay],
        states={"x": 60.0, "y": -80.0, "vx": 0.0, "vy": 0.0},
        inputs=["ax", "ay"],
    )
    problem = ec.Problem(plant, dt=0.1, duration=40, minimize=ec.IAE("x") + ec.IAE("y"))
    made = recipe(design_model(problem.traced))
    genes = dict(zip(made.form.gene_names, made.genes(Space(made.choices).guess()[None])[0], strict=True))
    genes |= {"K[ax, x]": 1, "K[ay, y]": 1, "K[ax, vx]": 2, "K[ay, vy]": 2, "x.reach": 3, "y.reach": 3}
    run = ec.simulate(problem, made.form.controller(np.array([*genes.values()])))
    assert (run.x["vx"][-1], run.x["vy"][-1]) == pytest.approx((-0.6 * 1.5, 0.8 * 1.5), rel=1e-6)


def test_an_observer_cancels_a_wave_that_acts_anywhere_behind_a_delay():
    plant = ec.Plant(
        lambda t, x, u, p: [x.inner - x.level + 0.5 * np.sin(4 * t), 3 * (u.push - x.inner)],
        states=["level", "inner"],
        inputs={"push": ec.Actuator(limit=10, delay=0.06)},
        sensors=["level"],
    )
    problem = ec.Problem(plant, dt=0.02, duration=20, setpoints={"level": 1}, minimize=ec.IAE("level"))
    for controller in designs(LQG(design_model(problem.traced))):
        assert ec.simulate(problem, controller).x["level"][-100:] == pytest.approx(1, abs=1e-3)  # 0.12 without


@pytest.mark.parametrize("recipe", [LQG, ProjectedLQR])
@pytest.mark.parametrize(("start", "wanted", "end"), [(10, 350, -10), (350, 10, 370), (170, 190, 190)])
def test_a_heading_is_reached_the_short_way_round(recipe, start, wanted, end):
    plant = ec.Plant(
        lambda t, x, u, p: [x.turn, u.rudder - x.turn],
        states={"heading": ec.Uniform(0, 360), "turn": 0.0},
        inputs={"rudder": ec.Actuator(limit=30)},
        sensors={"compass": ec.Sensor(lambda t, x, p: x.heading % 360), "turn": ec.Sensor()},
    )
    cost = ec.Integral(lambda s: 1 - np.cos(np.radians(s.x.heading - s.r.compass)))
    problem = ec.Problem(plant, dt=0.1, duration=60, setpoints={"compass": ec.Uniform(0, 360)}, minimize=cost)
    for controller in designs(recipe(design_model(problem.traced)), 2):
        run = ec.simulate(problem, controller, {"heading": start, "compass_setpoint": wanted})
        assert run.x["heading"][-1] == pytest.approx(end, abs=0.5)
