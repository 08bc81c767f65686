"""The arm paper's experiments: polynomial and power laws under the microbial genetic algorithm."""

from __future__ import annotations

from collections.abc import Callable

from evocontrol.errors import whole
from evocontrol.studies.arm import asides, generic, method, primary
from evocontrol.studies.arm.learning import ArmExperiments
from evocontrol.studies.study import MOST_RUNS, Study

EXPERIMENTS = {
    "the 8 conditions": primary.conditions,
    "chatter": primary.chatter,
    "the whole range": primary.whole_range,
    "40 generations": method.generations,
    "recombination": method.recombination,
    "power laws": generic.power_laws,
    "the polynomial under CMA-ES": generic.under_cmaes,
    "a bang-bang law": asides.bang_bang,
    "the other v_max": asides.other_speed,
    "a step of 0.2 s": asides.long_step,
}


def run(
    runs: int = 50, seed: int = 0, *, threads: int | None = None, callback: Callable[[str], object] | None = None
) -> Study:
    """`runs` independent runs of each condition. `callback` gets the name of each experiment as it begins."""
    runs, seed = whole(runs, "runs", most=MOST_RUNS), whole(seed, "seed", least=0)
    study, bench = Study("arm", "The arm study", runs, seed), ArmExperiments(runs, seed, threads)
    for name, experiment in EXPERIMENTS.items():
        if callback:
            callback(name)
        experiment(study, bench)
    return study
