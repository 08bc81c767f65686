"""What a simulator's signals and rewards are like, from a few episodes without feedback."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.pid_loops import Gains, Loop
from evocontrol.engine.simulators.episodes import TERMINATED
from evocontrol.engine.simulators.shaking import input_sizes
from evocontrol.model.interface import Interface
from evocontrol.trace.tracer import trace

if TYPE_CHECKING:
    from evocontrol.engine.simulators.session import Session

_SHAKEN, _IDLE = 28, 4  # episodes
_USUAL_HORIZON = 1000  # steps, for a function
_OFFSET = 1.5  # standard deviations; a reading whose mean is further from 0 is measured from its mean


class SimulatorSurvey:
    """Shakes the simulator with sine waves, and lets it be. `interface` is the simulator's, with its readings centred.

    That is left out unless `centre`. An `earlier` controller's centring is kept, so that its genes mean the same.
    """

    def __init__(self, session: Session, centre: bool, earlier: Interface | None = None) -> None:
        faces, waves, horizon = session.simulator.interface, session.waves, session.limit or _USUAL_HORIZON
        candidates = np.vstack([waves.idle(_IDLE), waves.random(_SHAKEN, horizon, np.random.default_rng(0))])
        played = session.play(waves, candidates, np.arange(len(candidates))[:, None])
        if played.broken.all():
            raise session.all_broke(played)
        results, sound = played.results[:, 0], ~played.broken[:, 0]
        idle, shaken = results[:_IDLE][sound[:_IDLE]], played.moments[_IDLE:, 0]
        mean, spread, change = np.moveaxis(shaken, -1, 0)

        # An environment ends an episode that runs away, and its task is often to go further than shaking does.
        typical = _largest if session.is_environment else _median
        middle = _median(mean, 0.0)
        offsets = np.zeros_like(middle)
        if earlier is not None:
            offsets = -np.array(earlier.featurize([0.0] * len(faces.readings), [0.0] * len(faces.setpoints)))
        elif centre and not faces.setpoints:
            scatter = typical(np.hypot(mean - middle, spread), np.inf)
            for n in np.flatnonzero((abs(middle) > _OFFSET * scatter) & (scatter > 0)):
                offsets[n] = round(middle[n], 1 - int(np.floor(np.log10(scatter[n]))))
        self.offsets = {name: offset for name, offset in zip(faces.features, offsets.tolist(), strict=True) if offset}
        self.interface = replace(faces, featurize=trace(self._centred(faces), *faces.featurize.arguments))
        sizes = typical(np.hypot(mean - offsets, spread), 1.0)
        sizes = np.where((sizes > 1e-100) & (sizes < 1e100), sizes, 1.0)
        self.feature_sizes: list[float] = sizes.tolist()
        steps = sizes / np.maximum(typical(change, 0.0), sizes / horizon)
        self.feature_times: list[float] = (faces.dt * np.maximum(steps, 1)).tolist()
        self.input_sizes = input_sizes(faces)

        self.idle_cost = float(idle["cost"].mean()) if len(idle) else np.inf
        # Doing nothing earns the same at every step and never ends an episode: the reward shows no way to the goal.
        self.is_sparse = _has_one_reward(idle) and not (idle["ending"] == TERMINATED).any()
        # Every step earns the same until the episode is lost, so nothing beats lasting to the limit.
        ended = results[sound]
        is_survival = _has_one_reward(ended) and ended["most_reward"][0] > 0 and (ended["ending"] == TERMINATED).any()
        self.least_cost = -float(np.full(horizon, ended["most_reward"][0]).sum()) if is_survival else None

    def _centred(self, faces: Interface) -> Any:
        def featurize(readings: list[Any], setpoints: list[Any]) -> list[Any]:
            features = zip(faces.features, faces.featurize(readings, setpoints), strict=True)
            return [value - self.offsets.get(name, 0.0) for name, value in features]

        return featurize

    def pairing(self, loops: Sequence[Loop]) -> Sequence[str] | None:
        return None

    def tuning(self, loop: Loop, derivative: bool) -> Gains | None:
        return None

    def is_stepped(self, loop: Loop) -> bool:
        return True


def _has_one_reward(results: np.ndarray) -> bool:
    return bool(len(results) and results["least_reward"].min() == results["most_reward"].max())


def _median(values: np.ndarray, otherwise: float) -> np.ndarray:
    """Over the episodes, of those that are finite."""
    return np.asarray(np.ma.median(np.ma.masked_invalid(values), axis=0).filled(otherwise))


def _largest(values: np.ndarray, otherwise: float) -> np.ndarray:
    return np.asarray(np.ma.masked_invalid(values).max(axis=0).filled(otherwise))
