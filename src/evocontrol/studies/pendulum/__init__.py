"""The pendulum paper's experiments: NEAT on the cart-pole, with a distance penalty, recurrence and pushes."""

from __future__ import annotations

from collections.abc import Callable

from evocontrol.engine.dispatch import Options
from evocontrol.errors import whole
from evocontrol.studies.pendulum import classical, experiments
from evocontrol.studies.pendulum.learning import CONDITIONS, learned
from evocontrol.studies.study import MOST_RUNS, Study


def run(
    runs: int = 50, seed: int = 0, *, threads: int | None = None, callback: Callable[[str], object] | None = None
) -> Study:
    """`runs` independent runs of each condition. `callback` gets the name of each part as it begins."""
    runs, seed = whole(runs, "runs", most=MOST_RUNS), whole(seed, "seed", least=0)
    study, options = Study("pendulum", "The pendulum study", runs, seed), Options(threads=threads)
    found = {}
    for condition in CONDITIONS:
        if callback:
            callback(condition.name)
        found[condition] = learned(condition, runs, seed, options)
    for experiment in (experiments.solving, experiments.penalty, experiments.recurrence, experiments.pushes):
        experiment(study, found)
    if callback:
        callback("PID, LQR and LQG")
    classical.compare(study, found, options)
    return study
