"""The linear-quadratic regulator: state feedback, for plants whose sensors give the whole state."""

from __future__ import annotations

import numpy as np

from evocontrol.baselines.sampled import Sampled, nominal_plant, plain_interface, without_delays
from evocontrol.baselines.tuning import tuned
from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import FixedForm
from evocontrol.controllers.genes import Gene
from evocontrol.controllers.linear import Linear
from evocontrol.errors import InputError
from evocontrol.linear.riccati import solve_dare, solve_each
from evocontrol.model.traced import TracedProblem

_MOST_WEIGHTS = 8  # beyond this many states, they share one
_FLOOR = 1e-10  # of the weights, so that every mode counts


def optimal_gain(a: np.ndarray, b: np.ndarray, q: np.ndarray, r: np.ndarray) -> np.ndarray:
    """The K of u = −K x that minimises the sum of x'qx + u'ru."""
    cost = solve_dare(a, b, q, r)
    return solve_each(r + b.T @ cost @ b, b.T @ cost @ a)


def weight_choices(model: Sampled) -> list[Gene]:
    """Powers of ten: for the states against the inputs, then for each signal with a setpoint and each state."""
    problem = model.problem
    states = model.states[: model.own] if model.own <= _MOST_WEIGHTS else ("states",)
    usual = -2.0 if problem.interface.setpoints else 0.0
    return [
        Gene("all", -5.0, 7.0, bounded=False),
        *(Gene(f"{name} held", -2.0, 2.0, bounded=False) for name in problem.interface.setpoints),
        *(Gene(f"{name} state", usual - 3, usual + 3, bounded=False) for name in states),
    ]


def feedback(model: Sampled, choice: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """K and N of u = N r − K x, for each row of `weight_choices`. Each signal is weighed against its own size."""
    weights, tracked = 10 ** (choice[..., :1] + choice[..., 1:]), len(model.held)
    held, own = model.held * model.sizes / model.size_of(model.held)[:, None], np.arange(model.own)
    q = held.T @ (weights[..., :tracked, None] * held)
    q += _FLOOR * weights.max(axis=-1)[..., None, None] * np.eye(len(model.a))
    q[..., own, own] += weights[..., tracked:]
    scaled = optimal_gain(*model.scaled, q, np.eye(len(model.input_sizes)))
    gain = scaled * model.input_sizes[:, None] / model.sizes
    states, inputs = model.steady
    return gain, inputs + gain @ states


def design(problem: TracedProblem) -> Controller:
    model, plant, interface = without_delays(problem), nominal_plant(problem), plain_interface(problem.interface)
    reach = model.size_of(model.c)
    seen = model.c * model.sizes / reach[:, None]
    if np.linalg.matrix_rank(seen) < len(model.a) or plant.d.any():
        raise InputError("it needs the whole state, which the sensors do not give")
    to_state = model.sizes[:, None] * np.linalg.pinv(seen) / reach
    starts = [entry.start for entry in interface.inputs]

    def gains(rows: np.ndarray) -> np.ndarray:
        """Rows × inputs × (features, then the bias)."""
        back, forward = feedback(model, rows)
        on_readings = -back @ to_state
        bias = plant.inputs[0] - starts - on_readings @ plant.readings[0] - forward @ plant.setpoints[0]
        columns = dict(zip(interface.readings, np.moveaxis(on_readings, 2, 0), strict=True))
        for name, column in zip(interface.setpoints, np.moveaxis(forward, 2, 0), strict=True):
            if name in columns:
                columns[f"{name}_error"] = -columns.pop(name)
            columns[f"{name}_setpoint"] = column - columns.get(f"{name}_error", 0)
        return np.stack([*(columns.get(name, 0 * bias) for name in interface.features), bias], axis=2)

    choices = weight_choices(model)
    trial = gains(np.array([[(gene.low + gene.high) / 2 for gene in choices]]))
    biased = not (np.abs(trial[..., -1]) <= 1e-7 * model.input_sizes).all()
    form: FixedForm = Linear(bias=biased).bind(interface)
    width = len(interface.features) + biased
    return tuned(problem, form, lambda rows: gains(rows)[..., :width].reshape(len(rows), -1), choices)
