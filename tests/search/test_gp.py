import io
import json

import numpy as np
import pytest

from evocontrol.controllers.formula.expression import OPERATORS, nodes, size, value_of
from evocontrol.controllers.formula.trees import FormulaSpace, Grammar, Trees
from evocontrol.errors import InputError
from evocontrol.search.gp import GP, ledger
from evocontrol.search.gp.breeding import TreeBreeder
from evocontrol.search.gp.islands import Members
from evocontrol.search.gp.tuning import Tuners

POINTS = dict(zip("xy", np.random.default_rng(0).uniform(-2, 2, (2, 24)), strict=True))
TARGET = 3.7 * POINTS["x"] * POINTS["y"] - 0.25 * POINTS["x"]


def space(operators=tuple(OPERATORS), most=12, inputs=1, memory=(), start=0.0):
    return FormulaSpace(
        Grammar(("x", "y"), memory, inputs, operators, most), [1.0, 1.0], [1.0] * inputs, [start] * inputs
    )


def errors(grammar, candidates, target=TARGET, points=POINTS):
    return np.array([np.abs(value_of(grammar.decoded(row)[0], points) - target).mean() for row in candidates])


def advance(searcher, rounds, cost=errors):
    batches = []
    for _ in range(rounds):
        batches.append(searcher.ask().copy())
        searcher.tell(cost(searcher.grammar, batches[-1]))
    return np.vstack(batches)


def shaken(grammar, candidates):
    """Costs that depend on the batch, as under noise, in two levels."""
    costs = errors(grammar, candidates) + np.random.default_rng(len(candidates)).random(len(candidates))
    return np.column_stack([costs > 5, costs])


def test_it_recovers_a_formula_and_scores_none_twice():
    searcher = GP(256).start(space(("add", "sub", "mul", "abs", "tanh")))
    asked = advance(searcher, 70)
    assert searcher.best_cost[0] < 0.005
    assert len(np.unique(asked, axis=0)) == len(asked) == searcher.evaluations
    assert np.array_equal(errors(searcher.grammar, searcher.favourites()[:1]), searcher.best_cost)
    assert json.loads(json.dumps(searcher.statistics())) == searcher.statistics()


def test_signals_far_from_1_in_size_are_no_obstacle():
    points = {"x": 1e5 * POINTS["x"], "y": 1e-4 * POINTS["y"]}
    target = 200 * POINTS["x"] - 500 * POINTS["y"]
    searcher = GP(256).start(space(("add", "mul"))._replace(feature_sizes=[1e5, 1e-4], input_sizes=[1e3]))
    advance(searcher, 40, lambda grammar, batch: errors(grammar, batch, target, points))
    assert searcher.best_cost[0] < 0.03 * abs(target).mean()


def test_under_noise_the_favourite_is_good_and_not_lucky():
    rng = np.random.default_rng(0)

    def noisy(grammar, batch):
        return errors(grammar, batch) + rng.normal(0, 0.3, len(batch)) + rng.normal(0, 3)

    searcher = GP(256).start(space(("add", "sub", "mul")), noisy=True)
    advance(searcher, 60, noisy)
    assert errors(searcher.grammar, searcher.favourites()).min() < 0.3


@pytest.mark.parametrize(
    "grown",
    [
        space(most=30),
        space(most=25, inputs=2, memory=("m1", "m2"), start=40.0),
        space(most=3, inputs=2, memory=("m1",)),
        space(most=1),
        *(space((name,), most=7, memory=("m1",)) for name in ("add", "div", "spow", "tanh")),
        space(("sub", "neg", "mul"), memory=("m1",)),
    ],
)
def test_every_formula_keeps_to_its_grammar(grown):
    grammar, rng = grown.grammar, np.random.default_rng(0)
    searcher = GP(150).start(grown)
    asked = advance(searcher, 8, lambda _, batch: rng.random(len(batch)) - np.count_nonzero(batch, axis=1))
    grammar.check(Trees.of(asked, grammar.length))
    sizes = []
    for row in asked:
        formula = grammar.decoded(row)
        assert np.array_equal(grammar.encoded(formula), row)
        sizes.append(sum(size(formula[tree]) for tree in grammar.needed(formula)))
        constants = [node for tree in formula for node in nodes(tree) if isinstance(node, float)]
        assert all(float(f"{constant:.4g}") == constant for constant in constants)
    assert grammar.max_size - 2 <= max(sizes) <= grammar.max_size


