"""The rank, the stopping rule and the scenario schedule, without a run."""

import numpy as np
import pytest

from evocontrol.run.rank import Rank
from evocontrol.run.schedule import ScenarioSchedule
from evocontrol.run.stopping import Patience, StoppingRule, Wait

PATIENCE = Patience(0.01, (Wait(10, 100.0), Wait(4, 1000.0, 0.5)))


def test_an_earlier_field_of_a_rank_decides():
    best_first = [
        Rank(0, cost=9), Rank(0, cost=10), Rank(1, cost=0), Rank(2, violation=9), Rank(2, timeouts=0.1),
        Rank(2, failures=0.01), Rank.of(np.array([np.nan, 0, 0, 0]), 2), Rank(),
    ]  # fmt: skip
    assert sorted(best_first[1::2] + best_first[::2]) == best_first
    assert Rank.of(np.array([3.0]), 0) == Rank(0, cost=3)


def test_small_gains_count_once_they_add_up():
    rule = StoppingRule()
    gained = [rule.observe(Rank(0, cost=cost), n, 10.0 * n, PATIENCE) for n, cost in enumerate([1, 0.994, 0.988, 0.98])]
    assert gained == [True, False, True, False]


def test_the_cost_is_no_progress_while_a_limit_is_broken():
    rule = StoppingRule()
    ranks = Rank(2, violation=1, cost=9), Rank(2, violation=0.98, cost=1), Rank(2, violation=0.9, cost=20)
    assert [rule.observe(rank, 1, 0, PATIENCE) for rank in ranks] == [True, False, True]


@pytest.mark.parametrize(
    ("mark", "generations", "work", "idleness"),
    [(0, 10, 50, 0.5), (0, 5, 500, 0.5), (0, 10, 100, 1), (0, 4, 1000, 1), (8000, 4, 1000, 0.4), (8000, 4, 4000, 1)],
)
def test_a_wait_needs_both_its_generations_and_its_work(mark, generations, work, idleness):
    rule = StoppingRule()
    rule.renew(Rank(0, cost=1), 7, mark)
    assert rule.idleness(7 + generations, mark + work, PATIENCE) == pytest.approx(idleness)


def test_scenarios_double_as_progress_slows_but_not_in_heavy_generations():
    schedule, sizes = ScenarioSchedule(16, 3, heavy=100), []
    for idleness, work in [(0.1, 1), (0.3, 1), (0.4, 1), (0, 1), (0.3, 200), (0.3, 1), (0.5, 1), (0.9, 1), (0.9, 400)]:
        schedule.update(idleness, work)
        sizes.append(schedule.size)
    assert sizes == [16, 32, 32, 32, 32, 64, 128, 128, 64]
