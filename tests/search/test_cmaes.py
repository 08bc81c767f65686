import runpy
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from evocontrol.controllers.genes import Gene
from evocontrol.errors import InputError
from evocontrol.search.cmaes import CMAES, LARGEST_GROWN

BOX = [(-5, 5)] * 6
TURN = np.linalg.qr(np.random.default_rng(0).standard_normal((6, 6)))[0]


@pytest.fixture(scope="module")
def benchmark():
    return runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "cmaes.py"))


def free(n):
    return [Gene(f"x{i}", -5, 5, bounded=False) for i in range(n)]


def sphere(x):
    return ((x - 1) ** 2).sum(axis=-1)


def valley(x):
    return ((x - 1) @ TURN) ** 2 @ np.logspace(0, 4, 6)


def run(searcher, cost, generations):
    for _ in range(generations):
        searcher.tell(cost(searcher.ask()))
        if searcher.finished:
            break
    return searcher


@pytest.mark.parametrize(
    "name", ["sphere", "ellipsoid", "rotated ellipsoid", "rosenbrock", "rotated cigar", "rotated discus"]
)
def test_it_needs_about_as_few_evaluations_as_pycma(benchmark, name):
    def median(solve):
        results = [solve(benchmark["instance"](name, 5, seed), 5, seed) for seed in range(5)]
        assert all(reached for _, reached in results)
        return np.median([used for used, _ in results])

    assert median(benchmark["ours"]) <= 1.2 * median(benchmark["pycma"])


def test_restarts_escape_the_local_minima_that_trap_one_descent(benchmark):
    rastrigin = benchmark["instance"]("rastrigin", 5, 0)
    single = [run(CMAES(restarts=0).start([(-5, 5)] * 5, seed), rastrigin, 1000) for seed in range(3)]
    assert all(searcher.finished for searcher in single)
    assert np.median([searcher.best_cost[0] for searcher in single]) > 0.9
    assert benchmark["ours"](rastrigin, 5, 0)[1]


def test_the_covariance_becomes_the_inverse_of_the_hessian():
    searcher = run(CMAES(population=60).start(free(6)), valley, 45)
    samples = np.random.default_rng(0).standard_normal((5000, 6))
    whitened = searcher.space.decode(searcher.gaussian.points(samples)) @ TURN * np.logspace(0, 2, 6)
    assert np.linalg.cond(np.cov(whitened.T)) < 10  # from 10,000


def test_an_optimum_on_the_bounds_is_reached_and_never_passed():
    genes = [(0, 0.3), (2, 7), Gene("log", 1e-3, 0.1, log=True), Gene("minus", -90, -3, log=True), (-4, 4)]
    low, high = np.array([[0, 2, 1e-3, -90, -4], [0.3, 7, 0.1, -3, 4]])

    def checked(x):
        assert ((x >= low) & (x <= high)).all()
        return sphere(x)

    searcher = run(CMAES(restarts=0, tolerance=0).start(genes), checked, 1000)
    assert searcher.favourites()[0] == pytest.approx([0.3, 2, 0.1, -3, 1], rel=1e-6)


def test_free_genes_leave_their_range_and_log_genes_span_decades():
    genes = [Gene("far", 0, 1, bounded=False), Gene("tiny", -1e3, -1e-9, log=True)]
    searcher = run(CMAES().start(genes), lambda x: ((x / [500, -3e-8] - 1) ** 2).sum(axis=1), 300)
    assert searcher.best == pytest.approx([500, -3e-8], rel=1e-4)


@pytest.mark.parametrize("population", [2, 3, None, 500])
def test_one_gene_is_enough(population):
    assert run(CMAES(population).start([(-5, 5)]), sphere, 300).best == pytest.approx([1], abs=1e-4)


def test_the_first_batch_surrounds_the_guess_or_more_closely_the_start():
    genes = [Gene("a", 0, 10, bounded=False, start=8), Gene("b", 0, 100, bounded=False)]
    cold = CMAES(4000).start(genes).ask()
    warm = CMAES(4000).start(genes, start=[2, 30]).ask()
    assert np.r_[cold.mean(axis=0), cold.std(axis=0)] == pytest.approx([8, 50, 2.5, 25], rel=0.05)
    assert np.r_[warm.mean(axis=0), warm.std(axis=0)] == pytest.approx([2, 30, 0.5, 5], rel=0.05)


@pytest.mark.parametrize(
    ("search", "sizes"),
    [
        (CMAES(restarts=3), [9, 18, 36, 72]),
        (CMAES(restarts=3, population=7, least_population=50), [7] * 4),
        (CMAES(restarts=3, least_population=1500), [1500, 3000, LARGEST_GROWN, LARGEST_GROWN]),
    ],
)
def test_the_population_doubles_at_each_restart_unless_it_was_given(search, sizes):
    searcher, seen = search.start(BOX), {}
    while not searcher.finished:
        seen[searcher.statistics()["restarts"]] = len(searcher.ask())
        searcher.tell(np.zeros(len(searcher.ask())))
    assert list(seen.values()) == sizes
    assert searcher.generation < 200


def test_the_number_of_blas_threads_changes_nothing():
    batches = []
    for threads in 1, 2:
        with threadpool_limits(threads):
            batches.append(run(CMAES(300).start(free(100)), sphere, 5).ask())
    assert np.array_equal(*batches)


