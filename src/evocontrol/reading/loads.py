"""The loads that a controller must estimate or integrate, so that it holds its target in every scenario.

A load is a constant, unknown push on the states' rates and on the readings. Each scenario's rest differs from what the
nominal linear model allows, and loads are chosen until they can account for all of that.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evocontrol.linear.plant import LinearPlant
from evocontrol.reading.operation import OperatingRange

_HIGH = 0.85  # the quantile at which a drawn quantity shows what it does
_MOMENTS = 200  # steps at which the params are looked at
_DISTINCT = 0.03  # the share of a load's effect at rest that must be unlike that of those before it
_LEFT_OVER = 1e-3  # the share of the differences that may stay unaccounted for
_INPUT_LOAD = 0.1  # of an input's size


class Load(NamedTuple):
    name: str
    pushes: np.ndarray  # nodes × (the states' rates, then the readings), for a typical size of it
    is_certain: bool = False  # it changes in an episode or a sensor reads it, so it is wanted whatever the rests show


def loads_of(
    operation: OperatingRange, nodes: LinearPlant, sizes: np.ndarray, input_sizes: np.ndarray, at_inputs: bool
) -> list[Load]:
    """The constant disturbances that a design model needs, to explain how the plant's equilibria shift.

    `sizes` are those of the states and then of the readings; 0 for one that the model leaves out. With `at_inputs`,
    there is a load at each input even if no equilibrium calls for one.
    """
    n, middle = nodes.a.shape[1], len(nodes.a) // 2
    rates = nodes.a[middle] - np.eye(n) * nodes.discrete
    by_state, by_input = np.vstack([rates, nodes.c[middle]]), np.vstack([nodes.b[middle], nodes.d[middle]])
    scales = np.r_[np.linalg.norm(np.hstack([rates * sizes[:n], by_input[:n] * input_sizes]), axis=1), sizes[n:]]
    counts = (sizes > 0) & (scales > 0) & ~np.r_[operation.drifts, np.zeros(len(sizes) - n, bool)]
    weights = np.where(counts, 1 / np.where(counts, scales, 1), 0.0)
    # What no shift of the state can account for shows in these combinations of rates and readings.
    left, effects, _ = np.linalg.svd(by_state * weights[:, None] * sizes[:n])
    tells = left[:, (effects > 1e-9).sum() :].T * weights

    plants = operation.plants
    shown = np.hstack([np.zeros((len(plants.a), n)), plants.readings - nodes.readings[middle]])
    differences = (shown - (plants.inputs - nodes.inputs[middle]) @ by_input.T) @ tells.T
    differences -= _by_schedule(operation, differences)
    candidates = [
        *_from_params(operation, nodes),
        *_anywhere(operation, nodes, input_sizes, _INPUT_LOAD * scales, at_inputs),
    ]
    effects = np.array([tells @ load.pushes[middle] for load in candidates])
    lengths = np.linalg.norm(effects, axis=1)
    is_felt = lengths > 1e-7 * np.array([np.linalg.norm(load.pushes[middle] * weights) for load in candidates]) + 1e-12
    effects = effects * (is_felt / np.where(is_felt, lengths, 1))[:, None]
    is_certain = np.array([load.is_certain for load in candidates])
    chosen, enough = [], _LEFT_OVER * np.linalg.norm(differences) + 1e-9
    while (is_new := (shares := np.linalg.norm(effects, axis=1)) > _DISTINCT).any():
        accounted = np.linalg.norm(differences @ effects.T, axis=0) * is_new / np.maximum(shares, 10 * _DISTINCT)
        if (is_new & is_certain).any():
            best = int(np.argmax(is_new & is_certain))
        elif accounted.max() > enough:
            best = int(np.argmax(accounted > 0.9 * accounted.max()))  # params come first, since they are the truth
        else:
            break
        chosen.append(candidates[best])
        unit = effects[best] / shares[best]
        effects[[load.name == candidates[best].name for load in candidates]] = 0
        differences, effects = (each - np.outer(each @ unit, unit) for each in (differences, effects))
    return chosen


def _by_schedule(operation: OperatingRange, differences: np.ndarray) -> np.ndarray | float:
    """The part that a scheduled law knows of, since its operating point moves along."""
    if (schedule := operation.schedule) is None:
        return 0.0
    terms = np.vander(schedule.place(operation.known[schedule.feature]), 3)
    return np.asarray(terms @ np.linalg.lstsq(terms, differences)[0])


def _from_params(operation: OperatingRange, nodes: LinearPlant) -> Iterator[Load]:
    """A candidate load for each param that changes with time, and then for each that is drawn."""
    plant, rows = operation.target.plant, operation.nodes
    problem, points = plant.problem, np.hstack([nodes.state, nodes.inputs])
    high = np.r_[problem.draw([_HIGH] * len(problem.quantities)), problem.steps - 1]
    high = np.where(np.isin([*problem.quantities, ""], problem.drawn), high, operation.rows.max(axis=0))

    def load(name: str, before: np.ndarray, after: np.ndarray, changes: bool) -> Iterator[Load]:
        if not operation.moves_schedule(before, after):
            pushes = np.nan_to_num(plant.outputs(points, after) - plant.outputs(points, before), posinf=0, neginf=0)
            yield Load(
                f"{name}.load", pushes, changes or bool(pushes[:, plant.states :][:, operation.is_outside].any())
            )

    steps = problem.spread_steps(_MOMENTS)
    for number, name in enumerate(problem.params):
        if any(problem.schedule.used(0, [number])):
            own = np.where([*problem.schedule.used(1, [number]), False], high, rows)
            values = problem.schedule(*plant.situation([*own[0, :-1], steps]))[number] + 0 * steps
            if (changes := np.abs(np.diff(values))).any():
                before, after = (np.c_[own[:, :-1], [steps[changes.argmax() + k]] * len(own)] for k in (0, 1))
                for each in load(name, before, after, True):
                    yield each._replace(pushes=each.pushes * np.ptp(values) / changes.max())
    for place in np.flatnonzero(plant.relevant[:-1] & (high[:-1] != operation.nominal[:-1])):
        if place >= plant.states:
            yield from load(problem.quantities[place], rows, np.where(np.arange(len(high)) == place, high, rows), False)


def _anywhere(
    operation: OperatingRange, nodes: LinearPlant, input_sizes: np.ndarray, sizes: np.ndarray, at_inputs: bool
) -> Iterator[Load]:
    """A load at each input, on each state and on each reading."""
    problem = operation.target.plant.problem
    by_input = np.concatenate([nodes.b, nodes.d], axis=1) * (_INPUT_LOAD * input_sizes)
    for number, name in enumerate(problem.interface.input_names):
        yield Load(f"{name}.load", by_input[..., number], at_inputs)
    names = *(f"{name}.push" for name in problem.states), *(f"{name}.bias" for name in problem.interface.readings)
    for name, push in zip(names, np.diag(sizes), strict=True):
        yield Load(name, np.tile(push, (len(by_input), 1)))
