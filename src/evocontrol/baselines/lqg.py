"""Linear-quadratic-Gaussian control: the regulator on a Kalman filter's estimate, with delays in its model."""

from __future__ import annotations

import math

import numpy as np

from evocontrol.baselines.lqr import feedback, weight_choices
from evocontrol.baselines.sampled import Sampled, noise_sizes, nominal_plant, plain_interface, with_delays
from evocontrol.baselines.tuning import tuned
from evocontrol.controllers.controller import Controller
from evocontrol.controllers.genes import Gene
from evocontrol.controllers.observer import Matrix, Model, Observer
from evocontrol.linear.margins import linearised
from evocontrol.linear.riccati import solve_dare, solve_each
from evocontrol.model import scenarios as sets
from evocontrol.model.traced import TracedProblem

_PROBES = 16  # scenarios that are looked at for a load
_FADING = 20  # a hand-over's offset fades in this part of the duration
_TRUSTED = 1e6  # the first readings, against the guess that the plant is at rest


def kalman_gain(a: np.ndarray, c: np.ndarray, disturbance: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The L of: estimate = expected + L (y − c expected), from the two covariances."""
    spread = solve_dare(a.T, c.T, disturbance, noise)
    return solve_each(c @ spread @ c.T + noise, c @ spread).mT


def _needs_integral(problem: TracedProblem, model: Sampled) -> bool:
    """Whether the steady input is uncertain, and a constant load at each input could be told from the readings."""
    (a, b), plant = model.scaled, nominal_plant(problem)
    others = linearised(problem, sets.draw(problem, sets.whole_rounds(problem, _PROBES), np.random.default_rng(0)))
    loaded = (np.abs(others.inputs[others.found] - plant.inputs) > 1e-6 * model.input_sizes).any()
    at_rest = np.block([[a - np.eye(len(a)), b], [model.c * model.sizes, np.zeros(plant.d[0].shape)]])
    at_rest /= np.maximum(np.abs(at_rest).max(axis=1, keepdims=True), 1e-300)
    told_apart = np.linalg.matrix_rank(at_rest, 1e-9) == at_rest.shape[1]
    return bool((loaded or problem.interface.setpoints or problem.contacts) and told_apart)


def _rows(matrix: np.ndarray) -> Matrix:
    return tuple(map(tuple, matrix.tolist()))


def design(problem: TracedProblem) -> Controller:
    model, plant, interface = with_delays(problem), nominal_plant(problem), plain_interface(problem.interface)
    n, m = model.b.shape
    loads = m * _needs_integral(problem, model)  # further states, each added to an input
    a = np.block([[model.a, model.b[:, :loads]], [np.zeros((loads, n)), np.eye(loads)]])
    b, c = np.vstack([model.b, np.zeros((loads, m))]), np.hstack([model.c, np.zeros((len(model.c), loads))])
    # The filter is designed with each state and reading in its own size.
    sizes, reach = np.concatenate([model.sizes, model.input_sizes[:loads]]), model.size_of(model.c)
    moves, pushes, seen = a * sizes / sizes[:, None], b * model.input_sizes / sizes[:, None], c * sizes / reach[:, None]
    noise = np.maximum(noise_sizes(problem), np.array(problem.resolutions) / math.sqrt(12)) / reach
    noise = np.maximum(noise / noise.max(), 0.01) if noise.any() else np.ones(len(c))
    own = np.arange(len(a)) < model.own

    weights = weight_choices(model)
    choices = [*weights, Gene("input noise", -3.0, 7.0, bounded=False), Gene("state noise", -9.0, 1.0, bounded=False)]
    choices += [Gene("load drift", -5.0, 5.0, bounded=False)] * bool(loads)

    def gains(rows: np.ndarray) -> np.ndarray:
        back, forward = feedback(model, rows[:, : len(weights)])
        at_inputs, at_states, *drift = 10 ** rows[:, len(weights) :].T[..., None, None]
        of_states = at_states * own + (np.arange(len(a)) >= n) * sum(drift) / problem.steps
        spread = at_inputs * (pushes @ pushes.T) + of_states * np.eye(len(a))
        correction = sizes[:, None] * kalman_gain(moves, seen, spread, np.diag(noise**2)) / reach
        back = np.concatenate([back, np.broadcast_to(np.eye(m)[:, :loads], (len(rows), m, loads))], axis=2)
        return np.hstack([part.reshape(len(rows), -1) for part in (back, forward, correction)])

    # The first estimate fits the readings, and is otherwise as near to rest under the held inputs as it can be.
    fits = np.linalg.pinv(np.vstack([_TRUSTED * seen, moves - np.eye(len(a))]), 1e-13)
    first = sizes[:, None] * np.hstack(
        [fits[:, : len(c)] * _TRUSTED / reach, -fits[:, len(c) :] @ pushes / model.input_sizes]
    )
    states = (*model.states, *(f"{name}.load" for name in interface.input_names[:loads]))
    inputs, readings, setpoints = (tuple(row[0].tolist()) for row in (plant.inputs, plant.readings, plant.setpoints))
    fade = math.exp(-_FADING / problem.steps)
    held = Model(states, _rows(a), _rows(b), _rows(c), inputs, readings, setpoints, _rows(first), fade)
    return tuned(problem, Observer(held).bind(interface), gains, choices)
