"""A simulator that is open for use: candidates and seeds in, episodes out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.choice import chosen, deciding
from evocontrol.controllers.controller import Controller, Design
from evocontrol.controllers.excitation import Excitation
from evocontrol.controllers.family import Form
from evocontrol.engine.backends.threads import thread_count
from evocontrol.engine.blocks.base import Batch
from evocontrol.engine.blocks.finished import packed
from evocontrol.engine.blocks.packing import pack
from evocontrol.errors import InputError
from evocontrol.external.rollouts import (
    CRASHED,
    CUT,
    FEWEST_AT_ONCE,
    RAISED,
    RESULT,
    Calls,
    Chunk,
    Environments,
)
from evocontrol.external.slots import SlotProgram
from evocontrol.external.workers import Workers
from evocontrol.model.interface import Interface
from evocontrol.model.simulators import Environment, Simulator, Stepped
from evocontrol.trace.graph import Graph
from evocontrol.trace.tracer import trace

USUAL_LIMIT = 1000  # steps, for an environment that states no limit
LONGEST_LIMIT = 10_000  # if its idle episodes end by themselves after the usual one
_SIDE_BY_SIDE = 64  # the most episodes of an environment that a worker is given at once
_CALLS = 16  # likewise, for a simulator that is a function
_TRIAL_EPISODES = FEWEST_AT_ONCE  # that show whether episodes side by side disturb each other
_TRIAL_STEPS = 100  # of each
_RESET_STEPS = 10  # what beginning an episode is worth
_LEAST_CALL_STEPS = 200  # what a call of a function is worth, at least


class Played(NamedTuple):
    """Arrays of candidates × episodes."""

    results: np.ndarray  # of RESULT
    moments: np.ndarray  # × features × 3, as `Slots.moments`
    errors: list[str]  # the seed and the cause, for each episode that broke
    steps: int  # in all, with a charge for each episode

    @property
    def cost(self) -> np.ndarray:
        return self.results["cost"]

    @property
    def broken(self) -> np.ndarray:
        broken: np.ndarray = self.results["ending"] >= RAISED
        return broken

    def joined(self, other: Played) -> Played:
        """The same candidates' episodes, and then the other's."""
        results, moments = (np.concatenate(pair, axis=1) for pair in zip(self[:2], other[:2], strict=True))
        return Played(results, moments, self.errors + other.errors, self.steps + other.steps)


@lru_cache(maxsize=16)
def _finish(interface: Interface) -> Graph:
    return trace(partial(chosen, interface), len(interface.inputs))


def _design(form: Form, candidate: np.ndarray) -> Design:
    return form.controller(candidate).design


class Session:
    """`seeds` are one for each episode of every candidate, or a row of them for each candidate."""

    def __init__(self, simulator: Stepped, workers: Workers) -> None:
        self.simulator, self._workers = simulator, workers
        self.is_environment, self.excitation = isinstance(simulator, Environment), Excitation(simulator.interface)

    def play(self, form: Form, candidates: np.ndarray, seeds: np.ndarray, limit: int | None = None) -> Played:
        return self._play_form(form, candidates, seeds, limit or self.limit or 0, self._most_at_once)

    def play_controller(self, controller: Controller, seeds: np.ndarray) -> Played:
        """On its own graphs, so that what is scored is what is saved."""
        design = controller.design
        interface = replace(design.interface, action=deciding(self.simulator.interface).action)
        return self._play(packed(controller), interface, [lambda: design], seeds, self.limit or 0, self._most_at_once)

    def is_random(self, controller: Controller | None = None) -> bool:
        """A function that takes no seed may still draw random numbers. Then one controller's episodes differ."""
        if not isinstance(self.simulator, Simulator) or self.simulator.is_seeded:
            return True
        seeds = np.arange(_TRIAL_EPISODES)
        waves = self.excitation.random(1, _TRIAL_STEPS, np.random.default_rng(0))
        played = self.play_controller(controller, seeds) if controller else self.play(self.excitation, waves, seeds)
        episodes = np.column_stack([played.cost[0], played.moments[0].reshape(len(seeds), -1)])
        return not all(np.array_equal(episodes[0], other, equal_nan=True) for other in episodes)

    @cached_property
    def limit(self) -> int | None:
        """An environment's time limit. One that states none may still end its episodes, and is given time to."""
        if not isinstance(self.simulator, Environment):
            return None
        if self.simulator.steps:
            return int(self.simulator.steps)
        self._most_at_once  # noqa: B018 (refuses a simulator that never answers)
        idle = self._play_form(self.excitation, self.excitation.idle(1), np.arange(2), LONGEST_LIMIT, 1).results
        return LONGEST_LIMIT if ((idle["ending"] < CUT) & (idle["steps"] > USUAL_LIMIT)).any() else USUAL_LIMIT

    @cached_property
    def _most_at_once(self) -> int:
        """Environments that share something, such as a global generator, must take turns with whole episodes."""
        waves = self.excitation.random(_TRIAL_EPISODES, _TRIAL_STEPS, np.random.default_rng(0))
        steps = min(getattr(self.simulator, "steps", None) or _TRIAL_STEPS, _TRIAL_STEPS)
        trial = partial(self._play_form, self.excitation, waves, np.arange(_TRIAL_EPISODES)[:, None], steps)
        alone = trial(1)
        if (alone.results["ending"] >= CRASHED).all():
            raise self.all_broke(alone)
        if not self.is_environment:
            return 1
        together = trial(_TRIAL_EPISODES, spread=False)
        sound = ~(alone.broken | together.broken)
        same = all(
            np.array_equal(a[sound], b[sound])
            for a, b in ((alone.cost, together.cost), (alone.moments, together.moments))
        )
        return _SIDE_BY_SIDE if same and (alone.broken == together.broken).all() else 1

    def all_broke(self, played: Played) -> InputError:
        return InputError(f"Every trial episode of {self.simulator.name} broke. The first, {played.errors[0]}")

    def _play_form(
        self, form: Form, candidates: np.ndarray, seeds: np.ndarray, limit: int, most: int, spread: bool = True
    ) -> Played:
        designs = [partial(_design, form, candidate) for candidate in candidates]
        return self._play(pack(form, candidates, seeds.shape[-1]), form.interface, designs, seeds, limit, most, spread)

    def _play(
        self,
        batch: Batch,
        interface: Interface,
        designs: Sequence[Callable[[], Design]],
        seeds: np.ndarray,
        limit: int,
        most: int,
        spread: bool = True,
    ) -> Played:
        program = SlotProgram(batch.block, interface, _finish(interface))
        rows = batch.rows_by_candidate
        seeds = np.broadcast_to(seeds, (len(rows), seeds.shape[-1])).astype(np.int64)
        owners, flat = np.arange(seeds.size) // seeds.shape[1], seeds.ravel()

        def piece_of(group: np.ndarray) -> Chunk:
            own = [] if self.is_environment else [designs[owner] for owner in owners[group]]
            return Chunk(program, rows[owners[group]], flat[group].tolist(), limit, most, own)

        share = len(self._workers) if spread else 1
        size = _SIDE_BY_SIDE if self.is_environment else _CALLS
        pieces = min(share * -(-flat.size // (size * share)), flat.size)
        results, moments = np.zeros(flat.size, RESULT), np.zeros((flat.size, len(interface.features), 3))
        errors: dict[int, str] = {}
        # Dealt out in turn, a candidate's episodes spread over the pieces, which then take about as long.
        for group, outcomes in self._workers.run([np.arange(n, flat.size, pieces) for n in range(pieces)], piece_of):
            results[group], moments[group] = outcomes.results, outcomes.moments
            errors |= {int(group[n]): error for n, error in outcomes.errors.items()}
        steps = results["steps"] + _RESET_STEPS if self.is_environment else results["steps"].clip(_LEAST_CALL_STEPS)
        causes = [f"with seed {flat[n]}: {errors[n]}" for n in sorted(errors)]
        return Played(results.reshape(seeds.shape), moments.reshape(*seeds.shape, -1, 3), causes, int(steps.sum()))


@contextmanager
def opened(simulator: Stepped, threads: int | None) -> Iterator[Session]:
    player: Callable[..., Environments | Calls]
    if isinstance(simulator, Environment):
        player = partial(Environments, simulator.make)
    else:
        assert isinstance(simulator, Simulator)
        player = partial(Calls, simulator.score)
    with closing(Workers(player, thread_count(threads), simulator.timeout)) as workers:
        yield Session(simulator, workers)
