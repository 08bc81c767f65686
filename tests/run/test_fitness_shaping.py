"""Ranking while far from the specs, on a point that must reach 1 and never pass 2."""

import numpy as np
import pytest

import evocontrol as ec
from evocontrol.engine.dispatch import Options
from evocontrol.run.fitness_shaping import guided
from evocontrol.run.plant_task import PlantTask
from evocontrol.run.task import ScoringOptions
from evocontrol.search.ranking import order

PLANT = ec.Plant(
    lambda t, x, u, p: [p.gain * u.push - x.place], states=["place"], inputs=["push"], params={"gain": 1.0}
)
CASES = [{"gain": 1.0}] * 15 + [{"gain": 2.1}]
ARRIVES = ec.Peak(lambda s: abs(s.x.place - 1), after=5) <= 0.1
ERROR = ec.Integral(lambda s: abs(s.x.place - 1))
PUSH = ec.Law(lambda f, g, m: [g.push], {"push": (0, 9)})


def scored(pushes, **specs):
    problem = ec.Problem(PLANT, dt=0.1, duration=10, **{"cases": CASES, "fail": lambda s: s.x.place > 2, **specs})
    task = PlantTask(problem.traced, Options())
    scenarios = task.draw(len(problem.cases), np.random.default_rng(0))
    return task.score(PUSH.bind(task.interface), np.array(pushes, float)[:, None], scenarios, ScoringOptions()).scores


@pytest.mark.parametrize("cost", [None, ERROR, ec.Effort()])
def test_one_crash_does_not_put_a_good_candidate_behind_doing_nothing(cost):
    scores = scored([0, 0.5, 1, 0.2, 8], require=[ARRIVES], minimize=cost)
    assert order(scores.rank_keys).tolist() == [1, 3, 0, 2, 4]
    assert order(guided(scores)).tolist() == [2, 1, 3, 0, 4]


def test_the_cost_ranks_episodes_that_end_at_a_deadline_and_ending_early_saves_nothing():
    scores = scored(
        [0.2, 0.8, 0, 0.5, 8], minimize=ERROR, fail=lambda s: s.x.place > 2 or (s.t >= 5 and s.x.place < 0.9)
    )
    assert scores.cost.argmin() == 4
    assert order(guided(scores)).tolist()[:3] == [1, 3, 0]


def test_a_candidate_that_meets_everything_stays_ahead_of_a_cheaper_one():
    scores = scored([0, 0.7, 0.89, 0.92, 0.1], require=[ARRIVES], minimize=ec.Effort(), cases=CASES[:1])
    assert order(guided(scores))[0] == 3


def test_the_average_counts_while_every_candidate_misses_somewhere():
    scores = scored([0, 0.98, 1, 1.02], require=[ARRIVES])
    assert order(scores.rank_keys)[0] == 0 and order(guided(scores))[-1] == 0


def test_a_candidate_that_diverges_is_last():
    assert order(guided(scored([np.nan, 0, 0.2, 8], require=[ARRIVES], minimize=ERROR)))[-1] == 0


@pytest.mark.parametrize(
    ("pushes", "specs"),
    [
        ([0.98, 1, 0.85, 0], {"require": [ARRIVES], "cases": CASES[:1]}),
        ([0.85, 0.86, 0.88], {"require": [ARRIVES], "cases": CASES[:1]}),
        ([0, 0.2, 0.5], {"require": [ARRIVES], "rank": "cost", "minimize": ERROR}),
        ([2.2, 3, 5, 8], {"minimize": ec.Effort()}),
    ],
    ids=["most episodes pass", "the specs are near", "ranked by cost", "time survived shows the way"],
)
def test_otherwise_the_strict_order_holds(pushes, specs):
    assert guided(scored(pushes, **specs)) is None
