import io
import json
from graphlib import TopologicalSorter
from itertools import pairwise

import numpy as np
import pytest
from genomes import genes, random_genome

import evocontrol as ec
from evocontrol.search.neat.settings import STRUCTURAL

RICH = ec.NetworkSpace(3, 2, activations=["tanh", "sin", "relu"], recurrent=True)
PLAIN = ec.NetworkSpace(2, 1, output="sigmoid")
RESTLESS = {
    "add_link": 0.35, "add_node": 0.3, "toggle_link": 0.1, "remove_link": 0.1, "remove_node": 0.1,
    "interspecies": 0.3, "blend": 0.5, "weight_limit": 4,
}  # fmt: skip
CLONING = dict.fromkeys([*STRUCTURAL, "crossover", "mutate_weights"], 0)


def xor(genomes):
    outputs = PLAIN.networks(genomes).activate([[0, 0], [0, 1], [1, 0], [1, 1]])[..., 0]
    return ((outputs - [0, 1, 1, 0]) ** 2).sum(axis=-1)


def weight_sum(genomes):
    return np.sin(genomes[:, 1::2].sum(axis=1))


def advance(searcher, generations, cost):
    batches = []
    for _ in range(generations):
        batches.append(searcher.ask().copy())
        searcher.tell(cost(batches[-1]))
    return batches


