"""What every search over a list of genes promises."""

import dataclasses
import io
import json

import numpy as np
import pytest

from evocontrol.controllers.genes import Gene
from evocontrol.errors import InputError
from evocontrol.search.cmaes import CMAES
from evocontrol.search.microbial import Microbial

GENES = [
    Gene("plain", -2, 4),
    Gene("log", 0.01, 100, log=True),
    Gene("negative log", -50, -0.5, log=True),
    Gene("free", 0.5, 3, bounded=False, start=1),
]
OPTIMUM = np.array([1.0, 3.0, -2.0, 2.0])

pytestmark = pytest.mark.parametrize(
    "search",
    [CMAES(), CMAES(diagonal=True), Microbial(mutation=0.1), Microbial(mutation=0.1, runs=3)],
    ids=["cmaes", "diagonal", "microbial", "microbial runs"],
)


def bowl(candidates):
    return ((candidates / OPTIMUM - 1) ** 2).sum(axis=1)


def advance(searcher, rounds, cost=bowl):
    batches = []
    for _ in range(rounds):
        batches.append(searcher.ask().copy())
        searcher.tell(cost(batches[-1]))
    return np.vstack(batches)


def through_files(state):
    arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
    text = json.dumps({name: value for name, value in state.items() if name not in arrays}, allow_nan=False)
    file = io.BytesIO()
    np.savez(file, **arrays)
    file.seek(0)
    return json.loads(text) | dict(np.load(file, allow_pickle=False))


def test_it_closes_in_on_the_optimum_and_keeps_the_books(search):
    searcher = search.start(GENES)
    asked = advance(searcher, 50 * searcher.rounds)
    assert searcher.best_cost[0] == bowl(asked).min() < 0.01
    assert bowl(searcher.best[None])[0] == searcher.best_cost[0]
    assert bowl(searcher.favourites()).min() < 0.01
    assert (searcher.generation, searcher.evaluations) == (50 * searcher.rounds, len(asked))
    assert json.loads(json.dumps(searcher.statistics())) == searcher.statistics()


def test_a_seed_repeats_and_global_state_is_left_alone(search):
    before = np.random.get_state()[1].copy()
    first, again, other = (advance(search.start(GENES, seed), 10) for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert np.array_equal(before, np.random.get_state()[1])


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("pause", [0, 1, 37, 150])
def test_a_restored_search_goes_on_bit_for_bit(search, noisy, pause):
    def stepped(candidates):  # ties and stalls, so that the run crosses restarts
        return np.column_stack([bowl(candidates) > 5, np.ceil(bowl(candidates) * 20)])

    unbroken = search.start(GENES, 3, start=OPTIMUM / 2, noisy=noisy)
    if pause:
        advance(unbroken, pause, stepped)
    state = unbroken.state()
    expected = advance(unbroken, 130, stepped)  # must not disturb the state already taken

    resumed = search.start(GENES, 99, start=OPTIMUM / 2, noisy=noisy)
    resumed.restore(through_files(state))
    assert np.array_equal(advance(resumed, 130, stepped), expected)
    assert np.array_equal(resumed.favourites(), unbroken.favourites())
    assert (resumed.patience, resumed.statistics()) == (unbroken.patience, unbroken.statistics())
    np.testing.assert_equal(resumed.state(), unbroken.state())


def test_an_earlier_level_outranks_a_later_one(search):
    def capped(candidates):
        return np.column_stack([(candidates[:, 3] - 1.5).clip(min=0), bowl(candidates)])

    searcher = search.start(GENES)
    advance(searcher, 80 * searcher.rounds, capped)
    assert 1.4 < searcher.best[3] <= 1.5
    assert searcher.best[:3] == pytest.approx(OPTIMUM[:3], rel=0.15)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_costs_that_are_not_finite_rank_last(search, bad):
    searcher = search.start(GENES)
    advance(searcher, 5, lambda batch: np.full(len(batch), bad))
    asked = advance(searcher, 60 * searcher.rounds, lambda batch: np.where(batch[:, 0] < 0, bad, bowl(batch)))
    assert np.isfinite(asked).all()
    assert 0 <= searcher.best_cost[0] < 0.02


def test_the_start_is_scored_first(search):
    assert np.array_equal(search.start(GENES, start=OPTIMUM).ask()[0], OPTIMUM)


def test_ask_and_tell_take_turns(search):
    searcher = search.start([(0, 1), (0, 1)])
    with pytest.raises(InputError, match="before ask"):
        searcher.tell([1.0])
    batch = searcher.ask().copy()
    with pytest.raises(InputError, match=f"each of {len(batch)} candidates"):
        searcher.tell(np.zeros(len(batch) + 1))
    assert np.array_equal(searcher.ask(), batch)


@pytest.mark.parametrize(
    ("space", "start", "message"),
    [
        ([], None, "no genes"),
        (3, None, "list of genes"),
        ([(1, 0)], None, "gene 0.*reversed"),
        ([0, 1], None, "gene 0 must be a pair"),
        ([(0, 1)], [1, 2], r"shape \(1,\)"),
        ([(0, 1)], ["one"], "array of numbers"),
        (GENES, [1, np.nan, -1, 1], "finite.*'log'"),
    ],
)
def test_a_bad_space_or_start_is_named(search, space, start, message):
    with pytest.raises(InputError, match=message):
        search.start(space, start=start)


def test_populations_are_checked(search):
    for population in 1, 2.5, "ten":
        with pytest.raises(InputError, match="population must be"):
            dataclasses.replace(search, population=population)
    with pytest.raises(InputError, match="smaller population"):
        dataclasses.replace(search, population=1e9).start(GENES)
    assert len(advance(dataclasses.replace(search, population=2.0).start(GENES), 3)) >= 6
