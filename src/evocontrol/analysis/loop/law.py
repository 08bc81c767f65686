"""Any controllers near the point where they come to rest, as linear systems from readings to commands."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from evocontrol.analysis.loop.equations import Slopes, on_arrays
from evocontrol.analysis.loop.newton import Scales, finite_or_zero, solve
from evocontrol.analysis.loop.target import Target
from evocontrol.analysis.loop.transfer import Transfer
from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import Form
from evocontrol.controllers.observer import Observer, ObserverForm
from evocontrol.controllers.pid import PIDForm, is_pid, loop_gains, with_gains
from evocontrol.engine.batch import Controllers
from evocontrol.engine.blocks.base import Batch, pack
from evocontrol.engine.blocks.finished import installed
from evocontrol.engine.blocks.straight import Straight
from evocontrol.model.interface import Interface
from evocontrol.model.traced import TracedProblem
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

_STEP = 1e-6  # of central differences, as a share of a signal's size
_WARMING_STEPS = 6
_ITERATIONS = 12


@dataclass(frozen=True, eq=False)
class Laws:
    """N controllers. `interface` makes their features of the problem's readings.

    If they are known to be linear, `slopes` holds N matrices from features and memory to commands and next memory.
    """

    interface: Interface
    batch: Batch
    slopes: np.ndarray | None

    @classmethod
    def of_candidates(cls, form: Form, candidates: np.ndarray) -> Laws:
        form = form.unlimited if isinstance(form, PIDForm | ObserverForm) else form
        batch = pack(form, np.atleast_2d(candidates), 16)
        block = batch.block
        slopes = _exact_slopes(block.step_graph, batch.rows) if isinstance(block, Straight) else None
        return cls(form.interface, batch, slopes)

    @classmethod
    def of_controller(cls, problem: TracedProblem, controller: Controller) -> Laws:
        controller = controller.unrounded
        wired, batch = installed(problem, controller)
        if is_pid(controller):
            return cls.of_candidates(*with_gains(wired.interface, loop_gains(controller)))
        slopes = exact_slopes(controller)
        if slopes is not None:
            order = [controller.design.interface.input_names.index(name) for name in wired.interface.input_names]
            slopes[:, : len(order)] = slopes[:, order]
        return cls(wired.interface, batch, slopes)

    def __len__(self) -> int:
        return len(self.batch.rows)

    def take(self, chosen: np.ndarray) -> Laws:
        """`chosen` is in rising order."""
        if len(chosen) == len(self):
            return self
        block, rows, order = self.batch
        batch = Batch(block, rows[chosen if order is None else np.argsort(order)[chosen]])
        return replace(self, batch=batch, slopes=None if self.slopes is None else self.slopes[chosen])


@lru_cache(maxsize=64)
def is_linear(step: Graph) -> bool:
    """Whether a graph is a weighted sum of its first two arguments (features and memory), whatever its genes."""
    return step.is_linear_in(0, 1)


def exact_slopes(controller: Controller) -> np.ndarray | None:
    """As `Laws.slopes`, for one controller."""
    if is_pid(controller):
        return Laws.of_candidates(*with_gains(controller.design.interface, loop_gains(controller))).slopes
    if controller.design.family == Observer.name:
        form = Observer.like(controller).bind(controller.design.interface)
        return Laws.of_candidates(form, form.candidate(controller)).slopes
    return _exact_slopes(controller.design.step, np.empty((1, 0)))


def _exact_slopes(step: Graph, genes: np.ndarray) -> np.ndarray | None:
    if not is_linear(step):
        return None
    features, memory = step.arguments[:2]
    units = np.eye(features + memory + 1)[None, :, :-1]
    results = on_arrays(step, *(units[..., :features], units[..., features:], genes[:, None])[: len(step.arguments)])
    with np.errstate(invalid="ignore"):
        return (results[:, :-1] - results[:, -1:]).mT


@lru_cache(maxsize=32)
def feature_slopes(featurize: Graph) -> Slopes:
    """By the readings and then the setpoints."""
    readings = featurize.arguments[0]
    return Slopes(trace(lambda given: featurize(given[:readings], given[readings:]), sum(featurize.arguments)))


class Stepped:
    """The laws as a function from readings and memory to commands and next memory, on arrays of N × S × size."""

    def __init__(self, laws: Laws, setpoints: np.ndarray, reading_sizes: np.ndarray) -> None:
        self.laws, self.setpoints, self.readings = laws, setpoints, len(reading_sizes)
        self._sizes = np.concatenate([reading_sizes, np.ones(laws.batch.block.memory_size)])
        self._controllers: dict[int, Controllers] = {}

    def _running(self, copies: int) -> Controllers:
        if copies not in self._controllers:
            self._controllers[copies] = Controllers(self.laws.batch, self.laws.interface, copies)
        return self._controllers[copies]

    def warm_memory(self, readings: np.ndarray) -> np.ndarray:
        controllers = self._running(len(readings))
        features = on_arrays(self.laws.interface.featurize, readings, self.setpoints)
        controllers.start(features)
        for _ in range(_WARMING_STEPS if controllers.block.memory_size else 0):
            controllers.step(features)
        return controllers.memory

    def _step(self, given: np.ndarray) -> np.ndarray:
        """On N × S × copies × size."""
        count, copies = len(given), given.shape[1] * given.shape[2]
        controllers = self._running(copies)
        features = on_arrays(self.laws.interface.featurize, given[..., : self.readings], self.setpoints[:, None])
        controllers.memory = given[..., self.readings :].reshape(count, copies, given.shape[3] - self.readings)
        commands = controllers.step(features.reshape(count, copies, -1))
        return np.concatenate([commands, controllers.memory], axis=-1).reshape(*given.shape[:3], -1)

    def __call__(self, given: np.ndarray) -> np.ndarray:
        return self._step(given[:, :, None])[:, :, 0]

    def slopes(self, given: np.ndarray) -> np.ndarray:
        """By central differences, so that a jump at the point, as of a relay, counts as a very high gain."""
        size, steps = given.shape[-1], _STEP * (np.abs(given) + self._sizes)
        results = self._step(given[:, :, None] + np.vstack([np.eye(size), -np.eye(size)]) * steps[:, :, None])
        with np.errstate(all="ignore"):
            return (results[:, :, :size] - results[:, :, size:]).mT / (2 * steps[:, :, None])


def linear_slopes(laws: Laws, readings: np.ndarray, setpoints: np.ndarray) -> np.ndarray:
    """For linear laws: N × S matrices from readings and memory, or N × 1 if the features are linear too."""
    assert laws.slopes is not None
    to_features = feature_slopes(laws.interface.featurize)(np.hstack([readings, setpoints]))[..., : readings.shape[1]]
    if (to_features == to_features[:1]).all():
        to_features = to_features[:1]
    features = to_features.shape[1]
    with np.errstate(invalid="ignore"):
        from_readings = laws.slopes[:, None, :, :features] @ to_features
    from_memory = np.repeat(laws.slopes[:, None, :, features:], len(to_features), axis=1)
    return np.concatenate([from_readings, from_memory], axis=-1)


def settled(laws: Laws, target: Target, points: np.ndarray, quantities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each law holds each scenario, sought from its equilibrium: N × S points, and the laws' slopes there.

    A loop that has no such place is taken at the equilibrium.
    """
    plant = target.plant
    n, size = plant.states, points.shape[1]
    at_rest, setpoints = plant.outputs(points, quantities), plant.setpoints(quantities)
    at_start = plant.outputs(np.hstack([quantities[:, :n], points[:, n:]]), quantities)
    moves = finite_or_zero(np.abs(at_start - at_rest)[:, n:].max(axis=0))
    law = Stepped(laws, setpoints, np.where(moves > 1e-12, np.minimum(moves, 1.0), 1.0))
    outputs: Callable[[np.ndarray], np.ndarray]
    plant_slopes: Callable[[np.ndarray], np.ndarray]
    if target.floats:
        outputs, plant_slopes = lambda at: plant.outputs(at, quantities), lambda at: plant.slopes(at, quantities)
    else:  # the linear plant has no other equilibrium to stray to
        fixed = plant.slopes(points, quantities)
        outputs, plant_slopes = lambda at: at_rest + (fixed @ (at - points)[..., None])[..., 0], lambda at: fixed

    def seen(unknowns: np.ndarray) -> np.ndarray:
        return np.concatenate([outputs(unknowns[..., :size])[..., n:], unknowns[..., size:]], axis=-1)

    def residual(unknowns: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [outputs(unknowns[..., :size])[..., :n], law(seen(unknowns)) - unknowns[..., n:]], axis=-1
        )

    def slopes(unknowns: np.ndarray) -> np.ndarray:
        of_plant, of_law = plant_slopes(unknowns[..., :size]), law.slopes(seen(unknowns))
        matrices = np.zeros((*unknowns.shape, unknowns.shape[-1]))
        matrices[..., :n, :size] = of_plant[..., :n, :]
        matrices[..., n:, :size] = of_law[..., : law.readings] @ of_plant[..., n:, :]
        matrices[..., n:, size:] = of_law[..., law.readings :]
        matrices[..., n:, n:] -= np.eye(unknowns.shape[-1] - n)
        return matrices

    memory = law.warm_memory(at_rest[:, n:])
    guess = np.concatenate([np.broadcast_to(points, (len(laws), *points.shape)), memory], axis=-1)
    sizes = np.concatenate([target.rest.scales.sizes, np.ones(memory.shape[-1])])
    scales = Scales(np.concatenate([target.rest.scales.weights[:n], 1 / sizes[n:]]), sizes)
    flat = guess.reshape(-1, guess.shape[-1])

    def on_rows(function: Callable[[np.ndarray], np.ndarray], some: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The laws' kernel steps them all, whichever are asked for."""
        every = flat.copy()
        every[rows] = some
        return function(every.reshape(guess.shape))[np.divmod(rows, len(points))]

    unknowns, found = solve(partial(on_rows, residual), partial(on_rows, slopes), flat, scales, _ITERATIONS)
    unknowns = np.where(found[:, None], unknowns, flat).reshape(guess.shape)
    return unknowns[..., :size], law.slopes(seen(unknowns))


def as_transfer(slopes: np.ndarray, readings: int, inputs: int) -> tuple[Transfer, np.ndarray]:
    """Laws' slopes as systems, and the readings that they use. Memory that no reading reaches is left out."""
    linked = (slopes != 0).any(axis=0)
    used = np.flatnonzero(linked[:, :readings].any(axis=0)) if linked[:, :readings].any() else np.zeros(1, int)
    reached = linked[inputs:, :readings].any(axis=1)
    while (more := reached | linked[inputs:, readings:][:, reached].any(axis=1)).sum() > reached.sum():
        reached = more
    kept = np.flatnonzero(reached)
    matrix = slopes[
        :, np.concatenate([inputs + kept, np.arange(inputs)])[:, None], np.concatenate([readings + kept, used])
    ]
    matrix[:, : len(kept), : len(kept)] -= np.eye(len(kept))
    return Transfer.of(matrix, np.zeros((len(matrix), inputs, len(used)))), used
