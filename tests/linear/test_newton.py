"""Many small systems solved at once, against their known solutions."""

import numpy as np
import pytest

from evocontrol.linear.newton import Scales, solve


@pytest.mark.parametrize("repeated", [0, 1], ids=["square", "with an equation repeated"])
@pytest.mark.parametrize("gain", [1.0, 1e6, 1e7])
def test_a_slow_filters_equation_is_solved_beside_that_of_a_high_gain(gain, repeated):
    rng = np.random.default_rng(0)
    matrices = np.linalg.qr(rng.normal(size=(20, 3, 3))).Q * [[gain], [1.0], [1e-5]]
    matrices, truth = matrices[:, [0, 1, 2, *[1] * repeated]], rng.normal(size=(20, 3))
    guess = truth + matrices[:, 2] * 1e5  # off in the direction that only the slow equation sees

    def residual(points, rows):
        return (matrices[rows] @ (points - truth[rows])[..., None])[..., 0]

    scales = Scales(np.ones(3 + repeated), np.ones(3))
    points, found = solve(residual, lambda _, rows: matrices[rows], guess, scales, least=100.0)
    assert found.all() and points == pytest.approx(truth, abs=1e-3)
