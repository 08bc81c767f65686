import numpy as np
import pytest

import evocontrol as ec
from evocontrol.problems import arm

SUCCESS, TIMEOUT, FAILURE = ec.Outcome.SUCCESS, ec.Outcome.TIMEOUT, ec.Outcome.FAILURE
PAPERS_EXAMPLE = [12.5, 0.6, 0.8, -2.1, 0.2, -0.5]


def controller_of(problem, family, genes):
    return family.bind(problem.traced.interface).controller(np.array(genes, dtype=float))


@pytest.mark.parametrize(
    ("genes", "mass", "distance", "normalised", "outcome", "steps", "x", "v"),
    [
        ([5, 0, 0, -1, 0, 0], 3.4, 1.733, False, SUCCESS, 155, 1.728283727900, 0.009764056439),
        (PAPERS_EXAMPLE, 10, 5, True, TIMEOUT, 500, 4.845876070712, 0.047832632762),
        (PAPERS_EXAMPLE, 0.1, 0.1, True, SUCCESS, 16, 0.100288284330, 0.006199251384),
        ([8, 0.3, -0.2, -0.6, -0.3, 0.1], 6.7, 1.733, False, SUCCESS, 145, 1.729505602795, 0.009698416782),
        ([10, 0, 0, -5, 0, 0], 10, 5, False, TIMEOUT, 500, 3.563953593685, 0.182011406135),
        ([2, 0, 0, 0.1, 0, 0], 3.4, 1.733, False, FAILURE, 62, 3.489082676249, 2.492923199006),
    ],
)
def test_episodes_agree_with_a_separate_implementation(genes, mass, distance, normalised, outcome, steps, x, v):
    problem = arm.problem()
    controller = controller_of(problem, arm.polynomial(3, normalised), genes)
    run = ec.simulate(problem, controller, {"mass": mass, "x_setpoint": distance})
    assert (run.outcome, run.steps) == (outcome, steps)
    assert (run.x.x[-1], run.x.v[-1]) == pytest.approx((x, v), abs=1e-9)
    assert run.cost == pytest.approx(80 if outcome == FAILURE else steps * 0.02)


def pushed(forces):
    """A mass of 2 kg with μ = 0.5, under one force for 0.2 s and another after that."""
    problem = arm.problem(friction=0.5, cutoff=1.0)
    first, second = np.arctanh(np.array(forces) / 20) / 2
    family = ec.Law(lambda f, g, m: ([np.where(m.step < 10, first, second)], [m.step + 1]), memory={"step": 0})
    return ec.simulate(problem, controller_of(problem, family, []), {"mass": 2, "x_setpoint": 5}).x


def test_friction_holds_the_mass_under_a_small_force():
    assert not pushed([9, -9]).x.any()


def test_friction_brings_a_sliding_mass_to_rest():
    speed = (19 / 2 - 4.905) * 0.2
    states = pushed([19, 0])
    assert states.v[-1] == 0
    assert states.x[-1] == pytest.approx(speed * 0.1 + speed**2 / (2 * 4.905), abs=1e-12)


def test_friction_turns_round_within_a_step():
    speed, braking, back = (19 / 2 - 4.905) * 0.2, 15 / 2 + 4.905, 15 / 2 - 4.905
    rest = 0.8 - speed / braking
    states = pushed([19, -15])
    assert states.v[-1] == pytest.approx(-back * rest, abs=1e-12)
    assert states.x[-1] == pytest.approx(speed * 0.1 + speed**2 / (2 * braking) - back * rest**2 / 2, abs=1e-12)


def test_negative_friction_is_refused():
    with pytest.raises(ec.InputError, match="friction"):
        arm.problem(friction=-0.1)
