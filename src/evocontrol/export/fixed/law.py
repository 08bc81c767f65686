"""A controller in fixed point: the scales of its signals and memory, and its two programs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.controller import Controller
from evocontrol.errors import InputError
from evocontrol.export.arithmetic import Rounded, with_graphs
from evocontrol.export.elementary import ElementaryLaw, as_design, elementary
from evocontrol.export.fixed.integers import LARGEST, IntegerProgram
from evocontrol.export.fixed.lowering import INTEGER_DIALECT, Lowering
from evocontrol.export.fixed.samples import Samples, all_values, sizes_that_matter
from evocontrol.export.fixed.values import LONG, SHORT, FixedPoint, constant, exponent_for, representable, rounded
from evocontrol.model.interface import Input
from evocontrol.trace.graph import Graph
from evocontrol.trace.signal import Tape

OK, FAULT_READING, FAULT_LAW, FAULT_RANGE = range(4)
NO_READING = -LARGEST - 1
_MOST_STRETCH = 16  # for an actuator that validation hardly used
_FEWEST_INPUT_STEPS = 2**15  # on either side of 0


class Width(NamedTuple):
    """How bits are shared between range and resolution."""

    meaning: str
    is_wide: bool  # long coefficients and finer tables
    headroom: float  # a signal's or memory's range is at least this many times the largest value seen
    cap: float  # a value inside is saturated at this many times the largest seen, if it could go beyond
    steps: int  # a signal's or memory's range is this many steps, which leaves room for differences and sums
    has_reserve: bool  # whether the ranges let the actuators reach their limits


WIDTHS = (  # from the cheapest
    Width("coefficients of 16 bits", False, 4, 256, 2**29, True),
    Width("coefficients of 31 bits", True, 4, 64, 2**29, True),
    Width("coefficients of 31 bits and little headroom", True, 1.5, 4, 2**30, False),
)


class Scale(NamedTuple):
    """A whole number from `low` to `high` stands for that times 2**`exponent`."""

    exponent: int
    low: int
    high: int

    @classmethod
    def holding(cls, size: float, steps: int) -> Scale:
        """Its range is the next power of two."""
        return cls(exponent_for(representable(size) or 1.0, steps - 1), -steps, steps - 1)

    def moved_to(self, exponent: int) -> Scale:
        """The same range in other steps, if those are near."""
        bits = self.high.bit_length() + self.exponent - exponent
        return Scale(exponent, -(2**bits), 2**bits - 1) if 26 <= bits <= 30 else self

    @property
    def ends(self) -> tuple[float, float]:
        return math.ldexp(self.low, self.exponent), math.ldexp(self.high, self.exponent)

    def nearest(self, value: Any) -> Any:
        """The whole number for a number, an array or a signal; halves are rounded up."""
        return np.minimum(np.maximum(np.floor(value * 2.0**-self.exponent + 0.5), self.low), self.high)

    def given(self, program: IntegerProgram, is_checked: bool = True) -> FixedPoint:
        """A new argument of the program. If it comes from outside, it may be any integer."""
        whole = program.argument() if is_checked else program.argument(self.low, self.high)
        return FixedPoint(whole, self.exponent, program.integer(0)).clamped_at(*self)


class Observed:
    """A law with the sizes that its values take in closed loop. `declared` has users' ranges, by signal."""

    def __init__(self, controller: Controller, samples: Samples, declared: Mapping[str, float]) -> None:
        self.design, self.samples, interface = controller.design, samples, controller.design.interface
        self.law = elementary(self.design, INTEGER_DIALECT)
        moments = [*samples.signals, *samples.memory]
        self.step_sizes = sizes_that_matter(self.law.step, moments)
        self.step_values = all_values(self.law.step, moments)

        # A reading and its setpoint share a scale, so that their difference is exact.
        self.names, self.declared = (*interface.readings, *interface.setpoints), declared
        self.seen = dict.fromkeys(self.names, 0.0)
        for name, row in zip(self.names, samples.signals, strict=True):
            self.seen[name] = max(self.seen[name], float(np.abs(row).max()))
        for name, size in declared.items():
            if size < self.seen[name]:
                raise InputError(f"The range of {name} is given as ±{size:g}, but it reaches {self.seen[name]:.3g}.")

        rng, count, held, shares = np.random.default_rng(0), samples.signals.shape[1], [], [1.0]
        for entry, output in zip(interface.inputs, self.law.step.outputs, strict=False):
            commands = np.nan_to_num(
                entry.limited(np.broadcast_to(self.step_values[output], count)), posinf=0, neginf=0
            )
            held.append(rng.uniform(*entry.bounds, count) if entry.is_bounded else commands)
            if entry.is_bounded and (moved := np.abs(commands - entry.start).max()):
                shares.append(max(abs(end - entry.start) for end in entry.bounds) / moved)
        self.unused_authority = min(max(shares), _MOST_STRETCH)
        self.start_sizes = sizes_that_matter(self.law.start, [*samples.signals, *held, rng.integers(0, 2, count) * 1.0])


