"""Controllers as they are linearised: the Jacobians of those that are linear, and any Jacobians as systems."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from msgspec import structs

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.diagram.form import DiagramForm
from evocontrol.controllers.diagram.taps import tapped
from evocontrol.controllers.family import Form
from evocontrol.controllers.rebuilding import rebuilt
from evocontrol.engine.blocks.base import Batch
from evocontrol.engine.blocks.finished import installed
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.blocks.straight import Straight
from evocontrol.errors import InputError, unknown_name
from evocontrol.linear.block_limits import BlockLimits
from evocontrol.linear.bypass import without_limits
from evocontrol.linear.equations import Jacobians, dependence, equations, on_arrays
from evocontrol.linear.scheduled import ScheduledLaw, as_scheduled
from evocontrol.linear.transfer import Transfer
from evocontrol.model.interface import Interface
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace


@dataclass(frozen=True, eq=False)
class Laws:
    """N controllers. `interface` makes their features of the problem's readings.

    If they are known to be linear, `jacobians` holds N matrices from features and memory to commands and next memory.
    """

    interface: Interface
    batch: Batch
    jacobians: np.ndarray | None
    finished: tuple[TracedProblem, Controller] | None = None  # if that is what the batch was made of
    taps: tuple[str, ...] = ()  # the blocks whose taps are the last memory, as in a `TappedForm`
    rates: tuple[int, ...] = ()  # that the first memory counts up to, if the laws are diagrams
    block_limits: BlockLimits | None = None  # that were bypassed, and may keep a loop from its target

    @classmethod
    def of_candidates(cls, form: Form, candidates: np.ndarray, points: Iterable[str] = ()) -> Laws:
        """`points` name the blocks and inputs at which the loops are to be broken."""
        candidates = np.atleast_2d(candidates)
        limits = BlockLimits(form, candidates) if isinstance(form, DiagramForm) and form.held_blocks else None
        form, rates = form.unlimited, tuple[int, ...]()
        blocks = form.netlist.names if isinstance(form, DiagramForm) else ()
        taps = _checked_taps(points, blocks, form.interface)
        if isinstance(form, DiagramForm):
            form, rates = tapped(form, taps) if taps else form, form.netlist.rates
        batch = pack(form, candidates, 16)
        block = batch.block
        jacobians = _exact_jacobians(block.step_graph, batch.rows) if isinstance(block, Straight) else None
        return cls(form.interface, batch, jacobians, None, taps, rates, limits)

    @classmethod
    def of_controller(cls, problem: TracedProblem, controller: Controller, points: Iterable[str] = ()) -> Laws:
        controller = controller.unrounded
        wired, batch = installed(problem, controller)
        if found := rebuilt(controller, wired.interface):
            return cls.of_candidates(*found, points)
        _checked_taps(points, (), wired.interface)
        jacobians = _exact_jacobians(controller.design.step, np.empty((1, 0)))
        if jacobians is not None:
            order = [controller.design.interface.input_names.index(name) for name in wired.interface.input_names]
            jacobians[:, : len(order)] = jacobians[:, order]
        return cls(wired.interface, batch, jacobians, (problem, controller))

    def __len__(self) -> int:
        return len(self.batch.rows)

    def scheduled(self, problem: TracedProblem) -> ScheduledLaw | None:
        """If the laws are linear in their feedback, given their counters and the features that no input moves."""
        if not isinstance(block := self.batch.block, Straight):
            return None
        return as_scheduled(block.step_graph, tuple(driven_features(problem, self.interface).tolist()), self.rates)

    def are_linear(self, problem: TracedProblem) -> bool:
        """Whether their Jacobians by the readings are the same at every operating point."""
        is_constant = self.jacobians is not None or ((law := self.scheduled(problem)) is not None and law.is_constant)
        return is_constant and feature_jacobians(self.interface.featurize).are_constant

    def without_own_limits(self) -> tuple[Laws, bool] | None:
        """The laws with the limits in their graph bypassed, and whether that `is_exact`. None if they have none."""
        if self.finished:
            problem, controller = self.finished
            if found := without_limits(controller.design.step):
                free = Controller(structs.replace(controller.design, step=found.graph))
                return replace(self, batch=installed(problem, free)[1]), found.is_exact
        elif isinstance(block := self.batch.block, Straight) and (found := without_limits(block.step_graph)):
            return replace(
                self, batch=self.batch._replace(block=replace(block, step_graph=found.graph))
            ), found.is_exact
        return None

    def take(self, chosen: np.ndarray) -> Laws:
        """`chosen` is in rising order."""
        if len(chosen) == len(self):
            return self
        block, rows, order = self.batch
        batch = Batch(block, rows[chosen if order is None else np.argsort(order)[chosen]])
        jacobians = None if self.jacobians is None else self.jacobians[chosen]
        limits = self.block_limits and self.block_limits._replace(candidates=self.block_limits.candidates[chosen])
        return replace(self, batch=batch, jacobians=jacobians, block_limits=limits)


def _checked_taps(points: Iterable[str], blocks: tuple[str, ...], interface: Interface) -> tuple[str, ...]:
    """Those of the points that are blocks. A block goes before an input of the same name."""
    points = set(points)
    if unknown := sorted(points - {*blocks, *interface.input_names}):
        error = unknown_name("point in at=:", unknown[0], dict.fromkeys([*blocks, *interface.input_names]))
        raise InputError(f"{error}{' Only a Diagram has points within its law.' * (not blocks)}")
    return tuple(name for name in blocks if name in points)


@lru_cache(maxsize=64)
def is_linear(step: Graph) -> bool:
    """Whether a graph is a weighted sum of its first two arguments (features and memory), whatever its genes."""
    return step.is_linear_in(0, 1)


def exact_jacobians(controller: Controller) -> np.ndarray | None:
    """As `Laws.jacobians`, for one controller."""
    if found := rebuilt(controller, controller.design.interface):
        return Laws.of_candidates(*found).jacobians
    return _exact_jacobians(controller.design.step, np.empty((1, 0)))


def _exact_jacobians(step: Graph, genes: np.ndarray) -> np.ndarray | None:
    if not is_linear(step):
        return None
    features, memory = step.arguments[:2]
    units = np.eye(features + memory + 1)[None, :, :-1]
    results = on_arrays(step, *(units[..., :features], units[..., features:], genes[:, None])[: len(step.arguments)])
    with np.errstate(invalid="ignore"):
        return (results[:, :-1] - results[:, -1:]).mT


@lru_cache(maxsize=32)
def feature_jacobians(featurize: Graph) -> Jacobians:
    """By the readings and then the setpoints."""
    readings = featurize.arguments[0]
    return Jacobians(trace(lambda given: featurize(given[:readings], given[readings:]), sum(featurize.arguments)))


def driven_features(problem: TracedProblem, interface: Interface) -> np.ndarray:
    """For each feature, whether any of the plant's inputs has a path to it."""
    readings = equations(problem).driven[: len(interface.readings)]
    return np.asarray(dependence(interface.featurize)[:, readings].any(axis=1))


