import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from small_simulators import Drift

import evocontrol as ec


def having(**attributes):
    return type("Changed", (Drift,), attributes)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(2),
        spaces.Discrete(4, start=-2),
        spaces.MultiDiscrete([[2, 3]], start=[[1, -1]]),
        spaces.MultiBinary(3),
        spaces.Box(0.1, 0.3, (2, 2), np.float32),
        spaces.Box(-np.inf, 2, (), np.float64),
    ],
    ids=str,
)
def test_an_action_lies_in_its_space_also_after_loading_and_on_a_fault(space, tmp_path):
    form = ec.Linear(bias=True).bind(ec.Environment(having(action_space=space)).interface)
    rng, seen = np.random.default_rng(0), set()
    for _ in range(12):
        made = form.controller(rng.normal(size=len(form.gene_names)))
        loaded = ec.load(made.save(tmp_path / "controller.json"))
        assert loaded == made
        for observation in ([-9.0], [0.1], [9.0], [np.nan]):
            action = loaded.act(observation)
            assert space.contains(action) and np.array_equal(action, made.act(observation))
            assert type(action) is int if isinstance(space, spaces.Discrete) else action.dtype == space.dtype
            seen.add(str(action))
    assert len(seen) >= (space.n if isinstance(space, spaces.Discrete) else 4)


def test_the_option_with_the_highest_score_is_taken():
    form = ec.Linear(bias=True).bind(ec.Environment(having(action_space=spaces.Discrete(3, start=5))).interface)
    controller = form.controller([1, 0, 2, -1])  # scores 0, x and 2 x - 1
    assert [controller.act([x]) for x in (-1, 0.5, 3)] == [5, 6, 7]
    assert controller.scoring.act([3]).tolist() == [3, 5]
    assert controller.act([1e308]) == 5 and controller.fault == ec.Fault.LAW


def test_an_environments_own_limit_and_sample_time_are_read():
    pendulum = ec.Environment("Pendulum-v1", readings=["cos", "sin", "rate"], inputs=["torque"], steps=900)
    assert (pendulum.steps, pendulum.interface.dt, pendulum.interface.input_names) == (200, 0.05, ("torque",))
    assert ec.Environment(lambda: gymnasium.wrappers.TimeLimit(Drift(), 7)).steps == 7


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ("gym:CartPol-v1", "Did you mean: `CartPole`"),
        (Drift(), "give an ID or a function"),
        (lambda: 3, "must return a gymnasium.Env"),
        (lambda controller: 0.0, "ec.Simulator"),
        (having(observation_space=spaces.Discrete(4)), "FlattenObservation"),
        (having(observation_space=spaces.Box(0, 1, (64, 64))), "4,096 readings"),
        (having(action_space=spaces.Text(3)), "action space must be"),
        (having(action_space=spaces.Discrete(10**9)), "from 2 to 256 options"),
    ],
)
def test_what_cannot_be_driven_is_named(problem, message):
    with pytest.raises(ec.InputError, match=message):
        ec.evolve(problem)


def test_hardware_that_a_function_would_not_get_is_refused():
    with pytest.raises(ec.InputError, match="only limit, start and safe"):
        ec.Simulator(lambda controller: 0, readings=["y"], inputs={"u": ec.Actuator(delay=0.1)}, dt=1)
