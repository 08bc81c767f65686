"""Control laws that users write themselves: as a class, or as one function."""

from __future__ import annotations

import inspect
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evocontrol.controllers.excitation import input_sizes
from evocontrol.controllers.family import Family, FixedForm, Survey
from evocontrol.controllers.genes import Gene, stated_genes
from evocontrol.errors import InputError, finite
from evocontrol.model.fixed import settle
from evocontrol.model.interface import Interface
from evocontrol.model.names import by_name, function_name, one_for_each
from evocontrol.trace.named import Named
from evocontrol.trace.tracer import bare, call


class FixedFamily(Family):
    """A family with a fixed list of genes, whose law is written once on NumPy functions.

    A subclass is a frozen dataclass with a `name`, `gene_ranges` and `step`. Everything else follows from those: the
    kernel, margins, files and exports.
    """

    @abstractmethod
    def gene_ranges(self, features: Mapping[str, float], inputs: Mapping[str, float]) -> Sequence[Gene]:
        """The genes, given a typical size of each feature and input by name. Only their ranges may depend on sizes."""

    def first_memory(self, features: Sequence[str], inputs: Sequence[str]) -> Mapping[str, Any]:
        """The name and start of each value that the law carries from step to step. A start is as a `Law` takes it."""
        return {}

    @abstractmethod
    def step(self, f: Named, g: Named, m: Named) -> Any:
        """From features, genes and memory to the list of commands or, with memory, the pair (commands, next memory)."""

    def describe(self, genes: Mapping[str, float], inputs: Sequence[str]) -> str:
        """The law as text."""
        values = ", ".join(f"{name} = {value:.6g}" for name, value in genes.items())
        return f"{', '.join(inputs)} = {self.title}" + f" with {values}" * bool(values)

    @property
    def title(self) -> str:
        return f"{self.name}()"

    def bind(self, interface: Interface, survey: Survey | None = None) -> FixedForm:
        return _UsersForm(self, interface, self.step)


@dataclass(frozen=True, eq=False)  # the same function may read other values from outside by now
class Law(FixedFamily):
    """`fn(f, g, m)` sees features, genes and memory by name, and returns the list of inputs.

    With `memory` (a start value for each name) it returns the pair (inputs, next memory). Each of `genes` has
    a range: a pair, a `Uniform`, or a `LogUniform` to search on a log scale.

    A start value may be a function of `(f)`, `(f, g)` or `(f, g, u)`: the first features, the genes, and the inputs
    that were held until then. With that, a law can take over a running plant without a bump.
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
        memory = tuple(
            (name, start if callable(start) else finite(start, f"The start of memory {name!r}"))
            for name, start in by_name(given, "memory", 0.0).items()
        )
        settle(self, genes=stated_genes(self.genes), memory=memory)

    def gene_ranges(self, features: Mapping[str, float], inputs: Mapping[str, float]) -> Sequence[Gene]:
        return tuple(self.genes)

    def first_memory(self, features: Sequence[str], inputs: Sequence[str]) -> Mapping[str, Any]:
        return dict(self.memory)

    def step(self, f: Named, g: Named, m: Named) -> Any:
        return self.fn(f, g, m)

    @property
    def title(self) -> str:
        return function_name(self.fn)

    def bind(self, interface: Interface, survey: Survey | None = None) -> FixedForm:
        return _UsersForm(self, interface, self.fn)  # so that an error names the user's own function


class _UsersForm(FixedForm):
    family: FixedFamily

    def __init__(self, family: FixedFamily, interface: Interface, function: Callable[..., Any]) -> None:
        super().__init__(family, interface)
        self._function, self._genes = function, self._ranges([1.0] * len(interface.features), input_sizes(interface))
        self._memory = dict(family.first_memory(interface.features, interface.input_names))
        self.gene_names, self.memory_names = tuple(gene.name for gene in self._genes), tuple(self._memory)
        self._first_answer: str | None = None

    def _ranges(self, features: Sequence[float], inputs: Sequence[float]) -> list[Gene]:
        names = self.interface.features, self.interface.input_names
        sizes = (dict(zip(*pair, strict=True)) for pair in zip(names, (features, inputs), strict=True))
        return list(stated_genes(list(self.family.gene_ranges(*sizes))))

    @cached_property
    def _test_arguments(self) -> tuple[Named, Named, Named]:
        """Features, genes and memory with no special values, and small, so that few laws saturate."""
        rng = np.random.default_rng(0)
        features, memory = (
            rng.uniform(0.01, 0.1, len(n)).tolist() for n in (self.interface.features, self.memory_names)
        )
        genes = [gene.low + (gene.high - gene.low) * rng.uniform(0.51, 0.6) for gene in self._genes]
        return *self._named(features, genes), Named("memory", self.memory_names, memory)

    def is_current(self) -> bool:
        # The function may read a global or an attribute, which a notebook's user changes between two calls.
        try:
            with np.errstate(all="ignore"):
                held = Named("input", self.interface.input_names, input_sizes(self.interface))
                answer = repr(
                    (bare(self._function(*self._test_arguments)), self.start(*self._test_arguments[:2], held, 0.0))
                )
        except Exception:  # tracing names the cause, if there is one
            answer = ""
        if self._first_answer is None:
            self._first_answer = answer
        return answer == self._first_answer

    def space(self, survey: Survey) -> list[Gene]:
        if not self.gene_names:
            raise InputError("This law has no genes to evolve. Give Law(fn, genes={'name': (low, high)}).")
        # A Law's ranges are stated, so the plant need not be surveyed for them.
        return self._genes if isinstance(self.family, Law) else self._ranges(survey.feature_sizes, survey.input_sizes)

    def start(self, f: Named, g: Named, held: Named, handover: Any) -> Sequence[Any]:
        return [_first_value(name, start, f, g, held) for name, start in self._memory.items()]

    def step(self, f: Named, g: Named, m: Named) -> tuple[list[Any], list[Any]]:
        fn = self._function
        commands, memory = call(fn, f, g, m), []
        if self.memory_names:
            if not (isinstance(commands, list | tuple) and len(commands) == 2):
                raise InputError(f"{function_name(fn)} has memory, so it must return the pair (inputs, next memory).")
            commands, after = commands
            memory = one_for_each(after, self.memory_names, fn, "memory value", "Return the next value of each.")
        return one_for_each(commands, self.interface.input_names, fn, "input", "Return a command for each."), memory

    def describe(self, genes: Mapping[str, float]) -> str:
        return self.family.describe(genes, self.interface.input_names)


def _first_value(name: str, start: Any, *given: Named) -> Any:
    """A memory's start. A function is given as many of the features, genes and held inputs as it asks for."""
    if not callable(start):
        return start
    parameters = inspect.signature(start).parameters.values()
    count = sum(each.default is each.empty for each in parameters)
    if count > len(given):
        raise InputError(f"The start of memory {name!r} must be a function of (f), (f, g) or (f, g, u).")
    return one_for_each(call(start, *given[:count]), [name], start, "memory value", "Return its first value.")[0]
