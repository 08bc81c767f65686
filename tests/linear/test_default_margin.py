"""The stability and the margin that go without saying, and the plants for which that margin is looser."""

import math
from pathlib import Path

import control
import numpy as np
import pytest
from loop_truth import problem_of

import evocontrol as ec
from evocontrol.linear.default_margin import lowest_peak, with_defaults
from evocontrol.linear.target import target

s = control.tf("s")
STABLE, USUAL = ("Instability()", 0), ("PeakSensitivity()", 2)


def required(problem):
    problem = with_defaults(problem.traced if isinstance(problem, ec.Problem) else problem)
    assert with_defaults(problem) is problem
    return [(entry.formula.label, entry.limit) for entry in problem.scoring.requirements]


def judge(problem, controller):
    return ec.validate(problem, controller, baselines=False, tolerances=False)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [STABLE, USUAL]),
        ({"require": [ec.Instability() <= 0]}, [STABLE, USUAL]),
        ({"require": [ec.PhaseMargin() >= 30]}, [("PhaseMargin()", 30), STABLE]),
        ({"require": [ec.PeakSensitivity() <= math.inf, ec.IAE("y") <= 3]}, [STABLE, ("IAE('y')", 3)]),
        ({"require": [ec.GainMargin() >= 1]}, [STABLE]),
        ({"require": [ec.PhaseMargin() >= 0]}, [STABLE]),
        ({"require": [ec.DelayMargin() >= -math.inf]}, [STABLE]),
        ({"require": [ec.Instability() <= math.inf]}, [("Instability()", math.inf)]),
        ({"rank": "cost"}, []),
    ],
)
def test_what_is_required_by_default(settings, expected):
    assert required(problem_of(1 / (s + 1), 0.1, **settings)) == expected


def test_only_a_margin_may_have_no_limit():
    for make in (lambda: ec.IAE("y") <= math.inf, lambda: ec.PeakSensitivity() >= math.inf):
        with pytest.raises(ec.InputError, match="finite"):
            make()


@pytest.mark.parametrize("family", [ec.Compensator(), ec.MLP(2)], ids=["compensator", "mlp"])
def test_any_family_keeps_the_default_margin(family):
    problem = problem_of(1 / (5 * s + 1), 0.25, delay=1.0, steps=120, cases=[{"load": 0.5}, {"load": -0.5}])
    result = ec.evolve(problem, family, generations=60)
    assert result.feasible
    assert 1.5 < ec.loop_response(problem, result.controller).sensitivity.max() <= 2


def test_a_run_that_misses_only_the_default_is_told_how_to_lift_it(tmp_path):
    problem = problem_of(1 / (s + 1), 0.1, delay=0.5)
    brisk = ec.pid_controller(problem, 2.5, 1.0)
    verdict = judge(problem, brisk)
    assert [finding.label for finding in verdict.missed] == ["PeakSensitivity()"]
    assert "ec.PeakSensitivity() <= math.inf lifts it" in verdict.notes[0]

    lifted = problem.replace(require=[ec.PeakSensitivity() <= math.inf])
    assert judge(lifted, brisk).feasible and "Ms 4." in str(judge(lifted, brisk))
    assert not judge(lifted, ec.pid_controller(problem, 5.0, 1.0)).feasible
    assert judge(problem.replace(require=[ec.Instability() <= math.inf]), ec.pid_controller(problem, 4.0)).feasible
    ec.evolve(lifted, ec.PI(), generations=2, out=tmp_path, report=False)
    assert required(ec.Result.load(tmp_path).problem) == [STABLE]


@pytest.mark.parametrize("family", ["pid", "network"])
def test_a_problem_that_was_saved_with_other_defaults_gets_todays(family):
    saved = ec.Result.load(Path(__file__).parents[1] / "formats" / "1" / family).problem
    assert required(saved) == [("Overshoot('place')", 0.2), STABLE, USUAL]


