"""PI and PID control, as it is run on real plants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import Family, FixedForm, Survey, without_limits
from evocontrol.controllers.genes import Gene, free_gene, overridden, stated_genes
from evocontrol.controllers.pid_loops import (
    SHORTEST_FILTER,
    Gains,
    Loop,
    chosen_loops,
    derivative_filter,
    is_limited,
    tracking,
)
from evocontrol.controllers.pid_text import describe_loops
from evocontrol.errors import InputError, finite, positive
from evocontrol.model.fixed import settle
from evocontrol.model.interface import Interface
from evocontrol.model.names import by_name
from evocontrol.model.problem import traced
from evocontrol.trace.named import Named

_HAIR = 1e-12
_SPREAD = 10.0  # a search starts within this factor of the survey's guess, and may leave


@dataclass(frozen=True, kw_only=True)
class PI(Family):
    """input = kp (b r − y) + ki ∫(r − y), with anti-windup and a bumpless start.

    `loops` maps each controlled signal to its input; by default, the setpoints are paired with the inputs from the
    plant's response. `b` fixes the setpoint weight, and `ranges` bounds genes by name. With several loops a gene is
    named `SIGNAL.kp`.
    """

    name = "pi"
    follows_setpoints = True
    tuned: ClassVar[tuple[str, ...]] = ("kp", "ki", "b")
    loops: Any = None
    b: float | None = None
    ranges: Any = ()

    def __post_init__(self) -> None:
        loops = self.loops
        if loops is not None and not isinstance(loops, tuple):
            loops = tuple(({loops: None} if isinstance(loops, str) else by_name(loops, "loops")).items())
        weight = None if self.b is None else finite(self.b, "The setpoint weight b")
        settle(self, loops=loops, b=weight, ranges=stated_genes(self.ranges))

    @classmethod
    def like(cls, controller: Controller) -> PI:
        if not is_pid(controller):
            return cls()
        gains, tuned = loop_gains(controller), {name.rpartition(".")[2] for name in controller.genes}
        first = next(iter(gains.values()))
        settings = {} if "b" in tuned else {"b": first.b}
        if "tf" in cls.tuned and "tf" not in tuned and first.kp and first.kd and first.tf:
            settings["n"] = abs(first.kd / first.kp) / first.tf
        return cls(loops=tuple(gains), **settings)

    def bind(self, interface: Interface, survey: Survey | None = None) -> PIDForm:
        return PIDForm(self, interface, chosen_loops(self.loops, interface, survey))


@dataclass(frozen=True, kw_only=True)
class PID(PI):
    """PI, less kd s / (tf s + 1) of the reading. `n` ties the filter to the derivative time: tf = kd / (kp n)."""

    name = "pid"
    tuned = ("kp", "ki", "kd", "tf", "b")
    n: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, n=None if self.n is None else positive(self.n, "The filter's ratio n"))


class PIDForm(FixedForm):
    """Loops on one input add up, and share its integral.

    The setpoint weight acts through the integral, on the setpoint's changes. That is the textbook's law, but the
    integral stays the size of the input, so that float32 keeps its small increments at any operating point.
    """

    family: PI

    def __init__(self, family: PI, interface: Interface, loops: Sequence[Loop]) -> None:
        super().__init__(family, interface)
        self.loops = tuple(loops)
        self.ratio, self.has_derivative = getattr(family, "n", None), "kd" in family.tuned
        fixed = {"b": family.b, "tf": self.ratio}
        self._tuned = [name for name in family.tuned if fixed.get(name) is None]
        self.gene_names = tuple(self._gene(loop, name) for loop in loops for name in self._tuned)
        self._driven = [entry for entry in interface.inputs if any(loop.input == entry.name for loop in loops)]
        self.memory_names = (
            *(f"{entry.name}.integral" for entry in self._driven),
            *(f"{entry.name}.position" for entry in self._driven if entry.rate),
            *(f"{loop.signal}.last_setpoint" for loop in loops if loop.setpoint),
            *(f"{loop.signal}.{part}" for loop in loops for part in ("last", "derivative") if self.has_derivative),
        )

    def _gene(self, loop: Loop, name: str) -> str:
        return name if len(self.loops) == 1 else f"{loop.signal}.{name}"

    def gains(self, loop: Loop, genes: Any) -> Gains:
        """One loop's gains, from the genes and the family's settings."""
        gains = Gains(**{name: genes[self._gene(loop, name)] for name in self._tuned})
        if self.ratio:
            gains = gains._replace(tf=abs(gains.kd) / (self.ratio * np.maximum(abs(gains.kp), 1e-30)))
        if not loop.setpoint:
            return gains._replace(b=1.0)
        return gains if self.family.b is None else gains._replace(b=self.family.b)

    def row(self, gains: Sequence[Gains]) -> np.ndarray:
        """The candidate that comes nearest to these gains for each loop."""
        return np.array([getattr(each, name) for each in gains for name in self._tuned], dtype=float)

    def space(self, survey: Survey) -> list[Gene]:
        genes = []
        for loop in self.loops:
            alone = sum(other.input == loop.input for other in self.loops) == 1
            guess = survey.tuning(loop, self.has_derivative) if alone else None
            found = self._blind_ranges(loop, survey) if guess is None else self._ranges_around(guess)
            # A weight that no setpoint step tests is held at 1.
            is_tested = loop.setpoint and survey.is_stepped(loop)
            found["b"] = Gene("b", 0.0, 1.0, start=0.7) if is_tested else Gene("b", 1 - _HAIR, 1 + _HAIR, start=1.0)
            genes += [replace(found[name], name=self._gene(loop, name)) for name in self._tuned]
        return overridden(genes, self.family.ranges)

    def _ranges_around(self, guess: Gains) -> dict[str, Gene]:
        genes = {
            name: Gene(name, min(ends), max(ends), log=True, bounded=False, start=value)
            for name, value in zip(("kp", "ki", "kd"), guess, strict=False)
            if any(ends := (value / _SPREAD, value * _SPREAD))
        }
        dt = self.interface.dt
        lag = max(guess.tf, dt)
        return {**genes, "tf": Gene("tf", dt * SHORTEST_FILTER, lag * 100, log=True, start=lag)}

    def _blind_ranges(self, loop: Loop, survey: Survey) -> dict[str, Gene]:
        """Either sign, for a loop whose response says nothing of its gains."""
        interface = self.interface
        reach = survey.input_sizes[interface.input_names.index(loop.input)]
        gain = reach / survey.feature_sizes[interface.features.index(loop.feature)]
        sizes = {"kp": gain, "ki": gain / (100 * interface.dt), "kd": gain * 10 * interface.dt}
        genes = {name: free_gene(name, size) for name, size in sizes.items()}
        return {
            **genes,
            "tf": Gene("tf", interface.dt * SHORTEST_FILTER, interface.dt * 100, log=True, start=interface.dt),
        }

    def step(self, f: Named, g: Named, m: Named) -> tuple[list[Any], list[Any]]:
        dt, commands, after = self.interface.dt, {}, {}
        for entry in self._driven:
            own = {loop: self.gains(loop, g) for loop in self.loops if loop.input == entry.name}
            direct, integral = 0.0, m[f"{entry.name}.integral"]
            for loop, (kp, ki, kd, tf, b) in own.items():
                reading, setpoint = loop.read(f)
                direct, integral = direct + kp * (setpoint - reading), integral + ki * dt * (setpoint - reading)
                if loop.setpoint:
                    integral = integral - kp * (1 - b) * (setpoint - m[f"{loop.signal}.last_setpoint"])
                    after[f"{loop.signal}.last_setpoint"] = setpoint
                if self.has_derivative:
                    change = reading - m[f"{loop.signal}.last"]
                    pole, slope = derivative_filter(kd, tf, dt)
                    derivative = pole * m[f"{loop.signal}.derivative"] - slope * change
                    after[f"{loop.signal}.last"], after[f"{loop.signal}.derivative"] = reading, derivative
                    direct = direct + derivative
            commands[entry.name] = command = direct + integral
            if is_limited(entry):
                position = entry.limited(command)
                if entry.rate:
                    before = m[f"{entry.name}.position"]
                    position = np.clip(position, before - entry.rate * dt, before + entry.rate * dt)
                after[f"{entry.name}.position"] = position
                integral = integral + tracking(own.values(), dt) * (position - command)
            after[f"{entry.name}.integral"] = integral
        inputs = self.interface.inputs
        return [commands.get(entry.name, entry.start) for entry in inputs], [after[k] for k in self.memory_names]

    def start(self, f: Named, g: Named, held: Named, handover: Any) -> list[Any]:
        """A cold start is a setpoint step from rest at the first reading. A hand-over repeats the held input."""
        memory = {
            f"{entry.name}.{part}": held[entry.name] for entry in self._driven for part in ("integral", "position")
        }
        for loop in self.loops:
            gains, (reading, setpoint) = self.gains(loop, g), loop.read(f)
            first_move = (gains.kp + gains.ki * self.interface.dt) * (setpoint - reading)
            memory[f"{loop.input}.integral"] -= np.where(handover, first_move, 0.0)
            memory[f"{loop.signal}.last_setpoint"] = np.where(handover, setpoint, reading)
            memory[f"{loop.signal}.last"], memory[f"{loop.signal}.derivative"] = reading, 0.0
        return [memory[name] for name in self.memory_names]

    def describe(self, genes: Mapping[str, float]) -> str:
        return describe_loops({loop: self.gains(loop, genes) for loop in self.loops}, self.interface)

    def structure(self, genes: Mapping[str, float]) -> dict[str, Any]:
        def listed(loop: Loop) -> dict[str, Any]:
            gains = {name: float(value) for name, value in self.gains(loop, genes)._asdict().items()}
            return {"signal": loop.signal, "input": loop.input, **gains}

        return {"loops": [listed(loop) for loop in self.loops]}

    def controller(self, candidate: np.ndarray) -> Controller:
        """A weight that was held within a hair of 1 becomes 1."""
        return super().controller(np.where(np.abs(np.subtract(candidate, 1)) < 2 * _HAIR, 1.0, candidate))

    def candidate(self, controller: Controller) -> np.ndarray:
        """Any PI or PID on the same loops will do."""
        if not is_pid(controller):
            return super().candidate(controller)
        known = loop_gains(controller)
        if missing := [loop for loop in self.loops if (loop.signal, loop.input) not in known]:
            raise InputError(
                f"The starting controller has no loop from {missing[0].signal!r} to {missing[0].input!r}. "
                f"Give the family loops={dict(known.keys())}."
            )
        return self.row([known[loop.signal, loop.input] for loop in self.loops])

    @cached_property
    def unlimited(self) -> PIDForm:
        """The same law with no actuator limits, which makes it linear."""
        return PIDForm(self.family, without_limits(self.interface), self.loops)


def is_pid(controller: Controller) -> bool:
    return controller.design.family in (PI.name, PID.name) and bool(controller.design.structure.get("loops"))


def loop_gains(controller: Controller) -> dict[tuple[str, str], Gains]:
    """A PI's or PID's gains, by each loop's signal and input."""
    try:
        return {
            (str(entry["signal"]), str(entry["input"])): Gains(*(finite(entry[name], name) for name in Gains._fields))
            for entry in controller.design.structure["loops"]
        }
    except (KeyError, TypeError):
        raise InputError(f"This {controller.design.family} controller does not list the gains of PID loops.") from None


