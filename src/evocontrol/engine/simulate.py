"""Single episodes with all their signals."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np

from evocontrol.controllers.controller import Controller
from evocontrol.engine.blocks.finished import installed
from evocontrol.engine.dispatch import Options, run_episodes
from evocontrol.engine.recording import channels
from evocontrol.errors import positive, whole
from evocontrol.model import scenarios as sets
from evocontrol.model.metrics import Outcome
from evocontrol.model.problem import Problem, traced
from evocontrol.model.scenarios import Scenarios
from evocontrol.model.traced import MAX_STEPS, TracedProblem
from evocontrol.tables import Tabular
from evocontrol.trace.named import Named


@dataclass(frozen=True)
class Trajectory(Tabular):
    """Arrays over time, named as in a snapshot, with `f` for the features.

    Index 0 is the start, and index k the end of step k: `u`, `r` and `p` there were in force during that step.
    """

    t: np.ndarray
    x: Named
    u: Named
    y: Named
    true: Named
    p: Named
    r: Named
    f: Named
    steps: int
    outcome: Outcome
    cost: float
    scenario: dict[str, float]

    def columns(self) -> dict[str, np.ndarray]:
        """`t`, then each signal under a name such as `x.angle`."""
        groups = {key: group for key, group in vars(self).items() if isinstance(group, Named)}
        return {"t": self.t, **{f"{key}.{name}": v for key, group in groups.items() for name, v in Named.items(group)}}

    def __repr__(self) -> str:
        return f"<Trajectory: {self.outcome.name.lower()} after {self.steps} steps, cost {self.cost:.6g}>"


def trajectories(
    problem: TracedProblem,
    controller: Controller,
    scenarios: Scenarios,
    options: Options,
    horizon: int | None = None,
    every: int = 1,
) -> list[Trajectory]:
    """One for each scenario, with every so many steps kept, and always the last."""
    problem, batch = installed(problem, controller)
    episodes = run_episodes(problem, batch, scenarios, options, horizon=horizon, record_every=every)
    scoring, found = problem.scoring, []
    for index, frames in enumerate(episodes.records[0]):
        steps, outcome = int(episodes.steps[0, index]), Outcome(episodes.outcome[0, index])
        numbers, *columns = frames[: -(-steps // every) + 1].T
        rest = iter(columns)
        groups = {key: Named("signal", names, islice(rest, len(names))) for key, names in channels(problem).items()}
        values = [
            np.nan if isinstance(m.source, str) else episodes.metrics[m.source, 0, index] for m in scoring.measures
        ]
        cost = float(scoring.cost(values))
        cost = np.inf if outcome == Outcome.DIVERGED else cost
        found.append(
            Trajectory(
                numbers * problem.dt,
                **groups,
                steps=steps,
                outcome=outcome,
                cost=cost,
                scenario=scenarios[index] | options.for_replay,
            )
        )
    return found


def simulate(
    problem: Problem | TracedProblem,
    controller: Controller,
    scenario: Mapping[str, float] | None = None,
    seed: int = 0,
    *,
    duration: float | None = None,
) -> Trajectory:
    """One episode in float64. What `scenario` leaves out is drawn from `seed`; by default it is the first case."""
    problem = traced(problem)
    scenarios = sets.chosen(problem, scenario, seed)
    horizon = None
    if duration is not None:
        horizon = whole(round(positive(duration, "duration") / problem.dt), "The number of steps", most=MAX_STEPS)
    return trajectories(problem, controller, scenarios, Options.replaying(scenario), horizon)[0]
