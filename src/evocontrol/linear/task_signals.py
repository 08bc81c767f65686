"""The signals that a problem cares about: those with a setpoint, and those that its metrics and conditions read."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.linear.equations import Equations, Jacobians
from evocontrol.linear.target import Target
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

_FIXED, _LINEAR, _OTHER = range(3)  # a value of the scenario alone; a weighted sum of the point; anything else
_PROBES = 16  # points on each side of the target, at which a meter shows that it counts only one way
_MOVING = 1e-6  # the least rate, against the terms that make it, of a signal that runs on
_ORDERS = 3  # of derivatives in which running on is looked for: a speed, an acceleration, a jerk


def task_signals(target: Target, points: np.ndarray, quantities: np.ndarray) -> np.ndarray:
    """For each equilibrium, each signal as a row of weights on the state and the inputs. Setpoints come first.

    A signal that cannot stay at any value is left out, as a row of zeros: the distance covered at a held speed, or
    the fuel used.
    """
    plant, n = target.plant, target.plant.states
    of_residual = plant.residual_jacobians(points, quantities)
    rows = _scored_sums(plant)(points, quantities) * ~_meters(target)
    rates = plant.outputs(points, quantities)[:, :n, None] * ~plant.unmoved[:, None]
    terms = np.abs(of_residual[:, :n]) @ (np.abs(points) + target.rest.scales.sizes)[..., None]
    for _ in range(_ORDERS):
        rows *= np.abs(rows[..., :n] @ rates) <= _MOVING * np.abs(rows[..., :n]) @ terms
        rates, terms = of_residual[:, :n, :n] @ rates, np.abs(of_residual[:, :n, :n]) @ terms
    return np.hstack([of_residual[:, n:], rows])


@lru_cache(maxsize=32)
def _meters(target: Target) -> np.ndarray:
    """Which elements of a point only accumulate something that never changes sign, as an odometer does."""
    plant, n = target.plant, target.plant.states
    moves = np.random.default_rng(0).normal(size=(_PROBES, len(target.point))) * target.rest.scales.sizes
    near = target.point + 1e-3 * np.vstack([moves, -moves])
    near[:, n:] = np.clip(near[:, n:], *plant.input_range)
    rates = plant.outputs(near, target.quantities)[:, :n]
    one_way = (rates >= 0).all(axis=0) | (rates <= 0).all(axis=0)
    return np.concatenate([plant.may_drift & one_way & rates.any(axis=0), np.zeros(plant.inputs, bool)])


@lru_cache(maxsize=32)
def _scored_sums(plant: Equations) -> Jacobians:
    """The weighted sums of states and inputs through which alone the scoring sees the plant.

    The scoring's own derivatives would not do: those of a squared error or of a condition are 0 at the target. Nor
    would the states that it names: a metric of the gap between two cars does not care where the pair is.
    """
    problem, update = plant.problem, plant.problem.scoring.update

    def scored(point: Sequence[Any], quantities: Sequence[Any], accumulators: Sequence[Any]) -> list[Any]:
        given = *plant.situation(quantities), point[: plant.states], point[plant.states :]
        return update(*given, problem.sensing(*given), accumulators)

    graph = trace(scored, *plant.graph.arguments, update.arguments[-1])
    sums = replace(graph, outputs=_last_linear_values(graph))
    return Jacobians(trace(lambda *given: sums(*given, [0.0] * update.arguments[-1]), *plant.graph.arguments))


def _last_linear_values(graph: Graph) -> tuple[int, ...]:
    """The values that are linear in the first argument, and that an output or a nonlinear operation takes."""
    point, quantities, accumulators = graph.arguments
    kinds = [_LINEAR] * point + [_FIXED] * quantities + [_OTHER] * accumulators + [_FIXED] * len(graph.constants)
    taken = set(graph.outputs)
    for name, operands in graph.operations:
        given = [kinds[operand] for operand in operands]
        is_scaling = (name == "mul" and _FIXED in given) or (name == "div" and given[1] == _FIXED)
        keeps_kind = name in ("add", "sub", "neg") or is_scaling or not any(given)
        kinds.append(max(given, default=_FIXED) if keeps_kind else _OTHER)
        if kinds[-1] == _OTHER:
            taken.update(operands)
    return tuple(sorted(number for number in taken if kinds[number] == _LINEAR))
