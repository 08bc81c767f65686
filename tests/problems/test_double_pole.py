import math

import numpy as np
import pytest

import evocontrol as ec
from evocontrol.problems import double_pole

STILL = ec.Law(lambda f, g, m: [g.force], genes={"force": (-10, 10)})


def published(state, force):
    """The benchmark's equations, with its gravity of -9.8."""
    _, v, *poles = state
    terms, total, inertia = [], force, 1.0
    for angle, rate, mass, length in ((*poles[:2], 0.1, 0.5), (*poles[2:], 0.01, 0.05)):
        pull = 2e-6 * rate / (mass * length) - 9.8 * math.sin(angle)
        total += mass * length * rate**2 * math.sin(angle) + 0.75 * mass * math.cos(angle) * pull
        inertia += mass * (1 - 0.75 * math.cos(angle) ** 2)
        terms.append((angle, rate, length, pull))
    cart = total / inertia
    turning = [(rate, -0.75 * (cart * math.cos(angle) + pull) / length) for angle, rate, length, pull in terms]
    return np.array([v, cart, *turning[0], *turning[1]])


def episode(controller, start, steps):
    """The state after each control step, up to the one that fails."""
    state, states = np.array(start, dtype=float), []
    controller.reset()
    while len(states) < steps:
        force = controller.step(dict(zip(double_pole.SCALES, state, strict=True)))["force"]
        for _ in range(2):
            a = published(state, force)
            b = published(state + 0.005 * a, force)
            c = published(state + 0.005 * b, force)
            state = state + 0.01 / 6 * (a + 2 * b + 2 * c + published(state + 0.01 * c, force))
        states.append(state)
        if abs(state[0]) > 2.4 or max(abs(state[2]), abs(state[4])) > math.radians(36):
            break
    return np.array(states)


def controller_of(problem, family, genes):
    return family.bind(problem.traced.interface).controller(np.asarray(genes, dtype=float))


@pytest.fixture(scope="module")
def blind():
    setup = ec.builtin("double-pole-no-velocity")
    return setup, ec.evolve(*setup, seed=0)


@pytest.mark.parametrize("start", [0.07, math.radians(1)])
def test_motion_and_cost_follow_the_published_equations(start):
    problem = double_pole.problem(start=start)
    controller = controller_of(problem, STILL, [0.3])
    run = ec.simulate(problem, controller, duration=10)
    expected = episode(controller, [0, 0, start, 0, 0, 0], 500)
    assert run.outcome == ec.Outcome.FAILURE
    assert run.cost == pytest.approx(-len(expected))
    np.testing.assert_allclose(np.array(list(run.x)).T[1:], expected, rtol=1e-9, atol=1e-12)


def test_damping_fitness_of_short_middling_and_whole_episodes(blind):
    (problem, family, _), result = blind
    solved = np.array(list(result.controller.genes.values()))
    genes = solved * np.random.default_rng(0).uniform(0.4, 1.6, (200, len(solved)))
    genes[:, -1], genes[0] = solved[-1], solved
    scored = ec.evaluate(problem, family, genes, precision="float64")
    steps = scored.steps[:, 0]
    for chosen in (steps < 100, (steps > 100) & (steps < 300), steps == 1000):
        row = np.flatnonzero(chosen)[0]
        states = episode(controller_of(problem, family, genes[row]), [0, 0, 0.07, 0, 0, 0], 1000)
        damping = 0.75 / abs(states[-100:, :4]).sum() if len(states) >= 100 else 0
        assert scored.cost[row, 0] == pytest.approx(-(0.1 * len(states) / 1000 + 0.9 * damping), rel=1e-4)


def test_a_solution_without_velocities_passes_both_trials(blind):
    (problem, family, _), result = blind
    assert result.feasible
    assert "solved" in result.stopped
    genes = list(result.controller.genes.values())
    starts, lasting = (ec.evaluate(trial, family, genes, precision="float64") for trial in problem.trials)
    assert starts.steps.shape == (1, 625)
    assert (starts.outcome == ec.Outcome.TIMEOUT).sum() >= 200
    assert lasting.steps[0, 0] == 100_000


def test_a_run_with_velocities_stops_when_solved():
    result = ec.evolve(*ec.builtin("double-pole"), seed=0)
    assert result.feasible
    assert result.cost == pytest.approx(-100_000)
    assert result.history[-2].champion > -100_000


@pytest.mark.parametrize("name", ["double-pole", "double-pole-no-velocity"])
def test_an_unsolved_run_is_not_feasible(name):
    assert not ec.evolve(*ec.builtin(name), seed=0, generations=1).feasible
