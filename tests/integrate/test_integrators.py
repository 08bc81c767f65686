from typing import Any, NamedTuple

import numpy as np
import pytest
from plant_runs import method_of, run, scripted, solved, worst_share
from scipy.linalg import expm

import evocontrol as ec
from evocontrol.engine.closed_loop import closed_loop
from evocontrol.engine.dispatch import Options
from evocontrol.engine.simulate import trajectories
from evocontrol.model import scenarios

HOLD = ec.Law(lambda f, g, m: [g.level], genes={"level": (0, 1)})


class Case(NamedTuple):
    rates: Any
    start: list
    dt: float
    method: str | None = None
    limit: Any = 1.0
    steps: int = 60
    options: dict = {}  # noqa: RUF012


def wave(k):
    return np.where(np.sin(0.23 * k) > 0.5, 1.0, 0.6 * np.sin(0.11 * k + 3))


def stiff_lag(rate):
    return lambda t, x, u: [x[1] - x[0], rate * (u - x[1])]


def stiff_cubic(rate, size=1.0):
    return lambda t, x, u: [x[1] - x[0], rate * size * (2 * u - x[1] / size - (x[1] / size) ** 3)]


def pendulum(size):
    return lambda t, x, u: [x[1], size * (3 * u - 9.81 * np.sin(x[0] / size)) - 0.3 * x[1]]


def robertson(t, y, u):
    made, used, paired = 0.04 * (1.5 + u) * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
    return [used - made, made - used - paired, paired]


def end_stop(t, x, u):
    depth = np.maximum(x[0] - 0.05, 0)
    return [x[1], 5 * u + 1 - x[1] - depth * (1e7 + 1e8 * x[1] * (x[1] > 0))]


def diode(t, x, u):
    current = 1e-9 * np.expm1(np.minimum((5 * u - x[0]) / 0.05, 200))
    return [(current / (1 + current * 1e-3) - x[0] / 100) / 1e-4]


CASES = {
    "lag": Case(stiff_lag(3), [0, 0], 0.05, "exact"),
    "lag 1e2": Case(stiff_lag(2e3), [0, 0], 0.05, "exact"),
    "lag 1e9": Case(stiff_lag(2e10), [0, 0], 0.05, "exact", options={"method": "Radau", "rtol": 1e-6}, steps=12),
    "ringing": Case(lambda t, x, u: [x[1], 1e6 * (u - x[0]) - 2 * x[1]], [0, 0], 0.01, "exact", steps=20),
    "input in the matrix": Case(
        lambda t, x, u: [(12 - (0.5 - 0.3 * u) * x[1]) / 1e-5, ((0.5 - 0.3 * u) * x[0] - x[1] / 2) / 1e-5],
        [0, 0], 1e-3, "exact",
    ),
    "pendulum": Case(pendulum(1), [0.5, 0], 0.02, "rk4"),
    "tiny pendulum": Case(pendulum(1e-6), [5e-7, 0], 0.02, "rk4"),
    "huge pendulum": Case(pendulum(1e6), [5e5, 0], 0.02, "rk4"),
    "coarsely sampled pendulum": Case(pendulum(1), [0.5, 0], 0.5, "rk4"),
    "cubic 1e1": Case(stiff_cubic(100), [0, 0], 0.05),
    "cubic 1e4": Case(stiff_cubic(2e5), [0, 0], 0.05, "adaptive"),
    "tiny cubic": Case(stiff_cubic(2e5, 1e-6), [0, 0], 0.05, "adaptive"),
    "huge cubic": Case(stiff_cubic(2e5, 1e6), [0, 0], 0.05, "adaptive"),
    "no slope at the start": Case(lambda t, x, u: [1e4 * (u - x[0] ** 3)], [0], 0.05, "adaptive"),
    "stiff only later": Case(lambda t, x, u: [1, (u - x[1]) * np.exp(4 * x[0])], [0, 0], 0.05, "adaptive"),
    "robertson": Case(robertson, [1, 0, 0], 1.0, "adaptive", options={"atol": 1e-14}),
    "end stop": Case(end_stop, [0, 0], 0.02, steps=25),
    "diode": Case(diode, [0], 1e-3, "adaptive"),
    "steep smooth friction": Case(lambda t, x, u: [x[1], u - 0.7 * np.tanh(x[1] / 1e-5)], [0, 0], 0.02, "adaptive"),
    "tank that empties": Case(
        lambda t, x, u: [np.maximum(u, 0) - 2 * np.sqrt(np.maximum(x[0], 0))], [0.2], 0.05, options={"method": "RK45"}
    ),
    "fast forcing": Case(lambda t, x, u: [u - x[0] + 50 * np.sin(2 * np.pi * 41 * t)], [0], 0.05, "rk4"),
    "stiff with forcing": Case(lambda t, x, u: [1e6 * (u + np.sin(30 * t) - x[0])], [0], 0.05, "adaptive", steps=12),
    "switch within the step": Case(
        lambda t, x, u: [(t % 0.05 < 0.05 * (0.5 + 0.3 * u)) - 2 * x[0]], [0], 0.05, "rk4", steps=30,
        options={"max_step": 0.005},
    ),
}  # fmt: skip


