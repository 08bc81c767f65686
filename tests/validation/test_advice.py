import numpy as np
import pytest
from verdict_plants import lag

import evocontrol as ec
from evocontrol.controllers.genes import Gene
from evocontrol.model import scenarios as sets
from evocontrol.validation.advice import explained
from evocontrol.validation.findings import Validation
from evocontrol.validation.sensors import blind_spots


def constant_input(require, low=-5, high=5, minimize=None):
    law = ec.Law(lambda f, g, m: [g.level], genes={"level": (low, high)})
    return ec.evolve(lag(require=require, minimize=minimize), law, generations=25)


def test_the_specs_in_conflict_are_named_and_the_bystander_is_not():
    result = constant_input([ec.Final("y") >= 2, ec.Chatter() <= 100, ec.Effort() <= 8])
    note, _ = result.validation.notes
    assert not result.feasible
    assert note.startswith("In conflict: Final('y') >= 2 and Effort() <= 8.") and note in str(result)


def test_a_spec_that_is_out_of_reach_on_its_own_is_no_conflict():
    notes = constant_input([ec.Final("y") >= 20, ec.Chatter() <= 100]).validation.notes
    assert notes[0].startswith("No candidate met Final('y') >= 20") and "conflict" not in str(notes)


@pytest.mark.parametrize(
    ("f", "note"),
    [
        (lambda t, x, u, p: [-x.a, u.q / x.a], "no finite value for b, whatever the input"),
        (lambda t, x, u, p: [-x.a, -x.b], "do not use u.q"),
    ],
)
def test_a_fault_of_the_model_is_not_blamed_on_the_search(f, note):
    problem = ec.Problem(ec.Plant(f, states=["a", "b"], inputs=["q"]), dt=0.1, duration=1, minimize=ec.IAE("b"))
    notes = ec.evolve(problem, generations=1).validation.notes
    assert note in notes[0] and "larger budget" not in str(notes)


def test_a_gene_on_its_bound_is_named():
    assert (
        constant_input([], 0.1, 0.5, ec.IAE("y")).validation.notes[0].startswith("Gene level (0.5) ended on its bound")
    )
    assert constant_input([], 0.1, 3.0, ec.IAE("y")).validation.notes == ()


def error(s):
    return abs(s.x.y - s.r.y)


@pytest.mark.parametrize(
    ("sensor", "settings", "expected"),
    [
        (ec.Sensor(resolution=0.05), {"require": ec.Peak(error, last=1) <= 0.03}, "the resolution of sensor y (0.05)"),
        (ec.Sensor(resolution=0.05), {"require": ec.Peak(error, last=1) <= 0.07}, None),
        (ec.Sensor(noise=0.1), {"require": ec.Overshoot("y") <= 0.05}, "the noise of sensor y (0.0997)"),
        (ec.Sensor(resolution=0.05), {"minimize": ec.SettlingTime("y")}, "The band of SettlingTime"),
        (ec.Sensor(resolution=0.05), {"minimize": ec.SettlingTime("y", floor=0.08)}, None),
        (ec.Sensor(resolution=0.05), {"require": [ec.Effort() >= 1, ec.PeakSensitivity() <= 2]}, None),
        (ec.Sensor(), {"require": ec.Peak(error, last=1) <= 1e-9}, None),
    ],
)
def test_a_spec_finer_than_its_sensor_is_named(sensor, settings, expected):
    problem = lag(sensor=sensor, **settings).traced
    notes = blind_spots(problem, sets.draw(problem, 4, np.random.default_rng(0)))
    assert [expected in note for note in notes] == [True] if expected else notes == []


def test_the_note_reaches_the_printed_result():
    problem = lag(sensor=ec.Sensor(resolution=0.1), minimize=ec.SettlingTime("y"))
    assert "is finer than the resolution of sensor y" in str(ec.evolve(problem, ec.Linear(), generations=1))


