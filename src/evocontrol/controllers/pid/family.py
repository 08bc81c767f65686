"""PI and PID control, as it is run on real plants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.diagram.form import DiagramForm
from evocontrol.controllers.diagram.netlist import Netlist, all_slots
from evocontrol.controllers.diagram.pid import Gains, Pid, usual_filter_time
from evocontrol.controllers.diagram.ranges import gene_ranges
from evocontrol.controllers.family import Family, FixedForm, Survey
from evocontrol.controllers.genes import Gene, stated_genes
from evocontrol.controllers.pid.forms import ConventionForm, chosen_convention
from evocontrol.controllers.pid.loops import Loop, chosen_loops
from evocontrol.controllers.pid.text import describe_loops
from evocontrol.errors import InputError, finite, positive, unknown_name
from evocontrol.model.fixed import settle
from evocontrol.model.interface import Interface
from evocontrol.model.names import by_name
from evocontrol.model.problem import traced
from evocontrol.trace.named import Named
from evocontrol.trace.tracer import trace


@dataclass(frozen=True, kw_only=True, repr=False)
class PI(Family):
    """input = kp (b r − y) + ki ∫(r − y), with anti-windup and a bumpless start.

    `loops` maps each controlled signal to its input; by default, the setpoints are paired with the inputs from the
    plant's response. `b` fixes the setpoint weight, and `ranges` bounds genes by name. With several loops a gene is
    named `SIGNAL.kp`. `form` names a block that you already have, such as "ideal" or "klipper": its law is then
    tuned and judged instead, and the genes are the numbers to type into it.
    """

    name = "pi"
    follows_setpoints = True
    has_linear_form = True
    tuned: ClassVar[tuple[str, ...]] = ("kp", "ki", "b")
    loops: Any = None
    b: float | None = None
    ranges: Any = ()
    form: Any = None

    def __post_init__(self) -> None:
        loops = self.loops
        if loops is not None and not isinstance(loops, tuple):
            loops = tuple(({loops: None} if isinstance(loops, str) else by_name(loops, "loops")).items())
        weight = None if self.b is None else finite(self.b, "The setpoint weight b")
        settle(self, loops=loops, b=weight, ranges=stated_genes(self.ranges))
        if self.form is not None:
            settle(self, form=chosen_convention(self.form, b=weight, n=getattr(self, "n", None)))

    def __repr__(self) -> str:
        """Without a `form` of None, since a checkpoint knows its family by this text."""
        shown = {name: value for name, value in vars(self).items() if name != "form" or value}
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    @classmethod
    def like(cls, controller: Controller) -> PI:
        if not is_pid(controller):
            return cls()
        gains, tuned = loop_gains(controller), {name.rpartition(".")[2] for name in controller.genes}
        if form := controller.design.structure.get("form"):
            return cls(loops=tuple(gains), form=form)
        first = next(iter(gains.values()))
        settings = {} if "b" in tuned else {"b": first.b}
        if "tf" in cls.tuned and "tf" not in tuned and first.kp and first.kd and first.tf:
            settings["n"] = abs(first.kd / first.kp) / first.tf
        return cls(loops=tuple(gains), **settings)

    def bind(self, interface: Interface, survey: Survey | None = None) -> Any:
        loops = chosen_loops(self.loops, interface, survey)
        if self.form is None:
            return PIDForm(self, interface, loops)
        plain = PIDForm(PID() if "kd" in self.tuned else PI(), interface, loops)
        return ConventionForm(self, self.form, plain, self.ranges)


@dataclass(frozen=True, kw_only=True, repr=False)
class PID(PI):
    """PI, less kd s / (tf s + 1) of the reading. `n` ties the filter to the derivative time: tf = kd / (kp n)."""

    name = "pid"
    tuned = ("kp", "ki", "kd", "tf", "b")
    n: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, n=None if self.n is None else positive(self.n, "The filter's ratio n"))


class PIDForm(DiagramForm):
    """A diagram with one `pid` block for each input that has a loop. Loops on one input share that block."""

    family: PI
    starts_before_the_step = False

    def __init__(self, family: PI, interface: Interface, loops: Sequence[Loop]) -> None:
        self.family, self.interface, self.loops = family, interface, tuple(loops)
        fixed = {"b": family.b, "tf": getattr(family, "n", None)}
        self._tuned = [name for name in family.tuned if fixed.get(name) is None]
        self._blocks = {name: self._block(name) for name in interface.input_names if self._loops_on(name)}
        names = tuple(self._gene(loop, name) for loop in loops for name in self._tuned)
        if unknown := [gene.name for gene in family.ranges if gene.name not in names]:
            raise unknown_name("gene", unknown[0], names)
        super().__init__(family, interface, self._netlist(), family.ranges)
        self.gene_names = names  # with a weight even for a loop that has no setpoint, where it does nothing

    def _loops_on(self, input_name: str) -> list[Loop]:
        return [loop for loop in self.loops if loop.input == input_name]

    def _gene(self, loop: Loop, name: str) -> str:
        return name if len(self.loops) == 1 else f"{loop.signal}.{name}"

    def _block(self, input_name: str) -> Pid:
        own = self._loops_on(input_name)
        return Pid(
            name=input_name if own[1:] else own[0].signal,
            terms="pid" if "kd" in self.family.tuned else "pi",
            n=getattr(self.family, "n", None),
            loops=tuple(loop.signal for loop in own) if own[1:] else (),
            weighted=tuple(bool(loop.setpoint) for loop in own),
        )

    def _netlist(self) -> Netlist:
        interface, blocks = self.interface, tuple(self._blocks.values())

        def wiring(features: list[Any], outputs: list[Any], previous: list[Any]) -> list[Any]:
            f, commands = Named("feature", interface.features, features), dict(zip(self._blocks, outputs, strict=True))
            signals = [signal for name in commands for loop in self._loops_on(name) for signal in loop.read(f)[::-1]]
            return [*signals, *(commands.get(entry.name, entry.start) for entry in interface.inputs)]

        sources: dict[str, Any] = {f"{loop.signal}.b": self.family.b for loop in self.loops}
        sources |= {f"{loop.signal}.{name}": self._gene(loop, name) for loop in self.loops for name in self._tuned}
        slots = {slot: sources[slot] for block in blocks for slot in all_slots(block)}
        return Netlist(blocks, trace(wiring, len(interface.features), len(blocks), 0), slots)

    def gains(self, loop: Loop, genes: Any) -> Gains:
        """One loop's gains, from the genes and the family's settings."""
        block = self._blocks[loop.input]
        return block.gains(block.scheduled(self.slot_values(genes), None))[self._loops_on(loop.input).index(loop)]

    def row(self, gains: Sequence[Gains]) -> np.ndarray:
        """The candidate that comes nearest to these gains for each loop."""
        return np.array([getattr(each, name) for each in gains for name in self._tuned], dtype=float)

    def space(self, survey: Survey) -> list[Gene]:
        # A checkpoint's coordinates are laid round the first guess, which has always been made with a free filter.
        surveyed = PIDForm(PID(), self.interface, self.loops) if getattr(self.family, "n", None) else self
        return gene_ranges(self, survey, survey.first_guess(surveyed))

    def describe(self, genes: Mapping[str, float]) -> str:
        return describe_loops({loop: self.gains(loop, genes) for loop in self.loops}, self.interface)

    def structure(self, genes: Mapping[str, float]) -> dict[str, Any]:
        def listed(loop: Loop) -> dict[str, Any]:
            gains = {name: float(value) for name, value in self.gains(loop, genes)._asdict().items()}
            return {"signal": loop.signal, "input": loop.input, **gains}

        return {"loops": [listed(loop) for loop in self.loops]}

    def candidate(self, controller: Controller) -> np.ndarray:
        """Any PI or PID on the same loops will do."""
        if not is_pid(controller):
            return FixedForm.candidate(self, controller)
        known = loop_gains(controller)
        if missing := [loop for loop in self.loops if (loop.signal, loop.input) not in known]:
            raise InputError(
                f"The starting controller has no loop from {missing[0].signal!r} to {missing[0].input!r}. "
                f"Give the family loops={dict(known.keys())}."
            )
        return self.row([known[loop.signal, loop.input] for loop in self.loops])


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


def in_named_form(controller: Controller, named: Any) -> tuple[Any, np.ndarray]:
    """The form and candidate that come nearest to a PI's or PID's gains, in a block that the user has."""
    form = PID(loops=tuple(loop_gains(controller)), form=named).bind(controller.design.interface)
    return form, form.candidate(controller)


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
    tf = usual_filter_time(kp, kd) if tf is None else positive(tf, "tf", or_zero=True)
    form, candidate = with_gains(interface, {(chosen[0].signal, chosen[0].input): Gains(kp, ki, kd, tf, b)})
    return form.controller(candidate)
