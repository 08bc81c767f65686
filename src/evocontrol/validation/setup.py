"""One controller wired to one problem, as every part of the verdict needs it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from evocontrol.controllers.controller import Controller
from evocontrol.engine.blocks.base import Batch
from evocontrol.engine.blocks.finished import installed
from evocontrol.engine.closed_loop import closed_loop
from evocontrol.engine.dispatch import Options
from evocontrol.engine.scores import MarginSource, Scores, score
from evocontrol.linear.margins import for_controller
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import TracedProblem

_FRESH_LOOP = 2  # times a loop's own work, since its plant is linearised for it alone


@dataclass(frozen=True, eq=False)
class ValidationSetup:
    problem: TracedProblem  # with the controller's own features
    batch: Batch
    controller: Controller
    options: Options
    margins: MarginSource

    @classmethod
    def of(cls, problem: TracedProblem, controller: Controller, options: Options) -> ValidationSetup:
        return cls(*installed(problem, controller), controller, options, for_controller(problem, controller))

    def subsampled(self, subsampling: int) -> ValidationSetup:
        return replace(self, options=replace(self.options, subsampling=subsampling))

    def score(self, scenarios: Scenarios) -> Scores:
        return score(self.problem, self.batch, scenarios, self.options, self.margins)

    @cached_property
    def margin_work(self) -> float:
        """Roughly how many operations the margins of one scenario are worth."""
        if not any(isinstance(measure.source, str) for measure in self.problem.scoring.measures):
            return 0.0
        source = for_controller(self.problem, self.controller)
        return _FRESH_LOOP * source.loop_work * len(source.steps)

    def episode_work(self, scenarios: Scenarios) -> float:
        """Roughly how many operations it takes to score one scenario like these."""
        runs = len({(), *(m.given for m in self.problem.scoring.measures if isinstance(m.source, int))})
        loop = closed_loop(self.problem, scenarios, self.options.refinement, self.options.subsampling)
        step = loop.work + self.batch.block.work
        return float(step) * self.problem.steps * runs