class FixedLaw:
    """Both programs end with two more outputs: whether a result is undefined, and the fault code.

    `start` maps the signals, the held inputs and whether it is a hand-over to the first memory. `step` maps the
    signals and the memory to the limited commands and the next memory.
    """

    def __init__(self, observed: Observed, width: Width) -> None:
        self.observed, self.width, self.design = observed, width, observed.design
        reserve = observed.unused_authority if width.has_reserve else 1.0
        seen, declared = observed.seen, observed.declared
        self.signals = [
            Scale.holding(declared.get(name) or seen[name] * width.headroom * reserve, width.steps)
            for name in observed.names
        ]
        # If the user widens a signal's range, what comes of it must grow too.
        self._stretch = max(
            [reserve, *(size / (seen[name] or size) / width.headroom for name, size in declared.items())]
        )
        first, outputs = len(self.signals), observed.law.step.outputs[len(self.design.interface.inputs) : -1]
        sizes = [
            width.headroom * self._stretch * max(observed.step_sizes[first + n], observed.step_sizes[output])
            for n, output in enumerate(outputs)
        ]
        if sizes:
            sizes = self._with_room(sizes)
        self.memory = [Scale.holding(size, width.steps) for size in sizes]
        self.step, self.inputs, self.step_lowering = self._step_program()
        if sizes and not width.is_wide:  # to save shifts, memory is kept on the scale that it is worked out on
            found = (self.step_lowering.fixed.get(output) for output in outputs)
            self.memory = [s.moved_to(v.exponent) if v else s for s, v in zip(self.memory, found, strict=True)]
            self.step, self.inputs, self.step_lowering = self._step_program()
        self.start = self._start_program()

    def _with_room(self, sizes: list[float]) -> list[float]:
        """Memory must also hold what one step or a hand-over can put in it, such as a copy of any reading."""
        self.memory = [Scale.holding(size, self.width.steps) for size in sizes]
        program = IntegerProgram()
        step = self._lowering(program, self.observed.law.step, self.observed.step_sizes)
        signals = [scale.given(program) for scale in self.signals]
        empty = FixedPoint(program.integer(0), 0, program.integer(0))
        results = step.results([*signals, *[empty] * len(sizes)])
        inputs = self.design.interface.inputs
        self.inputs = [_input_scale(entry, _as_fixed(program, v)) for entry, v in zip(inputs, results, strict=False)]
        reached = results[len(inputs) : -1], self._first_memory(IntegerProgram())[1][:-1]
        return [
            max([size, *(max(v.high, -v.low - 2.0**v.exponent) for v in values if isinstance(v, FixedPoint))])
            for size, *values in zip(sizes, *reached, strict=True)
        ]

    def _lowering(self, program: IntegerProgram, graph: Graph, sizes: Sequence[float]) -> Lowering:
        caps = [representable(self.width.cap * float(self._stretch) * size) or math.inf for size in sizes]
        return Lowering(program, graph, caps, self.width.is_wide)

    def _step_program(self) -> tuple[IntegerProgram, list[Scale], Lowering]:
        program, inputs = IntegerProgram(), self.design.interface.inputs
        signals = [scale.given(program) for scale in self.signals]
        lowering = self._lowering(program, self.observed.law.step, self.observed.step_sizes)
        arguments = [*map(_trusted, signals), *(scale.given(program, False) for scale in self.memory)]
        *results, undefined = (_as_fixed(program, value) for value in lowering.results(arguments))
        scales = [_input_scale(entry, command) for entry, command in zip(inputs, results, strict=False)]
        commands = [command.limited_at(*scale) for command, scale in zip(results, scales, strict=False)]
        _finish(program, [*commands, *self._stored(results[len(inputs) :])], undefined, signals)
        return program, scales, lowering

    def _first_memory(self, program: IntegerProgram) -> tuple[list[FixedPoint], list[FixedPoint | float]]:
        """The signals, and the results."""
        given = [scale.given(program) for scale in (*self.signals, *self.inputs)]
        arguments = [*map(_trusted, given), Scale(0, 0, 1).given(program, False)]
        lowering = self._lowering(program, self.observed.law.start, self.observed.start_sizes)
        return given[: len(self.signals)], lowering.results(arguments)

    def _start_program(self) -> IntegerProgram:
        program = IntegerProgram()
        signals, results = self._first_memory(program)
        *memory, undefined = (_as_fixed(program, value) for value in results)
        stored = [_trusted(value) if value.whole.is_constant else value for value in self._stored(memory)]
        _finish(program, stored, undefined, signals)
        return program

    def _stored(self, values: Sequence[FixedPoint]) -> list[FixedPoint]:
        return [value.clamped_at(*scale) for value, scale in zip(values, self.memory, strict=True)]

    @cached_property
    def controller(self) -> Controller:
        """It computes what the C does, bit for bit, of signals that are rounded to their scales."""
        design, inputs = self.design, len(self.inputs)
        tape = Tape(design.interface.featurize.arguments)
        given = [*tape.arguments[0], *tape.arguments[1]]
        featurize = tape.graph([scale.nearest(signal) for scale, signal in zip(self.signals, given, strict=True)])

        tape = Tape(self.observed.law.start.arguments)
        signals, held, handover = tape.arguments
        held = [scale.nearest(value) for scale, value in zip(self.inputs, held, strict=True)]
        start = tape.graph(self.start(*signals, *held, *handover)[:-1])

        tape = Tape(self.observed.law.step.arguments)
        results = self.step(*tape.arguments[0], *tape.arguments[1])[:-1]
        results[:inputs] = [whole * 2.0**scale.exponent for whole, scale in zip(results, self.inputs, strict=False)]
        bits = LONG if self.width.is_wide else SHORT
        graphs = (_with_rounded_gains(graph, bits) for graph in (design.interface.featurize, design.start, design.step))
        return Rounded(
            as_design(design, ElementaryLaw(start, tape.graph(results)), featurize), with_graphs(design, *graphs)
        )


