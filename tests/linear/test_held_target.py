"""A loop is stable at its target only if feedback holds the task's signals, with inputs that the actuators have."""

import control
import numpy as np
import pytest
from loop_truth import problem_of, written
from scipy.optimize import linprog

import evocontrol as ec
from evocontrol.linear.default_margin import with_defaults
from evocontrol.linear.margins import for_candidates
from evocontrol.model import scenarios as sets

s = control.tf("s")


def is_stable(problem, fn, scenarios=None):
    return ec.margins(problem, written(problem, fn), scenarios).stable.tolist()


def judge(problem, controller):
    return ec.validate(problem, controller, baselines=False, tolerances=False, scenarios=200)


def idle(f, g, m):
    return [0.0]


@pytest.mark.parametrize("system", [1 / s, 1 / s**2, 1 / s**4, 1 / (s * (s + 1)), 1 / (s**2 + 4)], ids=str)
@pytest.mark.parametrize("steps", [100, 1_000_000])
def test_poles_on_the_circle_need_feedback(system, steps):
    problem = problem_of(system, 0.02, delay=0.05, steps=steps)
    assert is_stable(problem, idle) == [False]


def test_the_verdict_names_what_no_feedback_holds():
    problem = problem_of(1 / s**3, 0.02)
    verdict = judge(problem, ec.pid_controller(problem, 0.0))
    assert "stability" in [finding.kind for finding in verdict.missed]
    assert verdict.notes[0].startswith("No feedback brings y back")


@pytest.mark.parametrize("ki", [0.0, 1e-12, 1e-7, 0.3])
@pytest.mark.parametrize("system", [1 / (s + 1), 1 / (s * (s + 2))], ids=["lag", "integrator"])
def test_an_idle_or_slow_integrator_in_the_law_is_fine(system, ki):
    problem = problem_of(system, 0.05)
    assert ec.margins(problem, ec.pid_controller(problem, 1.0, ki)).stable[0]


def test_a_derivative_alone_does_not_hold_a_position():
    problem = problem_of(1 / s**2, 0.02)
    assert not ec.margins(problem, ec.pid_controller(problem, 0.0, 0.0, 2.0, 0.05)).stable[0]


def test_an_undamped_swing_that_the_law_makes_is_not_stable():
    plant = ec.Plant(
        lambda t, x, u, p: [x.y + 0.1 * (x.v + 0.1 * u.u), x.v + 0.1 * u.u],
        states=["y", "v"],
        inputs=["u"],
        discrete=True,
    )
    problem = ec.Problem(plant, dt=0.1, duration=20, minimize=ec.IAE("y"))
    assert is_stable(problem, lambda f, g, m: [-3 * f.y]) == [False]
    assert is_stable(problem, lambda f, g, m: [-3 * f.y - 0.01 * f.v]) == [True]


def cars(**settings):
    plant = ec.Plant(
        lambda t, x, u, p: [x.v1, u.push - x.v1, x.v2, u.pull - x.v2, abs(u.push)],
        states=["x1", "v1", "x2", "v2", "fuel"],
        inputs=["push", "pull"],
    )
    return ec.Problem(plant, dt=0.05, duration=10, **settings)


GAP = ec.Integral(lambda s: (s.x.x1 - s.x.x2 - 2) ** 2)


@pytest.mark.parametrize(
    ("settings", "stable"),
    [
        ({"minimize": GAP}, True),
        ({"minimize": GAP + ec.Final("fuel")}, True),
        ({"minimize": GAP + ec.IAE("x2")}, False),
        ({"minimize": GAP, "fail": lambda s: s.y.x1 > 100}, False),
        ({"minimize": GAP, "setpoints": {"x2": 0.0}}, False),
        ({"minimize": GAP, "setpoints": {"v1": 1.0, "v2": 1.0}, "fail": lambda s: s.x.x1 > 100}, True),
    ],
)
def test_a_pole_is_excused_only_if_what_it_moves_is_no_part_of_the_task(settings, stable):
    assert is_stable(cars(**settings), lambda f, g, m: [f.x2 - f.x1 + 2, 0.0]) == [stable]


