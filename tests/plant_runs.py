"""Plants run under a known input, and SciPy's answer for the same."""

import numpy as np
from scipy.integrate import solve_ivp

import evocontrol as ec
from evocontrol.engine.closed_loop import closed_loop
from evocontrol.engine.evaluate import fixed_form
from evocontrol.model import scenarios


def scripted(problem, command):
    """A controller that sends `command(k)` at step k, whatever it reads."""
    law = ec.Law(lambda f, g, m: (command(m.k), [m.k + 1]), genes={"unused": (0, 1)}, memory={"k": 0})
    return fixed_form(law, problem.traced).controller(np.zeros(1))


def run(plant, command, *, dt, steps, scenario=None, seed=0, **settings):
    problem = ec.Problem(plant, dt=dt, duration=dt * steps, **settings)
    return ec.simulate(problem, scripted(problem, command), scenario, seed)


def method_of(problem):
    return closed_loop(problem.traced, scenarios.draw(problem.traced, 8, np.random.default_rng(0))).method


def solved(rates, start, command, *, dt, steps, scale=1.0, **options):
    """States × samples of `rates(t, x, u)`, with `command(k)` held through step k."""
    states = [np.array(start, float)]
    options = {"method": "LSODA", "rtol": 1e-9, "atol": 1e-11 * np.asarray(scale), **options}
    for k in range(steps):
        solution = solve_ivp(rates, (k * dt, (k + 1) * dt), states[-1], args=(command(k),), **options)
        assert solution.success
        states.append(solution.y[:, -1])
    return np.array(states).T


def worst_share(found, truth):
    """The largest error of any state, as a share of that state's range."""
    truth = np.atleast_2d(truth)
    return (np.abs(np.array(list(found)) - truth).max(axis=1) / np.ptp(truth, axis=1)).max()
