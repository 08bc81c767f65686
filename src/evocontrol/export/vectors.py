"""Test vectors: a short history of readings, and what the controller makes of it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.engine.simulate import simulate
from evocontrol.model.traced import TracedProblem

_NUMBERS = 200  # in all, so that the vectors fit in a small microcontroller's RAM
_FEWEST = 6  # steps of a self-test, for a law with many signals
_MOST = 24  # and for one with few
_ROUNDINGS = 100  # by which readings are jittered, to find the tolerance of each step
_REPLICAS = 12  # of the history, each with its own jitter


class Vectors(NamedTuple):
    """One row a step. The third has a reading that is not a number, and a hand-over comes before `handover`."""

    signals: np.ndarray  # readings, then setpoints
    inputs: np.ndarray
    tolerances: np.ndarray | None  # None if the inputs must be exact
    faults: list[int]
    handover: int
    held: list[float]


def vector_signals(
    controller: Controller, problem: TracedProblem | None, history: np.ndarray | None = None
) -> np.ndarray:
    """A few steps × (readings, setpoints): from `history`, or else an episode of the problem, or else made up."""
    interface = controller.design.interface
    width = len(interface.readings) + len(interface.setpoints)
    count = int(np.clip(_NUMBERS // (width + 2 * len(interface.inputs) + 1), _FEWEST, _MOST))
    if history is None and problem is not None:
        run = simulate(problem, controller)
        columns = [*(run.y[name] for name in interface.readings), *(run.r[name] for name in interface.setpoints)]
        history = np.column_stack(columns)
        history = history[(np.abs(history) < 1e30).all(axis=1)]
    if history is None or not len(history):
        return np.random.default_rng(0).uniform(0.01, 0.2, (count, width))
    return history[np.geomspace(1, len(history), count).astype(int) - 1]


def vectors(
    controller: Controller, exported: Controller, problem: TracedProblem | None, precision: type[np.floating]
) -> Vectors:
    """`exported` is the controller with the export's roundings, and `precision` the type of its signals."""
    interface, rng = controller.design.interface, np.random.default_rng(0)
    signals = vector_signals(controller, problem).astype(precision).astype(float)
    signals[2, 0] = np.nan
    handover = len(signals) - 3
    held = [float(precision(entry.limited(entry.start + 0.25))) for entry in interface.inputs]

    def replay(copy: Controller, rows: np.ndarray) -> tuple[np.ndarray, list[int]]:
        inputs, faults = [], []
        copy.reset()
        for number, row in enumerate(rows.tolist()):
            readings = dict(zip(interface.readings, row, strict=False))
            if number == handover:
                copy.reset(readings, dict(zip(interface.input_names, held, strict=True)))
            inputs.append(
                list(copy.step(readings, dict(zip(interface.setpoints, row[len(readings) :], strict=True))).values())
            )
            faults.append(int(copy.fault))
        return np.array(inputs), faults

    # Another compiler rounds differently. How much that can matter shows without rounding, on jittered readings.
    inputs, faults = replay(Controller(exported.design), signals)
    exact = Controller(controller.design)
    jitter = _ROUNDINGS * float(np.finfo(precision).eps)
    jittered = [replay(exact, signals * (1 + rng.uniform(-jitter, jitter, signals.shape)))[0] for _ in range(_REPLICAS)]
    tolerances = 2 * np.abs(np.array(jittered) - inputs).max(axis=0) + jitter * np.abs(inputs).max(axis=0)
    return Vectors(signals, inputs, tolerances, faults, handover, held)
