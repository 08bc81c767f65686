import numpy as np
import pytest

import evocontrol as ec
from evocontrol.model import scenarios
from evocontrol.model.joint import Joint


def drawn(params, **hardware):
    plant = ec.Plant(lambda t, x, u, p: [u.u - x.x], states=["x"], inputs={"u": ec.Actuator(**hardware)}, params=params)
    problem = ec.Problem(plant, dt=0.1, duration=1).traced
    return scenarios.draw(problem, 4000, np.random.default_rng(0)), scenarios.nominal(problem)


def test_members_are_drawn_together_wherever_they_stand():
    first, second = Joint(2, lambda shares: [shares[0], shares[0] + 0.1 * shares[1]]).members
    table, nominal = drawn({"a": first, "twice": 2 * first, "other": ec.Uniform(0, 1)}, delay=second)
    gap = table.column("u.delay") - table.column("a")
    assert (gap.min(), gap.max()) == pytest.approx((0, 0.1), abs=1e-3)
    np.testing.assert_allclose(table.column("twice"), 2 * table.column("a"))
    assert abs(np.corrcoef(table.column("other"), table.column("a"))[0, 1]) < 0.05
    assert (nominal["a"], nominal["u.delay"]) == (0.5, 0.55)


def test_a_member_alone_has_its_marginal():
    total = Joint(2, lambda shares: [shares[0], shares[0] + shares[1]]).members[1]
    assert total.quantile(0.125) == pytest.approx(0.5, abs=0.02)  # of the triangular distribution