def linear_jacobians(
    problem: TracedProblem, laws: Laws, readings: np.ndarray, setpoints: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """N × S × steps × matrices from readings and memory; N × 1 × ... if they are the same at these S equilibria.

    And for each, whether it has no slope only because its features have none, as when they are rounded. None if the
    laws' Jacobians depend on where their loops rest.
    """
    featurize = laws.interface.featurize
    if laws.jacobians is not None:
        jacobians = laws.jacobians[:, None, None]
    elif law := laws.scheduled(problem):
        jacobians = law.jacobians(laws.batch.rows, on_arrays(featurize, readings, setpoints))
    else:
        return None
    to_features = feature_jacobians(featurize)(np.hstack([readings, setpoints]))[..., : readings.shape[1]]
    if (to_features == to_features[:1]).all():
        to_features = to_features[:1]
    features = to_features.shape[1]
    with np.errstate(invalid="ignore"):
        from_readings = jacobians[..., :features] @ to_features[:, None]
    from_memory = np.broadcast_to(
        jacobians[..., features:], (*from_readings.shape[:-1], jacobians.shape[-1] - features)
    )
    is_read = dependence(featurize).any(axis=1)
    is_flat = jacobians[..., np.flatnonzero(is_read)].any(axis=(2, 3, 4)) & ~to_features[:, is_read].any(axis=(1, 2))
    return np.concatenate([from_readings, from_memory], axis=-1), np.asarray(is_flat)


def pruned(jacobians: np.ndarray, readings: int, inputs: int, taps: int) -> tuple[np.ndarray, np.ndarray]:
    """Laws' Jacobians without unused readings and the memory that nothing reaches; and the readings that are kept."""
    linked, given, results = (
        (jacobians != 0).reshape(-1, *jacobians.shape[-2:]).any(axis=0),
        readings + taps,
        inputs + taps,
    )
    used = np.flatnonzero(linked[:, :readings].any(axis=0)) if linked[:, :readings].any() else np.zeros(1, int)
    reached = linked[results:, :given].any(axis=1)
    while (more := reached | linked[results:, given:][:, reached].any(axis=1)).sum() > reached.sum():
        reached = more
    kept = np.flatnonzero(reached)
    return jacobians[..., np.r_[:results, results + kept][:, None], np.r_[used, readings:given, given + kept]], used


def as_transfer(jacobians: np.ndarray, inputs: int) -> Transfer:
    """Laws' Jacobians as systems."""
    memory = jacobians.shape[1] - inputs
    matrix = np.roll(jacobians, (memory, memory), (1, 2))
    matrix[:, :memory, :memory] -= np.eye(memory)
    return Transfer.of(matrix, np.zeros((len(matrix), inputs, jacobians.shape[2] - memory)))
