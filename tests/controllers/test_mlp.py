import numpy as np
import pytest

import evocontrol as ec
from evocontrol.engine.batch import Controllers
from evocontrol.engine.blocks.finished import packed
from evocontrol.engine.blocks.packing import pack

PLANT = ec.Plant(
    lambda t, x, u, p: [u.force - x.side, -x.height],
    states={"side": ec.Uniform(-1, 1), "height": 1.0},
    inputs={"force": ec.Actuator(limit=2)},
)
PROBLEM = ec.Problem(PLANT, dt=0.1, duration=2, minimize=ec.IAE("side"))
READINGS = np.random.default_rng(1).normal(size=(6, 2))


def some_controller(family):
    form = family.bind(PROBLEM.traced.interface)
    genes = np.random.default_rng(0).normal(0, 0.4, len(form.gene_names))
    return form.controller(np.where(np.array(form.gene_names) == "lag", 0.25, genes))


def commands(controller, readings):
    controller.reset()
    return np.array([controller.act(row)[0] for row in readings])


@pytest.mark.parametrize(
    "settings",
    [{"hidden": 3}, {"hidden": (9, 8), "activation": "relu"}, {"recurrent": True, "rates": ["height", "side"]}],
)
def test_a_mirrored_network_answers_the_mirror_image_with_the_opposite_input(settings):
    controller = some_controller(ec.MLP(mirrored="side", **settings))
    own = commands(controller, READINGS)
    assert np.abs(own).min() > 1e-4
    assert commands(controller, READINGS * [-1, 1]) == pytest.approx(-own)
    assert commands(controller, READINGS * [1, -1]) != pytest.approx(own)


def test_the_law_is_what_its_docstring_says():
    controller = some_controller(ec.MLP(2, features="height", rates="side", mirrored="side"))
    genes, lagged, expected = np.array(list(controller.genes.values())), READINGS[0, 0], []
    for side, height in READINGS:
        rate = (side - lagged) / 0.25
        own, image = (np.tanh(genes[:6].reshape(2, 3) @ [height, sign * rate, 1]) for sign in (1, -1))
        expected.append(2 * np.tanh(genes[6:8] @ (own - image)))
        lagged += 0.1 * rate
    assert commands(controller, READINGS) == pytest.approx(expected)


def test_a_mirrored_network_with_rates_is_scored_as_it_runs():
    family = ec.MLP(20, rates="side", mirrored="side")
    controller = some_controller(family)
    scored = ec.evaluate(PROBLEM, family, list(controller.genes.values()), [{"side": 0.7}])
    run = ec.simulate(PROBLEM, controller, {"side": 0.7})
    assert scored.cost[0, 0] == pytest.approx(run.cost, rel=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"rates": "side"},
        {"mirrored": "side"},
        {"rates": ["height", "side"], "mirrored": "side", "recurrent": True},
    ],
)
def test_loops_take_rates_and_mirror_images_as_the_controller_does(settings):
    inputs = {"force": ec.Actuator(limit=2), "trim": ec.Actuator()}
    plant = ec.Plant(lambda t, x, u, p: [u.force - x.side, u.trim - x.height], states=["side", "height"], inputs=inputs)
    form = ec.MLP((31, 30), **settings).bind(ec.Problem(plant, dt=0.1, duration=2).traced.interface)
    genes = np.random.default_rng(0).normal(0, 0.2, (1, len(form.gene_names)))
    genes[:, np.array(form.gene_names) == "lag"] = 0.25
    looped, controller = Controllers(pack(form, genes, 16), form.interface), form.controller(genes[0])
    assert form.runs_as_loops
    finished = Controllers(packed(controller), form.interface)
    assert finished.block.instructions < 300  # its layers were found in its graph
    looped.start(READINGS[0])
    finished.start(READINGS[0])
    for row in READINGS:
        expected = pytest.approx(controller.act(row), abs=1e-12)
        assert looped.step(row)[0, 0] == expected and finished.step(row)[0, 0] == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mirrored": "sied"}, "side"),
        ({"rates": "speed"}, "speed"),
        ({"features": "height", "mirrored": "side"}, "side"),
        ({"hidden": (400, 400), "rates": "side"}, "the limit is 100,000"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ec.InputError, match=message):
        some_controller(ec.MLP(**settings))