def test_thousands_of_genes_need_no_matrix():
    searcher = run(CMAES().start(free(5000)), lambda x: x.sum(axis=1), 20)
    assert sum(np.size(value) for value in searcher.state().values()) < 20 * 5000
    assert searcher.favourites()[0].sum() < -2000  # a random walk would stay within about 300
    with pytest.raises(InputError, match="at most 5,000 genes"):
        CMAES(diagonal=False).start(free(5001))


def test_the_diagonal_form_learns_the_scale_of_each_of_many_genes():
    weights = np.logspace(0, 4, 250)
    searcher = run(CMAES(64).start(free(250)), lambda x: (x - 1) ** 2 @ weights, 800)
    assert searcher.diagonal
    assert searcher.best_cost[0] < 1e-4


def test_a_plateau_widens_the_search_until_it_finds_the_edge():
    searcher = CMAES(sigma=1e-3, restarts=0, population=30).start([(-5, 5)] * 2)
    assert run(searcher, lambda x: np.minimum(sphere(x - 2), 2), 100).best_cost[0] < 1e-6


def test_a_flat_cost_neither_moves_the_mean_nor_blows_up_free_genes():
    searcher = run(CMAES(restarts=0).start(free(6)), lambda x: np.ones(len(x)), 200)
    assert searcher.finished
    assert searcher.favourites()[0] == pytest.approx(0)
    assert np.abs(searcher.ask()).max() < 50


def test_ties_do_not_shrink_the_step():
    rng = np.random.default_rng(0)
    spreads = [
        run(CMAES(40).start(free(6), seed, noisy=True), lambda x: rng.random(len(x)) < 0.1, 20).gaussian.sigma
        for seed in range(10)
    ]
    assert 0.12 < np.median(spreads) < 0.5  # from 0.25


def test_a_stepped_cost_is_solved_and_then_soon_left():
    searcher = run(CMAES(32, restarts=0).start(BOX), lambda x: np.floor(valley(x)), 1000)
    assert searcher.best_cost[0] == 0
    assert searcher.generation < 100


def test_patience_covers_a_whole_descent_and_its_end_stays_a_favourite():
    searcher = CMAES().start(BOX)
    while not searcher.statistics()["restarts"]:
        searcher.tell(valley(searcher.ask()) + 1)
    assert searcher.patience > searcher.generation
    assert valley(searcher.favourites()).min() < 1e-4


@pytest.mark.parametrize("cost", [sphere, lambda x: x.sum(axis=1), lambda x: x[:, 0] ** 2])
def test_going_on_long_after_the_end_stays_finite(cost):
    searcher = CMAES(restarts=0).start(free(2))
    for _ in range(2500):
        searcher.tell(cost(searcher.ask()))
    assert np.isfinite(searcher.ask()).all()
    assert cost(searcher.favourites())[0] < 1e-12


def test_batches_that_differ_wildly_do_not_end_a_descent_that_is_going_well():
    rng = np.random.default_rng(0)
    for seed in range(3):
        searcher = CMAES(restarts=0).start(BOX, seed, noisy=True)
        run(searcher, lambda x: valley(x) + 1e4 * rng.standard_normal(), 1000)
        assert searcher.finished
        assert valley(searcher.favourites()[0]) < 0.01


def test_when_the_optimum_moves_with_the_scenarios_the_average_finds_its_centre():
    rng, errors = np.random.default_rng(0), []
    for seed in range(5):
        searcher = CMAES(32, restarts=0).start(BOX, seed, noisy=True)
        run(searcher, lambda x: sphere(x + 0.2 * rng.standard_normal(6)), 500)
        assert searcher.finished
        assert searcher.statistics()["sigma"] > 0.003
        errors.append(sphere(searcher.favourites()))
    mean, average = np.mean(errors, axis=0)
    assert average < min(mean / 2, 0.02)  # one batch's own optimum is at 0.24


def test_a_growing_population_sees_through_noise_on_each_candidate():
    rng = np.random.default_rng(0)
    searcher = CMAES(restarts=5).start(BOX, noisy=True)
    run(searcher, lambda x: sphere(x) + rng.standard_normal(len(x)), 3000)
    assert sphere(searcher.favourites()[1]) < 0.03


@pytest.mark.parametrize(
    "setting",
    [{"sigma": 0}, {"restarts": -1}, {"diagonal": "yes"}, {"least_population": -1}, {"tolerance": np.inf}],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} must be"):
        CMAES(**setting)


@pytest.mark.parametrize(("failing", "start", "population"), [(0.0, 0.9, 8), (1.0, 0.5, 4)])
def test_under_noise_a_restart_stays_put_unless_every_candidate_fails(failing, start, population):
    searcher = CMAES().start([Gene("x", 0.0, 1.0, start=0.5)], 0, noisy=True)
    while not searcher.stalls:
        x = searcher.ask()[:, 0]
        searcher.tell(np.column_stack([np.full(len(x), failing), 1 + (x - 0.9) ** 2]))
    assert searcher.favourites()[0, 0] == pytest.approx(start, abs=0.02)
    assert searcher.population == population
