"""The episodes of a run that its figures show."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.engine.dispatch import Options
from evocontrol.engine.recording import channels
from evocontrol.engine.simulate import Trajectory, trajectories
from evocontrol.errors import positive, whole
from evocontrol.model import scenarios as sets
from evocontrol.model.metrics import Outcome
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import MAX_STEPS, TracedProblem
from evocontrol.view.signals import inputs, outputs

if TYPE_CHECKING:
    from evocontrol.run.result import Result

_PLAIN = Options("float64")
_STREAM = 20  # of a run's seed
_MOST_SCENARIOS = 200  # behind a band of responses
_FEWEST_SCENARIOS = 20  # where episodes are long
_MOST_NUMBERS = 6_000_000  # recorded at once
_STILL = 0.02  # of a signal's range


@dataclass(frozen=True)
class Replay:
    """`typical` has the median cost of `many`, which are recorded at least up to the time `until`."""

    many: list[Trajectory]
    typical: Trajectory
    worst: Trajectory
    until: float
    cut_short: bool  # whether the episodes go on after `until`, with nothing new in them


def _numbers(problem: TracedProblem, steps: int) -> int:
    return steps * sum(map(len, channels(problem).values()))


def _stride(problem: TracedProblem, count: int, steps: int) -> int:
    """1 unless episodes are very long. An odd stride shows both sides of an input that flips at every step."""
    return -(-count * _numbers(problem, steps) // _MOST_NUMBERS) | 1


def recorded(
    problem: TracedProblem, controller: Controller, scenarios: Scenarios, steps: int = 0, options: Options = _PLAIN
) -> list[Trajectory]:
    steps = steps or problem.steps
    return trajectories(problem, controller, scenarios, options, steps, _stride(problem, len(scenarios), steps))


def episode(
    problem: TracedProblem,
    controller: Controller,
    scenario: Mapping[str, float] | None,
    seed: int = 0,
    duration: float | None = None,
) -> Trajectory:
    """The one that `simulate` gives, in bounded memory."""
    scenarios = sets.chosen(problem, scenario, seed)
    steps = (
        0 if duration is None else whole(round(positive(duration, "duration") / problem.dt), "steps", most=MAX_STEPS)
    )
    return recorded(problem, controller, scenarios, steps, Options.replaying(scenario))[0]


def replay(result: Result) -> Replay:
    problem, controller, rng = result.problem, result.controller, np.random.default_rng([result.seed, _STREAM])
    culprit, options = result.validation.worst_finding, Options.replaying(result.validation.worst)
    count = int(np.clip(_MOST_NUMBERS // _numbers(problem, problem.steps), _FEWEST_SCENARIOS, _MOST_SCENARIOS))
    scenarios = sets.draw(problem, count if problem.is_random else min(len(problem.cases) or 1, 4 * count), rng)
    many = recorded(problem, controller, scenarios, options=options)
    ranked = sorted(many, key=lambda run: (run.outcome >= Outcome.FAILURE, run.cost))
    typical, coarse = ranked[(len(ranked) - 1) // 2], _stride(problem, len(many), problem.steps) > 1
    if coarse and len(many) > 1:
        typical = episode(problem, controller, typical.scenario)
    named, duration = (culprit.worst, culprit.duration) if culprit else (ranked[-1].scenario, None)
    worst = episode(problem, controller, named, duration=duration) if len(many) > 1 or duration else typical

    longest = max(run.t[-1] for run in (*many, worst))
    active = max(_active_until(problem, run) for run in (typical, worst, *many[:_FEWEST_SCENARIOS]))
    failed = any(run.outcome >= Outcome.FAILURE for run in (*many, worst))
    cut_short = not failed and 0 < active < longest / 10
    until = max(2 * active, min(longest, 50 * problem.dt)) if cut_short else longest
    if coarse and until < problem.duration / 2:
        many = recorded(problem, controller, scenarios, int(np.ceil(until / problem.dt)), options)
    return Replay(many, typical, worst, until, cut_short and until < longest)


def _active_until(problem: TracedProblem, run: Trajectory) -> float:
    """When the last signal came to stay within the range that it has in the episode's second half."""
    last = 0
    for entry in (*outputs(problem), *inputs(problem)):
        values = np.nan_to_num(entry.values(vars(run)))
        late = values[len(values) // 2 :]
        slack = max(_STILL * np.ptp(values), np.ptp(late) / 2)
        if np.ptp(late) > np.ptp(values) / 2 and entry.group != "u":
            return float(run.t[-1])  # it never comes to rest
        outside = np.flatnonzero((values < late.min() - slack) | (values > late.max() + slack))
        last = max(last, outside[-1] + 1 if outside.size else 0)
    return float(run.t[last])
