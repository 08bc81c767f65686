"""The process, the servo and the two masses, against figures from elsewhere."""

import control
import numpy as np
import pytest

import evocontrol as ec


@pytest.mark.parametrize(
    ("family", "least", "gains"), [(ec.PI(), 3.070, (1.379, 0.326)), (ec.PID(n=10), 1.438, (2.722, 0.851, 2.453))]
)
def test_the_process_reaches_the_optimum_of_continuous_time(family, least, gains):
    problem = ec.builtin("process").problem
    result = ec.evolve(problem, family, generations=40)
    assert result.feasible
    assert least < result.cost < 1.01 * least
    assert list(result.controller.genes.values()) == pytest.approx([*gains, 1], rel=0.02)
    assert 1.59 < ec.margins(problem, result.controller).peak_sensitivity[0] <= 1.6


def test_the_servo_meets_its_specs():
    problem, family, _ = ec.builtin("servo")
    result = ec.evolve(problem, family)
    assert result.feasible
    assert np.median(ec.evaluate(problem, family, list(result.controller.genes.values()), 200).cost) < 0.35


def test_the_two_masses_are_stable_for_every_spring():
    result = ec.evolve(*ec.builtin("two-mass-spring"))
    assert result.feasible
    for k in np.linspace(0.5, 2, 16):
        plant = control.c2d(control.ss(control.tf(k, [1, 0, 2 * k, 0, 0])), 0.05)
        assert np.abs(control.feedback(plant, ec.to_system(result.controller), sign=1).poles()).max() < 1
