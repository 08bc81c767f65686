import runpy
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from random_formulas import printed_value

import evocontrol as ec
from evocontrol.problems import arm
from evocontrol.run.front import Front, _as_good_as_last

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def result():
    return ec.evolve(arm.problem(), ec.Formula(), ec.GP(512), generations=40, threads=1)


def test_each_larger_formula_is_better_and_without_noise_the_best_is_chosen(result):
    front = result.front
    assert len(front) > 3
    assert all(small.size < large.size and small.cost > large.cost for small, large in pairwise(front))
    assert [point for point in front if point.chosen] == [front[-1]]
    assert front[-1].controller == result.controller
    assert front[-1].cost == result.cost < 17
    assert all(point.text in str(result) for point in front)
    assert front[-1].latex in str(result)


def test_what_is_printed_scores_what_is_reported(result):
    """The arm in plain NumPy, under each formula's text."""
    mass, distance = np.array([[case["mass"], case["x_setpoint"]] for case in arm.CASES]).T
    for point in (point for point in result.front if point.feasible):
        x, v, seconds = np.zeros(8), np.zeros(8), np.full(8, np.inf)
        for step in range(1, 501):
            features = {
                "X": 1 - x / distance,
                "V": v / np.sqrt(20 * distance / mass),
                "Cn": np.sqrt(mass * distance / 50),
            }
            acceleration = 20 / mass * np.tanh(2 * printed_value(point.text.removeprefix("signal = "), features))
            x, v = x + 0.02 * v + 0.0002 * acceleration, v + 0.02 * acceleration
            arrived = (abs(distance - x) <= 0.01) & (abs(v) < 0.01)
            seconds = np.minimum(seconds, np.where(arrived, 0.02 * step, np.inf))
        assert seconds.sum() == pytest.approx(point.cost), point


def test_the_front_survives_saving_and_a_run_goes_on_from_it(result, tmp_path):
    loaded = ec.Result.load(result.save(tmp_path / "run"))
    assert loaded.front == result.front
    assert loaded.front[1].controller == result.front[1].controller
    assert ec.evolve(arm.problem(), search=ec.GP(32), start=tmp_path / "run", generations=1).cost <= result.cost
    assert not Front.of({}, result.controller, result.problem)
    with pytest.raises(ec.InputError, match="damaged"):
        Front.of({"front": [{"size": "many"}]}, result.controller, result.problem)


@pytest.mark.slow
def test_a_resumed_run_is_the_unbroken_one(tmp_path):
    def run(generations, **settings):
        return ec.evolve(arm.problem(), ec.Formula(), ec.GP(100), generations=generations, **settings)

    run(3, out=tmp_path, threads=1)
    assert run(6, out=tmp_path, resume=True, threads=2).front == run(6, threads=1).front


def test_only_a_difference_beyond_chance_is_measurable():
    rng = np.random.default_rng(0)
    shared, own = rng.normal(0, 50, 1024), rng.normal(size=(3, 1024))
    own -= own.mean(axis=1, keepdims=True)  # so the standard error of a difference is 0.044
    costs = shared + own + np.array([[0.2], [0.02], [0]])
    scenarios = type("Numbers", (), {"__len__": lambda _: 1024, "take": lambda _, part: part})()
    task = SimpleNamespace(
        noisy=True,
        score=lambda form, rows, part, options: SimpleNamespace(rank_keys=costs[:, part].mean(axis=1, keepdims=True)),
    )
    table = costs.mean(axis=1, keepdims=True)
    run = SimpleNamespace(task=task, form=None, schedule=SimpleNamespace(first=16))
    assert _as_good_as_last(run, costs, table, scenarios, None).tolist() == [False, True, True]


@pytest.mark.slow
def test_under_noise_the_front_holds_on_unseen_scenarios():
    problem = runpy.run_path(EXAMPLES / "pendulum.py")["problem"]
    found = ec.evolve(problem, ec.Formula(), ec.GP(256), generations=50, threads=1)
    (chosen,) = (point for point in found.front if point.chosen)
    assert chosen.controller == found.controller
    assert chosen.cost == pytest.approx(found.cost, rel=0.1)
    assert found.cost < 800  # hanging still costs 1,200


def test_with_nothing_to_minimise_a_small_formula_that_does_the_job_is_chosen():
    plant = ec.Plant(
        lambda t, x, u, p: [x.x + u.u], states={"x": ec.Uniform(-1, 1)}, inputs={"u": ec.Actuator(limit=3)}
    )
    problem = ec.Problem(plant, dt=0.05, duration=5, fail=lambda s: abs(s.x.x) > 2)
    found = ec.evolve(problem, ec.Formula("+ - *"), ec.GP(128), generations=20, threads=1)
    assert found.feasible
    assert found.controller.design.structure["size"] <= 3


@pytest.mark.parametrize(
    ("name", "environment"), [("pendulum", "Pendulum-v1"), ("mountain_car", "MountainCarContinuous-v0")]
)
def test_the_examples_are_gymnasiums_plants(name, environment):
    problem = runpy.run_path(EXAMPLES / f"{name}.py")["problem"]
    # A gentle law keeps Gymnasium's float32 from parting the two.
    form = ec.Formula().bind(problem.traced.interface)
    law = form.controller(form.grammar.encoded([("mul", 0.9, ("tanh", ("mul", 30.0, form.grammar.features[-1])))]))
    env = gymnasium.make(environment)
    observation, done, total = env.reset(seed=1)[0], False, 0.0
    start = dict(zip(problem.plant.states, map(float, env.unwrapped.state), strict=False))
    while not done:
        observation, reward, *ends, _ = env.step(law.act(observation))
        total, done = total + reward, any(ends)
    assert ec.validate(problem.replace(cases=[start]), law).cost == pytest.approx(-total, rel=1e-4)
