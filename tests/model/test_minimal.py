"""Matrices of transfer functions against the systems that they were made from."""

import control as ct
import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import linear_sum_assignment

from evocontrol.errors import InputError
from evocontrol.model import realisation
from evocontrol.model.systems import read

pytestmark = pytest.mark.filterwarnings("ignore::scipy.signal.BadCoefficients")

DECADES = {"plain": (-1, 1.5), "repeated": (-1, 1.5), "integrators": (-1, 1.5), "spread": (-4, 5), "discrete": (0, 1)}


def random_system(kind, seed):
    """A minimal system with a quarter of its modes unstable and its signals in mixed units, and its poles."""
    rng, blocks = np.random.default_rng(seed), []
    order = rng.integers(4, 7 if kind == "discrete" else 9)
    while sum(map(len, blocks)) < order:
        speed, sign, pick = 10 ** rng.uniform(*DECADES[kind]), rng.choice([1, -1, -1, -1]), rng.random()
        if kind == "integrators" and not blocks:
            blocks.append(np.eye(rng.integers(1, 4), k=1) if pick < 0.7 else np.zeros((2, 2)))
        elif kind == "repeated" and pick < 0.6:
            size = rng.integers(2, 4) if pick < 0.35 else 2
            blocks.append(speed * (sign * np.eye(size) + (pick < 0.35) * np.eye(size, k=1)))
        elif pick > 0.65:
            damping = sign * 10 ** rng.uniform(-2.5, -0.1)
            blocks.append(speed * np.array([[damping, 1], [-1, damping]]))
        else:
            blocks.append(np.array([[sign * speed]]))
    A, (outputs, inputs) = block_diag(*blocks), rng.integers(2, 4, 2)
    B = rng.normal(size=(len(A), inputs)) * 10 ** rng.uniform(-1, 1, inputs)
    C = rng.normal(size=(outputs, len(A))) * 10 ** rng.uniform(-1, 1, (outputs, 1))
    turn = np.linalg.qr(rng.normal(size=A.shape))[0]
    system = ct.ss(turn @ A @ turn.T, turn @ B, C @ turn.T, (seed % 4 == 0) * np.ones((outputs, inputs)))
    poles = np.linalg.eigvals(A)
    return (ct.c2d(system, 0.1), np.exp(0.1 * poles)) if kind == "discrete" else (system, poles)


def assert_realises(transfer, poles, tolerance=1e-6, pole_tolerance=1e-3):
    found = ct.ss(*read(transfer).matrices, transfer.dt)
    assert found.nstates == len(poles)
    speeds = abs(np.asarray(poles) - bool(transfer.dt))
    speeds = np.where(speeds > 0, speeds, speeds[speeds > 0].min(initial=1))
    errors = abs(np.subtract.outer(poles, found.poles())) / speeds[:, None]
    assert errors[linear_sum_assignment(errors)].max() < pole_tolerance
    frequencies = np.geomspace(speeds.min() / 10, 3 if transfer.dt else 3 * speeds.max(), 25)
    points = np.exp(1j * frequencies) if transfer.dt else 1j * frequencies
    expected = transfer(points)
    sizes = abs(expected).max(axis=1, keepdims=True)
    assert (abs(found(points) - expected) <= tolerance * sizes).all()
    return found


def check_random_systems(kind, seeds):
    for seed in seeds:
        system, poles = random_system(kind, seed)
        # The conversion to polynomials loses digits where poles are far apart, or close to 1.
        assert_realises(ct.tf(system), poles, 1e-4 if kind in ("spread", "discrete") else 1e-6)


@pytest.mark.parametrize("kind", DECADES)
def test_converted_systems_get_their_own_poles_back(kind):
    check_random_systems(kind, range(25))


