import numpy as np
import pytest
from genomes import padded, random_genome, run_plainly

import evocontrol as ec
from evocontrol.controllers.networks.wiring import Link, Node, Wiring
from evocontrol.engine.batch import Controllers
from evocontrol.engine.blocks.network import Dense, Listed
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.model import scenarios as sets
from evocontrol.problems import cartpole


def interface(states):
    plant = ec.Plant(
        lambda t, x, u, p: [u.a + u.b] * states,
        states={f"s{number}": 0.0 for number in range(states)},
        inputs={"a": ec.Actuator(limit=2), "b": ec.Actuator(limit=(0, 10))},
    )
    return ec.Problem(plant, dt=0.1, duration=1, minimize=ec.Effort("a")).traced.interface


@pytest.mark.parametrize(("episodes", "kind"), [(1, Dense), (16, Listed)])
@pytest.mark.parametrize(
    ("states", "family"),
    [(3, ec.Network()), (10, ec.Network(["tanh", "sin", "relu", "sigmoid"], recurrent=True))],
)
def test_the_kernel_agrees_with_a_plain_evaluation(episodes, kind, states, family, monkeypatch):
    monkeypatch.setattr("evocontrol.engine.blocks.network._WIDEST_DENSE", 10**6)
    rng, faces = np.random.default_rng(0), interface(states)
    form = family.bind(faces)
    sizes = (3, 0, 100, 1, 7, 40, 100, 2, 15, 8)
    genomes = padded([random_genome(form.space(), size, rng, dead_ends=n != 2) for n, size in enumerate(sizes)])
    assert form.space().wiring(genomes[2]).hidden == 100
    batch, features = pack(form, genomes, episodes), rng.normal(size=(6, len(genomes), 2, states))
    assert type(batch.block) is kind
    controllers = Controllers(batch, faces, copies=2)
    controllers.start(features[0])
    commands = np.array([controllers.step(step) for step in features])
    for number, genome in enumerate(genomes):
        expected = run_plainly(genome, form.space(), features[:, number, 1]) * [2, 5] + [0, 5]
        assert np.allclose(commands[:, number, 1], expected, rtol=1e-10, atol=1e-12)


def test_results_depend_on_neither_the_block_nor_the_lanes_nor_the_neighbours(monkeypatch):
    problem, rng = cartpole.problem(pushed=True, duration=4).traced, np.random.default_rng(0)
    form = ec.Network(["tanh", "relu"], recurrent=True).bind(problem.interface)
    genomes = padded([random_genome(form.space(), hidden, rng) for hidden in rng.integers(7, size=90)])
    scenarios = sets.draw(problem, 3, rng)

    def run(rows, kind, **options):
        monkeypatch.setattr("evocontrol.engine.blocks.network._lists_pay", lambda *_: kind is Listed)
        return run_episodes(problem, pack(form, rows, 3), scenarios, Options(**options))

    usual = run(genomes, Dense)
    assert len(np.unique(usual.steps)) > 10
    for other in (run(genomes, Listed), run(genomes, Dense, lanes=4, threads=1)):
        assert np.array_equal(other.metrics, usual.metrics) and np.array_equal(other.steps, usual.steps)
    assert np.array_equal(run(genomes[5:9], Dense).metrics, usual.metrics[:, 5:9])


def test_an_unread_feature_or_place_that_is_not_finite_does_no_harm():
    faces = interface(2)
    form = ec.Network(lambda z: 1 / z).bind(faces)
    outputs = (Node(0.0, "tanh"),) * 2
    small = Wiring(2, 2, outputs, (Link(0, 2, 1.0),))
    large = Wiring(2, 2, (Node(0.0, "custom"), *outputs), (Link(0, 2, 1.0), Link(2, 3, 1.0)))
    controllers = Controllers(pack(form, padded([form.space().genome(w) for w in (small, large)]), 1), faces)
    expected = [[2 * np.tanh(0.5), 5], [2 * np.tanh(2), 5]]
    assert np.allclose(controllers.step(np.array([0.5, np.nan]))[:, 0], expected)


def test_growing_networks_share_a_few_kernels():
    form, rng = ec.Network().bind(interface(3)), np.random.default_rng(0)
    searcher, blocks = ec.NEAT(30, restart=None).start(form.space()), set()
    for _ in range(40):
        blocks |= {pack(form, searcher.ask(), episodes).block for episodes in (1, 16)}
        searcher.tell(rng.random(30))
    assert len(blocks) <= 4
