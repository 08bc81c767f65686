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


@pytest.mark.parametrize("delay", [0.0, 0.03, 0.47, 3.0, 20.03])
def test_a_recycle(delay):
    problem = problem_with(lambda t, x, u, p: [x.z - x.y, 2 * (u.u + 0.5 * p.old - x.z)], ["y", "z"], old=("y", delay))
    truth = expected(lambda s: 2 / ((s + 1) * (s + 2) - np.exp(-delay * s)), 1.2, 0.4)
    assert four(ec.margins(problem, ec.pid_controller(problem, 1.2, 0.4))) == pytest.approx(truth, rel=1e-3)


def test_long_and_short_delays_of_one_batch_with_an_echo_at_the_input():
    problem = problem_with(
        lambda t, x, u, p: [x.z - x.y, 2 * (u.u + 0.3 * p.echo + 0.5 * p.old - x.z)],
        ["y", "z"],
        old=("y", ec.Uniform(0, 9)),
        echo=("u", 0.77),
    )
    delays, controller = [0.0, 0.04, 0.17, 8.55], ec.pid_controller(problem, 1.2, 0.4)
    scenarios = [{"old.delay": delay} for delay in delays]
    found, curves = (
        ec.margins(problem, controller, scenarios),
        ec.loop_response(problem, controller, scenarios, GRID[::50] / DT),
    )
    for n, delay in enumerate(delays):
        plant = held_and_sampled(
            lambda s, delay=delay: 2 * (1 + 0.3 * np.exp(-0.77 * s)) / ((s + 1) * (s + 2) - np.exp(-delay * s)),
            DT,
            GRID,
        )
        loop = plant * response(pid_system(DT, 1.2, 0.4), GRID)[:, 0, 0]
        assert four(found, n) == pytest.approx(classical(loop, GRID), rel=1e-3)
        assert found.complementary_sensitivity[n] == pytest.approx(np.abs(loop / (1 + loop)).max(), rel=1e-3)
        assert curves.gain[n].ravel() == pytest.approx(loop[::50], rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("rate", [10.0, 45.0])
def test_chatter_begins_where_the_characteristic_roots_cross(rate):
    """A tool that rings at `rate` cuts the surface that it left 30 s before, which is dozens of swings."""
    plant = ec.Plant(
        lambda t, x, u, p: [x.v, rate**2 * (u.u - x.y + p.depth * (p.old - x.y)) - 0.2 * rate * x.v],
        states=["y", "v"],
        inputs=["u"],
        params={"old": ec.Delayed("y", 30), "depth": ec.Uniform(0, 1)},
    )
    problem = ec.Problem(plant, dt=DT, duration=3000, setpoints={"y": 0.0}, minimize=ec.IAE("y"))
    s = 1j * rate * np.linspace(1, 1.5, 200_000)
    depths = -(s**2 + 0.2 * rate * s + rate**2) / rate**2 / -np.expm1(-30 * s)
    edge = depths.real[1:][(depths.imag[1:] * depths.imag[:-1] < 0) & (depths.real[1:] > 0)].min()
    found = ec.margins(problem, ec.pid_controller(problem, 1e-6), [{"depth": edge * share} for share in (0.99, 1.01)])
    assert found.stable.tolist() == [True, False]


def test_a_chain_of_integrators_within_the_delayed_loop():
    def follower(t, x, u, p):
        return [x.v, x.a, u.u - 0.001 * p.y_old - 0.03 * p.v_old - 0.3 * p.a_old]

    problem = problem_with(follower, ["y", "v", "a"], y_old=("y", 1.5), v_old=("v", 1.5), a_old=("a", 1.5))
    truth = expected(lambda s: 1 / (s**3 + (0.001 + 0.03 * s + 0.3 * s**2) * np.exp(-1.5 * s)), 0.001, 2e-5)
    assert four(ec.margins(problem, ec.pid_controller(problem, 0.001, 2e-5))) == pytest.approx(truth, rel=1e-3)


def test_a_slow_sensor_on_a_plant_with_a_long_recycle():
    recycle = {"states": ["y"], "inputs": ["u"], "params": {"old": ec.Delayed("y", 40)}}
    plant = ec.Plant(lambda t, x, u, p: [u.u + 0.6 * p.old - x.y], sensors={"y": ec.Sensor(sample_time=0.3)}, **recycle)
    problem = ec.Problem(plant, dt=DT, duration=300, setpoints={"y": 1.0}, minimize=ec.IAE("y"))
    loop = 3 * held_and_sampled(lambda s: 1 / (s + 1 - 0.6 * np.exp(-40 * s)), 0.3, GRID, aliases=100)
    found = ec.margins(problem, ec.pid_controller(problem, 3.0))
    assert found.peak_sensitivity[0] == pytest.approx(classical(loop, GRID)[0], rel=2e-3)
    mixed = ec.validate(problem, ec.pid_controller(problem, 1.0, 0.1), baselines=False, tolerances=False)
    assert "margins follow the delay of old only up to 1.62 rad/s" in str(mixed)


def test_delayed_feedback_within_the_plant_turns_unstable_at_a_quarter_turn():
    problem = problem_with(lambda t, x, u, p: [u.u - p.old], old=("y", ec.Uniform(1, 2)))
    scenarios = [{"old.delay": np.pi / 2 + change} for change in (-1e-3, 1e-3)]
    assert ec.margins(problem, ec.pid_controller(problem, 1e-6), scenarios).stable.tolist() == [True, False]


@pytest.mark.parametrize("steps", [0, 1, 7, 30, 90])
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
    assert four(found) == pytest.approx(classical(loop, GRID), rel=1e-3)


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
