import msgspec
import numpy as np
import pytest
from genomes import random_genome

import evocontrol as ec
from evocontrol.controllers.network import structure_of
from evocontrol.controllers.networks.wiring import Link, Node, Wiring
from evocontrol.engine.batch import Controllers
from evocontrol.engine.blocks.packing import pack
from evocontrol.problems import cartpole, double_pole


class Survey:
    feature_sizes, input_sizes = [0.01, 300.0, 2.0], [4.0, 7.0]


def interface(second):
    plant = ec.Plant(
        lambda t, x, u, p: [u.a, u.b, 0],
        states=dict.fromkeys("pqr", 0.0),
        inputs={"a": ec.Actuator(limit=(1, 5)), "b": second},
    )
    return ec.Problem(plant, dt=0.1, duration=1, minimize=ec.Effort("a")).traced.interface


BOUNDED, MIXED = interface(ec.Actuator(limit=3)), interface(ec.Actuator(start=2))


@pytest.mark.parametrize("interface", [BOUNDED, MIXED], ids=["bounded", "mixed"])
def test_the_saved_controller_is_what_the_kernel_scored(interface, tmp_path):
    rng = np.random.default_rng(1)
    form = ec.Network(["tanh", lambda z: z / (1 + abs(z))], recurrent=True, features=["r", "p"]).bind(interface, Survey)
    genome, features = random_genome(form.space(), 12, rng), rng.normal(size=(8, 3)) * Survey.feature_sizes
    controllers = Controllers(pack(form, genome[None], 1), interface)
    controllers.start(features[0])
    original = form.controller(genome)
    controller = ec.load(original.save(tmp_path / "controller.json"))
    assert controller == original == form.controller(np.pad(genome, (0, 6)))
    assert np.allclose([controller.act(row) for row in features], [controllers.step(row)[0, 0] for row in features])


def test_the_law_and_genes_are_in_the_features_own_units():
    form = ec.Network(recurrent=True).bind(MIXED, Survey)
    nodes = Node(0.0, "tanh"), Node(0.5, "identity"), Node(0.0, "identity")
    links = Link(0, 3, 1.0), Link(3, 4, -2.0), Link(1, 5, 3.0), Link(5, 5, 0.5, recurrent=True)
    controller = form.controller(form.space().genome(Wiring(3, 2, nodes, links)))
    assert str(controller).splitlines() == [
        "h1 = tanh(100 p)", "y1 = -2 h1 + 0.5", "y2 = 0.01 q + 0.5 previous(y2)", "a = 2 tanh(y1) + 3", "b = 7 y2 + 2",
    ]  # fmt: skip
    assert controller.genes["w[p,h1]"] == 100 and controller.genes["w[previous(y2),y2]"] == 0.5
    assert controller.step({"p": 0, "q": 100, "r": 0}) == pytest.approx({"a": 3 + 2 * np.tanh(0.5), "b": 9})
    controller.reset(inputs={"a": 3, "b": 16})
    assert controller.step({"p": 0, "q": 100, "r": 0})["b"] == pytest.approx(16)


def test_a_start_is_the_same_controller_under_other_scales_and_more_features():
    rng = np.random.default_rng(2)
    narrow = ec.Network(["sin", "relu"], recurrent=True, features=["r", "p"]).bind(BOUNDED)
    before = narrow.controller(random_genome(narrow.space(), 9, rng))
    wide = ec.Network(["relu", "tanh", "sin"], recurrent=True).bind(BOUNDED, Survey)
    like = ec.Network.like(before).bind(BOUNDED, Survey)
    features = rng.normal(size=(6, 3))
    expected = [before.act(row) for row in features]
    for form in (wide, like):
        after = form.controller(form.candidate(before))
        assert np.allclose([after.act(row) for row in features], expected)


def test_a_start_that_does_not_fit_is_refused():
    form = ec.Network(lambda z: 2 * z, recurrent=True).bind(BOUNDED)
    controller = form.controller(random_genome(form.space(), 9, np.random.default_rng(2)))
    linear = ec.Linear().bind(BOUNDED)
    damaged = ec.Controller(msgspec.structs.replace(controller.design, structure={"wiring": 1}))
    for family, start, message in [
        (ec.Network(), controller, "Unknown activation 'custom'"),
        (ec.Network(form.family.activations), controller, "recurrent=True"),
        (ec.Network(features="p"), controller, "The starting controller reads"),
        (ec.Network(), linear.controller(np.zeros(len(linear.gene_names))), "not a network"),
        (ec.Network(), damaged, "damaged"),
    ]:
        with pytest.raises(ec.InputError, match=message):
            family.bind(BOUNDED).candidate(start)
    with pytest.raises(ec.InputError, match="activation of your own"):
        ec.Network.like(controller)


def test_neat_balances_a_pushed_rod_and_a_later_run_goes_on_from_it():
    problem = cartpole.problem(pushed=True, duration=10)
    first = ec.evolve(problem, ec.Network(), generations=10)
    assert first.feasible and "NEAT" in first.search
    later = ec.evolve(problem, start=first.controller, generations=1, seed=1)
    assert later.feasible and later.cost == pytest.approx(first.cost, rel=1e-3)


def test_recurrence_balances_two_poles_from_their_positions():
    family = ec.Network(recurrent=True, scaled=False)
    result = ec.evolve(double_pole.problem(velocities=False), family, evaluations=200_000)
    assert result.feasible and structure_of(result.controller).wiring.remembered
