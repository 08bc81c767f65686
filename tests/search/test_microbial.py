import numpy as np
import pytest
from scipy import stats

from evocontrol.controllers.genes import Gene
from evocontrol.errors import InputError
from evocontrol.search.microbial import Microbial

RUNS = 4000
FREE = (Gene("free", 0, 1, bounded=False),) * 3


def numbered(genes=FREE, runs=RUNS, **settings):
    """A searcher in which every gene of a member is its place on the ring, counted from 1."""
    search = Microbial(runs=runs, **settings)
    return search.start(genes, start=np.tile(np.arange(1.0, search.population + 1)[:, None], len(genes)))


def tournament(searcher, costs):
    """The places of the two contestants of each run, after telling them `costs`."""
    places = searcher.ask()[:, 0].reshape(-1, 2).astype(int) - 1
    searcher.tell(np.tile(costs, len(places)))
    return places.T


def test_members_start_uniform_on_the_scale_of_each_gene():
    genes = [Gene("b", -5, 0.1, start=-1), Gene("k", 0.1, 1000, log=True)]
    members = Microbial(runs=100).start(genes).favourites()
    assert members.shape == (2000, 2)
    assert stats.kstest(members[:, 0], stats.uniform(-5, 5.1).cdf).pvalue > 0.001
    assert stats.kstest(members[:, 1], stats.loguniform(0.1, 1000).cdf).pvalue > 0.001


@pytest.mark.parametrize(("population", "reach"), [(20, 5), (4, 3), (2, 1)])
def test_the_first_is_anyone_and_the_second_is_in_its_deme(population, reach):
    first, second = tournament(numbered(population=population), [0, 1])
    assert stats.chisquare(np.bincount(first, minlength=population)).pvalue > 0.001
    ahead, counts = np.unique((second - first) % population, return_counts=True)
    assert ahead.tolist() == list(range(1, reach + 1))
    assert counts == pytest.approx(RUNS / reach, rel=0.15)


@pytest.mark.parametrize(("costs", "winner"), [([1, 2], 0), ([2, 1], 1), ([1, 1], 0), ([np.nan, np.inf], 0)])
def test_only_the_loser_changes_and_the_first_wins_a_tie(costs, winner):
    searcher = numbered(runs=50, recombination=1, mutation=0)
    expected = searcher.populations.copy()
    places = tournament(searcher, costs)
    expected[np.arange(50), places[1 - winner]] = places[winner][:, None] + 1
    assert np.array_equal(searcher.populations, expected)


def test_genes_cross_one_by_one_unless_they_share_a_group():
    genes = [Gene("g", 0, 1, bounded=False, group=group) for group in (None, 0, None, 0, 2, 2)]
    searcher = numbered(genes, recombination=0.3, mutation=0)
    winner, loser = tournament(searcher, [0, 1])
    taken = searcher.populations[np.arange(RUNS), loser] == winner[:, None] + 1
    assert taken.mean(axis=0) == pytest.approx(0.3, abs=0.03)
    together = np.array([0, 1, 2, 1, 3, 3])
    assert np.corrcoef(taken.T) == pytest.approx(1.0 * (together[:, None] == together), abs=0.06)


def test_mutation_multiplies_what_was_inherited_and_ignores_the_range():
    searcher = numbered(recombination=1)
    winner, loser = tournament(searcher, [0, 1])
    factors = searcher.populations[np.arange(RUNS), loser] / (winner[:, None] + 1)
    assert stats.kstest(factors.ravel(), stats.uniform(0.99, 0.02).cdf).pvalue > 0.001
    assert np.corrcoef(factors.T) == pytest.approx(np.eye(3), abs=0.06)


def test_runs_share_nothing_and_a_zero_stays_zero():
    start = np.random.default_rng(0).uniform(1, 2, (2, 20, 2)) * [[[1, 0]], [[-1, 1]]]
    given = start.copy()
    searcher = Microbial(runs=2).start([(-2, 2)] * 2, start=start)
    for _ in range(10 * searcher.rounds):
        searcher.tell(searcher.ask()[:, 0] ** 2)
    assert np.array_equal(np.sign(searcher.populations), np.sign(start))
    assert (np.abs(searcher.populations[..., 0]).mean(axis=1) < 1.15).all()
    assert np.array_equal(start, given)
    assert searcher.statistics() == {"tournaments": 400}


@pytest.mark.parametrize(
    "setting", [{"deme": 0}, {"runs": 0}, {"recombination": 50}, {"mutation": -0.1}, {"mutation": np.nan}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} must be"):
        Microbial(**setting)


def test_a_bounded_gene_stops_at_its_bound():
    searcher = Microbial(mutation=0.2).start([(1, 2)])
    for _ in range(30 * searcher.rounds):
        searcher.tell(-searcher.ask()[:, 0])
    assert searcher.populations.max() == 2


@pytest.mark.parametrize(("population", "deme"), [(1032, 5), (1032, 400)])
def test_a_large_ring_holds_many_tournaments_at_once_that_share_no_member(population, deme):
    members = np.arange(2.0 * population).reshape(2, population, 1)
    settings = Microbial(population, deme, recombination=0, mutation=0, runs=2)
    searcher, firsts = settings.start([(0, 2 * population)], start=members), []
    for _ in range(searcher.rounds):
        batch = searcher.ask()[:, 0]
        assert len(set(batch)) == len(batch) >= 8
        assert ((batch[1::2] - batch[::2] - 1) % population < deme).all()
        assert (batch // population == np.arange(len(batch)) // (len(batch) // 2)).all()
        firsts += batch[::2].tolist()
        searcher.tell(batch)
    assert searcher.statistics()["tournaments"] == len(firsts) == 2 * population
    assert len(set(firsts)) / len(firsts) == pytest.approx(1 - 1 / np.e, abs=0.1)  # as for independent draws
