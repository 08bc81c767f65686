"""When to stop on a simulator that is stepped in Python. There is time for a few hundred generations at most."""

from __future__ import annotations

import numpy as np

from evocontrol.run.evolution import Evolution, gains
from evocontrol.run.simulator_task import STEP_WORK, SimulatorTask
from evocontrol.search.cmaes import CMAESSearcher

_PROGRESS, _MOST_PROGRESS = 5e-3, 0.1  # the relative gain that counts
_PROGRESS_STEPS = 3_000_000  # beyond so many, that gain grows with the steps taken
_LEAST_IDLE_STEPS, _LEAST_IDLE_GENERATIONS = 1_800_000, 12
_LEAST_IDLE_FUNCTION_STEPS = 300_000  # its law is usually small, and nothing tells how dear its steps are
_IDLE_SHARE = 0.3  # of the steps that it took to get there
_SLOW, _MOST_DOUBLINGS = 0.4, 2
_FLAWLESS, _FLAWLESS_PATIENCE = 0.99, 0.25  # shares of the highest return, and of the patience
_SECOND_SIGMA = 0.2  # as a share of the first


class SimulatorEvolution(Evolution):
    """Patience is counted in the simulator's steps.

    CMA-ES would take too long to notice a stall, so it is told to begin again, once: with smaller genes, since large
    ones may have saturated the inputs.
    """

    _STATE = (*Evolution._STATE, "_has_begun_again", *(f"task.{name}" for name in SimulatorTask.STATE))
    _SELECTION_SHARE = 0.2
    task: SimulatorTask
    _has_begun_again = False

    @property
    def _steps(self) -> float:
        return (self._work + self.selection.work) / STEP_WORK

    @property
    def _idleness(self) -> float:
        """The share of the patience that is used up."""
        marked = self._mark_work / STEP_WORK
        least = _LEAST_IDLE_STEPS if self.task.session.is_environment else _LEAST_IDLE_FUNCTION_STEPS
        steps = (self._steps - marked) / max(least, _IDLE_SHARE * marked)
        return min(steps, (self._selected_at - self._marked_at) / _LEAST_IDLE_GENERATIONS)

    def _take_stock(self, generation_work: float) -> None:
        share = float(np.clip(_PROGRESS * self._steps / _PROGRESS_STEPS, _PROGRESS, _MOST_PROGRESS))
        if not self._mark.size or gains(self.selection.key, self._mark, share):
            self._renew_patience()
        elif self._idleness >= 1 and self.task.is_shortened:  # what is left to gain may lie later in an episode
            self.task.horizon, self._doublings = self.task.session.limit or 0, 0
            self._renew_patience()
        elif self._idleness >= 1 and isinstance(self.searcher, CMAESSearcher) and not self._has_begun_again:
            self.searcher.begin_again(_SECOND_SIGMA)
            self._renew_patience()
            self._has_begun_again, self._doublings, self._doubled_at = True, 0, len(self.history) + 1
        # When progress slows, chance is likely to be drowning the differences between candidates.
        elif self._idleness >= _SLOW and self._doubled_at <= self._marked_at and self._doublings < _MOST_DOUBLINGS:
            self._doublings, self._doubled_at = self._doublings + 1, len(self.history)

    def _renew_patience(self) -> None:
        self._mark, self._marked_at, self._mark_work = self.selection.key, len(self.history), self._steps * STEP_WORK

    @property
    def stalled(self) -> str | None:
        most = self.task.most_reward * (self.task.session.limit or 0)
        is_flawless = self.selection.feasible and -self.selection.key[-1] >= _FLAWLESS * most > 0
        if is_flawless and self.task.stop_at is None and self._idleness >= _FLAWLESS_PATIENCE:
            return "every step earned almost the highest reward that was ever seen"
        idle = self._selected_at - self._marked_at
        return f"there was no progress in the last {idle} generations" if self._idleness >= 1 else None