def test_entries_that_are_typed_with_some_of_the_poles_each():
    for seed in range(15):
        rng = np.random.default_rng(seed)
        poles = np.r_[0, rng.choice([1, -1, -1], 4) * 10 ** rng.uniform(-3, 3, 4)]
        B, C = (rng.normal(size=(5, 3)) * (rng.random((5, 3)) < 0.7) for _ in range(2))
        entries = [
            [sum((ct.tf(k, [1, -p]) for k, p in zip(c * b, poles, strict=True) if k), ct.tf(0, 1, 0)) for b in B.T]
            for c in C.T
        ]
        assert_realises(ct.combine_tf(entries), poles[B.any(axis=1) & C.any(axis=1)])


s, z = ct.tf("s"), ct.tf([1, 0], 1, 0.1)
LAGS = 1 / (s + 1) ** 8
PAIR = 1 / (s**2 + 4)


@pytest.mark.parametrize(
    ("entries", "poles"),
    [
        ([[1 / (s + 1), 1 / (s + 1)], [1 / (s + 1), 1.001 / (s + 1)]], [-1, -1]),
        ([[1 / (s - 1), 1 / (s - 1.001)], [1 / (s - 1), 2 / (s + 3)]], [1, 1.001, -3]),
        ([[1e-9 / (s - 1), 1e3 / (s - 1)], [2e-12 / (s - 1), 2 / (s - 1)]], [1]),
        ([[1 / (s - 1), 0 * s], [0 * s, 1e-12 / (s - 1)]], [1, 1]),
        ([[LAGS / (s - 2), LAGS]], [-1] * 8 + [2]),
        ([[LAGS], [LAGS / (s + 1.2)]], [-1] * 8 + [-1.2]),
        ([[PAIR * PAIR, PAIR]], [2j, -2j] * 2),
        ([[(s - 1) / ((s - 1) * (s + 2)), 1 / (s + 2)]], [-2]),
        ([[1 / (s * (1e-6 * s + 1)), 1 / (s * (1e3 * s + 1))]], [0, -1e6, -1e-3]),
        ([[z**-20 / (z - 0.3), z**-3 / (z - 1)], [z**-7 / (z - 0.3), z**-5 / (z - 1)]], [0] * 25 + [0.3, 1]),
        ([[z**-30 / (z - 0.95), z**-9 / (z - 1.01), 1 / (z - 1.01)]], [0] * 30 + [0.95, 1.01]),
    ],
)
def test_hard_cases(entries, poles):
    # Rounding scatters a pole that is repeated n times by its nth root.
    assert_realises(ct.combine_tf(entries), poles, pole_tolerance=0.7 if len(poles) > 8 else 1e-6)


@pytest.mark.slow
def test_long_delays_before_a_shared_integrator():
    transfer = ct.combine_tf([[z**-120 / (z - 0.5), z**-50 / (z - 1)], [z**-70 / (z - 0.5), z**-3 / (z - 1)]])
    found, points = ct.ss(*read(transfer).matrices, 0.1), np.exp(1j * np.geomspace(1e-3, 3, 10))
    assert (abs(found.poles()) > 0.999).sum() == 1
    np.testing.assert_allclose(found(points), transfer(points), rtol=1e-6)


def test_shared_integrators_stay_exactly_at_zero():
    found = assert_realises(ct.combine_tf([[1 / s**2, (s + 3) / (s**3 * (s + 1))]]), [0, 0, 0, -1])
    assert (found.poles() == 0).sum() == 3


def test_entries_with_poles_of_their_own_keep_their_own_states():
    column = ct.tf([[[12.8], [-18.9]], [[6.6], [-19.4]]], [[[16.7, 1], [21, 1]], [[10.9, 1], [14.4, 1]]])
    assert pytest.approx(-np.diag(1 / np.array([16.7, 21, 10.9, 14.4]))) == read(column).matrices.A


def test_where_no_reduction_fits_only_stable_copies_are_kept(monkeypatch):
    monkeypatch.setattr(realisation, "minimal", lambda *given: None)
    assert len(read(ct.combine_tf([[1 / (s + 1), 2 / (s + 1)]])).states) == 2
    with pytest.raises(InputError, match="state-space form"):
        read(ct.combine_tf([[1 / (s - 1), 2 / (s - 1)]]))