def _as_fixed(program: IntegerProgram, value: FixedPoint | float) -> FixedPoint:
    return value if isinstance(value, FixedPoint) else constant(program, value)


def _trusted(value: FixedPoint) -> FixedPoint:
    return value._replace(saturated=value.whole.program.integer(0))


def _finish(
    program: IntegerProgram, results: Sequence[FixedPoint], undefined: FixedPoint, signals: Sequence[FixedPoint]
) -> None:
    given = zip(signals, program.arguments, strict=False)
    is_missing = program.any_of([signal.saturated & (argument < -LARGEST) for signal, argument in given])
    is_undefined = undefined.whole if undefined.whole.is_condition else ~undefined.whole.equals(0)
    is_saturated = program.any_of([value.saturated for value in (*signals, *results)])
    code = is_missing.choose(FAULT_READING, is_undefined.choose(FAULT_LAW, is_saturated.choose(FAULT_RANGE, OK)))
    program.outputs = [*(value.whole for value in results), is_undefined, code]


def _input_scale(entry: Input, command: FixedPoint) -> Scale:
    """That of the command if it will do, so that nothing is shifted. Its ends lie within the input's limits."""
    reach = max(command.size, abs(entry.start), abs(entry.safe)) or 1.0
    low, high = (end if math.isfinite(end) else math.copysign(reach, end) for end in entry.bounds)
    size = max(abs(low), abs(high))
    coarsest = exponent_for(min(size, high - low), _FEWEST_INPUT_STEPS)
    exponent = max(min(command.exponent, coarsest), exponent_for(size, LARGEST // 2 + 1))
    least = math.ceil(math.ldexp(low, -exponent))
    return Scale(exponent, least, max(math.floor(math.ldexp(high, -exponent)), least))


def _with_rounded_gains(graph: Graph, bits: int) -> Graph:
    factors = {operand for name, operands in graph.operations if name == "mul" for operand in operands}
    divisors = {operands[1] for name, operands in graph.operations if name == "div"}

    def as_used(number: int, value: float) -> float:
        if value != representable(value) or not value:
            return value
        return (
            1 / rounded(1 / value, bits) if number in divisors else rounded(value, bits) if number in factors else value
        )

    return replace(graph, constants=tuple(starmap(as_used, enumerate(graph.constants, sum(graph.arguments)))))
