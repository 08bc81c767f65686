"""Making a law follow a setpoint that never varied in training.

The law is left to do what it was trained for. It is shown the trained setpoint, and readings from which the steady
response to the rest has been taken away; the input that holds that rest is added to its commands. On a linear plant
it then behaves about any setpoint just as it did about the trained one.
"""

from __future__ import annotations

from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import as_saved
from evocontrol.controllers.text import signed_sum
from evocontrol.errors import InputError
from evocontrol.linear.margins import chosen_scenarios, linearised
from evocontrol.linear.target import target
from evocontrol.model.features import independent, trained_signals
from evocontrol.model.interface import Interface
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.tracer import trace

_TRAINED = "as_trained"  # in a controller's structure: what `as_trained` needs
_NEGLIGIBLE = 1e-9  # the relative size of a steady gain that is only rounding


class _Trained(msgspec.Struct):
    law: str
    interface: Interface


def following_any_setpoint(problem: TracedProblem, controller: Controller) -> Controller:
    design, interface = controller.design, controller.design.interface
    relations = _relations(problem) if interface.setpoints == problem.interface.setpoints else {}
    if not relations or interface.readings != problem.interface.readings:
        return controller
    untrained = list(relations)
    to_readings, to_inputs = (gains[:, untrained] for gains in _steady_gains(problem))

    def offsets(setpoints: list[Any]) -> list[Any]:
        return [setpoints[n] - _weighted(weights, [1.0, *setpoints]) for n, weights in relations.items()]

    def featurize(readings: list[Any], setpoints: list[Any]) -> list[Any]:
        moved = offsets(setpoints)
        trained = [_weighted(relations[n], [1.0, *setpoints]) if n in relations else r for n, r in enumerate(setpoints)]
        return [
            *interface.featurize(
                [y - _weighted(row, moved) for y, row in zip(readings, to_readings, strict=True)], trained
            ),
            *moved,
        ]

    own = len(interface.features)

    def step(features: list[Any], memory: list[Any]) -> list[Any]:
        results = design.step(features[:own], memory)
        pairs = zip(results, to_inputs, strict=False)
        return [*(command + _weighted(row, features[own:]) for command, row in pairs), *results[len(to_inputs) :]]

    def start(features: list[Any], held: list[Any], handover: list[Any]) -> list[Any]:
        moved = (handover[0] * _weighted(row, features[own:]) for row in to_inputs)
        return design.start(features[:own], [u - part for u, part in zip(held, moved, strict=True)], handover)

    graph, rng = trace(featurize, *interface.featurize.arguments), np.random.default_rng(0)
    signals = [rng.uniform(0.5, 1.5, size) for size in graph.arguments]
    if not to_inputs.any() and np.allclose(graph(*signals)[:own], interface.featurize(*signals), 1e-9, 1e-9, True):
        return controller  # it reads only errors, and the plant needs no input to stay anywhere
    names = [f"{interface.setpoints[n]}_offset" for n in untrained]
    names = [name + "_" * (name in interface.features) for name in names]
    count = own + len(names)
    return Controller(
        replace(
            design,
            law=f"{design.law}\n{_in_words(interface, relations, names, to_readings, to_inputs)}",
            interface=replace(interface, features=(*interface.features, *names), featurize=graph),
            step=trace(step, count, len(design.memory)),
            start=trace(start, count, len(interface.inputs), 1),
            structure={**design.structure, _TRAINED: as_saved(_Trained(design.law, interface))},
        )
    )


def as_trained(controller: Controller) -> Controller:
    """The reverse of `following_any_setpoint`, for a run that goes on from the controller."""
    design = controller.design
    if _TRAINED not in design.structure:
        return controller
    try:
        trained = msgspec.convert(design.structure[_TRAINED], _Trained)
        own = len(trained.interface.features)
        zeros = [0.0] * (len(design.interface.features) - own)
        step, start = (
            trace(lambda features, *rest, graph=graph: graph(features + zeros, *rest), own, *graph.arguments[1:])
            for graph in (design.step, design.start)
        )
        structure = {name: value for name, value in design.structure.items() if name != _TRAINED}
        changed = replace(design, law=trained.law, interface=trained.interface, step=step, start=start)
        return Controller(replace(changed, structure=structure))
    except (msgspec.ValidationError, ValueError) as error:
        raise InputError(f"The controller's record of how it was trained is damaged: {error}.") from None