def same(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


def holds(batch, genome):
    return genes(genome) in map(genes, batch)


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("first", [{}, {"initial_links": 0}, {"initial_hidden": 3, "initial_links": 0.5}])
def test_every_genome_keeps_the_invariants(recurrent, first):
    space = ec.NetworkSpace(3, 2, activations=["tanh", "sin", "relu"], recurrent=recurrent)
    rng = np.random.default_rng(0)
    searcher = ec.NEAT(30, restart=None, **RESTLESS, **first).start(space, seed=1)
    batches = advance(searcher, 60, lambda batch: rng.normal(0, 4, 30) - np.count_nonzero(batch, axis=1))
    seen = set()
    for genome in np.concatenate([np.pad(b, ((0, 0), (0, 1000 - b.shape[1]))) for b in batches[::3]]):
        every = genes(genome)
        nodes = {target for source, target, *_ in every if not source}
        links = [gene for gene in every if gene[0]]
        assert len({gene[:3] for gene in every}) == len(every)
        assert {2**22 - 2, 2**22 - 1} <= nodes and min(nodes) > 3
        assert all(target in nodes and (source <= 3 or source in nodes) for source, target, *_ in links)
        assert all(trait < (2 if source else 3) and abs(value) <= 4 for source, _, _, trait, value in every)
        sorter = TopologicalSorter()
        for source, target, delayed, _, _ in links:
            if not delayed:
                sorter.add(target, source)
        sorter.prepare()  # raises on a cycle
        seen |= {("link", delayed, enabled) for _, _, delayed, enabled, _ in links}
        seen |= {("node", trait) for source, _, _, trait, _ in every if not source}
    assert len(seen) == 5 + 2 * recurrent
    assert len(nodes) > 10


@pytest.mark.parametrize("seed", range(5))
def test_it_solves_xor(seed):
    searcher = ec.NEAT().start(PLAIN, seed)
    batches = advance(searcher, 30, xor)
    assert xor(searcher.best) == searcher.best_cost[0] == min(xor(batch).min() for batch in batches) < 0.05
    assert PLAIN.wiring(searcher.best).hidden >= 1
    assert json.loads(json.dumps(searcher.statistics())) == searcher.statistics()


def test_the_2002_settings_solve_xor():
    space = ec.NetworkSpace(2, 1, activations="steep_sigmoid", output="steep_sigmoid")
    searcher, inputs = ec.NEAT.original().start(space), [[0, 0], [0, 1], [1, 0], [1, 1]]
    advance(searcher, 120, lambda batch: ((space.networks(batch).activate(inputs)[..., 0] - [0, 1, 1, 0]) ** 2).sum(1))
    assert space.networks(searcher.best).activate(inputs)[:, 0].round().tolist() == [0, 1, 1, 0]


def test_recurrence_finds_a_derivative():
    signal = np.sin(0.2 * np.arange(30))
    wanted = 5 * np.diff(signal, prepend=signal[0])
    errors = {}
    for recurrent in (False, True):
        space = ec.NetworkSpace(1, 1, output="identity", recurrent=recurrent)

        def cost(batch, space=space):
            networks = space.networks(batch)
            return np.mean([(networks.activate([x])[:, 0] - y) ** 2 for x, y in zip(signal, wanted, strict=True)], 0)

        searcher = ec.NEAT().start(space)
        advance(searcher, 12, cost)
        errors[recurrent] = searcher.best_cost[0]
    assert errors[True] < 1e-3 and errors[False] > 0.2


def test_a_seed_repeats_and_only_the_order_of_costs_counts():
    before = np.random.get_state()[1].copy()
    first = advance(ec.NEAT(40).start(PLAIN, 3), 25, xor)
    assert same(first, advance(ec.NEAT(40).start(PLAIN, 3), 25, lambda batch: 2.0**200 * xor(batch)))
    assert same(first, advance(ec.NEAT(40).start(PLAIN, 3), 25, lambda batch: np.c_[np.full(40, -7.0), xor(batch)]))
    assert not same(first, advance(ec.NEAT(40).start(PLAIN, 4), 25, xor))
    assert np.array_equal(before, np.random.get_state()[1])


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("pause", [0, 1, 23])
def test_a_restored_search_goes_on_bit_for_bit(noisy, pause):
    search = ec.NEAT(40, restart=3, stagnation=4)
    unbroken = search.start(RICH, 5, noisy=noisy)
    advance(unbroken, pause, weight_sum)
    state, file = unbroken.state(), io.BytesIO()
    arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
    text = json.dumps({name: value for name, value in state.items() if name not in arrays}, allow_nan=False)
    np.savez(file, **arrays)
    file.seek(0)
    resumed = search.start(RICH, 99, noisy=noisy)
    resumed.restore(json.loads(text) | dict(np.load(file, allow_pickle=False)))
    assert same(advance(unbroken, 20, weight_sum), advance(resumed, 20, weight_sum))
    assert resumed.statistics() == unbroken.statistics()
    assert noisy or resumed.restarts


@pytest.mark.parametrize("population", [2, 3, 50])
@pytest.mark.parametrize("cost", [np.nan, np.inf, 1.0])
@pytest.mark.parametrize("settings", [{}, {"species": None, "threshold": 1e-9, "elitism": 99}, {"elitism": 0}])
def test_nothing_ends_a_run(population, cost, settings):
    searcher = ec.NEAT(population, stagnation=1, restart=None, **settings).start(RICH)
    batches = advance(searcher, 12, lambda batch: np.full(len(batch), cost))
    assert {len(batch) for batch in batches} == {population} == {sum(searcher.statistics()["species"].values())}
    assert not np.array_equal(batches[0], batches[-1])


def test_the_best_is_carried_over_and_a_cost_that_is_not_finite_never_wins():
    def cost(batch):
        costs = xor(batch)
        return np.where(costs > 1.2, np.nan, costs)

    batches = advance(ec.NEAT(30, restart=None).start(PLAIN), 25, cost)
    for batch, following in pairwise(batches):
        assert holds(following, batch[np.nanargmin(cost(batch))])


def test_a_large_species_earns_no_more_than_a_small_one_that_does_as_well():
    searcher = ec.NEAT(400, species=2, threshold=0.7, **CLONING).start(PLAIN)
    parents, small = searcher.ask(), searcher.species == 2
    searcher.tell(np.ones(400))
    assert 0 < small.sum() < 50
    assert sum(holds(parents[small], child) for child in searcher.ask()) == pytest.approx(200, abs=1)


@pytest.mark.parametrize("noisy", [False, True])
def test_stagnant_species_die_but_the_leading_ones_stay(noisy):
    settings = {"survival": 1e-9, "pressure": 0, "restart": None, **CLONING}
    searcher = ec.NEAT(120, species=None, threshold=0.25, stagnation=5, **settings).start(PLAIN, noisy=noisy)
    rng, counts = np.random.default_rng(0), []
    for generation in range(12):
        # Under noise every batch looks better than the last, which is no progress.
        searcher.tell(xor(searcher.ask()) - noisy * (generation + rng.random()))
        counts.append(len(set(searcher.species)))
    assert counts[3] > 4 and counts[-1] == 2


def test_a_proven_genome_outlasts_a_lucky_one():
    searcher = ec.NEAT(100).start(PLAIN, noisy=True)
    proven = searcher.ask()[0]

    def cost(batch, luck):
        costs = np.arange(100.0)[::-1]
        costs[[genes(row) == genes(proven) for row in batch].index(True)] = luck
        return costs

    for luck in (-1, -1, -1, -1, 3.5):
        searcher.tell(cost(searcher.ask(), luck))
    assert genes(searcher.best) == genes(proven) == genes(searcher.favourites()[0])
    assert holds(searcher.ask(), proven)


def test_a_trapped_population_begins_again_and_the_best_is_kept():
    searcher = ec.NEAT(30, restart=4).start(PLAIN)
    first = advance(searcher, 5, lambda batch: np.zeros(30))[0]
    assert (searcher.restarts, searcher.statistics()["hidden_nodes"]) == (1, 0)
    assert np.array_equal(searcher.best, first[0])
    advance(searcher, 5, lambda batch: np.ones(30))
    assert searcher.restarts == 1


def test_a_start_comes_first_unchanged_and_the_rest_are_near_it():
    genome = random_genome(RICH, 6, np.random.default_rng(0))
    genome[1] = 100  # beyond the limit of weights
    batch = ec.NEAT(20).start(RICH, start=genome).ask()
    assert genes(batch[0]) == genes(genome) != genes(batch[1])
    markings = {gene[:3] for gene in genes(genome)}
    assert all(len(markings & {gene[:3] for gene in genes(row)}) > len(markings) / 2 for row in batch)
    wiring = RICH.wiring(genome)
    assert RICH.wiring(ec.NEAT(20).start(RICH, start=wiring).ask()[0]) == wiring


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ec.NEAT(1), "population must be at least 2"),
        (lambda: ec.NEAT(10**6), "at most 250,000"),
        (lambda: ec.NEAT(species=0), "species must be at least 1"),
        (lambda: ec.NEAT(crossover=1.5), "crossover must be from 0 to 1"),
        (lambda: ec.NEAT(survival=0), "survival must be above zero"),
        (lambda: ec.NEAT(add_link=0.9, add_node=0.5), "add up to"),
        (lambda: ec.NEAT(weight_step=0.5), "must be a pair"),
        (lambda: ec.NEAT(weight_step=(0, 1)), "above zero"),
        (lambda: ec.NEAT().start([(0, 1)]), "NetworkSpace"),
        (lambda: ec.NEAT().start(ec.NetworkSpace(10**4, 10**4)), "smaller population"),
        (lambda: ec.NEAT().start(PLAIN, start=[0.5, 1.0]), "not the genome"),
        (lambda: ec.NEAT().start(PLAIN, start=ec.NEAT().start(PLAIN).ask()), "one genome"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(ec.InputError, match=message):
        make()
