"""A slice of `python -m benchmarks differential`, and a check of its truth."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from tests.differential import truth
from tests.differential.loops import draw_loop
from tests.differential.verdicts import compare, push

SLICE = [0, 1, 3, 6, 9, 13]


def test_the_slice_has_every_kind_of_loop():
    traits = [draw_loop(seed).traits for seed in SLICE]
    assert [name for name in traits[0] if not any(each[name] for each in traits)] == []


@pytest.mark.parametrize("seed", SLICE)
def test_verdicts_agree_with_the_truth_within_one_percent(seed):
    assert [each for each in compare(seed) if each.is_unsafe or each.is_cautious] == []


@pytest.mark.parametrize("seed", [1010, 1039])
def test_a_search_ends_on_its_limit_and_not_beyond(seed):
    found = push(seed)
    assert found.is_feasible and 0.97 < found.share < 1.01


def test_the_dense_simulation_agrees_with_radau():
    """On a stiff, ringing, nonlinear plant with a wave, under the inputs that the simulation found."""
    loop = next(
        loop
        for loop in map(draw_loop, range(8, 2000, 11))
        if loop.forcing == "wave" and all(loop.traits[name] for name in ("Stiff", "Ringing", "Nonlinear"))
    )
    loop = truth.tuned(replace(loop, steps=4, setpoint=loop.size, varied={}))
    loop = replace(loop, params=loop.params | {"input_delay": 0.0})
    (p,), state = loop.scenarios, np.zeros(len(loop.states))
    path = truth.simulate(loop, p).last

    def rates(t, values, command):
        x = SimpleNamespace(**dict(zip(loop.states, values, strict=True)))
        found = loop.linear_rates(x, command, loop.force(t, p), p)
        return [found[name] + (name == "slow") * loop.nonlinear_rate(x.slow) for name in loop.states]

    for step, command in enumerate(path.u.u[:: loop.points]):
        span = np.array([step, step + 1]) * loop.dt
        state = solve_ivp(rates, span, state, "Radau", args=(command,), rtol=1e-7, atol=1e-8 * loop.size).y[:, -1]
    assert [getattr(path.x, name)[-1] for name in loop.states] == pytest.approx(state, abs=2e-5 * loop.size)
