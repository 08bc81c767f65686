"""Who takes part in a run's race, and in which round."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.added import Added, AddedForm, with_base_features
from evocontrol.controllers.auto import Auto
from evocontrol.controllers.compensator import Compensator
from evocontrol.controllers.controller import Controller
from evocontrol.controllers.family import Family, FixedForm, Form
from evocontrol.controllers.linear import Linear
from evocontrol.controllers.mlp import MLP
from evocontrol.controllers.pid import PID
from evocontrol.controllers.regulators.base import Designed
from evocontrol.controllers.regulators.hand_over import HandOver
from evocontrol.controllers.regulators.observer import Observer
from evocontrol.controllers.regulators.state_feedback import StateFeedback
from evocontrol.engine.blocks.finished import installed
from evocontrol.engine.dispatch import Options
from evocontrol.errors import InputError
from evocontrol.linear.source import required_target
from evocontrol.model.features import plain_interface
from evocontrol.model.interface import Interface
from evocontrol.model.traced import TracedProblem
from evocontrol.reading.angles import turning
from evocontrol.reading.features import centred, is_read, read_interface, reading_for
from evocontrol.reading.summary import findings
from evocontrol.reading.symmetry import mirror
from evocontrol.run.automatic import checked_search, like
from evocontrol.run.evolution import Evolution
from evocontrol.run.plant_task import PlantTask
from evocontrol.run.race import Entrant, Entry, Race
from evocontrol.run.setpoints import as_trained
from evocontrol.run.starts import classical_start, embedded, imitating
from evocontrol.run.task import Task
from evocontrol.search.base import Search
from evocontrol.search.cmaes import CMAES
from evocontrol.search.indirect import Indirect
from evocontrol.synthesis.hand_over import HandOverRecipe
from evocontrol.synthesis.lqg import LQG
from evocontrol.synthesis.model import design_model
from evocontrol.synthesis.projection import ProjectedLQR
from evocontrol.synthesis.static import StaticGains

_SEARCH_STREAM = 4  # of a run's seed, for the searches' own random numbers
_CHOICES_SEARCH = CMAES(least_population=32)
_PID_WORTH = 0.4  # a PID goes into any controller's block and can be retuned by hand, which is worth this share of cost
_EXPLORING = 40  # generations that a search from nothing may go without a gain
_NARROW = 4  # hidden neurons of a small network
_WIDE = 8  # and of a larger one
# A search keeps to the first way to a far target that it finds. So several are made, with networks of these widths.
_HAND_OVERS = (_NARROW,) * 4 + (_WIDE,) * 2 + (_NARROW,) * 2
_FURTHER_NETWORKS = (_WIDE, 2 * _WIDE)
_EFFORT = 1e12  # operations before a run without a feasible controller gives up: half a minute of one core, or so
_FAMILY_EFFORT = _EFFORT / 4  # likewise, with a family named


def evolution(
    task: Task, form: Form, search: Search, seed: int, first: np.ndarray | None, stream: int = 0
) -> Evolution:
    """`stream` gives it other random numbers than another search of the same run."""
    seeds = np.random.SeedSequence([seed, _SEARCH_STREAM, *[stream] * bool(stream)])
    return Evolution(task, form, search.start(form.space(task.survey), seeds, start=first, noisy=task.noisy), seed)


def _is_mirrored(stream: int) -> bool:
    """Whether this try uses a mirrored network; every second one does.

    A mirrored law has half as much to learn, but is slow to leave a start that lies near the plane of symmetry.
    """
    return stream % 2 == 0


def alone(task: Task, family: Family, search: Search, seed: int, start: Controller | None) -> Race:
    """A race with one entrant, on the task's own features."""

    def build() -> Evolution:
        form = family.bind(task.interface, task.survey)
        return evolution(task, form, search, seed, None if start is None else form.candidate(start.scoring))

    return Race([[Entry(family.name, build, least_wait=math.inf)]])


