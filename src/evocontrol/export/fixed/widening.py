"""Choosing the cheapest fixed-point law that keeps the verdict, or saying which value lacks bits."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from evocontrol.errors import InputError, brief, positive, unknown_name
from evocontrol.export.arithmetic import FIXED
from evocontrol.export.fixed.law import WIDTHS, FixedLaw, Observed
from evocontrol.export.fixed.samples import closed_loop_samples
from evocontrol.export.precision import ChosenPrecision, Judge
from evocontrol.model.interface import Interface
from evocontrol.validation.wording import listing

_MOST_RISE = 0.02  # of the cost
_ENOUGH_STEPS = 2**12  # a value that moves by so many steps is not what a law lacks
_NEARLY = 8  # times
_LARGEST_RANGE = 1e30  # that the user may state for a signal
_ROUNDING = 2.0**-48  # of a range; a smaller move is only the rounding of a double


def chosen_law(judge: Judge, ranges: Mapping[str, float] | None) -> tuple[FixedLaw, ChosenPrecision]:
    declared = _checked(ranges, judge.controller.design.interface)
    samples = closed_loop_samples(judge.problem, judge.controller, judge.seed, judge.verdict)
    observed, reasons = Observed(judge.controller, samples, declared), list[str]()
    for width in WIDTHS:
        law = FixedLaw(observed, width)
        if not any(shortfall := judge.shortfall(law.controller, _MOST_RISE)):
            kept = f"{judge.where}, it keeps each spec that the verdict met, and the cost to within {_MOST_RISE:.0%}."
            precision = FIXED._replace(meaning=f"{FIXED.meaning}, with {width.meaning}")
            return law, ChosenPrecision(precision, " ".join([*reasons, kept]), True)
        reasons.append(f"With {width.meaning}, it {shortfall}.")
    raise InputError(f"In closed loop, even the widest fixed point {shortfall}. {_cause(law)}")


def _checked(ranges: Any, interface: Interface) -> dict[str, float]:
    if ranges is None:
        return {}
    if not isinstance(ranges, Mapping):
        raise InputError(f"ranges must map a reading's name to its largest size, but is {brief(ranges)}.")
    names = dict.fromkeys([*interface.readings, *interface.setpoints])
    if unknown := [name for name in ranges if name not in names]:
        raise unknown_name("reading in ranges", unknown[0], names)
    sizes = {name: positive(size, f"The range of {name}") for name, size in ranges.items()}
    if huge := [name for name, size in sizes.items() if not 1 / _LARGEST_RANGE <= size <= _LARGEST_RANGE]:
        raise InputError(f"The range of {huge[0]} must be from {1 / _LARGEST_RANGE:g} to {_LARGEST_RANGE:g}.")
    return sizes


def _cause(law: FixedLaw) -> str:
    """The value whose usual move is the fewest steps; or an earlier one that it comes of, if that is nearly as bad."""
    moving = [
        (move / step, name, move, step, size) for name, move, step, size in _moves(law) if move > _ROUNDING * size
    ]
    if (fewest := min(moving, default=[math.inf])[0]) >= _ENOUGH_STEPS:
        return (
            "No value lacks bits, so the controller meets that so narrowly that any rounding can tip it. "
            "Evolve it with a little more margin, or export it as float."
        )
    _, name, move, step, size = next(each for each in moving if each[0] <= _NEARLY * fewest)
    return (
        f"The value that lacks bits is {name}: it must reach ±{size:.3g}, which leaves steps of {step:.2g}, but it "
        f"usually moves by only {move:.2g}. State the plant in deviations from its operating point, limit that value, "
        "or export with another precision."
    )


def _moves(law: FixedLaw) -> Iterator[tuple[str, float, float, float]]:
    """Each value's description, its usual move, its step and its range."""
    observed, interface = law.observed, law.design.interface
    graph, values = observed.law.step, observed.step_values

    def usual(changes: Any) -> float:
        changes = np.abs(np.ravel(changes))
        changes = changes[np.isfinite(changes) & (changes > 0)]
        return float(np.median(changes)) if len(changes) else 0.0

    def spread(value: Any) -> float:
        return usual(value - np.median(value[np.isfinite(value)])) if np.isfinite(value).sum() > 1 else 0.0

    kinds = ["reading"] * len(interface.readings) + ["setpoint"] * len(interface.setpoints)
    for kind, name, scale, value in zip(kinds, observed.names, law.signals, values, strict=False):
        yield f"the {kind} {name}", spread(value), 2.0**scale.exponent, scale.ends[1]
    for name, scale, output in zip(interface.input_names, law.inputs, graph.outputs, strict=False):
        yield f"the input {name}", spread(values[output]), 2.0**scale.exponent, max(map(abs, scale.ends))
    following = graph.outputs[len(law.inputs) :]
    for name, scale, value, output in zip(law.design.memory, law.memory, values[len(kinds) :], following, strict=False):
        yield f"the memory {name}", usual(values[output] - value), 2.0**scale.exponent, scale.ends[1]
    names = [*observed.names, *law.design.memory]
    sources = [graph.following([number]) for number in range(len(names))]
    for number, fixed in law.step_lowering.fixed.items():
        if fixed.whole.size > _ENOUGH_STEPS**2:  # a shorter one is exact, as a count or a difference is
            operation = graph.operations[number - graph.first_operation][0]
            operation = {"add": "sum", "sub": "sum", "mul": "product", "div": "quotient"}.get(operation, operation)
            of = listing(list(dict.fromkeys(n for n, used in zip(names, sources, strict=True) if number in used))[:4])
            yield f"the {operation} that comes of {of}", spread(values[number]), 2.0**fixed.exponent, fixed.size
