"""What a finished controller reads and remembers in a simulator's episodes."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from evocontrol.controllers.controller import Controller, Design
from evocontrol.external.rollouts import BETWEEN, RESULT, Outcomes, seed_globals
from evocontrol.external.session import USUAL_LIMIT
from evocontrol.external.workers import Workers
from evocontrol.model.simulators import Environment

_EPISODES = 100  # that are recorded, at most
_ENOUGH_STEPS = 30_000  # after which no further episode is recorded


class _Request(NamedTuple):
    design: Design
    seeds: list[int]


class _Recorder(Controller):
    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.moments: list[list[float]] = []

    def _advance(self, readings: list[float], setpoints: list[float]) -> list[float]:
        before = self._memory
        commands = super()._advance(readings, setpoints)
        if not self.fault:
            self.moments.append([*readings, *setpoints, *(before or self._memory or ())])
        return commands


def _episode(make: Callable[[], Any], steps: int, controller: Controller, seed: int) -> None:
    with closing(make()) as env:
        observation, _ = env.reset(seed=seed)
        for _ in range(steps):
            observation, _, terminated, truncated, _ = env.step(controller.act(observation))
            if terminated or truncated:
                break


class _Player:
    """Runs in a worker, where a crash or a hang does no harm."""

    def __init__(self, play: Callable[[Controller, int], Any], pulse: Any) -> None:
        self.play, self.pulse = play, pulse

    def run(self, request: _Request) -> Outcomes:
        episodes: list[np.ndarray] = []
        for number, seed in enumerate(request.seeds):
            if sum(map(len, episodes)) < _ENOUGH_STEPS:
                recorder = _Recorder(request.design)
                seed_globals(seed)
                self.pulse[0], self.pulse[1] = number, self.pulse[1] + 1
                with suppress(Exception, SystemExit):  # the verdict tells of episodes that break
                    self.play(recorder, seed)
                self.pulse[0] = BETWEEN
                episodes += [np.array(recorder.moments)] if recorder.moments else []
        return Outcomes(np.zeros(0, RESULT), np.array([*episodes, None], object)[:-1], {})

    def close(self) -> None:
        pass


def recorded_episodes(simulator: Any, controller: Controller, seed: int) -> list[np.ndarray]:
    """For each of some episodes, steps × (readings, setpoints, memory)."""
    is_environment = isinstance(simulator, Environment)
    steps = is_environment and (simulator.steps or USUAL_LIMIT)
    play = partial(_episode, simulator.make, steps) if is_environment else simulator.score
    seeds = np.random.default_rng(seed).integers(2**30, size=_EPISODES)

    def request(group: np.ndarray) -> Any:
        return _Request(controller.design, seeds[group].tolist())

    # The pulse beats once an episode, and an environment's timeout is for one step.
    with closing(Workers(partial(_Player, play), 1, simulator.timeout * (10 if is_environment else 1))) as workers:
        parts = [outcomes.moments for _, outcomes in workers.run([np.arange(_EPISODES)], request)]
    return [episode for part in parts if part.ndim for episode in part]
