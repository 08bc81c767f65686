"""A named form of PID on one problem's loops. Its genes are the numbers that the user types into the block."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.diagram.flow import where
from evocontrol.controllers.diagram.pid import Gains
from evocontrol.controllers.family import Family, FixedForm, Survey, as_saved, without_limits
from evocontrol.controllers.genes import Gene, free_gene, overridden
from evocontrol.controllers.pid.forms.convention import Convention, Numbers, Site
from evocontrol.controllers.pid.loops import Loop
from evocontrol.errors import InputError, unknown_name
from evocontrol.trace.named import Named

if TYPE_CHECKING:
    from evocontrol.controllers.pid.family import PIDForm

_SPREAD = 10.0  # a search starts within this factor of a guess, and may leave


class ConventionForm(FixedForm):
    """`plain` is the project's own PI or PID on the same loops, which lends its first guess and reads given gains."""

    def __init__(
        self, family: Family, convention: Convention, plain: PIDForm, stated: Sequence[Gene], is_linear: bool = False
    ) -> None:
        interface, loops = plain.interface, plain.loops
        super().__init__(family, without_limits(interface) if is_linear else interface)
        self._convention, self._plain, self._stated = convention, plain, tuple(stated)
        inputs = {entry.name: entry for entry in interface.inputs}
        self._sites = {loop: Site(inputs[loop.input], interface.dt, is_linear) for loop in loops}
        if len({loop.input for loop in loops}) < len(loops):
            raise InputError(f"In the form {convention.name!r}, each loop needs its own input. Choose with loops=.")
        for site in self._sites.values():
            convention.check(site)
        self._terms = convention.terms[: 3 if "kd" in plain.family.tuned else 2]
        self._memory = tuple(convention.first_memory(0.0, 0.0, 0.0, self._sites[loops[0]]))
        self.gene_names = tuple(self._name(loop, term) for loop in loops for term in self._terms)
        self.memory_names = tuple(self._name(loop, part) for loop in loops for part in self._memory)
        if unknown := [gene.name for gene in stated if gene.name not in self.gene_names]:
            raise unknown_name("gene", unknown[0], self.gene_names)

    def _name(self, loop: Loop, part: str) -> str:
        return part if len(self._sites) == 1 else f"{loop.signal}.{part}"

    def _given(self, loop: Loop, genes: Any) -> list[Any]:
        return [*(genes[self._name(loop, term)] for term in self._terms), 0.0][:3]

    def _numbers(self, loop: Loop, genes: Any) -> Numbers:
        return self._convention.as_typed(self._given(loop, genes))

    def step(self, f: Named, g: Named, m: Named) -> tuple[list[Any], list[Any]]:
        commands, after = {entry.name: entry.start for entry in self.interface.inputs}, []
        for loop, site in self._sites.items():
            (reading, setpoint), memory = loop.read(f), {part: m[self._name(loop, part)] for part in self._memory}
            commands[loop.input], memory = self._convention.step(
                setpoint, reading, self._numbers(loop, g), memory, site
            )
            after += [memory[part] for part in self._memory]
        return list(commands.values()), after

    def start(self, f: Named, g: Named, held: Named, handover: Any) -> list[Any]:
        memory: list[Any] = []
        for loop, site in self._sites.items():
            reading, setpoint = loop.read(f)
            if self._convention.starts_at_rest:
                setpoint = where(handover, setpoint, reading)
            memory += self._convention.first_memory(setpoint, reading, site.limited(held[loop.input]), site).values()
        return memory

    @cached_property
    def unlimited(self) -> ConventionForm:
        return ConventionForm(self.family, self._convention, self._plain, (), is_linear=True)

    def space(self, survey: Survey) -> list[Gene]:
        plain, genes = {gene.name: gene for gene in self._plain.space(survey)}, list[Gene]()
        for loop, site in self._sites.items():
            own = [plain[name] for term in ("kp", "ki", "kd") if (name := self._name(loop, term)) in plain]
            is_guessed = own[0].log
            if is_guessed and own[0].high < 0 and not self._convention.can_reverse:
                raise InputError(
                    f"{self._convention.title} can only heat, but {loop.signal!r} falls when {loop.input!r} rises."
                )
            gains = Gains(*((gene.start or gene.high) for gene in own))
            for term, value in zip(self._terms, self._convention.numbers(gains, site), strict=False):
                name, (low, high) = self._name(loop, term), sorted([value / _SPREAD, value * _SPREAD])
                has_free_sign = not is_guessed and term == self._terms[0] and self._convention.can_reverse
                around = Gene(name, low, high, log=True, bounded=False, start=value)
                genes.append(free_gene(name, value) if has_free_sign else around)
        return overridden(genes, self._stated)

    def completed(self, genes: Mapping[str, float]) -> dict[str, float]:
        """A block that is given no derivative has none."""
        return {self._name(loop, term): 0.0 for loop in self._sites for term in self._terms[2:]} | dict(genes)

    def check(self, genes: Mapping[str, float]) -> None:
        convention = self._convention
        for loop, site in self._sites.items():
            given = self._given(loop, genes)
            listed = ", ".join(f"{self._name(loop, term)} = {genes[self._name(loop, term)]:g}" for term in self._terms)
            if given != list(convention.as_typed(given)):
                rule = "all must have one sign" if convention.has_signed_terms else "only the first may be negative"
                rule = rule if convention.can_reverse else "none may be negative"
                raise InputError(f"The form {convention.name!r} cannot take {listed}: {rule}.")
            if not all(abs(gain) < 1e20 for gain in convention.gains(given, site)):
                raise InputError(f"In the form {convention.name!r}, {listed} makes a gain infinite.")

    def controller(self, candidate: np.ndarray) -> Controller:
        genes = dict(zip(self.gene_names, candidate, strict=True))
        return super().controller(np.ravel([self._numbers(loop, genes)[: len(self._terms)] for loop in self._sites]))

    def candidate(self, controller: Controller) -> np.ndarray:
        """Any PI or PID on the same loops will do."""
        theirs = dict(zip(self._plain.gene_names, self._plain.candidate(controller), strict=True))
        is_alike = controller.design.structure.get("form") == as_saved(self._convention)
        if is_alike and set(controller.genes) == set(self.gene_names):
            return np.array([controller.genes[name] for name in self.gene_names])
        rows = (self._convention.numbers(self._plain.gains(loop, theirs), site) for loop, site in self._sites.items())
        return np.ravel([row[: len(self._terms)] for row in rows])

    def describe(self, genes: Mapping[str, float]) -> str:
        convention, parts = self._convention, list[str]()
        for loop, site in self._sites.items():
            reading = f"-{loop.feature}" if loop.is_error else loop.feature
            signals = f"from {reading} to {loop.input}, with the setpoint {loop.setpoint or 0}"
            lines = convention.lines([float(each) for each in self._numbers(loop, genes)], site)
            assumed = [f"it runs every {site.dt:g} s", *convention.assumptions(site)]
            parts += [f"{convention.title}, {signals}:", *(f"    {line}" for line in lines)]
            parts += ["  These gains assume that", *(f"  - {each}" for each in assumed)]
        return "\n".join(parts)

    def structure(self, genes: Mapping[str, float]) -> dict[str, Any]:
        loops = []
        for loop, site in self._sites.items():
            gains = self._convention.gains(self._numbers(loop, genes), site)._asdict()
            loops.append({"signal": loop.signal, "input": loop.input, **{k: float(v) for k, v in gains.items()}})
        return {"loops": loops, "form": as_saved(self._convention)}
