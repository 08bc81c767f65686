"""What a simulator's signals and rewards are like, from a few episodes without feedback."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.diagram.form import DiagramForm
from evocontrol.controllers.diagram.ranges import FirstGuess
from evocontrol.controllers.excitation import input_sizes
from evocontrol.external.rollouts import TERMINATED
from evocontrol.model.features import offset
from evocontrol.model.interface import Interface
from evocontrol.trace.tracer import trace

if TYPE_CHECKING:
    from evocontrol.external.session import Session

_EXCITED = 28  # episodes with sine waves on the inputs
_IDLE = 4  # and episodes without
_USUAL_HORIZON = 1000  # steps, for a function


class SimulatorSurvey(msgspec.Struct, frozen=True, omit_defaults=True):
    """Plain data, so that a resumed run can go on with it where a simulator does not repeat."""

    offsets: dict[str, float]  # that these features are measured from
    feature_sizes: list[float]
    feature_times: list[float]
    input_sizes: list[float]
    idle_cost: float
    # Known if every step earns the same until the episode is lost, so that nothing beats lasting to the limit.
    least_cost: float | None
    # Every episode was soon lost, and lasting paid: whether a controller holds shows early on.
    is_precarious: bool
    excited_cost: float | None = None  # version 1 has none

    def is_of_version_1_for(self, found: SimulatorSurvey) -> bool:
        """That version sized readings by another rule, so only the cost of doing nothing shows a changed simulator."""
        return self.excited_cost is None and self.idle_cost == found.idle_cost

    def centred(self, interface: Interface) -> Interface:
        def featurize(readings: list[Any], setpoints: list[Any]) -> list[Any]:
            features = zip(interface.features, interface.featurize(readings, setpoints), strict=True)
            return [value - self.offsets.get(name, 0.0) for name, value in features]

        return replace(interface, featurize=trace(featurize, *interface.featurize.arguments))

    @property
    def unanswered_features(self) -> None:
        return None

    def pairing(self, features: Sequence[str]) -> None:
        return None

    def first_guess(self, form: DiagramForm) -> FirstGuess:
        return FirstGuess()


def offsets_of(interface: Interface) -> dict[str, float]:
    """Those that a controller for a simulator measures its features from."""
    at_zero = interface.featurize([0.0] * len(interface.readings), [0.0] * len(interface.setpoints))
    return {name: -float(value) for name, value in zip(interface.features, at_zero, strict=True)}


def survey(session: Session, kept_offsets: dict[str, float] | None) -> SimulatorSurvey:
    """Excites the simulator with sine waves, and lets it be. It chooses offsets unless some are to be kept."""
    interface, waves, horizon = session.simulator.interface, session.excitation, session.limit or _USUAL_HORIZON
    candidates = np.vstack([waves.idle(_IDLE), waves.random(_EXCITED, horizon, np.random.default_rng(0))])
    played = session.play(waves, candidates, np.arange(len(candidates))[:, None])
    if played.broken.all():
        raise session.all_broke(played)
    mean, spread, change = np.moveaxis(played.moments[_IDLE:, 0], -1, 0)
    middle = _median(mean, 0.0)
    offsets = np.array([(kept_offsets or {}).get(name, 0.0) for name in interface.features])
    if kept_offsets is None and not interface.setpoints:
        scatter = _median(np.hypot(mean - middle, spread), np.inf)
        offsets = np.array(list(map(offset, middle, scatter)))
    sizes = _median(np.hypot(mean - offsets, spread), 1.0)
    sizes = np.where((sizes > 1e-100) & (sizes < 1e100), sizes, 1.0)
    steps = sizes / np.maximum(_median(change, 0.0), sizes / horizon)

    results, sound = played.results[:, 0], ~played.broken[:, 0]
    idle, ended = results[:_IDLE][sound[:_IDLE]], results[sound]
    reward = ended["most_reward"][0]
    is_survival = _has_one_reward(ended) and reward > 0 and (ended["ending"] == TERMINATED).any()
    is_soon_lost = ((ended["ending"] == TERMINATED) & (ended["steps"] < horizon / 4)).all()
    return SimulatorSurvey(
        offsets={name: by for name, by in zip(interface.features, offsets.tolist(), strict=True) if by},
        feature_sizes=sizes.tolist(),
        feature_times=(interface.dt * np.maximum(steps, 1)).tolist(),
        input_sizes=input_sizes(interface),
        idle_cost=float(idle["cost"].mean()) if len(idle) else np.inf,
        least_cost=-float(np.full(horizon, reward).sum()) if is_survival else None,
        is_precarious=bool(not is_survival and is_soon_lost and (ended["cost"] < 0).all()),
        excited_cost=float(ended["cost"].mean()),
    )


def _has_one_reward(results: np.ndarray) -> bool:
    return bool(len(results) and results["least_reward"].min() == results["most_reward"].max())


def _median(values: np.ndarray, otherwise: float) -> np.ndarray:
    """Over the episodes, of those that are finite."""
    return np.asarray(np.ma.median(np.ma.masked_invalid(values), axis=0).filled(otherwise))
