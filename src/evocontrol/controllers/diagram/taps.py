"""A diagram with a tap at some blocks' outputs, where a test signal can be added and the result be read."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import Any

from evocontrol.controllers.diagram.form import DiagramForm
from evocontrol.trace.named import Named


class TappedForm(DiagramForm):
    """The taps are its last memory: first what is added to each output, and then each output with that added.

    So whatever linearises a law also finds the derivatives from tap to tap. A slow block's tap acts on its own steps.
    """

    def __init__(self, form: DiagramForm, taps: tuple[str, ...]) -> None:
        super().__init__(form.family, form.interface, form.netlist, fades=False)
        self.gene_names, self.taps = form.gene_names, taps

    @cached_property
    def memory_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*self.own_memory, *(f"{name}.{part}" for part in ("injected", "tap") for name in self.taps))

    def step(self, f: Named, g: Named, m: Named) -> tuple[list[Any], list[Any]]:
        commands, after, flow = self.run(f, g, m, {name: m[f"{name}.injected"] for name in self.taps})
        read = [flow.output(self.netlist.names.index(name)) for name in self.taps]
        return commands, [*(after[name] for name in self.own_memory), *[0.0] * len(read), *read]

    def start(self, f: Named, g: Named, held: Named, handover: Any) -> list[Any]:
        return [*super().start(f, g, held, handover), *[0.0] * (2 * len(self.taps))]


tapped = lru_cache(maxsize=32)(TappedForm)
