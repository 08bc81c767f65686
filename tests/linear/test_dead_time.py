"""Margins of plants with dead time inside, against sums of aliases, python-control and characteristic roots."""

import control
import numpy as np
import pytest
from delay_truth import GAINS, LAGS, WOOD_BERRY, held_and_sampled
from loop_truth import classical, delay_system, dense, pid_system, problem_of, radius, response, written

import evocontrol as ec
from evocontrol.baselines.rules import paths

DT, GRID = 0.1, dense(6000)


def four(found, n=0):
    return found.peak_sensitivity[n], found.gain_margin[n], found.phase_margin[n], found.delay_margin[n] / DT


def problem_with(f, states=("y",), discrete=False, **copies):
    params = {name: ec.Delayed(*given) for name, given in copies.items()}
    plant = ec.Plant(f, states=states, inputs=["u"], sensors=["y"], params=params, discrete=discrete)
    return ec.Problem(plant, dt=DT, duration=60, setpoints={"y": 1.0}, minimize=ec.IAE("y"))


def expected(transfer, *gains):
    return classical(held_and_sampled(transfer, DT, GRID) * response(pid_system(DT, *gains), GRID)[:, 0, 0], GRID)


def test_an_input_that_arrives_twice_with_drawn_delays():
    problem = problem_with(
        lambda t, x, u, p: [x.z - x.y, 2 * (p.near + 0.4 * p.far - x.z)],
        ["y", "z"],
        near=("u", ec.Uniform(0, 1)),
        far=("u", ec.Uniform(0, 9)),
    )
    pairs = [(0.13, 7.77), (0.9, 0.2), (0.0, 0.05)]
    found = ec.margins(
        problem, ec.pid_controller(problem, 0.7, 0.2), [{"near.delay": a, "far.delay": b} for a, b in pairs]
    )
    for n, (a, b) in enumerate(pairs):
        truth = expected(lambda s, a=a, b=b: 2 * (np.exp(-a * s) + 0.4 * np.exp(-b * s)) / (s + 1) / (s + 2), 0.7, 0.2)
        assert four(found, n) == pytest.approx(truth, rel=3e-4)


@pytest.mark.parametrize("delay", [0.0, 0.03, 0.47, 3.0, 8.0])
def test_a_recycle(delay):
    problem = problem_with(lambda t, x, u, p: [x.z - x.y, 2 * (u.u + 0.5 * p.old - x.z)], ["y", "z"], old=("y", delay))
    truth = expected(lambda s: 2 / ((s + 1) * (s + 2) - np.exp(-delay * s)), 1.2, 0.4)
    assert four(ec.margins(problem, ec.pid_controller(problem, 1.2, 0.4))) == pytest.approx(truth, rel=3e-4)


def test_delayed_feedback_within_the_plant_turns_unstable_at_a_quarter_turn():
    problem = problem_with(lambda t, x, u, p: [u.u - p.old], old=("y", ec.Uniform(1, 2)))
    scenarios = [{"old.delay": np.pi / 2 + change} for change in (-1e-3, 1e-3)]
    assert ec.margins(problem, ec.pid_controller(problem, 1e-6), scenarios).stable.tolist() == [True, False]


@pytest.mark.parametrize("steps", [0, 1, 7, 30])
def test_a_discrete_plant_has_the_margins_of_its_shift_register(steps):
    problem = problem_with(
        lambda t, x, u, p: [0.8 * x.y + 0.1 * p.old + 0.1 * u.u + 0.05 * p.sent],
        discrete=True,
        old=("y", ec.Choice([0, 3.0])),
        sent=("u", 0.4),
    )
    z = np.exp(1j * GRID)
    loop = (0.1 + 0.05 * z**-4) / (z - 0.8 - 0.1 * z**-steps) * response(pid_system(DT, 2, 1), GRID)[:, 0, 0]
    found = ec.margins(problem, ec.pid_controller(problem, 2, 1), [{"old.delay": steps * DT}, {"old.delay": 3.0}])
    assert four(found) == pytest.approx(classical(loop, GRID), rel=3e-4)


def column(delays=((1, 3), (7, 3)), **settings):
    plant = ec.Plant.from_system(WOOD_BERRY, delay=delays, limit=0.5)
    return ec.Problem(
        plant, dt=0.5, duration=150, setpoints={"y0": 1.0, "y1": 0.0}, minimize=ec.IAE("y0") + ec.IAE("y1"), **settings
    )


@pytest.mark.parametrize("scale", [1.0, 2.0, 3.0])
def test_the_wood_berry_column_agrees_with_python_control(scale):
    problem, gains = column(), scale * np.array([[0.375, 0.045], [-0.075, -0.0032]])
    entries = [
        control.c2d(control.ss(control.tf(gain, [lag, 1])), 0.5) * delay_system(2 * delay, 0.5)
        for gain, lag, delay in zip(GAINS.ravel(), LAGS.ravel(), (1, 3, 7, 3), strict=True)
    ]
    plant = np.repeat(np.eye(2), 2, 1) * control.append(*entries) * np.tile(np.eye(2), (2, 1))
    loop = control.append(*(pid_system(0.5, *each) for each in gains)) * plant

    def law(f, g, m):
        errors = np.array([f.y0_error, f.y1_error])
        sums = np.array(list(m)) + 0.5 * gains[:, 1] * errors
        return gains[:, 0] * errors + sums, sums

    found = ec.margins(problem, written(problem, law, first=0, second=0))
    assert found.stable[0] == (radius(loop) < 1) == (scale < 3)
    if scale < 3:
        peak = 1 / np.linalg.svd(np.eye(2) + response(loop, dense(600)), compute_uv=False).min()
        assert found.peak_sensitivity[0] == pytest.approx(peak, rel=1e-3)


def test_a_law_of_mixed_rates_sees_a_copy_as_it_sees_the_actuators_delay():
    def law(f, g, m):
        total = np.where(m.n < 0.5, m.total + 0.1 * f.y_error, m.total)
        return [0.8 * f.y_error + total], [total, (m.n + 1) % 4]

    halves = problem_with(lambda t, x, u, p: [0.5 * (p.one + p.other) - x.y], one=("u", 0.4), other=("u", 0.4 - 1e-5))
    whole = problem_of(control.tf(1, [1, 1]), DT, delay=0.4, steps=600)
    found, truth = (four(ec.margins(each, written(each, law, total=0, n=0))) for each in (halves, whole))
    assert found == pytest.approx(truth, rel=1e-3)


def test_tuning_rules_get_each_paths_own_dead_time():
    assert [path.delay for path in paths(column().traced).values()] == pytest.approx([1, 3])
    pipe = problem_with(lambda t, x, u, p: [p.old - x.y, u.u - x.z], ["y", "z"], old=("z", 2.5))
    assert [path.delay for path in paths(pipe.traced).values()] == pytest.approx([2.5])
    recycle = problem_with(lambda t, x, u, p: [p.sent + 0.5 * p.old - x.y], old=("y", 2.5), sent=("u", 0.3))
    assert [path.delay for path in paths(recycle.traced).values()] == pytest.approx([0.3])


def test_lqg_is_designed_with_each_paths_dead_time():
    problem = column()
    lqg, simc = (ec.baseline(problem, name) for name in ("lqg", "simc-pi"))
    assert ec.margins(problem, lqg).stable.all()
    assert ec.simulate(problem, lqg).cost < 0.5 * ec.simulate(problem, simc).cost
