"""What state feedback and an observer share: an operating point, scheduled gains, and a shaped setpoint.

Both compute input = its operating value + N setpoints − K signals, in deviations from the operating point. They differ
in what the signals are.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import Family, FixedForm, Survey, as_saved, without_limits
from evocontrol.controllers.genes import Gene, free_gene
from evocontrol.controllers.text import signed_sum
from evocontrol.errors import InputError
from evocontrol.model.interface import Interface
from evocontrol.trace.named import Named

Vector = tuple[float, ...]
Matrix = tuple[Vector, ...]

SHAPING = ("weight", "lag", "reach", "lead")  # the genes of a shaped setpoint
NODES = ("low", "middle", "high")


class GainSchedule(msgspec.Struct, frozen=True):
    """Each number of the law is the parabola through its values at three nodes, and is held level beyond them."""

    feature: str
    low: float
    high: float
    is_logarithmic: bool = False

    def __post_init__(self) -> None:
        if not -math.inf < self.low < self.high < math.inf:
            raise ValueError("a schedule's range is empty")
        if self.is_logarithmic and self.low * self.high <= 0:
            raise ValueError("a logarithmic schedule's range holds 0")

    @property
    def nodes(self) -> Vector:
        low, high = self.low, self.high
        return low, math.copysign(math.sqrt(low * high), low) if self.is_logarithmic else (low + high) / 2, high

    def place(self, value: Any) -> Any:
        """From −1 at the low node to 1 at the high one."""
        value, middle = np.clip(value, self.low, self.high), self.nodes[1]
        if self.is_logarithmic:
            return np.log(value / middle) / math.log(self.high / middle)
        return (value - middle) / (self.high - middle)


class Plan(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """All that defines a regulator besides its genes.

    A *node* is an operating point that it was designed at. There are three if its gains are scheduled, and else one.
    """

    signals: tuple[str, ...]
    inputs: Matrix  # nodes × inputs at the operating point, as are the next two
    readings: Matrix
    setpoints: Matrix
    fade: float  # how much of a hand-over's offset is left after a step
    schedule: GainSchedule | None = None
    periods: dict[str, float] = {}  # of the readings that are angles
    shaped: dict[str, Vector] = {}  # for some setpoints: the weights on the signals that give what is to follow it
    far: tuple[str, ...] = ()  # the signals that are positions with no setpoint, and start away from the target
    is_trimmed: bool = False  # whether a gene for each input can move the operating point
    absent: tuple[str, ...] = ()  # the entries of its matrices that are always 0, and so are no genes
    sizes: Vector = ()  # of the genes, as designed


def times(matrix: Any, vector: Sequence[Any]) -> list[Any]:
    return [sum((weight * value for weight, value in zip(row, vector, strict=True)), 0.0) for row in matrix]


def wrapped(value: Any, period: float | None) -> Any:
    """Within half a period of 0."""
    return value - period * np.floor(value * (1 / period) + 0.5) if period else value


def interpolated(nodes: Any, place: Any) -> Any:
    """Of nested lists whose first axis is the nodes."""
    if len(nodes) == 1:
        return nodes[0]
    if isinstance(nodes[0], tuple | list):
        return [interpolated(entries, place) for entries in zip(*nodes, strict=True)]
    low, middle, high = nodes
    return middle + place * ((high - low) / 2 + place * ((high + low) / 2 - middle))


@dataclass(frozen=True)
class Designed(Family):
    """A family whose law holds a model of its plant. `evolve` works that `plan` out, and a controller keeps it."""

    follows_setpoints = True
    plan_type: ClassVar[Any]
    plan: Any = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    @classmethod
    def like(cls, controller: Controller) -> Self:
        try:
            return cls(msgspec.convert(cls.upgraded(controller.design.structure), cls.plan_type))
        except (msgspec.ValidationError, KeyError) as error:
            raise InputError(
                f"This {controller.design.family} controller holds no {cls.name}'s model: {error}."
            ) from None

    @staticmethod
    def upgraded(structure: dict[str, Any]) -> dict[str, Any]:
        """A saved plan, as it is saved today."""
        return structure

    @property
    def known_plan(self) -> Any:
        if self.plan is None:
            raise InputError(f"The genes of {self!r} depend on a design for the plant. Use it with evolve().")
        return self.plan


class Regulator(FixedForm):
    """A subclass gives the signals, and moves its own memory on. That comes first, and the shared memory after it."""

    def __init__(self, family: Family, interface: Interface, plan: Plan, own_memory: Sequence[str]) -> None:
        super().__init__(family, interface)
        self.plan, self.is_linear = plan, False
        self._targets = [f"{name}_setpoint" for name in interface.setpoints]
        nodes, inputs = 3 if plan.schedule else 1, interface.input_names
        self.check_shape(plan.inputs, nodes, len(inputs))
        self.check_shape(plan.readings, nodes, len(interface.readings))
        self.check_shape(plan.setpoints, nodes, len(self._targets))
        self.check_shape(
            list(plan.shaped.values()), len(set(plan.shaped) & set(interface.setpoints)), len(plan.signals)
        )
        self.check_shape(list({*plan.far} - {*plan.signals}), 0)
        needed = {*interface.readings, *self._targets, *([plan.schedule.feature] if plan.schedule else [])}
        self.check_shape(list(needed - set(interface.features)), 0)
        suffixes = [f"@{node}" for node in NODES] if plan.schedule else [""]
        self.entries = {
            key: [[[f"{key}[{row}, {column}]{at}" for column in columns] for row in rows] for at in suffixes]
            for key, (rows, columns) in self.axes().items()
        }
        every = [name for table in self.entries.values() for name in np.ravel(table).tolist()]
        further = [*(f"{name}.reach" for name in plan.far), *self.constants()]
        self._trims = [f"{name}.trim" for name in inputs]
        every += [f"{name}.{gene}" for name in plan.shaped for gene in SHAPING] + further
        every += self._trims * plan.is_trimmed
        self._positive = {f"{name}.{gene}" for name in plan.shaped for gene in SHAPING[1:]} | {*further}
        absent = set(plan.absent)
        self.is_gene = np.array([name not in absent for name in every])
        self.gene_names = tuple(name for name in every if name not in absent)
        self.own_memory = len(own_memory)
        self.memory_names = (
            *own_memory,
            *(f"{name}.offset" for name in inputs),
            *(f"{entry.name}.position" for entry in interface.inputs if entry.rate),
            *(f"{name}.lagged" for name in self._targets if name.removesuffix("_setpoint") in plan.shaped),
        )

    def check_shape(self, table: Any, *shape: int) -> None:
        if len(table) != shape[0]:
            raise InputError(
                f"The {self.family.name}'s model does not fit this problem's sensors, setpoints and inputs."
            )
        for row in table if shape[1:] else ():
            self.check_shape(row, *shape[1:])

    def axes(self) -> dict[str, tuple[Sequence[str], Sequence[str]]]:
        """The rows and columns of each matrix of genes. V gives how far a signal's own motion will carry it."""
        inputs, plan = self.interface.input_names, self.plan
        return {
            "K": (inputs, plan.signals),
            "N": (inputs, self.interface.setpoints),
            "V": ([*plan.shaped], plan.signals),
        }

    def constants(self) -> Sequence[str]:
        """Further genes, which are above 0 and are not scheduled."""
        return ()

    @abstractmethod
    def signals(self, now: ScheduledValues, memory: Sequence[Any]) -> list[Any]: ...

    @abstractmethod
    def first_memory(self, now: ScheduledValues, held: Sequence[Any]) -> list[Any]: ...

    @abstractmethod
    def next_memory(self, now: ScheduledValues, memory: Sequence[Any], action: RegulatorStep) -> list[Any]: ...

    def absorbed(self, now: ScheduledValues, memory: list[Any], offsets: list[Any]) -> tuple[list[Any], list[Any]]:
        """The first memory after it has taken up what it can of a hand-over's offsets, and what is left of those."""
        return memory, offsets

    @cached_property
    def unlimited(self) -> Self:
        """The same loop with no limits and no shaping of setpoints, which makes it linear."""
        twin = type(self)(self.family, without_limits(self.interface), self.plan)  # type: ignore[call-arg]
        twin.is_linear = True
        return twin

    def space(self, survey: Survey) -> list[Gene]:
        sizes = dict(zip(self.gene_names, self.plan.sizes, strict=False))
        sizes |= dict(zip(self._trims, survey.input_sizes, strict=True))

        def gene(name: str, size: float) -> Gene:
            return Gene(name, size / 3, size * 3, log=True) if name in self._positive else free_gene(name, size)

        return [gene(name, abs(sizes.get(name, 1.0)) or 1e-12) for name in self.gene_names]

    def _aims(self, now: ScheduledValues, signals: list[Any], lagged: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The setpoints that the feedback is given, and the next memory of their lags.

        Part of a step passes through a lag. The aim then keeps within `reach` of the signal, which limits its speed,
        and within `lead` of where its motion will carry it, which limits its acceleration.
        """
        aims, after, g = dict(zip(self.interface.setpoints, now.setpoints, strict=True)), [], now.genes
        if self.is_linear:
            return list(aims.values()), list(lagged)
        moves = times(now.matrix("V"), signals)
        for (name, row), move, before in zip(self.plan.shaped.items(), moves, lagged, strict=True):
            weight, lag, reach, lead = (g[f"{name}.{gene}"] for gene in SHAPING)
            usual = now.at(self.plan.setpoints)[self.interface.setpoints.index(name)]
            behind = wrapped(aims[name] + usual - before, now.turns.get(name))
            after.append(before + behind * (self.interface.dt / (lag + self.interface.dt)))
            aims[name] = aims[name] - (1 - weight) * behind
            (signal,) = times([row], signals)
            error = np.clip(wrapped(aims[name] - signal, now.turns.get(name)), -reach, reach)
            aims[name] = signal + move + np.clip(error - move, -lead, lead)
        return list(aims.values()), after

    def _within_reach(self, now: ScheduledValues, signals: list[Any]) -> list[Any]:
        """Far positions are taken to be no further than their `reach`, which limits the speed of the approach.

        All shrink by one factor, so the way to the target stays straight.
        """
        if self.is_linear or not self.plan.far:
            return signals
        named = dict(zip(self.plan.signals, signals, strict=True))
        distance = np.sqrt(np.maximum(sum((named[n] / now.genes[f"{n}.reach"]) ** 2 for n in self.plan.far), 1.0))
        return [value / distance if name in self.plan.far else value for name, value in named.items()]

    def _trimmed(self, inputs: Sequence[Any], genes: Mapping[str, Any]) -> list[Any]:
        return [usual + genes.get(trim, 0.0) for usual, trim in zip(inputs, self._trims, strict=True)]

    def _commands(self, now: ScheduledValues, signals: list[Any], aims: list[Any]) -> list[Any]:
        signals = self._within_reach(now, signals)
        parts = (
            self._trimmed(now.at(self.plan.inputs), now.genes),
            times(now.matrix("N"), aims),
            times(now.matrix("K"), signals),
        )
        return [usual + forward - back for usual, forward, back in zip(*parts, strict=True)]

    def step(self, f: Named, g: Named, m: Named) -> tuple[list[Any], list[Any]]:
        now, inputs, memory = ScheduledValues(self, f, g), self.interface.inputs, list(m)
        own, offsets = memory[: self.own_memory], memory[self.own_memory :][: len(inputs)]
        signals = self.signals(now, own)
        aims, lagged = self._aims(now, signals, memory[len(memory) - len(self.plan.shaped) :])
        commands = [u + offset for u, offset in zip(self._commands(now, signals, aims), offsets, strict=True)]
        sent, positions = [], []
        for entry, command in zip(inputs, commands, strict=True):
            sent.append(entry.limited(command))
            if entry.rate:
                before, reach = m[f"{entry.name}.position"], entry.rate * self.interface.dt
                sent[-1] = np.clip(sent[-1], before - reach, before + reach)
                positions.append(sent[-1])
        after = self.next_memory(now, own, RegulatorStep(signals, aims, commands, sent))
        return commands, [*after, *(self.plan.fade * offset for offset in offsets), *positions, *lagged]

    def start(self, f: Named, g: Named, held: Named, handover: Any) -> list[Any]:
        now, interface = ScheduledValues(self, f, g), self.interface
        own = self.first_memory(now, list(held))
        signals, usual = (
            self.signals(now, own),
            dict(zip(interface.setpoints, now.at(self.plan.setpoints), strict=True)),
        )
        lagged = [usual[name] + times([row], signals)[0] for name, row in self.plan.shaped.items()]
        commands = self._commands(now, signals, self._aims(now, signals, lagged)[0])
        own, offsets = self.absorbed(now, own, [handover * (u - mine) for u, mine in zip(held, commands, strict=True)])
        return [*own, *offsets, *(held[entry.name] for entry in interface.inputs if entry.rate), *lagged]

    def describe(self, genes: Mapping[str, float]) -> str:
        plan, middle, lines = self.plan, len(self.plan.inputs) // 2, []
        gains = zip(
            self.interface.input_names,
            self._trimmed(plan.inputs[middle], genes),
            *(self.entries[k][middle] for k in "NK"),
            strict=True,
        )
        for name, usual, forward, back in gains:
            terms = [(usual, ""), *((genes.get(gene, 0), r) for gene, r in zip(forward, self._targets, strict=True))]
            terms += [(-genes.get(gene, 0), signal) for gene, signal in zip(back, plan.signals, strict=True)]
            lines.append(f"{name} = {signed_sum([term for term in terms if term[0]])}")
        lines.append(self.about_signals(genes))
        if schedule := plan.schedule:
            lines.append(
                f"That is at {schedule.feature} = {schedule.nodes[1]:.3g}. "
                f"It is scheduled from {schedule.low:.3g} to {schedule.high:.3g}."
            )
        for name in plan.shaped:
            weight, lag, reach, lead = (genes[f"{name}.{gene}"] for gene in SHAPING)
            lines.append(
                f"{name}_setpoint acts {weight:.0%} at once and the rest with a lag of {lag:.3g} s. It is held within "
                f"{reach:.3g} of {name}, and within {lead:.3g} of where that is heading."
            )
        if plan.far:
            reaches = ", ".join(f"{name} {genes[f'{name}.reach']:.3g}" for name in plan.far)
            lines.append(f"Further off, the distance to the target is scaled down to this reach: {reaches}.")
        return "\n".join(lines)

    @abstractmethod
    def about_signals(self, genes: Mapping[str, float]) -> str: ...

    def structure(self, genes: Mapping[str, float]) -> dict[str, Any]:
        return dict(as_saved(replace(self.plan, sizes=self.plan.sizes or tuple(genes[n] for n in self.gene_names))))


class ScheduledValues:
    """A regulator's numbers at the present place in its schedule, and its readings and setpoints as deviations."""

    def __init__(self, form: Regulator, f: Named, g: Named) -> None:
        plan, interface = form.plan, form.interface
        self.genes, self._form = dict(zip(form.gene_names, (g[name] for name in form.gene_names), strict=True)), form
        self._place = plan.schedule.place(f[plan.schedule.feature]) if plan.schedule else 0.0
        self.periods = [None if form.is_linear else plan.periods.get(name) for name in interface.readings]
        readings = zip(interface.readings, self.at(plan.readings), self.periods, strict=True)
        self.readings = [wrapped(f[name] - usual, period) for name, usual, period in readings]
        setpoints = zip(interface.setpoints, self.at(plan.setpoints), strict=True)
        self.setpoints = [f[f"{name}_setpoint"] - usual for name, usual in setpoints]
        self.turns = dict(zip(interface.readings, self.periods, strict=True))
        for n, name in enumerate(interface.setpoints):
            if period := self.turns.get(name):  # it is reached the short way round
                reading = self.readings[interface.readings.index(name)]
                self.setpoints[n] = reading + wrapped(self.setpoints[n] - reading, period)

    def at(self, nodes: Any) -> Any:
        return interpolated(nodes, self._place)

    def matrix(self, key: str) -> Any:
        tables = self._form.entries[key]
        return self.at([[[self.genes.get(name, 0.0) for name in row] for row in table] for table in tables])


class RegulatorStep(msgspec.Struct):
    """What a regulator did in one step."""

    signals: list[Any]
    aims: list[Any]  # the shaped setpoints
    commands: list[Any]
    sent: list[Any]  # the commands after the actuators' limits and rate limits
