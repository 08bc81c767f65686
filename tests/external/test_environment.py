import copy
import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from small_simulators import episode_return

import evocontrol as ec
from evocontrol.registry import PROBLEMS

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN.*(infinity|symmetric)")


def falling(**settings):
    plant = ec.Plant(lambda t, x, u, p: [u.u], states={"x": 0.0}, inputs={"u": ec.Actuator(limit=1)})
    return ec.Problem(plant, dt=1, duration=10, **settings)


def rewards(env, action):
    env.reset(seed=0)
    steps = [env.step([action])]
    while not any(steps[-1][2:4]):
        steps.append(env.step([action]))
    return [step[1] for step in steps], *steps[-1][2:4], steps[-1][4]["outcome"]


@pytest.mark.parametrize("name", PROBLEMS)
def test_each_built_in_problem_passes_gymnasiums_check(name):
    check_env(ec.as_environment(name))


def test_the_example_pendulum_steps_as_gymnasiums_own():
    ours = ec.as_environment(runpy.run_path(Path(__file__).parents[2] / "examples/pendulum.py")["problem"])
    theirs = gymnasium.make("Pendulum-v1")
    theirs.reset(seed=0)
    ours.reset(options={"scenario": dict(zip(("angle", "rate"), theirs.unwrapped.state, strict=True))})
    for action in np.random.default_rng(0).uniform(-2, 2, (200, 1)):
        for own, expected in zip(ours.step(action)[:4], theirs.step(action)[:4], strict=True):
            assert own == pytest.approx(expected, abs=1e-4)
    with pytest.raises(gymnasium.error.ResetNeeded):
        ours.step([0])


def test_the_return_is_minus_the_cost_that_the_engine_gives():
    problem = falling(setpoints={"x": ec.Uniform(1, 3)}, minimize=ec.SettlingTime("x") + ec.Peak("x", after=4))
    env = copy.deepcopy(ec.as_environment(problem))
    controller = ec.Linear("x_error").bind(problem.traced.interface).controller([0.8])
    scenario = env.reset(seed=3)[1]["scenario"]
    cost = ec.evaluate(problem, ec.Linear("x_error"), [[0.8]], scenarios=[scenario]).cost[0, 0]
    assert episode_return(env, controller, 3) == pytest.approx(-cost, rel=1e-5)


def test_failing_early_does_not_pay_and_arriving_early_does():
    fails = falling(fail=lambda s: s.x.x > 1.5, minimize=ec.Integral(lambda s: 3 + 0 * s.x.x))
    assert rewards(ec.as_environment(fails), 0) == ([-3] * 10, False, True, "timeout")
    assert rewards(ec.as_environment(fails), 1) == ([-3, -30], True, False, "failure")
    assert rewards(ec.as_environment(fails, failure_cost=0), 1)[0] == [-3, -3]
    assert rewards(ec.as_environment(falling(succeed=lambda s: s.x.x > 1.5)), 1) == ([-1, -1], True, False, "success")


def test_gymnasium_makes_it_again_from_its_spec():
    env = ec.as_environment(falling(succeed=lambda s: s.x.x > 1.5))
    assert rewards(gymnasium.make(env.spec, render_mode=None), 1) == rewards(env, 1)
    assert gymnasium.make_vec(env.spec, 2, render_mode=None).reset(seed=0)[0].shape == (2, 1)
    with pytest.raises(ec.InputError, match="draws nothing"):
        gymnasium.make(env.spec, render_mode="human")
