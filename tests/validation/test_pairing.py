"""A PID that cannot stabilise its plant says why."""

import numpy as np
import pytest

import evocontrol as ec
from evocontrol.linear.pairing import fixed_poles


def problem_of(rates, states, inputs, setpoints):
    plant = ec.Plant(rates, states=dict.fromkeys(states, 0.01), inputs=inputs)
    cost = sum(ec.IAE(name) for name in states)
    return ec.Problem(plant, dt=0.05, duration=5, setpoints=dict.fromkeys(setpoints, 0.0), minimize=cost)


def note(problem, family):
    return " ".join(ec.evolve(problem, family, generations=4).validation.notes)


def two_runaways(scale=1.0):
    return problem_of(lambda t, x, u, p: [x.a + scale * u.first, 0.5 * x.b + u.second], "ab", ["first", "second"], "ab")


def test_a_mode_that_no_loop_sees_is_named():
    problem = problem_of(lambda t, x, u, p: [u.u - x.a, 0.5 * x.b + u.u], "ab", ["u"], "a")
    expected = (
        f"No gains can stabilise the plant with this pairing (a by u): a mode that doubles every {2 * np.log(2):.3g} s"
    )
    assert expected in note(problem, ec.PID())


def test_a_wrong_pairing_is_told_the_right_one():
    problem = problem_of(lambda t, x, u, p: [x.a + u.first, -x.b], "ab", ["first", "second"], "a")
    told = note(problem, ec.PI(loops={"a": "second"}))
    assert "No gains can stabilise the plant with this pairing (a by second)" in told
    assert "favour loops={'a': 'first'}" in told


def test_without_a_proof_it_says_only_what_was_tried():
    problem = problem_of(lambda t, x, u, p: [x.b, x.a + u.u], "ab", ["u"], "a")  # it needs a derivative
    assert "No gains that were tried stabilise the plant with this pairing (a by u)." in note(problem, ec.PI())
    assert "pairing" not in note(problem, ec.PID())


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
def test_fixed_poles_do_not_depend_on_units(scale):
    problem = two_runaways(scale).traced
    assert not len(fixed_poles(problem, ["a", "b"], ["first", "second"]))
    assert fixed_poles(problem, ["a"], ["first"]) == pytest.approx([0.5])
