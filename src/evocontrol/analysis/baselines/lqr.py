"""The linear-quadratic regulator: state feedback, for plants whose sensors give the whole state."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from evocontrol.analysis.baselines.sampled import Sampled, nominal_plant, plain_interface, without_delays
from evocontrol.analysis.baselines.tuning import tuned
from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import FixedForm
from evocontrol.controllers.genes import Gene
from evocontrol.controllers.linear import Linear
from evocontrol.errors import InputError
from evocontrol.model.traced import TracedProblem

_MOST_WEIGHTS = 8  # beyond this many states, they share one
_FLOOR = 1e-10  # of the weights, so that every mode counts


def optimal_gain(a: np.ndarray, b: np.ndarray, q: np.ndarray, r: np.ndarray) -> np.ndarray:
    """The K of u = −K x that minimises the sum of x'qx + u'ru."""
    cost = scipy.linalg.solve_discrete_are(a, b, q, r)
    return np.linalg.solve(r + b.T @ cost @ b, b.T @ cost @ a)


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
    """K and N of u = N r − K x, for a row of `weight_choices`. Each signal is weighed against its own size."""
    weights, tracked = 10 ** (choice[0] + choice[1:]), len(model.held)
    held = model.held * model.sizes / model.size_of(model.held)[:, None]
    q = held.T @ (weights[:tracked, None] * held) + _FLOOR * weights.max() * np.eye(len(model.a))
    q[np.diag_indices(model.own)] += weights[tracked:]
    scaled = optimal_gain(*model.scaled, (q + q.T) / 2, np.eye(len(model.input_sizes)))
    gain = scaled * model.input_sizes[:, None] / model.sizes
    states, inputs = model.steady
    return gain, inputs + gain @ states


def design(problem: TracedProblem) -> Controller:
    model, plant, faces = without_delays(problem), nominal_plant(problem), plain_interface(problem.interface)
    reach = model.size_of(model.c)
    seen = model.c * model.sizes / reach[:, None]
    if np.linalg.matrix_rank(seen) < len(model.a) or plant.d.any():
        raise InputError("it needs the whole state, which the sensors do not give")
    to_state = model.sizes[:, None] * np.linalg.pinv(seen) / reach
    starts = [entry.start for entry in faces.inputs]

    def gains(choice: np.ndarray) -> np.ndarray:
        """Inputs × (features, then the bias)."""
        back, forward = feedback(model, choice)
        on_readings = -back @ to_state
        bias = plant.inputs[0] - starts - on_readings @ plant.readings[0] - forward @ plant.setpoints[0]
        columns = dict(zip(faces.readings, on_readings.T, strict=True))
        for name, column in zip(faces.setpoints, forward.T, strict=True):
            if name in columns:
                columns[f"{name}_error"] = -columns.pop(name)
            columns[f"{name}_setpoint"] = column - columns.get(f"{name}_error", 0)
        return np.column_stack([*(columns.get(name, 0 * bias) for name in faces.features), bias])

    choices = weight_choices(model)
    try:
        trial = gains(np.array([(gene.low + gene.high) / 2 for gene in choices]))
        biased = bool((np.abs(trial[:, -1]) > 1e-7 * model.input_sizes).any())
    except (np.linalg.LinAlgError, ValueError):
        biased = True
    form: FixedForm = Linear(bias=biased).bind(faces)
    return tuned(problem, form, lambda choice: gains(choice)[:, : len(faces.features) + biased].ravel(), choices)
