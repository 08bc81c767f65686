"""How far each param and delay can move before something breaks, and a map of where."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from msgspec.structs import replace

from evocontrol.analysis.bench import Bench, affordable
from evocontrol.analysis.findings import Edge, FailureMap, Scenario, Tolerance
from evocontrol.analysis.judging import is_worst_case
from evocontrol.analysis.stability import LenientMargins, stability_measure
from evocontrol.engine.scores import Scores
from evocontrol.model import scenarios as sets
from evocontrol.model.metrics import Outcome
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import TracedProblem, input_delay, sensor_delay

_REACH = 10.0  # a param is tried up to this factor beyond its declared range
_LONGEST_DELAY = 2000  # steps beyond the declared one
_LADDER = np.geomspace(0.002, 1, 12)
_REFINEMENTS, _FINER = 2, np.arange(1, 6) / 6
_GROUP, _GRID = 16, 15  # scenarios at each point, and points along a side of the map
_WORK = 3e10  # operations for the params, again for the delays, and again for the map
_UNSTABLE, _FAILS = "stability", "failure"


@dataclass(frozen=True)
class _Axis:
    """A quantity, moved by a `place` from -1 (furthest down) through 0 (nominal) to 1."""

    name: str
    nominal: float
    declared: tuple[float, float]
    ends: tuple[float, float]
    is_delay: bool = False
    unit: float = 0.0  # that all its values are multiples of

    def at(self, place: float) -> float:
        end = self.ends[int(place > 0)]
        if self.is_delay or end * self.nominal <= 0 or self.ends[0] * self.ends[1] <= 0:
            value = self.nominal + (end - self.nominal) * abs(place)
            return float(round(value / self.unit) * self.unit if self.unit else value)
        return float(self.nominal * (end / self.nominal) ** abs(place))


def _axes(problem: TracedProblem, scenarios: Scenarios) -> list[_Axis]:
    faces, nominal, axes = problem.interface, sets.nominal(problem), []
    delays = [*map(input_delay, faces.input_names), *map(sensor_delay, faces.readings)]
    uses = problem.motion.used(1), problem.sensing.used(1)
    for name, values, *used in zip(problem.quantities, scenarios.quantities(problem), *uses, strict=True):
        low, high = float(values.min()), float(values.max())
        middle = min(max(nominal[name], low), high)
        if name in delays:
            ends = 0.0, high + min(problem.steps / 4 + 1, _LONGEST_DELAY) * problem.dt
            axes.append(_Axis(name, middle, (low, high), ends, True, problem.dt * problem.discrete))
        elif name in problem.params and any(used) and (low or high):
            if low * high > 0:
                ends = (low / _REACH, high * _REACH) if low > 0 else (low * _REACH, high / _REACH)
            else:  # one that is never negative is not made so, nor the reverse
                ends = low * _REACH, high * _REACH
            axes.append(_Axis(name, middle, (low, high), ends))
    return axes


class _Probe:
    """Runs one group of scenarios with some quantities moved. All its calls share one kernel."""

    def __init__(self, bench: Bench, axes: Sequence[_Axis], drawn: Scenarios, hard: Scenarios, points: int) -> None:
        problem = self.problem = bench.problem
        # The integration step is chosen from a problem's scenarios, so these must include the extremes.
        extremes = tuple({axis.name: end} for axis in axes for end in axis.ends if not axis.is_delay)
        stressed = replace(problem, cases=extremes) if extremes else problem
        self.bench = dataclasses.replace(bench, problem=stressed, margins=LenientMargins(problem, bench.controller))
        columns = dict(zip(problem.quantities, drawn.joined(hard).quantities(problem), strict=True))
        every = drawn.joined(hard).fixing({axis.name: columns[axis.name] for axis in axes})
        self.widest = every.take([0]).fixing({axis.name: axis.at(0.999) for axis in axes if axis.is_delay})
        work = points * (self.bench.episode_work(every.joined(self.widest)) + bench.margin_work)
        self.fair = min(affordable(problem, _WORK / work, _GROUP), len(drawn))
        self.group = every.take([*range(self.fair), *range(len(drawn), len(every))][: 2 * self.fair])

    def faults(self, points: Sequence[Mapping[str, float]]) -> dict[str, np.ndarray]:
        """For each thing that can break, whether it does: points × scenarios."""
        table = np.vstack([*(self.group.fixing(point).table for point in points), self.widest.table])
        scenarios, shape = Scenarios(self.group.names, table), (len(points), len(self.group))

        def grouped(values: np.ndarray) -> np.ndarray:
            return values[0, :-1].reshape(shape)

        flat, scoring = self.bench.score(scenarios), self.problem.scoring
        values = [grouped(each) for each in flat.values]
        scores = Scores(self.problem, values, grouped(flat.steps), grouped(flat.outcome), 0.0, self.fair)
        found = {_UNSTABLE: np.zeros(shape, bool), _FAILS: scores.outcome >= Outcome.FAILURE}
        if scoring.can_succeed:
            found["success in time"] = scores.outcome != Outcome.SUCCESS
        for limit in scoring.requirements:
            each = is_worst_case(self.problem, limit.formula)
            excess = scores.excess(limit, values if each else [column[:, None] for column in scores.combined])
            label = limit.formula.label if stability_measure(self.problem, limit) is None else _UNSTABLE
            found[label] = found.get(label, False) | np.broadcast_to(excess > 0, shape)
        return found


def _search(
    probe: _Probe, axes: Sequence[_Axis], missed: Collection[str]
) -> dict[tuple[str, bool, int], tuple[float, str]]:
    """The last good place and what breaks beyond it, by (name, whether only stability counts, direction)."""
    keys = [(axis, strict, side) for axis in axes for strict, side in product((False, True), (-1, 1))]
    good, bad, causes = dict.fromkeys(keys, 0.0), dict.fromkeys(keys, 0.0), dict.fromkeys(keys, "")
    places = {key: key[2] * _LADDER for key in keys}
    for _ in range(1 + _REFINEMENTS):
        moves = list(dict.fromkeys((key[0].name, key[0].at(place)) for key in places for place in places[key]))
        faults = probe.faults([{}, *({name: value} for name, value in moves)])
        # What is broken as declared says nothing about moving away from there.
        broken = {label: (flags[1:] & ~flags[0]).any(axis=1) for label, flags in faults.items() if label not in missed}
        rows = {move: row for row, move in enumerate(moves)}
        for key, tried in places.items():
            axis, strict, _ = key
            for place in tried:
                row = rows[axis.name, axis.at(place)]
                if cause := next((k for k in ((_UNSTABLE, _FAILS) if strict else broken) if broken[k][row]), ""):
                    bad[key], causes[key] = place, cause
                    break
                good[key] = place
        places = {key: good[key] + (bad[key] - good[key]) * _FINER for key in keys if causes[key]}
    return {
        (axis.name, strict, side): (good[axis, strict, side], causes[axis, strict, side]) for axis, strict, side in keys
    }


def tolerances(
    bench: Bench, scenarios: Scenarios, hardest: Sequence[Scenario], missed: Collection[str]
) -> tuple[tuple[Tolerance, ...], FailureMap]:
    """Each point is judged on the first of `scenarios`, and on the `hardest` that the verdict found.

    Specs that it `missed` have no edge to find, but they show on the map.
    """
    problem, axes = bench.problem, _axes(bench.problem, scenarios)
    drawn = scenarios.take(slice(sets.whole_rounds(problem, _GROUP)))
    hard = drawn.take(slice(0))
    if hardest and problem.is_random:
        hard = sets.listed(problem, hardest, np.random.default_rng(0))
    edges: dict[tuple[str, bool, int], tuple[float, str]] = {}
    for delays in (False, True):
        if chosen := [axis for axis in axes if axis.is_delay == delays]:
            points = len(chosen) * (2 * len(_LADDER) + 4 * _REFINEMENTS * len(_FINER))
            edges |= _search(_Probe(bench, chosen, drawn, hard, points), chosen, missed)

    def span(axis: _Axis, strict: bool) -> tuple[Edge, Edge]:
        low, high = (
            Edge(axis.at(edges[axis.name, strict, side][0]), edges[axis.name, strict, side][1]) for side in (-1, 1)
        )
        return low, high

    found = tuple(
        Tolerance(name=a.name, nominal=a.nominal, declared=a.declared, specs=span(a, False), stable=span(a, True))
        for a in axes
    )

    def interest(axis: _Axis) -> tuple[bool, bool, float]:
        """First those that are uncertain, then those that the user gave a value, then the touchiest."""
        room = min(abs(edges[axis.name, False, side][0]) for side in (-1, 1))
        return axis.declared[0] == axis.declared[1] or room == 1, not any(axis.declared), room

    pair = sorted(axes, key=interest)[:2]
    places = [[edges[axis.name, True, side][0] for side in (-1, 1)] for axis in pair]
    specs = [[edges[axis.name, False, side][0] for side in (-1, 1)] for axis in pair]
    return found, _map(_Probe(bench, pair, drawn, hard.take(slice(0)), _GRID**2), pair, specs, places)


def _ticks(axis: _Axis, specs: Sequence[float], stable: Sequence[float]) -> list[float]:
    """Evenly spaced values that take in the declared range and the edge of the specs, and if near, of stability."""
    reach = [
        min(1.3 * max(abs(near), min(abs(far), 4 * abs(near)), 0.1), 1) for near, far in zip(specs, stable, strict=True)
    ]
    low, high = min(axis.at(-reach[0]), axis.declared[0]), max(axis.at(reach[1]), axis.declared[1])
    ticks = np.geomspace(low, high, _GRID) if low * high > 0 and not axis.is_delay else np.linspace(low, high, _GRID)
    return np.unique(np.round(ticks / axis.unit) * axis.unit if axis.unit else ticks).tolist()


def _map(
    probe: _Probe, pair: Sequence[_Axis], specs: Sequence[list[float]], stable: Sequence[list[float]]
) -> FailureMap:
    (first, second), (across, up) = pair, map(_ticks, pair, specs, stable)
    faults = probe.faults([{first.name: x, second.name: y} for y, x in product(up, across)])

    def shares(*flags: np.ndarray) -> list[list[float]]:
        return (~np.any(flags, axis=0)).mean(axis=1).reshape(len(up), len(across)).tolist()

    return FailureMap(
        names=(first.name, second.name),
        values=(across, up),
        declared=(first.declared, second.declared),
        specs=shares(*faults.values()),
        stable=shares(faults[_UNSTABLE], faults[_FAILS]),
    )
