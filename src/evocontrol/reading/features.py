"""The features that follow from a reading of the plant, for a problem that has none of its own."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.family import Reading
from evocontrol.controllers.regulators.base import wrapped
from evocontrol.linear.target import target
from evocontrol.model.features import offset, plain_interface, useful_interface
from evocontrol.model.interface import Interface
from evocontrol.model.traced import TracedProblem
from evocontrol.reading.angles import turning
from evocontrol.reading.rates import hidden_rates
from evocontrol.reading.symmetry import mirror
from evocontrol.trace.tracer import trace


def is_read(problem: TracedProblem) -> bool:
    """Whether features are chosen from the plant's structure.

    They are not if the user has stated features, or if the problem is a benchmark that is ranked by cost alone.
    """
    return problem.wants_safety and problem.interface == plain_interface(problem.interface)


@lru_cache(maxsize=16)
def read_interface(problem: TracedProblem, has_bias: bool, is_nonlinear: bool) -> Interface:
    """The useful features. An angle with far to go is given as its sine and cosine, or else wrapped at the far side."""
    interface = useful_interface(problem, has_bias)
    if not is_read(problem) or not (periods := turning(problem)):
        return interface
    aim, names = target(problem), list[str]()
    rests = aim.plant.outputs(aim.point, aim.quantities)[aim.plant.states :] if aim else [0.0] * len(interface.readings)
    middles = dict(zip(interface.readings, map(float, rests), strict=True))

    def featurize(*signals: list[Any]) -> list[Any]:
        features: dict[str, Any] = {}
        for name, value in zip(interface.features, interface.featurize(*signals), strict=True):
            period, middle = periods.get(_source(name, interface)), middles.get(name, 0.0)
            if period and is_nonlinear:
                turn = value * (2 * math.pi / period)
                features |= {f"{name}_sin": np.sin(turn), f"{name}_cos": np.cos(turn)}
            else:
                features[name] = middle + wrapped(value - middle, period) if period else value
        names[:] = features
        return list(features.values())

    graph = trace(featurize, *interface.featurize.arguments)
    return replace(interface, features=tuple(names), featurize=graph)


def centred(problem: TracedProblem, interface: Interface, scatter: tuple[np.ndarray, np.ndarray]) -> Interface:
    """With each feature that keeps far from 0, as a temperature in kelvin does, measured from its middle.

    A network sees such a feature as little more than a bias. `scatter` has each one's middle and distance from that.
    """
    (middles, distances), graph = scatter, interface.featurize
    if (aim := target(problem)) and aim.is_wanted:  # then a network begins as a design, which has the offsets in it
        return interface
    if aim:  # a plant without feedback may stay far from where it is to go
        readings = aim.plant.outputs(aim.point, aim.quantities)[aim.plant.states :]
        at_rest = np.array(graph(readings, aim.plant.setpoints(aim.quantities)), float)
        distances = np.maximum(distances, np.abs(at_rest - middles))
    # A sine or cosine has its own scale, and a mirrored feature must keep its 0.
    free = {*problem.interface.features} - {*reading_for(problem, interface, with_mirror=True).mirrored}
    offsets = [offset(*pair) * (n in free) for n, *pair in zip(interface.features, middles, distances, strict=True)]
    if not any(offsets):
        return interface
    pairs = zip(interface.features, offsets, strict=True)
    names = [f"{name} {'-' if by > 0 else '+'} {abs(by):.12g}" if by else name for name, by in pairs]
    moved = trace(lambda *given: [f - by for f, by in zip(graph(*given), offsets, strict=True)], *graph.arguments)
    return replace(interface, features=tuple(names), featurize=moved)


def _source(feature: str, interface: Interface) -> str:
    """The reading or setpoint that a default feature comes from."""
    return feature if feature in interface.readings else feature.removesuffix("_error").removesuffix("_setpoint")


def reading_for(problem: TracedProblem, interface: Interface, with_mirror: bool) -> Reading:
    """What was read from the plant, named by the features of a `read_interface`."""
    if not is_read(problem):
        return Reading()
    graph, points = interface.featurize, np.random.default_rng(0).normal(size=(sum(interface.featurize.arguments), 8))
    readings, setpoints = np.split(points, graph.arguments[:1])
    has_rate = np.isin(interface.readings, hidden_rates(problem))
    rates = [name for n, name in enumerate(interface.features) if (has_rate & graph.used(0, [n])).any()]
    if not (image := with_mirror and mirror(problem)):
        return Reading(tuple(rates))
    flipped = (
        np.where(np.isin(names, own)[:, None], -values, values)
        for names, own, values in (
            (interface.readings, image.readings, readings),
            (interface.setpoints, image.setpoints, setpoints),
        )
    )
    pairs = zip(interface.features, graph(readings, setpoints), graph(*flipped), strict=True)
    mirrored = [name for name, usual, other in pairs if np.allclose(usual, -other)]
    inputs = image.inputs if len(image.inputs) < len(interface.inputs) else ()
    return Reading(tuple(rates), (*mirrored, *inputs) if mirrored and not {*inputs} & {*interface.features} else ())
