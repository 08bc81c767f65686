"""Closing a diagram's loops one at a time, from the inside out.

For each loop, a coarse spread of laws of both signs is tried at crossovers from very slow to very fast, and a brisk
one of the robust ones is kept. So a plant's sign, units and time scale make no difference.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evocontrol.controllers.diagram.block import DiagramBlock
from evocontrol.controllers.diagram.filters import LeadLag
from evocontrol.controllers.diagram.pid import Pid
from evocontrol.controllers.diagram.static import Gain, LookupTable
from evocontrol.linear.assembly import Plants
from evocontrol.linear.default_margin import USUAL_PEAK
from evocontrol.run.first_guess.trials import Genes, Trials

# Laws to try at each crossover frequency ω: kp |P|, ω Ti and ω Td. The plant may need little lead, or much.
_PI_SHAPES = ((0.15, 0.25, 0.0), (0.5, 1.0, 0.0), (0.9, 6.0, 0.0))
_PID_SHAPES = ((0.15, 0.25, 0.1), (0.5, 1.0, 0.2), (0.9, 5.0, 0.3), (0.6, 6.0, 1.4), (0.3, 12.0, 3.0))
_P_SHAPES = ((0.3, 1.0, 0.0), (1.0, 1.0, 0.0))
_LEAD_LAG_SHAPES = ((1.0, 1.0, 1.0), (0.33, 3.0, 0.33), (9.0, 4.0, 40.0))  # k |P|, ω lead and ω lag
_INNER_PEAK = 1.4  # an inner loop leaves room for those around it, whose feedback passes through it too
_NO_WORSE = 1.1  # times the open loop's growth, which is only roughly known


class _Tuned(NamedTuple):
    genes: dict[str, float]
    crossover: float  # rad/s
    is_robust: bool


class LoopClosing:
    """`starts` are the first guesses, and `centres` those of each single loop with all others open."""

    def __init__(self, trials: Trials, known: Genes) -> None:
        self._trials, self._netlist, self._known = trials, trials.netlist, dict(known)
        netlist, dt = self._netlist, trials.problem.dt
        # Later blocks lie nearer to the plant.
        self._order = [n for n in reversed(range(len(netlist.blocks))) if self._unit(n) and self._may_be_loop(n)]
        self._outer = {n: netlist.upstream(netlist.sinks[n]) for n in range(len(netlist.blocks))}
        slowest = min(3 / trials.problem.steps, 0.03)
        self._frequencies = np.geomspace(slowest, 1.0, int(5 * np.log10(1 / slowest)) + 1) / dt
        tuned = self._each_alone()
        self.centres = _joined({n: each for n, each in tuned.items() if not self._is_nested(n)})
        if len(tuned) > 1 and not (all(each.is_robust for each in tuned.values()) and self._is_stable(_joined(tuned))):
            tuned = self._one_after_another(tuned)
        # A gain that may have either sign is better left at 0 than at a value that nothing supports.
        tuned = {n: each for n, each in tuned.items() if each.is_robust or isinstance(netlist.blocks[n], Pid)}
        self.starts = self._known | _joined(tuned)
        self.centres = {name: value for name, value in self.centres.items() if value * self.starts.get(name, 0) > 0}
        self.crossovers = {number: each.crossover for number, each in tuned.items()}

    def _unit(self, number: int) -> dict[str, float]:
        """The genes that give a block a gain of 1. Empty if it has no gain to tune."""
        block, setting = self._netlist.blocks[number], self._trials.setting
        if isinstance(block, LookupTable):  # of another block's output it is a static map, and else a factor
            is_map = bool(self._netlist.feeding(self._netlist.sinks[number]) & set(self._netlist.integrals))
            values = enumerate(block.points if is_map else np.ones(len(block.points)))
            return {name: own for n, value in values for name, own in setting(block, {"value": value}, n).items()}
        if isinstance(block, Pid):
            return setting(block, {"kp": 1.0}) or setting(block, {"ki": 1.0})
        return setting(block, {"k": 1.0}) if isinstance(block, Gain | LeadLag) else {}

    def _may_be_loop(self, number: int) -> bool:
        block, reads = self._netlist.blocks[number], self._netlist.features_behind(self._netlist.sinks[number])
        return isinstance(block, LookupTable) or not reads.isdisjoint(self._trials.driven)

    def _is_nested(self, number: int) -> bool:
        return any(other in self._outer[number] or number in self._outer[other] for other in self._order)

    def _is_stable(self, genes: Genes) -> bool:
        return not self._trials.robustness([{**self._known, **genes}], self._trials.nominal)[0, 0]

    def _each_alone(self) -> dict[int, _Tuned]:
        tuned: dict[int, _Tuned] = {}
        for number in self._order:
            if self._unit(number).keys().isdisjoint({*_joined(tuned), *self._known}):  # it may share them
                inner = _joined({n: each for n, each in tuned.items() if self._is_inner(n, number)})
                tuned |= {number: found} if (found := self._tuned(number, inner, _joined(tuned))) else {}
        return tuned

    def _is_inner(self, number: int, outer: int) -> bool:
        """Whether a block, or one that shares its genes, lies between another and the plant."""
        own = self._unit(number)
        return any(outer in self._outer[n] for n in self._order if not own.keys().isdisjoint(self._unit(n)))

    def _one_after_another(self, alone: dict[int, _Tuned]) -> dict[int, _Tuned]:
        """Loops that need each other, or that fight. Each is tuned with all those closed that have come out robust."""
        tuned, left = dict[int, _Tuned](), list(alone)
        while left:
            ready = [n for n in left if not any(self._is_inner(other, n) for other in left if other != n)] or left
            found = {}
            for number in ready:
                found[number] = self._tuned(number, _joined(tuned), _joined(alone)) or alone[number]
                if found[number].is_robust:
                    break
            else:
                number = ready[0]
            tuned[number] = found[number]
            left.remove(number)
        return tuned

    def _tuned(self, number: int, closed: Genes, taken: Genes) -> _Tuned | None:
        """None if no loop passes through the block. The genes that are `taken` belong to other loops."""
        trials, block = self._trials, self._netlist.blocks[number]
        if not (self._sees_a_loop(number, closed) or (block.ports and self._linked(number, closed, taken))):
            return None
        closed = {**self._known, **closed}
        if not (whole := self._best(number, closed, trials.nominal)) or not block.points:
            return whole
        axis = trials.form.signals_at_rest(
            list(trials.features(trials.spread).T), dict(zip(trials.form.gene_names, trials.row(closed), strict=True)),
            self._netlist.sinks[number][-1:],
        )[0]  # fmt: skip
        genes = dict(whole.genes)
        for place, point in enumerate(block.points if np.ptp(axis) else ()):
            nearest = trials.spread.take(np.abs(axis - point).argmin(keepdims=True))
            if (own := self._best(number, closed, nearest)) and own.is_robust:
                at_point = trials.setting(block, dict.fromkeys(block.parameter_names(), 0.0), place)
                genes |= {name: value for name, value in own.genes.items() if name in at_point}
        return whole._replace(genes=genes)

    def _sizes(self, number: int, closed: Genes, plants: Plants) -> tuple[np.ndarray, np.ndarray]:
        """The frequencies that the block is fast enough for, and the size there of the loop through it."""
        block = self._netlist.blocks[number]
        frequencies = self._frequencies[self._frequencies * self._trials.form.period(block) <= 1 + 1e-9]
        frequencies = frequencies if len(frequencies) else np.array([0.3 / self._trials.form.period(block)])
        sizes = self._trials.gain_seen({**self._known, **closed}, self._unit(number), plants, frequencies)
        is_integral = isinstance(block, Pid) and not self._trials.setting(block, {"kp": 1.0})
        return frequencies, sizes * frequencies if is_integral else sizes

    def _sees_a_loop(self, number: int, closed: Genes) -> bool:
        return bool((self._sizes(number, closed, self._trials.nominal)[1] > 1e-100).any())

    def _linked(self, number: int, closed: Genes, taken: Genes) -> bool:
        """Gives a gain of 1 to each other block that stands in series with this one. Returns whether there are any."""
        others = [n for n in range(len(self._netlist.blocks)) if not isinstance(self._netlist.blocks[n], Pid)]
        links = [unit for n in others if n != number and (unit := self._unit(n)) and unit.keys().isdisjoint(taken)]

        def with_links(chosen: list[dict[str, float]]) -> dict[str, float]:
            return {name: value for unit in chosen for name, value in unit.items()} | dict(closed)

        if not (links and self._sees_a_loop(number, with_links(links))):
            return False
        for link in list(links):
            if self._sees_a_loop(number, with_links(fewer := [other for other in links if other is not link])):
                links = fewer
        self._known |= {name: value for unit in links for name, value in unit.items()}
        return True

    def _best(self, number: int, closed: Genes, plants: Plants) -> _Tuned | None:
        """A brisk one of the robust laws, or else the least fragile."""
        trials, block = self._trials, self._netlist.blocks[number]
        if isinstance(block, Pid) and block.loops:
            return None  # of loops that add up, none is stable alone
        tried = [
            (values, frequency)
            for frequency, size in zip(*self._sizes(number, closed, plants), strict=True)
            if 1e-100 < size < 1e100
            for values in _laws(block, frequency, size)
        ]
        if not tried:
            return None
        # The plant's inputs hardly show how well an outer loop is damped, and show other cascades' peaks too. They
        # show no peak at all while the plant waits for an outer loop to stabilise it.
        is_outer = any(self._is_inner(other, number) for other in self._order)
        at = block.name if block.ports and (is_outer or self._is_nested(number)) else None
        genes = [trials.setting(block, values) for values, _ in tried]
        growth, peak = trials.robustness([closed, *({**closed, **own} for own in genes)], plants, at)
        is_inner = any(outer in self._order for outer in self._outer[number])
        # One loop of a cascade may be unable to stabilise the plant alone, as a rate loop on a pendulum is.
        allowed = growth[0] * _NO_WORSE if self._is_nested(number) and growth[1:].min() > 0 else 0.0
        grades = np.where(growth[1:] > allowed, 1e6 * (1 + growth[1:]), peak[1:])
        robust = np.flatnonzero(grades <= max(_INNER_PEAK if is_inner else USUAL_PEAK, grades.min())).tolist()
        # An outer loop asks its inner one for speed. A loop on its own is judged by how it rejects a load.
        speed = next(name for name in ("kp" if is_inner else "ki", "kp", "ki", "k") if name in tried[0][0])
        robust.sort(key=lambda n: abs(tried[n][0][speed]))
        chosen = robust[-1 if is_inner else len(robust) * 3 // 4]
        return _Tuned(genes[chosen], tried[chosen][1], bool(grades[chosen] < 1e6))


def _joined(tuned: dict[int, _Tuned]) -> dict[str, float]:
    return {name: value for each in tuned.values() for name, value in each.genes.items()}


def _laws(block: DiagramBlock, frequency: float, size: float) -> Iterator[dict[str, float]]:
    """Parameters that cross over near this frequency, at which the rest of the loop has this size."""
    terms = block.terms if isinstance(block, Pid) else "p"
    shapes = _PID_SHAPES if "d" in terms else _PI_SHAPES if terms == "pi" else _P_SHAPES
    for share, first, second in _LEAD_LAG_SHAPES if isinstance(block, LeadLag) else shapes:
        for gain in (share / size, -share / size):
            if isinstance(block, LeadLag):
                yield {"k": gain, "lead": first / frequency, "lag": second / frequency}
            elif isinstance(block, Pid):
                gains = {"kp": gain, "ki": gain * frequency / first, "kd": gain * second / frequency}
                yield {name: gains[name] for name in gains if name[1] in terms} | {"tf": second / frequency / 10}
            else:
                yield {"k": gain, "value": gain}