@pytest.mark.parametrize(
    ("system", "delay", "least"),
    [
        ((1 - s) / (s**2 * (s + 1)), 2.0, 1.0),
        (1 / (s - 1), 0.5, math.exp(0.51)),  # the hold adds a step
        (1 / (s - 2), 0.253, math.exp(2 * 0.263)),
        ((s - 4) / ((s - 1) * (s + 3)), 0.2, 5 / 3 * math.exp(0.21)),
    ],
)
def test_the_lowest_peak_is_that_of_the_textbooks(system, delay, least):
    assert lowest_peak(target(problem_of(system, 0.01, delay).traced)) == pytest.approx(least, rel=0.01)


def test_the_lowest_peak_counts_each_input_and_sensor():
    def least(sent, seen, sensors=("a", "b")):
        plant = ec.Plant(
            lambda t, x, u, p: [x.a + u.first, 2 * x.b + u.second + u.first * p.coupled],
            states=["a", "b"],
            inputs={"first": ec.Actuator(delay=sent[0]), "second": ec.Actuator(delay=sent[1])},
            sensors={name: ec.Sensor(delay=delay) for name, delay in zip(sensors, seen, strict=True)},
            params={"coupled": 0.0},
        )
        return lowest_peak(target(ec.Problem(plant, dt=0.01, duration=5, minimize=ec.IAE("a") + ec.IAE("b")).traced))

    assert least((0.5, 0.0), (0.2, 0.1)) == pytest.approx(math.exp(0.71), rel=0.01)
    assert least((0.5, 0.1), (0.0, 0.3)) == pytest.approx(math.exp(2 * 0.41), rel=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_a_pid_can_meet_the_looser_default_of_an_unstable_plant(seed):
    rng = np.random.default_rng(seed)
    system = [1 / (s - 1), 1 / (s**2 - 1), (1 - s / 8) / ((s - 1) * (s / 4 + 1)), 1 / (s * (s - 1))][seed]
    delay = rng.uniform(0.5, 0.8) if seed == 0 else rng.uniform(0.2, 0.3)
    problem = problem_of(system, 0.02, ec.Uniform(0.9 * delay, delay), steps=600, stop_at=1e9, pass_rate=0.99)
    limit = required(problem)[1][1]
    result = ec.evolve(problem, ec.PID(), seed=seed)
    assert 2 < limit < 8 and result.feasible
    assert f"default limit on PeakSensitivity() is {limit:g} here" in str(result)


def test_a_default_that_a_result_holds_can_be_swept():
    problem = ec.evolve(problem_of(1 / (s + 1), 0.1, delay=0.5), ec.PI(), generations=1).problem
    swept = ec.sweep(problem, "PeakSensitivity", [1.3], ec.PI(), generations=20)
    assert swept.curve.points[0].reached == pytest.approx(1.3, abs=0.02)


def test_a_mildly_unstable_plant_keeps_the_usual_margin():
    assert required(problem_of(1 / (s - 1), 0.01, delay=0.1)) == [STABLE, USUAL]
    assert required(ec.builtin("cartpole-pushed").problem) == [STABLE, USUAL]


def test_margins_do_not_depend_on_the_units_of_the_inputs():
    def peak(unit):
        plant = ec.Plant(
            lambda t, x, u, p: [u.flow + 0.5 * u.heat / unit - x.a, u.heat / unit - 0.3 * u.flow - x.b],
            states=["a", "b"],
            inputs={"flow": ec.Actuator(limit=2, delay=0.2), "heat": ec.Actuator(limit=3 * unit)},
        )
        problem = ec.Problem(plant, dt=0.1, duration=20, setpoints={"a": 1.0, "b": 0.0}, minimize=ec.IAE("a"))
        form = ec.PI(loops={"a": "flow", "b": "heat"}).bind(problem.traced.interface)
        return ec.margins(problem, form.controller(np.array([2, 1, 1, 2 * unit, unit, 1]))).peak_sensitivity[0]

    assert peak(1000) == pytest.approx(peak(1)) and peak(1) < 2
