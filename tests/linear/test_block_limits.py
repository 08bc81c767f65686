"""Margins bypass the limits of a diagram's blocks, so a target that lies beyond one must be found otherwise."""

import numpy as np
import pytest
from diagrams import CASCADE, built, heated_tank

import evocontrol as ec


def limited(outer=None, inner=None):
    """Holding the tank at 330 K takes a jacket at 335 K, and a power of 0.35."""

    def law(f, b):
        jacket = b.pid("outer", f.tank_setpoint, f.tank, terms="pi", limit=outer, every=2)
        return [b.pid("inner", jacket, f.jacket, terms="pi", limit=inner)]

    return law


@pytest.mark.parametrize(
    ("law", "cause"),
    [
        (limited(outer=(300, 334)), "Holding tank at 330 needs 335 from the block outer, but its limit is 334."),
        (limited(outer=(336, None)), "needs 335 from the block outer, but its limit is 336."),
        (limited((300, 400), 0.3), "needs 0.35 from the block inner, but its limit is 0.3."),
    ],
)
def test_a_target_beyond_a_blocks_limit_is_not_held(law, cause):
    controller = built(problem := heated_tank(), law, CASCADE)
    assert abs(ec.simulate(problem, controller).x["tank"][-1] - 330) > 0.9
    assert not ec.margins(problem, controller).stable[0]
    assert cause in str(ec.validate(problem, controller, baselines=False, tolerances=False))


def test_a_target_just_within_the_limits_is_held():
    controller = built(problem := heated_tank(), limited((300, 335.1), (0, 0.351)), CASCADE)
    assert ec.simulate(problem, controller).x["tank"][-1] == pytest.approx(330, abs=0.05)
    assert ec.margins(problem, controller).stable[0]


def test_each_scenario_is_judged_by_its_own_load():
    controller = built(problem := heated_tank(), limited(outer=(300, 336)), CASCADE)
    found = ec.margins(problem, controller, [{"loss": 5.9}, {"loss": 6.1}, {"loss": 4.0}])
    assert found.stable.tolist() == [True, False, True] and found.strain[1] == pytest.approx(0.1 / 36, rel=1e-3)


def test_no_block_need_cancel_a_passing_load():
    plant = ec.Plant(lambda t, x, u, p: [u.u + 5 * np.sin(9 * t) - x.y], states=["y"], inputs=["u"])
    problem = ec.Problem(plant, dt=0.01, duration=20, setpoints={"y": 0.5}, minimize=ec.IAE("y"))
    controller = built(problem, lambda f, b: [b.pid("loop", f.y_setpoint, f.y, terms="i", ki=0.3, limit=1)])
    assert ec.margins(problem, controller).stable[0]
