"""Laws on sines, cosines and wrapped angles, as `Auto` chooses for a plant that turns, in every export."""

import math

import numpy as np
import pytest
from exported import CompiledFixed, exported
from plc import Plc

import evocontrol as ec
from evocontrol.engine.interactive import Stepper
from evocontrol.model import scenarios

PENDULUM = ec.Problem(
    ec.Plant(
        lambda t, x, u, p: [x.rate, 10 * np.sin(x.angle) - 0.1 * x.rate + u.torque],
        states={"angle": ec.Uniform(2.9, 3.1), "rate": 0.0},
        inputs={"torque": ec.Actuator(limit=7)},
    ),
    dt=0.02,
    duration=8,
    minimize=ec.Integral(lambda s: 1 - np.cos(s.x.angle)),
    require=[ec.Peak(lambda s: 1 - np.cos(s.x.angle), last=1) <= 0.01],
)


@pytest.mark.slow
def test_a_hand_over_swings_up_from_any_turn_in_every_export(tmp_path, tool):
    result = ec.evolve(PENDULUM, ec.HandOver())
    assert result.feasible
    interface = result.controller.design.interface
    versions = [
        *(exported(result, kind, tmp_path / kind, tool) for kind in ("float", "python")),
        CompiledFixed(result, tmp_path / "fixed", tool, ranges={"angle": 100}),
        Plc(result.export(tmp_path / "st", "st")[0], interface),
    ]
    drawn = scenarios.draw(result.problem, 1, np.random.default_rng(5))
    expected = ec.simulate(result.problem, result.controller, drawn[0]).cost
    for version, turns in zip(versions, (3, -5, 9, -2), strict=True):
        stepper = Stepper(result.problem, drawn)
        version.reset()
        for _ in range(result.problem.steps):
            readings = stepper.signals["y"]
            commands = version.step({**readings, "angle": readings["angle"] + turns * math.tau})
            assert not version.fault
            stepper.step([commands["torque"]])
        assert stepper.metrics[0] == pytest.approx(expected, rel=1e-3)
