"""A family is a kind of control law. Bound to one problem it is a form, and a form's candidate is a law."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import msgspec
import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.controller import Controller, Design
from evocontrol.controllers.genes import Gene
from evocontrol.errors import InputError, unknown_name
from evocontrol.model.interface import Input, Interface
from evocontrol.model.names import by_name
from evocontrol.trace.blame import Located
from evocontrol.trace.graph import Graph
from evocontrol.trace.named import Named
from evocontrol.trace.tracer import trace

if TYPE_CHECKING:
    from evocontrol.controllers.diagram.form import DiagramForm
    from evocontrol.controllers.diagram.ranges import FirstGuess


class Survey(Protocol):
    """Facts about the plant from which a family takes its ranges. Each is worked out when first asked for."""

    @property
    def feature_sizes(self) -> Sequence[float]:
        """A typical magnitude of each feature, above zero."""

    @property
    def feature_times(self) -> Sequence[float]:
        """Roughly how many seconds each feature takes to change by its size; at least one step."""

    @property
    def input_sizes(self) -> Sequence[float]:
        """How far each input may usefully move from its start."""

    @property
    def unanswered_features(self) -> np.ndarray | None:
        """Samples × features, if the setpoints moved while the plant stayed at its start. None without a model."""

    def pairing(self, features: Sequence[str]) -> Sequence[str] | None:
        """The input that best controls each of these features. None without a model."""

    def first_guess(self, form: DiagramForm) -> FirstGuess:
        """Genes of the right sign and about the right size for a diagram's loops, as far as a model tells them."""


class Reading(NamedTuple):
    """The plant's structure, as `reading/` found it, by the names of features and inputs."""

    rates: tuple[str, ...] = ()  # the features whose rate of change tells something that no reading does
    mirrored: tuple[str, ...] = ()  # what changes sign in the plant's mirror image; no input is named if all do


class Form(ABC):
    """A family bound to one problem's features and inputs. A candidate is one row of floats."""

    def __init__(self, family: Family, interface: Interface) -> None:
        self.family, self.interface = family, interface

    @abstractmethod
    def space(self, survey: Survey) -> Any:
        """What the search explores."""

    @abstractmethod
    def controller(self, candidate: np.ndarray) -> Controller:
        """The candidate as a controller that stands alone."""

    @abstractmethod
    def candidate(self, controller: Controller) -> np.ndarray:
        """The row that stands for a controller, to go on from it."""

    @property
    def unlimited(self) -> Form:
        """The same law without the limits that margins bypass, if it has any. It takes the same candidates."""
        return self

    @property
    def gene_matrices(self) -> list[tuple[int, int]]:
        """The shapes of the weight matrices that the first genes fill, row by row. Gradient steps make use of them."""
        return []

    def linear_candidate(self, gains: np.ndarray, offsets: np.ndarray, survey: Survey) -> np.ndarray | None:
        """A candidate whose commands are about `gains` × features + `offsets`, if the form knows how to make one."""
        return None


class Family(ABC):
    """A kind of control law with its settings: a frozen dataclass."""

    name: ClassVar[str]
    grows: ClassVar[bool] = False  # whether its structure is searched too, which takes a search made for it
    is_nonlinear: ClassVar[bool] = False  # whether it can learn any function, and so use an angle's sine and cosine
    # Whether the law's own form makes it follow a setpoint that never varied in training, as a PID's does.
    follows_setpoints: ClassVar[bool] = False
    # Whether a controller's margins are taken of its form's `unlimited` law, for which `like` must make the form again.
    has_linear_form: ClassVar[bool] = False

    @property
    def takes_any_features(self) -> bool:
        """Whether its settings name no feature, so that `evolve` may give it those that suit the problem."""
        return False

    @property
    def has_bias(self) -> bool:
        """Whether the law has a constant term of its own."""
        return False

    def suited(self, reading: Reading) -> Family:
        """The family, adapted to the structure of the plant. It is called only if it `takes_any_features`."""
        return self

    @classmethod
    def like(cls, controller: Controller) -> Family:
        """The family with the settings that made this controller, as far as they can be told from it."""
        return cls()

    @abstractmethod
    def bind(self, interface: Interface, survey: Survey | None = None) -> Form:
        """The form for one problem. A form with fixed genes must mean the same with or without a survey."""