def problem_of(case, **settings):
    plant = ec.Plant(
        lambda t, x, u, p: case.rates(t, x, u.u),
        states={f"x{n}": value for n, value in enumerate(case.start)},
        inputs={"u": ec.Actuator(limit=case.limit)},
    )
    return ec.Problem(plant, dt=case.dt, duration=case.dt * case.steps, **settings)


@pytest.mark.parametrize("name", CASES)
def test_default_integration_agrees_with_scipy(name):
    case = CASES[name]
    problem = problem_of(case)
    found = ec.simulate(problem, scripted(problem, wave))
    scale = 1e-6 if "tiny" in name else 1e6 if "huge" in name else 1
    truth = solved(case.rates, case.start, wave, dt=case.dt, steps=case.steps, scale=scale, **case.options)
    method = method_of(problem)
    assert worst_share(found.x, truth) < (1e-5 if method.name == "exact" else 3e-3)
    assert case.method in (None, method.name)


@pytest.mark.parametrize("name", ["pendulum", "tiny pendulum", "huge pendulum"])
def test_easy_plants_take_one_step(name):
    assert method_of(problem_of(CASES[name]))[:2] == ("rk4", 1)


def test_a_jump_is_not_a_fast_mode():
    case = Case(lambda t, x, u: [x[1], u - 0.4 * np.sign(x[1]) - x[1]], [0, 0], 0.01, steps=500)
    assert method_of(problem_of(case))[:2] == ("rk4", 1)


def test_stated_substeps_are_rk4_and_converge_at_its_order():
    case = CASES["coarsely sampled pendulum"]._replace(steps=5)
    truth = solved(case.rates, case.start, wave, dt=case.dt, steps=case.steps, rtol=1e-12)
    problems = [problem_of(case, substeps=count) for count in (8, 16)]
    coarse, fine = (worst_share(ec.simulate(problem, scripted(problem, wave)).x, truth) for problem in problems)
    assert coarse / fine == pytest.approx(16, rel=0.2)


def test_drawn_params_get_their_own_exact_matrices():
    plant = ec.Plant(
        lambda t, x, u, p: [x.b, (u.u - x.a - x.b) / p.mass],
        states=["a", "b"], inputs=["u"], params={"mass": ec.LogUniform(1e-7, 10)},
    )  # fmt: skip
    problem = ec.Problem(plant, dt=0.1, duration=1, minimize=ec.Final("a"))
    masses = np.geomspace(1e-7, 10, 9)
    truth = [1 - expm(np.array([[0, 1], [-1 / mass, -1 / mass]]))[0, 0] for mass in masses]
    found = ec.evaluate(problem, HOLD, [[1.0]], [{"mass": mass} for mass in masses]).cost[0]
    assert found == pytest.approx(truth, rel=1e-5)


