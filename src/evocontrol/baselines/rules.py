"""PID controllers from tuning rules: one loop for each controlled signal, tuned with the others open."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from evocontrol.baselines import simc
from evocontrol.baselines.paths import Path
from evocontrol.baselines.tuning import tuned
from evocontrol.controllers.controller import Controller
from evocontrol.controllers.genes import Gene
from evocontrol.controllers.pid import PID, Gains, with_gains
from evocontrol.engine.blocks.finished import with_features
from evocontrol.errors import InputError
from evocontrol.linear.pairing import paired_inputs
from evocontrol.model.features import plain_interface
from evocontrol.model.traced import TracedProblem
from evocontrol.synthesis.model import nominal_plant

Rule = Callable[[Path, bool], tuple[float, ...]]


def paths(problem: TracedProblem) -> dict[tuple[str, str], Path]:
    """By signal and input. Several loops are paired as `PID` pairs them."""
    interface = problem.interface
    signals = interface.setpoints or interface.readings
    if not set(signals) <= set(interface.readings) or len(signals) > len(interface.inputs):
        raise InputError("a tuning rule needs a sensor and an input of its own for each controlled signal")
    plant = nominal_plant(problem)

    def path(row: int, column: int) -> Path:
        delay = float(plant.dead_times(1 / problem.duration)[row, column])
        matrices = plant.a[0], plant.b[0][:, column], plant.c[0][row], float(plant.d[0][row, column])
        return Path(*matrices, delay, problem.dt, problem.discrete, problem.duration)

    names, rows = interface.input_names, [interface.readings.index(name) for name in signals]
    inputs = paired_inputs(with_features(problem, plain_interface(interface)), signals) if names[1:] else names
    return {
        (signal, name): path(row, names.index(name))
        for signal, row, name in zip(signals, rows, inputs or names, strict=False)
    }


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
