"""A network that is added to a law begins as that law."""

import numpy as np
import pytest

import evocontrol as ec
from evocontrol.controllers.added import Added, with_base_features
from evocontrol.engine.dispatch import Options
from evocontrol.run.plant_task import PlantTask


@pytest.mark.parametrize(
    "network",
    [ec.MLP(4), ec.MLP(1), ec.MLP((4, 1), rates=("a",)), ec.MLP(4, mirrored=("a", "b"))],
    ids=["wide", "narrower than its inputs", "with a rate", "mirrored"],
)
def test_a_network_of_any_shape_begins_by_adding_nothing(network):
    plant = ec.Plant(
        lambda t, x, u, p: [u.u - x.a, u.v - x.b],
        states={"a": ec.Uniform(-1, 1), "b": ec.Uniform(-1, 1)},
        inputs={"u": ec.Actuator(limit=(-3, 5)), "v": ec.Actuator()},
    )
    problem = ec.Problem(plant, dt=0.1, duration=2, minimize=ec.IAE("a")).traced
    base = ec.Law(lambda f, g, m: [1 - 2 * f.a, f.a - f.b]).bind(problem.interface).controller(np.empty(0))
    interface = with_base_features(problem.interface, base)
    survey = PlantTask(problem, Options(), interface, None).survey
    form = Added(network, base).bind(interface, survey)
    added = form.controller(form.idle_candidate(survey))
    for a, b in np.random.default_rng(0).uniform(-1, 1, (5, 2)):
        assert added.step({"a": a, "b": b}) == pytest.approx({"u": 1 - 2 * a, "v": a - b})