def test_a_memory_can_arrive_as_an_integral_in_one_step():
    grown = space(memory=("m1",))
    grammar, parents = grown.grammar, np.zeros(500, int)
    pool = Trees.of(grammar.encoded(["x", 0.0])[None], grammar.length)
    children = TreeBreeder(grown, np.random.default_rng(0)).children(pool, parents, parents)[0]
    formulas = map(grammar.decoded, children.rows())
    assert any("m1" in nodes(law) and update == ("add", "m1", "x") for law, update in formulas)


def test_tuners_find_constants_in_a_narrow_valley():
    grammar, rng = space().grammar, np.random.default_rng(0)
    start = grammar.encoded([("mul", 1.0, ("mul", "x", ("sub", "y", 1.0)))])
    tuners, best = Tuners(3, grammar.length), np.inf
    tuners.begin(np.arange(3), Trees.of(np.tile(start, (3, 1)), grammar.length), rng)
    for _ in range(200):
        if tuners.busy.any():
            costs = errors(grammar, tuners.propose(rng).rows())
            tuners.learn(costs[:, None])
            best = min(best, costs.min())
    assert best < 1e-3
    assert not tuners.busy.any()


def test_an_island_keeps_the_front_and_one_of_each_form():
    grammar = space().grammar
    costs = {
        ("mul", 2.0, ("abs", "x")): 1, ("mul", 3.0, ("abs", "x")): 2, ("mul", 2.0, ("abs", "y")): 3,
        ("abs", "x"): 4, ("add", "x", "y"): 5, "x": 9, "y": 10,
    }  # fmt: skip
    trees = Trees.of(np.array([grammar.encoded([formula]) for formula in costs]), grammar.length)
    members = Members.unscored(trees, np.zeros(len(costs), int))
    members.costs = np.array([*costs.values()], float)[:, None]
    assert members.survivors(3, 0).costs.ravel().tolist() == [1, 4, 9]
    assert members.survivors(9, 0).costs.ravel().tolist() == [1, 3, 4, 5, 9, 10]


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("pause", [0, 1, 45])
def test_a_restored_search_goes_on_bit_for_bit(noisy, pause, monkeypatch):
    monkeypatch.setattr(ledger, "CAPACITY", 200)
    grown = space(("add", "mul"), most=3)
    unbroken = GP(40).start(grown, 3, noisy=noisy)
    if pause:
        advance(unbroken, pause, shaken)
    state = unbroken.state()
    expected = advance(unbroken, 25, shaken)

    arrays, file = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}, io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    file.seek(0)
    others = json.loads(json.dumps({name: state[name] for name in state.keys() - arrays}, allow_nan=False))
    resumed = GP(40).start(grown, 99, noisy=noisy)
    resumed.restore(others | dict(np.load(file)))
    assert np.array_equal(advance(resumed, 25, shaken), expected)
    np.testing.assert_equal(resumed.state(), unbroken.state())


@pytest.mark.parametrize(("part", "wrong"), [("codes", 3), ("codes", 99), ("codes", 0), ("values", np.nan)])
def test_a_damaged_state_never_reaches_the_kernel(part, wrong):
    searcher = GP(40).start(space())
    advance(searcher, 3)
    state = searcher.state()
    state[f"members.{part}"][0, -1 if wrong else 0] = wrong
    with pytest.raises(ValueError, match="a formula has"):
        searcher.restore(state)


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("population", [4, 7, 40])
def test_small_populations_and_costs_that_are_not_finite(population, noisy):
    searcher = GP(population).start(space(), noisy=noisy)
    advance(searcher, 3, lambda _, batch: np.full(len(batch), np.nan))
    asked = advance(searcher, 45)
    assert np.isfinite(searcher.best_cost).all()
    assert 45 <= len(asked) <= 45 * population


def test_the_start_is_scored_first_and_kept():
    grown = space()
    start = grown.grammar.encoded([("mul", "x", ("sub", ("mul", 3.7000001, "y"), 0.25))])
    searcher = GP(40).start(grown, start=start)
    assert np.array_equal(searcher.ask()[0], start)
    advance(searcher, 3)
    assert errors(grown.grammar, searcher.favourites()[:1])[0] < 1e-6


def test_bad_settings_are_named():
    with pytest.raises(InputError, match="population must be at least 4"):
        GP(1)
    with pytest.raises(InputError, match="smaller population"):
        GP(1e9).start(space())
    with pytest.raises(InputError, match="cannot tune a list of genes"):
        GP().start([(0, 1)])