@pytest.mark.parametrize("seed", range(8))
def test_random_loops_agree_with_the_modes_of_the_closed_loop(seed):
    """Three masses with springs between them, in coordinates that hide their common motion."""
    rng = np.random.default_rng(seed)
    springs = np.array([[1, -1, 0], [-1, 3, -2], [0, -2, 2]]) * rng.uniform(1, 5)
    a = np.block([[np.zeros((3, 3)), np.eye(3)], [-springs, -0.2 * springs - 0.5 * np.eye(3)]])
    mix = np.linalg.qr(rng.normal(size=(6, 6))).Q
    a, b = mix @ a @ mix.T, mix[:, 3:5]
    scored = mix[:, 0] - mix[:, 2] * (seed % 2)
    gains = np.array([[-1, 1 - seed // 2 % 2, 0, -1, 0, 0], [0, 0, 0, 0, -1, 0]]) @ mix.T
    plant = ec.Plant(
        lambda t, x, u, p: a @ np.array(list(x)) + b @ np.array(list(u)), states=list("abcdef"), inputs=["u", "w"]
    )
    problem = ec.Problem(
        plant, dt=0.02, duration=10, minimize=ec.Integral(lambda s: (scored @ np.array(list(s.x))) ** 2)
    )
    poles, modes = np.linalg.eig(a + b @ gains)
    expected = poles.real.max() < 1e-9 and not (np.abs(scored @ modes[:, np.abs(poles) < 1e-9]) > 1e-6).any()
    assert expected == (seed % 4 != 0)
    assert is_stable(problem, lambda f, g, m: list(gains @ np.array(list(f)))) == [expected]


def test_a_search_is_led_from_no_feedback_to_some():
    problem = with_defaults(cars(setpoints={"x1": 1.0, "x2": 0.0}, minimize=ec.IAE("x1")).traced)
    form = ec.Linear(features=["x1_error", "x2_error"]).bind(problem.interface)
    rows = np.array([[-1, 0, 0, 1], [0, 0, 0, 0], [1, 0, 0, 0], [1, 0, 0, 1]], float)
    values = for_candidates(problem, form, rows)("Instability", sets.draw(problem, 1, np.random.default_rng(0)))[:, 0]
    assert (np.diff(values) < 0).all() and values[-1] == 0


def heater(setpoint, load=0.0, **actuator):
    plant = ec.Plant(
        lambda t, x, u, p: [(u.w + (load(t) if callable(load) else p.load) - x.T) / 5],
        states=["T"],
        inputs={"w": ec.Actuator(**actuator)},
        params={"load": 0.0 if callable(load) else load},
    )
    return ec.Problem(plant, dt=0.25, duration=20, setpoints={"T": setpoint}, minimize=ec.IAE("T"))


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        (heater(50.0, limit=5), "Holding T at 50 needs w = 50, but its limit is 5."),
        (heater(-1.0, limit=(0, None)), "Holding T at -1 needs w = -1, but its limit is 0."),
        (heater(4.5, limit=5, deadband=1), "needs w = 5.5 (of which the dead band takes 1), but its limit is 5."),
        (heater(1.0, ec.Step(-7.0, at=18), limit=5), "Holding T at 1 needs w = 8, but its limit is 5."),
        (heater(9.0, lambda t: np.sin(9 * t), limit=5), "but its limit is 5."),
        (heater(ec.Uniform(1, 5.5), limit=5), "but its limit is 5."),
        (problem_of(s / (s + 1) ** 2, 0.05), "No steady input was found that holds y at 1."),
        (heater(5.0, limit=5), None),
        (heater(0.0, limit=(0, 5)), None),
        (heater(4.0, limit=5, deadband=1), None),
        (heater(1.0, lambda t: 30 * np.cos(9 * (t - 19.75)), limit=5), None),  # the plant filters it
    ],
)
def test_a_target_beyond_the_actuator_is_not_held(problem, cause):
    verdict = judge(problem, ec.pid_controller(problem, 1.0, 0.2))
    assert [finding.kind for finding in verdict.missed] == ["stability"] * bool(cause)
    assert not cause or cause in verdict.notes[0]


def test_a_search_knows_that_a_target_is_out_of_reach_and_still_tunes():
    result = ec.evolve(heater(ec.Uniform(1, 5.5), limit=5, delay=1), ec.PI(), generations=15)
    assert not result.feasible and not result.history[-1].feasible
    assert [note.split()[0] for note in result.validation.notes] == ["Holding"]
    assert 1.5 < ec.margins(result.problem, result.controller).peak_sensitivity[0] <= 2


def test_a_signal_that_no_input_moves_is_not_held():
    plant = ec.Plant(lambda t, x, u, p: [p.gain * u.u, 0 * u.u], states=["x", "z"], inputs=["u"], params={"gain": 1.0})
    problem = ec.Problem(plant, dt=0.1, duration=5, setpoints={"x": 1.0}, minimize=ec.IAE("x"))
    assert is_stable(problem, lambda f, g, m: [f.x_error], [{"gain": 1}, {"gain": 0}]) == [True, False]
    other = problem.replace(setpoints={"z": 0.0})
    assert judge(other, written(other, lambda f, g, m: [-f.x])).notes[0].startswith("No input moves z")


def test_sliding_friction_counts_as_a_load():
    plant = ec.Plant(
        lambda t, x, u, p: [x.speed, u.torque - x.speed - p.friction],
        states=["angle", "speed"],
        inputs={"torque": ec.Actuator(limit=2)},
        params={"friction": ec.Friction("speed", 0.5)},
    )
    problem = ec.Problem(plant, dt=0.05, duration=5, setpoints={"speed": ec.Uniform(-2, 2)}, minimize=ec.IAE("speed"))
    speeds = [{"speed_setpoint": speed} for speed in (-1.6, -1.4, 0, 1.4, 1.6)]
    assert is_stable(problem, lambda f, g, m: [f.speed_error], speeds) == [False, True, True, True, False]


@pytest.mark.parametrize("seed", range(4))
def test_spare_inputs_are_used_as_a_linear_program_would(seed):
    rng = np.random.default_rng(seed)
    b = rng.normal(size=(2, 4))
    plant = ec.Plant(
        lambda t, x, u, p: b @ np.array(list(u)) - np.array(list(x)),
        states=["y", "z"],
        inputs={name: ec.Actuator(limit=(0, 1)) for name in "abcd"},
    )
    problem = ec.Problem(plant, dt=0.1, duration=5, setpoints={"y": 0.0, "z": 0.0}, minimize=ec.IAE("y"))
    goals = rng.uniform(-0.4, 1.4, (40, 4)) @ b.T
    expected = [linprog(np.zeros(4), A_eq=b, b_eq=goal, bounds=(0, 1)).success for goal in goals]
    scenarios = [{"y_setpoint": y, "z_setpoint": z} for y, z in goals]
    assert 0 < sum(expected) < len(goals)
    assert is_stable(problem, lambda f, g, m: [0.0] * 4, scenarios) == expected


def test_two_masses_may_run_on_together_at_a_held_speed():
    def shaft(t, x, u, p):
        twist = x.motor - x.load
        torque = 9 * twist + twist**3 + 0.5 * (x.speed - x.load_speed)
        return [x.speed, u.u - torque, x.load_speed, torque - 0.5 * x.load_speed]

    plant = ec.Plant(shaft, states=["motor", "speed", "load", "load_speed"], inputs={"u": ec.Actuator(limit=2)})
    problem = ec.Problem(plant, dt=0.02, duration=9, setpoints={"speed": ec.Uniform(0, 6)}, minimize=ec.IAE("speed"))
    speeds = [{"speed_setpoint": speed} for speed in (0, 3, 5)]
    assert ec.linearised(problem, speeds).inputs[:, 0] == pytest.approx([0, 1.5, 2.5])
    assert is_stable(problem, lambda f, g, m: [f.speed_error], speeds) == [True, True, False]


def test_more_setpoints_than_inputs_are_met_by_a_compromise():
    plant = ec.Plant(lambda t, x, u, p: [u.u - x.a**3 - x.a, 0.8 * x.a - x.b], states=["a", "b"], inputs=["u"])
    problem = ec.Problem(plant, dt=0.1, duration=9, setpoints={"a": 1.0, "b": 1.0}, minimize=ec.IAE("a") + ec.IAE("b"))
    assert is_stable(problem, lambda f, g, m: [f.a_error]) == [True]
    assert is_stable(problem, lambda f, g, m: [99 * f.a_error]) == [False]


def test_a_limit_in_the_model_puts_a_target_out_of_reach_but_a_draining_battery_does_not():
    def problem(rates):
        plant = ec.Plant(rates, states={"y": 0.0, "charge": 1.0}, inputs=["u"])
        return ec.Problem(plant, dt=0.1, duration=5, setpoints={"y": 2.0}, minimize=ec.IAE("y"))

    clipped = problem(lambda t, x, u, p: [np.clip(u.u, -1, 1) - x.y, 1 - x.charge])
    draining = problem(lambda t, x, u, p: [u.u * x.charge - x.y, -0.001 * x.y])
    verdict = judge(clipped, ec.pid_controller(clipped, 1.0, 1.0))
    assert not verdict.feasible and verdict.notes[0].startswith("No steady input was found that holds y at 2.")
    assert judge(draining, ec.pid_controller(draining, 1.0, 1.0)).feasible


def test_the_verdict_says_when_there_is_no_equilibrium_to_check():
    plant = ec.Plant(lambda t, x, u, p: [1 + u.u**2], states=["y"], inputs=["u"])
    problem = ec.Problem(plant, dt=0.1, duration=1, setpoints={"y": 1.0}, minimize=ec.IAE("y"))
    assert "stability and margins were not checked" in judge(problem, ec.pid_controller(problem, 1)).notes[0]


def test_rounding_does_not_set_a_signal_adrift_that_no_input_reaches():
    """A car at rest cannot be steered, however hard its law would steer it."""
    plant = ec.Plant(
        lambda t, x, u, p: [u.v * np.cos(x.h), u.v * np.sin(x.h), u.v * u.steer],
        states=["x", "y", "h"],
        inputs=["v", "steer"],
    )
    problem = ec.Problem(plant, dt=0.1, duration=9, minimize=ec.Integral(lambda s: s.x.x**2 + s.x.y**2 + s.x.h**2))
    problem = with_defaults(problem.traced)
    gains = np.random.default_rng(0).uniform([-9, 0, 0, 0, -300, -300], [-1, 0, 0, 0, 300, 300], (300, 6))
    margins = for_candidates(problem, ec.Linear(features=["x", "y", "h"]).bind(problem.interface), gains)
    assert not margins("Instability", sets.draw(problem, 1, np.random.default_rng(0))).any()
