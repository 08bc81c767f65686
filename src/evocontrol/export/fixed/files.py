"""A fixed-point law as C99, with its self-test and an Arduino sketch."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.export.c import c_folder, signal_indices
from evocontrol.export.fixed.integers import LARGEST
from evocontrol.export.fixed.law import FAULT_RANGE, NO_READING, OK, FixedLaw
from evocontrol.export.fixed.source import IntegerSource
from evocontrol.export.precision import ChosenPrecision
from evocontrol.export.vectors import Vectors, vector_signals
from evocontrol.model.traced import TracedProblem


class _ScaleText(NamedTuple):
    bits: int  # after the point
    factor: str
    low: str
    high: str


def fixed_files(law: FixedLaw, problem: TracedProblem | None, name: str, choice: ChosenPrecision) -> dict[str, str]:
    """The text of each file, by its path."""
    interface, source = law.design.interface, IntegerSource()
    indices = signal_indices(interface, name)
    signals = [f"readings[{index}]" for index in indices["READING"]]
    signals += [f"setpoints[{index}]" for index in indices["SETPOINT"]]
    held = [f"held[{index}]" for index in indices["INPUT"]]
    start = source.body(law.start, [*signals, *held, "handover"]) if law.memory else None
    step = source.body(law.step, [*signals, *(f"memory[{n}]" for n in range(len(law.memory)))])
    scales = {
        index: _ScaleText(-scale.exponent, repr(2.0**-scale.exponent), *(f"{end:.9g}" for end in scale.ends))
        for index, scale in zip([i for kind in indices.values() for i in kind], law.signals + law.inputs, strict=True)
    }
    return c_folder(
        law.design,
        problem,
        name,
        choice,
        real=f"{name}_fixed",
        number=lambda value: f"{name.upper()}_NO_READING" if value == NO_READING else f"{value:.0f}",
        vectors=_vectors(law),
        scales=scales,
        memory_scales=law.memory,
        at_rest=_whole_inputs(law, "start"),
        safe=_whole_inputs(law, "safe"),
        source=source,
        start=start,
        step=step,
    )


def _whole_inputs(law: FixedLaw, field: str) -> list[int]:
    return [int(s.nearest(getattr(u, field))) for s, u in zip(law.inputs, law.design.interface.inputs, strict=True)]


def _vectors(law: FixedLaw) -> Vectors:
    """A good compiler gives these exactly. The fourth has a reading beyond its range."""
    signals = vector_signals(Controller(law.design), None, law.observed.samples.signals.T)
    signals = np.column_stack([scale.nearest(row) for scale, row in zip(law.signals, signals.T, strict=True)])
    signals[2, 0], signals[3, 0] = NO_READING, LARGEST
    handover, inputs = len(signals) - 2, len(law.inputs)
    held = [float((3 * scale.high + scale.low) // 4) for scale in law.inputs]
    memory: Any = None
    commands, faults = [], []
    for number, row in enumerate(signals.tolist()):
        first, fault = None if number == handover else memory, OK
        if first is None:
            given = [*held, 1.0] if number >= handover else [*_whole_inputs(law, "start"), 0.0]
            *first, _, fault = law.start(*row, *given) if law.memory else (False, OK)
            memory = None
        *results, _, code = law.step(*row, *first)
        fault = int(code if code and fault in (OK, FAULT_RANGE) else fault)
        if is_sound := fault in (OK, FAULT_RANGE):
            memory = results[inputs:]
        commands.append(results[:inputs] if is_sound else _whole_inputs(law, "safe"))
        faults.append(fault)
    return Vectors(signals, np.array(commands, float) + 0.0, None, faults, handover, held)
