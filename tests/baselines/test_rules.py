import control
import numpy as np
import pytest
from verdict_plants import transfer

import evocontrol as ec
from evocontrol.baselines.paths import TimeConstantForm
from evocontrol.baselines.rules import paths
from evocontrol.baselines.simc import half_rule
from evocontrol.baselines.ziegler_nichols import ultimate
from evocontrol.controllers.pid import loop_gains
from evocontrol.linear.margins import margins


def gains(problem, name):
    return tuple(next(iter(loop_gains(ec.baseline(problem, name)).values())))[:3]


@pytest.mark.parametrize(
    ("name", "error", "peak"),
    [("simc-pi", 3.0, 1.72), ("simc", 2.0, 1.67), ("amigo-pi", 5.788, None), ("amigo", 2.27, None)],
)
def test_the_rules_give_their_known_figures_on_the_process(name, error, peak):
    problem = ec.builtin("process").problem
    controller = ec.baseline(problem, name)
    assert ec.simulate(problem, controller).cost == pytest.approx(error, rel=0.005)
    assert peak is None or margins(problem, controller).peak_sensitivity[0] == pytest.approx(peak, abs=0.01)


def test_the_half_rule_shares_out_lags_and_inverse_responses():
    lags = np.array([2, 1, 0.4, 0.2, 0.05, 0.05, 0.05], complex)
    factors = TimeConstantForm(1.0, 0, lags, np.array([-0.3], complex), 0.0)
    assert half_rule(factors, 1) == pytest.approx((1, 2.5, 0, 0.5 + 0.4 + 0.2 + 0.15 + 0.3))
    assert half_rule(factors, 2) == pytest.approx((1, 2, 1.2, 0.2 + 0.2 + 0.15 + 0.3))


def test_a_slow_lead_cancels_against_its_neighbour():
    factors = TimeConstantForm(2.0, 0, np.array([20, 1, 0.1, 0.1], complex), np.array([15], complex), 0.0)
    assert half_rule(factors, 1) == pytest.approx((1.5, 1.05, 0, 0.15))


@pytest.mark.parametrize(
    ("numerator", "denominator", "name", "expected"),
    [
        ([-2], [4, 1], "simc-pi", (-1, -0.25, 0)),
        ([1], [1, 0], "simc-pi", (0.5, 0.5 / 8, 0)),
        ([1], [1, 0, 0], "simc", (0.125, 0.0625 / 8, 0.5)),
        ([1], [1, 0], "amigo", (0.45, 0.45 / 8, 0.225)),
        ([1], [4, 1], "amigo", (2, 2 / (3.6 / 1.4), 2 * 2 / 4.3)),
        ([1], [1, 0], "ziegler-nichols", (0.6 * np.pi / 2, 0.6 * np.pi / 4, 0.6 * np.pi / 4)),
    ],
)
def test_textbook_plants_with_a_dead_time_of_one(numerator, denominator, name, expected):
    assert gains(transfer(numerator, denominator, delay=1.0), name) == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("seed", range(6))
def test_the_ultimate_point_is_python_controls_on_any_scale_of_time(seed):
    rng, unit = np.random.default_rng(seed), 10.0 ** (2 * seed - 6)
    denominator = np.poly(-rng.uniform(0.3, 3, 4))
    numerator = [rng.uniform(-1, 0.3), 1]
    gain, _, frequency, _ = control.margin(control.tf(numerator, denominator))
    scaled = [np.array(part) * unit ** np.arange(len(part))[::-1] for part in (numerator, denominator)]
    (path,) = paths(transfer(*scaled, dt=1e-4 * unit, duration=50 * unit).traced).values()
    assert ultimate(path) == pytest.approx((gain, 2 * np.pi / frequency * unit), rel=2e-3)


@pytest.mark.parametrize("name", ["simc", "amigo", "ziegler-nichols"])
def test_a_discrete_plant_gets_the_gains_of_its_continuous_twin(name):
    sampled = control.c2d(control.tf([3], [5, 6, 1]), 0.01)
    problem = ec.Problem(ec.Plant.from_system(sampled, delay=1.0), dt=0.01, duration=60, setpoints={"y": 1.0})
    assert gains(problem, name) == pytest.approx(gains(transfer([3], [5, 6, 1], 1.0, dt=0.01), name), rel=0.02)


def test_several_loops_are_paired_by_their_relative_gains():
    plant = ec.Plant(
        lambda t, x, u, p: [0.2 * u.a + u.b - x.one, 1000 * (0.1 * u.b - u.a) - x.two],
        states={"one": 0.0, "two": 0.0},
        inputs={name: ec.Actuator(delay=0.5) for name in "ab"},
    )
    found = loop_gains(ec.baseline(ec.Problem(plant, dt=0.01, duration=20, setpoints={"one": 1, "two": 1}), "simc-pi"))
    assert {loop: each.kp for loop, each in found.items()} == pytest.approx(
        {("one", "b"): 0.99, ("two", "a"): -0.00099}, rel=0.01
    )


@pytest.mark.parametrize(
    ("denominator", "name", "reason"),
    [
        ([1, -1], "ziegler-nichols", "unstable"),
        ([1, 0.2, 1], "simc", "rings"),
        ([1, 0.2, 1], "amigo", "overshoots"),
        ([1, 0, 0], "amigo", "integrates 2 times"),
        ([1, 2, 1], "lqr", "the whole state"),
        ([1, 1], "cohen-coon", "Unknown baseline"),
    ],
)
def test_a_design_that_does_not_apply_says_why(denominator, name, reason):
    with pytest.raises(ec.InputError, match=reason):
        ec.baseline(transfer([1], denominator), name)
