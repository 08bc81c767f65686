"""A family and searches that are written outside the package, on its public names alone."""

import runpy
from dataclasses import dataclass

import numpy as np
import pytest

import evocontrol as ec

PLANT = ec.Plant(
    lambda t, x, u, p: [p.gain * u.flow - x.level],
    states=["level"],
    inputs={"flow": ec.Actuator(limit=3, delay=0.2)},
    params={"gain": ec.Uniform(0.8, 1.2)},
)
PROBLEM = ec.Problem(PLANT, dt=0.1, duration=8, setpoints={"level": ec.Uniform(0.5, 1)}, minimize=ec.IAE("level"))


@dataclass(frozen=True)
class SoftPI(ec.FixedFamily):
    name = "soft-pi"

    def gene_ranges(self, features, inputs):
        gain = inputs["flow"] / features["level_error"]
        return [ec.Gene("kp", 0, gain), ec.Gene("ki", 0, gain / 10)]

    def first_memory(self, features, inputs):
        return {"total": 0.0}

    def step(self, f, g, m):
        total = m.total + g.ki * f.level_error
        return [g.kp * np.tanh(f.level_error) + total], [total]


@dataclass(frozen=True)
class HillClimb(ec.Search):
    population: int = 16

    def start(self, space, seed=0, *, start=None, noisy=False):
        return Climber(self.population, ec.Space(space), seed, start)


class Climber(ec.Searcher):
    STATE = ("centre",)

    def __init__(self, population, space, seed, start):
        super().__init__(seed)
        self.space, self.shape = space, (population, space.size)
        self.centre = space.guess() if start is None else space.nearest(start)

    def propose(self):
        steps = self.rng.normal(0, 0.3 / (1 + self.generation), self.shape)
        return self.space.decode(self.space.encode(self.centre) + steps)

    def learn(self, candidates, costs):
        self.centre = candidates[self.order[0]]


def test_they_evolve_validate_resume_and_export(tmp_path):
    unbroken = ec.evolve(PROBLEM, SoftPI(), HillClimb(), generations=12)
    assert unbroken.feasible and unbroken.cost < 0.45
    assert ec.validate(PROBLEM, unbroken.controller, baselines=False, tolerances=False).feasible

    ec.evolve(PROBLEM, SoftPI(), HillClimb(), generations=5, out=tmp_path, report=False)
    resumed = ec.evolve(PROBLEM, SoftPI(), HillClimb(), generations=12, out=tmp_path, resume=True, report=False)
    assert ec.load(tmp_path) == resumed.controller == unbroken.controller

    (module,) = ec.write_export(tmp_path, tmp_path / "python", to="python")
    exported, (kp, ki) = runpy.run_path(str(module))["Controller"](), resumed.controller.genes.values()
    assert exported.step({"level": 0.2}, {"level": 0.7})["flow"] == pytest.approx(kp * np.tanh(0.5) + ki * 0.5)
    assert ec.write_export(resumed, tmp_path / "c", to="c")


def test_a_subclass_of_neat_grows_networks():
    class Smaller(ec.NEAT):
        pass

    assert ec.evolve(PROBLEM, search=Smaller(20), generations=2).controller.design.family == "network"


def test_a_search_that_equals_the_default_is_run_as_it_was_given():
    assert ec.evolve(PROBLEM, ec.PI(), ec.CMAES(), generations=1).evaluations == 4 + int(3 * np.log(3))
