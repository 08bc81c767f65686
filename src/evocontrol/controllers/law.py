"""A control law that the user writes, with genes for the search to tune."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evocontrol.controllers.family import Family, FixedForm, Survey
from evocontrol.controllers.genes import Gene, stated_genes
from evocontrol.errors import InputError, finite
from evocontrol.model.fixed import settle
from evocontrol.model.interface import Interface
from evocontrol.model.plant import by_name, function_name, one_for_each
from evocontrol.trace.named import Named
from evocontrol.trace.tracer import bare, call


@dataclass(frozen=True, eq=False)  # the same function may read other values from outside by now
class Law(Family):
    """`fn(f, g, m)` sees features, genes and memory by name, and returns the list of inputs.

    With `memory` (a start value for each name) it returns the pair (inputs, next memory). Each of `genes` has
    a range: a pair, a `Uniform`, or a `LogUniform` to search on a log scale.
    """

    name = "law"
    follows_setpoints = True  # as far as its author means it to
    fn: Callable[..., Any]
    genes: Any = ()
    memory: Any = ()

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise InputError(f"A law's first argument must be its function fn(f, g, m), but is {self.fn!r}.")
        is_settled = isinstance(self.memory, tuple) and all(isinstance(entry, tuple) for entry in self.memory)
        given = dict(self.memory) if is_settled else self.memory or {}
        memory = tuple((k, finite(v, f"The start of memory {k!r}")) for k, v in by_name(given, "memory", 0.0).items())
        settle(self, genes=stated_genes(self.genes), memory=memory)

    def bind(self, interface: Interface, survey: Survey | None = None) -> FixedForm:
        return _Written(self, interface)


class _Written(FixedForm):
    family: Law

    def __init__(self, family: Law, interface: Interface) -> None:
        super().__init__(family, interface)
        self.gene_names = tuple(gene.name for gene in family.genes)
        self.memory_names = tuple(name for name, _ in family.memory)
        self._first_answer: str | None = None

    @cached_property
    def _question(self) -> tuple[Named, Named, Named]:
        """Features, genes and memory with no special values, and small, so that few laws saturate."""
        rng = np.random.default_rng(0)
        features, memory = (
            rng.uniform(0.01, 0.1, len(n)).tolist() for n in (self.interface.features, self.memory_names)
        )
        genes = [gene.low + (gene.high - gene.low) * rng.uniform(0.51, 0.6) for gene in self.family.genes]
        return *self._named(features, genes), Named("memory", self.memory_names, memory)

    def is_current(self) -> bool:
        # The function may read a global or an attribute, which a notebook's user changes between two calls.
        try:
            with np.errstate(all="ignore"):
                answer = repr(bare(self.family.fn(*self._question)))
        except Exception:  # tracing names the cause, if there is one
            answer = ""
        if self._first_answer is None:
            self._first_answer = answer
        return answer == self._first_answer

    def space(self, survey: Survey) -> list[Gene]:
        if not self.gene_names:
            raise InputError("This law has no genes to evolve. Give Law(fn, genes={'name': (low, high)}).")
        return list(self.family.genes)

    def start(self, f: Named, g: Named, held: Named, handover: Any) -> Sequence[Any]:
        return [value for _, value in self.family.memory]

    def step(self, f: Named, g: Named, m: Named) -> tuple[list[Any], list[Any]]:
        fn = self.family.fn
        commands, memory = call(fn, f, g, m), []
        if self.memory_names:
            if not (isinstance(commands, list | tuple) and len(commands) == 2):
                raise InputError(f"{function_name(fn)} has memory, so it must return the pair (inputs, next memory).")
            commands, after = commands
            memory = one_for_each(after, self.memory_names, fn, "memory value", "Return the next value of each.")
        return one_for_each(commands, self.interface.input_names, fn, "input", "Return a command for each."), memory

    def describe(self, genes: Mapping[str, float]) -> str:
        values = ", ".join(f"{name} = {value:.6g}" for name, value in genes.items())
        law = f"{', '.join(self.interface.input_names)} = {function_name(self.family.fn)}"
        return f"{law} with {values}" if values else law
