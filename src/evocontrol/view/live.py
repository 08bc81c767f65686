"""A plant that runs under a person's hands: what the window shows, with no window."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.engine.interactive import Stepper
from evocontrol.model import scenarios as sets
from evocontrol.model.metrics import Outcome
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import TracedProblem
from evocontrol.run.survey import PlantSurvey
from evocontrol.trace.named import Named
from evocontrol.view.clip import Strip, View
from evocontrol.view.replay import recorded
from evocontrol.view.signals import channel, drawable, traced_channels

_SHOWN_STEPS = 20_000  # at most, in the strips


class Live:
    """With a controller, `efforts` are loads on the plant's inputs; without one, they are the commands.

    Efforts are shares of each input's reach. The first episode is the one that `simulate` would choose.
    """

    def __init__(
        self,
        problem: TracedProblem,
        controller: Controller | None,
        scenario: Mapping[str, float] | None = None,
        seed: int = 0,
    ) -> None:
        first, self._usual_view = sets.chosen(problem, scenario, seed), None
        if controller is not None:
            # A rehearsal refuses a controller that does not fit, and finds the room that the picture will need.
            rehearsal = recorded(problem, controller, first, min(problem.steps, _SHOWN_STEPS))[0]
            if problem.picture:
                self._usual_view = View.around(problem.picture, problem.picture.at(rehearsal.t, vars(rehearsal)))
        self.problem, self.channels, self._seed = problem, traced_channels(problem), seed
        self.controller = controller and Controller(controller.design)
        self.efforts = np.zeros(len(problem.interface.inputs))
        self._reach = np.array(PlantSurvey(problem).input_sizes)
        self._rest = np.array([entry.start for entry in problem.interface.inputs])
        self.seconds_shown = min(max(10.0, 200 * problem.dt), _SHOWN_STEPS * problem.dt, 2 * problem.duration)
        self._episodes = 0
        self._begin(first)

    def restart(self) -> None:
        """On a fresh scenario, or the next case."""
        rng = np.random.default_rng([self._seed, self._episodes])
        self._begin(sets.draw(self.problem, 1, rng, first=self._episodes))

    def _begin(self, scenarios: Scenarios) -> None:
        problem = self.problem
        self._episodes += 1
        quantities = {**sets.nominal(problem), **scenarios[0]}
        # A constant setpoint moves inside the plant's loop, so that `fail` and `succeed` follow it.
        # To one with a schedule, which has to stay as declared there, an offset is added out here.
        self._constant = {
            name: quantities[f"{name}_setpoint"]
            for index, name in enumerate(problem.interface.setpoints, start=len(problem.params))
            if f"{name}_setpoint" in quantities and not any(problem.schedule.used(0, [index]))
        }
        self._offsets = dict.fromkeys(problem.interface.setpoints, 0.0)
        self.stepper = Stepper(problem, scenarios.fixing({f"{k}_setpoint": v for k, v in self._constant.items()}))
        if self.controller:
            self.controller.reset()
        self.outcome, self.ended_at = Outcome.TIMEOUT, 0.0
        self.view = self._usual_view
        self._past: deque[list[float]] = deque(maxlen=round(self.seconds_shown / problem.dt) + 1)
        self._observe()
        start = {name: float(channel(problem, name).values(self.signals)) for name in self._offsets}
        self._moves = {k: abs(r - start[k]) or abs(r) / 4 or 1.0 for k, r in self.stepper.setpoints.items()}

    @property
    def t(self) -> float:
        return self.stepper.steps * self.problem.dt

    @property
    def stopped(self) -> bool:
        """After a failure. After a success it goes on, so that the setpoint can be moved."""
        return self.outcome >= Outcome.FAILURE

    @property
    def setpoints(self) -> dict[str, float]:
        return {name: value + self._offsets[name] for name, value in self.stepper.setpoints.items()}

    def move_setpoint(self, name: str, share: float) -> None:
        """By a share of its distance from the signal's start."""
        if name in self._constant:
            self._constant[name] += share * self._moves[name]
            self.stepper.set({f"{name}_setpoint": self._constant[name]})
        else:
            self._offsets[name] += share * self._moves[name]
        if self.outcome == Outcome.SUCCESS:
            self.outcome = Outcome.TIMEOUT

    def step(self) -> None:
        if self.stopped:
            return
        interface, efforts = self.problem.interface, self.efforts * self._reach
        commands, loads = self._rest + efforts, 0 * efforts
        if self.controller:
            named = self.controller.step(dict(zip(interface.readings, self.signals["y"], strict=True)), self.setpoints)
            commands, loads = np.array([named[name] for name in interface.input_names]), efforts
        self.stepper.step(commands, loads)
        if self.stepper.outcome > self.outcome:
            self.outcome, self.ended_at = self.stepper.outcome, self.t
        self._observe(loads)

    def _observe(self, loads: Any = 0.0) -> None:
        """Inputs are shown without the loads, so that the controller's answer to a push can be seen."""
        self.signals: dict[str, Any] = self.stepper.signals
        setpoints, applied = self.setpoints, np.subtract(list(self.signals["u"]), loads).tolist()
        self.signals["r"] = Named("setpoint", setpoints, setpoints.values())
        self.signals["u"] = Named("input", self.problem.interface.input_names, applied)
        values = (self.signals[entry.group][entry.name] for entry in self.channels)
        self._past.append([self.t, *values, *(setpoints.get(entry.name, 0.0) for entry in self.channels)])

    def picture(self) -> np.ndarray:
        """The picture's numbers now. The view widens to hold them."""
        assert self.problem.picture
        numbers = self.problem.picture.at(self.t, self.signals)
        needed = View.around(self.problem.picture, numbers[:, None])
        if self.view is None or not self.stopped:
            self.view = needed.joined(self.view or needed)
        return numbers

    def strips(self) -> list[Strip]:
        t, *columns = drawable(self._past).T
        return [
            Strip.of(entry, t, values, setpoints if entry.has_setpoint else None)
            for entry, values, setpoints in zip(self.channels, columns, columns[len(self.channels) :], strict=False)
        ]
