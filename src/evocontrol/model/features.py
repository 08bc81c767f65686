"""Which of a problem's features a search can learn a gain for.

One that never changes in training, or that is a weighted sum of others, would get an arbitrary gain.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.model import scenarios as sets
from evocontrol.model.interface import BIAS, Interface
from evocontrol.model.traced import TracedProblem
from evocontrol.model.tracing import default_features
from evocontrol.trace.tracer import trace

_SCENARIOS = 128  # in which the setpoints are looked at
_MOMENTS = 64  # and steps of each
_FAR_FROM_ZERO = 3  # times its scatter; a signal that keeps nearer may well have to go there
_CONSTANT = 1e-12  # a signal that varies by a smaller share is constant
_DEPENDENT = 1e-9  # what may be left of a signal that others add up to, as a share of its spread


@lru_cache(maxsize=16)
def trained_signals(problem: TracedProblem) -> tuple[np.ndarray, np.ndarray]:
    """Readings and setpoints, as signals × samples, that span what training shows a controller.

    Readings that the plant moves are drawn independently, since nothing is known yet of where the loop will go.
    """
    rng = np.random.default_rng(0)
    count = sets.whole_rounds(problem, _SCENARIOS)
    quantities = [np.tile(column, _MOMENTS) for column in sets.draw(problem, count, rng).quantities(problem)]
    steps = np.repeat(problem.spread_steps(_MOMENTS), count)
    situation = [steps, steps * problem.dt], quantities, rng.random((len(problem.redraw_periods), len(steps)))
    start = quantities[: len(problem.states)], [entry.start for entry in problem.interface.inputs]
    readings, setpoints = (
        np.array(np.broadcast_arrays(steps, *values)[1:], float).reshape(-1, len(steps))
        for values in (problem.sensing(*situation, *start), problem.schedule(*situation)[len(problem.params) :])
    )
    for n, row in enumerate(readings):
        if any(problem.sensing.used(3, [n]) + problem.sensing.used(4, [n])):
            row[:] = np.nan_to_num(row, posinf=0, neginf=0)
            row += (np.abs(row).max() or 1.0) * rng.uniform(0.01, 0.2, len(row))
    return readings, setpoints


def independent(signals: np.ndarray, constant: bool = True) -> list[int]:
    """The first rows that are no weighted sum of the rows before them and, if `constant`, of a constant."""
    basis = [np.full(signals.shape[1], signals.shape[1] ** -0.5)] if constant else []
    kept = []
    for number, row in enumerate(signals):
        if not np.isfinite(row).all():  # nothing can be said of it
            kept.append(number)
            continue
        rest = row - row[0] if constant else row
        size = np.linalg.norm(rest)
        for unit in basis * 2:  # twice, for rounding
            rest = rest - (unit @ rest) * unit
        if np.linalg.norm(rest) > _DEPENDENT * size + 1e-13 * np.linalg.norm(row):
            basis.append(rest / np.linalg.norm(rest))
            kept.append(number)
    return kept


@lru_cache(maxsize=16)
def useful_interface(problem: TracedProblem, has_bias: bool) -> Interface:
    """The problem's interface without the features that add nothing.

    If those that go had supplied a constant, a feature of 1 takes their place, unless the law `has_bias` of its own.
    """
    interface, graph = problem.interface, problem.interface.featurize
    readings, setpoints = trained_signals(problem)
    values = np.array(np.broadcast_arrays(readings[0], *graph(readings, setpoints))[1:], float)
    places = range(len(interface.features))
    reads, follows = ([any(graph.used(argument, [n])) for n in places] for argument in (0, 1))
    moves = np.r_[np.ptp(readings, axis=1), np.ptp(setpoints, axis=1)] > 0
    # Samples may not show how a nonlinear feature differs from the others, so it goes only if nothing in it moves.
    kept = [n for n in places if not replace(graph, outputs=(graph.outputs[n],)).is_linear_in(0, 1)]
    kept = [n for n in kept if (moves & (graph.used(0, [n]) + graph.used(1, [n]))).any()]
    # Errors are preferred to setpoints, and those to readings.
    order = sorted(set(places) - set(kept), key=lambda n: (not follows[n], not reads[n], n))
    kept += [order[n] for n in independent(values[order])]
    kept += [n for n in places if not (reads[n] or follows[n])][: not has_bias]  # a constant that was meant as one
    needs_bias = len(independent(values[order], False)) > len(
        independent(values[[n for n in order if n in kept]], False)
    )
    needs_bias &= not has_bias and BIAS not in interface.features
    if len(kept) == len(places) or not kept:
        return interface
    kept.sort()

    def featurize(*signals: list[Any]) -> list[Any]:
        features = graph(*signals)
        return [features[n] for n in kept] + [1.0] * needs_bias

    names = (*(interface.features[n] for n in kept), *[BIAS] * needs_bias)
    return replace(interface, features=names, featurize=trace(featurize, *graph.arguments))


@lru_cache(maxsize=16)
def plain_interface(interface: Interface) -> Interface:
    """With the default features, which a classical design reads whatever the problem's own are."""
    names: list[str] = []

    def featurize(readings: list[Any], setpoints: list[Any]) -> list[Any]:
        features = default_features(interface.readings, readings, interface.setpoints, setpoints)
        names[:] = features
        return list(features.values())

    graph = trace(featurize, *interface.featurize.arguments)
    return replace(interface, features=tuple(names), featurize=graph)


def offset(middle: float, scatter: float) -> float:
    """A round number to measure a signal from if it keeps far from 0, and else 0."""
    if not _FAR_FROM_ZERO * scatter < abs(middle) < scatter / _CONSTANT:
        return 0.0
    return round(float(middle), 1 - math.floor(math.log10(scatter)))
