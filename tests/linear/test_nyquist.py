"""The compiled walk on raw matrices, against eigenvalues and dense grids."""

import numpy as np
import pytest

from evocontrol.linear.nyquist import kernel
from evocontrol.linear.nyquist.kernel import Sought, follow
from evocontrol.linear.transfer import Loops, Transfer


def loops_of(a, b, c, gains):
    """x[k+1] = a x + b u and u = -gain c x, for each gain."""
    (outputs, states), inputs, count = c.shape, b.shape[1], len(gains)
    matrix = np.block([[a - np.eye(states), b, 0 * b], [c, np.zeros((outputs, 2 * inputs))]])
    plant = Transfer.of(matrix[None], np.zeros((1, outputs, inputs)))
    return Loops(plant, Transfer.of(-gains, 0 * gains), np.zeros(count, int), np.arange(count), 1000)


def random_case(states, inputs):
    rng = np.random.default_rng([states, inputs])
    a = rng.normal(size=(states, states))
    a *= 0.98 / np.abs(np.linalg.eigvals(a)).max()
    b, c = rng.normal(size=(states, inputs)), rng.normal(size=(inputs + 1, states))
    sizes = np.geomspace(0.002, 1, 11)[:, None, None] / np.sqrt(states * inputs)
    return a, b, c, rng.normal(size=(11, inputs, inputs + 1)) * sizes


@pytest.mark.parametrize(("states", "inputs"), [(1, 1), (2, 1), (7, 1), (40, 1), (5, 2), (24, 8)])
def test_dense_systems_agree_with_eigenvalues_and_singular_values(states, inputs):
    a, b, c, gains = random_case(states, inputs)
    growth, peaks, frequencies = follow(loops_of(a, b, c, gains), Sought.PEAK)
    assert ((growth == 0) == (np.abs(np.linalg.eigvals(a - b @ gains @ c)).max(axis=1) < 1)).all()
    assert (growth == 0).any()
    poles, modes = np.linalg.eig(a)
    for gain, peak, frequency in zip(gains[growth == 0], peaks[growth == 0], frequencies[growth == 0], strict=True):
        z = np.exp(1j * np.append(np.linspace(0, np.pi, 1500), frequency))
        loop = (gain @ c @ modes / (z[:, None, None] - poles)) @ np.linalg.solve(modes, b)
        sensitivity = 1 / np.linalg.svd(np.eye(inputs) + loop, compute_uv=False)[:, -1]
        assert peak == pytest.approx(sensitivity.max(), rel=1e-4)


def test_a_ring_of_states_does_not_stall_the_search_for_poles():
    ring, gains = 0.9 * np.roll(np.eye(6), 1, axis=0), np.linspace(-1.95, 3, 12)[:, None, None]
    b, c = np.eye(6)[:, :1], np.eye(6)[-1:]
    stable = follow(loops_of(ring, b, c, gains), Sought.STABILITY)[0] == 0
    assert (stable == (np.abs(np.linalg.eigvals(ring - b @ gains @ c)).max(axis=1) < 1)).all()
    assert 0 < stable.sum() < len(stable)


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [4, 2, 0, 3, 1], [1, 3, 4, 0, 2]])
def test_a_chain_of_integrators_that_the_law_ignores_is_not_unstable(order):
    a = np.eye(5) + np.diag([0.5, 0.5, 0.5, 0.3], 1)
    a[3:, 3:] = [[0.6, 0.3], [-0.4, 0.5]]
    b, c = np.eye(5)[:, 4:], np.eye(5)[3:4]
    loops = loops_of(a[order][:, order], b[order], c[:, order], np.full((1, 1, 1), 0.2))
    assert follow(loops, Sought.STABILITY)[0, 0] == 0


def test_the_careful_compile_gives_the_same_bits(monkeypatch):
    loops, results = loops_of(*random_case(7, 1)), []
    for work in (np.inf, 0):
        monkeypatch.setattr(kernel, "_WORTH_OPTIMISING", work)
        results.append([follow(loops, sought).tobytes() for sought in Sought])
    assert results[0] == results[1]


def test_stability_is_found_where_rounding_hides_the_curve():
    """Two inputs do the same to a chain of integrators, so near z = 1 L is huge in one direction and 0 in the other."""
    a, b = np.eye(5) + 0.05 * np.eye(5, k=1), np.outer(np.eye(5)[-1], [0.03, 0.02])
    rng = np.random.default_rng(0)
    gains = np.array([1, 5, 10, 10, 5]) * np.exp(rng.normal(size=(24, 1, 5)) / 2) * rng.uniform(0.5, 1.5, (24, 2, 1))
    stable = follow(loops_of(a, b, np.eye(5), gains), Sought.STABILITY)[0] == 0
    assert (stable == (np.abs(np.linalg.eigvals(a - b @ gains)).max(axis=1) < 1)).all()
    assert 0 < stable.sum() < len(stable)
