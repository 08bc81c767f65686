"""Large plants, which are reduced, against their whole matrices."""

import control
import numpy as np
import pytest
from loop_truth import classical, delay_system, dense, pid_system, radius

import evocontrol as ec

STATES, DT = 60, 0.1


def line(left, own, right):
    return np.diag(np.full(STATES, own)) + left * np.eye(STATES, k=-1) + right * np.eye(STATES, k=1)


def insulated():
    a = line(9.0, -18.0, 9.0)
    a[0, 0] = a[-1, -1] = -9.0
    return a


def with_last_state(pole, coupling):
    a = line(1.0, -2.1, 1.0)
    a[-1], a[-2, -1] = 0.0, 0.0
    a[-1, [2, -1]] = coupling, pole
    return a


def springs():
    half = STATES // 2
    stiffness = 9 * line(1.0, -2.0, 1.0)[:half, :half]
    return np.block([[np.zeros((half, half)), np.eye(half)], [stiffness, 0.01 * stiffness - 0.02 * np.eye(half)]])


# The matrix, the state that is pushed, the one that is read, the sensor's gain, and whether few states will do.
PLANTS = {
    "rod": (line(1.0, -2.1, 1.0), 30, 31, 1.0, True),
    "stiff rod": (line(400.0, -800.1, 400.0), 5, 12, 20.0, True),
    "insulated rod": (insulated(), 0, 3, 1.0, True),
    "unstable rod": (line(30.0, -59.8, 30.0), 28, 30, 5.0, True),
    "a state in other units": (with_last_state(-0.7, 1e-9), 1, -1, 1e9, None),
    "an unstable state that nothing drives": (with_last_state(0.01, 0.0), 1, 2, 1.0, False),
    "springs": (springs(), 31, 1, 0.1, False),
}


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("name", PLANTS)
def test_margins_are_those_of_the_whole_plant(name, discrete):
    a, pushed, read, gain, is_reduced = PLANTS[name]
    b, c = np.eye(STATES)[:, [pushed]], gain * np.eye(STATES)[[read]]
    sampled = control.c2d(control.ss(a, b, c, 0), DT)
    moves, pushes = (np.where(abs(each) > 1e-30, each, 0) for each in ((sampled.A, sampled.B) if discrete else (a, b)))
    plant = ec.Plant(
        lambda t, x, u, p: moves @ np.array(list(x)) + pushes[:, 0] * u.u,
        states=[f"x{n}" for n in range(STATES)],
        inputs={"u": ec.Actuator(delay=2 * DT)},
        sensors={"y": ec.Sensor(lambda t, x, p: gain * x[read])},
        discrete=discrete,
    )
    problem = ec.Problem(plant, dt=DT, duration=40, setpoints={"y": 1.0}, minimize=ec.IAE("y"))
    kept = ec.linearised(problem).transfer(np.arange(1), 400).states
    assert is_reduced is None or (kept < STATES) == is_reduced

    grid, (poles, modes) = dense(), np.linalg.eig(sampled.A)
    along = (c @ modes / (np.exp(1j * grid)[:, None] - poles)) @ np.linalg.solve(modes, sampled.B[:, 0])
    for kp in (1.0, 40.0):
        found, law = ec.margins(problem, ec.pid_controller(problem, kp, 0.05)), pid_system(DT, kp, 0.05)
        assert found.stable[0] == (radius(sampled * delay_system(2, DT) * law) < 1)
        if found.stable[0]:
            peak, _, phase, _ = classical(along * np.exp(-2j * grid) * law(np.exp(1j * grid)), grid)
            assert (found.peak_sensitivity[0], found.phase_margin[0]) == pytest.approx((peak, phase), rel=2e-3)
    assert ec.margins(problem, ec.pid_controller(problem, 0.0)).stable[0] == (np.linalg.eigvals(a).real.max() < -1e-9)


def test_each_scenario_of_a_large_nonlinear_plant_is_at_rest():
    def rod(t, x, u, p):
        levels = np.array(list(x))
        return p.k * line(1.0, -2.0, 1.0) @ levels - 0.5 * levels**3 + np.eye(STATES)[9] * u.u

    plant = ec.Plant(rod, states=[f"x{n}" for n in range(STATES)], inputs=["u"], params={"k": 1.0})
    problem = ec.Problem(plant, dt=DT, duration=9, setpoints={"x9": 1.0}, minimize=ec.IAE("x9"))
    rates, goals = [0.9, 1.2, 30.0], [1.1, 1.0, -5.0]
    found = ec.linearised(problem, [{"k": k, "x9_setpoint": goal} for k, goal in zip(rates, goals, strict=True)])
    assert found.state[:, 9] == pytest.approx(goals)
    for k, state, (held,) in zip(rates, found.state, found.inputs, strict=True):
        heating = k * line(1.0, -2.0, 1.0) @ state - 0.5 * state**3
        assert heating == pytest.approx(-held * np.eye(STATES)[9], abs=1e-5)