def with_gains(interface: Interface, gains: Mapping[tuple[str, str], Gains]) -> tuple[PIDForm, np.ndarray]:
    """The form and candidate with these gains, by each loop's signal and input."""
    form = (PID if any(each.kd for each in gains.values()) else PI)(loops=tuple(gains)).bind(interface)
    return form, form.row(list(gains.values()))


def pid_controller(
    problem: Any,
    kp: float,
    ki: float = 0.0,
    kd: float = 0.0,
    tf: float | None = None,
    b: float = 1.0,
    loops: Any = None,
) -> Controller:
    """A controller with given gains in parallel form, to check or to start from. `tf` defaults to Td / 10."""
    interface = traced(problem).interface
    chosen = PI(loops=loops).bind(interface).loops
    if len(chosen) > 1:
        raise InputError(f"One set of gains makes one loop, but there are {len(chosen)}. Choose one with loops=.")
    kp, ki, kd, b = (finite(value, name) for name, value in (("kp", kp), ("ki", ki), ("kd", kd), ("b", b)))
    tf = (abs(kd / kp) / 10 if kp else 0.0) if tf is None else positive(tf, "tf", or_zero=True)
    form, candidate = with_gains(interface, {(chosen[0].signal, chosen[0].input): Gains(kp, ki, kd, tf, b)})
    return form.controller(candidate)
