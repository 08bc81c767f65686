import os
import time
from functools import partial

import gymnasium
import numpy as np
import pytest
from small_simulators import STEPS, Drift, Switched, episode_return

import evocontrol as ec
from evocontrol.external.rollouts import CRASHED, CUT, HUNG, RAISED, TERMINATED, TRUNCATED
from evocontrol.external.session import USUAL_LIMIT, opened


def linear(session, *rows):
    return ec.Linear().bind(session.simulator.interface), np.array(rows, float)


@pytest.mark.parametrize("make", [Switched, partial(gymnasium.make, "CartPole-v1", max_episode_steps=40)])
def test_a_batch_scores_what_gymnasiums_own_loop_does(make):
    with opened(ec.Environment(make), 1) as session:
        form = ec.MLP(3, recurrent=True).bind(session.simulator.interface)
        candidates, seeds = np.random.default_rng(1).normal(0, 2, (20, len(form.gene_names))), np.arange(5)
        played = session.play(form, candidates, seeds)
    expected = [[episode_return(make(), form.controller(row), seed) for seed in range(5)] for row in candidates]
    assert -played.cost == pytest.approx(np.array(expected)) and np.ptp(expected) > 5
    ended_early = played.results["steps"] < (STEPS if make is Switched else 40)
    assert (played.results["ending"][ended_early] == TERMINATED).all()
    assert (played.results["ending"][~ended_early] != CUT).all()


def test_an_episode_that_breaks_costs_only_itself():
    def mishap(seed):
        if seed == 11:
            raise RuntimeError("the solver gave up")
        if seed == 12:
            os._exit(3)
        if seed == 13:
            time.sleep(600)
        return np.nan if seed == 14 else None

    with opened(ec.Environment(partial(Drift, mishap=mishap), timeout=1, steps=50), 1) as session:
        form, candidates = linear(session, [-2])
        played = session.play(form, candidates, np.arange(10, 16))
    assert played.results["ending"][0].tolist() == [TRUNCATED, RAISED, CRASHED, HUNG, RAISED, TRUNCATED]
    assert played.cost[0, [0, 5]] == pytest.approx(
        [-episode_return(Drift(), form.controller([-2]), n) for n in (10, 15)]
    )
    causes = "the solver gave up", "crashed", "no answer for 1 s", "reward was not a finite number"
    assert all(cause in error for cause, error in zip(causes, played.errors, strict=True))


def test_an_endless_environment_with_a_global_generator_is_cut_off_and_repeats():
    class Careless(Drift):
        def step(self, action):
            self.x += np.random.normal(0, 0.1)
            return *super().step(action)[:3], False, {}

    with opened(ec.Environment(Careless), 1) as session:
        together = session.play(*linear(session, [-2], [-1]), np.arange(3))
        alone = session.play(*linear(session, [-1]), np.array([2]))
    assert (together.results["ending"] == CUT).all() and (together.results["steps"] == USUAL_LIMIT).all()
    assert together.cost[1, 2] == alone.cost[0, 0] != together.cost[1, 1]


def test_mujoco_is_stepped_as_any_other():
    pytest.importorskip("mujoco")
    make = partial(gymnasium.make, "Hopper-v5", max_episode_steps=15)
    with opened(ec.Environment(make), 1) as session:
        form, candidates = linear(session, *np.random.default_rng(0).normal(0, 0.2, (2, 33)))
        played = session.play(form, candidates, np.array([7]))
    assert -played.cost[:, 0] == pytest.approx([episode_return(make(), form.controller(c), 7) for c in candidates])
