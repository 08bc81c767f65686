import math

import numpy as np
import pytest
from genomes import PLAIN, padded, random_genome, run_plainly

import evocontrol as ec
from evocontrol.controllers.networks.activations import ACTIVATIONS
from evocontrol.controllers.networks.wiring import Link, Node, Wiring

SMALL = ec.NetworkSpace(2, 1)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_are_what_their_names_say(name):
    sums = np.linspace(-3, 3, 13)
    assert np.allclose(ACTIVATIONS[name](sums), list(map(PLAIN[name], sums)), rtol=0, atol=1e-14)


@pytest.mark.parametrize("recurrent", [False, True])
def test_a_batch_and_each_pruned_wiring_agree_with_a_plain_evaluation(recurrent):
    rng = np.random.default_rng(0)
    space = ec.NetworkSpace(3, 2, activations=["tanh", "relu", "gauss"], output="sigmoid", recurrent=recurrent)
    genomes = padded([random_genome(space, hidden, rng) for hidden in (0, 1, 5, 100, 2, 30)])
    inputs = rng.normal(size=(5, len(genomes), 2, 3))
    networks = space.networks(genomes)
    outputs = np.array([networks.activate(step) for step in inputs])
    for number, genome in enumerate(genomes):
        for row in range(2):
            expected = run_plainly(genome, space, inputs[:, number, row])
            assert np.allclose(outputs[:, number, row], expected, rtol=1e-12)
        pruned = space.genome(space.wiring(genome))
        assert np.allclose(run_plainly(pruned, space, inputs[:, number, 1]), expected, rtol=1e-12)
    assert np.array_equal(networks.activate(inputs[0]), outputs[0]) != recurrent
    networks.reset()
    assert np.array_equal(networks.activate(inputs[0]), outputs[0])


def test_only_recurrent_links_are_delayed():
    space = ec.NetworkSpace(1, 2, activations="identity", output="identity", recurrent=True)
    links = Link(0, 1, 2.0), Link(1, 2, 3.0), Link(2, 3, 1.0), Link(2, 4, 1.0, recurrent=True)
    network = space.networks(space.genome(Wiring(1, 2, (Node(0.0, "identity"),) * 4, links)))
    assert [network.activate([x]).tolist() for x in (1, 10, 0)] == [[6, 0], [60, 6], [0, 60]]


def test_pruning_drops_dead_ends_and_folds_constants():
    nodes = Node(0.5, "tanh"), Node(0.0, "tanh"), Node(0.0, "tanh"), Node(0.25, "tanh"), Node(1.0, "tanh")
    links = Link(0, 3, 1.0), Link(3, 4, 1.0), Link(1, 5, -2.0), Link(2, 6, 2.0), Link(5, 6, 3.0), Link(0, 6, 0.0)
    wiring = SMALL.wiring(SMALL.genome(Wiring(2, 1, nodes, links)))
    assert str(wiring) == f"h1 = tanh(-2 x2 + 0.25)\ny1 = tanh(3 h1 + {1 + 2 * math.tanh(0.5):.6g})"
    assert wiring.labels(["h1", "y1"]) == ["h1", "y1", "hh1", "yy1"]


def test_the_shape_of_the_outputs_follows_that_of_the_inputs():
    genomes = ec.NEAT(5).start(SMALL).ask()
    shapes = [SMALL.networks(genomes).activate(np.ones(shape)).shape for shape in (2, (7, 2), (5, 7, 2))]
    assert shapes == [(5, 1), (5, 7, 1), (5, 7, 1)]
    assert [SMALL.networks(genomes[0]).activate(np.ones(shape)).shape for shape in (2, (7, 2))] == [(1,), (7, 1)]


def test_own_activations_may_be_written_for_one_number():
    def leaky(z):
        return z if z > 0 else 0.1 * math.tanh(z)

    own = [leaky, lambda z: z / 2, lambda z: 1.0]
    space, rng = ec.NetworkSpace(2, 1, activations=own, output=np.tanh), np.random.default_rng(0)
    assert space.names == ("leaky", "custom", "custom_3", "tanh")
    genome, inputs = random_genome(space, 30, rng), rng.normal(size=(9, 2))
    expected = run_plainly(genome, space, inputs, dict(zip(space.names, [*own, math.tanh], strict=True)))
    assert np.allclose(space.networks(genome).activate(inputs), expected)


def test_a_damaged_genome_is_refused_or_still_safe_to_run():
    space, rng = ec.NetworkSpace(3, 2, activations=["tanh", "sin"], recurrent=True), np.random.default_rng(0)
    genome, refused = random_genome(space, 4, rng), 0
    for _ in range(400):
        damaged, gene = genome.copy(), 2 * rng.integers(len(genome) // 2)
        damaged[gene] = (int(damaged[gene]) ^ 1 << int(rng.integers(53))) * (rng.random() < 0.9)
        try:
            network = space.networks(damaged)
        except ec.InputError:
            refused += 1
        else:
            assert np.allclose(network.activate([1, 2, 3]), run_plainly(damaged, space, [[1, 2, 3]])[0])
    assert 200 < refused < 400


GENOME = ec.NEAT(2).start(SMALL).ask()[0]
OUTPUT = (Node(0.0, "tanh"),)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ec.NetworkSpace(0, 1), "inputs must be at least 1"),
        (lambda: ec.NetworkSpace(1, 1, activations="tan"), "Did you mean 'tanh'"),
        (lambda: ec.NetworkSpace(1, 1, activations=[]), "activations must be at least 1"),
        (lambda: ec.NetworkSpace(1, 1, output=3), "a name or a function"),
        (lambda: ec.NetworkSpace(1, 1, output=lambda z: [z, z]), "one number"),
        (lambda: SMALL.networks(GENOME.astype(np.float32)), "float64"),
        (lambda: SMALL.networks(GENOME[:-1]), "even length"),
        (lambda: SMALL.networks(np.zeros(4)), "lacks some"),
        (lambda: SMALL.networks([]), "not the genome"),
        (lambda: ec.NetworkSpace(1, 1).networks(GENOME), "does not join"),
        (lambda: SMALL.networks(GENOME).activate([1, 2, 3]), r"shape \(2,\)"),
        (lambda: SMALL.networks(GENOME).activate("no"), "must be numbers"),
        (lambda: SMALL.wiring([GENOME, GENOME]), "one genome"),
        (lambda: SMALL.genome(Wiring(3, 1, OUTPUT, ())), "3 inputs"),
        (lambda: SMALL.genome(Wiring(2, 1, OUTPUT, (Link(2, 2, 1.0, True),))), "recurrent=True"),
        (lambda: SMALL.genome(Wiring(2, 1, (Node(0.0, "sin"), *OUTPUT), ())), "Unknown activation 'sin'"),
        (lambda: Wiring(2, 1, OUTPUT, (Link(2, 2, 1.0),)), "must be recurrent"),
        (lambda: Wiring(2, 1, OUTPUT, (Link(0, 5, 1.0),)), "must lead to"),
        (lambda: Wiring(2, 1, OUTPUT, (Link(0, 2, 1.0),) * 2), "twice"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(ec.InputError, match=message):
        make()
