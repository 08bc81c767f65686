"""Signals passed through a diagram once, each with a record of how the integrals upstream act on it.

Anti-windup and hand-over ask the same thing of a diagram: how far must this integral move, for a signal further on to
have a certain value? So each signal carries, for each integral that reaches it, its slope by that integral's output,
and what limits have taken from it on the way.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from evocontrol.controllers.diagram.block import Values
from evocontrol.controllers.diagram.netlist import Netlist
from evocontrol.controllers.diagram.static import LookupTable
from evocontrol.trace.derivatives import jacobian
from evocontrol.trace.graph import Graph
from evocontrol.trace.signal import LOGICAL, Signal

_TINY = 1e-30  # keeps a division by a slope of 0 finite, in float32 too
_STEEPEST = 1e9  # stands for an infinite slope, as of a square root at 0
_STEPWISE = LOGICAL | {"sign", "floor", "ceil", "inf"}


class Effect(NamedTuple):
    """Of one integral on one signal."""

    slope: Any  # with every limit bypassed
    excess: Any  # the signal, less what it would be with every limit bypassed


class Tracked(NamedTuple):
    value: Any
    effects: Mapping[int, Effect] = {}  # by the number of the integral's block

    def changed_to(self, value: Any) -> Tracked:
        """The signal after a limit or a selector, which has put this value in its place."""
        if value is self.value:
            return self
        moved = value - self.value
        return Tracked(value, {n: Effect(slope, excess + moved) for n, (slope, excess) in self.effects.items()})


OWN_EFFECT = Effect(1.0, 0.0)


class Flow:
    """One pass through a diagram. Each block's output is `put` before a sink that takes it is asked for."""

    def __init__(self, netlist: Netlist, features: Iterable[Any], previous: Iterable[Any]) -> None:
        self._netlist, wiring = netlist, netlist.wiring
        self._values = dict(enumerate(map(Tracked, features)))
        self._values |= enumerate(map(Tracked, [*previous, *wiring.constants]), sum(wiring.arguments[:2]))

    def put(self, number: int, output: Tracked) -> None:
        self._values[self._netlist.wiring.arguments[0] + number] = output

    def output(self, number: int) -> Any:
        return self._values[self._netlist.wiring.arguments[0] + number].value

    def at(self, sinks: Sequence[int]) -> list[Tracked]:
        wiring, values = self._netlist.wiring, self._values
        first, functions = wiring.first_operation, wiring.functions
        for number in sorted(wiring.needed(sinks) - values.keys()):
            name, places = wiring.operations[number - first]
            operands = [values[place] for place in places]
            values[number] = self._tracked(name, operands, functions[name](*(each.value for each in operands)))
        return [values[wiring.outputs[sink]] for sink in sinks]

    def entering(self, number: int, slots: Values, period: float) -> tuple[list[Any], Values, dict[int, Effect]]:
        """A block's signals, its parameters, and the effects that it passes on."""
        block, signals = self._netlist.blocks[number], self.at(self._netlist.sinks[number])
        if isinstance(block, LookupTable):  # beyond its ends, it follows its axis no further
            signals = [signals[0].changed_to(np.clip(signals[0].value, block.points[0], block.points[-1]))]
        parameters = block.scheduled(slots, signals[-1].value)
        effects = self.weighted(signals, block.partials(parameters, period))
        return [signal.value for signal in signals[: block.ports]], parameters, effects

    def _tracked(self, name: str, operands: Sequence[Tracked], value: Any) -> Tracked:
        if name in _STEPWISE or name.startswith("table") or not any(operand.effects for operand in operands):
            return Tracked(value)
        if name in ("min", "max", "where"):
            a, b = operands[-2:]
            return _selected(operands[0].value if name == "where" else value == a.value, a, b, value)
        partials = _partial_derivatives(name, len(operands))([operand.value for operand in operands])
        if name not in ("add", "sub", "neg", "mul"):
            partials = [np.clip(slope, -_STEEPEST, _STEEPEST) for slope in partials]
        return Tracked(value, self.weighted(operands, partials))

    def weighted(self, signals: Sequence[Tracked], partials: Sequence[Any]) -> dict[int, Effect]:
        """The effects on what follows these signals with these partial derivatives."""
        paths: dict[int, list[Effect]] = {}
        for signal, slope in zip(signals, partials, strict=False):
            for number, effect in signal.effects.items() if slope is not None else ():
                paths.setdefault(number, []).append(
                    Effect(*(part if is_zero(part) else slope * part for part in effect))
                )
        found = {}
        for number, effects in paths.items():
            slope, excess = (sum(parts[1:], parts[0]) for parts in zip(*effects, strict=True))
            is_shared = not self._netlist.rivals[number].isdisjoint(paths)
            # A piecewise law is a sum of parts, of which most are at their limits. That is no saturation.
            found[number] = Effect(slope, excess if is_shared or len(effects) == 1 else slope * _least_move(effects))
        return found

    def needed_move(self, number: int, aims: Sequence[Tracked], sizes: Sequence[float]) -> Any:
        """How far this block's output must move, for signals to reach the values that they have been `changed_to`.

        Where it shares them with other integrals, as in a mixer, that is the least-squares answer for signals of
        these `sizes`. Where it has several to itself, as in split-range control, it stays put while any follows it.
        """
        own = [(aim, size) for aim, size in zip(aims, sizes, strict=True) if number in aim.effects]
        effects = [aim.effects[number] for aim, _ in own]
        if len(own) < 2 or all(self._netlist.rivals[number].isdisjoint(aim.effects) for aim, _ in own):
            return _least_move(effects)
        weights = [effect.slope * (own[0][1] / size) ** 2 for effect, (_, size) in zip(effects, own, strict=True)]
        slope, excess = (sum(map(np.multiply, weights, parts)) for parts in zip(*effects, strict=True))
        return excess * (1 / (slope + _TINY))


def is_zero(value: Any) -> bool:
    """Whether it is 0 whatever the signals are."""
    return not isinstance(value, Signal) and not np.any(value)


def _least_move(effects: Sequence[Effect]) -> Any:
    """Of the moves that would each remove one effect's excess, the least; or 0, if they differ in sign."""
    if not effects or any(is_zero(effect.excess) for effect in effects):
        return 0.0
    moves = [excess * (slope / (slope * slope + _TINY)) for slope, excess in effects]
    least, most = reduce(np.minimum, moves), reduce(np.maximum, moves)
    return moves[0] if len(moves) == 1 else np.maximum(least, np.minimum(most, 0.0))


def _selected(takes_first: Any, a: Tracked, b: Tracked, value: Any) -> Tracked:
    """A clip, a selector or a switch. To an integral on the side that is not taken, it acts as a limit does."""
    first, second = a.changed_to(value).effects, b.changed_to(value).effects
    on_both_sides = {
        number: Effect(*(where(takes_first, *parts) for parts in zip(first[number], second[number], strict=True)))
        for number in sorted(first.keys() & second.keys())
    }
    return Tracked(value, {**first, **second, **on_both_sides})


def where(condition: Any, then: Any, otherwise: Any) -> Any:
    """As `np.where`, but of plain numbers it gives a plain number."""
    chosen = np.where(condition, then, otherwise)
    return chosen[()] if isinstance(chosen, np.ndarray) else chosen


@cache
def _partial_derivatives(name: str, arity: int) -> Graph:
    return jacobian(Graph((arity,), (), ((name, tuple(range(arity))),), (arity,)), 0)
