"""A diagram's first guess must be a sound controller, in any units and with any signs."""

import runpy
from pathlib import Path

import control
import numpy as np
import pytest
from diagrams import cascade, heated_tank
from loop_truth import problem_of

import evocontrol as ec
from evocontrol.run.survey import PlantSurvey

s = control.tf("s")


def guessed(problem, family):
    survey = PlantSurvey(problem.traced)
    form = (family if isinstance(family, ec.Family) else ec.Diagram(family)).bind(problem.traced.interface, survey)
    return form.controller(ec.Space(form.space(survey)).guess())


def mass(force=1.0, metre=1.0, second=1.0, spring=0.0):
    """A position, its speed, and the force of an actuator that lags."""

    def motion(t, x, u, p):
        rates = [x.speed, x.push * metre + spring * x.place, (force * u.u - x.push) / 0.05]
        return [rate / second for rate in rates]

    plant = ec.Plant(motion, states=["place", "speed", "push"], inputs={"u": ec.Actuator(delay=0.01 * second)})
    return ec.Problem(
        plant, dt=0.005 * second, duration=10 * second, setpoints={"place": metre}, minimize=ec.IAE("place")
    )


def three_loops(f, b):
    speed = b.gain("place", f.place_error, every=4)
    push = b.pid("speed", speed, f.speed, terms="pi", every=2)
    return [b.pid("push", push, f.push, terms="pi")]


@pytest.mark.parametrize("units", [{}, {"force": -3e4, "metre": 2e-5, "second": 1e-3}, {"spring": 9.0}])
def test_a_cascade_starts_stable_and_brisk(units):
    problem = mass(**units)
    controller = guessed(problem, three_loops)
    assert ec.margins(problem, controller).peak_sensitivity[0] < 2.5
    assert ec.simulate(problem, controller).x["place"][1600:] == pytest.approx(units.get("metre", 1), rel=0.15)


@pytest.mark.parametrize("sign", [1, -1])
def test_an_inner_loop_gets_its_sign_though_only_the_outer_one_can_stop_a_runaway(sign):
    plant = ec.Plant(
        lambda t, x, u, p: [(x.core + 2 * x.jacket) / 200, (3 * sign * u.u + 0.2 * x.core - x.jacket) / 30],
        states=["core", "jacket"],
        inputs={"u": ec.Actuator(delay=2)},
    )
    problem = ec.Problem(plant, dt=1, duration=1500, setpoints={"core": 1.0}, minimize=ec.IAE("core"))

    def law(f, b):
        return [b.pid("jacket", b.pid("core", f.core_setpoint, f.core, terms="pi"), f.jacket, terms="pi")]

    controller = guessed(problem, law)
    assert controller.genes["jacket.kp"] * sign > 0 and ec.margins(problem, controller).peak_sensitivity[0] < 2


def test_gains_that_stabilise_only_together_are_found_one_after_another():
    def feedback(f, b):
        return [b.gain("speed", f.speed) + b.gain("place", f.place_error)]

    controller = guessed(problem := mass(), feedback)
    assert ec.margins(problem, controller).peak_sensitivity[0] <= 2.5
    assert controller.genes["speed.k"] < 0 < controller.genes["place.k"]


@pytest.mark.parametrize(
    "series",
    [
        lambda v, f, b: b.lead_lag("shape", v),
        lambda v, f, b: v * b.table("factor", f.jacket, [300, 400]),
        lambda v, f, b: b.table("valve", v, [0, 0.5, 1]),
    ],
)
def test_a_block_in_series_with_a_loop_starts_by_passing_it_on(series):
    problem = heated_tank()
    controller = guessed(problem, lambda f, b: [series(cascade(f, b)[0], f, b)])
    plain = guessed(problem, cascade).genes
    assert {name: controller.genes[name] for name in plain} == pytest.approx(plain, rel=1e-3)


def test_a_notch_starts_on_the_resonance():
    problem = problem_of(1 / (s + 1) * 900 / (s**2 + 0.6 * s + 900), 0.01)
    controller = guessed(problem, lambda f, b: [b.notch("shaft", b.pid("loop", f.y_setpoint, f.y, terms="pi"))])
    assert controller.genes["shaft.hz"] == pytest.approx(30 / (2 * np.pi))
    assert ec.margins(problem, controller).peak_sensitivity[0] <= 2


def test_feed_forward_and_schedules_start_from_the_plants_spread():
    plant = ec.Plant(
        lambda t, x, u, p: [p.gain * (u.u - 4 * p.load) - x.y],
        states=["y"],
        inputs={"u": ec.Actuator(delay=0.2)},
        sensors={
            "y": ec.Sensor(),
            "gain": ec.Sensor(lambda t, x, p: p.gain),
            "load": ec.Sensor(lambda t, x, p: p.load),
        },
        params={"gain": ec.Uniform(1, 10), "load": ec.Uniform(-1, 1)},
    )
    problem = ec.Problem(plant, dt=0.05, duration=10, setpoints={"y": 0.0}, minimize=ec.IAE("y"))

    def law(f, b):
        return [b.pid("loop", 0, f.y, terms="pi", schedule=(f.gain, [1, 10])) + b.gain("ahead", f.load)]

    genes = guessed(problem, law).genes
    assert genes["ahead.k"] == pytest.approx(4)
    assert genes["loop.kp[0]"] / genes["loop.kp[1]"] == pytest.approx(10, rel=0.15)


def test_a_predictors_loop_is_tuned_for_its_model():
    def predictor(f, b):
        model = b.lowpass("model", 500 * b.previous("u"), tau=2)
        return [b.pid("loop", f.y_setpoint, f.y + model - b.delay("late", model, 4), terms="pi")]

    problem = problem_of(500 / (2 * s + 1), 0.2, delay=4.0)
    controller, plain = guessed(problem, predictor), guessed(problem, ec.PI())
    assert ec.margins(problem, controller).peak_sensitivity[0] <= 2
    assert controller.genes["loop.ki"] > 2 * plain.genes["ki"] > 0


def test_cascades_of_four_loops_behind_a_mixer_start_stable():
    given = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "quadrotor.py"))
    controller = guessed(given["problem"], given["family"])
    for loop in ("x", "x_speed", "roll", "yaw_rate"):
        assert ec.margins(given["problem"], controller, at=loop).peak_sensitivity[0] < 2.5