@pytest.mark.parametrize(("size", "scale"), [(5, ec.Uniform(0.5, 2)), (22, ec.Uniform(0.5, 2)), (64, 1.0)])
def test_large_stiff_linear_plants_are_exact(size, scale):
    rng = np.random.default_rng(size)
    coupling = np.triu(np.tril(rng.normal(size=(size, size)), 3), -3)
    matrix, push = coupling - coupling.T - np.diag(np.geomspace(1, 1e6, size)), rng.normal(size=size)
    plant = ec.Plant(
        lambda t, x, u, p: [p.scale * sum(row[k] * x[k] for k in np.flatnonzero(row)) for row in matrix] + push * u.u,
        states=[f"x{n}" for n in range(size)], inputs=["u"], params={"scale": scale},
    )  # fmt: skip
    problem = ec.Problem(plant, dt=0.05, duration=2, minimize=ec.Final("x1"), fail=lambda s: s.t > 2 * s.p.scale - 0.9)
    scales = [1.0] if size > 60 else np.linspace(0.5, 2, 19)
    cases = [{"scale": scale} for scale in scales] if size < 60 else None
    found = ec.evaluate(problem, HOLD, [[1.0]], cases, precision="float64", lanes=4)
    growths = [expm(s * matrix * 0.05 * steps) - np.eye(size) for s, steps in zip(scales, found.steps[0], strict=True)]
    truth = [np.linalg.solve(s * matrix, growth @ push)[1] for s, growth in zip(scales, growths, strict=True)]
    assert method_of(problem).name == "exact"
    assert found.cost[0] == pytest.approx(truth, rel=1e-6)


@pytest.mark.parametrize("bend", [lambda x: x, np.sinh])
@pytest.mark.parametrize("tau", [1e-2, 1e-9])
def test_a_scenario_far_faster_than_the_problem_is_still_right(bend, tau):
    plant = ec.Plant(lambda t, x, u, p: [(u.u - bend(x.a)) / p.tau], states=["a"], inputs=["u"], params={"tau": 5.0})
    assert bend(run(plant, lambda k: 1.0, dt=0.2, steps=5, scenario={"tau": tau}).x.a[1:]) == pytest.approx(1, rel=1e-3)


def test_a_rare_corner_of_the_params_sets_the_step():
    params = {name: ec.LogUniform(0.1, 10) for name in "abc"}
    plant = ec.Plant(
        lambda t, x, u, p: [p.a * p.b * p.c * (u.u - np.sinh(x.x))], states=["x"], inputs=["u"], params=params
    )
    found = run(plant, lambda k: 1.0, dt=0.02, steps=5, scenario=dict.fromkeys("abc", 10)).x.x
    assert found[1:] == pytest.approx(np.arcsinh(1), rel=1e-3)


def test_adaptive_lanes_do_not_depend_on_their_neighbours():
    problem = problem_of(CASES["cubic 1e4"], minimize=ec.IAE("x0"), fail=lambda s: s.x.x0 > 0.5)
    law = ec.Law(lambda f, g, m: [g.k / 9 - 0.2 * f.x1], genes={"k": (0, 9)})
    gains = np.r_[np.linspace(0, 9, 40), np.nan][:, None]
    narrow, wide = (ec.evaluate(problem, law, gains, lanes=lanes) for lanes in (1, 16))
    assert np.array_equal(narrow.cost, wide.cost)
    assert np.isinf(wide.cost[:, 0]).tolist() == [False] * 40 + [True]
    assert len(set(wide.steps[:, 0])) > 2


def test_a_dense_stiff_plant_is_factored_in_loops():
    rng, size = np.random.default_rng(0), 17
    turn = np.linalg.qr(rng.normal(size=(size, size)))[0]
    matrix, push = turn @ np.diag(-np.geomspace(1, 1e5, size)) @ turn.T, 9 * rng.normal(size=size)
    case = Case(lambda t, x, u: matrix @ np.sinh(x) + push * (u + np.sin(t)), [0] * size, 0.05, steps=12)
    problem = problem_of(case, minimize=ec.Final("x0"))
    truth = solved(case.rates, case.start, wave, dt=case.dt, steps=case.steps, rtol=1e-7)
    assert closed_loop(problem.traced, scenarios.chosen(problem.traced, None, 0)).dense_implicit
    assert worst_share(ec.simulate(problem, scripted(problem, wave)).x, truth) < 3e-3
    narrow, wide = (ec.evaluate(problem, HOLD, [[0.1], [0.9], [0.4]], lanes=n) for n in (1, 4))
    assert np.array_equal(narrow.cost, wide.cost)


