"""The cart and the Furuta pendulum, against their equations in mass-matrix form."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import evocontrol as ec

G = 9.81
CART = {"cart_mass": 0.9, "rod_mass": 0.23, "half_length": 0.26, "force.delay": 0.0}
CART_START = {"position": 0.05, "velocity": -0.1, "angle": 2.0, "rate": 3.0}
FURUTA = {"resistance": 8.0, "arm_mass": 0.1, "arm_length": 0.08, "pendulum_mass": 0.025, "pendulum_length": 0.14}
FURUTA_START = {"arm": 0.1, "arm_rate": 2.0, "angle": 1.0, "rate": -4.0}


def cart_inertia(angle):
    cart, rod, half, _ = CART.values()
    return np.array([[cart + rod, rod * half * np.cos(angle)], [rod * half * np.cos(angle), 4 / 3 * rod * half**2]])


def cart_slopes(t, state, force):
    (_, v, angle, rate), moment = state, CART["rod_mass"] * CART["half_length"]
    forces = force - 0.1 * v + moment * rate**2 * np.sin(angle), moment * G * np.sin(angle) - 0.001 * rate
    linear, turning = np.linalg.solve(cart_inertia(angle), forces)
    return v, linear, rate, turning


def furuta_inertia(alpha):
    _, mr, lr, mp, lp = FURUTA.values()
    a = mr * lr**2 / 12 + mp * lr**2 + mp * lp**2 * np.sin(alpha) ** 2 / 4
    c = mp * lp * lr * np.cos(alpha) / 2
    return np.array([[a, -c], [-c, mp * lp**2 / 12 + mp * lp**2 / 4]])


def furuta_slopes(t, state, volts):
    (_, turn, alpha, rate), (resistance, _, lr, mp, lp) = state, FURUTA.values()
    torque, whirl = 0.042 * (volts - 0.042 * turn) / resistance, mp * lp**2 * np.sin(2 * alpha)
    torques = (
        torque - 0.00027 * turn - whirl * turn * rate / 4 - mp * lp * lr * np.sin(alpha) * rate**2 / 2,
        -0.00005 * rate + whirl * turn**2 / 8 + mp * G * lp * np.sin(alpha) / 2,
    )
    arm, pendulum = np.linalg.solve(furuta_inertia(alpha), torques)
    return turn, arm, rate, pendulum


def held_at(problem, command):
    return ec.Law(lambda f, g, m: [command]).bind(problem.traced.interface).controller([])


def states(name, command, scenario, duration):
    problem = ec.builtin(name).problem.replace(fail=None)
    run = ec.simulate(problem, held_at(problem, command), scenario, duration=duration)
    return run.t, np.array([run.x[state] for state in problem.plant.states])


@pytest.mark.parametrize(
    ("name", "slopes", "params", "start", "command"),
    [("swing-up", cart_slopes, CART, CART_START, 0.8), ("furuta", furuta_slopes, FURUTA, FURUTA_START, 0.05)],
)
def test_the_motion_matches_solve_ivp(name, slopes, params, start, command):
    t, ours = states(name, command, {**params, **start}, 1.0)
    truth = solve_ivp(slopes, (0, t[-1]), list(start.values()), t_eval=t, args=(command,), rtol=1e-10, atol=1e-10).y
    assert t[-1] == pytest.approx(1)
    assert (np.abs(ours - truth).max(axis=1) < 1e-3 * np.ptp(truth, axis=1)).all()


@pytest.mark.parametrize(
    ("name", "inertia", "moment", "scenario"),
    [
        ("swing-up", cart_inertia, 0.23 * 0.26, {**CART, **CART_START, "cart_damping": 0, "pivot_damping": 0}),
        (
            "furuta",
            furuta_inertia,
            0.025 * 0.07,
            {**FURUTA, "angle": 1.0, "k": 0, "arm_damping": 0, "pendulum_damping": 0},
        ),
    ],
)
def test_energy_is_kept_without_damping(name, inertia, moment, scenario):
    t, (_, speed, angle, rate) = states(name, 0.0, scenario, 2.0)
    kinetic = [rates @ inertia(at) @ rates / 2 for at, rates in zip(angle, np.column_stack([speed, rate]), strict=True)]
    potential = moment * G * np.cos(angle)
    assert t[-1] == pytest.approx(2)
    assert np.ptp(kinetic + potential) < 1e-3 * np.ptp(potential)


@pytest.mark.parametrize(("name", "bounded", "bound"), [("swing-up", "position", 1), ("furuta", "arm", np.pi / 2)])
def test_an_episode_fails_out_of_bounds_or_if_it_is_not_upright_at_five_seconds(name, bounded, bound):
    problem = ec.builtin(name).problem
    idle, pushed = (ec.simulate(problem, held_at(problem, command)) for command in (0.0, 3.0))
    assert idle.outcome == pushed.outcome == ec.Outcome.FAILURE
    assert idle.t[-1] == pytest.approx(5)
    assert pushed.x[bounded][-2] <= bound < pushed.x[bounded][-1]
    for angle, end in [(2 * np.pi + 0.099, problem.duration), (-0.101, 5)]:
        floating = ec.simulate(problem, held_at(problem, 0.0), {"angle": angle, "gravity": 0})
        assert floating.t[-1] == pytest.approx(end)


def test_the_furuta_controller_reads_only_two_encoders():
    problem = ec.builtin("furuta").problem
    run = ec.simulate(problem, held_at(problem, 0.5))
    assert problem.traced.interface.readings == ("arm", "angle")
    for name in ("arm", "angle"):
        counts = run.y[name] * 2048 / (2 * np.pi)
        assert counts == pytest.approx(counts.round())
        assert np.ptp(counts) > 10


def test_a_network_swings_the_rod_up():
    result = ec.evolve(*ec.builtin("swing-up"))
    assert result.feasible
    state = [0.0, 0.0, np.pi - 0.05, 0.0]
    for _ in range(250):
        force = result.controller.step(dict(zip(CART_START, state, strict=True)))["force"]
        state = solve_ivp(cart_slopes, (0, 0.02), state, args=(force,), rtol=1e-8).y[:, -1]
        assert abs(state[0]) < 1
    assert np.cos(state[2]) > np.cos(0.1)
