"""Where a search for a diagram's genes begins: around the survey's first guess, or else as wide as its signals."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evocontrol.controllers.diagram.block import DiagramBlock
from evocontrol.controllers.diagram.filters import HIGHEST_NOTCH, SHORTEST_FILTER, Notch
from evocontrol.controllers.diagram.pid import Pid
from evocontrol.controllers.diagram.sizes import Sizes, signal_sizes
from evocontrol.controllers.diagram.static import LookupTable, Perceptron
from evocontrol.controllers.genes import Gene, free_gene

if TYPE_CHECKING:
    from evocontrol.controllers.diagram.form import DiagramForm
    from evocontrol.controllers.family import Survey

HAIR = 1e-12  # half the range of a gene that is held where it is
TIMES = ("tf", "tau", "lead", "lag")  # the parameters that are time constants
_SPREAD = 10.0  # a search starts within this factor of a guess, and may leave
_NOTCH_SPREAD = 2.0  # likewise for a notch's frequency, which is of no use far from its resonance


class FirstGuess(NamedTuple):
    """By the genes' names. What it leaves out is taken from the sizes of the signals."""

    starts: Mapping[str, float] = {}
    # Of a PID's genes: the best values for its loop with no rival closed. A search's coordinates are laid round these.
    centres: Mapping[str, float] = {}


def usual_start(block: DiagramBlock, parameter: str, period: float) -> float:
    """With nothing known of the plant: no gain, and filters that do little."""
    if isinstance(block, Notch):
        return {"hz": 0.25 / period, "damping": 0.5, "depth": 0.3}[parameter]
    name = parameter.rpartition(".")[2]
    return period if name in TIMES else float(name == "b")


def gene_ranges(form: DiagramForm, survey: Survey, guess: FirstGuess) -> list[Gene]:
    ranges, genes = _Ranges(form, survey, guess), dict[str, Gene]()
    for number, block in enumerate(form.netlist.blocks):
        for parameter in block.parameter_names():
            for name in form.netlist.genes_of(block, parameter):
                genes[name] = genes.get(name) or ranges.of(number, parameter, name)
    for stated in form.stated:
        start = guess.starts.get(stated.name, stated.start)
        genes[stated.name] = replace(stated, start=start) if start and stated.low < start < stated.high else stated
    return [genes.get(name) or _held_at_one(name) for name in form.gene_names]


def _held_at_one(name: str) -> Gene:
    return Gene(name, 1 - HAIR, 1 + HAIR, start=1.0, natural_bounds=True)


def _around(name: str, centre: float, start: float, spread: float = _SPREAD) -> Gene:
    ends = centre / spread, centre * spread
    return Gene(name, min(ends), max(ends), log=True, bounded=False, start=start)


class _Ranges:
    def __init__(self, form: DiagramForm, survey: Survey, guess: FirstGuess) -> None:
        self._form, self._netlist, self._survey, self._guess = form, form.netlist, survey, guess

    @cached_property
    def _sizes(self) -> Sizes:
        return signal_sizes(
            self._netlist, self._form.interface.dt, self._survey.feature_sizes, self._survey.input_sizes
        )

    def of(self, number: int, parameter: str, name: str) -> Gene:
        block = self._netlist.blocks[number]
        period, kind = self._form.period(block), parameter.rpartition(".")[2]
        start = self._guess.starts.get(name, usual_start(block, parameter, period))
        centre = self._guess.centres.get(name, start)
        if kind == "tf":
            longest = max(centre, period) * 100
            return Gene(
                name, period * SHORTEST_FILTER, longest, log=True, start=max(start, period), natural_bounds=True
            )
        if kind in TIMES:
            return _around(name, start, start)
        if kind == "hz":
            highest = HIGHEST_NOTCH / period
            spread = _NOTCH_SPREAD if name in self._guess.starts else _SPREAD
            return Gene(name, start / spread, min(start * spread, highest), log=True, start=start)
        if kind == "damping":
            return Gene(name, 0.05, 2.0, log=True, start=start, natural_bounds=True)
        if kind == "depth":
            return Gene(name, 0.0, 1.0, start=start, natural_bounds=True)
        if kind == "b":  # a weight that no setpoint step tests is held at 1
            is_tested = self._is_stepped(self._first_sink(number, parameter))
            return Gene(name, 0.0, 1.0, start=0.7, natural_bounds=True) if is_tested else _held_at_one(name)
        if isinstance(block, Pid) and centre:
            return _around(name, centre, start)
        size = max(abs(self._guess.starts.get(each, 0.0)) for each in self._netlist.genes_of(block, parameter))
        if size:
            return Gene(name, start - size, start + size, bounded=False, start=start)
        return replace(free_gene(name, self._blind_size(number, parameter)), saturates=isinstance(block, Perceptron))

    def _first_sink(self, number: int, parameter: str) -> int:
        """Of the signals that a parameter acts on."""
        loops, loop = getattr(self._netlist.blocks[number], "loops", ()), parameter.rpartition(".")[0]
        return self._netlist.sinks[number].start + 2 * (loops.index(loop) if loop else 0)

    def _is_stepped(self, sink: int) -> bool:
        """Whether a PID's setpoint may ever differ from its first reading."""
        if (features := self._survey.unanswered_features) is None:
            return True
        genes = {name: self._guess.starts.get(name, 1.0) for name in self._form.gene_names}
        setpoint, reading = self._form.signals_at_rest(list(features.T), genes, [sink, sink + 1])
        return bool(np.any(setpoint != reading))

    def _blind_size(self, number: int, parameter: str) -> float:
        """Of a gain of either sign, with which a signal of the usual size gives the block's whole output."""
        block, output, kind = self._netlist.blocks[number], self._sizes.outputs[number], parameter.rpartition(".")[2]
        signals, period = self._sizes.signals[self._first_sink(number, parameter) :], self._form.period(block)
        if isinstance(block, LookupTable):
            return output
        if isinstance(block, Perceptron):
            if kind.startswith("w"):
                return 1 / signals[int(kind.partition("_")[2])]
            return 1.0 if kind.startswith("bias") else output / block.hidden
        gain = output / signals[0]
        return gain / (100 * period) if kind == "ki" else gain * 10 * period if kind == "kd" else gain
