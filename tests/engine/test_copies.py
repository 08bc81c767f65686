"""Delayed copies in simulation, against sums of delayed steps, the method of steps and central differences."""

import math
from types import SimpleNamespace

import control
import msgspec
import numpy as np
import pytest
from delay_truth import GAINS, LAGS, WOOD_BERRY, by_steps
from plant_runs import method_of, run, scripted, worst_share

import evocontrol as ec
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.dispatch import Options, run_backwards, run_episodes
from evocontrol.engine.interactive import Stepper
from evocontrol.model import scenarios as sets
from evocontrol.model.traced import TracedProblem

DT = 0.1


def command(k):
    return [np.sin(1.3 * k) + 1]


def lag_response(times, values, delay, lag=1 / 3, dt=DT):
    """Of 1 / (lag s + 1), from rest at 0, to values that are each held for a step."""
    since = np.maximum(times[:, None] - delay - dt * np.arange(len(values)), 0)
    return -np.expm1(-since / lag) @ np.diff(values, prepend=0)


def lag_on(source, delay, actuator=None, **params):
    return ec.Plant(
        lambda t, x, u, p: [3 * (p.late - x.y)],
        states=["y"],
        inputs={"u": actuator or ec.Actuator()},
        params={"late": ec.Delayed(source, delay), **params},
    )


@pytest.mark.parametrize(("delay", "of_actuator"), [(0.0, 0.0), (0.7, 0.0), (0.23, 0.1), (0.27, 0.15), (0.03, 0.07)])
def test_a_copy_of_an_input_adds_to_its_actuators_delay(delay, of_actuator):
    found = run(lag_on("u", delay, ec.Actuator(delay=of_actuator)), command, dt=DT, steps=30)
    assert found.x.y == pytest.approx(lag_response(found.t, command(np.arange(30))[0], delay + of_actuator), abs=1e-9)
    steps = np.ceil(np.round((found.t - delay - of_actuator) / DT, 6)) - 1
    assert found.p.late == pytest.approx(np.where(steps < 0, 0, command(steps)[0]))


def test_drawn_delays_differ_between_episodes_and_the_copy_has_the_inputs_noise():
    plant = lag_on("u", ec.Uniform(0, 0.9), ec.Actuator(noise=0.3))
    for seed in range(3):
        found = run(plant, command, dt=DT, steps=30, seed=seed)
        assert found.x.y == pytest.approx(lag_response(found.t, found.u.u[1:], found.scenario["late.delay"]), abs=3e-5)


@pytest.mark.parametrize(
    "load", [ec.Step(2.0), ec.Pulses(ec.Uniform(1, 2), every=0.7, width=0.3)], ids=["step", "pulses"]
)
def test_a_copy_of_a_param_jumps_that_much_later(load):
    found = run(lag_on("load", 0.43, load=load), command, dt=DT, steps=30)
    assert found.x.y == pytest.approx(lag_response(found.t, found.p.load[1:], 0.43), abs=1e-9)


def test_a_copy_of_a_ramp_is_the_later_ramp():
    found = run(lag_on("load", 0.43, load=ec.Profile([0, 10], [0, 10])), command, dt=DT, steps=30)
    since = np.maximum(found.t - 0.43, 0)
    assert found.x.y == pytest.approx(since + np.expm1(-3 * since) / 3, abs=5e-5)


@pytest.mark.parametrize("delay", [1.0, 0.73, 0.004, 0.0])
def test_the_simplest_delay_equation_has_its_series(delay):
    plant = ec.Plant(
        lambda t, x, u, p: [-p.late], states={"x": 1.0}, inputs=["u"], params={"late": ec.Delayed("x", delay)}
    )
    found = run(plant, command, dt=DT, steps=50)
    terms = [(-np.maximum(found.t - (n - 1) * delay, 0)) ** n / math.factorial(n) for n in range(40)]
    assert found.x.x == pytest.approx(sum(terms), abs=1e-4)


RECYCLES = {
    "exact": lambda x, u, late: [u - x[0] + 0.6 * late, 300 * (x[0] - x[1])],
    "rk4": lambda x, u, late: [x[1], u - np.sin(x[0]) - 0.5 * x[1] - x[0] * np.tanh(late)],
    "adaptive": lambda x, u, late: [u - x[0] + 0.6 * late, 1e5 * np.sinh(x[0] - x[1])],
}


