"""Whole trajectories beside independent simulators."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from scipy.integrate import simpson, solve_ivp

import evocontrol as ec


def controller_of(problem, law):
    return ec.Law(lambda f, g, m: [law(f)]).bind(problem.traced.interface).controller([])


def test_a_forced_oscillator_under_feedback_agrees_with_solve_ivp():
    def rates(t, x, u, p):
        return [x[1], p.mu * (1 - x[0] ** 2) * x[1] - np.sin(x[0]) + u[0] + 0.3 * np.cos(2 * t)]

    plant = ec.Plant(rates, states={"x": 1.5, "v": 0.0}, inputs={"u": ec.Actuator(limit=0.7)}, params={"mu": 0.8})
    problem = ec.Problem(plant, dt=0.02, duration=10, minimize=ec.Integral(lambda s: s.x.x**2))
    run = ec.simulate(problem, controller_of(problem, lambda f: -f.x - 0.5 * f.v))

    states = [np.array([1.5, 0.0])]
    for step in range(500):
        held = [np.clip(-states[-1] @ [1, 0.5], -0.7, 0.7)]
        span = (0.02 * step, 0.02 * (step + 1))
        solution = solve_ivp(rates, span, states[-1], args=(held, SimpleNamespace(mu=0.8)), rtol=1e-11, atol=1e-12)
        states.append(solution.y[:, -1])
    assert np.abs(np.array(list(run.x)).T - states).max() < 1e-6
    assert run.cost == pytest.approx(simpson(np.array(states)[:, 0] ** 2, dx=0.02), rel=2e-4)


@pytest.mark.parametrize("gains", [(0.1, 0.3, 4.0, 1.0), (0.0, 0.0, 1.0, 0.0)], ids=["balances", "falls"])
def test_the_cart_pole_agrees_with_gymnasium(gains):
    def step(t, x, u, p):
        sin, cos = np.sin(x.angle), np.cos(x.angle)
        free = ((10 if u.push > 0 else -10) + 0.05 * x.rate**2 * sin) / 1.1
        turning = (9.8 * sin - cos * free) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
        return x + 0.02 * np.array([x.v, free - 0.05 * turning * cos / 1.1, x.rate, turning])

    env = gymnasium.make("CartPole-v1").unwrapped
    env.reset(seed=1)
    expected, ended = [np.array(env.state)], False
    while not ended and len(expected) <= 200:
        ended = env.step(int(np.dot(gains, env.state) > 0))[2]
        expected.append(np.array(env.state))

    states = dict(zip(["x", "v", "angle", "rate"], expected[0], strict=True))
    problem = ec.Problem(
        ec.Plant(step, states=states, inputs=["push"], discrete=True),
        dt=0.02,
        duration=4,
        fail=lambda s: abs(s.x.x) > 2.4 or abs(s.x.angle) > np.radians(12),
    )
    run = ec.simulate(problem, controller_of(problem, lambda f: np.dot(gains, f)))
    assert (run.steps, run.outcome == ec.Outcome.FAILURE) == (len(expected) - 1, ended)
    assert np.abs(np.array(list(run.x)).T - expected).max() < 1e-8


def test_the_pendulum_agrees_with_gymnasium():
    def step(t, x, u, p):
        rate = np.clip(x.rate + 0.05 * (15 * np.sin(x.angle) + 3 * u.torque), -8, 8)
        return [x.angle + 0.05 * rate, rate]

    def law(rate):
        return np.floor(rate * 4) / 2 + 0.25  # exact in float32, which Gymnasium's actions are

    env = gymnasium.make("Pendulum-v1").unwrapped
    env.reset(seed=2)
    expected = [np.array(env.state)]
    for _ in range(200):
        env.step(np.array([law(env.state[1])]))
        expected.append(np.array(env.state))

    states = {"angle": expected[0][0], "rate": expected[0][1]}
    plant = ec.Plant(step, states=states, inputs={"torque": ec.Actuator(limit=2)}, discrete=True)
    problem = ec.Problem(plant, dt=0.05, duration=10)
    run = ec.simulate(problem, controller_of(problem, lambda f: law(f.rate)))
    assert np.ptp(run.x.angle) > 20  # it spins, so the sine's range reduction is at work
    assert np.abs(np.array(list(run.x)).T - expected).max() < 1e-8
