"""What a plant's signals are like, from which families take the ranges of their genes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from evocontrol.controllers.diagram.form import DiagramForm
from evocontrol.controllers.diagram.ranges import FirstGuess
from evocontrol.controllers.excitation import Excitation, input_sizes
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.engine.recording import by_channel
from evocontrol.linear.equations import on_arrays
from evocontrol.linear.pairing import paired_inputs
from evocontrol.model import scenarios as sets
from evocontrol.model.traced import TracedProblem
from evocontrol.run.first_guess import first_guess

_EPISODES = 32  # without feedback, which show the signals' sizes
_FRAMES = 200  # that are recorded of each
_MOST_STEPS = 20_000  # of each, however long the problem's episodes
_RUNAWAY = 100  # growth over the second half of an episode, which a chain of up to six integrators stays below
_E_FOLDINGS = 3  # of such growth, after which the rest of the episode is left out


class PlantSurvey:
    """Excites the plant with sine waves of random size and period, with no feedback."""

    def __init__(self, problem: TracedProblem, stated: TracedProblem | None = None) -> None:
        """`stated` is the same problem with other features, so that all such variants share their episodes."""
        self.problem, self._stated = problem, stated or problem
        self._first_guesses: dict[DiagramForm, FirstGuess] = {}  # one can take seconds

    @cached_property
    def input_sizes(self) -> list[float]:
        return input_sizes(self.problem.interface)

    @cached_property
    def feature_sizes(self) -> list[float]:
        """The root mean square of each feature over an episode, at its median over the episodes."""
        return _typical(self._features, 1.0).tolist()

    @cached_property
    def feature_times(self) -> list[float]:
        """Each feature's size over its typical rate of change; the duration, for one that stands still."""
        return self._times(self._features).tolist()

    @cached_property
    def feature_scatter(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's middle, and its typical distance from there."""
        known = np.ma.masked_invalid(self._features)
        middles = np.ma.median(known.mean(axis=1), axis=0).filled(0.0)
        return middles, _typical(self._features - middles, 0.0)

    def pairing(self, features: Sequence[str]) -> Sequence[str] | None:
        return paired_inputs(self.problem, features)

    def first_guess(self, form: DiagramForm) -> FirstGuess:
        if form not in self._first_guesses:
            self._first_guesses[form] = first_guess(self.problem, form)
        return self._first_guesses[form]

    @cached_property
    def unanswered_features(self) -> np.ndarray:
        problem, interface = self.problem, self.problem.interface
        scenarios = sets.seeded(problem, _EPISODES)
        quantities, steps = (
            np.column_stack(scenarios.quantities(problem)),
            problem.spread_steps(_FRAMES),
        )
        situation = (steps[:, None] * [1, problem.dt])[:, None], quantities, np.full(problem.situation[2], 0.7)
        setpoints = on_arrays(problem.schedule, *situation)[..., len(problem.params) :]
        start = quantities[:, : len(problem.states)], np.array([entry.start for entry in interface.inputs])
        features = on_arrays(
            interface.featurize, on_arrays(problem.sensing, np.zeros(2), *situation[1:], *start), setpoints
        )
        return features.reshape(-1, len(interface.features))

    @cached_property
    def _features(self) -> np.ndarray:
        run = _excited(self._stated)
        return on_arrays(self.problem.interface.featurize, run["y"], run["r"]) + 0 * run["step"]

    def reading_spreads(self, middles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `feature_sizes` and `feature_times`, for the readings' distances from these values."""
        distances = _excited(self._stated)["y"] - middles
        return _typical(distances, 1.0), self._times(distances)

    def _times(self, signals: np.ndarray) -> np.ndarray:
        problem, sizes = self.problem, _typical(signals, 1.0)
        with np.errstate(all="ignore"):
            rates = np.diff(signals, axis=1) / (np.diff(_excited(self._stated)["step"], axis=1) * problem.dt)
        return np.asarray((sizes / _typical(rates, sizes / problem.duration)).clip(problem.dt, problem.duration))


@lru_cache(maxsize=4)
def _excited(problem: TracedProblem) -> dict[str, np.ndarray]:
    """Episodes × frames × signals, for each group of signals."""
    excitation, horizon, rng = Excitation(problem.interface), min(problem.steps, _MOST_STEPS), np.random.default_rng(0)
    episodes = -(-_EPISODES // (len(problem.cases) or 1)) * (len(problem.cases) or 1)
    batch = pack(excitation, excitation.random(episodes, horizon, rng), 1)
    scenarios, options = sets.draw(problem, episodes, rng), Options("float64", threads=1)
    every = max(1, horizon // _FRAMES) if not problem.scoring.can_fail else 1
    run = run_episodes(problem, batch, scenarios, options, paired=True, horizon=horizon, record_every=every)
    return _before_runaway(by_channel(problem, run.records[:, 0]))


def _before_runaway(run: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """An unstable plant's readings grow without bound, and only their first frames are like those under control."""
    with np.errstate(all="ignore"):
        reach = np.fmax.accumulate(np.abs(run["y"]), axis=1)
        frames = np.isfinite(run["y"]).all(axis=2).sum(axis=1)
        quarter, half, whole = (reach[np.arange(len(reach)), np.maximum(frames // n - 1, 0)] for n in (4, 2, 1))
        is_exponential = (whole > _RUNAWAY * half) & (half > _RUNAWAY**0.5 * quarter) & (quarter > 0)
        growth = np.where(is_exponential, np.log(whole / half), 0).max(axis=1, initial=0)  # over half of the frames
        kept = np.maximum(_E_FOLDINGS * frames / (2 * growth), 2)
    is_late = (np.arange(reach.shape[1]) >= kept[:, None])[..., None]
    return {name: np.where(is_late, np.nan, values) for name, values in run.items()}


def _typical(values: np.ndarray, otherwise: Any) -> np.ndarray:
    known = np.isfinite(values)
    with np.errstate(all="ignore"):
        squares = np.where(known, values**2, 0).sum(axis=1) / known.sum(axis=1)
        sizes = np.sqrt(np.sort(squares, axis=0)[len(squares) // 2])
    return np.where((sizes > 1e-100) & (sizes < 1e100), sizes, otherwise)