@pytest.mark.parametrize("method", RECYCLES)
def test_a_delayed_state_agrees_with_the_method_of_steps_under_each_integrator(method):
    f = RECYCLES[method]
    plant = ec.Plant(
        lambda t, x, u, p: f(x, u.u, p.late),
        states={"a": 0.5, "b": 0.5},
        inputs={"u": ec.Actuator(delay=0.025)},
        sensors={"far": ec.Sensor(lambda t, x, p: p.late, delay=0.04)},
        params={"late": ec.Delayed("b", ec.Uniform(0.3, 0.6))},
    )
    problem = ec.Problem(plant, dt=DT, duration=2)
    found = ec.simulate(problem, scripted(problem, command), {"late.delay": 0.46})
    truth = by_steps(
        lambda t, x, u, past: f(x, u, past(t - 0.46)[1]),
        [0.5, 0.5],
        lambda n: command((n - 1) // 4)[0] * (n > 0),
        dt=DT / 4,
        steps=80,
        parts=1,
    )[:, ::4]
    assert method_of(problem).name == method
    assert worst_share(found.x, truth) < 2e-4
    assert found.y.far[5:] == pytest.approx(found.x.b[:-5], abs=1e-9)


def test_a_discrete_plant_takes_whole_steps_of_each_kind():
    plant = ec.Plant(
        lambda t, x, u, p: [0.5 * p.old + p.sent + p.load],
        states={"x": 2.0},
        inputs={"u": ec.Actuator(start=0.3)},
        params={"old": ec.Delayed("x", 0.3), "sent": ec.Delayed("u", 0.2), "load": ec.Delayed("step", 0.4)}
        | {"step": ec.Step(1.0, at=0.1)},
        discrete=True,
    )
    expected = [2.0]
    for k in range(20):
        expected.append(0.5 * expected[max(k - 3, 0)] + (command(k - 2)[0] if k >= 2 else 0.3) + (k >= 5))
    assert run(plant, command, dt=DT, steps=20).x.x == pytest.approx(expected)
    with pytest.raises(ec.InputError, match=r"old\.delay must be a whole number of steps"):
        run(plant, command, dt=0.2, steps=20)


def recycle_problem(**settings):
    plant = ec.Plant(
        lambda t, x, u, p: [p.sent - np.sin(x.y) + 0.5 * p.old + p.load],
        states={"y": ec.Uniform(-1, 1)},
        inputs=["u"],
        params={"old": ec.Delayed("y", ec.Uniform(0, 0.6)), "sent": ec.Delayed("u", ec.Uniform(0, 0.4))}
        | {"load": ec.Delayed("step", 0.25), "step": ec.Step(ec.Uniform(0, 1))},
    )
    return ec.Problem(plant, dt=DT, duration=2, minimize=ec.Integral(lambda s: s.x.y**2), **settings).traced


def test_gradients_by_genes_starts_and_delays_agree_with_central_differences():
    problem, exact = recycle_problem(), Options("float64")
    scenarios, form = sets.draw(problem, 1, np.random.default_rng(0)), ec.Linear(bias=False).bind(problem.interface)
    found = run_backwards(
        problem, pack(form, np.array([[-1.5]]), 1), scenarios, exact, np.ones((1, 1, 1)), by_scenario=True
    )
    point = np.r_[-1.5, scenarios.table[0]]
    rows = point + 1e-6 * np.vstack([np.eye(len(point))[:-1], -np.eye(len(point))[:-1]])
    given = pack(form, rows[:, :1], 1), sets.Scenarios(scenarios.names, rows[:, 1:].copy())
    up, down = run_episodes(problem, *given, exact, paired=True).metrics[0, :, 0].reshape(2, -1)
    assert np.abs(up - down).min() > 1e-10
    assert np.r_[found.by_row[0, 0], found.by_scenario[0, 0]] == pytest.approx((up - down) / 2e-6, rel=1e-5)


def test_an_episode_sees_nothing_of_the_one_that_had_its_lane_before():
    problem = recycle_problem(fail=lambda s: s.x.y > 0.6)
    scenarios, form = sets.draw(problem, 100, np.random.default_rng(0)), ec.Linear(bias=False).bind(problem.interface)
    batch, backwards = pack(form, np.array([[0.3]]), 100), scenarios.take(slice(None, None, -1))
    one, other = (run_episodes(problem, batch, each, Options("float32")) for each in (scenarios, backwards))
    assert len(np.unique(one.steps)) > 5
    assert (one.metrics == other.metrics[..., ::-1]).all()


def test_a_saved_problem_and_an_episode_stepped_from_outside_keep_their_copies():
    problem = msgspec.json.decode(msgspec.json.encode(recycle_problem()), type=TracedProblem)
    scenarios = sets.draw(problem, 1, np.random.default_rng(0))
    stepper, states = Stepper(problem, scenarios), []
    for k in range(20):
        stepper.step(command(k))
        states.append(stepper.state[0])
    whole = ec.simulate(recycle_problem(), scripted(SimpleNamespace(traced=problem), command), scenarios[0])
    assert states == pytest.approx(whole.x.y[1:], rel=1e-12)


@pytest.mark.parametrize("form", [control.tf, control.ss], ids=["tf", "ss"])
def test_a_matrix_of_delays_gives_each_entry_its_own(form):
    delays, sent = np.array([[1.0, 3.2], [7.0, 0.0]]), lambda k: [np.sin(k), np.cos(0.3 * k)]
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4))).Q
    entries = -np.diag(1 / LAGS.ravel()), np.tile(np.eye(2), (2, 1)) * (GAINS / LAGS).reshape(4, 1)
    mixed = control.ss(turn @ entries[0] @ turn.T, turn @ entries[1], np.repeat(np.eye(2), 2, 1) @ turn.T, 0)
    plant = ec.Plant.from_system(WOOD_BERRY if form is control.tf else mixed, delay=delays)
    found = run(plant, sent, dt=0.5, steps=40)
    assert len(plant.states) == 4
    for row, reading in enumerate(found.y):
        parts = [lag_response(found.t, u, delays[row, n], LAGS[row, n], 0.5) for n, u in enumerate(sent(np.arange(40)))]
        assert reading == pytest.approx(GAINS[row] @ parts, abs=1e-8)


