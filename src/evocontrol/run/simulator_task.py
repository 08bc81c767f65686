"""A simulator stepped in Python, as the evolution loop sees it. Its steps are dear, so every size is small."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from evocontrol.analysis.findings import Validation
from evocontrol.analysis.simulated import PASS_RATE, SEEN_SEEDS, breaks_text, check_fit, judge
from evocontrol.analysis.wording import listing
from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import Family, Form, Survey
from evocontrol.engine.simulators.episodes import CUT, HUNG, TERMINATED
from evocontrol.errors import InputError
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.simulators import SimulatorRecord
from evocontrol.run.checkpoint import saved_settings
from evocontrol.run.simulator_survey import SimulatorSurvey, survey
from evocontrol.run.task import Lessons, Task

if TYPE_CHECKING:
    from evocontrol.engine.simulators.session import Played, Session

STEP_WORK = 1e4  # operations of the compiled engine that one step in Python is worth
_TRAINING_SIZE = 2
_STAGES = (16, 64, 256)
_SELECTION_STEPS = 128_000  # for one contender, at most
_SURVIVAL_STEPS = 500_000  # likewise, to show that one never falls
_FIRST_HORIZON, _WHOLE_EPISODES = 50, 8  # where episodes are cut short, and how many of a contender's are not
_SELDOM = 0.25  # of the episodes
_AS_WRITTEN = ("law", "pi", "pid")  # families in which a reading's zero has a meaning


class Returns(NamedTuple):
    levels: np.ndarray
    feasible: np.ndarray
    work: float
    missed: np.ndarray  # candidates × scenarios: above 0 where an episode is worth training on

    def hardest(self, candidate: int) -> np.ndarray:
        return np.flatnonzero(self.missed[candidate] > 0)[:1]


class SimulatorTask(Task):
    """A scenario is the seed of an episode."""

    STATE = ("most_reward", "endings", "first_error", "horizon")

    def __init__(self, session: Session, family: Family, start: Controller | None, resumed: Path | None = None) -> None:
        self.session, simulator = session, session.simulator
        earlier = start.design.interface if start else None
        if earlier:
            check_fit(earlier, simulator.interface)
            if earlier.features != simulator.interface.features:
                raise InputError(
                    f"The starting controller's features ({', '.join(earlier.features)}) are not the "
                    f"simulator's ({', '.join(simulator.interface.features)})."
                )
        surveyed = partial(survey, session, family.name not in _AS_WRITTEN, earlier)
        found, saved = surveyed(), _saved_survey(resumed) if resumed else None
        # A simulator that does not repeat cannot be told from a changed one, and its run must not be lost for that.
        if saved and saved != found and len(saved.feature_sizes) == len(found.feature_sizes) and surveyed() != found:
            found = saved
        self._found = found
        self.survey: Survey = found
        self.interface, self.noisy = found.centred(simulator.interface), session.is_random()
        gym_id = getattr(simulator, "gym_id", None)
        self.problem: Any = SimulatorRecord(simulator.name, self.interface, gym_id, session.limit)
        self.stop_at = found.least_cost if simulator.stop_at is None else simulator.stop_at
        self.identity = {"problem": self.problem, "survey": found}
        self.training_size = 1
        self.stages: tuple[int, ...] = (1,)
        if self.noisy:
            steps = session.limit or _SELECTION_STEPS // _STAGES[1]
            last = min(_SELECTION_STEPS // steps, _STAGES[-1]) if found.least_cost is None else _SURVIVAL_STEPS // steps
            last = min(max(last, 2 * _STAGES[0]), 1000)
            self.training_size, self.stages = _TRAINING_SIZE, (*(n for n in _STAGES if 2 * n <= last), last)
        self.horizon = session.limit or 0  # of the episodes in training
        if found.is_precarious and self.horizon > 2 * _FIRST_HORIZON:
            self.horizon, self.stages = _FIRST_HORIZON, (_WHOLE_EPISODES, *_STAGES[1:])
        self.most_reward = -np.inf  # of any step so far
        self.endings = np.zeros(HUNG + 1, int)  # how many episodes have ended in each way
        self.first_error = ""

    def draw(self, count: int, rng: np.random.Generator) -> Scenarios:
        return Scenarios((), rng.integers(SEEN_SEEDS, size=(count, 1)).astype(float))

    def score(
        self,
        form: Form,
        candidates: np.ndarray,
        scenarios: Scenarios,
        fair: int | None = None,
        lessons: Lessons | None = None,
    ) -> Returns:
        """Hard scenarios are kept only where no episode should be lost, so they count as any other."""
        seeds = scenarios.table[:, 0]
        if fair is None and self.is_shortened:
            played = self._partly_whole(form, candidates, seeds)
        else:
            played = self.session.play(form, candidates, seeds, self.horizon)
        self.endings += np.bincount(played.results["ending"].ravel(), minlength=len(self.endings))
        self.first_error = self.first_error or next(iter(played.errors), "")
        self.most_reward = float(played.results["most_reward"].max(where=~played.broken, initial=self.most_reward))
        sound, least = ~played.broken, self._found.least_cost
        with np.errstate(all="ignore"):
            cost = np.where(sound.any(axis=1), np.where(sound, played.cost, 0).sum(axis=1) / sound.sum(axis=1), np.inf)
        broken = np.maximum(PASS_RATE - sound.mean(axis=1), 0)
        missed = np.zeros(sound.shape) if least is None else np.where(sound, played.cost - least, 0)
        if self._found.is_precarious:
            lost = played.results["ending"] == TERMINATED
            missed = 1.0 * (lost & (lost.mean(axis=1, keepdims=True) < _SELDOM))
        if fair is not None and self._found.is_sparse:
            behind = self._timidity(played)
        elif least is not None and self.stop_at == least:  # one fall spares a contender the later stages
            behind = np.sign(missed.max(axis=1).clip(0))
            cost = np.where((behind > 0) | np.isinf(cost), cost, np.minimum(cost, least))  # a mean may round
        else:
            behind = np.zeros(len(cost))
        return Returns(np.column_stack([broken, behind, cost]), broken == 0, STEP_WORK * played.steps, missed)

    @property
    def is_shortened(self) -> bool:
        return self.horizon < (self.session.limit or 0)

    def _partly_whole(self, form: Form, candidates: np.ndarray, seeds: np.ndarray) -> Played:
        """A few episodes run to their end, and stand for the others that reach the horizon.

        The horizon doubles if the best candidate often loses those few beyond it.
        """
        whole = self.session.play(form, candidates, seeds[:_WHOLE_EPISODES])
        beyond = (whole.results["steps"] >= self.horizon) & ~whole.broken
        played = whole
        if len(seeds) > _WHOLE_EPISODES:
            short = self.session.play(form, candidates, seeds[_WHOLE_EPISODES:], self.horizon)
            typical = np.where(beyond, whole.cost, 0).sum(axis=1) / np.maximum(beyond.sum(axis=1), 1)
            np.copyto(
                short.cost, typical[:, None], where=(short.results["ending"] == CUT) & beyond.any(axis=1)[:, None]
            )
            played = whole.joined(short)
        best = np.where(whole.broken, 0, whole.cost).sum(axis=1).argmin()
        if (beyond & (whole.results["ending"] == TERMINATED))[best].mean() >= _SELDOM:
            self.horizon = min(2 * self.horizon, self.session.limit or 0)
        return played

    def _timidity(self, played: Played) -> np.ndarray:
        """Those that found nothing rank by how far they moved the plant. By cost, they would learn to lie still."""
        found = (played.cost < self._found.idle_cost).any(axis=1)
        with np.errstate(all="ignore"):
            reach = np.nan_to_num(np.log1p(played.moments[..., 1] / self._found.feature_sizes)).mean(axis=(1, 2))
        has_ended = (played.results["ending"] == TERMINATED).any(axis=1)
        return np.where(found, 0, np.where(has_ended, 2, 1 / (1 + reach)))

    def missed(self, standings: Returns, candidate: int) -> str:
        return "" if standings.feasible[candidate] else "episodes break"

    def with_offsets_told(self, controller: Controller) -> Controller:
        offsets = [f"{name} from {offset:.12g}" for name, offset in self._found.offsets.items()]
        law = controller.design.law + f"\nThis law measures {listing(offsets)}." if offsets else controller.design.law
        return Controller(replace(controller.design, law=law))

    def validate(self, controller: Controller, seed: int) -> Validation:
        validation = judge(self.session, controller, seed)
        notes = list(validation.notes)
        if self.first_error:
            notes.append(f"During the search: {breaks_text(self.endings, self.first_error)}")
        if validation.cost >= self._found.idle_cost:
            notes.append(f"This is no better than constant inputs, which cost about {self._found.idle_cost:.6g}.")
        return replace(validation, notes=tuple(notes))


def _saved_survey(folder: Path) -> SimulatorSurvey | None:
    try:
        return msgspec.convert(saved_settings(folder).get("survey"), SimulatorSurvey, strict=False)
    except msgspec.ValidationError:  # it is some other kind of run, which the checkpoint will refuse
        return None