def test_refinement_tightens_the_adaptive_method():
    case = CASES["no slope at the start"]._replace(steps=15)
    problem, truth = problem_of(case), solved(case.rates, case.start, wave, dt=case.dt, steps=case.steps)
    one = scenarios.draw(problem.traced, 1, np.random.default_rng(0))
    usual, fine = (
        worst_share(trajectories(problem.traced, scripted(problem, wave), one, Options("float64", n))[0].x, truth)
        for n in (1, 4)
    )
    assert fine < usual / 8


def test_ringing_too_fast_to_follow_is_refused():
    with pytest.raises(ec.InputError, match="Shorten dt"):
        method_of(problem_of(Case(lambda t, x, u: [x[1], u - 1e14 * np.sin(x[0])], [0, 0], 0.1)))


def test_a_blow_up_is_not_stepped_through():
    problem = problem_of(Case(lambda t, x, u: [x[0] ** 2], [1.3], 0.01, steps=300))
    found = ec.simulate(problem, scripted(problem, wave))
    assert found.outcome == ec.Outcome.DIVERGED
    assert found.x.x0[:76] == pytest.approx(1 / (1 / 1.3 - found.t[:76]), rel=1e-3)


def test_the_exact_matrix_follows_steps_in_its_params_and_new_episodes():
    plant = ec.Plant(
        lambda t, x, u, p: [p.rate * (x.b - x.a), 1e7 * (u.u - x.b)],
        states=["a", "b"], inputs=["u"], params={"rate": ec.Step(2, at=ec.Uniform(0, 1), start=ec.Uniform(1, 2))},
    )  # fmt: skip
    problem = ec.Problem(plant, dt=0.1, duration=3, minimize=ec.Final("a"), succeed=lambda s: s.x.a > 0.95)
    at, start = np.arange(21) % 7 / 10, np.linspace(1, 2, 21)
    cases = [{"rate.at": a, "rate.start": b} for a, b in zip(at, start, strict=True)]
    narrow, wide = (ec.evaluate(problem, HOLD, [[1.0]], cases, lanes=lanes) for lanes in (1, 8))
    end = 0.1 * wide.steps[0]
    assert method_of(problem).keeps_matrix
    assert np.array_equal(narrow.cost, wide.cost)
    assert wide.cost[0] == pytest.approx(-np.expm1(-start * end - 2 * (end - at)), rel=1e-5)


@pytest.mark.parametrize(("push", "setpoints"), [(50.0, {}), (1e7, {"flow": 2e6})])
def test_an_input_without_a_limit_may_be_large(push, setpoints):
    def rates(t, x, u):
        return [u - 200 * push * (x[0] / push) ** 5]

    plant = ec.Plant(
        lambda t, x, u, p: rates(t, x, u.u),
        states=["x"],
        inputs=["u"],
        sensors={"flow": ec.Sensor(lambda t, x, p: x.x)},
    )
    found = run(plant, lambda k: push, dt=0.25, steps=40, setpoints=setpoints).x
    assert worst_share(found, solved(rates, [0], lambda k: push, dt=0.25, steps=40, scale=push)) < 3e-3


BENDS = [lambda z: z + z**3, np.sinh, lambda z: z * abs(z), lambda z: np.maximum(30 * (z - 0.3), 0) + z]


@pytest.mark.parametrize("seed", range(5))
def test_random_plants_in_random_units(seed):
    rng = np.random.default_rng(seed)
    sizes, dt = 10.0 ** rng.integers(-6, 7, 3), 10.0 ** rng.integers(-6, 3)
    offsets, speeds = sizes * rng.choice([0, 300], 3), 10 ** rng.uniform(-1.5, seed, 3) / dt
    coupling, gains, bends = rng.normal(size=(3, 3)), rng.normal(size=3), rng.choice(BENDS, 3)

    def rates(t, x, u):
        z = (np.array(list(x)) - offsets) / sizes
        losses = np.array([bend(value) for bend, value in zip(bends, z, strict=True)])
        return sizes * speeds * (gains * u - losses + (coupling - coupling.T) @ z)

    problem = problem_of(Case(rates, list(offsets), dt, steps=20))
    truth = solved(rates, offsets, wave, dt=dt, steps=20, scale=100 * sizes, rtol=1e-8)
    assert worst_share(ec.simulate(problem, scripted(problem, wave)).x, truth) < 1e-2
