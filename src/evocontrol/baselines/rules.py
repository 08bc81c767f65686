"""PID controllers from tuning rules: one loop for each controlled signal, tuned with the others open."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from evocontrol.baselines import simc
from evocontrol.baselines.paths import Path
from evocontrol.baselines.sampled import nominal_plant, plain_interface
from evocontrol.baselines.tuning import tuned
from evocontrol.controllers.controller import Controller
from evocontrol.controllers.genes import Gene
from evocontrol.controllers.pid import PID, with_gains
from evocontrol.controllers.pid_loops import Gains
from evocontrol.errors import InputError
from evocontrol.model.traced import TracedProblem

Rule = Callable[[Path, bool], tuple[float, ...]]


def paths(problem: TracedProblem) -> dict[tuple[str, str], Path]:
    """By signal and input. Several loops are paired so that their relative gains are near 1."""
    interface = problem.interface
    signals = interface.setpoints or interface.readings
    if not set(signals) <= set(interface.readings) or len(signals) > len(interface.inputs):
        raise InputError("a tuning rule needs a sensor and an input of its own for each controlled signal")
    plant = nominal_plant(problem)

    def path(row: int, column: int) -> Path:
        delay = float(plant.input_delays[0, column] + plant.sensor_delays[0, row])
        matrices = plant.a[0], plant.b[0][:, column], plant.c[0][row], float(plant.d[0][row, column])
        return Path(*matrices, delay, problem.dt, problem.discrete, problem.duration)

    table = [
        [path(interface.readings.index(name), column) for column in range(len(interface.inputs))] for name in signals
    ]
    pairs: Iterable[tuple[int, int]] = [(0, 0)]
    if len(interface.inputs) > 1:
        from scipy.optimize import linear_sum_assignment

        gains = np.array([[each.response(1j / problem.duration) for each in row] for row in table])
        pairs = zip(*linear_sum_assignment(np.abs(gains * np.linalg.pinv(gains).T - 1)), strict=True)
    return {(signals[row], interface.input_names[column]): table[row][column] for row, column in pairs}


def by_rule(problem: TracedProblem, rule: Rule, derivative: bool) -> Controller:
    gains = {loop: Gains(*rule(path, derivative)) for loop, path in paths(problem).items()}
    form, candidate = with_gains(plain_interface(problem.interface), gains)
    return form.controller(candidate)


def tuned_simc(problem: TracedProblem) -> Controller:
    """SIMC as an engineer would use it: with its one knob turned, and the filter and setpoint weight to suit."""
    loops = paths(problem)
    form = PID(loops=tuple(loops)).bind(plain_interface(problem.interface))
    for path in loops.values():
        simc.gains(path, derivative=True)  # refuses where the rule does not apply

    def design(choice: np.ndarray) -> np.ndarray:
        *slowness, filtering, weight = choice
        found = [Gains(*simc.gains(path, True, each)) for path, each in zip(loops.values(), slowness, strict=True)]
        return form.row([gains._replace(tf=gains.tf * filtering, b=weight) for gains in found])

    knobs = [
        Gene(signal, 0.1, max(10, problem.duration / path.dead_time / 4), log=True)
        for (signal, _), path in loops.items()
    ]
    knobs += [Gene("tf over Td / 10", 1.0, 10.0, log=True), Gene("b (weight)", 0.0, 1.0)]
    return tuned(problem, form, lambda rows: np.array([design(row) for row in rows]), knobs)
