"""How far each param and delay can move before something breaks, and a map of where."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from evocontrol.engine.scores import Scores
from evocontrol.model import scenarios as sets
from evocontrol.model.metrics import Outcome
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import TracedProblem, sensor_delay
from evocontrol.validation.findings import Edge, FailureMap, Scenario, Tolerance
from evocontrol.validation.judging import is_worst_case
from evocontrol.validation.setup import ValidationSetup
from evocontrol.validation.stability import LenientMargins, stability_measure

_REACH = 10.0  # a param is tried up to this factor beyond its declared range
_LONGEST_DELAY = 2000  # steps beyond the declared one
_LADDER = np.geomspace(0.002, 1, 12)
_FINER = np.arange(1, 6) / 6
_GROUP = 16  # scenarios at each value of a swept quantity
_LEAST_GROUP = 4  # where episodes are expensive
_PATIENCE = 10  # times an effort's work, beyond which sensors without a delay are not each given one
_UNSTABLE, _FAILS, _LATE = "stability", "failure", "success in time"
Fault: TypeAlias = int | str  # a requirement's number, or one of those three


class Resolution(NamedTuple):
    refinements: int
    grid: int  # points along a side of the map
    work: float  # operations for the params, again for the delays, and again for the map
    idle_sensor_delays: bool  # whether to try a delay on each sensor that has none, or only on the first
    stride: int = 1  # through the ladder
    one_kernel: bool = False  # it runs slower than three that each vary less, but compiles once


FULL = Resolution(2, 15, 3e10, True)
QUICK = Resolution(1, 11, 4e9, False, one_kernel=True)
ROUGH = Resolution(0, 7, 1e9, False, stride=3)  # enough to place the map, but not to state edges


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
    delays, nominal, axes = problem.delays, sets.nominal(problem), []
    ends_of = dict(zip(problem.quantities, problem.draw([np.array([0.0, 1.0])] * len(nominal)), strict=True))
    uses = problem.motion.used(1), problem.sensing.used(1)
    for name, values, *used in zip(problem.quantities, scenarios.quantities(problem), *uses, strict=True):
        # Where a distribution has ends, the sample only comes near to them.
        low, high = (
            float(next((end for end in np.ravel(ends_of[name]) if abs(end - seen) <= 0.01 * np.ptp(values)), seen))
            for seen in (values.min(), values.max())
        )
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
    """Runs one group of scenarios with some quantities moved."""

    def __init__(
        self, setup: ValidationSetup, axes: Sequence[_Axis], drawn: Scenarios, hard: Scenarios, work: float
    ) -> None:
        """`work` is what one point may take. The group is as many of `drawn` as that allows, then the `hard` ones."""
        problem = self.problem = setup.problem
        self.setup = dataclasses.replace(setup, margins=LenientMargins(problem, setup.controller))
        every = drawn.joined(hard)
        self.declared = {axis.name: axis.declared for axis in axes}
        columns = dict(zip(problem.quantities, every.quantities(problem), strict=True))
        every = every.fixing({axis.name: columns[axis.name] for axis in axes})
        # The engine sizes its integrator and delay lines to a batch. With these in each, all calls share one kernel.
        ends = [every.take([0]).fixing({axis.name: axis.at(place)}) for axis in axes for place in (-1, 0.999)]
        self.extremes = reduce(Scenarios.joined, ends)
        each = self.setup.episode_work(every.joined(self.extremes)) + setup.margin_work
        self.random_count = min(sets.whole_rounds(problem, int(np.clip(work / each, _LEAST_GROUP, _GROUP))), len(drawn))
        self.group = every.take([*range(self.random_count), *range(len(drawn), len(every))][: 2 * self.random_count])

    def faults(self, points: Sequence[Mapping[str, float]], missed: Collection[int]) -> dict[Fault, np.ndarray]:
        """For each thing that can break, whether it does: points × scenarios."""
        table = np.vstack([*(self.group.fixing(point).table for point in points), self.extremes.table])
        shape, scoring = (len(points), len(self.group)), self.problem.scoring

        def grouped(values: np.ndarray) -> np.ndarray:
            return values[0, : -len(self.extremes)].reshape(shape)

        flat = self.setup.score(Scenarios(self.group.names, table))
        values = [grouped(each) for each in flat.values]
        scores = Scores.of(self.problem, values, grouped(flat.steps), grouped(flat.outcome), self.random_count)
        found: dict[Fault, np.ndarray] = {_UNSTABLE: np.zeros(shape, bool), _FAILS: scores.outcome >= Outcome.FAILURE}
        if scoring.can_succeed:
            found[_LATE] = scores.outcome != Outcome.SUCCESS
        inside = [all(self.declared[k][0] <= v <= self.declared[k][1] for k, v in point.items()) for point in points]
        for number, limit in enumerate(scoring.requirements):
            if is_worst_case(self.problem, limit.formula):
                broken = scores.excess(limit, values) > 0
            else:  # a mean is one over all the declared range, so within that the verdict has the say
                broken = np.where(inside, number in missed, scores.excess(limit, scores.combined) > 0)[:, None]
            fault = number if stability_measure(self.problem, limit) is None else _UNSTABLE
            found[fault] = found.get(fault, False) | np.broadcast_to(broken, shape)
        return found

    def text(self, fault: Fault) -> str:
        return fault if isinstance(fault, str) else self.problem.scoring.requirements[fault].formula.label


@dataclass
class _Bracket:
    """The search for one edge: on one side of an axis, for any break or only for a `fatal` one."""

    axis: _Axis
    side: int
    fatal: bool
    good: float = 0.0
    bad: float = 0.0
    cause: str = ""

    @property
    def edge(self) -> Edge:
        return Edge(self.axis.at(self.good), self.cause)


def _narrow(probe: _Probe, brackets: Sequence[_Bracket], missed: Collection[int], effort: Resolution) -> None:
    trials = [(bracket, bracket.side * _LADDER[effort.stride - 1 :: effort.stride]) for bracket in brackets]
    for _ in range(1 + effort.refinements):
        moves = dict.fromkeys((each.axis.name, each.axis.at(place)) for each, places in trials for place in places)
        faults = probe.faults([{}, *({name: value} for name, value in moves)], missed)
        # What is broken as declared says nothing about moving away from there.
        broken = {fault: (flags[1:] & ~flags[0]).any(axis=1) for fault, flags in faults.items() if fault not in missed}
        causes = {move: [fault for fault in broken if broken[fault][row]] for row, move in enumerate(moves)}
        for bracket, places in trials:
            for place in places:
                found = causes[bracket.axis.name, bracket.axis.at(place)]
                if found and (not bracket.fatal or found[0] in (_UNSTABLE, _FAILS)):
                    bracket.bad, bracket.cause = place, probe.text(found[0])
                    break
                bracket.good = place
        trials = [(each, each.good + (each.bad - each.good) * _FINER) for each in brackets if each.cause]


def tolerances(
    setup: ValidationSetup,
    scenarios: Scenarios,
    hardest: Sequence[Scenario],
    missed: Collection[int],
    effort: Resolution,
) -> tuple[tuple[Tolerance, ...], FailureMap]:
    """Each point is judged on the first of `scenarios`, and on the `hardest` that the verdict found.

    Specs that it `missed`, by their numbers, have no edge to find, but they show on the map.
    """
    problem, axes = setup.problem, _axes(setup.problem, scenarios)
    points = 2 * len(_LADDER) + 4 * effort.refinements * len(_FINER)  # for each axis
    least_work = len(axes) * points * _LEAST_GROUP * (setup.episode_work(scenarios) + setup.margin_work)
    if not effort.idle_sensor_delays or least_work > _PATIENCE * effort.work:
        idle = set(map(sensor_delay, problem.interface.readings[1:]))
        axes = [axis for axis in axes if axis.name not in idle or any(axis.declared)]
    drawn = scenarios.take(slice(sets.whole_rounds(problem, _GROUP)))
    hard = none = drawn.take(slice(0))
    if hardest and problem.is_random:
        hard = sets.listed(problem, hardest, np.random.default_rng(0))
    # For each axis: down and up for the specs, then down and up for stability.
    found = {axis: [_Bracket(axis, side, fatal) for fatal, side in product((False, True), (-1, 1))] for axis in axes}
    for delays in (False, True):
        if chosen := [axis for axis in axes if axis.is_delay == delays]:
            probe = _Probe(
                setup, axes if effort.one_kernel else chosen, drawn, hard, effort.work / points / len(chosen)
            )
            _narrow(probe, [bracket for axis in chosen for bracket in found[axis]], missed, effort)

    def interest(axis: _Axis) -> tuple[bool, bool, float]:
        """First those that are uncertain and matter, then those that the user gave a value, then the touchiest."""
        broken, spread = [bracket for bracket in found[axis] if bracket.cause], np.ptp(axis.declared)
        rooms = [abs(each.edge.value - axis.nominal) / spread if spread else abs(each.good) for each in broken]
        return not (spread and broken), not any(axis.declared), min(rooms, default=np.inf)

    pair = sorted(axes, key=interest)[:2]
    probe = _Probe(setup, axes if effort.one_kernel else pair, drawn, none, effort.work / effort.grid**2)
    spans = [
        Tolerance(
            name=axis.name,
            nominal=axis.nominal,
            declared=axis.declared,
            specs=(a.edge, b.edge),
            stable=(c.edge, d.edge),
        )
        for axis, (a, b, c, d) in found.items()
    ]
    return tuple(spans), _map(probe, pair, [_ticks(axis, found[axis], effort.grid) for axis in pair], missed)


def _ticks(axis: _Axis, brackets: Sequence[_Bracket], count: int) -> list[float]:
    """Evenly spaced values that take in the declared range and the edges of the specs, and if near, of stability."""
    near, far = np.abs([bracket.good for bracket in brackets]).reshape(2, 2)
    down, up = np.clip(1.3 * np.minimum(far, 4 * near), 0.13, 1)
    low, high = min(axis.at(-down), axis.declared[0]), max(axis.at(up), axis.declared[1])
    ticks = np.geomspace(low, high, count) if low * high > 0 and not axis.is_delay else np.linspace(low, high, count)
    return np.unique(np.round(ticks / axis.unit) * axis.unit if axis.unit else ticks).tolist()


def _map(probe: _Probe, pair: Sequence[_Axis], ticks: Sequence[list[float]], missed: Collection[int]) -> FailureMap:
    (first, second), (across, up) = pair, ticks
    faults = probe.faults([{first.name: x, second.name: y} for y, x in product(up, across)], missed)

    def shares(*flags: np.ndarray) -> list[list[float]]:
        return (~np.any(flags, axis=0)).mean(axis=1).reshape(len(up), len(across)).tolist()

    return FailureMap(
        names=(first.name, second.name),
        values=(across, up),
        declared=(first.declared, second.declared),
        specs=shares(*faults.values()),
        stable=shares(faults[_UNSTABLE], faults[_FAILS]),
    )