def _weighted(weights: np.ndarray, values: list[Any]) -> Any:
    return sum((float(weight) * value for weight, value in zip(weights, values, strict=True) if weight), 0.0)


def _relations(problem: TracedProblem) -> dict[int, np.ndarray]:
    """For each setpoint that did not vary on its own: its weights on 1 and on each setpoint, throughout training."""
    setpoints = trained_signals(problem)[1]
    free, found = independent(setpoints), {}
    for number in sorted(set(range(len(setpoints))) - set(free)):
        found[number] = weights = np.r_[setpoints[number, 0], np.zeros(len(setpoints))]
        if np.ptp(setpoints[number]):
            terms = np.vstack([np.ones(setpoints.shape[1]), setpoints[free]])
            fitted = np.linalg.lstsq(terms.T, setpoints[number])[0]
            weights[[0, *(1 + n for n in free)]] = _rounded(fitted, np.abs(fitted).max(), digits=12)
    return found


def _steady_gains(problem: TracedProblem) -> tuple[np.ndarray, np.ndarray]:
    """How each reading and each input moves with each setpoint, at rest on the nominal plant."""
    interface, states = problem.interface, len(problem.states)
    own = np.array([[name == setpoint for setpoint in interface.setpoints] for name in interface.readings], float)
    if target(problem) is None:
        return own, np.zeros((len(interface.inputs), len(interface.setpoints)))
    plant = linearised(problem, chosen_scenarios(problem, None).take([0]))
    shows = np.hstack([plant.c[0], plant.d[0]])
    signals = np.vstack([shows, np.eye(states, shows.shape[1])])
    held = signals[[(*interface.readings, *problem.states).index(name) for name in interface.setpoints]]
    matrix = np.vstack([np.hstack([plant.a[0] - np.eye(states) * problem.discrete, plant.b[0]]), held])
    rows = np.maximum(np.abs(matrix).max(axis=1, keepdims=True), 1e-300)
    columns = np.maximum(np.abs(matrix / rows).max(axis=0), 1e-300)
    moves = np.linalg.lstsq(matrix / rows / columns, np.eye(len(matrix))[:, states:] / rows)[0]
    moves = _rounded(moves, np.abs(moves).max(axis=0), digits=12) / columns[:, None]
    return np.where(own.any(axis=1, keepdims=True), own, _rounded(shows @ moves)), _rounded(moves[states:])


def _rounded(values: np.ndarray, scale: Any = 0.0, digits: int = 6) -> np.ndarray:
    """To so many digits, so that the law is what is printed; and 0 for what is only rounding beside `scale`."""
    values = np.where(np.abs(values) > _NEGLIGIBLE * scale, values, 0.0)
    return np.reshape([float(f"{value:.{digits}g}") for value in values.ravel()], values.shape)


def _in_words(
    interface: Interface,
    relations: dict[int, np.ndarray],
    names: list[str],
    to_readings: np.ndarray,
    to_inputs: np.ndarray,
) -> str:
    def total(weights: np.ndarray, terms: list[str]) -> str:
        return signed_sum([(weight, term) for weight, term in zip(weights, terms, strict=True) if weight])

    setpoints = [f"{name}_setpoint" for name in interface.setpoints]
    trained = {n: total(weights, ["", *setpoints]) for n, weights in relations.items()}
    lines = [f"That is for {', '.join(f'{setpoints[n]} = {value}' for n, value in trained.items())}. For any other,"]
    lines += [f"  {name} is how far {setpoints[n]} is from that" for name, n in zip(names, trained, strict=True)]
    lines += [
        f"  {name} is read less {total(row, names)}"
        for name, row in zip(interface.readings, to_readings, strict=True)
        if row.any() and name in interface.features
    ]
    pairs = zip(interface.input_names, to_inputs, strict=True)
    return "\n".join([*lines, *(f"  {name} gains {total(row, names)}" for name, row in pairs if row.any())])