class Lineup:
    """Builds the race for a traced problem.

    A `search` that the user named is used as it is: it gets no designed start, and no other search takes its place.
    """

    def __init__(self, problem: TracedProblem, options: Options, search: Search | None, seed: int) -> None:
        self.problem, self.search, self.seed = problem, search, seed
        self._centres = False  # only for `Auto`: the genes of a family that was named keep their plain meaning
        self._options, self._tasks = options, list[tuple[Interface, Family | None, PlantTask]]()

    def task(self, interface: Interface, family: Family | None = None) -> PlantTask:
        """One for each form, so that what it surveys is worked out once."""
        for known, own, task in self._tasks:
            if known == interface and own is family:
                return task
        self._tasks.append((interface, family, PlantTask(self.problem, self._options, interface, family)))
        return self._tasks[-1][-1]

    def race(self, family: Family, start: Controller | None) -> Race:
        self._centres = isinstance(family, Auto) and is_read(self.problem)
        if isinstance(family, Auto):
            return Race(self._automatic(start), _EFFORT * self.problem.wants_safety, self._findings(True))
        if isinstance(family, Designed) and family.plan is None and start is None:
            rounds = [[Entry(family.name, partial(self._designed, type(family)), least_wait=_EXPLORING)]]
            rounds += [[Entry(f"{family.name}, gain by gain", self._polished, builds_on=(family.name,))]]
        else:
            rounds = [[Entry(family.name, partial(self._named, family, start), least_wait=math.inf)]]
            rounds += self._rescue(family) if start is None and self.search is None else []
        is_designed = isinstance(family, Designed) and start is None
        is_told = is_designed or (start is None and family.takes_any_features and turning(self.problem))
        return Race(rounds, _FAMILY_EFFORT * self.problem.wants_safety, self._findings(is_designed) if is_told else ())

    def _findings(self, with_model: bool) -> list[str]:
        if not is_read(self.problem):
            return []
        with suppress(InputError):
            if with_model and required_target(self.problem).is_wanted:
                model = design_model(self.problem)
                return findings(self.problem, model.operation, model.needed_loads)
        return findings(self.problem, None, ())

    def _automatic(self, start: Controller | None) -> list[list[Entry]]:
        def named(name: str, family: Family, complexity: int, stream: int = 0, **settings: Any) -> Entry:
            return Entry(name, partial(self._named, family, None, stream), complexity, **settings)

        def designed(name: str, kind: type[Family], complexity: int, *given: Any, **settings: Any) -> Entry:
            return Entry(name, partial(self._designed, kind, *given), complexity, **settings)

        far = bool(is_read(self.problem) and turning(self.problem))
        own = [Entry("the start's family", partial(self._named, None, start), 1)] if start else []
        pid = named("PID", PID(), 1, worth=_PID_WORTH, is_favoured=True)
        feedback, observer = designed("state feedback", StateFeedback, 3), designed("observer", Observer, 4)
        linear = named("linear", Linear(), 2, is_reserve=True)
        with suppress(InputError):
            if is_read(self.problem) and self._recipe(StateFeedback).is_static:
                feedback = designed("linear", Linear, 2)
        network = named("network", MLP(_NARROW if far else _WIDE), 6, least_wait=_EXPLORING if far else 12)
        again = {"least_wait": _EXPLORING, "is_retry" if far else "is_reserve": True}
        hand_overs = [
            designed(f"hand-over, try {n + 1}" if n else "hand-over", HandOver, 5, hidden, n, **again)
            for n, hidden in enumerate(_HAND_OVERS[: None if far else 2])
        ]
        networks = [
            [named(f"network, try {n + 1}", MLP(hidden), 6, n, **again)]
            for n, hidden in enumerate(_FURTHER_NETWORKS, start=1)
        ]
        regulators = feedback.name, observer.name
        polished = Entry("gain by gain", self._polished, builds_on=(*regulators, *(each.name for each in hand_overs)))
        bases = (*regulators, polished.name, pid.name, linear.name)
        added = Entry("added network", partial(self._built_on, MLP(_WIDE)), 7, bases)
        if not is_read(self.problem):
            compensator = named("compensator", Compensator(), 3, is_reserve=True)
            return [[*own, pid], [named("linear", Linear(), 2)], [network, compensator], *networks]
        if far:
            retries = [[each] for each in hand_overs[2:]]
            return [[*own, *hand_overs[:2], feedback], [network], *retries, [polished], *networks]
        return [
            [*own, pid],
            [observer, feedback],
            [polished, *[linear] * (feedback.name != linear.name)],
            [added, network, hand_overs[0]],
            hand_overs[1:],
            *networks,
        ]

    def _rescue(self, family: Family) -> list[list[Entry]]:
        """A general family that finds nothing feasible goes on from a classical design."""
        if not (is_read(self.problem) and family.takes_any_features):
            return []
        kind = HandOver if turning(self.problem) else Observer
        classical = Entry(
            kind.name, partial(self._designed, kind), least_wait=_EXPLORING, may_win=False, is_reserve=True
        )
        if kind is HandOver and not family.is_nonlinear:
            return []
        name = f"{family.name} from the {kind.name}"
        return [[classical], [Entry(name, partial(self._built_on, family), 1, (kind.name,), is_reserve=True)]]

    def _evolution(self, form: Form, first: np.ndarray | None, stream: int = 0) -> Evolution:
        search = checked_search(self.search, form.family, None)
        return evolution(self.task(form.interface, form.family), form, search, self.seed, first, stream)

    def _bound(self, family: Family, interface: Interface | None = None, stream: int = 0) -> Form:
        """By default, on the features that suit it."""
        problem = self.problem
        if interface is None and family.takes_any_features:
            interface = read_interface(problem, family.has_bias, family.is_nonlinear)
            if self._centres and family.is_nonlinear:
                interface = centred(problem, interface, self.task(interface).survey.feature_scatter)
            family = family.suited(reading_for(problem, interface, with_mirror=_is_mirrored(stream) and self._is_sided))
        task = self.task(interface or problem.interface, family)
        return family.bind(task.interface, task.survey)

    @property
    def _is_sided(self) -> bool:
        """Whether left and right have to be learnt far from the target. Near it, a linear start knows both."""
        try:
            return bool(turning(self.problem)) or not self._recipe(StateFeedback).form
        except InputError:
            return True

    def _named(self, family: Family | None, start: Controller | None, stream: int = 0) -> Evolution:
        if start is not None:
            return self._from(family, start)
        assert family is not None
        form = self._bound(family, stream=stream)
        is_helped = self.search is None and not (turning(self.problem) and not family.grows and family.is_nonlinear)
        return self._evolution(
            form,
            classical_start(self.task(form.interface, form.family), form, self.seed) if is_helped else None,
            stream,
        )

    def _from(self, family: Family | None, start: Controller) -> Evolution:
        """A controller of the family's own kind is gone on from. Any other is imitated, or added to."""
        trained = as_trained(start)
        interface = installed(self.problem, trained)[0].interface
        if family is None or (
            isinstance(family, Designed) and family.plan is None and family.name == start.design.family
        ):
            family = like(trained)
        if family.name == trained.design.family:
            form = self._bound(family, interface)
            if not isinstance(form, FixedForm) or set(form.gene_names) == set(trained.genes):
                return self._evolution(form, form.candidate(trained))
        if trained.design.family == Linear.name and family.takes_any_features:
            form = self._bound(family, interface)
            if (first := embedded(self.task(interface, form.family), form, trained)) is not None:
                return self._evolution(form, first)
        if family.is_nonlinear and start.design.interface.inputs == self.problem.interface.inputs:
            own = self._bound(family)
            base = Controller(replace(start.design, interface=installed(self.problem, start)[0].interface))
            form = self._bound(Added(own.family, base), with_base_features(own.interface, base))
            assert isinstance(form, AddedForm)
            return self._evolution(form, form.idle_candidate(self.task(form.interface, form.family).survey))
        form = self._recipe(type(family)).form if isinstance(family, Designed) else self._bound(family)
        if not isinstance(form, FixedForm):
            raise InputError(f"The {family.name} family can start from another only if their inputs and limits agree.")
        return self._evolution(form, imitating(self.task(form.interface, form.family), form, start))

    def _recipe(self, kind: type[Family], hidden: int = _NARROW, stream: int = 0) -> Any:
        problem = self.problem
        if not required_target(problem).is_wanted:
            raise InputError("the problem does not ask for rest at a target")
        if kind is Linear:
            return StaticGains(problem, read_interface(problem, False, False))
        model = design_model(problem)
        if kind is not HandOver:
            return LQG(model) if kind is Observer else ProjectedLQR(model)
        image, survey = _is_mirrored(stream) and mirror(problem), self.task(plain_interface(problem.interface)).survey
        flips = (
            (*image.readings, *(image.inputs if len(image.inputs) < len(problem.interface.inputs) else ()))
            if image
            else ()
        )
        return HandOverRecipe(model, hidden, flips, *survey.reading_spreads(model.plants.readings[model.middle]))

    def _designed(self, kind: type[Family], hidden: int = _NARROW, stream: int = 0) -> Evolution:
        try:
            recipe = self._recipe(kind, hidden, stream)
            form = recipe.form
        except InputError as reason:
            raise InputError(f"{kind.__name__} does not apply to this problem: {str(reason).rstrip('.')}.") from reason
        task, seeds = (
            self.task(form.interface, form.family),
            np.random.SeedSequence([self.seed, _SEARCH_STREAM, stream]),
        )
        choosing = (self.search or _CHOICES_SEARCH).start(recipe.choices, seeds, noisy=task.noisy)
        return Evolution(task, form, Indirect(choosing, recipe.genes), self.seed)

    def _polished(self, source: Entrant, candidate: np.ndarray) -> Evolution:
        return self._from(None, source.evolution.form.controller(candidate))

    def _built_on(self, family: Family, source: Entrant, candidate: np.ndarray) -> Evolution:
        return self._from(family, source.evolution.form.controller(candidate))
