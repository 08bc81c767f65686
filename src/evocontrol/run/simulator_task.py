"""A simulator stepped in Python, as the evolution loop sees it. Its steps are expensive, so every size is small."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import Family, Form, Survey
from evocontrol.errors import InputError
from evocontrol.external.rollouts import CUT, HUNG, TERMINATED
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.simulators import SimulatorRecord
from evocontrol.run.checkpoint import saved_settings
from evocontrol.run.rank import Contender
from evocontrol.run.schedule import ScenarioSchedule
from evocontrol.run.simulator_survey import SimulatorSurvey, offsets_of, survey
from evocontrol.run.stopping import Patience, Wait
from evocontrol.run.task import ScoringOptions, Standings, Task
from evocontrol.search.base import Searcher
from evocontrol.validation.findings import Validation
from evocontrol.validation.simulated import PASS_RATE, SEEN_SEEDS, breaks_text, check_fit, judge
from evocontrol.validation.wording import listing

if TYPE_CHECKING:
    from evocontrol.external.session import Played, Session

STEP_WORK = 1e4  # operations of the compiled engine that one step in Python is worth
_TRAINING_SIZE = 2  # fresh episodes for each candidate
_MOST_DOUBLINGS = 2  # of that number, as progress slows
_STAGES = (16, 64, 256)
_SELECTION_STEPS = 128_000  # for one contender, at most
_SURVIVAL_STEPS = 500_000  # likewise, to show that one never falls
_FIRST_HORIZON = 50  # steps, where episodes are cut short
_WHOLE_EPISODES = 8  # of a contender, which are not cut short
_SELDOM = 0.25  # of the episodes
_AS_WRITTEN = ("law", "pi", "pid")  # families in which a reading's zero has a meaning

_GAIN = 5e-3  # the share of the cost that counts as progress, at first
_LARGEST_GAIN = 0.1  # and in a long run
_GAIN_STEPS = 3_000_000  # beyond so many, that share grows with the steps taken
_IDLE_GENERATIONS = 12  # without progress, at least
_IDLE_STEPS = 1_800_000  # likewise
_IDLE_FUNCTION_STEPS = 300_000  # a function's law is usually small, and nothing tells how expensive its steps are
_IDLE_SHARE = 0.3  # of the steps that it took to get there
_FLAWLESS = 0.99  # the share of the highest possible return that leaves little to gain
_FLAWLESS_PATIENCE = 0.25  # the share of the patience that is left then
_SECOND_SPREAD = 0.2  # of the first; large genes may have saturated the inputs


@dataclass
class Returns(Standings):
    rank_keys: np.ndarray
    feasible: np.ndarray
    work: float
    shortfalls: np.ndarray  # candidates × scenarios: above 0 where an episode is worth training on
    played: Played
    is_cut_too_soon: bool  # whether the best candidate often loses an episode after the training's horizon

    def hardest(self, candidate: int) -> np.ndarray:
        return np.flatnonzero(self.shortfalls[candidate] > 0)[:1]

    def missed(self, candidate: int) -> str:
        return "" if self.feasible[candidate] else "episodes break"


class SimulatorTask(Task):
    """A scenario is the seed of an episode."""

    STATE = ("most_reward", "endings", "first_error", "horizon", "has_begun_again")
    selection_share = 0.1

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
        # A start's offsets are kept, so that its genes mean the same.
        surveyed = partial(
            survey, session, offsets_of(earlier) if earlier else {} if family.name in _AS_WRITTEN else None
        )
        found, saved = surveyed(), _saved_survey(resumed) if resumed else None
        # A simulator that does not repeat cannot be told from a changed one, and its run must not be lost for that.
        if saved and saved != found and len(saved.feature_sizes) == len(found.feature_sizes):
            found = saved if saved.is_of_version_1_for(found) or surveyed() != found else found
        self._found = found
        self.survey: Survey = found
        self.interface, self.noisy = found.centred(simulator.interface), session.is_random()
        gym_id = getattr(simulator, "gym_id", None)
        self.stated: Any = SimulatorRecord(simulator.name, self.interface, gym_id, session.limit)
        self.stop_at = found.least_cost if simulator.stop_at is None else simulator.stop_at
        self.identity = {"problem": self.stated, "survey": found}
        self.stages: tuple[int, ...] = (1,)
        if self.noisy:
            steps = session.limit or _SELECTION_STEPS // _STAGES[1]
            last = min(_SELECTION_STEPS // steps, _STAGES[-1]) if found.least_cost is None else _SURVIVAL_STEPS // steps
            last = min(max(last, 2 * _STAGES[0]), 1000)
            self.stages = (*(n for n in _STAGES if 2 * n <= last), last)
        self.horizon = session.limit or 0  # of the episodes in training
        if found.is_precarious and self.horizon > 2 * _FIRST_HORIZON:
            self.horizon, self.stages = _FIRST_HORIZON, (_WHOLE_EPISODES, *_STAGES[1:])
        self.most_reward = -np.inf  # of any step so far
        self.endings = np.zeros(HUNG + 1, int)  # how many episodes have ended in each way
        self.first_error, self.has_begun_again = "", False

    def draw(self, count: int, rng: np.random.Generator) -> Scenarios:
        return Scenarios((), rng.integers(SEEN_SEEDS, size=(count, 1)).astype(float))

    def schedule(self) -> ScenarioSchedule:
        return ScenarioSchedule(_TRAINING_SIZE, _MOST_DOUBLINGS, heavy=np.inf)

    def patience(self, champion: Contender, search_patience: int, work: float) -> Patience:
        """There is time for a few hundred generations at most, so the search's own patience is too long."""
        gain = float(np.clip(_GAIN * work / STEP_WORK / _GAIN_STEPS, _GAIN, _LARGEST_GAIN))
        steps = _IDLE_STEPS if self.session.is_environment else _IDLE_FUNCTION_STEPS
        wait = Wait(_IDLE_GENERATIONS, steps * STEP_WORK, _IDLE_SHARE)
        if self._is_flawless(champion):
            reason = "every step earned almost the highest reward that was ever seen"
            return Patience(gain, (Wait(*(_FLAWLESS_PATIENCE * part for part in wait)),), reason)
        return Patience(gain, (wait,))

    def _is_flawless(self, champion: Contender) -> bool:
        most = self.most_reward * (self.session.limit or 0)
        return champion.feasible and self.stop_at is None and -champion.rank.cost >= _FLAWLESS * most > 0

    def tries_something_else(self, searcher: Searcher, champion: Contender) -> bool:
        if self._is_flawless(champion):
            return False
        if self.is_shortened:  # what is left to gain may lie later in an episode
            self.horizon = self.session.limit or 0
            return True
        had_begun_again, self.has_begun_again = self.has_begun_again, True
        return not had_begun_again and searcher.begin_again(_SECOND_SPREAD)

    def observe(self, standings: Standings) -> None:
        assert isinstance(standings, Returns)
        played = standings.played
        self.endings += np.bincount(played.results["ending"].ravel(), minlength=len(self.endings))
        self.first_error = self.first_error or next(iter(played.errors), "")
        self.most_reward = float(played.results["most_reward"].max(where=~played.broken, initial=self.most_reward))
        if standings.is_cut_too_soon:
            self.horizon = min(2 * self.horizon, self.session.limit or 0)

    def score(self, form: Form, candidates: np.ndarray, scenarios: Scenarios, options: ScoringOptions) -> Returns:
        """Hard scenarios would bias a mean return. They count in training, and where one fall is too many."""
        least = self._found.least_cost
        must_last = least is not None and self.stop_at == least
        seeds = scenarios.table[: None if options.training or must_last else options.random_count, 0]
        is_cut_too_soon = False
        if self.is_shortened and not options.training:
            played, is_cut_too_soon = self._partly_whole(form, candidates, seeds)
        else:
            played = self.session.play(form, candidates, seeds, self.horizon)
        sound = ~played.broken
        with np.errstate(all="ignore"):
            cost = np.where(sound.any(axis=1), np.where(sound, played.cost, 0).sum(axis=1) / sound.sum(axis=1), np.inf)
        broken = np.maximum(PASS_RATE - sound.mean(axis=1), 0)
        missed = np.zeros(sound.shape) if least is None else np.where(sound, played.cost - least, 0)
        if self._found.is_precarious:
            lost = played.results["ending"] == TERMINATED
            missed = 1.0 * (lost & (lost.mean(axis=1, keepdims=True) < _SELDOM))
        if least is not None and must_last:  # one fall spares a contender the later stages
            behind = np.sign(missed.max(axis=1).clip(0))
            cost = np.where((behind > 0) | np.isinf(cost), cost, np.minimum(cost, least))  # a mean may round
        else:
            behind = np.zeros(len(cost))
        rank_keys = np.column_stack([broken, behind, cost])
        return Returns(rank_keys, broken == 0, STEP_WORK * played.steps, missed, played, is_cut_too_soon)

    @property
    def is_shortened(self) -> bool:
        return self.horizon < (self.session.limit or 0)

    def _partly_whole(self, form: Form, candidates: np.ndarray, seeds: np.ndarray) -> tuple[Played, bool]:
        """A few episodes run to their end, and stand for the others that reach the horizon.

        Also returns whether the best candidate often loses those few beyond it.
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
        return played, bool((beyond & (whole.results["ending"] == TERMINATED))[best].mean() >= _SELDOM)

    def finished(self, form: Form, candidate: np.ndarray) -> Controller:
        controller = form.controller(candidate)
        offsets = [f"{name} from {offset:.12g}" for name, offset in self._found.offsets.items()]
        law = controller.design.law + f"\nThis law measures {listing(offsets)}." if offsets else controller.design.law
        return Controller(replace(controller.design, law=law))

    def validate(self, controller: Controller, seed: int, subsampling: int) -> Validation:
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