class FixedForm(Form):
    """A form whose candidates differ only in the values of named genes.

    A subclass writes its law once, in `step`, on NumPy functions. `f`, `g` and `m` are the features, genes and
    memory. Commands are limited afterwards.
    """

    runs_as_loops = False  # whether the engine has loops for it, as it is too long to run as straight-line code
    gene_names: tuple[str, ...]
    memory_names: tuple[str, ...] = ()

    @abstractmethod
    def space(self, survey: Survey) -> list[Gene]: ...

    @abstractmethod
    def step(self, f: Named, g: Named, m: Named) -> tuple[Sequence[Any], Sequence[Any]]:
        """The commands, and the next memory."""

    def start(self, f: Named, g: Named, held: Named, handover: Any) -> Sequence[Any]:
        """The memory before the first step, given its features and the inputs `held` until then.

        `handover` is 1 if the controller takes over a running plant and must not bump it, and 0 at a cold start.
        """
        return [0.0] * len(self.memory_names)

    @abstractmethod
    def describe(self, genes: Mapping[str, float]) -> str:
        """The law as text."""

    def structure(self, genes: Mapping[str, float]) -> dict[str, Any]:
        """Plain data from which to draw the law."""
        return {}

    def completed(self, genes: Mapping[str, float]) -> dict[str, float]:
        """The genes that a user gave, with defaults for those that may be left out."""
        return dict(genes)

    def check(self, genes: Mapping[str, float]) -> None:
        """Refuse values that the law cannot take."""

    def is_current(self) -> bool:
        """Whether the law's Python function still computes what was traced from it."""
        return True

    def _named(self, features: Sequence[Any], genes: Sequence[Any]) -> tuple[Named, Named]:
        return Named("feature", self.interface.features, features), Named("gene", self.gene_names, genes)

    def _flat_step(self, features: Sequence[Any], memory: Sequence[Any], genes: Sequence[Any]) -> list[Any]:
        commands, after = self.step(*self._named(features, genes), Named("memory", self.memory_names, memory))
        return [*commands, *after]

    @cached_property
    def step_graph(self) -> Graph:
        """(features, memory, genes) -> commands, next memory."""
        sizes = len(self.interface.features), len(self.memory_names), len(self.gene_names)
        rng = np.random.default_rng(0)
        return trace(self._flat_step, *sizes, check=[tuple(rng.normal(size=n).tolist() for n in sizes)])

    @cached_property
    def start_graph(self) -> Graph:
        """(features, held inputs, handover, genes) -> memory."""
        interface = self.interface

        def start(features: list[Any], held: list[Any], handover: list[Any], genes: list[Any]) -> Sequence[Any]:
            return self.start(*self._named(features, genes), Named("input", interface.input_names, held), handover[0])

        return trace(start, len(interface.features), len(interface.inputs), 1, len(self.gene_names))

    def controller(self, candidate: np.ndarray) -> Controller:
        values = [float(value) for value in candidate]
        genes = dict(zip(self.gene_names, values, strict=True))
        law, interface, starting = self.describe(genes), self.interface, self.start_graph
        # A law that runs as loops has no other use for its graph, which would take as long again to trace.
        stepping = self._flat_step if self.runs_as_loops else self.step_graph
        try:
            sizes = len(interface.features), len(self.memory_names)
            step = trace(lambda f, m: stepping(f, m, values), *sizes, simplify=not self.runs_as_loops)
            start = trace(lambda *given: starting(*given, values), *starting.arguments[:-1])
        except Located:
            raise InputError(
                f"These genes make a value of the law NaN, whatever it reads: {law:.200}. "
                "Keep their ranges within the domain of its roots, logarithms and divisions."
            ) from None
        return Controller(
            Design(self.family.name, law, genes, interface, self.memory_names, step, start, self.structure(genes))
        )

    def candidate(self, controller: Controller) -> np.ndarray:
        genes = controller.genes
        if controller.design.family != self.family.name or set(genes) != set(self.gene_names):
            raise InputError(
                f"The starting controller ({controller.design.family}, {len(genes)} genes) is not of this family "
                f"({self.family.name}, {len(self.gene_names)} genes). Give the family and settings that made it."
            )
        return np.array([genes[name] for name in self.gene_names])


def chosen_features(wanted: Sequence[str] | None, interface: Interface) -> tuple[str, ...]:
    """The features that a family was told to use; by default all."""
    if wanted is None:
        return interface.features
    if unknown := [name for name in wanted if name not in interface.features]:
        raise unknown_name("feature", unknown[0], interface.features)
    if not wanted or len(set(wanted)) < len(wanted):
        raise InputError(f"features must name at least one feature, and each only once, but is {wanted!r}.")
    return tuple(wanted)


def gene_prefixes(interface: Interface) -> list[str]:
    """What the names of each input's genes begin with: `INPUT.`, if there are several."""
    return [f"{name}." for name in interface.input_names] if len(interface.inputs) > 1 else [""]


def without_limits(interface: Interface) -> Interface:
    return replace(interface, inputs=tuple(Input(entry.name, start=entry.start) for entry in interface.inputs))


def as_saved(structure: Any) -> Any:
    """Plain data as a file gives it back, so that a saved controller equals its original."""
    return msgspec.json.decode(msgspec.json.encode(structure))


def recorded_settings(family: Any) -> dict[str, Any]:
    """For `structure`: a family's settings that shape its law, from which `as_recorded` makes it again."""
    return {"settings": as_saved({name: value for name, value in vars(family).items() if name != "ranges"})}


def as_recorded(kind: Any, controller: Controller) -> Any:
    try:
        return kind(**controller.design.structure["settings"])
    except (KeyError, TypeError):
        raise InputError(
            f"The starting controller does not say how its {kind.__name__} was set. Give the family."
        ) from None


def name_tuple(names: Sequence[str] | str | None) -> tuple[str, ...] | None:
    return None if names is None else tuple(by_name(names, "features", default=True))
