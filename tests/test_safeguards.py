"""Mistakes that are common in evolving controllers, looked for in whole runs under default settings."""

import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import evocontrol as ec
from evocontrol.controllers.network import Grown
from evocontrol.controllers.networks.wiring import Link, Node, Wiring
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.model import scenarios

PUSH = {"push": ec.Actuator(limit=1)}


def mover(start=1.0, resolution=0.0, **settings):
    sensors = {"place": ec.Sensor(resolution=resolution) if resolution else ec.Sensor()}
    plant = ec.Plant(lambda t, x, u, p: [u.push], states={"place": start}, inputs=PUSH, sensors=sensors)
    return ec.Problem(plant, **{"dt": 0.05, "duration": 4, "minimize": ec.IAE("place"), **settings})


def network(kind, problem, feature, gain):
    """push = tanh(gain × feature), as a controller of either family of networks."""
    if kind == "mlp":
        return ec.MLP((), features=feature).bind(problem.traced.interface).controller(np.array([gain, 0.0]))
    form = ec.Network(features=feature).bind(problem.traced.interface)
    return form.controller(form.space().genome(Wiring(1, 1, (Node(0.0, "tanh"),), (Link(0, 1, gain),))))


def test_the_champion_is_not_whoever_had_the_luckiest_scenarios():
    # Every law but push = 0 costs more on average, though on a few scenarios one side or the other pays.
    # The luck is cubed, since training matches the mean and the variance of its draws.
    plant = ec.Plant(lambda t, x, u, p: [0.0], states=["place"], inputs=PUSH, params={"luck": ec.Normal(0, 1)})
    cost = ec.Integral(lambda s: 1 + s.u.push**2 + s.p.luck**3 * s.u.push)
    problem = ec.Problem(plant, dt=0.5, duration=1, minimize=cost, rank="cost")
    result = ec.evolve(problem, ec.Law(lambda f, g, m: [g.push], genes={"push": (-1, 1)}), generations=40)
    assert min(generation.best for generation in result.history) < 0.9
    assert abs(result.controller.genes["push"]) < 0.06
    # The first champion too was judged on the second set, and not by its training.
    assert min(generation.champion for generation in result.history) > 0.99


@pytest.mark.parametrize("kind", ["mlp", "network"])
def test_a_network_that_is_unstable_at_its_target_is_not_feasible(kind):
    problem = mover(1e-9, require=[ec.Peak("place") <= 0.1])
    verdicts = [
        ec.validate(problem, network(kind, problem, "place", gain), baselines=False, tolerances=False)
        for gain in (-0.2, 0.2)
    ]
    assert [[finding.kind for finding in verdict.missed] for verdict in verdicts] == [[], ["stability", "requirement"]]


@pytest.mark.parametrize("kind", ["mlp", "network"])
def test_a_network_that_hunts_between_its_limits_is_not_feasible(kind):
    problem = mover(0.0, resolution=0.2, setpoints={"place": 0.5})
    verdicts = [
        ec.validate(problem, network(kind, problem, "place_error", gain), baselines=False, tolerances=False)
        for gain in (1.0, 19.0)
    ]
    assert [[finding.kind for finding in verdict.missed] for verdict in verdicts] == [[], ["cycle"]]


@pytest.mark.slow
@pytest.mark.parametrize("family", [ec.Linear(), ec.MLP(2), ec.Network()], ids=lambda family: family.name)
def test_the_units_of_a_plant_and_its_specs_make_no_difference(family):
    def course(length, force):
        plant = ec.Plant(
            lambda t, x, u, p: [x.speed, u.push * length / force],
            states={"place": length, "speed": 0.0},
            inputs={"push": ec.Actuator(limit=4 * force)},
        )
        limits = [ec.Peak("speed") <= 0.3 * length, ec.Peak("push") <= 0.2 * force, ec.IAE("place") <= 1.5 * length]
        problem = ec.Problem(plant, dt=0.125, duration=4, minimize=ec.IAE("place") / length, require=limits)
        return [generation.best for generation in ec.evolve(problem, family, generations=8).history]

    assert course(2.0**-10, 2.0**10) == pytest.approx(course(1.0, 1.0), rel=1e-3)


@pytest.mark.parametrize("family", [ec.Linear(), ec.Network(), ec.Formula()], ids=lambda family: family.name)
def test_a_run_leaves_the_global_generators_alone(family):
    def states():
        return random.getstate(), repr(np.random.get_state())

    before = states()
    ec.evolve(mover(ec.Uniform(-1, 1), duration=0.5), family, generations=2)
    assert states() == before


def test_a_script_needs_no_guard_though_it_starts_workers(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import evocontrol as ec\n"
        "from small_simulators import Drift\n"
        "print('began', flush=True)\n"
        "print(len(ec.evolve(lambda: Drift(), ec.Linear(), generations=1, threads=1).history))\n"
    )
    places = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    done = subprocess.run(
        [sys.executable, script], env=os.environ | {"PYTHONPATH": places}, capture_output=True, text=True, timeout=120
    )
    assert done.stdout.split() == ["began", "1"], done.stderr


@pytest.mark.parametrize(
    "family",
    [ec.Compensator(), ec.MLP(12, recurrent=True), ec.Network(recurrent=True), ec.Formula(memory=1)],
    ids=lambda family: family.name,
)
def test_no_memory_lasts_from_one_episode_into_the_next(family):
    problem = mover(ec.Uniform(-1, 1), duration=1).traced
    form = family.bind(problem.interface)
    if isinstance(form, Grown):
        links = Link(0, 1, -1.0), Link(1, 1, 0.9, recurrent=True)
        row = form.space().genome(Wiring(1, 1, (Node(0.0, "tanh"),), links))
    elif family.name == "formula":
        row = form.row([["neg", "m1"], ["add", "m1", "place"]])
    else:
        row = np.random.default_rng(0).uniform(0.1, 0.3, len(form.gene_names))
    same = scenarios.draw(problem, 1, np.random.default_rng(1)).take([0] * 200)  # more than any kernel has lanes
    costs = run_episodes(problem, pack(form, row[None], 200), same, Options(threads=1)).metrics
    assert np.ptp(costs) == 0
    assert costs.flat[0] == pytest.approx(ec.simulate(problem, form.controller(row), same[0]).cost, rel=1e-4)
