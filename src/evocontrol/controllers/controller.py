"""A finished controller, and its file."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from evocontrol.controllers.choice import decided, scoring
from evocontrol.controllers.floats import OnFloats, on_floats
from evocontrol.errors import InputError, unknown_name
from evocontrol.files import as_path, encode_document, read_document, write_bytes
from evocontrol.model.interface import Interface, check_shape
from evocontrol.staging import current
from evocontrol.trace.graph import Graph

FORMAT_VERSION = 1
FILE_NAME = "controller.json"


class Fault(IntEnum):
    """Why the last step gave the safe inputs."""

    NONE = 0
    READING = 1  # a reading or setpoint was not finite
    LAW = 2  # the law made a command or memory that was not finite


class Design(msgspec.Struct, frozen=True):
    """All that defines a controller; the content of its file."""

    family: str
    law: str  # for people; the graphs are what runs
    genes: dict[str, float]
    interface: Interface
    memory: tuple[str, ...]
    step: Graph  # (features, memory) -> commands before their limits, next memory
    start: Graph  # (features, held inputs, (handover,)) -> memory
    structure: dict[str, Any] = {}  # what a family that grows needs to draw it or go on from it

    def __post_init__(self) -> None:
        features, inputs, memory = len(self.interface.features), len(self.interface.inputs), len(self.memory)
        check_shape(self.step, "step", (features, memory), inputs + memory)
        check_shape(self.start, "start", (features, inputs, 1), memory)


class Controller:
    """A control law with its memory. Call `step` once every `dt` seconds."""

    def __init__(self, design: Design) -> None:
        self.design = decided(design)
        self._interface = self.design.interface
        self.reset()

    @cached_property
    def _input_names(self) -> tuple[str, ...]:
        return self._interface.input_names

    @cached_property
    def _bounds(self) -> list[tuple[float, ...]]:
        return [tuple(map(float, entry.bounds)) for entry in self._interface.inputs]

    @cached_property
    def _functions(self) -> tuple[OnFloats, OnFloats]:
        return on_floats(self._interface.featurize), on_floats(self.design.step)

    def __getstate__(self) -> dict[str, Any]:
        """For copies and other processes, which make the functions again."""
        return {name: value for name, value in vars(self).items() if name != "_functions"}

    @property
    def genes(self) -> dict[str, float]:
        return dict(self.design.genes)

    @property
    def dt(self) -> float:
        return self._interface.dt

    @property
    def scoring(self) -> Controller:
        """If its action is discrete, the controller whose inputs are the options' scores; otherwise itself."""
        design = scoring(self.design)
        return self if design is self.design else Controller(design)

    @property
    def unrounded(self) -> Controller:
        """The law to linearise. It differs only for a controller that rounds as an export does, whose derivatives are
        0.
        """
        return self

    def reset(self, readings: Mapping[str, float] | None = None, inputs: Mapping[str, float] | None = None) -> None:
        """Forget the past. Given the present readings and inputs, take over from them without a bump."""
        interface = self._interface
        held = (
            [entry.start for entry in interface.inputs]
            if inputs is None
            else _pick(inputs, interface.input_names, "input")
        )
        first = None if readings is None else _pick(readings, interface.readings, "reading")
        if not all(map(math.isfinite, [*held, *(first or ())])):
            raise InputError("A hand-over needs finite readings and inputs.")
        self.fault = Fault.NONE
        self._held, self._first_readings, self._handover = held, first, inputs is not None
        # Memory starts at the next step, when the setpoints are known.
        self._memory: list[float] | None = None

    def step(self, readings: Mapping[str, float], setpoints: Mapping[str, float] | None = None) -> dict[str, float]:
        """The limited commands for these readings. On a fault: the safe inputs, with the memory untouched."""
        interface = self._interface
        targets = _pick({} if setpoints is None else setpoints, interface.setpoints, "setpoint")
        commands = self._advance(_pick(readings, interface.readings, "reading"), targets)
        return dict(zip(self._input_names, commands, strict=True))

    def act(self, observation: Any) -> Any:
        """`step` on arrays: the readings and then the setpoints in declared order, to the inputs.

        For a Gymnasium environment, the result is an action of its space: an int if that is Discrete.
        """
        interface = self._interface
        try:
            values = np.asarray(observation, dtype=float).ravel().tolist()
        except (TypeError, ValueError):
            hint = " reset() returns the pair (observation, info)." * isinstance(observation, tuple)
            raise InputError(f"An observation must be an array of numbers, not {observation!r:.200}.{hint}") from None
        if len(values) != len(interface.readings) + len(interface.setpoints):
            names = (*interface.readings, *(f"{name}_setpoint" for name in interface.setpoints))
            raise InputError(f"Expected an observation of {len(names)} values ({', '.join(names)}), got {len(values)}.")
        commands = self._advance(values[: len(interface.readings)], values[len(interface.readings) :])
        return interface.action.each(commands)[0] if interface.action else np.array(commands)

    def _advance(self, readings: list[float], setpoints: list[float]) -> list[float]:
        if not all(map(math.isfinite, readings + setpoints)):
            return self._safe_inputs(Fault.READING)
        (featurize, step), memory = self._functions, self._memory
        if memory is None:
            first = featurize(self._first_readings or readings, setpoints)
            memory = [float(value) for value in self.design.start(first, self._held, [float(self._handover)])]
        results = step(featurize(readings, setpoints), memory)
        if not all(map(math.isfinite, results)):
            return self._safe_inputs(Fault.LAW)
        self.fault, self._memory = Fault.NONE, results[len(self._bounds) :]
        limited = zip(results, self._bounds, strict=False)
        return [low if command < low else high if command > high else command for command, (low, high) in limited]

    def _safe_inputs(self, fault: Fault) -> list[float]:
        self.fault = fault
        return [entry.safe for entry in self._interface.inputs]

    def encoded(self) -> bytes:
        """The content of its file."""
        return encode_document("controller", FORMAT_VERSION, self.design)

    def save(self, path: str | Path) -> Path:
        return write_bytes(path, self.encoded())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Controller) and self.design == other.design

    def __str__(self) -> str:
        return self.design.law

    def __repr__(self) -> str:
        interface = self._interface
        return (
            f"<Controller {self.design.family}: {', '.join(interface.readings)} -> {', '.join(interface.input_names)}>"
        )

    def _repr_html_(self) -> str:
        return f"<p>{escape(repr(self)[1:-1])}</p><pre>{escape(self.design.law)}</pre>"


def _pick(given: Mapping[str, Any], names: Sequence[str], kind: str) -> list[float]:
    """The values of these names. Others may stand beside them, as in a row of a log."""
    if not hasattr(given, "keys"):
        raise InputError(f"Give the {kind}s as a dict with the keys: {', '.join(names)}. For arrays, use act().")
    try:
        return [math.nan if given[name] is None else float(given[name]) for name in names]
    except KeyError as missing:
        if unknown := [name for name in given.keys() if name not in names]:  # noqa: SIM118
            raise InputError(f"The {kind} {missing} is missing. {unknown_name(kind, unknown[0], names)}") from None
        raise InputError(f"The {kind} {missing} is missing. Give: {', '.join(names)}.") from None
    except (TypeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"Each {kind} must be a number, but got {given!r}.") from None


def load(path: str | Path) -> Controller:
    """The controller in a file or a run folder. No code from the file is run."""
    path = as_path(path)
    path = current(path / FILE_NAME if path.is_dir() else path)
    return Controller(read_document(path, "controller", FORMAT_VERSION, Design))