def test_a_matrix_of_delays_is_exact_on_a_discrete_systems_direct_terms():
    system = control.tf([[[1, 0.2]], [[2, 0]]], [[[1, -0.5]], [[1, 0.3]]], DT)
    plant = ec.Plant.from_system(system, delay=[[0.0], [0.2]], inputs={"u": ec.Actuator(delay=0.1)})
    found, sent = run(plant, command, dt=DT, steps=20), command(np.arange(21))[0]
    for row, (reading, steps) in enumerate(zip(found.y, (1, 3), strict=True)):
        expected = control.forced_response(system[row, 0], U=np.r_[np.zeros(steps), sent][:21]).outputs
        assert reading == pytest.approx(expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ec.Delayed(3, 1.0), "must name an input"),
        (lambda: ec.Delayed("u", -1), "The delay of Delayed"),
        (lambda: lag_on("v", 1), "input, state or param in Delayed"),
        (lambda: lag_on("late", 1), "itself a copy"),
        (lambda: lag_on("u", 1, u=2.0), "names two signals"),
        (lambda: lag_on("table", 1, table=[1, 2]), "no number"),
        (lambda: ec.Problem(lag_on("u", 1), dt=DT, duration=1, setpoints={"y": ec.Delayed("u", 1)}), "Setpoint 'y'"),
        (lambda: run(lag_on("u", 1), command, dt=DT, steps=2, scenario={"late.past": 1}), "cannot be set"),
        (lambda: ec.Plant.from_system(WOOD_BERRY, delay=[1, 2]), "so 2 × 2"),
        (lambda: ec.Plant.from_system(WOOD_BERRY, delay=[[1, 2], [3, -4]]), "Each entry of a matrix"),
        (lambda: ec.Plant.from_system(([[1], [2]], [1, -1]), delay=[[1], [2]]), "share an unstable pole"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_copies_are_refused(make, message):
    with pytest.raises(ec.InputError, match=message):
        make()