def test_a_lag_of_one_step_is_no_bound_to_widen():
    problem = lag(minimize=ec.IAE("y")).traced
    form = ec.Compensator().bind(problem.interface)
    space = [Gene("lag", problem.dt, 1.0, log=True)]
    for value, notes in ((problem.dt, 0), (1.0, 1)):
        controller = form.controller(np.append(np.zeros(len(form.gene_names) - 1), value))
        verdict = Validation(feasible=True, cost=0, scenarios=1, failures=0)
        assert str(explained(verdict, problem, controller, space, ()).notes).count("bound") == notes


def cart(mass, **specs):
    plant = ec.Plant(
        lambda t, x, u, p: [x.v, (u.force - x.v + p.wind) / p.mass], states=["x", "v"],
        inputs={"force": ec.Actuator(limit=5)}, params={"mass": mass, "wind": ec.Normal(0.2, 0.1)},
    )  # fmt: skip
    return ec.Problem(plant, dt=0.05, duration=3, setpoints={"x": 1.0}, minimize=ec.IAE("x"), **specs)


def verdict_on(problem, **gains):
    controller = ec.pid_controller(problem, **gains)
    return ec.validate(problem, controller, scenarios=200, baselines=False, tolerances=False)


def test_a_mass_that_can_be_negative_is_named_and_a_load_is_not():
    (note,) = verdict_on(cart(ec.Normal(1, 0.3)), kp=1).notes
    assert note.startswith("mass is negative in 1 of 2,3")  # Φ(−10/3) is 1 in 2,331
    assert not verdict_on(cart(ec.Normal(1, 0.1)), kp=1).notes


def test_a_longer_duration_is_advised_only_if_the_declared_one_is_survived():
    def advice(threshold):
        problem = cart(1.0).replace(setpoints=None, minimize=-ec.Final("x"), fail=lambda s: s.x.x > threshold)
        pushing = ec.Linear(["v"], bias=True).bind(problem.traced.interface).controller([0, 0.5])
        return str(ec.validate(problem, pushing, scenarios=200, baselines=False, tolerances=False))

    assert "longer duration" in advice(3)
    assert "fail later" in advice(1.4) and "longer duration" not in advice(1.4)


def test_a_window_that_success_keeps_from_opening_is_not_met():
    late = ec.Peak(lambda s: abs(s.x.v), after=2.5) <= 10
    never = verdict_on(cart(1.0, require=[late], succeed=lambda s: s.x.x > 0.1), kp=1)
    assert not never.feasible and "never measured" in str(never)
    some = verdict_on(cart(1.0, require=[late], succeed=lambda s: s.t > 2.8 - 2 * (s.p.wind > 0.2)), kp=1)
    (finding,) = (each for each in some.findings if each.label.startswith("Peak("))
    assert finding.met and 70 < finding.passed == finding.tried < 130


def test_a_miss_that_selection_did_not_see_is_not_blamed_on_the_family():
    result = constant_input([ec.Final("y") >= 0.9], 0.1, 0.5)
    verdict = ec.validate(result.problem, result.controller, baselines=False, tolerances=False)
    notes = str(explained(verdict, result.problem, result.controller, [], {1}, has_passed_selection=True).notes)
    assert "did not show this miss" in notes and "likely limit" not in notes
    assert "did not show this miss" not in str(result) and "likely limit" in str(result)


@pytest.mark.parametrize("margin", [ec.PeakSensitivity() <= 2, ec.PhaseMargin() >= 45], ids=["peak", "phase"])
def test_the_grade_of_an_unstable_loop_is_not_shown_as_its_margin(margin):
    plant = ec.Plant(lambda t, x, u, p: [x.y + u.u], states={"y": 1.0}, inputs=["u"])
    problem = ec.Problem(plant, dt=0.1, duration=1, minimize=ec.IAE("y"), require=[margin])
    too_weak = ec.Law(lambda f, g, m: [-g.gain * f.y], genes={"gain": (0.1, 0.5)})
    assert ec.evolve(problem, too_weak, generations=2).history[-1].missed == "its loop is unstable, or has no margin"
